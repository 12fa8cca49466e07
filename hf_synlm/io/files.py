"""Reading text files, and writing files whole or not at all."""

import gzip
import io
import os
import sys
import unicodedata
import zlib
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.overwriting import require_named_by_user, require_not_output
from hf_synlm.io.writing import Content, replace_file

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


def write_atomically(path: Path, content: Content) -> None:
    """Write a file that the user named, or one in a draft folder, whole or not at all.

    Files whose names we choose go through an `OutputFolder`, which keeps the user's own. If the
    command is refused later, the file is put back as it was.

    Args:
        path: The file. A link stays a link, and a pipe is just written to.
        content: Text, bytes, or bytes in parts.
    """
    require_named_by_user(path)
    replace_file(path, content)


def _unzipped(file: BinaryIO) -> bytes:
    """Up to just past the limit. One read of that size would reserve it all, which a cluster's memory limit refuses."""
    with gzip.open(file) as stream:
        parts = iter(partial(stream.read, _PART_BYTES), b"")
        return b"".join(islice(parts, limits.FILE_BYTES // _PART_BYTES + 1))
