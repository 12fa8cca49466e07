"""Read how common each order is, from the built-in counts or from the user's database or table.

A database gives each language a code in each feature. In the WALS feature 83A, for example, 1 is OV
and 2 is VO. A switch's `database` says which codes stand for each of its values, and so a language
votes for the orders that fit its codes. Only the switches that make up an order's name count, and
these are `orders.named`. Where a database lacks a WALS feature, it may be derived from the features
of Grambank, another database.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from hf_synlm.typology.grambank import grambank_answers, grambank_features, wals_code
from hf_synlm.typology.perplexities import order_names
from hf_synlm.typology.votes import UNKNOWN, WEIGHTINGS, Ballot, Votes

_BUILT_IN = [Path(__file__).with_name(f"{name}_counts.json") for name in ("wals", "dryer")]
# `WEIGHTINGS` are language, genus and family.
_BUILT_IN_WEIGHTINGS = (*WEIGHTINGS, "macroarea")
# One code for each feature of a language, as pairs of a feature and a code.
_Answers = tuple[tuple[str, str], ...]


def votes_for(orders: Orders, path: str | Path | None = None, weighting: str = "language") -> Votes:
    """Count the votes of the world's languages on a grammar's orders.

    Args:
        orders: The grammar's orders. Its switches say which database features stand for them.
        path: A CLDF dataset, a table with a row for each language, or a table with the frequency
            of each order. By default the built-in counts are used, from WALS or Dryer (2018).
        weighting: What has one vote: each `language`, `genus` or `family`, or each value of some
            other column that describes the languages, such as `macroarea`.

    Returns:
        The votes. If the built-in counts do not cover the grammar, they are empty and say why.
    """
    weighting = column_name(weighting)
    if path is None:
        votes = _built_in(orders, weighting)
        if votes.absent_because and weighting != "language":
            note(f"weighting by {weighting} has no effect: {votes.absent_because}")
        return votes
    path = Path(path)
    features = _features(orders)
    if is_cldf(path):
        _require_codes(orders, path)
        database = read_cldf(path, features, weighting)
        return _count_votes(orders, database, weighting, path, f"the CLDF data in {path}")

    def is_header(header: Sequence[str]) -> bool:
        if {"order", "frequency"}.issubset(header):
            return True
        return len(header) > 1 and any(feature_columns(header, name) for name in features)

    expected = f"the columns order and frequency, or one for each feature ({some(features)})"
    table = read_table(path, is_header, expected)
    if {"order", "frequency"}.issubset(table.columns):
        return _read_order_table(orders, table, weighting)
    _require_codes(orders, path)
    database = read_language_table(table, features, weighting)
    return _count_votes(orders, database, weighting, path, f"the table {path}")


def _codes(switch: Switch) -> dict[str, set[str]]:
    """Return the codes that a switch uses in each feature."""
    codes: dict[str, set[str]] = defaultdict(set)
    for conditions in switch.database.values():
        for feature, accepted in conditions.items():
            codes[feature].update(accepted)
    return codes


def _why_uncoded(orders: Orders) -> str | None:
    """Return why the orders cannot be looked up in a database, or None if they can."""
    if not orders.named:
        return "the grammar has no switches"
    uncoded = [switch.name for switch in orders.named if not switch.database]
    if uncoded:
        names = some(uncoded)
        return f"the grammar does not say which database feature stands for the switch {names}"
    return None


def _require_codes(orders: Orders, path: Path) -> None:
    cause = _why_uncoded(orders)
    if cause:
        raise error_at(path, None, cause)


def _features(orders: Orders) -> Features:
    """Return the features to read, each with the codes that matter, Grambank's stand-ins last."""
    features: dict[str, set[str]] = defaultdict(set)
    for switch in orders.named:
        for feature, codes in _codes(switch).items():
            features[feature] |= codes
    stand_ins = [name for feature in features for name in grambank_features(feature)]
    return features | {name: grambank_answers(name) for name in stand_ins if name not in features}


