"""Read a typological database: its languages, their families, and their codes in each feature.

The database is either a table with a row for each language, or a dataset in CLDF (Cross-Linguistic
Data Formats), which is a folder of linked CSV tables. A feature is a question, such as WALS's 82A
on the order of subject and verb, and a code is an answer, such as 1.

typology/sources.py turns each language's codes into its vote for a word order. Names are compared
once they are `folded`, which removes differences such as letter case and spacing.
"""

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

# The features to look for, each with the codes that the grammar uses in it.
Features = Mapping[str, Set[str]]
_FAMILY_COLUMNS = ("family", "family_name", "language_family", "family_id")
_GENUS_COLUMNS = ("genus", "genus_name")
_ID_COLUMNS = ("wals_code", "id", "language_id")
_NAME_COLUMNS = ("name", "language", "language_name")
# A column may hold the languages' names if more than this share of its cells are different.
_DISTINCT_NAMES = 0.8
# Languages with these labels are not related to each other, so each counts as having no group.
_NO_GROUP = ("isolate", "isolated", "language isolate", "unclassified")
# The most combinations of codes over which one language's vote may be split.
_MOST_COMBINATIONS = 10_000
# A numeric code, perhaps with a label. WALS exports write `1 SV`, people write `1: SV` or `(1) SV`,
# and a spreadsheet may write 1 as `1.0` or `1.00E+00`.
_NUMBERED = re.compile(
    r"\(?0*(\d+)(?:[.,]0+)?(?:e\+?0+)?(?:$|[\s:)]|[.=_–-](?!\d))(?P<label>.*)", re.DOTALL
)
# A label that holds another code, as in `1 or 2`.
_SECOND_CODE = re.compile(
    r"^[\W\d]*\d$|^\W*(to|vs)\W+\d|([;/|&+,]|\bor|\band)\s*\(?\d+($|[:\s)?]|\.0)"
)


class Groups(NamedTuple):
    """The groups to which a language belongs. A group that is unknown is the empty string.

    Attributes:
        family: Its family.
        genus: Its genus.
        other: Its cell in any other column by which the votes are weighted, such as its macroarea.
    """

    family: str = ""
    genus: str = ""
    other: str = ""


class Language(NamedTuple):
    """One language of a database, or several that are alike in everything that counts.

    Attributes:
        groups: Its family and other groups.
        codes: Its codes, by feature. Several codes in one feature split its vote.
        languages: How many languages this entry stands for. Only the built-in counts have several.
    """

    groups: Groups
    codes: Mapping[str, tuple[str, ...]]
    languages: int = 1


class Database(NamedTuple):
    """What was read from a typological database.

    Attributes:
        languages: Its languages.
        features: Those of the features that were looked for which it has.
    """

    languages: list[Language]
    features: Set[str]


def feature_columns(header: Iterable[str], feature: str) -> list[str]:
    """Return the names in a table's `header` that begin with the ID of a `feature`, such as 82A."""
    # A `Table` has its columns' names in lower case.
    pattern = rf"{re.escape(feature.lower())}(?![a-z0-9])"
    return [name for name in header if re.match(pattern, name)]


def read_language_table(table: Table, features: Features, weighting: str) -> Database:
    """Read a table with a row for each language and a column for each feature, as WALS exports.

    Args:
        table: The table.
        features: The features to look for.
        weighting: What has one vote: a `language`, a `genus`, a `family`, or each value of the
            column with this name.
    """
    features = {
        feature: codes
        for feature, codes in features.items()
        if feature_columns(table.columns, feature)
    }
    identifier = _first_column(table, _ID_COLUMNS)
    _require_distinct_identifiers(table, identifier)
    groups = _groups(table, weighting)
    firsts = _first_rows_of_languages(table, identifier, features, groups)
    for row, first in enumerate(firsts):  # a later row may name a group that the first left out
        pairs = zip(groups[first], groups[row], strict=True)
        groups[first] = Groups(*(earlier or later for earlier, later in pairs))
    codes: dict[int, dict[str, set[str]]] = {first: defaultdict(set) for first in firsts}
    for feature, accepted in features.items():
        column = _code_column(table, feature, accepted)
        unclear = []
        for row, cell in enumerate(table.columns[column]):
            code = _code(cell, feature, accepted)
            if code:
                codes[firsts[row]][feature].add(code)
            elif not is_missing(cell):
                unclear.append(row)
        _note_unclear(table, column, feature, accepted, unclear)
    languages = [_language(table, first, groups[first], codes[first]) for first in codes]
    return Database(languages, features.keys())


def _is_identifier(cell: str) -> bool:
    return cell == "nan" or not is_missing(cell)  # nan is a language's ID in WALS


