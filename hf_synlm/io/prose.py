"""Telling a file of sentences from the other files that users give in its place.

Nothing here changes how a file is read. A doubt leads to a refusal or to a note.
"""

import re
from collections import Counter
from pathlib import Path

from hf_synlm.io.cells import folded
from hf_synlm.io.delimited import split_line
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import table_suffix

_LINES_SEEN = 200
_LINES_FOR_HEADER = 5  # a header is looked for in this many of the first lines
_CHARACTERS_SEEN = 10_000  # of each line
_SHARE_OF_ODD_ROWS = 0.3  # this share of a table's lines may have another number of cells
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
# The usual names of a column of sentences, and then those of any column of a table of stimuli.
_TEXT_HEADER = re.compile(r"(\w+[_.])?(sentences?|text|stimul(us|i))([_.]\w+)?")
_HEADER = re.compile(
    r"(\w+_)?(sent(ence)?|text|stimulus|item|cond(ition)?|word|token|region|id|label)"
    r"([ _.]?\w{1,6})?"
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?[a-z]?")
# A line that a spreadsheet has put in quotes, because it has a separator or a quote.
_QUOTED_CELL = re.compile(r'"(?=.*(,|;|""))([^"]|"")*"')
# In prose, a comma or other separator is followed by a space, or by the rest of a number, as in
# "1,000" or "2,5 kg".
_AFTER_PROSE_COMMA = re.compile(r" |\d{3}\b|\d+ ")
# How a file of each other format starts, and what a message calls it.
_OTHER_FORMATS = {
    r'(\[\s*)?\{\s*"|\[\s*"[^"\n]*"\s*[,\]]': "JSON; `synlm suite` takes SyntaxGym and BLiMP files",
    r"\\data\\\s": "an ARPA model, which goes after --model",
    r"<\?xml|<!DOCTYPE|<html|\{\\rtf": "a document with markup; save it as plain text",
}
# Starts of a line that a model would read as words, although they are probably not meant so.
_NOT_WORDS = {
    r"\(?\d{1,4}[a-z]?[.):]\s|\(?[a-h][.)]\s|[-•]\s": "a number or bullet",
    r"(#|//)\s": "a comment's mark",
    r"<s>\s": "<s>, though the start and the end are added for you",
}


def require_prose(path: str | Path, text: str) -> None:
    """Check that a file has one sentence on each line, and note what may not be meant as words.

    Args:
        path: The file's name.
        text: Its content, or at least its first lines.

    Raises:
        InputError: If it is a table, or in another format.
    """
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(rf"\s*({pattern})", text, re.IGNORECASE):
            raise error_at(path, None, f"expected one sentence a line, but this is {kind}")
    top = text.split("\n", _LINES_SEEN)[:_LINES_SEEN]
    numbered = {number: line for number, line in enumerate(top, 1) if line.strip()}
    if numbered:
        _require_no_table(path, min(numbered), list(numbered.values()))
    for pattern, kind in _NOT_WORDS.items():
        found = [number for number, line in numbered.items() if re.match(pattern, line.lstrip())]
        if found:
            note_at(path, found[0], f"the line starts with {kind}, which was read as a word")


def _require_no_table(path: str | Path, first_line: int, lines: list[str]) -> None:
    """Refuse a file whose first lines are surely a table's, and give a note if they may be."""
    is_named_table = table_suffix(path) in (".csv", ".tsv", ".tab", ".xls")
    # `folded` evens out letter case and spacing, and drops punctuation at the ends.
    has_header = len(lines) > 1 and _TEXT_HEADER.fullmatch(folded(lines[0]))
    advice = "give one sentence a line, or a header and `synlm surprisal FILE --column NAME`"
    for separator, name in _SEPARATORS.items():
        if _has_columns(lines, separator, is_named_table):
            cause = f"this is a table, with {name} between its columns"
            raise error_at(path, first_line, f"{cause}, and would be read as prose; {advice}")
    # R's write.table writes a header of quoted names, with spaces between them.
    is_from_r = len(lines) > 1 and re.fullmatch(r'("[^" ]+" )+"[^" ]+"', lines[0].strip())
    has_quoted_cells = any(map(_QUOTED_CELL.fullmatch, lines))
    if is_from_r or (is_named_table and (has_header or has_quoted_cells)):
        raise error_at(path, first_line, f"this is a table, and would be read as prose; {advice}")
    if has_header or is_named_table or all("\t" in line.strip() for line in lines):
        cause = "each whole line was read as a sentence, this one too"
        note_at(path, first_line, f"{cause}; a table needs --column NAME")


def _has_columns(lines: list[str], separator: str, is_named_table: bool) -> bool:
    """Say whether the lines have a header, or mostly equally many cells that are not prose.

    Less evidence is needed if the file `is_named_table`, by a suffix such as .csv.
    """
    rows = [split_line(line[:_CHARACTERS_SEEN], separator) for line in lines]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return False
    [(width, count)] = widths.most_common(1)
    for row in rows[:_LINES_FOR_HEADER]:
        heads_most_rows = len(row) == width and 2 * count > len(rows) > 1
        names_needed = 1 if heads_most_rows else 2
        if _known_column_names(row) >= names_needed:
            return True

    # Without a header, most lines must be equally wide. A title or two may stand above them.
    others = len(rows) - count
    titles_allowed = 2 if count > 2 else 0
    if others > titles_allowed and others > _SHARE_OF_ODD_ROWS * len(rows):
        return False
    rows = [row for row in rows if len(row) == width]
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    # The first row is left out, since it may be a header with unusual names.
    has_column_of_numbers = any(all(map(_NUMBER.fullmatch, column[1:])) for column in columns)
    if len(rows) > 1 and has_column_of_numbers:
        return True
    if separator == "\t":
        # Tabs may merely indent the lines or separate their words, and then they make no table.
        filled = [column for column in columns if any(column)]
        has_spaces = any(" " in cell for column in filled for cell in column)
        return len(filled) > 1 and (is_named_table or has_spaces)
    later_cells = [cell for row in rows for cell in row[1:]]
    is_prose = any(map(_AFTER_PROSE_COMMA.match, later_cells))
    return (is_named_table or len(rows) > 1) and any(later_cells) and not is_prose


def _known_column_names(row: list[str]) -> int:
    """Count the usual names of columns in a row. A row that looks like a sentence has none."""
    names = [folded(cell) for cell in row]
    is_sentence = any(len(name.split()) > 2 for name in names) or row[-1].endswith(tuple(".?!"))
    if len(row) < 2 or is_sentence:
        return 0
    return sum(bool(_HEADER.fullmatch(name)) for name in names)
