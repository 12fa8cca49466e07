"""Ordering grammars, which say where each dependency relation stands in relation to its head.

They follow Gildea and Temperley (2010), and Hahn, Jurafsky and Futrell (2020).
"""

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
    """An ordering grammar.

    Attributes:
        positions: A number from -1 to 1 for each relation, and under `OTHERS` (`*`) for all other
            relations. A negative position is before the head, and any other is after it. The closer
            it is to 0, the nearer the head it is. Siblings with the same position keep their order
            of nearness from the treebank.
    """

    positions: dict[str, float]

    @classmethod
    def random(cls, number: int, relations: Iterable[str]) -> "Ordering":
        """Return the random grammar with this `number`, for the main types of these `relations`.

        A position is uniformly distributed, and is a hash of the number and the relation's name. So
        one number means the same grammar in every treebank.
        """
        positions = {}
        for name in sorted({OTHERS, *map(main_type, relations)}):
            digest = hashlib.sha256(f"{number} {name}".encode()).digest()
            share = int.from_bytes(digest[:8]) / 2**64
            positions[name] = round(2 * share - 1, 9)  # short enough to read in a file
        return cls(positions)

    @classmethod
    def read(cls, path: str | Path) -> "Ordering":
        """Read a grammar from the table at `path`, with the columns `relation` and `position`."""
        table = read_columns(path, "relation", "position")
        positions: dict[str, float] = {}
        cells = zip(table.texts("relation"), table.numbers("position"), strict=True)
        for row, (typed, position) in enumerate(cells):
            if not typed:
                raise table.error(row, "the relation is empty")
            if not -1 <= position <= 1:
                cause = f"the position of {typed} must be from -1 to 1, not {position:g}"
                raise table.error(row, cause)
            if positions.setdefault(typed.lower(), position) != position:
                cause = f"the relation {typed} is given twice, and the rows disagree"
                raise table.error(row, cause)
        return cls(positions)

    def csv(self) -> str:
        """Return the text of a file that `read` accepts, with the relations sorted by position."""
        relations = sorted(self.positions, key=self.positions.__getitem__)
        rows = [(relation, self.positions[relation]) for relation in relations]
        return csv_for_spreadsheets(["relation", "position"], rows)

    def position(self, relation: str) -> float:
        """Return the position of a `relation`, or else of its main type, or else of `*`."""
        return self.positions[listed_as(relation, self.positions)]

    def mirrored(self) -> "Ordering":
        """Return the grammar that puts every relation not at 0 on the other side of its head."""
        return Ordering({relation: -position for relation, position in self.positions.items()})

    def applied(self, trees: Forest, relations: Sequence[str]) -> Forest:
        """Return dependency trees in the order of this grammar.

        Args:
            trees: The trees, in the treebank's own order.
            relations: The names of the relations. In dependency trees, `trees.switches` holds each
                node's relation as an index into these. One that no node has needs no position.
        """
        listed = [listed_as(name, self.positions) for name in relations]
        positions = np.array([self.positions.get(name, 0.0) for name in listed])
        # A relation's layer is its rank in nearness to the head.
        _, layers = np.unique(np.abs(positions), return_inverse=True)
        return in_word_order(trees, layers, np.where(positions < 0, BEFORE, AFTER))


def main_type(relation: str) -> str:
    """Return a `relation` without its subtype, such as `obl` for `obl:tmod`.

    If that leaves no name, return `*`.
    """
    return relation.partition(":")[0] or OTHERS
