"""Finding the ordering grammar that is nearest to a treebank's order, and the one with the shortest dependencies.

Both costs are sums over pairs of relations. So the trees are counted once, and the search never looks at them again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, compiled
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.orderings import Ordering, main_type
from hf_synlm.trees.relations import OTHERS

_STARTS = 64
_SEED = 0


@dataclass(frozen=True)
class RelationCounts:
    """What the searches need to know of some trees. Axes are the `relations` that occur, and sides: before, after.

    - `sides[a, side]`: the dependents a on that side of their head.
    - `nearer[a, b, side]`: the pairs of siblings on that side in which a is nearer to the head than b.
    - `sibling_words[a, b]`: the words in the phrase of a, summed over all pairs of siblings a and b.
    - `inner_words[a, b]`: the words in the phrases b that depend on the head of a phrase a.
    """

    relations: list[str]
    sides: Ints
    nearer: Ints
    sibling_words: Ints
    inner_words: Ints

    @classmethod
    def of(cls, trees: Forest, roles: Sequence[str]) -> "RelationCounts":
        """Count dependency trees in their attested order. `roles` names their nodes' roles; subtypes are merged."""
        names, relation_of_role = np.unique(
            [main_type(name) for name in roles], return_inverse=True
        )
        sides, *pairs = _count(trees.sizes, trees.switches, relation_of_role, len(names))
        seen = np.flatnonzero(sides.sum(1))
        return cls(names[seen].tolist(), sides[seen], *(counts[seen][:, seen] for counts in pairs))

    @property
    def is_after(self) -> Bools:
        """Whether each relation's commoner side is after the head."""
        return self.sides[:, 1] >= self.sides[:, 0]


@dataclass(frozen=True)
class _Cost:
    """The cost of a grammar, as a sum over its relations and their pairs.

    `nearer[a, b]` counts if both are on one side and a is nearer, and `apart[a, b]` if they are on opposite sides.
    `side[a, side]` counts if a is on that side.
    """

    nearer: Floats | Ints
    apart: Floats | Ints
    side: Floats

    def of(self, orders: Ints, is_after: Bools) -> Floats:
        """For many grammars, each as its relations from the nearest to the farthest, and each relation's side."""
        ranks, is_together = orders.argsort(1), is_after[:, :, None] == is_after[:, None]
        pairs = np.where(
            is_together, self.nearer * (ranks[:, :, None] < ranks[:, None]), self.apart
        )
        return pairs.sum((1, 2)) + np.where(is_after, self.side[:, 1], self.side[:, 0]).sum(1)

    def improve(self, orders: Ints, is_after: Bools) -> None:
        """Move each relation in turn to its best side and distance, in all the grammars, until that gains nothing."""
        grammars, count = orders.shape
        apart, before = self.apart + self.apart.T, np.inf
        while (total := self.of(orders, is_after).sum()) < before:
            before = total
            for relation in range(count):
                others = orders[orders != relation].reshape(grammars, count - 1)
                # [grammars, side, others], and then the cost of standing just outside the first so many others.
                is_there = np.take_along_axis(is_after, others, 1)[:, None] == [[False], [True]]
                innermost = np.where(
                    is_there,
                    self.nearer[relation, others][:, None],
                    apart[relation, others][:, None],
                )
                steps = (
                    is_there
                    * (self.nearer[others, relation] - self.nearer[relation, others])[:, None]
                )
                costs = np.dstack([innermost.sum(2) + self.side[relation], steps]).cumsum(2)
                is_after[:, relation], place = np.divmod(
                    costs.reshape(grammars, -1).argmin(1), count
                )
                is_its_place = np.arange(count) == place[:, None]
                orders[is_its_place], orders[~is_its_place] = relation, others.ravel()


def fitted_ordering(counts: RelationCounts) -> Ordering:
    """Each relation on its commoner side, in the order that puts the most pairs of siblings as the trees have them.

    No two relations get the same position, since tied ones would keep the treebank's own order.
    """
    nearer = _nearer_on_usual_side(counts)
    wrong_side = np.where(counts.is_after[:, None] == [False, True], 0, 2.0 * nearer.sum() + 2)
    cost = _Cost(nearer.T, np.zeros(nearer.shape), wrong_side)
    # Where the trees leave a choice, a relation that usually stands nearer than its siblings comes first.
    share_outside = (nearer.sum(0) + 0.5) / (nearer.sum(0) + nearer.sum(1) + 1)
    return _search(counts, cost, share_outside.argsort(kind="stable"), counts.is_after)


