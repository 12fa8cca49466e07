"""One split of a user's training data: sentences or trees, as lines or in a column of a table."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import error_at, loading, some
from hf_synlm.io.files import read_text, split_sentences
from hf_synlm.io.json_rows import JSON_SUFFIXES, json_table, json_values
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import TABLE_SUFFIXES, table_suffix
from hf_synlm.io.tables import Table, read_table
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import is_memory_token
from hf_synlm.trees.treebank import parse_trees, read_sentences_or_trees

_USUAL_COLUMNS = ("tree", "text")


@dataclass(frozen=True)
class SplitData:
    """The sentences of one split.

    Attributes:
        trees: Their trees. Without `has_trees` these are flat: a sentence's words under a root.
        has_trees: Whether the data had trees.
        with_memory_tokens: The same sentences with the memory tokens that the data stores among
            their words, if it does. Such a token, like `[NP,V]`, names the finished subtrees.
        columns: The names of the data's columns that are not empty.
    """

    trees: Forest
    has_trees: bool
    with_memory_tokens: Forest | None = None
    columns: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "SplitData":
        """Return only the sentences in these rows."""
        marked = self.with_memory_tokens
        if marked is not None:
            marked = marked.take(rows)
        return replace(self, trees=self.trees.take(rows), with_memory_tokens=marked)


def read_split(path: str) -> SplitData:
    """Read sentences or trees from `path`: lines, a table, JSON or Parquet, by its suffix."""
    suffix = table_suffix(path)
    if suffix in (*TABLE_SUFFIXES, ".xls"):  # a file named .xls may be tab-separated text
        table = read_table(path, _has_usual_column, "a column text or tree")
        return _split_of_table(table)
    if suffix in JSON_SUFFIXES:
        return _split_of_table(json_table(path, json_values(path, read_text(path))))
    if suffix == ".parquet":
        from pyarrow import parquet

        with loading(path):
            columns = parquet.read_table(path).to_pydict()
        return split_of_columns(columns, path)
    trees, has_trees = read_sentences_or_trees(path)
    return SplitData(trees, has_trees, None if has_trees else _if_has_memory_tokens(trees))


def split_of_columns(columns: Mapping[str, Sequence[Any]], source: str) -> SplitData:
    """Read a split from a dataset's columns. `source` is the dataset's name in messages."""
    return _split_of_table(Table.of_values(source, columns))


def _has_usual_column(names: Sequence[str]) -> bool:
    return any(name in names for name in _USUAL_COLUMNS)


def _split_of_table(table: Table) -> SplitData:
    """Take the trees or sentences of one column, and the memory tokens of a column `memory`."""
    source = str(table.path)
    as_text = {name: table.typed(place) for place, name in enumerate(table.names) if name}
    filled = [name for name, cells in as_text.items() if any(map(str.strip, cells))]
    name = _sentence_column(table, filled)
    empty = [row for row, cell in enumerate(table.texts(name)) if not cell]
    # A row with no sentence is left out. That is a loss only if it has something in another column.
    lost = [row for row in empty if any(cells[row].strip() for cells in as_text.values())]
    if lost:
        note_at(*table.place(lost[0]), f"left out {len(lost):,} of the rows, whose {name} is empty")

    if name == "tree":
        trees = parse_trees(_by_line(table, name), source)
        marked = None
    else:
        trees = Forest.flat(split_sentences(_by_line(table, name), source))
        marked = _if_has_memory_tokens(trees)
    if "memory" in filled:
        with_memory = split_sentences(_by_line(table, "memory"), source)
        marked = _if_has_memory_tokens(Forest.flat(with_memory))
    if marked is not None and "memory" in filled:
        without_memory = [row for row, cell in enumerate(table.texts("memory")) if not cell]
        cause = None
        if len(marked) != len(trees):
            cause = f"the column memory has {len(marked):,} sentences and {name} has {len(trees):,}"
        elif without_memory != empty:
            cause = f"the columns memory and {name} are empty in different rows"
        if cause:
            note_at(source, None, f"{cause}, so its memory tokens were not read; fill in every row")
            marked = None
    return SplitData(trees, name == "tree", marked, tuple(filled))


def _sentence_column(table: Table, filled: list[str]) -> str:
    """Return `tree`, or else `text`, or else the first column whose cells have several words."""
    for name in _USUAL_COLUMNS:
        if name in filled:
            return name
    textual = [  # a cell of JSON or Parquet may also be a number, or a list of words
        name for name in filled if any(isinstance(cell, str | list) for cell in table.values(name))
    ]
    if not textual or _has_usual_column(table.names):  # a text or tree column here is empty
        columns = some(table.header) or "nothing"
        cause = f"found no sentences under `text` or `tree`; it has {columns}"
        raise error_at(table.path, None, cause)
    with_spaces = [name for name in textual if any(" " in cell for cell in table.texts(name))]
    name = (with_spaces or textual)[0]
    if len(table.names) > 1:
        cause = "there is no column text or tree"
        note_at(table.path, None, f"{cause}, so the sentences are those of {name!r}")
    return name


def _by_line(table: Table, column: str) -> list[str]:
    """Return each cell at the place of its line, so that a later message can name that line.

    The other places are empty, and the readers of sentences and trees skip them.
    """
    cells = [unicodedata.normalize("NFC", cell) for cell in table.texts(column)]
    lines = table.lines.tolist()
    if 0 in lines or len(set(lines)) < len(lines):  # a line is unknown (0), or shared
        return cells
    by_line = [""] * max(lines)
    for line, cell in zip(lines, cells, strict=True):
        by_line[line - 1] = cell
    return by_line


def _if_has_memory_tokens(flat: Forest) -> Forest | None:
    return flat if any(map(is_memory_token, flat.words)) else None