def _built_in(orders: Orders, weighting: str) -> Votes:
    """Return the votes from the first set of built-in counts that has every code that is needed."""
    if weighting not in _BUILT_IN_WEIGHTINGS:
        raise InputError(
            f"the weighting must be one of {some(_BUILT_IN_WEIGHTINGS)}, "
            f"or a column of the languages in --frequencies, not {weighting!r}"
        )
    cause = _why_uncoded(orders)
    if cause:
        return Votes(absent_because=f"{cause}, and no --frequencies table was given")
    needed = [
        (feature, codes) for switch in orders.named for feature, codes in _codes(switch).items()
    ]
    for file in _BUILT_IN:
        for counts in json.loads(file.read_text(encoding="utf-8")):
            features = counts["codes"]  # each has a list of codes, or a string of one-letter codes
            if all(codes.issubset(features.get(feature, "")) for feature, codes in needed):
                database = Database(list(_counted_languages(counts)), features.keys())
                source = "the built-in counts"
                return _count_votes(orders, database, weighting, source, counts["credit"])
    cause = f"the built-in counts do not cover {some(dict(needed))} together; give --frequencies"
    return Votes(absent_because=cause)


def _counted_languages(counts: dict[str, Any]) -> Iterator[Language]:
    """Yield the languages of one set of built-in counts.

    The counts are nested by family, genus, pattern of codes and macroarea. Families and genera have
    no names there, so they are numbered. A pattern has one letter for each feature. Where there is
    only one feature, the whole pattern is its code.
    """
    features = counts["codes"]
    for family, genera in enumerate(counts["families"]):
        for genus, patterns in enumerate(genera):
            for pattern, areas in patterns.items():
                codes = list(pattern) if len(features) > 1 else [pattern]
                answers = {name: (code,) for name, code in zip(features, codes, strict=True)}
                for area, count in areas.items():
                    yield Language(Groups(str(family), str(genus), area), answers, languages=count)


def _count_votes(
    orders: Orders, database: Database, weighting: str, source: object, credit: str
) -> Votes:
    """Turn a database into votes. `source` names it in messages, and `credit` in reports."""
    needed = [feature for switch in orders.named for feature in _codes(switch)]
    lacking = [feature for feature in needed if feature not in database.features]
    derived = [feature for feature in lacking if _can_derive(feature, database)]
    missing = [feature for feature in lacking if feature not in derived]
    # A switch that needs a missing feature is unknown in every language, and scoring leaves it out.
    covered = [switch for switch in orders.named if _codes(switch).keys().isdisjoint(missing)]
    if not covered:
        cause = f"feature {some(missing)} is missing, and the grammar's switches need it"
        raise error_at(source, None, cause)

    @cache
    def values_of(answers: _Answers) -> tuple[int, ...]:
        given = dict(answers)
        codes = given | {feature: wals_code(feature, given) for feature in derived}
        return tuple(
            _value(switch, codes) if switch in covered else UNKNOWN for switch in orders.named
        )

    if derived:
        credit += f", with WALS's {some(derived)} worked out from Grambank's features"
    votes = Votes(
        credit=credit,
        weighting=weighting,
        ballots=_ballots(database.languages, values_of, weighting),
        has_families=any(language.groups.family for language in database.languages),
    )
    unknown = votes.unknown_switches(orders)
    for switch in covered:
        if switch.name in unknown or not votes.ballots:
            wanted = "; ".join(
                f"{feature} = {' or '.join(sorted(codes))}"
                for feature, codes in _codes(switch).items()
            )
            cause = f"no language has a value for the switch {switch.name} (looked for {wanted})"
            raise error_at(source, None, cause)
    _check_groups(votes, database, source)
    return votes


def _can_derive(wals_feature: str, database: Database) -> bool:
    """Return whether the database has the Grambank features that give a WALS feature."""
    stand_ins = grambank_features(wals_feature)
    return bool(stand_ins) and set(stand_ins) <= database.features


