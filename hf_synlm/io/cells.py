"""What a table's cells mean: names, numbers and missing values, as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable

from hf_synlm.io.notes import note_at

_MISSING = re.compile(
    r"|n[/.]?a|<na>|nan|null|none|nil|missing|unknown|failed|\\n|-{1,3}|[–—]|\?\??|#n/?a|#nv"
)
# Apostrophes in front count too, so that a text that begins with one can be told from the one that we add.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"-|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]inf")


def folded(name: str) -> str:
    """The name without what may vary between its spellings: letter case, width, spacing, punctuation at the ends."""
    if not name.isascii():
        name = "".join(
            letter
            for letter in unicodedata.normalize("NFKC", name)
            if unicodedata.category(letter) != "Cf"
        )
    return " ".join(name.casefold().split()).lstrip('"“ ').rstrip('.,;:"”。 ')


def note_look_alikes(source: object, groups: Iterable[tuple[str, ...]]) -> None:
    """Name the first two groups of rows that may be one group, typed in two ways. A group is known by its cells."""
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    for cells in groups:
        if (first := spellings.setdefault(tuple(map(folded, cells)), cells)) != cells:
            names = f"{', '.join(first)!r} and {', '.join(cells)!r}"
            note_at(
                source, None, f"{names} were kept apart; if they are one group, spell them alike"
            )
            return


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(folded(cell)))


def is_spreadsheet_error(cell: str) -> bool:
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]", cell))


def as_spreadsheet_text(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def from_spreadsheet_text(cell: str) -> str:
    """The cell without the apostrophe of `as_spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def plain_digits(cell: str) -> str:
    """The cell with ASCII digits and signs."""
    return unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("'")
