"""Reading frequencies: the built-in WALS counts, a CLDF folder, a table of languages, or a table of orders."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.inputs.errors import InputError, error_at, some
from hf_synlm.inputs.tables import Table, read_columns, read_table
from hf_synlm.typology.votes import UNKNOWN, Ballot, Votes, Weighting

_BUILT_IN = Path(__file__).with_name("wals_counts.json")
_FAMILY_COLUMNS = ("family", "family_name")
_LANGUAGE_COLUMNS = ("wals_code", "id", "language_id")


class _Language(NamedTuple):
    family: str | None
    genus: str | None
    codes: Mapping[str, str]
    languages: int = 1


def votes_for(orders: Orders, path: str | Path | None = None, weighting: Weighting = "language") -> Votes:
    """The votes on a grammar's orders, from the given source or else from the built-in counts."""
    if path is None:
        return _built_in(orders, weighting)
    path = Path(path)
    folder = path.parent if path.name.endswith("-metadata.json") else path
    if folder.is_dir():
        languages = _read_cldf(folder / "cldf" if (folder / "cldf").is_dir() else folder, _features(orders, path))
        return _voted(orders, languages, weighting, path, f"the CLDF data in {path}")
    features = [feature for switch in orders.named for feature in _codes(switch)]

    def is_header(header: Sequence[str]) -> bool:
        return {"order", "frequency"}.issubset(header) or (
            len(header) > 1 and any(_column(header, name) for name in features)
        )

    table = read_table(path, is_header, f"the columns order and frequency, or one for each feature ({some(features)})")
    if {"order", "frequency"}.issubset(table.columns):
        return _listed(orders, table, weighting)
    return _voted(orders, _read_export(table, _features(orders, path)), weighting, path, f"the table {path}")


def _codes(switch: Switch) -> dict[str, set[str]]:
    """The codes that a switch uses in each feature."""
    codes: dict[str, set[str]] = defaultdict(set)
    for conditions in switch.database.values():
        for feature, accepted in conditions.items():
            codes[feature].update(accepted)
    return codes


def _uncoded(orders: Orders) -> str | None:
    if not orders.named:
        return "the grammar has no switches"
    if names := [switch.name for switch in orders.named if not switch.database]:
        return f"the grammar does not say which database feature stands for the switch {some(names)}"
    return None


def _features(orders: Orders, path: Path) -> list[str]:
    if cause := _uncoded(orders):
        raise error_at(path, None, cause)
    return list(dict.fromkeys(feature for switch in orders.named for feature in _codes(switch)))


def _built_in(orders: Orders, weighting: Weighting) -> Votes:
    if cause := _uncoded(orders):
        return Votes(absent_because=f"{cause}, and no --frequencies table was given")
    needed = [entry for switch in orders.named for entry in _codes(switch).items()]
    for counts in json.loads(_BUILT_IN.read_text(encoding="utf-8")):
        if all(codes.issubset(counts["codes"].get(feature, "")) for feature, codes in needed):
            languages = (
                _Language(str(family), str(genus), dict(zip(counts["codes"], pattern, strict=True)), count)
                for family, genera in enumerate(counts["families"])
                for genus, patterns in enumerate(genera)
                for pattern, count in patterns.items()
            )
            return _voted(orders, list(languages), weighting, "the built-in counts", counts["credit"])
    return Votes(absent_because=f"the built-in counts do not cover {some(dict(needed))} together; give --frequencies")


def _voted(orders: Orders, languages: list[_Language], weighting: Weighting, source: object, credit: str) -> Votes:
    families: dict[object, int] = {}
    genera: dict[object, int] = {}
    ballots: Counter[tuple[int, int, tuple[int, ...]]] = Counter()
    for number, language in enumerate(languages):
        values = tuple(_value(switch, language.codes) for switch in orders.named)
        if set(values) != {UNKNOWN}:
            # A language with no family or genus is an isolate, and so a group of its own.
            family = families.setdefault(language.family or number, len(families))
            ballots[family, genera.setdefault((family, language.genus or number), len(genera)), values] += (
                language.languages
            )
    for index, switch in enumerate(orders.named):
        if all(values[index] == UNKNOWN for _, _, values in ballots):
            wanted = "; ".join(f"{feature} = {' or '.join(sorted(codes))}" for feature, codes in _codes(switch).items())
            raise error_at(source, None, f"no language has a value for the switch {switch.name} (looked for {wanted})")
    if weighting != "language" and not any(getattr(language, weighting) for language in languages):
        raise error_at(source, None, f"there is no {weighting} column, so votes cannot be weighted by {weighting}")
    return Votes(
        credit=credit,
        weighting=weighting,
        ballots=tuple(Ballot(*key, count) for key, count in ballots.items()),
        has_families=any(language.family for language in languages),
    )


