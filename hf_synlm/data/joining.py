"""Join the cells of a text, such as its words, into the string that somebody would have written."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from hf_synlm.data.preparation import CLITIC

# The start and the end of a range of characters.
Span = tuple[int, int]
# A character of a script that is written without spaces between its words.
SPACELESS = regex.compile(
    r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_LETTER = regex.compile(r"\p{L}")
_LAST_LETTER = regex.compile(r"\p{L}", regex.REVERSE)
_CLITIC = rf"(?i:{CLITIC})(?![\w'’-])"  # not the start of 're-enter'
# A full stop before a digit or letter begins a word, as in .5 and .com.
# Unicode's `Ps` and `Pe` are opening and closing brackets. `ea` is its East Asian width. A mark
# that is full-width, wide or half-width (F, W, H) has white space built in, so it needs none.
_TAKES_NO_SPACE_BEFORE = regex.compile(
    rf"[.:](?!\w)|[,;!?…،؛؟।॥\p{{Pe}}]|{_CLITIC}|(?=\p{{P}})[\p{{ea=F}}\p{{ea=W}}\p{{ea=H}}]"
)
_TAKES_NO_SPACE_AFTER = regex.compile(r"[¿¡\p{Ps}]|(?=\p{P})[\p{ea=F}\p{ea=W}\p{ea=H}]")
# Each quotation mark that can open, with those that close it.
# „so“ and »so« are German, and ”so” is Swedish.
_CLOSERS = {
    '"': '"',
    "'": "'",
    "“": "”",
    "„": '“”"',
    "”": "”",
    "‘": "’",
    "‚": "‘’",
    "«": "»",
    "»": "«",
    "‹": "›",
    "›": "‹",
}
# The start of a word, which may have signs before its first letter or digit, as ¿Qué and $5 do.
_WORD_START = regex.compile(r"[¿¡#@\p{Ps}\p{Sc}]*[\p{L}\p{N}]")
_QUOTE = regex.compile(f"[{''.join(_CLOSERS)}’]")  # ’ is not among the keys


def join_cells(cells: Sequence[str], separator: str | None = None) -> tuple[str, list[Span]]:
    """Join the cells of one text. Empty cells add nothing.

    Args:
        cells: Words or regions, in order.
        separator: What to put between two cells. By default that is a space, but nothing before
            closing punctuation or an English clitic, after opening punctuation, or between two
            scripts that are written without spaces.

    Returns:
        The string, and the span of each cell in it.
    """
    filled = [cell for cell in cells if cell]
    gaps = iter(_gaps(filled) if separator is None else ["", *[separator] * (len(filled) - 1)])
    parts = []
    spans = []
    end = 0
    for cell in cells:
        gap = next(gaps) if cell else ""
        start = end + len(gap)
        end = start + len(cell)
        parts += [gap, cell]
        spans.append((start, end))
    return "".join(parts), spans


def _gaps(cells: Sequence[str]) -> list[str]:
    """Return what stands before each cell, which is a space or nothing."""
    if len(cells) < 2:
        return [""] * len(cells)
    # Digits and punctuation have no script, so the nearest letter on each side decides.
    # For the gap before each cell, these are the last letter before it and the first after it.
    letters_before = ["", *_nearest_letters(cells[:-1], _LAST_LETTER)]
    next_letters = _nearest_letters(cells[::-1], _LETTER)[::-1]
    with_quotes = [place for place, cell in enumerate(cells) if _QUOTE.search(cell)]
    last_with_quote = with_quotes[-1] if with_quotes else None
    open_quotes: list[str] = []
    gaps = []
    previous = ""
    follows_opening = True  # so that no space stands before the first cell
    for place, cell in enumerate(cells):
        # A last quote with no partner may end a quotation that began in an earlier sentence, as
        # in the cells `here , " she said`. There it stands before the words that name the speaker.
        before_speaker = previous.endswith(tuple(",.!?")) and next_letters[place].islower()
        ends_speech = place == last_with_quote and (before_speaker or place == len(cells) - 1)
        is_possessive = _is_possessive(cells, place)
        opens = _quotes_that_open(cell, open_quotes, may_open=not (ends_speech or is_possessive))
        letters = letters_before[place] + next_letters[place]
        is_spaceless = bool(letters) and all(map(SPACELESS.match, letters))
        starts_with_closing_quote = opens.get(0) is False  # None means that no quote is there
        is_closing = starts_with_closing_quote or _TAKES_NO_SPACE_BEFORE.match(cell)
        gaps.append("" if follows_opening or is_closing or is_spaceless else " ")
        last = len(cell) - 1
        ends_in_quote = last in opens
        follows_opening = (
            opens[last] if ends_in_quote else bool(_TAKES_NO_SPACE_AFTER.match(cell[last]))
        )
        previous = cell
    return gaps


def _nearest_letters(cells: Sequence[str], pattern: regex.Pattern) -> list[str]:
    """Return the letter that the pattern finds in each cell, or else that of the cell before."""
    letters = []
    letter = ""
    for cell in cells:
        found = pattern.search(cell)
        if found:
            letter = found[0]
        letters.append(letter)
    return letters


def _is_possessive(cells: Sequence[str], place: int) -> bool:
    """Say whether the cell at `place` is the apostrophe of `boys '`, and opens no quotation."""
    if not (place and cells[place].startswith("'") and cells[place - 1].endswith("s")):
        return False
    before_marks = [previous for previous, cell in pairwise(cells[place:]) if cell == "'"]
    # The later marks may pair up among themselves. If one is left over, and the next cannot be a
    # possessive too, then this mark opens a quotation, as in `says ' no '`.
    return len(before_marks) % 2 == 0 or before_marks[0].endswith("s")


def _quotes_that_open(cell: str, open_quotes: list[str], *, may_open: bool) -> dict[int, bool]:
    """Say whether each quotation mark in a cell opens or closes.

    Args:
        cell: The cell.
        open_quotes: The marks that are not yet closed, outermost first. This is kept up to date.
        may_open: Whether a mark opens if nothing else shows which way it faces.

    Returns:
        For each mark's place in the cell, True if it opens. Apostrophes inside a word or at the
        start of a clitic are left out.
    """
    opens: dict[int, bool] = {}
    for match in _QUOTE.finditer(cell):
        place, quote = match.start(), match[0]
        before = cell[place - 1] if place else ""
        after = cell[place + 1 : place + 2]
        may_be_apostrophe = quote in "'’" and after.isalnum()
        if may_be_apostrophe and (before.isalnum() or regex.match(_CLITIC, cell[place:])):
            continue
        # These are the places in `open_quotes` of the marks that this one could close.
        partners = [
            depth for depth, opener in enumerate(open_quotes) if quote in _CLOSERS.get(opener, "")
        ]
        follows_text = bool(before.strip()) and before not in ":([{¿¡" and not opens.get(place - 1)
        if quote in "„‚" or (_WORD_START.match(cell, place + 1) and not before.isalnum()):
            opens[place] = True
        else:
            seems_to_close = partners or follows_text or quote in "”’"
            opens[place] = may_open and not seems_to_close
        if opens[place]:
            open_quotes.append(quote)
        elif partners:
            del open_quotes[partners[-1] :]  # any quotation inside it ends too
    return opens