def _ballots(
    languages: Sequence[Language], values_of: Callable[[_Answers], tuple[int, ...]], weighting: str
) -> tuple[Ballot, ...]:
    """Gather the languages on ballots. `values_of` turns codes into the values of the switches.

    A ballot holds the languages of one family and group that agree in every switch. The group is
    the genus, unless the `weighting` names another column, such as macroarea. Then it is the value
    in that column, or `UNKNOWN` for none. A language with several codes in a feature, or in several
    groups, is split evenly over all the combinations. One that has a value for no switch is left
    out. One entry of `languages` may stand for several that are alike.
    """
    families: dict[object, int] = {}
    groups: dict[object, int] = {}
    ballots: dict[tuple[int, int, tuple[int, ...]], float] = defaultdict(int)
    for place, language in enumerate(languages):
        readings = [
            values_of(tuple(zip(language.codes, codes, strict=True)))
            for codes in product(*language.codes.values())
        ]
        if all(set(values) == {UNKNOWN} for values in readings):
            continue
        # A language with no family or genus is an isolate, so its own place stands in for the name.
        family = families.setdefault(language.groups.family or place, len(families))
        # A genus is known by two names, so that it stays whole even if its family has none.
        keys: list[object] = [(language.groups.family, language.groups.genus or place)]
        if weighting not in WEIGHTINGS:  # some other column, whose cell may list several groups
            keys = [name.strip() for name in language.groups.other.split(";") if name.strip()]
        indices = [groups.setdefault(key, len(groups)) for key in keys] or [UNKNOWN]
        parts = len(indices) * len(readings)
        for (group, values), count in Counter(product(indices, readings)).items():
            share = count / parts if parts > 1 else 1  # a whole vote stays an integer
            ballots[family, group, values] += language.languages * share
    return tuple(Ballot(*key, count) for key, count in ballots.items())


def _check_groups(votes: Votes, database: Database, source: object) -> None:
    """Refuse a weighting by groups that no language has, and warn of languages that lack one."""
    weighting = votes.weighting
    if weighting in ("genus", "family"):
        if not any(getattr(language.groups, weighting) for language in database.languages):
            cause = f"there is no {weighting} column, so votes cannot be weighted by {weighting}"
            raise error_at(source, None, cause)
        return
    voteless = [ballot.languages for ballot in votes.ballots if ballot.group == UNKNOWN]
    if not voteless:
        return
    if len(voteless) == len(votes.ballots):
        cause = f"no language has a {weighting}, so votes cannot be weighted by it"
        raise error_at(source, None, cause)
    total = sum(ballot.languages for ballot in votes.ballots)
    cause = f"{sum(voteless):,.0f} of {total:,.0f} languages have no {weighting}, and so no vote"
    note_at(source, None, cause)


def _value(switch: Switch, codes: Mapping[str, str | None]) -> int:
    """Return the index of the one value of a switch that fits a language's codes, or `UNKNOWN`."""
    fitting = []
    for index, value in enumerate(switch.values):
        conditions = switch.database[value]
        if all(codes.get(feature) in accepted for feature, accepted in conditions.items()):
            fitting.append(index)
    return fitting[0] if len(fitting) == 1 else UNKNOWN


def _read_order_table(orders: Orders, table: Table, weighting: str) -> Votes:
    """Read a table with the columns `order`, `frequency` and perhaps `exact_matches`.

    The last is the number of languages that are known to match the order in every switch.
    """
    if weighting != "language":
        cause = f"a table of orders has no languages to weight by {weighting}"
        raise error_at(table.path, None, cause)
    frequencies: dict[str, float] = {}
    cells = zip(order_names(table, orders), table.numbers("frequency"), strict=True)
    for row, (order, frequency) in enumerate(cells):
        if order in frequencies:
            raise table.error(row, f"the order {order} appears twice")
        if not 0 <= frequency < math.inf:
            cause = f"the frequency of {order} is {frequency}, and must be 0 or more"
            raise table.error(row, cause)
        frequencies[order] = frequency
    missing = [name for name in orders.names if name not in frequencies]
    if missing:
        cause = f"orders are missing: {some(missing)}; give 0 for an unattested order"
        raise error_at(table.path, None, cause)
    if len(set(frequencies.values())) == 1:
        cause = "all the frequencies are equal, so nothing can correlate with them"
        raise error_at(table.path, None, cause)

    exact = {}
    if "exact_matches" in table.columns:
        exact = dict(zip(frequencies, table.numbers("exact_matches"), strict=True))
    for row, (order, matches) in enumerate(exact.items()):
        if not 0 <= matches < math.inf:
            cause = f"the exact_matches of {order} is {matches}, and must be 0 or more"
            raise table.error(row, cause)
    return Votes(credit=f"the table {table.path}", frequencies=frequencies, exact_matches=exact)
