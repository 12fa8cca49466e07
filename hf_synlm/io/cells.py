"""What a table's cells mean: names and missing values, as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable

from hf_synlm.io.notes import note_at

# This is matched after `folded`, so the first alternative is an empty cell, or one of dots or
# commas. MySQL writes \N, and a German Excel #NV.
_MISSING = re.compile(
    r"|n[/.]?a|<na>|nan|null|none|nil|missing|unknown|failed|\\n|-{1,3}|[–—]|\?\??|#n/?a|#nv"
)
# What a spreadsheet would run as a formula. Apostrophes in front count too, so that a text's own
# apostrophe can be told from the one that `as_spreadsheet_text` adds.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
# A lone dash and a signed number start like a formula, but run nothing.
_HARMLESS = re.compile(r"-|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]inf")


def composed(text: str) -> str:
    """Return the text with each letter and its accent as one character (NFC)."""
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """Return a name without what varies between its spellings.

    That is letter case, the width of letters, spacing, and punctuation at the ends.
    """
    if not name.isascii():
        letters = unicodedata.normalize("NFKC", name)
        # Category Cf holds invisible characters, such as the zero-width space.
        name = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    return " ".join(name.casefold().split()).lstrip('"“ ').rstrip('.,;:"”。 ')


def column_name(header: str) -> str:
    """Return a header in the form by which columns are found: folded, with `_` between words."""
    return folded(from_spreadsheet_text(header)).replace(" ", "_")


def note_look_alikes(source: object, groups: Iterable[tuple[str, ...]]) -> None:
    """Give a note if two groups of rows may be one group, typed in two ways, like `A` and `a`.

    Args:
        source: The table's name.
        groups: The cells that the rows of each group share.
    """
    spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    for cells in groups:
        first = spellings.setdefault(tuple(map(folded, cells)), cells)
        if first != cells:
            names = f"{', '.join(first)!r} and {', '.join(cells)!r}"
            advice = "if they are one group, spell them alike"
            note_at(source, line=None, text=f"{names} were kept apart; {advice}")
            return


def is_missing(cell: str) -> bool:
    """Say whether a cell is empty, or says that there is no value, as `NA` and `-` do."""
    return bool(_MISSING.fullmatch(folded(cell)))


def as_spreadsheet_text(text: str) -> str:
    """Return the text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def from_spreadsheet_text(cell: str) -> str:
    """Return the cell without the apostrophe of `as_spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
