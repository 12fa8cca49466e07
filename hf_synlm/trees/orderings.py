"""Ordering grammars, which say where each dependency relation stands (Gildea and Temperley 2010; Hahn et al. 2020)."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hf_synlm.io.table_formats import csv_for_spreadsheets
from hf_synlm.io.tables import read_columns
from hf_synlm.trees.dependencies import in_word_order
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.relations import AFTER, BEFORE, OTHERS, listed_as


@dataclass(frozen=True)
class Ordering:
    """A position in [-1, 1] for each relation, and under `*` for all others.

    A negative position is before the head, and one of a smaller size is nearer to it. Siblings with the same position
    keep the distances from the head that they have in the treebank.
    """

    positions: dict[str, float]

    @classmethod
    def random(cls, number: int, relations: Iterable[str]) -> "Ordering":
        """Uniform positions that depend only on the number and on each relation's name, cut at `:`."""
        names = sorted({OTHERS, *map(main_type, relations)})
        digests = (hashlib.sha256(f"{number} {name}".encode()).digest() for name in names)
        shares = (int.from_bytes(digest[:8]) / 2**64 for digest in digests)
        return cls(
            {name: round(2 * share - 1, 9) for name, share in zip(names, shares, strict=True)}
        )

    @classmethod
    def read(cls, path: str | Path) -> "Ordering":
        """Read a table with the columns `relation` and `position`."""
        table = read_columns(path, "relation", "position")
        positions: dict[str, float] = {}
        for row, (typed, position) in enumerate(
            zip(table.texts("relation"), table.numbers("position"), strict=True)
        ):
            if not typed:
                raise table.error(row, "the relation is empty")
            if not -1 <= position <= 1:
                raise table.error(
                    row, f"the position of {typed} must be from -1 to 1, not {position:g}"
                )
            if positions.setdefault(typed.lower(), position) != position:
                raise table.error(row, f"the relation {typed} is given twice, and differently")
        return cls(positions)

    def csv(self) -> str:
        """The text of its file, with the relations from left to right."""
        return csv_for_spreadsheets(
            ["relation", "position"], sorted(self.positions.items(), key=lambda row: row[1])
        )

    def position(self, relation: str) -> float:
        """A subtype such as `obl:tmod` goes with `obl`, unless it is listed."""
        return self.positions[listed_as(relation, self.positions)]

    def mirrored(self) -> "Ordering":
        return Ordering({relation: -position for relation, position in self.positions.items()})

    def applied(self, trees: Forest, relations: Sequence[str]) -> Forest:
        """The trees in this order. `relations` names their nodes' roles; one that they do not use needs no position."""
        positions = np.array(
            [self.positions.get(listed_as(name, self.positions), 0.0) for name in relations]
        )
        layers = np.unique(np.abs(positions), return_inverse=True)[1]
        return in_word_order(trees, layers, np.where(positions < 0, BEFORE, AFTER))


def main_type(relation: str) -> str:
    """A relation without its subtype: `obl` for `obl:tmod`."""
    return relation.partition(":")[0] or OTHERS
