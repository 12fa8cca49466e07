"""No module depends on itself, not even through an import in a function or for a type."""

from graphlib import CycleError, TopologicalSorter

import pytest
from conftest import ROOT


def test_the_modules_have_no_import_cycle(monkeypatch):
    grimp = pytest.importorskip("grimp")  # it comes with the extra `lint`
    monkeypatch.syspath_prepend(ROOT)
    graph = grimp.build_graph("hf_synlm", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        order = list(TopologicalSorter(imports).static_order())
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))
    assert order.index("hf_synlm.io.errors") < order.index("hf_synlm.cli.main")
