"""Writing the tables and the report that a run folder derives from its results.

Users keep their own files in the folder too, so only files that hf_synlm wrote are replaced.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from hf_synlm.io.files import Content, write_atomically
from hf_synlm.io.notes import note
from hf_synlm.io.output_folder import Digests, OutputFolder
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.study import Results, Study

if TYPE_CHECKING:
    from hf_synlm.reporting.page import Page


def write_outputs(
    kind: type[Study[Any]],
    folder: RunFolder,
    for_paper: bool = False,
    figure_width: float | None = None,
) -> tuple[Results, str]:
    """Write a run folder's CSV files and report.html again.

    Args:
        kind: The class of the folder's study.
        folder: The run folder, under its lock.
        for_paper: Also write the figures as PDF, and the main tables as LaTeX and Markdown.
            If the folder already has such files, they are renewed in any case.
        figure_width: The width of the PDF figures, in inches.

    Returns:
        The results, and the report's main tables as text.
    """
    results = kind.results(folder)
    text = publish(
        folder.path,
        results,
        notes_of(kind, folder),
        for_paper=for_paper,
        figure_width=figure_width,
        known=folder.description.get("files"),  # only folders of the oldest format have this
    )
    return results, text


def notes_of(kind: type[Study[Any]], folder: RunFolder) -> list[str]:
    """Return the warnings for the report of a `folder` that holds a study of this `kind`.

    They say which results are outdated, and repeat what was noted while the results were made.
    """
    notes = list(kind.outdated(folder))
    # The description is run.json. It groups the notes by what was being done when they arose.
    for texts in folder.description.get("notes", {}).values():
        notes += texts
    return notes


def publish(
    out: Path,
    results: Results,
    notes: list[str],
    *,
    for_paper: bool,
    figure_width: float | None,
    known: Digests | None = None,
) -> str:
    """Write the tables and the report of some results, all or none of them.

    Args:
        out: The folder to write.
        results: What to write.
        notes: Warnings, which are shown to the user and added to the report.
        for_paper: Also write the files for a paper, as in `write_outputs`.
        figure_width: The width of the PDF figures, in inches.
        known: The digests of files that hf_synlm wrote before the folder kept its own list of
            them. These files may be replaced too.

    Returns:
        The report's main tables as text.
    """
    from hf_synlm.io.frame_csv import csv_parts

    page, folder = results.page(), OutputFolder(out, known)
    files: dict[str, Content] = {}
    for name, frame in results.frames().items():
        files[f"{name}.csv"] = csv_parts(frame)
    warnings = list(dict.fromkeys([*page.warnings, *notes]))
    files["report.html"] = replace(page, warnings=warnings).html().encode()
    paper_files = [name for name in folder.digests if name.startswith(("figures/", "table."))]
    if for_paper or any((out / name).exists() for name in paper_files):
        files |= _paper_files(page, figure_width)
    with folder.replacing() as draft:
        for name, content in files.items():
            write_atomically(draft / name, content)
    for text in notes:
        note(text)
    return page.text()


def _paper_files(page: "Page", figure_width: float | None) -> dict[str, bytes]:
    from hf_synlm.reporting.figure_files import saved

    files = {}
    for section in page.sections:
        for name in section.figures:
            figure = section.figure(name, figure_width)
            files[f"figures/{quote(name, safe='')}.pdf"] = saved(figure, "pdf")
    markdown = [table.markdown(title) for title, table in page.tables.items()]
    latex = [table.latex(title) for title, table in page.tables.items()]
    files["table.md"] = "\n".join(markdown).encode()
    files["table.tex"] = "\n".join(latex).encode()
    return files
