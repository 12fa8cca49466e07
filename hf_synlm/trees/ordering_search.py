"""Find the ordering grammar that fits a treebank best, and the one with the shortest dependencies.

An ordering grammar (`orderings.Ordering`) gives each dependency relation a side of the head and a
distance from it. Its misfit and its dependency length are both sums over pairs of relations. So the
trees are counted once, and the search never looks at them again. It is a local search from many
starts, and need not find the true optimum.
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
    """All that the searches need to know about some trees.

    Below, a and b are indices into `relations`. Side 0 is before the head, and side 1 is after it.

    Attributes:
        relations: The relations that occur.
        sides: [a, side] The number of dependents a on that side of their head.
        nearer: [a, b, side] The pairs of siblings on that side in which a is nearer the head.
        sibling_words: [a, b] The words in the phrase of a, summed over all sibling pairs a and b.
        inner_words: [a, b] The words in the phrases b that depend on the head of a phrase a.
    """

    relations: list[str]
    sides: Ints
    nearer: Ints
    sibling_words: Ints
    inner_words: Ints

    @classmethod
    def of(cls, trees: Forest, roles: Sequence[str]) -> "RelationCounts":
        """Count dependency `trees` that are in their attested order.

        Such trees keep each dependent's role in `switches`, as an index into `roles`, which names
        its relation. Subtypes are merged, so `nmod:poss` counts as `nmod`.
        """
        main_types = [main_type(name) for name in roles]
        names, relation_of_role = np.unique(main_types, return_inverse=True)
        sides, *pairs = _count(trees.sizes, trees.switches, relation_of_role, len(names))
        seen = np.flatnonzero(sides.sum(1))
        return cls(names[seen].tolist(), sides[seen], *(counts[seen][:, seen] for counts in pairs))

    @property
    def is_after(self) -> Bools:
        """Whether each relation stands after its head at least as often as before it."""
        return self.sides[:, 1] >= self.sides[:, 0]


@dataclass(frozen=True)
class _Cost:
    """The cost of an ordering grammar, as a sum over its relations and their pairs.

    The methods take many grammars at once, as two [grammars, relations] arrays. `orders` lists the
    relations from the nearest to the farthest, and `is_after` gives the side of each relation.

    Attributes:
        nearer: [a, b] This counts if a and b are on the same side, and a is nearer the head.
        apart: [a, b] This counts if they are on opposite sides.
        side: [a, side] This counts if a is on that side.
    """

    nearer: Floats | Ints
    apart: Floats | Ints
    side: Floats

    def of(self, orders: Ints, is_after: Bools) -> Floats:
        """Return the cost of each grammar."""
        ranks = orders.argsort(1)
        is_together = is_after[:, :, None] == is_after[:, None]
        is_nearer = ranks[:, :, None] < ranks[:, None]
        pairs = np.where(is_together, self.nearer * is_nearer, self.apart)
        return pairs.sum((1, 2)) + np.where(is_after, self.side[:, 1], self.side[:, 0]).sum(1)

    def improve(self, orders: Ints, is_after: Bools) -> None:
        """Change the grammars in place, one relation at a time, until that gains nothing more."""
        apart = self.apart + self.apart.T  # a pair on opposite sides pays as [a, b] and as [b, a]
        before = np.inf
        total = self.of(orders, is_after).sum()
        while total < before:
            for relation in range(orders.shape[1]):
                self._move(relation, orders, is_after, apart)
            before = total
            total = self.of(orders, is_after).sum()

    def _move(self, relation: int, orders: Ints, is_after: Bools, apart: Floats | Ints) -> None:
        """Move one relation to its best side and distance, in every grammar."""
        grammars, count = orders.shape
        others = orders[orders != relation].reshape(grammars, count - 1)
        as_nearer = self.nearer[relation, others]
        as_farther = self.nearer[others, relation]
        # [grammars, side, others] Whether each other relation is on that side.
        is_there = np.take_along_axis(is_after, others, 1)[:, None] == [[False], [True]]
        # Start from the cost of standing next to the head, and add that of each step outward.
        innermost = np.where(is_there, as_nearer[:, None], apart[relation, others][:, None])
        steps = is_there * (as_farther - as_nearer)[:, None]
        costs = np.dstack([innermost.sum(2) + self.side[relation], steps]).cumsum(2)
        # `costs` is [grammars, side, place], where the place is its index in the new order.
        side, place = np.divmod(costs.reshape(grammars, -1).argmin(1), count)
        is_after[:, relation] = side
        is_its_place = np.arange(count) == place[:, None]
        orders[is_its_place] = relation
        orders[~is_its_place] = others.ravel()


def fitted_ordering(counts: RelationCounts) -> Ordering:
    """Return the grammar that comes closest to the order of the trees that gave the `counts`.

    Each relation takes its commoner side. The distances are those that keep the most pairs of
    siblings in their attested order. No two relations get the same position, since tied ones would
    keep the treebank's own order.
    """
    nearer = _nearer_on_usual_side(counts)
    # A grammar pays for each pair of siblings that it swaps, hence the transposed counts. The wrong
    # side costs more than all the pairs together.
    wrong_side = np.where(counts.is_after[:, None] == [False, True], 0, 2.0 * nearer.sum() + 2)
    cost = _Cost(nearer.T, np.zeros(nearer.shape), wrong_side)
    # Where the trees leave a choice, a relation that is usually nearer than its siblings is first.
    # `nearer.sum(0)` counts the pairs in which it is farther. With no pairs, its share is a half.
    share_outside = (nearer.sum(0) + 0.5) / (nearer.sum(0) + nearer.sum(1) + 1)
    return _search(counts, cost, share_outside.argsort(kind="stable"), counts.is_after)


def shortest_ordering(counts: RelationCounts, fitted: Ordering) -> Ordering:
    """Search for the grammar that gives some trees the least total dependency length.

    The arc to a dependent passes over the nearer siblings on its side, and over those of its own
    dependents that face the head. So that length is a sum over pairs of relations. A dependent's
    own dependent faces the head if their two relations take opposite sides.

    Args:
        counts: The counts of the trees.
        fitted: Their fitted grammar, which settles ties.
    """
    positions = np.array([fitted.position(relation) for relation in counts.relations])
    cost = _Cost(counts.sibling_words, counts.inner_words, np.zeros(counts.sides.shape))
    # A position's size is its distance from the head, and a negative one is before the head.
    return _search(counts, cost, np.abs(positions).argsort(), positions >= 0)


def _nearer_on_usual_side(counts: RelationCounts) -> Ints:
    """Return `counts.nearer` on the side that a and b both prefer, or 0 if they differ in that."""
    after = counts.is_after
    on_usual_side = np.where(after, counts.nearer[..., 1], counts.nearer[..., 0])
    return np.where(after[:, None] == after, on_usual_side, 0)


def _search(counts: RelationCounts, cost: _Cost, usual_order: Ints, usual_sides: Bools) -> Ordering:
    """Return the best of many local searches.

    One starts from the usual grammar, which has `usual_order` and `usual_sides` in the form that
    `_Cost` takes. The others start from random grammars.
    """
    count = len(usual_order)
    if not count:
        return Ordering({OTHERS: 1.0})
    # A tiny cost for each departure from the usual grammar settles ties. Counts are whole numbers,
    # and all the tiny costs sum to less than 1. As powers of 2, they are added without rounding.
    tiny = 2.0 ** -(2 * count**2).bit_length()
    ranks = usual_order.argsort()
    unusual_pair = tiny * (ranks[:, None] > ranks)
    unusual_side = tiny * (usual_sides[:, None] != [False, True])
    cost = _Cost(cost.nearer + unusual_pair, cost.apart, cost.side + unusual_side)

    random = np.random.RandomState(_SEED)
    orders = np.vstack([usual_order, random.rand(_STARTS - 1, count).argsort(1)])
    is_after = np.vstack([usual_sides, random.rand(_STARTS - 1, count) < 0.5])
    cost.improve(orders, is_after)
    # A grammar's mirror image has equally short dependencies, and may be the more usual one.
    orders = np.vstack([orders, orders])
    is_after = np.vstack([is_after, ~is_after])
    best = cost.of(orders, is_after).argmin()

    distances = (orders[best].argsort() + 1) / (count + 1)
    positions = np.where(is_after[best], distances, -distances).round(4).tolist()
    # `OTHERS` is any relation that the trees lack. It is outermost, on the side of most dependents.
    unseen = 1.0 if 2 * counts.sides[is_after[best]].sum() >= counts.sides.sum() else -1.0
    return Ordering({OTHERS: unseen} | dict(zip(counts.relations, positions, strict=True)))


@compiled
def _count(
    sizes: Ints, roles: Ints, relation_of_role: Ints, count: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the four arrays of `RelationCounts`, for `count` relations.

    The nodes are in preorder, and `sizes` counts the nodes of each one's subtree. `roles` gives a
    dependent's index into `relation_of_role`, and is negative for a head.
    """
    sides = np.zeros((count, 2), np.int64)
    nearer = np.zeros((count, count, 2), np.int64)
    sibling_words = np.zeros((count, count), np.int64)
    inner_words = np.zeros((count, count), np.int64)
    words_before = np.zeros(len(sizes) + 1, np.int64)
    for node in range(len(sizes)):
        words_before[node + 1] = words_before[node] + (sizes[node] == 1)
    # By relation, these count a phrase's dependents so far, their words, and those dependents that
    # are on the present side of the head.
    siblings = np.zeros(count, np.int64)
    words = np.zeros(count, np.int64)
    on_side = np.zeros(count, np.int64)
    for node in range(len(sizes)):
        if sizes[node] <= 2:  # a word or its tag
            continue
        siblings[:] = 0
        words[:] = 0
        on_side[:] = 0
        child, side = node + 1, 0
        while child < node + sizes[node]:
            if roles[child] < 0:  # the head
                side = 1
                on_side[:] = 0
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
