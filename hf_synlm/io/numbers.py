"""The numbers in a column of text, with a decimal point or a decimal comma.

The danger is a cell like 1.204 or 1,204, which is about one in some countries and over a thousand
in others. The other cells of its column usually settle that. If not, it gets a note or is refused.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hf_synlm.io.cells import is_missing

_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_HAS_THOUSANDS = re.compile(r"[+-]?\d{1,3}([., '’]\d{3})+([.,]\d*)?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # such as #DIV/0! or #NAME?
_RAISED_OR_LOWERED = re.compile("[¹²³⁰-₉]")
# On a log scale, this factor (about 32) lies halfway between a number and 1000 times that number.
_HALFWAY_TO_A_THOUSAND = 1000**0.5
_CURE = "write numbers like 1234.5"


class NumberError(ValueError):
    """The cell in `row` is no number, or could mean two numbers. `cause` is the message."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class Numbers(NamedTuple):
    """A column's numbers.

    Attributes:
        values: The number in each row, or NaN if it has none.
        doubtful: The rows whose mark was read as a decimal mark, but could stand for thousands.
        doubt: What to tell the user about those rows.
    """

    values: np.ndarray
    doubtful: Sequence[int] = ()
    doubt: str = ""


def read_numbers(cells: list[str], name: str, separator: str) -> Numbers:
    """Read a column's numbers. The decimal mark is decided once for the whole column.

    Args:
        cells: The stripped cells. `NA` and its like have no value, and `inf` is a number.
        name: The column's name, for messages.
        separator: What stands between the table's cells. Semicolons go with decimal commas.

    Raises:
        NumberError: If a cell is no number, or its mark is likely to stand for thousands.
    """
    characters = "".join(cells)
    plain = cells
    if not characters.isascii() or "'" in characters:
        plain = [_plain_digits(cell) for cell in cells]
        characters = "".join(plain)
    mark = "," if "," in characters else "."
    doubtful, doubt = _doubtful_marks(plain, mark, name, separator)
    if mark == ",":
        plain = [cell.replace(",", ".") for cell in plain]
    if "_" not in characters:  # Python would read 1_2 as 12
        try:
            return Numbers(np.fromiter(map(float, plain), float, len(plain)), doubtful, doubt)
        except ValueError:
            pass  # some cell is NA or no number, and the slower loop below finds it

    values = np.empty(len(plain))
    for row, cell in enumerate(plain):
        value = _number(cell)
        if value is None:
            raise NumberError(row, why_no_number(cells[row], name))
        values[row] = value
    return Numbers(values, doubtful, doubt)


def is_number(cell: str) -> bool:
    """Say whether a cell holds a number, with either decimal mark."""
    value = _number(_plain_digits(cell).replace(",", "."))
    return value is not None and not math.isnan(value)


def why_no_number(cell: str, name: str) -> str:
    """Return the message for a cell of the column `name` that should hold a number."""
    if not cell:
        return f"the {name} is empty"
    if _HAS_THOUSANDS.fullmatch(_plain_digits(cell)):
        return f"the {name} {cell!r} has marks for thousands; {_CURE}"
    return f"the {name} {cell!r} is not a number"


def _number(cell: str) -> float | None:
    """Return a cell's number, NaN if it says that there is none, and None for any other text."""
    try:
        return None if "_" in cell else float(cell)
    except ValueError:
        return math.nan if _says_no_value(cell) else None


@lru_cache(maxsize=100)
def _says_no_value(cell: str) -> bool:
    return is_missing(cell) or bool(_SPREADSHEET_ERROR.fullmatch(cell))


def _plain_digits(cell: str) -> str:
    """Return the cell with ASCII digits and signs, and no spreadsheet's apostrophe in front."""
    if _RAISED_OR_LOWERED.search(cell):  # a power or a footnote: 10³ must not become 103
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("'")


def _doubtful_marks(
    cells: list[str], mark: str, name: str, separator: str
) -> tuple[list[int], str]:
    """Return the rows whose mark could stand for thousands, and a note on them.

    One cell such as `1.24` or `0.125` shows that the mark is for decimals in all of them. If
    thousands are the likelier reading, this raises `NumberError`.
    """
    # A cell that ends in no digit, such as "." for a missing value, says nothing about marks.
    # If a column has both commas and points, one of the two must stand for thousands.
    is_mixed = mark == "," and any("." in cell and cell[-1].isdigit() for cell in cells)
    marked = []
    for row, cell in enumerate(cells):
        if mark in cell and cell[-1].isdigit():
            if not (is_mixed or _COULD_BE_THOUSANDS.fullmatch(cell)):
                return [], ""
            marked.append(row)
    if not marked:
        return [], ""

    kind = "comma" if mark == "," else "point"
    cause = f"the {kind} in the {name} {cells[marked[0]]!r} could mark decimals or thousands"
    # Only a table with semicolons is expected to have decimal commas.
    if is_mixed or (mark == "," and separator != ";"):
        raise NumberError(marked[0], f"{cause}; {_CURE}")
    # Tables with semicolons come from countries where a point marks thousands.
    suggests_thousands = mark == "." and separator == ";"
    largest_whole = max((float(cell) for cell in cells if cell.isdecimal()), default=0)
    if largest_whole:
        cause += f", as another row has {largest_whole:.0f}"
        smallest = min(abs(float(cells[row].partition(mark)[0])) for row in marked)
        # Beside 850, the cell 1.204 is more likely to mean 1204 than 1.204. A table with commas
        # between its cells is exempt, as it comes from a country with decimal points.
        fits_better = separator != "," and _HALFWAY_TO_A_THOUSAND * smallest < largest_whole
        has_unmarked_thousands = largest_whole >= 1000  # so this column does not mark them
        if (suggests_thousands or fits_better) and not has_unmarked_thousands:
            raise NumberError(marked[0], f"{cause}; {_CURE}")
    elif not suggests_thousands:
        return [], ""
    return marked, f"{cause}; it was read as decimals"
