"""`synlm wordorder` and the other studies, as Python functions.

The functions are made when they are first used. Their types are in the generated studies.pyi.
"""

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
    """Run a study by its name. Only the results that the folder lacks are computed.

    >>> run_study("wordorder", "results", models=["3gram", "3gram-lc"], folds=[0, 1])["scores"]

    Args:
        study: The name of the study's command, or of a study given to `register_study`.
        out: The run folder. It may be new, or hold earlier results of the same study.
        config: A YAML file of settings, or the name of one that comes with hf_synlm.
        **settings: Any keys of the study's config file. They win over those in `config`.

    Returns:
        The run's tables, as `load_run` gives them.
    """
    return study_result(study, out, config, **settings).value()


@cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name not in BUILT_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return study_command(name)