def _require_distinct_identifiers(table: Table, column: str) -> None:
    seen = set()
    for row, typed in enumerate(table.texts(column)):
        if folded(typed) in seen and _is_identifier(typed):
            raise table.error(row, f"the language {typed} appears twice")
        seen.add(folded(typed))


def read_cldf(path: Path, features: Features, weighting: str) -> Database:
    """Read a CLDF dataset, whose table of values has a row for each language and feature.

    Args:
        path: The dataset's folder or its metadata file.
        features: The features to look for.
        weighting: What has one vote: a `language`, a `genus`, a `family`, or each value of the
            column with this name.
    """
    value_table, language_table = cldf_tables(path)
    # A dataset's metadata may give these columns other names.
    usual_names = ("language_id", "parameter_id", "value", "code_id")
    columns = [value_table.column(name) for name in usual_names]
    language_column, feature_column, value_column, _ = columns
    wanted = {folded(feature): feature for feature in features}
    all_values = read_columns(value_table.path, language_column, feature_column, value_column)
    values = _rows_of(all_values, feature_column, wanted.keys())
    listed = _listed_groups(language_table, weighting)
    # An ID that is not listed as typed takes its listed spelling, or else the first one seen.
    spellings = {folded(language): language for language in listed}

    codes: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    first_rows: dict[str, int] = {}
    unclear: dict[str, list[int]] = {}  # this gets a key for every feature that the dataset has
    cells = zip(*map(values.texts, columns), strict=True)
    for row, (typed, parameter, value, code_id) in enumerate(cells):
        feature = wanted[folded(parameter)]
        if not typed:
            raise values.error(row, "the Language_ID is empty")
        language = typed if typed in listed else spellings.setdefault(folded(typed), typed)
        first_rows.setdefault(language, row)
        by_feature = codes[language]  # this adds the language, even if it has no known code
        unclear_rows = unclear.setdefault(feature, [])
        code = _code(value, feature, features[feature])
        if not code:  # the Code_ID may still give it, as 82A-1 does
            by_id = code_id if folded(code_id).startswith(folded(feature)) else ""
            code = _code(by_id, feature, features[feature])
        if code:
            by_feature[feature].add(code)
        elif not is_missing(value):
            unclear_rows.append(row)

    for feature, rows in unclear.items():
        _note_unclear(values, value_column, feature, features[feature], rows)
    unlisted = [language for language in codes if language not in listed]
    if listed and unlisted:
        cause = (
            f"{language_table.path.name} lacks the language {some(unlisted)}; "
            "each votes as a family of its own"
        )
        note_at(*values.place(first_rows[unlisted[0]]), cause)
    split = [name for name in codes if any(len(found) > 1 for found in codes[name].values())]
    if split:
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
    """Keep the rows whose cell in `column`, once it is `folded`, is one of the `names`."""
    rows = [row for row, cell in enumerate(table.texts(column)) if folded(cell) in names]
    return table.take(rows)


def _language(table: Table, row: int, groups: Groups, codes: Mapping[str, set[str]]) -> Language:
    """Return the language with these `codes`. A refusal names the `row` of the `table`."""
    if math.prod(map(len, codes.values())) > _MOST_COMBINATIONS:
        limit = f"{_MOST_COMBINATIONS:,}"
        cause = f"this language's values combine in over {limit} ways, which is the limit"
        raise table.error(row, cause)
    return Language(groups, {feature: tuple(sorted(codes[feature])) for feature in codes})


def _first_column(table: Table, names: Iterable[str]) -> str:
    """Return the first of these columns that the table has, or the empty string."""
    return next((name for name in names if name in table.columns), "")


def _code(cell: str, feature: str, accepted: Set[str]) -> str | None:
    """Return the one code that a cell gives, or None if it gives none or several.

    A number counts as a code even if it is not `accepted`. The language then has a known value,
    but none that the grammar uses.
    """
    return cell if cell in accepted else _read_code(cell, feature, frozenset(accepted))


@lru_cache(maxsize=1024)
def _read_code(cell: str, feature: str, accepted: frozenset[str]) -> str | None:
    text = folded(cell.lstrip("'"))  # a spreadsheet marks text with an apostrophe
    text = re.sub(rf"^{re.escape(folded(feature))}[-_:]", "", text)  # 82A-1 becomes 1
    for code in sorted(accepted):
        if folded(code) == text:
            return code
    match = _NUMBERED.fullmatch(text)
    return match[1] if match and not _SECOND_CODE.search(match["label"]) else None


