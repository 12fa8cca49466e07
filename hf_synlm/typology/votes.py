"""How common each word order is, as the votes of languages or as a table of frequencies.

`sources.py` makes the `Votes`, and a run folder stores them in typology.json. `Votes.tally` counts
them for each order. A switch is one choice of order, such as verb before or after object.
"""

from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.documents import Schema

# A weighting gives one vote to each language, genus or family. Any other weighting names a column
# of the database, and the languages that share a value in it are a group with one vote.
WEIGHTINGS = ("language", "genus", "family")
# This stands in place of the index of a switch's value, or of a group.
UNKNOWN = -1
# An order counts as possible if this many languages match it in every switch.
POSSIBLE_FROM = 3


class Ballot(NamedTuple):
    """The languages of one family and group that have the same value of every switch.

    Attributes:
        family: The number of their family.
        group: The number of their genus, or of their value in the column that weights the votes.
            It is `UNKNOWN` if they have no value there.
        values: For each switch in an order's name, the index of their value, or `UNKNOWN`.
        languages: How many they are. A language that has several values of a switch counts as a
            fraction on several ballots.
    """

    family: int
    group: int
    values: tuple[int, ...]
    languages: int | float


class Tally(NamedTuple):
    """The votes for each order, kept apart by family so that the families can be resampled.

    Attributes:
        votes: [families, orders] Each family's votes.
        exact_matches: [families, orders] How many of its languages match each order in every
            switch, or None if that is not known.
        shared: For each group that spans several families, such as a region, the [ballots]
            family of each of its ballots and their [ballots, orders] votes.
    """

    votes: Floats
    exact_matches: Floats | None
    shared: tuple[tuple[Ints, Floats], ...] = ()

    def resampled(self, family_counts: Floats) -> Floats:
        """Return [versions, orders] votes, with the families counted as `family_counts` says.

        That array is [versions, families], and a version is one bootstrap sample of the families.
        A shared group keeps a total of one vote, however many of its families are drawn.
        """
        votes = family_counts @ self.votes
        for families, ballots in self.shared:
            drawn = family_counts[:, families] @ ballots
            total = drawn.sum(1, keepdims=True)
            # `votes` already holds `drawn`, which is replaced by the same votes scaled to one.
            votes += drawn / np.where(total > 0, total, 1) - drawn
        return votes

    @property
    def frequency(self) -> Floats:
        """Each order's share of all the votes."""
        return self.votes.sum(0) / self.votes.sum()


class Votes(Schema):
    """How common each order is. It has `ballots`, or `frequencies`, or a reason for having neither.

    Attributes:
        credit: Where the data come from, for reports.
        weighting: What has one vote.
        ballots: The languages of a database.
        has_families: Whether the database gives families, which the confidence intervals need.
        frequencies: The frequency of each order, from a table of orders.
        exact_matches: How many languages match each order exactly, if that table says so.
        absent_because: Why there are no data, if there are none.
    """

    credit: str = ""
    weighting: str = "language"
    ballots: tuple[Ballot, ...] = ()
    has_families: bool = False
    frequencies: dict[str, float] = {}  # noqa: RUF012
    exact_matches: dict[str, float] = {}  # noqa: RUF012
    absent_because: str | None = None

    def tally(self, orders: Orders) -> Tally | None:
        """Count the votes for each of the `orders`, or return None if there are no data.

        A ballot with unknown values is split evenly over the orders that fit it. A table of
        frequencies counts as one family.
        """
        if self.frequencies:
            return self._tally_of_frequencies(orders)
        if not self.ballots:
            return None
        return _tally_of_ballots(self.ballots, self.weighting, tuple(orders.indices))

    def _tally_of_frequencies(self, orders: Orders) -> Tally:
        votes = np.array([[self.frequencies[name] for name in orders.names]])
        if not self.exact_matches:
            return Tally(votes, None)
        return Tally(votes, np.array([[self.exact_matches[name] for name in orders.names]]))

    def unknown_switches(self, orders: Orders) -> list[str]:
        """Return the names of the switches of `orders` for which no language has a value."""
        if not self.ballots:
            return []
        by_switch = zip(*(ballot.values for ballot in self.ballots), strict=True)
        return [
            switch.name
            for switch, values in zip(orders.named, by_switch, strict=True)
            if max(values) == UNKNOWN
        ]

    def on_known_switches(self, orders: Orders) -> tuple[Orders, "Votes", dict[str, str]]:
        """Drop from `orders`, and from these votes, the switches for which no language has a value.

        Returns:
            The smaller set of orders, the votes on them, and a mapping from the name of each old
            order to the name of the new order that covers it.
        """
        unknown = self.unknown_switches(orders)
        if not unknown:
            return orders, self, {name: name for name in orders.names}
        is_known = [switch.name not in unknown for switch in orders.named]
        known = Orders(tuple(compress(orders.named, is_known)))
        ballots = tuple(
            ballot._replace(values=tuple(compress(ballot.values, is_known)))
            for ballot in self.ballots
        )
        name_of = {values: name for name, values in known.values_by_name.items()}
        names = {
            name: name_of[tuple(compress(values, is_known))]
            for name, values in orders.values_by_name.items()
        }
        return known, self.model_copy(update={"ballots": ballots}), names


@lru_cache(maxsize=4)
def _tally_of_ballots(
    ballots: tuple[Ballot, ...], weighting: str, order_indices: tuple[tuple[int, ...], ...]
) -> Tally:
    """Count the ballots for each order, which is given as the index of its value in each switch.

    The result is cached, because one report asks for it a dozen times.
    """
    families, groups, values, languages = map(np.array, zip(*ballots, strict=True))
    orders = np.array(order_indices)  # [orders, switches]
    # [ballots, orders] Whether the order agrees with every value that the ballot has.
    fits = ((values[:, None] == orders) | (values[:, None] == UNKNOWN)).all(-1)
    weights = languages
    if weighting != "language":
        groups = families if weighting == "family" else groups
        # A group's languages share one vote. `bincount` cannot take UNKNOWN, which is -1.
        group_sizes = np.bincount(groups + 1, languages)[groups + 1]
        weights = languages / group_sizes * (groups != UNKNOWN)
    # [ballots, orders] Each ballot's votes, shared evenly among the orders that fit it.
    split = fits * (weights / fits.sum(1))[:, None]
    fully_known = languages * (values != UNKNOWN).all(1)  # [ballots] 0 if a value is unknown
    votes, exact = np.zeros((2, families.max() + 1, len(orders)))
    np.add.at(votes, families, split)
    np.add.at(exact, families, fits * fully_known[:, None])
    votes.flags.writeable = exact.flags.writeable = False  # all callers share them

    shared = []
    if weighting not in ("language", "family"):
        for group in range(groups.max() + 1):
            rows = groups == group
            if np.ptp(families[rows]):  # the group spans several families
                shared.append((families[rows], split[rows]))
    return Tally(votes, exact, tuple(shared))
