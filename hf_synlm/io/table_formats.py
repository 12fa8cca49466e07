"""Writing tables as CSV, TSV or Excel. Every command imports this, so it imports little itself."""

import csv
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from hf_synlm.io.cells import as_spreadsheet_text
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_GZIP_FORMAT = 16 + zlib.MAX_WBITS  # adding 16 makes zlib write gzip's header and checksum
# These suffixes name formats that we do not write.
_FOREIGN_SUFFIXES = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".pdf"),
    *(".parquet", ".feather", ".rds", ".rdata", ".sav", ".dta"),
    *(".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"),
)


def table_suffix(path: str | Path) -> str:
    """Return the suffix of a path in lower case, without any `.gz` after it."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def _is_gzip_name(path: str | Path) -> bool:
    """Say whether a file's name ends in `.gz`, in any letter case."""
    return str(path).lower().endswith(".gz")


def require_writable_format(path: str | Path) -> None:
    """Refuse the path of an output file if it promises a format that we do not write."""
    suffix = table_suffix(path)
    if suffix == ".xlsx" and _is_gzip_name(path):
        suffix += ".gz"
    elif suffix not in _FOREIGN_SUFFIXES:
        return
    advice = "end its name in .csv, .tsv, .csv.gz or .xlsx"
    raise error_at(path, None, f"a {suffix} file cannot be written; {advice}")


def frame_rows(frame: "pd.DataFrame") -> tuple[list[Any], list[list[Any]]]:
    """Return a data frame's header and rows, with None for a missing cell."""
    cells = frame.astype(object).where(frame.notna(), None)
    return list(frame.columns), cells.to_numpy().tolist()


def delimited_text(
    header: Sequence[Any], rows: Iterable[Sequence[Any]], separator: str = "\t"
) -> str:
    """Return a table as CSV or TSV, with no guard against cells that are formulas.

    Args:
        header: The names of the columns.
        rows: The cells of each row. None is an empty cell.
        separator: What stands between two cells.
    """
    # Older Pythons quote a cell with a carriage return only if lines end in one too. So the rows
    # are written with \r\n, each by one call of `write`, and their endings are then replaced.
    lines: list[str] = []
    file = SimpleNamespace(write=lines.append)
    csv.writer(file, delimiter=separator, lineterminator="\r\n").writerows(chain([header], rows))
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def csv_for_spreadsheets(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Return a header and rows as CSV, with an apostrophe before any cell that is a formula."""
    return delimited_text(_guarded(header), map(_guarded, rows), ",")


def write_table(path: str | Path, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table in the format that the file's name says.

    No cell of a `.csv` or `.xlsx` file runs as a formula, and `read_table` gives each cell back
    as it was.

    Args:
        path: A name that ends in `.xlsx` or `.tsv`. Any other gets CSV. A further `.gz`, as in
            `.tsv.gz`, compresses the file.
        header: The names of the columns.
        rows: The cells of each row. None is an empty cell.

    Raises:
        InputError: If the name is that of another format, such as `.xls`.
    """
    require_writable_format(path)
    suffix = table_suffix(path)
    if suffix == ".xlsx":
        from hf_synlm.io.workbooks import workbook_bytes

        content = workbook_bytes(path, chain([header], rows))
    elif suffix == ".tsv":
        content = delimited_text(header, rows).encode()
    else:
        content = csv_for_spreadsheets(header, rows).encode()
    write_output(path, [content])


def write_output(path: str | Path, parts: Iterable[bytes]) -> None:
    """Write `parts` to a `path` that the user named, gzipped if that ends in `.gz`."""
    write_atomically(Path(path), _gzipped(parts) if _is_gzip_name(path) else parts)


def _gzipped(parts: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=_GZIP_FORMAT)
    yield from map(compressor.compress, parts)
    yield compressor.flush()


def _guarded(row: Sequence[Any]) -> list[Any]:
    return [as_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