def _note_unclear(
    table: Table, column: str, feature: str, accepted: Set[str], rows: list[int]
) -> None:
    if not rows:
        return
    example = table.columns[column][rows[0]]
    if len(rows) == 1:
        cells = f"1 cell of {feature}, {example!r}, was"
    else:
        cells = f"{len(rows):,} cells of {feature}, such as {example!r}, were"
    codes = " or ".join(sorted(accepted))
    cause = f"{cells} not understood, and taken as unknown; write one code, such as {codes}"
    note_at(*table.place(rows[0]), cause)


def _code_column(table: Table, feature: str, accepted: Set[str]) -> str:
    """Return the column with a feature's codes. Columns of comments may begin with its ID too."""
    candidates = feature_columns(table.columns, feature)
    fits = {  # how many of each column's cells hold an accepted code
        name: sum(_code(cell, feature, accepted) in accepted for cell in table.columns[name])
        for name in candidates
    }
    if fits.get(feature.lower()):
        return feature.lower()
    best = max(candidates, key=lambda name: fits[name])
    others = [name for name in candidates if fits[name] and name != best]
    if others:
        cause = f"{feature} was read from the column {best}, and not from {some(others)}"
        note_at(table.path, None, cause)
    return best


def _first_rows_of_languages(
    table: Table, identifier: str, features: Features, groups: list[Groups]
) -> list[int]:
    """Return, for each row, the first row that describes the same language.

    Two rows with one name are the same language, unless they have different IDs or groups.
    `identifier` is the column of the IDs, or the empty string if there is none.
    """
    coded = {name for feature in features for name in feature_columns(table.columns, feature)}
    name_column = _first_column(table, _NAME_COLUMNS)
    if not name_column and not identifier:
        _require_no_repeated_names(table, {*coded, *_FAMILY_COLUMNS, *_GENUS_COLUMNS})
    names = table.texts(name_column)  # without such a column, all its cells are empty
    identifiers = table.texts(identifier)
    firsts = list(range(len(names)))
    merged, namesakes = [], []

    def are_one_language(rows: list[int]) -> bool:
        # These are the rows' families, then their genera, and then their other groups.
        by_kind = zip(*(groups[row] for row in rows), strict=True)
        groups_agree = all(len(set(named) - {""}) <= 1 for named in by_kind)
        rows_with_ids = sum(_is_identifier(identifiers[row]) for row in rows)  # no two share one
        return groups_agree and rows_with_ids <= 1

    # For each name, the rows of each language so far that has it.
    languages: dict[str, list[list[int]]] = defaultdict(list)
    for row, name in enumerate(names):
        if is_missing(name):
            continue
        of_name = languages[folded(name)]
        same = next((rows for rows in of_name if are_one_language([*rows, row])), None)
        if same:
            same.append(row)
            firsts[row] = same[0]
            merged.append(row)
        else:
            if of_name:
                namesakes.append(row)
            of_name.append([row])
    for rows, fate in (
        (merged, "its rows share one vote"),
        (namesakes, "each row votes, as their IDs, families or other groups differ"),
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
        return  # only the first column of mostly different cells is taken for the names


def _groups(table: Table, weighting: str) -> list[Groups]:
    """Return each row's groups. `weighting` is one of `WEIGHTINGS`, or a column of the table."""
    if weighting not in (*WEIGHTINGS, *table.columns):
        cause = f"there is no column {weighting} to weight by; there are {some(table.columns, 20)}"
        raise error_at(table.path, None, cause)
    other_columns = () if weighting in WEIGHTINGS else (weighting,)
    columns = []
    for names in (_FAMILY_COLUMNS, _GENUS_COLUMNS, other_columns):
        typed = table.texts(_first_column(table, names))
        group_of = {cell: _group_name(cell) for cell in set(typed)}
        columns.append([group_of[cell] for cell in typed])
    return [Groups(*cells) for cells in zip(*columns, strict=True)]


def _group_name(cell: str) -> str:
    return "" if is_missing(cell) or folded(cell) in _NO_GROUP else folded(cell)


def _listed_groups(languages: CldfTable, weighting: str) -> dict[str, Groups]:
    """Return the groups of each language in a CLDF dataset's table of languages, if it has one."""
    is_in_metadata = bool(languages.headers)
    if not languages.path.exists() and not is_in_metadata:
        return {}
    table = read_columns(languages.path, languages.column("id"))
    if weighting not in table.columns:
        weighting = languages.column(weighting)  # the metadata may give the column another name
    groups = _groups(table, weighting)
    identifiers = table.columns[languages.column("id")]
    listed: dict[str, Groups] = {}
    for row, (language, group) in enumerate(zip(identifiers, groups, strict=True)):
        if listed.setdefault(language, group) != group:
            cause = f"the language {language} appears twice, in different families or other groups"
            raise table.error(row, cause)
    return listed
