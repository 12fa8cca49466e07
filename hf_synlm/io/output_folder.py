"""A folder that we write to and the user does too: a run's reports, an export, or a trained model."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from hf_synlm.io.documents import parse_json
from hf_synlm.io.files import read_text, write_atomically
from hf_synlm.io.notes import note_at

# For each file of ours, the SHA-256 of each content that we may have left in it. None stands for any content.
Digests = dict[str, list[str] | None]


class OutputFolder:
    """A folder that knows which of its files we wrote, by a manifest of their digests.

    Only those are ever replaced or removed. A file that the user has changed since, or made a link, is the user's.
    `known` stands in for the manifest in a folder that has none.

    >>> with OutputFolder(Path("run")).replacing() as draft:
    ...     (draft / "scores.csv").write_text("model,score")
    """

    manifest_name = ".written.json"

    def __init__(self, path: Path, known: Digests | None = None) -> None:
        self.path, self.manifest = path, path / self.manifest_name
        self.digests = self.read_manifest() if self.manifest.exists() else dict(known or {})

    def read_manifest(self) -> Digests:
        return dict(parse_json(self.manifest, None, read_text(self.manifest), "files")["files"])

    def write_manifest(self, digests: Digests) -> None:
        write_atomically(
            self.manifest, json.dumps({"files": digests}, indent=1, sort_keys=True) + "\n"
        )

    def is_ours(self, name: str) -> bool:
        path = self.path / name
        if (
            name not in self.digests
            or not is_inside(name)
            or path.is_symlink()
            or not path.is_file()
        ):
            return False
        return (digests := self.digests[name]) is None or file_digest(path) in digests

    def is_taken(self, name: str) -> bool:
        """Whether something of the user's has this name."""
        path = self.path / name
        return (path.exists() or path.is_symlink()) and not self.is_ours(name)

    def name_instead_of(self, name: str) -> str:
        """Where a new file goes when its name is taken. A subclass may refuse instead."""
        free = name
        while self.is_taken(free):
            free = str(PurePosixPath(free).with_suffix(f".new{PurePosixPath(name).suffix}"))
        note_at(
            self.path / name,
            None,
            f"this is not as hf_synlm wrote it, so it is kept, and the new one is {free}",
        )
        return free

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Give a draft folder to write in. Its files then take the place of all of ours; after an error, none does."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.path) as draft:
                yield Path(draft)
                self._move_in(Path(draft))
        finally:
            if is_new and not any(self.path.iterdir()):
                self.path.rmdir()

    def _move_in(self, draft: Path) -> None:
        drafts: dict[str, Path] = {}
        new: Digests = {}
        # A model's config.json goes last, since it says that the rest is there.
        for file in sorted(
            filter(Path.is_file, draft.rglob("*")),
            key=lambda file: (file.name == "config.json", file),
        ):
            name, digest = file.relative_to(draft).as_posix(), file_digest(file)
            if (digests := self.digests.get(name, [])) is not None:
                self.digests[name] = [
                    *digests,
                    digest,
                ]  # a file that already has the new content loses nothing
            name = self.name_instead_of(name) if self.is_taken(name) else name
            drafts[name], new[name] = file, [digest]
        stale = [name for name in self.digests if name not in new and self.is_ours(name)]
        # Should this be cut short, each file is the old one or the new, and the manifest knows both.
        old = {
            name: [file_digest(self.path / name)]
            for name in [*new, *stale]
            if (self.path / name).is_file()
        }
        both = {name: [*(digests or ()), *old.get(name, ())] for name, digests in new.items()}
        self.write_manifest({**old, **both})
        for name, file in drafts.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if name in old:
                shutil.copymode(self.path / name, file)
            shutil.move(file, self.path / name)
        for name in stale:
            (self.path / name).unlink()
            with suppress(OSError):  # the folder holds other files
                (self.path / name).parent.rmdir()
        self.digests = new
        self.write_manifest(new)


def is_inside(name: str) -> bool:
    """Whether a path from a manifest or from the user's data stays inside the folder."""
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
