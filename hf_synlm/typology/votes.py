"""How common each order is: languages' votes, or a table of frequencies."""

from typing import Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.documents import Schema

Weighting = Literal["language", "genus", "family"]
UNKNOWN = -1
POSSIBLE_FROM = 3


class Ballot(NamedTuple):
    """The languages of one genus that have the same value index, or UNKNOWN, for each named switch.

    A language that has several values of a feature counts as a fraction on several ballots.
    """

    family: int
    genus: int
    values: tuple[int, ...]
    languages: int | float


class Tally(NamedTuple):
    """[families, orders]: each family's votes, and its languages that match in every switch, where known."""

    votes: Floats
    exact_matches: Floats | None

    @property
    def frequency(self) -> Floats:
        return self.votes.sum(0) / self.votes.sum()


class Votes(Schema):
    """How common each order is: as languages' ballots, or as a table of frequencies, or else why it is unknown."""

    credit: str = ""
    weighting: Weighting = "language"
    ballots: tuple[Ballot, ...] = ()
    has_families: bool = False
    frequencies: dict[str, float] = {}  # noqa: RUF012
    exact_matches: dict[str, float] = {}  # noqa: RUF012
    absent_because: str | None = None

    def tally(self, orders: Orders) -> Tally | None:
        """The votes for each order. A ballot is split evenly over the orders that fit it."""
        if self.frequencies:
            exact = np.array([[self.exact_matches[name] for name in orders.names]]) if self.exact_matches else None
            return Tally(np.array([[self.frequencies[name] for name in orders.names]]), exact)
        if not self.ballots:
            return None
        families, genera, values, languages = (np.array(column) for column in zip(*self.ballots, strict=True))
        fits = ((values[:, None] == orders.indices) | (values[:, None] == UNKNOWN)).all(-1)
        groups = {"genus": genera, "family": families}.get(self.weighting)
        weights = languages if groups is None else languages / np.bincount(groups, languages)[groups]
        votes, exact = np.zeros((2, families.max() + 1, len(orders.names)))
        np.add.at(votes, families, fits * (weights / fits.sum(1))[:, None])
        np.add.at(exact, families, fits * (languages * (values != UNKNOWN).all(1))[:, None])
        return Tally(votes, exact)
