"""Finding suites in files, folders and data frames, and telling their formats apart."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from hf_synlm.evaluation.suites.items import Suite
from hf_synlm.evaluation.suites.pairs import PairColumns, clams_suite, is_clams, pair_suites
from hf_synlm.evaluation.suites.syntaxgym import syntaxgym_suite
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output, writing_to
from hf_synlm.io.table_formats import TABLE_SUFFIXES, table_suffix
from hf_synlm.io.tables import Table, column_name, frame_table, read_table

_JSON_SUFFIXES = (".json", ".jsonl")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_SUFFIXES = (*_JSON_SUFFIXES, *TABLE_SUFFIXES, ".txt")
_STARTS_AS_JSON = re.compile(r'[\s\[]*\{\s*"')
_key = lru_cache(maxsize=1_000)(column_name)  # every line of JSON repeats the same keys

Source: TypeAlias = str | Path | pd.DataFrame


class _NoSuiteError(InputError):
    """The file holds something else. In a folder it is skipped, while a faulty suite is refused."""


def read_suites(
    sources: Source | Sequence[Source], columns: PairColumns | None = None
) -> list[Suite]:
    """The suites of the files and data frames, and of all suite files under the folders. No file is read twice."""
    sources = [sources] if isinstance(sources, Source) else list(sources)
    columns = columns or PairColumns()
    found: list[tuple[object, Suite]] = []
    seen: set[Path] = set()
    for number, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            found += [
                (number, suite) for suite in _table_suites(frame_table(source), columns, "pairs")
            ]
            continue
        is_folder = Path(source).is_dir()
        for path in _files_under(Path(source)) if is_folder else [source]:
            if Path(path).resolve() not in seen:
                seen.add(Path(path).resolve())
                found += [
                    (path, suite)
                    for suite in (_read_or_skip if is_folder else _read)(path, columns)
                ]
    if not found:
        raise InputError(
            f"{some(sources)}: found no SyntaxGym suite and no minimal pairs in files named {some(_SUFFIXES)}"
        )
    counts = Counter(suite.name for _, suite in found)
    return [
        suite if counts[suite.name] == 1 else replace(suite, name=f"{suite.name} ({source})")
        for source, suite in found
    ]


def _files_under(folder: Path) -> Iterator[Path]:
    """Hidden files are left out, and so are the lock files of an open spreadsheet."""
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if table_suffix(path) in _SUFFIXES and path.is_file() and not is_hidden:
            yield path


def _read_or_skip(path: str | Path, columns: PairColumns) -> list[Suite]:
    try:
        with writing_to({}):  # last time's results may lie in the folder, and may be written again
            suites = _read(path, columns)
    except _NoSuiteError as error:
        note(f"{error}; it was skipped")
        return []
    require_not_output(path)
    return suites


def _read(path: str | Path, columns: PairColumns) -> list[Suite]:
    name, suffix = Path(str(path).removesuffix(".gz")).stem, table_suffix(path)
    if suffix not in _WORKBOOK_SUFFIXES:
        text = read_text(path, composed=False)
        if suffix in _JSON_SUFFIXES or _STARTS_AS_JSON.match(text):
            return _json_suites(text, path, columns, name)
        if is_clams(text):
            return [clams_suite(text, path, name)]
        if not Path(path).is_file():
            raise error_at(
                path, None, "a table of pairs cannot come from a pipe; save it as a file"
            )
    return _table_suites(_pairs_table(path, columns), columns, name)


def _pairs_table(path: str | Path, columns: PairColumns) -> Table:
    has_header = False

    def is_header(names: Sequence[str]) -> bool:
        nonlocal has_header
        has_header |= bool(columns.among(names))
        return bool(columns.among(names))

    try:
        return read_table(path, is_header, columns.description, composed=False)
    except InputError as error:
        if has_header:
            raise
        raise _NoSuiteError(error) from error


def _table_suites(table: Table, columns: PairColumns, name: str) -> list[Suite]:
    cells = table.columns
    records = (
        (table.place(row), {key: cells[key][row] for key in cells})
        for row in range(len(table.rows))
    )
    return pair_suites(records, list(cells), columns, name)


def _json_suites(text: str, path: str | Path, columns: PairColumns, name: str) -> list[Suite]:
    values = list(_json_values(text, path))
    if len(values) == 1 and isinstance(values[0][1], list):
        values = [(None, value) for value in values[0][1]]
    records = [((path, line), value if isinstance(value, dict) else {}) for line, value in values]
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    if columns.among(keys):
        return pair_suites(records, keys, columns, name)
    if "items" in keys or "predictions" in keys:
        return [syntaxgym_suite(record, path, name) for _, record in records]
    cause = f"it has neither SyntaxGym's items and predictions nor {columns.description}"
    raise _NoSuiteError(
        f"{path}: this is no test suite: {cause}"
        + (f"; its keys are {some(keys, 12)}" if keys else "")
    )


def _json_values(text: str, path: str | Path) -> Iterator[tuple[int | None, Any]]:
    """One JSON value after another, each with its line."""
    decoder, line, start = (
        json.JSONDecoder(object_pairs_hook=_json_object, parse_float=_json_number),
        1,
        0,
    )
    while True:
        while text[start : start + 1].isspace():
            line, start = line + (text[start] == "\n"), start + 1
        if start == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            cause = "its nesting is too deep" if isinstance(error, RecursionError) else str(error)
            raise error_at(path, line, f"not a valid suite: {cause}") from error
        yield line, value
        line, start = line + text.count("\n", start, end), end


def _json_number(text: str) -> float:
    """pandas and R write region 5 as 5.0."""
    return int(float(text)) if float(text).is_integer() else float(text)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys are spelt as a table's columns are."""
    keys = [_key(key) for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"the key {Counter(keys).most_common(1)[0][0]!r} is repeated")
    return {key: value for key, (_, value) in zip(keys, pairs, strict=True)}
