"""The command `synlm report`, which writes a run's report again, with files for a paper."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api.command import Argument, Option, Result, command
from hf_synlm.api.options import File, Files, Unit, file_names
from hf_synlm.io.errors import InputError, error_at

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.study import Results


@command
def report(
    folder: Annotated[
        Files, Argument("A run folder. Several are pooled.", "DIR...", shell=list[str])
    ],
    out: Annotated[
        File | None,
        Option(
            "The folder for the report of one or more pooled word-order runs.", "DIR", shell=Path
        ),
    ] = None,
    figure_width: Annotated[
        float | None,
        Option("The width of the PDF figures. A journal's column is about 3.3.", "INCHES"),
    ] = None,
    unit: Unit = None,
) -> "Result[dict[str, pd.DataFrame]]":
    """Rebuild a run's report, and write its figures as PDF and its table as LaTeX and Markdown.

    >>> report("results")["scores"]

    Args:
        folder: A run folder, or several of the word-order study. Those are pooled, and each fold of
            each run counts as one replicate.
        out: The folder for the report of one or more pooled word-order runs. Without it, the
            report is written into the run's own folder.
        figure_width: The width of the PDF figures, in inches.
        unit: For a word-order run, what is scored in place of the folder's own unit: `bits` per
            sentence, or perplexity as in the `paper`.

    Returns:
        The tables, as `load_run` gives them.
    """
    folders = file_names(folder)
    if not folders:
        raise InputError("name at least one run folder")
    if len(folders) > 1 and not out:
        raise InputError("pooled runs get a report of their own: give --out")
    if out:
        results, printed = _pooled_report(folders, Path(out), figure_width, unit)
    else:
        results, printed = _report(Path(folders[0]), figure_width, unit)
    written = f"Wrote report.html, table.tex, table.md and the PDF figures to {out or folders[0]}."
    return Result(results.frames, lambda _format: f"{printed.rstrip()}\n\n{written}")


def _report(path: Path, figure_width: float | None, unit: str | None) -> "tuple[Results, str]":
    """Write a run's report and its files for a paper. Return the results and the text to print."""
    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.outputs import write_outputs
    from hf_synlm.studies.registry import study_named

    folder = RunFolder.existing(path)
    with folder.locked():
        _use_unit(folder, unit)
        study = study_named(folder.description["study"])
        return write_outputs(study, folder, for_paper=True, figure_width=figure_width)


def _pooled_report(
    folders: list[str], out: Path, figure_width: float | None, unit: str | None
) -> "tuple[Results, str]":
    """Do as `_report` does, but write to `out`. Runs of any study but word order are refused."""
    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.outputs import notes_of, publish
    from hf_synlm.studies.wordorder.study import WordOrderStudy

    if (out / "run.json").exists():
        cause = "this is a run folder, whose report is its own"
        raise error_at(out, None, f"{cause}; choose another --out")
    opened = [RunFolder.existing(Path(folder)) for folder in folders]
    for folder in opened:
        _use_unit(folder, unit)
    results = WordOrderStudy.results(*opened)
    notes = [text for folder in opened for text in notes_of(WordOrderStudy, folder)]
    return results, publish(out, results, notes, for_paper=True, figure_width=figure_width)


def _use_unit(folder: "RunFolder", unit: str | None) -> None:
    """Score an open folder in another unit. Its run.json stays as it is."""
    from hf_synlm.studies.wordorder.stored_runs import checked_unit

    if unit is None:
        return
    if folder.description["study"] != "wordorder":
        raise error_at(folder.path, None, "--unit is only for runs of the word-order study")
    unit = checked_unit(unit)
    folder.description["config"]["unit"] = unit
    folder.description["report_unit"] = unit  # for the page's commands that repeat the report
