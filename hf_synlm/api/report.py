"""`synlm report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api.command import Argument, Option, Result, command
from hf_synlm.api.options import File, Files, file_names
from hf_synlm.io.errors import InputError, error_at

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.studies.study import Results


@command
def report(
    folder: Annotated[
        Files, Argument("A run folder. Several are pooled.", "DIR...", shell=list[str])
    ],
    out: Annotated[
        File | None, Option("Where the report of pooled runs goes.", "DIR", shell=Path)
    ] = None,
    figure_width: Annotated[
        float | None, Option("The PDF figures' width; 3.3 fits a column.", "INCHES")
    ] = None,
) -> "Result[dict[str, pd.DataFrame]]":
    """Rebuild a run's report, and write its figures as PDF and its table as LaTeX and Markdown.

    Several folders are pooled into `out`, each fold of each as one replicate. `figure_width` is in inches.
    Returns the tables as `load_run` does.

    >>> report("results")["scores"]
    """
    if not (folders := file_names(folder)):
        raise InputError("name at least one run folder")
    if len(folders) > 1 and out is None:
        raise InputError("pooled runs get a report of their own: give --out")
    if out:
        results, table = _pooled_report(folders, Path(out), figure_width)
    else:
        results, table = _report(Path(folders[0]), figure_width)
    return Result(results.frames, lambda style: table)


def _report(path: Path, figure_width: float | None) -> "tuple[Results, str]":
    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.outputs import write_outputs
    from hf_synlm.studies.registry import study_named

    folder = RunFolder.existing(path)
    with folder.locked():
        return write_outputs(
            study_named(folder.description["study"]),
            folder,
            for_paper=True,
            figure_width=figure_width,
        )


def _pooled_report(
    folders: list[str], out: Path, figure_width: float | None
) -> "tuple[Results, str]":
    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.outputs import notes_of, publish
    from hf_synlm.studies.wordorder.study import WordOrderStudy

    if (out / "run.json").exists():
        raise error_at(
            out, None, "this is a run folder, whose report is its own; choose another --out"
        )
    opened = [RunFolder.existing(Path(folder)) for folder in folders]
    results = WordOrderStudy.results(*opened)
    notes = [text for folder in opened for text in notes_of(WordOrderStudy, folder)]
    return results, publish(out, results, notes, for_paper=True, figure_width=figure_width)
