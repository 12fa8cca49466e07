"""The files that a run folder derives from its results. The folder is the user's too, so only ours are touched."""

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
    """Renew the CSV files and report.html, and the files for a paper if they are asked for or are there."""
    results = kind.results(folder)
    notes, known = notes_of(kind, folder), folder.description.get("files")
    return results, publish(
        folder.path, results, notes, for_paper=for_paper, figure_width=figure_width, known=known
    )


def notes_of(kind: type[Study[Any]], folder: RunFolder) -> list[str]:
    """What was noted as the results were made, and what has changed since."""
    return [
        *kind.outdated(folder),
        *(text for texts in folder.description.get("notes", {}).values() for text in texts),
    ]


def publish(
    out: Path,
    results: Results,
    notes: list[str],
    *,
    for_paper: bool,
    figure_width: float | None,
    known: Digests | None = None,
) -> str:
    """Write the tables and the report, and return the main table as text. `known` is as for `OutputFolder`."""
    from hf_synlm.io.frame_csv import csv_parts

    page, folder = results.page(), OutputFolder(out, known)
    files: dict[str, Content] = {}
    for name, frame in results.frames().items():
        files[f"{name}.csv"] = csv_parts(frame)
    files["report.html"] = (
        replace(page, warnings=list(dict.fromkeys([*page.warnings, *notes]))).html().encode()
    )
    if for_paper or any(
        name.startswith(("figures/", "table.")) and (out / name).exists() for name in folder.digests
    ):
        files |= _paper_files(page, figure_width)
    with folder.replacing() as draft:
        for name, content in files.items():
            write_atomically(draft / name, content)
    for text in notes:
        note(text)
    return page.text()


def _paper_files(page: "Page", figure_width: float | None) -> dict[str, bytes]:
    from hf_synlm.reporting.figure_files import saved

    files = {
        f"figures/{quote(name, safe='')}.pdf": saved(section.figure(name, figure_width), "pdf")
        for section in page.sections
        for name in section.figures
    }
    markdown = [table.markdown(title) for title, table in page.tables.items()]
    latex = [table.latex(title) for title, table in page.tables.items()]
    return files | {
        "table.md": "\n".join(markdown).encode(),
        "table.tex": "\n".join(latex).encode(),
    }
