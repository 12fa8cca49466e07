"""Reading languages and their features' codes, from a table with a row for each or from a CLDF folder."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hf_synlm.io.cells import folded, is_missing
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import Table, read_columns

Features = Mapping[str, Set[str]]  # the codes that the grammar uses in each feature
_FAMILY_COLUMNS = ("family", "family_name", "language_family", "family_id")
_GENUS_COLUMNS = ("genus", "genus_name")
_ID_COLUMNS = ("wals_code", "id", "language_id")
_NAME_COLUMNS = ("name", "language", "language_name")
_NO_GROUP = ("isolate", "isolated", "language isolate", "unclassified")
_MOST_READINGS = 10_000
# WALS exports write `1 SV`, people `1: SV` or `(1) SV`, and a spreadsheet may write 1 as `1.0` or `1.00E+00`.
_NUMBERED = re.compile(r"\(?0*(\d+)(?:[.,]0+)?(?:e\+?0+)?(?:$|[\s:)]|[.=_–-](?!\d))(?P<label>.*)", re.DOTALL)
_SECOND_CODE = re.compile(r"^\W*\d+$|([;/|&+,]|\bor|\band)\s*\d+($|[:\s])")


class Language(NamedTuple):
    """A language's groups, and its codes in each feature. Several codes in one feature split its vote."""

    family: str | None
    genus: str | None
    codes: Mapping[str, tuple[str, ...]]
    languages: int = 1


def feature_columns(header: Iterable[str], feature: str) -> list[str]:
    return [name for name in header if re.match(rf"{re.escape(feature.lower())}(?![a-z0-9])", name)]


def read_language_table(table: Table, features: Features) -> list[Language]:
    """The languages of a table that has a row a language and a column a feature, as WALS exports it."""
    _require_features(table.path, [feature for feature in features if not feature_columns(table.columns, feature)])
    identifier = _first(table, _ID_COLUMNS)
    seen = set()
    for row, typed in enumerate(table.texts(identifier)):
        if folded(typed) in seen and (typed == "nan" or not is_missing(typed)):  # a real code in WALS
            raise table.error(row, f"the language {typed} appears twice")
        seen.add(folded(typed))
    groups, firsts = _groups(table), _first_rows_of_languages(table, identifier, features)
    codes: dict[int, dict[str, set[str]]] = {first: defaultdict(set) for first in firsts}
    for feature, accepted in features.items():
        column, unclear = _code_column(table, feature, accepted), []
        for row, cell in enumerate(table.columns[column]):
            if code := _code(cell, feature, accepted):
                codes[firsts[row]][feature].add(code)
            elif not is_missing(cell):
                unclear.append(row)
        _note_unclear(table, column, feature, accepted, unclear)
    return [_language(table, first, groups[first], by_feature) for first, by_feature in codes.items()]


def read_cldf(folder: Path, features: Features) -> list[Language]:
    values = read_columns(folder / "values.csv", "language_id", "parameter_id", "value")
    listed = _listed_groups(folder / "languages.csv")
    spellings = {folded(language): language for language in listed}
    wanted = {folded(feature): feature for feature in features}
    codes: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    first_rows: dict[str, int] = {}
    unclear: dict[str, list[int]] = {}
    cells = zip(*map(values.texts, ("language_id", "parameter_id", "value", "code_id")), strict=True)
    for row, (typed, parameter, value, code_id) in enumerate(cells):
        if not (feature := wanted.get(folded(parameter))):
            continue
        if not typed:
            raise values.error(row, "the Language_ID is empty")
        language = typed if typed in listed else spellings.setdefault(folded(typed), typed)
        first_rows.setdefault(language, row)
        by_feature, unclear_rows = codes[language], unclear.setdefault(feature, [])
        by_id = code_id if folded(code_id).startswith(folded(feature)) else ""
        if code := _code(value, feature, features[feature]) or _code(by_id, feature, features[feature]):
            by_feature[feature].add(code)
        elif not is_missing(value):
            unclear_rows.append(row)
    _require_features(folder, [feature for feature in features if feature not in unclear])
    for feature, rows in unclear.items():
        _note_unclear(values, "value", feature, features[feature], rows)
    if listed and (unlisted := [language for language in codes if language not in listed]):
        cause = f"languages.csv lacks the language {some(unlisted)}; each votes as a family of its own"
        note_at(*values.place(first_rows[unlisted[0]]), cause)
    if split := [language for language in codes if any(len(found) > 1 for found in codes[language].values())]:
        cause = f"the vote of {some(split)} is split evenly, as there are several values of one feature"
        note_at(*values.place(first_rows[split[0]]), cause)
    return [_language(values, first_rows[name], listed.get(name, ("", "")), codes[name]) for name in codes]


