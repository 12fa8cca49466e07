"""The kernels on a machine unlike this one.

Numba and Triton read their settings when they are imported, so these checks need a new process.
They share one, because importing torch and transformers takes longer than any of them.
"""

import gc
import importlib.util
import os
import pkgutil
import subprocess
import sys

import pytest


def import_and_run_kernels_without_a_cache():
    import numpy as np
    from numba.core.caching import CacheImpl

    CacheImpl._locator_classes = []
    import hf_synlm

    folders = ("grammar", "trees", "kernels", "search", "models")
    for module in pkgutil.walk_packages(hf_synlm.__path__, "hf_synlm."):
        if module.name.split(".")[1] in folders and "triton" not in module.name:
            importlib.import_module(module.name)
    assert hf_synlm.kernels.exponentials.sigmoid(np.float32(0)) == 0.5


def multiply_tiles_without_avx512():
    import test_recurrence

    test_recurrence.test_tiles_are_exact_on_whole_numbers()


def interpret_tritons_cells():
    import test_recurrence

    from hf_synlm.kernels.recurrence import layer, triton_cells

    layer.cells_for = lambda *arguments: triton_cells
    for cell, shape in test_recurrence.LAYERS:
        for scale in (1, 200):  # the second saturates the gates
            test_recurrence.assert_layer_equals(cell(5, 7), shape, "cpu", scale)


def test_kernels_are_right_without_a_cache_without_avx512_and_in_tritons_interpreter():
    import torch

    checks = [import_and_run_kernels_without_a_cache]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_INTERPRET": "1"}
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        environment |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
        checks.append(multiply_tiles_without_avx512)
    if importlib.util.find_spec("triton"):
        checks.append(interpret_tritons_cells)
    names = [check.__name__ for check in checks]
    subprocess.run([sys.executable, __file__, *names], env=environment, check=True)
    if len(checks) < 3:
        pytest.skip(f"the other checks need AVX2 or Triton, so only these ran: {names}")


if __name__ == "__main__":
    gc.disable()  # collections would only slow the imports
    for name in sys.argv[1:]:
        globals()[name]()
