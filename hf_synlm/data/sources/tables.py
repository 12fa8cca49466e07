"""One split of a user's training data: sentences or trees, as plain lines or in a column of a table or of JSON."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import error_at, loading, some
from hf_synlm.io.files import read_text, split_sentences
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import TABLE_SUFFIXES, table_suffix
from hf_synlm.io.tables import column_name, read_table
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import is_memory_token
from hf_synlm.trees.treebank import parse_trees, read_sentences_or_trees

_VALUE_START = re.compile(r"\S")
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class SplitData:
    """A split's `trees`. Without `has_trees` they are flat: each sentence's words under a root.

    `with_memory_tokens` has the sentences with the memory tokens that the data stores, if it stores any.
    """

    trees: Forest
    has_trees: bool
    with_memory_tokens: Forest | None = None
    columns: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "SplitData":
        marked = self.with_memory_tokens
        return replace(
            self, trees=self.trees.take(rows), with_memory_tokens=marked and marked.take(rows)
        )


def read_split(path: str) -> SplitData:
    suffix = table_suffix(path)
    if suffix in TABLE_SUFFIXES:
        table = read_table(
            path, lambda header: "text" in header or "tree" in header, "a column text or tree"
        )
        return split_of_columns(table.columns, path, table.lines)
    if suffix in (".json", ".jsonl", ".ndjson"):
        columns, lines = _json_columns(path)
        return split_of_columns(columns, path, lines)
    if suffix == ".parquet":
        from pyarrow import parquet

        with loading(path):
            columns = parquet.read_table(path).to_pydict()
        return split_of_columns(columns, path)
    trees, has_trees = read_sentences_or_trees(path)
    return SplitData(trees, has_trees, None if has_trees else _if_has_memory_tokens(trees))


def split_of_columns(named: Columns, source: str, lines: Sequence[int] | None = None) -> SplitData:
    """Read the column `tree`, or else `text`, or else the first that holds sentences. `lines` are those of the rows."""
    columns = {column_name(name): cells for name, cells in named.items()}
    filled = [name for name, cells in columns.items() if any(map(_text, cells))]
    name = next((name for name in ("tree", "text") if name in filled), "")
    if not name:
        textual = [
            name for name in filled if any(isinstance(cell, str | list) for cell in columns[name])
        ]
        if not textual or columns.keys() & {"tree", "text"}:
            cause = f"found no sentences under `text` or `tree`; it has {some(named) or 'nothing'}"
            raise error_at(source, None, cause)
        name = max(textual, key=lambda name: any(" " in _text(cell) for cell in columns[name]))
        if len(columns) > 1:
            note_at(
                source,
                None,
                f"there is no column text or tree, so the sentences are those of {name!r}",
            )
    line_numbers = lines or range(1, len(columns[name]) + 1)
    rows = zip(line_numbers, columns[name], *columns.values(), strict=True)
    if lost := [line for line, cell, *cells in rows if not _text(cell) and any(map(_text, cells))]:
        note_at(source, lost[0], f"left out {len(lost):,} of the rows, whose {name} is empty")

    def by_line(column: str) -> list[str]:
        """Each cell at the place of its line, so that a message can name that line."""
        texts = [""] * max(line_numbers)
        for line, cell in zip(line_numbers, columns[column], strict=True):
            texts[line - 1] = _text(cell)
        return texts

    has_trees = name == "tree"
    trees = (
        parse_trees(by_line(name), source)
        if has_trees
        else Forest.flat(split_sentences(by_line(name), source))
    )
    marked = None if has_trees else _if_has_memory_tokens(trees)
    if "memory" in filled:
        marked = _if_has_memory_tokens(Forest.flat(split_sentences(by_line("memory"), source)))
    return SplitData(
        trees, has_trees, marked if marked and len(marked) == len(trees) else None, tuple(filled)
    )


def _if_has_memory_tokens(flat: Forest) -> Forest | None:
    return flat if any(map(is_memory_token, flat.words)) else None


def _text(cell: Any) -> str:
    """A cell as text. A list is a sentence's words."""
    if cell is None:
        return ""
    return unicodedata.normalize(
        "NFC", " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    ).strip()


def _json_columns(path: str) -> tuple[Columns, list[int] | None]:
    """The columns of a JSON file, and the rows' lines if each row has one.

    The file is one object a line, a list of objects or of sentences, or an object that holds such a list or columns.
    """
    values = list(_json_values(path))
    lines, records = [line for line, _ in values], [value for _, value in values]
    has_a_row_a_line = len(set(lines)) == len(records) > 1
    if len(records) == 1 and isinstance(records[0], list):
        records = records[0]
    elif len(records) == 1 and isinstance(records[0], dict):
        lists = {key: value for key, value in records[0].items() if isinstance(value, list)}
        lists_of_rows = [value for value in lists.values() if value and isinstance(value[0], dict)]
        if len(lists_of_rows) > 1:
            raise error_at(
                path,
                None,
                f"it holds several lists of rows ({some(lists)}); give a file for each split",
            )
        if lists_of_rows:
            records = lists_of_rows[0]
        elif len(set(map(len, lists.values()))) == 1:
            return lists, None
    objects = (record if isinstance(record, dict) else {"text": record} for record in records)
    rows = [{column_name(key): cell for key, cell in record.items()} for record in objects]
    names = dict.fromkeys(name for row in rows for name in row)
    return {
        name: [row.get(name) for row in rows] for name in names
    }, lines if has_a_row_a_line else None


def _json_values(path: str) -> Iterator[tuple[int, Any]]:
    """Each value at the top level of the file, with its line."""
    text, decoder = read_text(path), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while opening := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, opening.start()), opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise error_at(path, line, "the JSON is nested too deeply") from error
        yield line, value
