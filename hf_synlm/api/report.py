"""`synlm report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api.command import Argument, Option, Result, command
from hf_synlm.api.options import File, Files, file_names
from hf_synlm.io.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@command
def report(
    folder: Annotated[Files, Argument("A run folder. Several are pooled.", "DIR...", shell=list[str])],
    out: Annotated[File | None, Option("Where the report of pooled runs goes.", "DIR", shell=Path)] = None,
) -> "Result[dict[str, pd.DataFrame]]":
    """Rebuild a run's report, and write its figures as PDF and its table as LaTeX and Markdown.

    Several folders are pooled into `out`, each fold of each as one replicate. Returns the tables as `load_run` does.

    >>> report("results")["scores"]
    """
    from hf_synlm.studies.api import write_pooled_report, write_report

    if not (folders := file_names(folder)):
        raise InputError("name at least one run folder")
    if len(folders) > 1 and out is None:
        raise InputError("pooled runs get a report of their own: give --out")
    results, table = write_pooled_report(folders, Path(out)) if out else write_report(folders[0])
    return Result(results.frames, lambda style: table)
