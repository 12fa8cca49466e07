"""What a table's cells mean: names, numbers and missing values, as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Sequence

_MISSING = frozenset({
    "", "na", "n/a", "n.a", "<na>", "nan", "null", "none", "nil", "missing", "unknown", "failed", "\\n",
    "-", "--", "---", "–", "—", "?", "??", "#n/a", "#na", "#nv",
})  # fmt: skip
# Apostrophes in front count too, so that a text that begins with one can be told from the one that we add.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"-|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]inf")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+(?P<decimals>{re.escape(other)}\d*)?")
    for mark, other in (".,", ",.")
}
_BLANK_GROUPED = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d*)?")


def folded(name: str) -> str:
    """The same for spellings that differ in letter case, width, spacing, or punctuation at the ends."""
    if not name.isascii():
        name = "".join(letter for letter in unicodedata.normalize("NFKC", name) if unicodedata.category(letter) != "Cf")
    return " ".join(name.casefold().split()).lstrip('"“ ').rstrip('.,;:"”。 ')


def is_missing(cell: str) -> bool:
    return folded(cell) in _MISSING


def is_spreadsheet_error(cell: str) -> bool:
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]", cell))


def as_spreadsheet_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def plain_digits(cell: str) -> str:
    """With ASCII digits and signs, and without the spaces or apostrophes that can only mark thousands."""
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("'")
    return re.sub("[ '’]", "", cell) if _BLANK_GROUPED.fullmatch(cell) else cell


def could_mark_thousands(mark: str, cells: Sequence[str]) -> bool:
    return all(_GROUPED[mark].fullmatch(cell) for cell in cells if mark in cell)


def must_mark_thousands(mark: str, cells: Sequence[str]) -> bool:
    """Whether some cell, such as 1,234.5 or 1,234,567, has no other reading, and none contradicts it."""
    matches = [_GROUPED[mark].fullmatch(cell) for cell in cells if mark in cell]
    return all(matches) and any(match and (match["decimals"] or match[0].count(mark) > 1) for match in matches)
