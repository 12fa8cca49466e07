"""An export's folder, which is also the user's: only the files that an export wrote are replaced or removed."""

import hashlib
import json
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from types import TracebackType
from typing import Any, Self

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text, write_atomically
from hf_synlm.io.overwriting import require_not_read

EXPORT_FORMAT = 1
_MANIFEST, _CARD = "export.json", "README.md"


class ExportFolder:
    """New files wait in a draft folder, so the earlier export stays whole unless every one of them is made."""

    def __init__(self, out: Path, description: dict[str, Any]) -> None:
        self.out, self.description = out, description
        self.digests: dict[str, str] = {}
        self.earlier = _written_earlier(out)
        self._refuse_foreign(_CARD)
        require_not_read(out / name for name in self.earlier)

    def __enter__(self) -> Self:
        self._is_new = not self.out.exists()
        self.out.mkdir(parents=True, exist_ok=True)
        self._drafts = tempfile.TemporaryDirectory(prefix=".export-", dir=self.out)
        return self

    def add(self, name: str, content: bytes) -> None:
        if not _is_inside(name):
            raise error_at(self.out, None, f"{name!r} cannot name a file of an export")
        self._refuse_foreign(name)
        write_atomically(Path(self._drafts.name, name), content)
        self.digests[name] = hashlib.sha256(content).hexdigest()

    def digest_of(self, names: Iterable[str]) -> str:
        return hashlib.sha256("".join(self.digests[name] for name in names).encode()).hexdigest()

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        with self._drafts:
            if kind is None:
                self._publish()
        if kind is not None and self._is_new:
            self.out.rmdir()

    def _publish(self) -> None:
        # Until the end, both exports' files count as ours, so that one that is cut short can be run again.
        self._describe({"files": sorted(self.earlier | self.digests.keys())})
        for name in self.digests:
            (self.out / name).parent.mkdir(exist_ok=True)
            Path(self._drafts.name, name).replace(self.out / name)
        for name in self.earlier - self.digests.keys():
            (self.out / name).unlink()
            with suppress(OSError):  # it holds other files
                (self.out / name).parent.rmdir()
        self._describe({"files": list(self.digests), "digests": self.digests})

    def _describe(self, files: dict[str, Any]) -> None:
        manifest = {"format_version": EXPORT_FORMAT} | self.description | files
        write_atomically(self.out / _MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False) + "\n")

    def _refuse_foreign(self, name: str) -> None:
        path = self.out / name
        if name not in self.earlier and (path.exists() or path.is_symlink()):
            cause = f"holds a {name} that no export wrote, or that was changed since"
            raise error_at(self.out, None, f"{cause}; move it, or choose another --out")
        if path.parent.is_file():
            raise error_at(path.parent, None, "a file is in the way of this folder; move it, or choose another --out")


def _written_earlier(out: Path) -> set[str]:
    """The files of the last export that are still as it left them. The first release kept no digests."""
    manifest = out / _MANIFEST
    if not manifest.exists():
        return set()
    old = parse_json(manifest, None, read_text(manifest), "files")
    version, files, digests = old.get("format_version"), old["files"], old.get("digests", {})
    if isinstance(version, int) and version > EXPORT_FORMAT:
        raise error_at(manifest, None, f"format {version} needs a newer hf_synlm")
    if not (version and "dataset" in old and isinstance(files, list) and isinstance(digests, dict)):
        raise error_at(manifest, None, "not written by hf_synlm; move it, or choose another --out")

    def is_unchanged(name: str) -> bool:
        if (out / name).is_symlink() or not (out / name).is_file():
            return False
        with (out / name).open("rb") as file:
            return name not in digests or hashlib.file_digest(file, "sha256").hexdigest() == digests[name]

    return {name for name in map(str, files) if _is_inside(name) and is_unchanged(name)}


def _is_inside(name: str) -> bool:
    """Whether it is the card, or a file in a language's folder."""
    parts = PurePosixPath(name).parts
    return name == _CARD or (len(parts) == 2 and "/".join(parts) == name and ".." not in parts)
