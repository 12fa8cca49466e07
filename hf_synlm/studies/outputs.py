"""The files that a run folder derives from its results. The folder is the user's too, so only ours are touched."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from hf_synlm.io.documents import parse_json
from hf_synlm.io.files import read_text, write_atomically
from hf_synlm.io.notes import note, note_at
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.study import Results, Study

if TYPE_CHECKING:
    from hf_synlm.reporting.page import Page

_MANIFEST = ".written.json"
Digests = dict[str, list[str]]


def write_outputs(
    kind: type[Study[Any]], folder: RunFolder, for_paper: bool = False, figure_width: float | None = None
) -> tuple[Results, str]:
    """Renew the CSV files and report.html, and the files for a paper if they are asked for or are there."""
    results = kind.results(folder)
    notes, known = notes_of(kind, folder), folder.description.get("files")
    return results, publish(folder.path, results, notes, for_paper=for_paper, figure_width=figure_width, known=known)


def notes_of(kind: type[Study[Any]], folder: RunFolder) -> list[str]:
    """What was noted as the results were made, and what has changed since."""
    return [*kind.outdated(folder), *(text for texts in folder.description.get("notes", {}).values() for text in texts)]


def publish(
    out: Path,
    results: Results,
    notes: list[str],
    *,
    for_paper: bool,
    figure_width: float | None,
    known: Digests | None = None,
) -> str:
    """Everything is made before anything is written, so that a failure leaves the old files together.

    `known` are our files, where the folder has no list of them. Returns the main table as text.
    """
    from hf_synlm.reporting.tables import csv_text

    page, written = results.page(), _Written(out, known or {})
    files = {f"{name}.csv": csv_text(frame).encode() for name, frame in results.frames().items()}
    files["report.html"] = replace(page, warnings=list(dict.fromkeys([*page.warnings, *notes]))).html().encode()
    if for_paper or written.has_paper_files():
        files |= _paper_files(page, figure_width)
    written.renew(files)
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
    titled = [(f"{title}\n" if title else "", table) for title, table in page.tables.items()]
    return files | {
        "table.md": "\n".join(f"{title}\n{table.markdown()}".lstrip() for title, table in titled).encode(),
        "table.tex": "\n".join(f"{title and '% '}{title}{table.latex()}" for title, table in titled).encode(),
    }


class _Written:
    """The digests of the files that we wrote. One that the user has changed since is theirs."""

    def __init__(self, out: Path, known: Digests) -> None:
        self.out, self.manifest, self.digests = out, out / _MANIFEST, known
        if self.manifest.exists():
            self.digests = parse_json(self.manifest, None, read_text(self.manifest), "files")["files"]

    def has_paper_files(self) -> bool:
        return any(name.startswith(("figures/", "table.")) and (self.out / name).exists() for name in self.digests)

    def renew(self, files: Mapping[str, bytes]) -> None:
        placed = {self._free_name(name, content): content for name, content in files.items()}
        stale = [name for name in self.digests if name not in placed and self._is_ours(name, None)]
        digests = {name: [_digest(content)] for name, content in placed.items()}
        # Should this be cut short, each file is the old one or the new, and both are known for ours.
        present = {name: [_digest((self.out / name).read_bytes())] for name in placed if (self.out / name).exists()}
        self._list(self.digests | {name: own + present.get(name, []) for name, own in digests.items()})
        for name, content in placed.items():
            write_atomically(self.out / name, content)
        for name in stale:
            (self.out / name).unlink()
        self._list(digests)

    def _list(self, digests: Mapping[str, list[str]]) -> None:
        write_atomically(self.manifest, json.dumps({"files": digests}, indent=1, sort_keys=True) + "\n")

    def _free_name(self, name: str, content: bytes) -> str:
        path, free = PurePosixPath(name), name
        while (self.out / free).exists() and not self._is_ours(free, content):
            free = str(PurePosixPath(free).with_suffix(f".new{path.suffix}"))
        if free != name:
            note_at(
                self.out / name, None, f"this is not as hf_synlm wrote it, so it is kept, and the new one is {free}"
            )
        return free

    def _is_ours(self, name: str, renewed: bytes | None) -> bool:
        path = self.out / name
        if not path.is_file() or ".." in PurePosixPath(name).parts or PurePosixPath(name).is_absolute():
            return False
        content = path.read_bytes()
        return content == renewed or _digest(content) in self.digests.get(name, ())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_job_files(folder: RunFolder, files: Mapping[str, bytes]) -> None:
    """A checkpoint's config goes last, since it says that the rest is there."""
    for name in sorted(files, key=lambda name: name.endswith("/config.json")):
        write_atomically(folder.path / name, files[name])
