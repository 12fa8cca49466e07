"""Reading text files, and writing files whole or not at all."""

import gzip
import io
import os
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.overwriting import require_named_by_user, require_not_output
from hf_synlm.io.writing import Content, replace_file

_PART_BYTES = 1 << 24  # how much is unzipped at a time


def read_text(path: str | Path, *, composed: bool = True) -> str:
    """Return the text of a UTF-8 file. Every line end becomes `\\n`.

    Args:
        path: The file, which is gzipped if its name ends in `.gz`, or `-` for standard input.
        composed: Whether a letter and its accent become one character (NFC).

    Raises:
        InputError: If the file cannot be read, is not UTF-8 text, or is past the limit of size.
    """
    require_not_output(path)
    if str(path).lower().endswith(".xlsx"):
        cause = "this is an Excel table, and not plain text"
        raise error_at(path, None, f"{cause}; if it holds sentences, name them with --column")
    try:
        text = io.TextIOWrapper(io.BytesIO(_content(path)), "utf-8-sig").read()
    except IsADirectoryError as error:
        raise error_at(path, None, "this is a folder; name one of the files in it") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise error_at(path, None, f"cannot be read ({reason})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_at(path, line, "this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        cause = "this is not UTF-8 text (it has NUL bytes)"
        raise error_at(path, None, f"{cause}; save the file as UTF-8")
    return unicodedata.normalize("NFC", text) if composed else text


def shipped_configs() -> Path:
    """Return the folder `configs`, which is inside an installed package or beside a checkout's."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_config(name: str | Path) -> Path | None:
    """Return the file of `configs` that a name such as `paper` or `gpt2.json` means.

    The result is None if there is no such file, or if the user has a file of that name.
    """
    if Path(name).is_file():
        return None
    for path in shipped_configs().glob("*"):
        if str(name).lower() in (path.name, path.stem):
            return path
    return None


def split_sentences(lines: Iterable[str], path: object) -> list[list[str]]:
    """Return as a list what `sentences_of` yields for the `lines` of the file `path`."""
    return list(sentences_of(lines, path))


def sentences_of(lines: Iterable[str], path: object) -> Iterator[list[str]]:
    """Yield the words of each line that has any.

    Args:
        lines: One sentence on each, with white space between its words.
        path: Their file, for messages.

    Raises:
        InputError: If there is no sentence, or one is past the limit of length.
    """
    is_empty = True
    for number, line in enumerate(lines, 1):
        words = line.split()
        if len(words) > limits.SENTENCE_WORDS:
            cause = f"{len(words):,} words is past the limit of {limits.SENTENCE_WORDS:,}"
            raise error_at(path, number, f"{cause}; put one sentence on a line")
        if words:
            is_empty = False
            yield words
    if is_empty:
        raise error_at(path, None, "the file has no sentences")


def write_atomically(path: Path, content: Content) -> None:
    """Write a file whole or not at all. If the command is refused later, the change is undone.

    Use this for a file that the user named, or for one in the temporary folder that
    `OutputFolder.replacing` gives. Any other file goes through an `OutputFolder`, which never
    overwrites a file of the user's.

    Args:
        path: The file. A link stays a link, and a pipe is just written to.
        content: Text, bytes, or bytes in parts.
    """
    require_named_by_user(path)  # raises if an `OutputFolder` should write this file
    replace_file(path, content)


def _content(path: str | Path) -> bytes:
    """Return a file's bytes, unzipped if need be, and refuse more than the limit."""
    cause = f"the file is larger than the limit of {limits.FILE_BYTES:,} bytes"
    # The size is checked again after reading, since a pipe or a zipped file does not show it.
    source = sys.stdin.fileno() if path == "-" else path
    if os.stat(source).st_size > limits.FILE_BYTES:  # noqa: PTH116
        raise error_at(path, None, cause)
    with open(source, "rb", closefd=path != "-") as file:
        content = _unzipped(file) if str(path).lower().endswith(".gz") else file.read()
    if len(content) > limits.FILE_BYTES:
        raise error_at(path, None, cause)
    return content


def _unzipped(file: BinaryIO) -> bytes:
    """Unzip a file, but stop just past the limit of size.

    It is read in parts, since one read of that size would reserve all the memory at once, and a
    cluster's memory limit may refuse that.
    """
    with gzip.open(file) as stream:
        parts = iter(partial(stream.read, _PART_BYTES), b"")
        return b"".join(islice(parts, limits.FILE_BYTES // _PART_BYTES + 1))
