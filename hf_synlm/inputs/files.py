"""Reading text files, and writing files whole or not at all."""

import os
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import error_at


def read_text(path: str | Path) -> str:
    """A UTF-8 file, or standard input for `-`, with newlines as `\\n` and accents composed."""
    try:
        source = sys.stdin.fileno() if path == "-" else path
        if os.stat(source).st_size > limits.FILE_BYTES:  # noqa: PTH116
            raise error_at(path, None, f"the file is larger than the limit of {limits.FILE_BYTES:,} bytes")
        with open(source, encoding="utf-8-sig", closefd=path != "-") as file:
            text = file.read()
    except OSError as error:
        raise error_at(path, None, f"cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_at(path, line, "this is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise error_at(path, None, "this is not UTF-8 text (it has NUL bytes); save the file as UTF-8")
    return unicodedata.normalize("NFC", text)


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


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
