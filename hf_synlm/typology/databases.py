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
from hf_synlm.typology.cldf import CldfTable, cldf_tables
from hf_synlm.typology.votes import WEIGHTINGS

Features = Mapping[str, Set[str]]  # the codes that the grammar uses in each feature
_FAMILY_COLUMNS = ("family", "family_name", "language_family", "family_id")
_GENUS_COLUMNS = ("genus", "genus_name")
_ID_COLUMNS = ("wals_code", "id", "language_id")
_NAME_COLUMNS = ("name", "language", "language_name")
_DISTINCT_NAMES = 0.8  # a column with a higher share of different cells may hold names
_NO_GROUP = ("isolate", "isolated", "language isolate", "unclassified")
_MOST_READINGS = 10_000
# WALS exports write `1 SV`, people `1: SV` or `(1) SV`, and a spreadsheet may write 1 as `1.0` or `1.00E+00`.
_NUMBERED = re.compile(
    r"\(?0*(\d+)(?:[.,]0+)?(?:e\+?0+)?(?:$|[\s:)]|[.=_–-](?!\d))(?P<label>.*)", re.DOTALL
)
_SECOND_CODE = re.compile(r"^\W*\d+$|([;/|&+,]|\bor|\band)\s*\d+($|[:\s])")


class Groups(NamedTuple):
    """A language's family, its genus, and its cell in any other column that weights the votes. Empty where unknown."""

    family: str = ""
    genus: str = ""
    other: str = ""


class Language(NamedTuple):
    """A language's groups, and its codes in each feature. Several codes in one feature split its vote."""

    groups: Groups
    codes: Mapping[str, tuple[str, ...]]
    languages: int = 1


class Database(NamedTuple):
    """The languages, and which of the features that were looked for the database has."""

    languages: list[Language]
    features: Set[str]


def feature_columns(header: Iterable[str], feature: str) -> list[str]:
    return [name for name in header if re.match(rf"{re.escape(feature.lower())}(?![a-z0-9])", name)]


def read_language_table(table: Table, features: Features, weighting: str) -> Database:
    """A table that has a row a language and a column a feature, as WALS exports it."""
    features = {
        feature: codes
        for feature, codes in features.items()
        if feature_columns(table.columns, feature)
    }
    identifier = _first(table, _ID_COLUMNS)
    seen = set()
    for row, typed in enumerate(table.texts(identifier)):
        if folded(typed) in seen and (
            typed == "nan" or not is_missing(typed)
        ):  # a real code in WALS
            raise table.error(row, f"the language {typed} appears twice")
        seen.add(folded(typed))
    groups = _groups(table, weighting)
    firsts = _first_rows_of_languages(table, identifier, features, groups)
    codes: dict[int, dict[str, set[str]]] = {first: defaultdict(set) for first in firsts}
    for feature, accepted in features.items():
        column, unclear = _code_column(table, feature, accepted), []
        for row, cell in enumerate(table.columns[column]):
            if code := _code(cell, feature, accepted):
                codes[firsts[row]][feature].add(code)
            elif not is_missing(cell):
                unclear.append(row)
        _note_unclear(table, column, feature, accepted, unclear)
    return Database(
        [_language(table, first, groups[first], codes[first]) for first in codes], features.keys()
    )


def read_cldf(path: Path, features: Features, weighting: str) -> Database:
    """A CLDF dataset, from its folder or its metadata file."""
    value_table, language_table = cldf_tables(path)
    columns = [
        value_table.column(name) for name in ("language_id", "parameter_id", "value", "code_id")
    ]
    wanted = {folded(feature): feature for feature in features}
    values = _rows_of(read_columns(value_table.path, *columns[:3]), columns[1], wanted.keys())
    listed = _listed_groups(language_table, weighting)
    spellings = {folded(language): language for language in listed}
    codes: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    first_rows: dict[str, int] = {}
    unclear: dict[str, list[int]] = {}
    for row, (typed, parameter, value, code_id) in enumerate(
        zip(*map(values.texts, columns), strict=True)
    ):
        feature = wanted[folded(parameter)]
        if not typed:
            raise values.error(row, "the Language_ID is empty")
        language = typed if typed in listed else spellings.setdefault(folded(typed), typed)
        first_rows.setdefault(language, row)
        by_feature, unclear_rows = codes[language], unclear.setdefault(feature, [])
        by_id = code_id if folded(code_id).startswith(folded(feature)) else ""
        if code := _code(value, feature, features[feature]) or _code(
            by_id, feature, features[feature]
        ):
            by_feature[feature].add(code)
        elif not is_missing(value):
            unclear_rows.append(row)
    for feature, rows in unclear.items():
        _note_unclear(values, columns[2], feature, features[feature], rows)
    if listed and (unlisted := [language for language in codes if language not in listed]):
        cause = f"{language_table.path.name} lacks the language {some(unlisted)}; each votes as a family of its own"
        note_at(*values.place(first_rows[unlisted[0]]), cause)
    if split := [
        language for language in codes if any(len(found) > 1 for found in codes[language].values())
    ]:
        cause = (
            f"the vote of {some(split)} is split evenly, as there are several values of one feature"
        )
        note_at(*values.place(first_rows[split[0]]), cause)
    languages = [
        _language(values, first_rows[name], listed.get(name, Groups()), codes[name])
        for name in codes
    ]
    return Database(languages, unclear.keys())


