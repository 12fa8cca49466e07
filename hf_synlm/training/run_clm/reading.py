"""Sentences or trees from a user's file or dataset."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import error_at, loading, some
from hf_synlm.io.files import read_text, split_sentences
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import column_name, read_table
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import is_memory_token
from hf_synlm.trees.treebank import parse_trees, read_sentences_or_trees

_VALUE_START = re.compile(r"\S")


@dataclass(frozen=True)
class Rows:
    """Without `has_trees`, each sentence is flat under a root. `marked` is the same with its stored memory tokens."""

    forest: Forest
    has_trees: bool
    marked: Forest | None = None
    columns: tuple[str, ...] = ()

    def take(self, rows: Ints) -> "Rows":
        return replace(self, forest=self.forest.take(rows), marked=self.marked and self.marked.take(rows))


def read_rows(path: str) -> Rows:
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in (".csv", ".tsv"):
        table = read_table(path, lambda header: "text" in header or "tree" in header, "a column text or tree")
        return rows_of(table.columns, path, table.lines)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return rows_of(*_json_columns(path))
    if suffix == ".parquet":
        from pyarrow import parquet

        with loading(path):
            columns = parquet.read_table(path).to_pydict()
        return rows_of(columns, path)
    forest, has_trees = read_sentences_or_trees(path)
    return Rows(forest, has_trees, None if has_trees else _if_marked(forest))


def rows_of(named: dict[str, list[Any]], source: str, lines: Sequence[int] | None = None) -> Rows:
    """From the column `tree`, or else `text`, or else the first that holds text. `lines` are those of the rows."""
    columns = {column_name(name): cells for name, cells in named.items()}
    usable = [name for name, cells in columns.items() if any(map(_text, cells))]
    name: str = next((name for name in ("tree", "text") if name in usable), "")
    if not name:
        worded = [name for name in usable if any(isinstance(cell, str | list) for cell in columns[name])]
        if not worded or columns.keys() & {"tree", "text"}:
            raise error_at(
                source, None, f"found no sentences under `text` or `tree`; it has {some(named) or 'nothing'}"
            )
        name = max(worded, key=lambda name: any(" " in _text(cell) for cell in columns[name]))
        if len(columns) > 1:
            note_at(source, None, f"there is no column text or tree, so the sentences are those of {name!r}")
    places = lines or range(1, len(columns[name]) + 1)
    rows = zip(places, columns[name], *columns.values(), strict=True)
    if lost := [line for line, cell, *cells in rows if not _text(cell) and any(map(_text, cells))]:
        note_at(source, lost[0], f"left out {len(lost):,} of the rows, whose {name} is empty")

    def on_their_lines(cells: list[Any]) -> list[str]:
        texts = [""] * max(places)
        for line, cell in zip(places, cells, strict=True):
            texts[line - 1] = _text(cell)
        return texts

    if name == "tree":
        forest = parse_trees(on_their_lines(columns[name]), source)
    else:
        forest = Forest.flat(split_sentences(on_their_lines(columns[name]), source))
    marked = None if name == "tree" else _if_marked(forest)
    if "memory" in usable:
        marked = _if_marked(Forest.flat(split_sentences(on_their_lines(columns["memory"]), source)))
    return Rows(forest, name == "tree", marked if marked and len(marked) == len(forest) else None, tuple(usable))


def _if_marked(flat: Forest) -> Forest | None:
    return flat if any(map(is_memory_token, flat.words)) else None


def _text(cell: Any) -> str:
    """A list is a sentence's words."""
    text = " ".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell)
    return unicodedata.normalize("NFC", text).strip()


def _json_columns(path: str) -> tuple[dict[str, list[Any]], str, list[int] | None]:
    """One object a line, a list of objects or of sentences, or one object that holds such a list or the columns."""
    found = list(_json_values(path))
    lines: list[int] | None = [line for line, _ in found]
    records = [record for _, record in found]
    if len(set(lines or ())) < len(records):
        lines = None
    if len(records) == 1:
        [document], lines = records, None
        lists = (
            {key: own for key, own in document.items() if isinstance(own, list)} if isinstance(document, dict) else {}
        )
        nested = [own for own in lists.values() if own and isinstance(own[0], dict)]
        if len(nested) > 1:
            raise error_at(path, None, f"it holds several lists of rows ({some(lists)}); give a file for each split")
        if lists and not nested and len(set(map(len, lists.values()))) == 1:
            return lists, path, None
        records = nested[0] if nested else document if isinstance(document, list) else records
    rows = [{column_name(key): cell for key, cell in row.items()} if isinstance(row, dict) else {"text": row}
            for row in records]  # fmt: skip
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}, path, lines


def _json_values(path: str) -> Iterator[tuple[int, Any]]:
    text, decoder, line, start, end = read_text(path), json.JSONDecoder(), 1, 0, 0
    while opening := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, opening.start()), opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise error_at(path, line, "the JSON is nested too deeply") from error
        yield line, value