def _language(table: Table, row: int, group: tuple[str, str], codes: Mapping[str, set[str]]) -> Language:
    if math.prod(map(len, codes.values())) > _MOST_READINGS:
        raise table.error(row, f"this language's values combine in over {_MOST_READINGS:,} ways, which is the limit")
    return Language(*group, {feature: tuple(sorted(codes[feature])) for feature in codes})


def _require_features(source: object, missing: list[str]) -> None:
    if missing:
        raise error_at(source, None, f"feature {some(missing)} is missing, and the grammar's switches need it")


def _first(table: Table, names: Iterable[str]) -> str:
    return next((name for name in names if name in table.columns), "")


def _code(cell: str, feature: str, accepted: Set[str]) -> str | None:
    return cell if cell in accepted else _read_code(cell, feature, frozenset(accepted))


@lru_cache(maxsize=1024)
def _read_code(cell: str, feature: str, accepted: frozenset[str]) -> str | None:
    text = folded(cell.lstrip("'"))
    text = re.sub(rf"^{re.escape(folded(feature))}[-_:]", "", text)
    if spelt := [code for code in sorted(accepted) if folded(code) == text]:
        return spelt[0]
    match = _NUMBERED.fullmatch(text)
    return match[1] if match and not _SECOND_CODE.search(match["label"]) else None


def _note_unclear(table: Table, column: str, feature: str, accepted: Set[str], rows: list[int]) -> None:
    if rows:
        example, codes = table.columns[column][rows[0]], " or ".join(sorted(accepted))
        cells = (
            f"{len(rows):,} cells of {feature}, such as {example!r}, were"
            if rows[1:]
            else f"1 cell of {feature}, {example!r}, was"
        )
        note_at(*table.place(rows[0]), f"{cells} not understood, and taken as unknown; write one code, such as {codes}")


def _code_column(table: Table, feature: str, accepted: Set[str]) -> str:
    """The column with a feature's codes. Columns of sources or comments may start with its ID too."""
    candidates = feature_columns(table.columns, feature)
    fits = {
        name: sum(_code(cell, feature, accepted) in accepted for cell in table.columns[name]) for name in candidates
    }
    if fits.get(feature.lower()):
        return feature.lower()
    best = max(candidates, key=fits.__getitem__)
    if others := [name for name in candidates if fits[name] and name != best]:
        note_at(table.path, None, f"{feature} was read from the column {best}, and not from {some(others)}")
    return best


def _first_rows_of_languages(table: Table, identifier: str, features: Features) -> list[int]:
    """For each row, the first row of the same language. Another family or ID makes a namesake another one."""
    coded = {name for feature in features for name in feature_columns(table.columns, feature)}
    named = _first(table, _NAME_COLUMNS)
    if not named and not identifier:
        others = (name for name in table.columns if name not in {*coded, *_FAMILY_COLUMNS, *_GENUS_COLUMNS})
        named = next((name for name in others if len(set(table.columns[name])) > 0.8 * len(table.rows)), "")
    names, groups, identifiers = table.texts(named), _groups(table), table.texts(identifier)
    firsts, merged, namesakes = list(range(len(names))), [], []
    first_rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if not is_missing(name) and (first := first_rows.setdefault(folded(name), row)) != row:
            if (identifiers[row] and identifiers[first]) or len({groups[row][0], groups[first][0]} - {""}) > 1:
                namesakes.append(row)
            else:
                firsts[row] = first
                merged.append(row)
    for rows, fate in (
        (merged, "its rows share one vote"),
        (namesakes, "each row votes, as their IDs or families differ"),
    ):
        if rows:
            table.note(rows, f"the language {names[rows[0]]} appears twice; {fate}")
    return firsts


def _groups(table: Table) -> list[tuple[str, str]]:
    """Each row's family and genus, or nothing where it has none."""
    columns = []
    for names in (_FAMILY_COLUMNS, _GENUS_COLUMNS):
        typed = table.texts(_first(table, names))
        spelt = {cell: "" if is_missing(cell) or folded(cell) in _NO_GROUP else folded(cell) for cell in set(typed)}
        columns.append([spelt[cell] for cell in typed])
    return list(zip(*columns, strict=True))


def _listed_groups(path: Path) -> dict[str, tuple[str, str]]:
    if not path.exists():
        return {}
    table = read_columns(path, "id")
    listed: dict[str, tuple[str, str]] = {}
    for row, (language, group) in enumerate(zip(table.columns["id"], _groups(table), strict=True)):
        if listed.setdefault(language, group) != group:
            raise table.error(row, f"the language {language} appears twice, in different families or genera")
    return listed
