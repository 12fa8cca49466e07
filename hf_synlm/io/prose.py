"""Telling a file of sentences from the other files that users give in its place."""

import csv
import re
from collections import Counter
from pathlib import Path

from hf_synlm.io.cells import folded
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import table_suffix

_LINES_SEEN = 200
_LINES_ABOVE_HEADER = 5
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_TEXT_HEADER = re.compile(r"(\w+[ _.])?(sentences?|text|stimul(us|i))([ _.]\w+)?")
_HEADER = re.compile(
    r"(\w+_)?(sent(ence)?|text|stimulus|item|cond(ition)?|word|token|region|id|label)([ _.]?\w{1,6})?"
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?[a-z]?")
_OTHER_FORMATS = {
    r'(\[\s*)?\{\s*"|\[\s*"[^"\n]*"\s*[,\]]': "JSON; `synlm suite` takes SyntaxGym and BLiMP files",
    r"\\data\\\s": "an ARPA model, which goes after --model",
    r"<\?xml|<!DOCTYPE|<html|\{\\rtf": "a document with markup; save it as plain text",
}
_NOT_WORDS = {
    r"\(?\d{1,4}[a-z]?[.):]\s|\(?[a-h][.)]\s|[-•]\s": "a number or bullet",
    r"(#|//)\s": "a comment's mark",
    r"<s>\s": "<s>, though the start and the end are added for you",
}


def require_prose(path: str | Path, text: str) -> None:
    """Refuse a table or another format, and note what may not be meant as words."""
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(rf"\s*({pattern})", text, re.IGNORECASE):
            raise error_at(path, None, f"expected one sentence a line, but this is {kind}")
    lines = {
        number: line
        for number, line in enumerate(text.split("\n", _LINES_SEEN)[:_LINES_SEEN], 1)
        if line.strip()
    }
    if not lines:
        return
    has_table_suffix = table_suffix(path) in (".csv", ".tsv", ".tab")
    (first, top), *below = lines.items()
    has_title = bool(below and _TEXT_HEADER.fullmatch(folded(top)) and len(top.split()) == 1)
    separators = [
        name
        for mark, name in _SEPARATORS.items()
        if _is_table(list(lines.values()), mark, has_table_suffix)
    ]
    is_quoted = any(
        re.fullmatch(r'"([^"]|"")*(,|;|"")([^"]|"")*"', line) for line in lines.values()
    )
    if separators or (has_table_suffix and (has_title or is_quoted)):
        cause = (
            f"this is a table{f', with {separators[0]} between its columns' if separators else ''}"
        )
        advice = "give one sentence a line, or a header and `synlm surprisal FILE --column NAME`"
        raise error_at(path, first, f"{cause}, and would be read as prose; {advice}")
    if has_title or has_table_suffix or all("\t" in line.strip() for line in lines.values()):
        note_at(
            path,
            first,
            "each whole line was read as a sentence, this one too; a table needs --column NAME",
        )
    for pattern, kind in _NOT_WORDS.items():
        if found := [number for number, line in lines.items() if re.match(pattern, line.lstrip())]:
            note_at(path, found[0], f"the line starts with {kind}, which was read as a word")


def _is_table(lines: list[str], separator: str, has_table_suffix: bool) -> bool:
    """Whether the lines have a header, or mostly equally many cells that do not look like prose with commas."""
    rows = [next(csv.reader([line[:10_000]], delimiter=separator)) for line in lines]
    [(width, count)] = Counter(len(row) for row in rows if len(row) > 1).most_common(1) or [(0, 0)]
    for row in rows[:_LINES_ABOVE_HEADER]:
        names = [folded(cell) for cell in row]
        is_header = (
            len(row) > 1
            and all(len(name.split()) <= 2 for name in names)
            and row[-1][-1:] not in tuple(".?!")
        )
        known = sum(bool(_HEADER.fullmatch(name)) for name in names)
        if is_header and known >= (1 if len(row) == width and 2 * count > len(rows) > 1 else 2):
            return True
    if count < max(0.7 * len(rows), len(rows) - 1 if len(rows) < 10 else 0) and not (
        count > 2 >= len(rows) - count
    ):
        return False
    rows = [row for row in rows if len(row) == width]
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    if len(rows) > 1 and any(all(map(_NUMBER.fullmatch, column[1:])) for column in columns):
        return True
    if separator == "\t":
        filled = [column for column in columns if any(column)]
        return len(filled) > 1 and (
            has_table_suffix or any(" " in cell for column in filled for cell in column)
        )
    # Prose has a space after its commas, except inside a number.
    tight = [
        all(cell[:1] != " " and not re.match(r"\d{3}\b|\d+ ", cell) for cell in row[1:])
        for row in rows
    ]
    return (
        (has_table_suffix or len(rows) > 1)
        and all(tight)
        and any(any(column) for column in columns[1:])
    )
