"""`synlm wordorder` and the other studies, as Python functions. Their types are in studies.pyi, which is generated."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_synlm.api.study_command import study_command, study_result
from hf_synlm.studies.registry import BUILT_IN

if TYPE_CHECKING:
    import pandas as pd


def run_study(
    study: str, out: str | Path, *, config: str | Path | None = None, **settings: Any
) -> dict[str, "pd.DataFrame"]:
    """Run a study by the name of its command, into the folder `out`.

    `settings` are the keys of the study's config file, and win over the file `config`. Only what the folder lacks is
    computed. Returns its tables, as `load_run` does.

    >>> run_study("wordorder", "results", models=["3gram", "3gram-lc"], folds=[0, 1])["scores"]
    """
    return study_result(study, out, config, **settings).value()


@cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name not in BUILT_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return study_command(name)
