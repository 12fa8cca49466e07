"""How common each order is: languages' votes, or a table of frequencies."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.documents import Schema

WEIGHTINGS = ("language", "genus", "family")  # any other is a column of the languages
Weighting = str
UNKNOWN = -1
POSSIBLE_FROM = 3


class Ballot(NamedTuple):
    """The languages of one family and group that have the same value index, or UNKNOWN, for each named switch.

    The group is the genus, or the value in the column that weights the votes; languages that have none are UNKNOWN.
    A language that has several values of a feature counts as a fraction on several ballots.
    """

    family: int
    group: int
    values: tuple[int, ...]
    languages: int | float


class Tally(NamedTuple):
    """[families, orders]: each family's votes, and its languages that match in every switch, where known.

    `shared` has each group that spans families, such as a macroarea: its ballots' families, and their votes.
    """

    votes: Floats
    exact_matches: Floats | None
    shared: tuple[tuple[Ints, Floats], ...] = ()

    def resampled(self, family_counts: Floats) -> Floats:
        """[versions, orders] votes, with each family counted [versions, families] times. A shared group keeps one."""
        votes = family_counts @ self.votes
        for families, ballots in self.shared:
            drawn = family_counts[:, families] @ ballots
            total = drawn.sum(1, keepdims=True)
            votes += drawn / np.where(total > 0, total, 1) - drawn
        return votes

    @property
    def frequency(self) -> Floats:
        return self.votes.sum(0) / self.votes.sum()


class Votes(Schema):
    """How common each order is: as languages' ballots, or as a table of frequencies, or else why it is unknown."""

    credit: str = ""
    weighting: str = "language"
    ballots: tuple[Ballot, ...] = ()
    has_families: bool = False
    frequencies: dict[str, float] = {}  # noqa: RUF012
    exact_matches: dict[str, float] = {}  # noqa: RUF012
    absent_because: str | None = None

    def tally(self, orders: Orders) -> Tally | None:
        """The votes for each order. A ballot is split evenly over the orders that fit it."""
        if self.frequencies:
            exact = (
                np.array([[self.exact_matches[name] for name in orders.names]])
                if self.exact_matches
                else None
            )
            return Tally(np.array([[self.frequencies[name] for name in orders.names]]), exact)
        if not self.ballots:
            return None
        families, groups, values, languages = (
            np.array(column) for column in zip(*self.ballots, strict=True)
        )
        fits = ((values[:, None] == orders.indices) | (values[:, None] == UNKNOWN)).all(-1)
        weights = languages
        if self.weighting != "language":
            groups = families if self.weighting == "family" else groups
            weights = (
                languages / np.bincount(groups + 1, languages)[groups + 1] * (groups != UNKNOWN)
            )
        split = fits * (weights / fits.sum(1))[:, None]
        votes, exact = np.zeros((2, families.max() + 1, len(orders.names)))
        np.add.at(votes, families, split)
        np.add.at(exact, families, fits * (languages * (values != UNKNOWN).all(1))[:, None])
        members = (
            []
            if self.weighting in WEIGHTINGS
            else [groups == group for group in range(groups.max() + 1)]
        )
        return Tally(
            votes,
            exact,
            tuple((families[rows], split[rows]) for rows in members if np.ptp(families[rows])),
        )

    def unknown_switches(self, orders: Orders) -> list[str]:
        """The named switches for which no language has a value."""
        by_switch = zip(*(ballot.values for ballot in self.ballots), strict=True)
        return [
            switch.name
            for switch, values in zip(orders.named, by_switch, strict=False)
            if max(values) == UNKNOWN
        ]

    def on_known_switches(self, orders: Orders) -> tuple[Orders, "Votes", dict[str, str]]:
        """The orders and the votes without the unknown switches, and the name that each order has among them."""
        unknown = self.unknown_switches(orders)
        if not unknown:
            return orders, self, {name: name for name in orders.names}
        is_known = [switch.name not in unknown for switch in orders.named]
        known = Orders(tuple(compress(orders.named, is_known)))
        ballots = tuple(
            ballot._replace(values=tuple(compress(ballot.values, is_known)))
            for ballot in self.ballots
        )
        name_of = {values: name for name, values in known.values.items()}
        names = {
            name: name_of[tuple(compress(values, is_known))]
            for name, values in orders.values.items()
        }
        return known, self.model_copy(update={"ballots": ballots}), names
