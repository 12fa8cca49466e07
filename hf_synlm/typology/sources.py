"""Reading frequencies: the built-in WALS counts, a CLDF folder, a table of languages, or a table of orders."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import get_args

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import Table, read_table
from hf_synlm.typology.databases import Features, Language, feature_columns, read_cldf, read_language_table
from hf_synlm.typology.perplexities import order_names
from hf_synlm.typology.votes import UNKNOWN, Ballot, Votes, Weighting

_BUILT_IN = Path(__file__).with_name("wals_counts.json")


def votes_for(orders: Orders, path: str | Path | None = None, weighting: Weighting = "language") -> Votes:
    """The votes on a grammar's orders, from the given source or else from the built-in counts."""
    if weighting not in get_args(Weighting):
        raise InputError(f"the weighting must be one of {some(get_args(Weighting))}, not {weighting!r}")
    if path is None:
        votes = _built_in(orders, weighting)
        if votes.absent_because and weighting != "language":
            note(f"weighting by {weighting} has no effect: {votes.absent_because}")
        return votes
    path = Path(path)
    folder = path.parent if path.name.endswith("-metadata.json") else path
    if folder.is_dir():
        languages = read_cldf(folder / "cldf" if (folder / "cldf").is_dir() else folder, _features(orders, path))
        return _count_votes(orders, languages, weighting, path, f"the CLDF data in {path}")
    features = [feature for switch in orders.named for feature in _codes(switch)]

    def is_header(header: Sequence[str]) -> bool:
        return {"order", "frequency"}.issubset(header) or (
            len(header) > 1 and any(feature_columns(header, name) for name in features)
        )

    table = read_table(path, is_header, f"the columns order and frequency, or one for each feature ({some(features)})")
    if {"order", "frequency"}.issubset(table.columns):
        return _read_order_table(orders, table, weighting)
    return _count_votes(
        orders, read_language_table(table, _features(orders, path)), weighting, path, f"the table {path}"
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
        return f"the grammar does not say which database feature stands for the switch {some(names)}"
    return None


def _features(orders: Orders, path: Path) -> Features:
    if cause := _why_uncoded(orders):
        raise error_at(path, None, cause)
    features: dict[str, set[str]] = defaultdict(set)
    for switch in orders.named:
        for feature, codes in _codes(switch).items():
            features[feature] |= codes
    return features


def _built_in(orders: Orders, weighting: Weighting) -> Votes:
    if cause := _why_uncoded(orders):
        return Votes(absent_because=f"{cause}, and no --frequencies table was given")
    needed = [entry for switch in orders.named for entry in _codes(switch).items()]
    for counts in json.loads(_BUILT_IN.read_text(encoding="utf-8")):
        if all(codes.issubset(counts["codes"].get(feature, "")) for feature, codes in needed):
            languages = (
                Language(str(family), str(genus), dict(zip(counts["codes"], zip(pattern), strict=True)), count)
                for family, genera in enumerate(counts["families"])
                for genus, patterns in enumerate(genera)
                for pattern, count in patterns.items()
            )
            return _count_votes(orders, list(languages), weighting, "the built-in counts", counts["credit"])
    return Votes(absent_because=f"the built-in counts do not cover {some(dict(needed))} together; give --frequencies")


def _count_votes(orders: Orders, languages: list[Language], weighting: Weighting, source: object, credit: str) -> Votes:
    families: dict[object, int] = {}
    genera: dict[object, int] = {}
    ballots: dict[tuple[int, int, tuple[int, ...]], float] = defaultdict(int)

    @cache
    def values_of(codes: tuple[tuple[str, str], ...]) -> tuple[int, ...]:
        return tuple(_value(switch, dict(codes)) for switch in orders.named)

    for number, language in enumerate(languages):
        readings = [
            values_of(tuple(zip(language.codes, codes, strict=True))) for codes in product(*language.codes.values())
        ]
        if any(set(values) != {UNKNOWN} for values in readings):
            # A language with no family or genus is an isolate, and so a group of its own.
            family = families.setdefault(language.family or number, len(families))
            genus = genera.setdefault((family, language.genus or number), len(genera))
            for values, count in Counter(readings).items():
                ballots[family, genus, values] += language.languages * (count / len(readings) if readings[1:] else 1)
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
    """The index of the switch's value that a language with these codes has, or UNKNOWN."""
    fitting = [
        index
        for index, value in enumerate(switch.values)
        if all(codes.get(feature) in accepted for feature, accepted in switch.database[value].items())
    ]
    return fitting[0] if len(fitting) == 1 else UNKNOWN


def _read_order_table(orders: Orders, table: Table, weighting: Weighting) -> Votes:
    if weighting != "language":
        raise error_at(table.path, None, f"a table of orders has no languages to weight by {weighting}")
    frequencies: dict[str, float] = {}
    for row, (order, frequency) in enumerate(zip(order_names(table, orders), table.numbers("frequency"), strict=True)):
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
    for row, (order, matches) in enumerate(exact.items()):
        if not 0 <= matches < math.inf:
            raise table.error(row, f"the exact_matches of {order} is {matches}, and must be 0 or more")
    return Votes(credit=f"the table {table.path}", frequencies=frequencies, exact_matches=exact)
