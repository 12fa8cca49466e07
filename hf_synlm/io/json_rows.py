"""Rows of a table that were saved as JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.io.cells import column_name
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.table import Table

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_VALUE_START = re.compile(r"\S")
_key = lru_cache(maxsize=1_000)(column_name)  # every line repeats the same keys


class JsonValue(NamedTuple):
    """A value in a JSON file, and the line on which it starts, or 0 if that is not known."""

    line: int
    value: Any


def json_values(path: str | Path, text: str) -> list[JsonValue]:
    """Read the values of a JSON or JSON Lines file, or the items if it is just one list.

    Keys are spelt as `column_name` spells a table's columns.

    Args:
        path: The file's name, for messages.
        text: The file's content.

    Raises:
        InputError: If the text is not valid JSON, or an object has a key twice.
    """
    values = list(_top_values(path, text))
    if len(values) == 1 and isinstance(values[0].value, list):
        return [JsonValue(0, item) for item in values[0].value]
    return values


def json_table(path: str | Path, values: Sequence[JsonValue]) -> Table:
    """Make a table of a JSON file's values.

    Args:
        path: The file's name, for messages.
        values: An object for each row; or a sentence for each, which gives the column `text`; or
            one object that holds a list of rows, or a list for each column.

    Raises:
        InputError: If one object holds several lists of rows.
    """
    if len(values) == 1 and isinstance(values[0].value, dict):
        document = values[0].value
        lists = {key: item for key, item in document.items() if isinstance(item, list)}
        keys_of_rows = [key for key, item in lists.items() if item and isinstance(item[0], dict)]
        if len(keys_of_rows) > 1:
            cause = f"it holds several lists of rows ({some(keys_of_rows)}); give a file for each"
            raise error_at(path, None, cause)
        if keys_of_rows:
            [key] = keys_of_rows
            _note_unread(path, document, [key], f"its list {key!r} was read as the rows")
            values = [JsonValue(0, row) for row in lists[key]]
        elif len(set(map(len, lists.values()))) == 1:  # lists of one length are columns
            cause = "the lists of its one object were read as columns"
            _note_unread(path, document, list(lists), cause)
            return Table.of_values(path, lists)

    rows = [value if isinstance(value, dict) else {"text": value} for _, value in values]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return Table.of_values(path, columns, [line for line, _ in values])


def _note_unread(path: str | Path, document: dict[str, Any], read: list[str], cause: str) -> None:
    """Give a note that starts with `cause`, if the `document` has keys besides those `read`."""
    others = [key for key in document if key not in read]
    if others:
        note_at(path, None, f"{cause}, and these keys were not read: {some(others)}")


def _top_values(path: str | Path, text: str) -> Iterator[JsonValue]:
    """Yield the values that follow each other in the text, however many lines each takes."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number)
    line = 1
    start = 0
    opening = _VALUE_START.search(text)
    while opening:
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from error
        except RecursionError as error:
            raise error_at(path, line, "the nesting of the JSON is too deep") from error
        except ValueError as error:  # such as the repeated key that `_object` finds
            raise error_at(path, line, str(error)) from error
        yield JsonValue(line, value)
        opening = _VALUE_START.search(text, end)


def _number(text: str) -> float:
    """Read a decimal, as an int if it is whole, since a table's 5 may be written as 5.0."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a JSON object's dictionary with column names as keys, and refuse a repeated key."""
    values = {_key(key): value for key, value in pairs}
    if len(values) < len(pairs):
        [(repeated, _)] = Counter(_key(key) for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated!r} is repeated")
    return values