def shortest_ordering(counts: RelationCounts, fitted: Ordering) -> Ordering:
    """The grammar with the least dependency length that a search finds. `fitted` settles ties.

    A dependency passes over the nearer siblings on its side, and the dependent's dependents that face the head.
    """
    positions = np.array([fitted.position(relation) for relation in counts.relations])
    cost = _Cost(counts.sibling_words, counts.inner_words, np.zeros(counts.sides.shape))
    return _search(counts, cost, np.abs(positions).argsort(), positions >= 0)


def _nearer_on_usual_side(counts: RelationCounts) -> Ints:
    after = counts.is_after
    return np.where(
        after[:, None] == after, np.where(after, counts.nearer[..., 1], counts.nearer[..., 0]), 0
    )


def _search(counts: RelationCounts, cost: _Cost, usual_order: Ints, usual_sides: Bools) -> Ordering:
    """The best of many local searches, from the usual grammar and from random ones. The usual one settles ties."""
    count, random = len(usual_order), np.random.RandomState(_SEED)
    if not count:
        return Ordering({OTHERS: 1.0})
    # Counts are whole, and these preferences sum to less than 1. As powers of 2, they are added without rounding.
    tiny, ranks = 2.0 ** -(2 * count**2).bit_length(), usual_order.argsort()
    unusual_side = tiny * (usual_sides[:, None] != [False, True])
    cost = _Cost(
        cost.nearer + tiny * (ranks[:, None] > ranks), cost.apart, cost.side + unusual_side
    )
    orders = np.vstack([usual_order, random.rand(_STARTS - 1, count).argsort(1)])
    is_after = np.vstack([usual_sides, random.rand(_STARTS - 1, count) < 0.5])
    cost.improve(orders, is_after)
    orders, is_after = (
        np.vstack([orders, orders]),
        np.vstack([is_after, ~is_after]),
    )  # a mirror image is as short
    best = cost.of(orders, is_after).argmin()
    sizes = (orders[best].argsort() + 1) / (count + 1)
    positions = np.where(is_after[best], sizes, -sizes).round(4).tolist()
    # A relation that the trees lack stands outermost, on the side of most dependents.
    unseen = 1.0 if 2 * counts.sides[is_after[best]].sum() >= counts.sides.sum() else -1.0
    return Ordering({OTHERS: unseen} | dict(zip(counts.relations, positions, strict=True)))


@compiled
def _count(
    sizes: Ints, roles: Ints, relation_of_role: Ints, count: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The arrays of `RelationCounts`."""
    sides, nearer = np.zeros((count, 2), np.int64), np.zeros((count, count, 2), np.int64)
    sibling_words, inner_words = (
        np.zeros((count, count), np.int64),
        np.zeros((count, count), np.int64),
    )
    words_before = np.zeros(len(sizes) + 1, np.int64)
    for node in range(len(sizes)):
        words_before[node + 1] = words_before[node] + (sizes[node] == 1)
    # By relation: the siblings so far, their words, and those of them on the present side of the head.
    siblings, words, on_side = (
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
    )
    for node in range(len(sizes)):
        if sizes[node] <= 2:  # a word or its tag
            continue
        siblings[:], words[:], on_side[:] = 0, 0, 0
        child, side = node + 1, 0
        while child < node + sizes[node]:
            if roles[child] < 0:
                side, on_side[:] = 1, 0
            else:
                relation = relation_of_role[roles[child]]
                length = words_before[child + sizes[child]] - words_before[child]
                sides[relation, side] += 1
                if roles[node] >= 0:
                    inner_words[relation_of_role[roles[node]], relation] += length
                for other in range(count):
                    sibling_words[other, relation] += words[other]
                    sibling_words[relation, other] += length * siblings[other]
                    if side:
                        nearer[other, relation, side] += on_side[other]
                    else:
                        nearer[relation, other, side] += on_side[other]
                siblings[relation] += 1
                words[relation] += length
                on_side[relation] += 1
            child += sizes[child]
    return sides, nearer, sibling_words, inner_words
