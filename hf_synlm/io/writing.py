"""The only code that changes files, and the undoing of a refused command's changes.

A command is refused if its input turns out to be bad, and it must then leave all files as they
were. These functions do not ask whose a file is, so commands never call them (`lint-imports`
checks). A command writes a file that the user named with `files.write_atomically`, and files whose
names we choose with an `OutputFolder`.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from hf_synlm.io.errors import REFUSALS, error_at

# The file in a folder on which its writer holds a lock.
LOCK_NAME = ".hf_synlm.lock"
_COPIED_BYTES_AT_ONCE = 1 << 20

Content = str | bytes | Iterable[bytes]


class _EarlierFile(NamedTuple):
    """A file before a command changed it. Its content is at `offset` in the file of copies."""

    offset: int
    status: os.stat_result


class Changes:
    """What a command has done to files and folders, with all that is needed to undo it.

    The earlier content of each file is copied to one temporary file that has no name, so a
    process that is killed leaves nothing behind.
    """

    def __init__(self) -> None:
        # A path at which there was no file has None.
        self._earlier_files: dict[Path, _EarlierFile | None] = {}
        self._new_folders: list[Path] = []
        self._copies: IO[bytes] | None = None
        self._is_recording = True

    def remember_file(self, path: Path) -> None:
        """Record the file at `path`, or that there is none, just before it changes."""
        if not self._is_recording or path in self._earlier_files:
            return
        if not path.is_file():
            self._earlier_files[path] = None
            return
        if self._copies is None:
            # The copies go beside `path`, as the system's temporary folder may be too small.
            self._copies = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        offset = self._copies.seek(0, os.SEEK_END)
        with _naming_in_errors(path), path.open("rb") as file:
            shutil.copyfileobj(file, self._copies)
        self._earlier_files[path] = _EarlierFile(offset, path.stat())

    def remember_new_file(self, path: Path) -> None:
        """Record that a library has made the file `path` for the command."""
        if self._is_recording:
            self._earlier_files[path] = None

    def remember_new_folder(self, path: Path) -> None:
        """Record that the command has made the folder `path`."""
        if self._is_recording:
            self._new_folders.append(path)

    def undo(self) -> None:
        """Put back every file as it was, and remove the new files and folders."""
        self._is_recording = False
        for path, earlier in reversed(self._earlier_files.items()):
            if earlier is None:
                with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    path.unlink()
            else:
                self._restore(path, earlier)
        for folder in reversed(self._new_folders):
            with suppress(OSError):  # someone else has put a file in it
                folder.rmdir()
        self.keep()  # the restored state is final

    def keep(self) -> None:
        """Make all changes final, the later ones too. A refusal then undoes nothing."""
        self._is_recording = False
        self._earlier_files.clear()
        self._new_folders.clear()
        if self._copies is not None:
            self._copies.close()

    def _restore(self, path: Path, earlier: _EarlierFile) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_through_draft(path, self._earlier_content(earlier))
        path.chmod(earlier.status.st_mode)
        os.utime(path, ns=(earlier.status.st_atime_ns, earlier.status.st_mtime_ns))

    def _earlier_content(self, earlier: _EarlierFile) -> Iterator[bytes]:
        assert self._copies is not None
        self._copies.seek(earlier.offset)
        size = earlier.status.st_size
        for start in range(0, size, _COPIED_BYTES_AT_ONCE):
            yield self._copies.read(min(_COPIED_BYTES_AT_ONCE, size - start))


# The record of the running command, or None outside `undone_if_refused`.
_changes: ContextVar[Changes | None] = ContextVar("changes", default=None)


@contextmanager
def undone_if_refused() -> Iterator[Changes]:
    """Give a context in which bad input undoes every change to files.

    Any other error, such as a full disk or Ctrl-C, keeps what has been written.

    Yields:
        The record of the changes.
    """
    changes = Changes()
    token = _changes.set(changes)
    try:
        yield changes
    except REFUSALS:  # `InputError`, and the errors of a wrong or forbidden path
        changes.undo()
        raise
    finally:
        changes.keep()  # after `undo`, this does nothing
        _changes.reset(token)


@contextmanager
def locked(folder: Path) -> Iterator[Changes]:
    """Make a folder, and be its only writer. Bad input undoes all changes before the lock is freed.

    Args:
        folder: The folder to write in.

    Yields:
        The record of the changes.

    Raises:
        InputError: Another process holds the lock.
    """
    import filelock

    lock_file = folder.resolve() / LOCK_NAME
    # The stack closes last, so that the lock is held while the changes are undone.
    with ExitStack() as holding, undone_if_refused() as changes:
        make_folder(folder)
        is_new = not lock_file.exists()
        try:
            holding.enter_context(filelock.FileLock(lock_file).acquire(blocking=False))
        except filelock.Timeout:
            raise error_at(folder, None, "another run is writing to this folder") from None
        if is_new:
            changes.remember_new_file(lock_file)
        yield changes


def make_folder(path: Path) -> None:
    """Make the folder `path` and any that are missing above it."""
    path = path.absolute()
    missing = [folder for folder in (path, *path.parents) if not folder.is_dir()]
    changes = _changes.get()
    for folder in reversed(missing):
        folder.mkdir(exist_ok=True)
        if changes is not None:
            changes.remember_new_folder(folder)


def replace_file(path: Path, content: Content) -> None:
    """Write a file whole or not at all.

    A link stays a link, permissions are kept, and a pipe or a device is just written to.

    Args:
        path: The file to write.
        content: Text, bytes, or bytes in parts.
    """
    if isinstance(content, str):
        content = content.encode()
    parts = [content] if isinstance(content, bytes) else content
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            device.writelines(parts)
        return
    path = path.resolve()
    make_folder(path.parent)
    _remember(path)
    _write_through_draft(path, parts)


def append_durably(path: Path, text: str) -> None:
    """Append `text` to the file `path`, and wait until it is on the disk."""
    _remember(path)
    with _naming_in_errors(path), path.open("ab") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())


def move_file(draft: Path, path: Path) -> None:
    """Move the file `draft` to `path`. If a file is there, the new one gets its permissions."""
    make_folder(path.parent)
    _remember(path)
    if path.is_file():
        shutil.copymode(path, draft)
    shutil.move(draft, path)


def remove_file(path: Path) -> None:
    """Remove the file `path`, and its folder if that is then empty."""
    _remember(path)
    path.unlink()
    with suppress(OSError):  # the folder holds other files
        path.parent.rmdir()


def copy_beside(folder: Path, label: str) -> Path:
    """Copy a folder to a new one beside it. This is never undone.

    Args:
        folder: The folder to copy.
        label: What is added to its name, before a number that makes the name new.

    Returns:
        The copy.
    """
    folder = folder.resolve()
    names = (folder.parent / f"{folder.name}-{label}-{number}" for number in count(1))
    copy = next(path for path in names if not os.path.lexists(path))
    copy.mkdir()
    try:
        shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
    except OSError:
        shutil.rmtree(copy, ignore_errors=True)
        raise
    return copy


def _remember(path: Path) -> None:
    changes = _changes.get()
    if changes is not None:
        changes.remember_file(path.resolve())


def _write_through_draft(path: Path, parts: Iterable[bytes]) -> None:
    """Write a hidden file beside `path` and rename it, so that `path` is never half written."""
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with _naming_in_errors(path), draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming_in_errors(path: Path) -> Iterator[None]:
    """Make an `OSError` name `path`. It might otherwise name no file, or the hidden draft."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise
