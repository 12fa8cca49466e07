"""Reading frequencies: the built-in counts, a CLDF folder, or a table of languages or orders."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.tables import Table, column_name, read_table
from hf_synlm.typology.cldf import is_cldf
from hf_synlm.typology.databases import (
    Database,
    Features,
    Groups,
    Language,
    feature_columns,
    read_cldf,
    read_language_table,
)
from hf_synlm.typology.grambank import grambank_features, wals_code
from hf_synlm.typology.perplexities import order_names
from hf_synlm.typology.votes import UNKNOWN, WEIGHTINGS, Ballot, Votes

_BUILT_IN = [Path(__file__).with_name(f"{name}_counts.json") for name in ("wals", "dryer")]
_BUILT_IN_WEIGHTINGS = (*WEIGHTINGS, "macroarea")


def votes_for(orders: Orders, path: str | Path | None = None, weighting: str = "language") -> Votes:
    """The votes on a grammar's orders, from the given source or else from the built-in counts.

    `weighting` says who has one vote: a language, a genus, a family, or each value of another column of the languages.
    """
    weighting = column_name(weighting)
    if path is None:
        votes = _built_in(orders, weighting)
        if votes.absent_because and weighting != "language":
            note(f"weighting by {weighting} has no effect: {votes.absent_because}")
        return votes
    path, features = Path(path), _features(orders)
    if is_cldf(path):
        _require_codes(orders, path)
        return _count_votes(
            orders,
            read_cldf(path, features, weighting),
            weighting,
            path,
            f"the CLDF data in {path}",
        )

    def is_header(header: Sequence[str]) -> bool:
        return {"order", "frequency"}.issubset(header) or (
            len(header) > 1 and any(feature_columns(header, name) for name in features)
        )

    table = read_table(
        path,
        is_header,
        f"the columns order and frequency, or one for each feature ({some(features)})",
    )
    if {"order", "frequency"}.issubset(table.columns):
        return _read_order_table(orders, table, weighting)
    _require_codes(orders, path)
    return _count_votes(
        orders,
        read_language_table(table, features, weighting),
        weighting,
        path,
        f"the table {path}",
    )


def _codes(switch: Switch) -> dict[str, set[str]]:
    """The codes that a switch uses in each feature."""
    codes: dict[str, set[str]] = defaultdict(set)
    for conditions in switch.database.values():
        for feature, accepted in conditions.items():
            codes[feature].update(accepted)
    return codes


def _why_uncoded(orders: Orders) -> str | None:
    if not orders.named:
        return "the grammar has no switches"
    if names := [switch.name for switch in orders.named if not switch.database]:
        return (
            f"the grammar does not say which database feature stands for the switch {some(names)}"
        )
    return None


def _require_codes(orders: Orders, path: Path) -> None:
    if cause := _why_uncoded(orders):
        raise error_at(path, None, cause)


def _features(orders: Orders) -> Features:
    """The features to look for: those of the switches, and then those of Grambank that can stand in for them."""
    features: dict[str, set[str]] = defaultdict(set)
    for switch in orders.named:
        for feature, codes in _codes(switch).items():
            features[feature] |= codes
    stand_ins = {name: {"0", "1"} for feature in features for name in grambank_features(feature)}
    return features | {name: codes for name, codes in stand_ins.items() if name not in features}


def _built_in(orders: Orders, weighting: str) -> Votes:
    if weighting not in _BUILT_IN_WEIGHTINGS:
        choices = (
            f"one of {some(_BUILT_IN_WEIGHTINGS)}, or a column of the languages in --frequencies"
        )
        raise InputError(f"the weighting must be {choices}, not {weighting!r}")
    if cause := _why_uncoded(orders):
        return Votes(absent_because=f"{cause}, and no --frequencies table was given")
    needed = [entry for switch in orders.named for entry in _codes(switch).items()]
    for file in _BUILT_IN:
        for counts in json.loads(file.read_text(encoding="utf-8")):
            features = counts["codes"]
            if all(codes.issubset(features.get(feature, "")) for feature, codes in needed):
                database = Database(list(_counted_languages(counts)), features.keys())
                source = "the built-in counts"
                return _count_votes(orders, database, weighting, source, counts["credit"])
    return Votes(
        absent_because=f"the built-in counts do not cover {some(dict(needed))} together; give --frequencies"
    )


def _counted_languages(counts: dict[str, Any]) -> Iterator[Language]:
    """Yield the languages of one set of built-in counts.

    A pattern has one letter for each feature. Where there is only one feature, it is the code.
    """
    features = counts["codes"]
    for family, genera in enumerate(counts["families"]):
        for genus, patterns in enumerate(genera):
            for pattern, areas in patterns.items():
                codes = list(pattern) if len(features) > 1 else [pattern]
                answers = {name: (code,) for name, code in zip(features, codes, strict=True)}
                for area, count in areas.items():
                    yield Language(Groups(str(family), str(genus), area), answers, count)


def _count_votes(
    orders: Orders, database: Database, weighting: str, source: object, credit: str
) -> Votes:
    lacking = [
        feature
        for switch in orders.named
        for feature in _codes(switch)
        if feature not in database.features
    ]
    derived = [
        name
        for name in lacking
        if (needed := grambank_features(name)) and set(needed) <= database.features
    ]
    missing = [feature for feature in lacking if feature not in derived]
    coded = [switch for switch in orders.named if _codes(switch).keys().isdisjoint(missing)]
    if not coded:
        raise error_at(
            source, None, f"feature {some(missing)} is missing, and the grammar's switches need it"
        )

    @cache
    def values_of(answers: tuple[tuple[str, str], ...]) -> tuple[int, ...]:
        codes = dict(answers) | {feature: wals_code(feature, dict(answers)) for feature in derived}
        return tuple(
            _value(switch, codes) if switch in coded else UNKNOWN for switch in orders.named
        )

    families: dict[object, int] = {}
    groups: dict[object, int] = {}
    ballots: dict[tuple[int, int, tuple[int, ...]], float] = defaultdict(int)
    for number, language in enumerate(database.languages):
        readings = [
            values_of(tuple(zip(language.codes, codes, strict=True)))
            for codes in product(*language.codes.values())
        ]
        if any(set(values) != {UNKNOWN} for values in readings):
            # A language with no family or genus is an isolate, and so a group by itself.
            family = families.setdefault(language.groups.family or number, len(families))
            keys: list[object] = [(family, language.groups.genus or number)]
            if weighting not in WEIGHTINGS:
                keys = [name.strip() for name in language.groups.other.split(";") if name.strip()]
            indices = [groups.setdefault(key, len(groups)) for key in keys] or [UNKNOWN]
            parts = len(indices) * len(readings)
            for (group, values), count in Counter(product(indices, readings)).items():
                ballots[family, group, values] += language.languages * (
                    count / parts if parts > 1 else 1
                )
    votes = Votes(
        credit=credit
        + (f", with WALS's {some(derived)} worked out from Grambank's features" if derived else ""),
        weighting=weighting,
        ballots=tuple(Ballot(*key, count) for key, count in ballots.items()),
        has_families=any(language.groups.family for language in database.languages),
    )
    unknown = votes.unknown_switches(orders)
    for switch in coded:
        if switch.name in unknown or not ballots:
            wanted = "; ".join(
                f"{feature} = {' or '.join(sorted(codes))}"
                for feature, codes in _codes(switch).items()
            )
            raise error_at(
                source,
                None,
                f"no language has a value for the switch {switch.name} (looked for {wanted})",
            )
    _check_groups(votes, database, source)
    return votes


def _check_groups(votes: Votes, database: Database, source: object) -> None:
    weighting = votes.weighting
    if weighting in ("genus", "family"):
        if not any(getattr(language.groups, weighting) for language in database.languages):
            raise error_at(
                source,
                None,
                f"there is no {weighting} column, so votes cannot be weighted by {weighting}",
            )
    elif voteless := [ballot.languages for ballot in votes.ballots if ballot.group == UNKNOWN]:
        if len(voteless) == len(votes.ballots):
            raise error_at(
                source, None, f"no language has a {weighting}, so votes cannot be weighted by it"
            )
        total = sum(ballot.languages for ballot in votes.ballots)
        note_at(
            source,
            None,
            f"{sum(voteless):,.0f} of {total:,.0f} languages have no {weighting}, and so no vote",
        )


def _value(switch: Switch, codes: Mapping[str, str | None]) -> int:
    """The index of the switch's value that a language with these codes has, or UNKNOWN."""
    fitting = [
        index
        for index, value in enumerate(switch.values)
        if all(
            codes.get(feature) in accepted for feature, accepted in switch.database[value].items()
        )
    ]
    return fitting[0] if len(fitting) == 1 else UNKNOWN


