"""Which cells of a table make each sentence, as `--column`, `--group` and `--position` say.

A mistake in those flags still gives plausible surprisals. So most of this file looks for signs of
the usual ones, such as several readers' rows joined into one sentence. A sign gets a note, and only
a clear case is refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hf_synlm.data.joining import SPACELESS
from hf_synlm.io.errors import some
from hf_synlm.io.groups import Positions, group_rows
from hf_synlm.io.notes import note_at
from hf_synlm.io.table import DATA_FRAME, Table

_LONGEST_SPACELESS_WORD = 6  # characters, in a script such as Chinese
# What R or a spreadsheet writes for no value, or for a formula that failed.
_NO_VALUE = re.compile(r"NA|NaN|NULL|N/A|#N/A|#[A-Z/0]+[!?]|Err:\d+")
# A column with such a name usually tells sentences apart.
_GROUPING_NAME = re.compile(
    r"(cond(ition)?|subj(ect)?|participant|list|item|sent(ence)?)(_?(id|no|nr|name|number))?"
)

# The stripped text cells of one row.
_RowText = tuple[str, ...]


class Cell(NamedTuple):
    """The place of one cell in a table."""

    row: int
    column: int


def sentence_cells(
    table: Table, text_columns: Sequence[int], group: Sequence[int], position: int | None
) -> list[list[Cell]]:
    """Find the cells of each sentence, in the order in which a model reads them.

    Args:
        table: A table of stimuli.
        text_columns: The columns that hold text.
        group: Rows that agree in these columns are one sentence. With none, each row is one.
        position: The column that orders a sentence's rows, or None for the table's order.

    Raises:
        InputError: If a sentence has a position twice, or holds several readers' copies of a text.
    """
    texts: list[_RowText] = list(zip(*map(table.texts, text_columns), strict=True))
    if group:
        sentences = _rows_of_sentences(table, group, position)
        _check_groups(table, sentences, texts, text_columns)
    else:
        sentences = [[row] for row in range(len(table))]
        _check_single_rows(table, texts, text_columns)
    _note_empty_looking_words(table, texts, text_columns)
    return [[Cell(row, column) for row in rows for column in text_columns] for rows in sentences]


def varying_columns(table: Table, groups: Sequence[Sequence[int]]) -> set[int]:
    """Return the columns of a table that change within any of these groups of rows."""
    neighbours = [pair for rows in groups for pair in pairwise(rows)]
    varying = set()
    for column in range(len(table.header)) if neighbours else ():
        cells = table.typed(column)  # as the user typed them
        if any(cells[row].strip() != cells[after].strip() for row, after in neighbours):
            varying.add(column)
    return varying


def _rows_of_sentences(table: Table, group: Sequence[int], position: int | None) -> list[list[int]]:
    groups = group_rows(table, group)
    sentences = groups.members()
    if position is None:
        # A sentence is scattered if its rows span more of the table than their number.
        apart = [rows[-1] for rows in sentences if rows[-1] - rows[0] >= len(rows)]
        cause = "this row is not next to the rest of its sentence"
        table.note(apart, f"{cause}; rows were joined in the file's order")
        return sentences

    positions = Positions(table, texts=groups.codes, column=position)
    # Of the rows that share a sentence and a position, only one is among the `first_rows`.
    repeated = np.setdiff1d(np.arange(len(table)), positions.first_rows)
    if len(repeated):
        cause = positions.repetition(repeated[0])
        raise table.error(repeated[0], f"{cause}; does --group lack a column?")
    after_gaps, gap = positions.gaps()
    table.note(after_gaps, f"{gap}; if words are missing, the model read the text without them")
    positions.note_late_starts()
    ranks = positions.slot_of_row.tolist()  # each row's rank by sentence, then by position
    return [sorted(rows, key=ranks.__getitem__) for rows in sentences]


def _check_groups(
    table: Table, sentences: list[list[int]], texts: list[_RowText], text_columns: Sequence[int]
) -> None:
    """Keep several readers' or conditions' rows from being read as one text."""
    varying = sorted(varying_columns(table, sentences) - set(text_columns))
    repeating = [rows for rows in sentences if _repeats_itself([texts[row] for row in rows])]
    for column in varying if repeating else ():
        labels = table.typed(column)
        for rows in repeating:
            if _has_a_copy_for_each_label(rows, texts, labels):
                name = table.title(column)
                cause = f"the text is repeated for each {name}; add {name} to --group"
                raise table.error(rows[0], cause)
    doubt = "if several readers' rows are in it, --group lacks a column"
    table.note([rows[0] for rows in repeating], f"the text repeats itself; {doubt}")
    for column in varying:
        if _GROUPING_NAME.fullmatch(table.names[column]):
            cause = f"{table.title(column)} changes within a sentence"
            note_at(table.path, None, f"{cause}; should --group name it?")


def _repeats_itself(texts: Sequence[_RowText]) -> bool:
    """Say whether a sentence's rows look like several copies of one text.

    With rows sorted by word, a third or more repeat the row before. With rows sorted by reader, a
    quarter or more of the runs of up to four rows have occurred before.
    """
    if len(texts) < 4:
        return False
    doubled = sum(text == after for text, after in pairwise(texts))
    run_length = min(4, len(texts) // 3 + 1)  # shorter in a short text, so that a run can recur
    runs = list(zip(*(texts[start:] for start in range(run_length)), strict=False))
    recurring = len(runs) - len(set(runs))
    return 3 * doubled >= len(texts) or 4 * recurring >= len(runs)


def _has_a_copy_for_each_label(rows: list[int], texts: list[_RowText], labels: list[str]) -> bool:
    """Say whether most of these rows are copies of one text, each under another label.

    The `labels` are the cells of one column, such as the readers' names.
    """
    parts = defaultdict(list)
    for row in rows:
        parts[labels[row].strip()].append(texts[row])
    [(copied, copies)] = Counter(map(tuple, parts.values())).most_common(1)
    # One word under several labels is no copied text: the column may simply number the words.
    has_different_words = len(set(copied)) > 1
    return copies > 1 and has_different_words and 2 * copies * len(copied) > len(rows)


def _check_single_rows(table: Table, texts: list[_RowText], text_columns: Sequence[int]) -> None:
    """Point out rows that look like single words, and columns that look like a minimal pair."""
    if len(text_columns) == 1:
        if len(texts) > 1 and all(_is_one_word(text) for [text] in texts):
            cause = "each row has one word, and was read as a sentence"
            note_at(table.path, None, f"{cause}; --group joins rows")
    elif 2 * sum(map(_are_whole_sentences, texts)) > len(texts):
        names = some(map(table.title, text_columns))
        cause = f"{names} look like whole sentences, and were read as one text"
        advice = "score each column alone, or use `synlm suite` with --good and --bad"
        note_at(table.path, None, f"{cause}; to compare them, {advice}")


def _is_one_word(cell: str) -> bool:
    if len(cell.split()) > 1:
        return False
    spaceless_characters = SPACELESS.findall(cell)
    return len(spaceless_characters) <= _LONGEST_SPACELESS_WORD


def _are_whole_sentences(cells: _RowText) -> bool:
    """Say whether the cells share about half of their words, or all end as sentences do."""
    first, *others = (set(cell.split()) for cell in cells)
    are_alike = all(2 * len(first & other) >= len(first | other) - 1 for other in others)
    # A cell as short as `Mr.` is no sentence.
    have_stops = all(cell.endswith(tuple(".?!。")) and len(cell) > 3 for cell in cells)
    return have_stops or (are_alike and len(first) > 1)


def _note_empty_looking_words(
    table: Table, texts: list[_RowText], text_columns: Sequence[int]
) -> None:
    """Point out a word such as `NA`, and a missing cell that may have been such a word."""
    doubtful = {}
    for row, cells in enumerate(texts):
        for cell in filter(_NO_VALUE.fullmatch, cells):
            doubtful[row] = cell
    if doubtful:
        table.note(list(doubtful), f"{next(iter(doubtful.values()))!r} was read as a word")
    if table.path == DATA_FRAME:  # the table came from pandas, and not from a file
        values = zip(*map(table.values, text_columns), strict=True)
        missing = [row for row, cells in enumerate(values) if any(cell is None for cell in cells)]
        cause = "pandas takes words like null for missing ones too"
        table.note(missing, f"a missing cell was read as empty; {cause}")
