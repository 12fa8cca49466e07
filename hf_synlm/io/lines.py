"""Reading a text file, gzipped or not, a line at a time."""

import gzip
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.overwriting import require_not_output

_LONGEST_LINE = 1_000 * limits.SENTENCE_WORDS  # in characters


def read_lines(path: str | Path, *, streamed: bool = False) -> Iterator[str]:
    """Give the lines of a UTF-8 file with their ends, and with accents composed (NFC).

    Args:
        path: The file, or `-` for standard input.
        streamed: Whether the caller keeps no lines, so that the file may have any size.

    Raises:
        InputError: If the file cannot be read, is not UTF-8, or is past a limit.
    """
    require_not_output(path)
    number = 0
    size = 0  # in characters, each of which took at least one byte
    try:
        with _opened(path) as file:
            for line in iter(lambda: file.readline(_LONGEST_LINE + 1), ""):
                number += 1
                size += len(line)
                if "\0" in line:
                    cause = "this is not UTF-8 text (it has NUL bytes); save the file as UTF-8"
                    raise error_at(path, None, cause)
                if len(line) > _LONGEST_LINE and not line.endswith("\n"):
                    cause = f"the line is past the limit of {_LONGEST_LINE:,} characters"
                    raise error_at(path, number, cause)
                if size > limits.FILE_BYTES and not streamed:
                    cause = f"the text is larger than the limit of {limits.FILE_BYTES:,} bytes"
                    raise error_at(path, None, cause)
                yield unicodedata.normalize("NFC", line)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise error_at(path, None, f"not a whole gzip file ({error})") from error
    except OSError as error:
        raise error_at(path, None, f"cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        # Text is decoded a block at a time, so the fault may lie some lines past the last one read.
        line_at_fault = number + len(error.object[: error.start + 1].splitlines())
        cure = "save the file as UTF-8"
        if not str(path).lower().endswith(".gz"):
            cure += ", or end its name in .gz if it is gzipped"
        raise error_at(path, line_at_fault, f"this is not UTF-8 text; {cure}") from error


def _opened(path: str | Path) -> TextIO:
    """Open a file as `utf-8-sig`, which drops the byte order mark that some editors write."""
    if str(path).lower().endswith(".gz"):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    source = sys.stdin.fileno() if path == "-" else path
    return open(source, encoding="utf-8-sig", closefd=path != "-")
