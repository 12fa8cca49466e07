"""Reading text files, and writing files whole or not at all."""

import gzip
import io
import os
import shutil
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.overwriting import require_not_output

_PART_BYTES = 1 << 24


def read_text(path: str | Path, *, composed: bool = True) -> str:
    """The text of a UTF-8 file, which is gzipped if it is named so, or of standard input for `-`.

    Line ends become `\\n`. With `composed`, a letter and its accent become one character (NFC).
    """
    require_not_output(path)
    if str(path).lower().endswith(".xlsx"):
        raise error_at(
            path,
            None,
            "this is an Excel table, and not plain text; name its column of text with --column",
        )
    too_large = error_at(
        path, None, f"the file is larger than the limit of {limits.FILE_BYTES:,} bytes"
    )
    try:
        source = sys.stdin.fileno() if path == "-" else path
        if os.stat(source).st_size > limits.FILE_BYTES:  # noqa: PTH116
            raise too_large
        with open(source, "rb", closefd=path != "-") as file:
            content = _unzipped(file) if str(path).lower().endswith(".gz") else file.read()
        if len(content) > limits.FILE_BYTES:
            raise too_large
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except (OSError, EOFError, zlib.error) as error:
        raise error_at(
            path, None, f"cannot be read ({getattr(error, 'strerror', None) or error})"
        ) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_at(path, line, "this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise error_at(
            path, None, "this is not UTF-8 text (it has NUL bytes); save the file as UTF-8"
        )
    return unicodedata.normalize("NFC", text) if composed else text


def shipped_configs() -> Path:
    """The folder `configs`: inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_config(name: str | Path) -> Path | None:
    """The file of `configs` that a name such as `paper` or `gpt2.json` means, unless the user has such a file."""
    named = (
        path for path in shipped_configs().glob("*") if str(name).lower() in (path.name, path.stem)
    )
    return None if Path(name).is_file() else next(named, None)


def split_sentences(lines: Iterable[str], path: object) -> list[list[str]]:
    """The words of each line that has any."""
    sentences = {number: words for number, line in enumerate(lines, 1) if (words := line.split())}
    if not sentences:
        raise error_at(path, None, "the file has no sentences")
    for number, words in sentences.items():
        if len(words) > limits.SENTENCE_WORDS:
            cause = f"{len(words):,} words is past the limit of {limits.SENTENCE_WORDS:,}; put one sentence on a line"
            raise error_at(path, number, cause)
    return list(sentences.values())


def write_atomically(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    """Write a file whole or not at all. A link stays a link, permissions are kept, and a pipe is just written to."""
    parts = (
        [content.encode()]
        if isinstance(content, str)
        else [content]
        if isinstance(content, bytes)
        else content
    )
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            device.writelines(parts)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with _naming(path), draft.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def append_durably(path: Path, text: str) -> None:
    """Append to a file, and wait until the text is on the disk."""
    with _naming(path), path.open("ab") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Add the file's name to an error, such as a full disk's, that has none."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and be its only writer."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise error_at(folder, None, "another run is writing to this folder") from None
    with lock:
        yield


def _unzipped(file: BinaryIO) -> bytes:
    """Up to just past the limit. One read of that size would reserve it all, which a cluster's memory limit refuses."""
    with gzip.open(file) as stream:
        parts = iter(partial(stream.read, _PART_BYTES), b"")
        return b"".join(islice(parts, limits.FILE_BYTES // _PART_BYTES + 1))
