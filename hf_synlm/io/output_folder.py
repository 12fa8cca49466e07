"""A folder that we write to and the user does too: a run, an export, or a trained model."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.overwriting import writing_freely_in
from hf_synlm.io.writing import make_folder, move_file, remove_file, replace_file

# For each file of ours, the SHA-256 of each content that we may have left in it. None stands for
# any content, since older releases stored no digests.
Digests = dict[str, list[str] | None]


class OutputFolder:
    """A folder that knows which of its files we wrote, by a manifest of their digests.

    Only those are ever replaced or removed. A file that the user has changed since, or made a
    link, is the user's.

    Args:
        path: The folder, which need not exist yet.
        known: The files to count as ours if the folder has no manifest.

    >>> with OutputFolder(Path("run")).replacing() as draft:
    ...     write_atomically(draft / "scores.csv", "model,score")
    """

    manifest_name = ".written.json"

    def __init__(self, path: Path, known: Digests | None = None) -> None:
        self.path = path
        self.manifest = path / self.manifest_name
        self.digests = self.read_manifest() if self.manifest.exists() else dict(known or {})

    def read_manifest(self) -> Digests:
        """Return the files that the manifest lists."""
        text = read_text(self.manifest)
        files = parse_json(self.manifest, line=None, text=text, required="files")["files"]
        if not isinstance(files, dict):
            raise error_at(self.manifest, line=None, cause="not written by hf_synlm; move it")
        return files

    def manifest_text(self, digests: Digests) -> str:
        """Return the content of a manifest that lists `digests`."""
        return json.dumps({"files": digests}, indent=1, sort_keys=True) + "\n"

    def is_ours(self, name: str) -> bool:
        """Return whether the file `name` is there, and is as we wrote it."""
        path = self.path / name
        if name not in self.digests or not is_inside(name):
            return False
        if path.is_symlink() or not path.is_file():
            return False
        digests = self.digests[name]
        if digests is None:
            # No digest vouches for this file, and its path may pass through a linked folder. It
            # is ours only if it really lies inside this folder.
            return path.resolve().is_relative_to(self.path.resolve())
        return file_digest(path) in digests

    def is_taken(self, name: str) -> bool:
        """Return whether something of the user's is called `name`."""
        path = self.path / name
        return (path.exists() or path.is_symlink()) and not self.is_ours(name)

    def name_instead_of(self, name: str) -> str:
        """Return where a new file goes when its `name` is taken. A subclass may refuse instead.

        For `a.csv`, that is `a.new.csv`, or `a.new.new.csv` if that is taken too, and so on.
        """
        suffix = PurePosixPath(name).suffix
        free = name
        while self.is_taken(free):
            free = f"{free.removesuffix(suffix)}.new{suffix}"
        text = f"this is not as hf_synlm wrote it, so it is kept, and the new one is {free}"
        note_at(self.path / name, line=None, text=text)
        return free

    def place_for(self, name: str, digest: str) -> str:
        """Return the name under which a new file can be written without any loss.

        From now on, a file called `name` counts as ours if it has the new content.

        Args:
            name: The file's usual name.
            digest: The SHA-256 of its new content.
        """
        if not is_inside(name):
            raise error_at(self.path, None, f"{name!r} cannot name a file in this folder")
        digests = self.digests.get(name, [])
        if digests is not None:
            # A file that already has the new content loses nothing, whoever wrote it.
            self.digests[name] = [*digests, digest]
        return self.name_instead_of(name) if self.is_taken(name) else name

    @contextmanager
    def replacing(self, keeps: Callable[[str], bool] = lambda name: False) -> Iterator[Path]:
        """Give a draft folder to write in. Its files then take the place of ours.

        After an error in the block, nothing has changed.

        Args:
            keeps: Says by its name whether a file of ours stays although the draft lacks it.

        Yields:
            The draft folder.
        """
        make_folder(self.path)
        with draft_folder(self.path) as draft:
            yield draft
            self._move_in(draft, keeps)

    def _move_in(self, draft: Path, keeps: Callable[[str], bool]) -> None:
        """Move the draft's files here, and remove our others unless `keeps` says that they stay."""
        drafts: dict[str, Path] = {}
        new: Digests = {}
        files = [path for path in draft.rglob("*") if path.is_file()]
        # A model's config.json goes last, since it says that the rest is there.
        for file in sorted(files, key=lambda file: (file.name == "config.json", file)):
            digest = file_digest(file)
            name = self.place_for(file.relative_to(draft).as_posix(), digest)
            drafts[name] = file
            new[name] = [digest]
        not_in_draft = [name for name in self.digests if name not in new]
        kept = {name: self.digests[name] for name in not_in_draft if keeps(name)}
        stale = [name for name in not_in_draft if name not in kept and self.is_ours(name)]

        # If this is cut short, each file is the old one or the new, and the manifest knows both.
        old_and_new = kept | new
        for name in [*new, *stale]:
            if (self.path / name).is_file():
                old_and_new[name] = [*(new.get(name) or ()), file_digest(self.path / name)]
        replace_file(self.manifest, self.manifest_text(old_and_new))
        for name, file in drafts.items():
            move_file(file, self.path / name)
        for name in stale:
            remove_file(self.path / name)
        self.digests = kept | new
        replace_file(self.manifest, self.manifest_text(self.digests))


@contextmanager
def draft_folder(parent: Path | None = None) -> Iterator[Path]:
    """Give a temporary folder in which anything may be written, by us or by a library.

    Args:
        parent: The folder to make it in. By default, the system's folder for temporary files.
    """
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=parent) as name:
        draft = Path(name)
        with writing_freely_in(draft):
            yield draft


def is_inside(name: str) -> bool:
    """Return whether a file's `name`, from a manifest or the user's data, stays in its folder."""
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def file_digest(path: Path) -> str:
    """Return the SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