def _read_order_table(orders: Orders, table: Table, weighting: str) -> Votes:
    if weighting != "language":
        raise error_at(
            table.path, None, f"a table of orders has no languages to weight by {weighting}"
        )
    frequencies: dict[str, float] = {}
    for row, (order, frequency) in enumerate(
        zip(order_names(table, orders), table.numbers("frequency"), strict=True)
    ):
        if order in frequencies:
            raise table.error(row, f"the order {order} appears twice")
        if not 0 <= frequency < math.inf:
            raise table.error(
                row, f"the frequency of {order} is {frequency}, and must be 0 or more"
            )
        frequencies[order] = frequency
    if missing := [name for name in orders.names if name not in frequencies]:
        raise error_at(
            table.path, None, f"orders are missing: {some(missing)}; give 0 for an unattested order"
        )
    if len(set(frequencies.values())) == 1:
        raise error_at(
            table.path, None, "all the frequencies are equal, so nothing can correlate with them"
        )
    exact = (
        dict(zip(frequencies, table.numbers("exact_matches"), strict=True))
        if "exact_matches" in table.columns
        else {}
    )
    for row, (order, matches) in enumerate(exact.items()):
        if not 0 <= matches < math.inf:
            raise table.error(
                row, f"the exact_matches of {order} is {matches}, and must be 0 or more"
            )
    return Votes(credit=f"the table {table.path}", frequencies=frequencies, exact_matches=exact)