def _rows_of(table: Table, column: str, names: Set[str]) -> Table:
    """The rows that have one of these folded names in a column. Most of a large database is about other things."""
    return table.take(
        [row for row, cell in enumerate(table.texts(column)) if folded(cell) in names]
    )


def _language(table: Table, row: int, groups: Groups, codes: Mapping[str, set[str]]) -> Language:
    if math.prod(map(len, codes.values())) > _MOST_READINGS:
        raise table.error(
            row,
            f"this language's values combine in over {_MOST_READINGS:,} ways, which is the limit",
        )
    return Language(groups, {feature: tuple(sorted(codes[feature])) for feature in codes})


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


def _note_unclear(
    table: Table, column: str, feature: str, accepted: Set[str], rows: list[int]
) -> None:
    if rows:
        example, codes = table.columns[column][rows[0]], " or ".join(sorted(accepted))
        cells = (
            f"{len(rows):,} cells of {feature}, such as {example!r}, were"
            if rows[1:]
            else f"1 cell of {feature}, {example!r}, was"
        )
        note_at(
            *table.place(rows[0]),
            f"{cells} not understood, and taken as unknown; write one code, such as {codes}",
        )


def _code_column(table: Table, feature: str, accepted: Set[str]) -> str:
    """The column with a feature's codes. Columns of sources or comments may start with its ID too."""
    candidates = feature_columns(table.columns, feature)
    fits = {
        name: sum(_code(cell, feature, accepted) in accepted for cell in table.columns[name])
        for name in candidates
    }
    if fits.get(feature.lower()):
        return feature.lower()
    best = max(candidates, key=fits.__getitem__)
    if others := [name for name in candidates if fits[name] and name != best]:
        note_at(
            table.path,
            None,
            f"{feature} was read from the column {best}, and not from {some(others)}",
        )
    return best


def _first_rows_of_languages(
    table: Table, identifier: str, features: Features, groups: list[Groups]
) -> list[int]:
    """For each row, the first row of the same language. Another family or ID makes a namesake another one."""
    coded = {name for feature in features for name in feature_columns(table.columns, feature)}
    named = _first(table, _NAME_COLUMNS)
    if not named and not identifier:
        _require_no_repeated_names(table, {*coded, *_FAMILY_COLUMNS, *_GENUS_COLUMNS})
    names, identifiers = table.texts(named), table.texts(identifier)
    firsts, merged, namesakes = list(range(len(names))), [], []
    first_rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if not is_missing(name) and (first := first_rows.setdefault(folded(name), row)) != row:
            if (identifiers[row] and identifiers[first]) or len(
                {groups[row].family, groups[first].family} - {""}
            ) > 1:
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


def _require_no_repeated_names(table: Table, other_columns: Set[str]) -> None:
    """Refuse a table without names or IDs in which some column seems to list a language twice."""
    for column in table.columns:
        cells = [folded(cell) for cell in table.texts(column)]
        if column in other_columns or len(set(cells)) <= _DISTINCT_NAMES * len(table):
            continue
        seen = set()
        for row, cell in enumerate(cells):
            if cell in seen and not is_missing(cell):
                cause = f"{table.texts(column)[row]} appears twice in the column {column}"
                cure = (
                    "If that column names the languages, call it `name`, and a language's rows "
                    "share one vote. If each row is another language, add a column `id`"
                )
                raise table.error(row, f"{cause}. {cure}")
            seen.add(cell)
        return


def _groups(table: Table, weighting: str) -> list[Groups]:
    """Each row's groups. `weighting` is one of WEIGHTINGS, or else a column of the table."""
    if weighting not in (*WEIGHTINGS, *table.columns):
        cause = f"there is no column {weighting} to weight by; there are {some(table.columns, 20)}"
        raise error_at(table.path, None, cause)
    columns = []
    for names in (_FAMILY_COLUMNS, _GENUS_COLUMNS, () if weighting in WEIGHTINGS else (weighting,)):
        typed = table.texts(_first(table, names))
        spelt = {
            cell: "" if is_missing(cell) or folded(cell) in _NO_GROUP else folded(cell)
            for cell in set(typed)
        }
        columns.append([spelt[cell] for cell in typed])
    return [Groups(*cells) for cells in zip(*columns, strict=True)]


def _listed_groups(languages: CldfTable, weighting: str) -> dict[str, Groups]:
    """The groups of each language in a CLDF dataset's table of languages, if it has one."""
    if not languages.path.exists() and not languages.names:
        return {}
    table = read_columns(languages.path, languages.column("id"))
    groups = _groups(
        table, weighting if weighting in table.columns else languages.column(weighting)
    )
    listed: dict[str, Groups] = {}
    for row, (language, group) in enumerate(
        zip(table.columns[languages.column("id")], groups, strict=True)
    ):
        if listed.setdefault(language, group) != group:
            raise table.error(
                row, f"the language {language} appears twice, in different families or other groups"
            )
    return listed