def _value(switch: Switch, codes: Mapping[str, str]) -> int:
    fitting = [
        index
        for index, value in enumerate(switch.values)
        if all(codes.get(feature) in accepted for feature, accepted in switch.database[value].items())
    ]
    return fitting[0] if len(fitting) == 1 else UNKNOWN


def _code(cell: str) -> str:
    """WALS exports write `1 SV`, and a spreadsheet may write 1 as `1.0` or `1.00E+00`."""
    match = re.match(r"(\d+)(?:[.,]0+)?(?:[eE]\+?0+)?(?:\s|$)", cell)
    return match[1] if match else cell


def _column(header: Iterable[str], feature: str) -> str | None:
    return next((name for name in header if re.match(rf"{re.escape(feature.lower())}(?![a-z0-9])", name)), None)


def _groups(table: Table) -> list[tuple[str, str]]:
    family = next((name for name in _FAMILY_COLUMNS if name in table.columns), "family")
    return [
        (first.casefold(), second.casefold())
        for first, second in zip(table.texts(family), table.texts("genus"), strict=True)
    ]


def _require_features(source: object, missing: list[str]) -> None:
    if missing:
        raise error_at(source, None, f"feature {some(missing)} is missing, and the grammar's switches need it")


def _read_export(table: Table, features: list[str]) -> list[_Language]:
    columns = {feature: _column(table.columns, feature) for feature in features}
    _require_features(table.path, [feature for feature, column in columns.items() if column is None])
    seen = set()
    for row, name in enumerate(table.texts(next((name for name in _LANGUAGE_COLUMNS if name in table.columns), "id"))):
        if name and name in seen:
            raise table.error(row, f"the language {name} appears twice")
        seen.add(name)
    return [
        _Language(*group, {feature: _code(table.columns[column or ""][row]) for feature, column in columns.items()})
        for row, group in enumerate(_groups(table))
    ]


def _read_cldf(folder: Path, features: list[str]) -> list[_Language]:
    values = read_columns(folder / "values.csv", "language_id", "parameter_id", "value")
    wanted = {feature.casefold(): feature for feature in features}
    codes: dict[str, dict[str, str]] = defaultdict(dict)
    cells = zip(*(values.columns[name] for name in ("language_id", "parameter_id", "value")), strict=True)
    for row, (language, parameter, value) in enumerate(cells):
        feature = wanted.get(parameter.casefold())
        if feature and codes[language].setdefault(feature, _code(value)) != _code(value):
            raise values.error(row, f"the language {language} has two values for {feature}")
    _require_features(folder, [feature for feature in features if not any(feature in own for own in codes.values())])
    groups: dict[str, tuple[str, str]] = {}
    if (folder / "languages.csv").exists():
        languages = read_columns(folder / "languages.csv", "id")
        groups = dict(zip(languages.columns["id"], _groups(languages), strict=True))
    return [_Language(*groups.get(language, ("", "")), own) for language, own in codes.items()]


def _listed(orders: Orders, table: Table, weighting: Weighting) -> Votes:
    if weighting != "language":
        raise error_at(table.path, None, f"a table of orders has no languages to weight by {weighting}")
    frequencies: dict[str, float] = {}
    for row, (typed, frequency) in enumerate(zip(table.columns["order"], table.numbers("frequency"), strict=True)):
        try:
            order = orders.order(typed)
        except InputError as error:
            raise table.error(row, str(error)) from error
        if order in frequencies:
            raise table.error(row, f"the order {order} appears twice")
        if not 0 <= frequency < math.inf:
            raise table.error(row, f"the frequency of {order} is {frequency}, and must be 0 or more")
        frequencies[order] = frequency
    if missing := [name for name in orders.names if name not in frequencies]:
        raise error_at(table.path, None, f"orders are missing: {some(missing)}; give 0 for an unattested order")
    if len(set(frequencies.values())) == 1:
        raise error_at(table.path, None, "all the frequencies are equal, so nothing can correlate with them")
    exact = (
        dict(zip(frequencies, table.numbers("exact_matches"), strict=True)) if "exact_matches" in table.columns else {}
    )
    return Votes(credit=f"the table {table.path}", frequencies=frequencies, exact_matches=exact)
