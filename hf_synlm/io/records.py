"""Splitting delimited text into cells, so that a stray quote never swallows rows.

The `csv` module either reads on past such a quote or gives up. Here a quote opens a cell only if one closes it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hf_synlm.io.notes import note_at


class Record(NamedTuple):
    """`text` is its lines as typed, and `has_stray_quote` says that a cell opens with a quote that nothing closes."""

    line: int
    text: str
    cells: list[str]
    has_stray_quote: bool = False


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    return re.compile(rf' *+"(?P<quoted>(?:[^"]++|"")*+)" *+(?={mark}|\n|\Z)|[^{mark}\n]*+')


def records(text: str, separator: str, line: int = 1, start: int = 0) -> Iterator[Record]:
    """The records from the character `start` on, which is on `line`."""
    pattern = _cell_pattern(separator)
    while start < len(text):
        end = text.find("\n", start)
        typed = text[start : end if end >= 0 else None]
        if '"' not in typed:
            record = Record(line, typed, typed.split(separator))
        else:
            cells, has_stray_quote, end = [], False, start - 1
            while (end < start or text.startswith(separator, end)) and (match := pattern.match(text, end + 1)):
                is_quoted, end = match["quoted"] is not None, match.end()
                cells.append(match["quoted"].replace('""', '"') if is_quoted else match[0])
                has_stray_quote |= not is_quoted and match[0].lstrip().startswith('"') and match[0].count('"') % 2 == 1
            record = Record(line, text[start:end], cells, has_stray_quote)
        yield record
        line, start = line + record.text.count("\n") + 1, start + len(record.text) + 1


def without_swallowed_rows(source: object, found: list[Record], separator: str, width: int) -> list[Record]:
    """Two stray quotes look like one cell of several lines. They are taken for strays if every such cell holds rows."""
    long = {record.line: _line_by_line(record, separator) for record in found if "\n" in record.text}
    swallowing = [record for record in found if record.line in long and _are_rows(long[record.line], record, width)]
    if len(swallowing) == len(long):
        found = [part for record in found for part in long.get(record.line, [record])]
    if strays := [record.line for record in found if record.has_stray_quote]:
        others = f" (and on {len(strays) - 1:,} more lines)" if strays[1:] else ""
        note_at(source, strays[0], f'a cell opens with a " that does not close in it{others}; it was read as text')
    for record in [*swallowing, *found] if len(swallowing) < len(long) else found:
        if '"' not in record.text:
            continue
        if any("\n" in cell and (separator in cell or width == 1) for cell in record.cells):
            cause = "a quoted cell runs on to line " + str(record.line + record.text.count("\n"))
        elif len(record.cells) < width == record.text.count(separator) + 1:
            cause = f"a quoted cell holds {separator!r}, which leaves the row short"
        else:
            continue
        note_at(source, record.line, f'{cause}; it was read as one cell, so take out the " if it is a stray')
        break
    return found


def _line_by_line(record: Record, separator: str) -> list[Record]:
    lines = enumerate(record.text.split("\n"), record.line)
    return [part for line, text in lines for part in records(text, separator, line)]


def _are_rows(lines: list[Record], whole: Record, width: int) -> bool:
    widths = [len(line.cells) for line in lines]
    # One comma in two lines of prose is no evidence.
    return sum(widths) - len(lines) - len(whole.cells) > 0 and 2 * widths.count(width) > len(widths) and width > 1
