"""A grammar's expected length, entropy, spectral radius and useless symbols, computed exactly.

Most of these follow from the expectation matrix. Its entry (A, B) is the expected number of B's
among the children of an A. Sentences have a finite expected length only if the spectral radius of
that matrix is under 1.
"""

import heapq
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, some

# Rounding cannot tell a radius this close to 1 from 1 itself.
_CRITICAL_RADIUS = 1 - 1e-9
# Up to this many symbols, dense matrices take less time than importing the sparse ones.
_FEW_SYMBOLS = 128
# A cap on the length of a shortest string, which can double with each symbol of a chain.
_LONGEST = 2.0**40


@dataclass(frozen=True, eq=False)
class Analysis:
    """The exact properties of a grammar.

    Attributes:
        expected_length: The mean number of words in a sentence, or infinity if there is a `fault`.
        entropy_bits: The entropy of a sentence's derivation, or infinity if there is a `fault`.
        spectral_radius: The largest absolute eigenvalue of the expectation matrix.
        unreachable: The nonterminals that no derivation from the start symbol uses.
        unproductive: The nonterminals that can never be rewritten to words alone.
        shortest: [nonterminals] The fewest words that each nonterminal can derive.
        fault: Why the expected length is infinite, or None if it is finite.
        dead_end: Whether some reachable symbol is unproductive.
    """

    expected_length: float
    entropy_bits: float
    spectral_radius: float
    unreachable: tuple[str, ...]
    unproductive: tuple[str, ...]
    shortest: Floats
    fault: str | None
    dead_end: bool


@lru_cache(maxsize=8)
def analyse(grammar: Grammar) -> Analysis:
    """Compute the exact properties of `grammar`. A faulty grammar is described, not refused."""
    # Each has an entry for each rule. `right.tokens` has all the right sides, end to end.
    left, right, probability, _ = grammar.arrays
    names = np.array(grammar.nonterminals, dtype=object)
    rule_of = np.repeat(np.arange(len(left)), right.lengths)  # for each symbol on a right side
    is_word = right.tokens < 0  # words have negative ids, and nonterminals the others
    # These three have an entry for each nonterminal on a right side.
    children = right.tokens[~is_word]
    rule_of_child = rule_of[~is_word]
    parents = left[rule_of_child]
    reachable = _reachable(parents, children, len(names))
    shortest = _shortest(grammar, rule_of_child, children)

    # The expectation matrix has rows for the reachable symbols only.
    row_of = np.cumsum(reachable) - 1
    kept = reachable[parents]
    # By row, these are the radius of a symbol's own recursion, and its expected count in a tree.
    radii, visits = _radii_and_visits(
        row_of[parents[kept]], row_of[children[kept]], probability[rule_of_child[kept]]
    )

    fault = None
    stuck = np.flatnonzero(reachable & np.isinf(shortest))
    without_rules = stuck[~np.isin(stuck, left)]
    if len(without_rules):
        fault = f"no rule rewrites {some(names[without_rules])}"
    elif len(stuck):
        fault = (
            f"the expected length of {some(names[stuck])} is infinite: "
            "no derivation from there ends in words"
        )
    elif visits is None:
        fault = (
            f"the expected length of {names[reachable][radii.argmax()]} is infinite "
            f"(spectral radius {radii.max():.4f}, which must be under 1); lower the weights of "
            "its recursive rules, or draw short sentences with `sample --max-length`"
        )

    length = entropy = float("inf")
    if fault is None and visits is not None:
        # [rules] A rule is used as often as its left side is visited, times its probability.
        expected_uses = np.where(reachable, visits[row_of], 0)[left] * probability
        length = float(expected_uses[rule_of[is_word]].sum())
        rule_bits = -np.log2(_with_repeats_summed(grammar))
        entropy = float(expected_uses @ rule_bits) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return Analysis(
        expected_length=length,
        entropy_bits=entropy,
        spectral_radius=float(radii.max()),
        unreachable=tuple(names[~reachable]),
        unproductive=tuple(names[np.isinf(shortest)]),
        shortest=shortest,
        fault=fault,
        dead_end=len(stuck) > 0,
    )


def require_finite(grammar: Grammar) -> None:
    """Raise an `InputError` unless the sentences of `grammar` have a finite expected length."""
    if analyse(grammar).fault:
        raise refusal(grammar)


def refusal(grammar: Grammar, *remarks: str) -> InputError:
    """Return the error for a `grammar` of infinite expected length, with `remarks` at its end.

    If a reachable symbol has no rules, the error names the line where it is first used.
    """
    analysis = analyse(grammar)
    with_rules = {rule.left for rule in grammar.rules}
    undefined = set(analysis.unproductive) - set(analysis.unreachable) - with_rules
    line = next((rule.line for rule in grammar.rules if not undefined.isdisjoint(rule.right)), None)
    return grammar.error("; ".join([str(analysis.fault), *remarks]), line)


def _with_repeats_summed(grammar: Grammar) -> Floats:
    """Return each rule's probability, summed over identical rules, which give the same tree."""
    first_copy: dict[object, int] = {}
    copies = [
        first_copy.setdefault((rule.left, rule.right), index)
        for index, rule in enumerate(grammar.rules)
    ]
    return np.bincount(copies, grammar.arrays.probability).astype(float)[copies]


def _reachable(parents: Ints, children: Ints, count: int) -> Bools:
    """Return which of `count` symbols the start symbol, number 0, leads to."""
    below: list[list[int]] = [[] for _ in range(count)]
    for parent, child in zip(parents.tolist(), children.tolist(), strict=True):
        below[parent].append(child)
    reachable = np.zeros(count, bool)
    pending = [0]
    while pending:
        symbol = pending.pop()
        if not reachable[symbol]:
            reachable[symbol] = True
            pending += below[symbol]
    return reachable


def _shortest(grammar: Grammar, rules: Ints, children: Ints) -> Floats:
    """Return the fewest words that each nonterminal derives, or infinity if it derives none.

    This is Knuth's (1977) form of Dijkstra's algorithm. A rule is ready once the lengths of all its
    children are known, and the shortest ready rule settles the length of its left side. The rule
    `rules[i]` has the nonterminal `children[i]` on its right side.
    """
    left, right, _, _ = grammar.arrays
    shortest = np.full(len(grammar.nonterminals), np.inf)
    users: list[list[int]] = [[] for _ in shortest]
    for rule, child in zip(rules.tolist(), children.tolist(), strict=True):
        users[child].append(rule)
    open_children = np.bincount(rules, minlength=len(left))
    # For each rule, these count the children of unknown length, and the words of the others.
    missing = open_children.tolist()
    words = (right.lengths - open_children).tolist()
    lefts = left.tolist()
    lexical_rules = np.flatnonzero(open_children == 0).tolist()
    # This is a heap of each ready rule's length and left side. A sorted list is a valid heap.
    ready = sorted({(words[rule], lefts[rule]) for rule in lexical_rules})
    while ready:
        length, symbol = heapq.heappop(ready)
        if shortest[symbol] == np.inf:
            shortest[symbol] = length
            for rule in users[symbol]:
                words[rule] += length
                missing[rule] -= 1
                if not missing[rule]:
                    heapq.heappush(ready, (min(words[rule], _LONGEST), lefts[rule]))
    return shortest


def _radii_and_visits(
    parents: Ints, children: Ints, probability: Floats
) -> tuple[Floats, Floats | None]:
    """Analyse the expectation matrix, which has `probability` at (`parents`, `children`).

    The radius of each strongly connected component is found on its own, because the repeated
    eigenvalues of the whole matrix are ill-conditioned.

    Returns:
        [symbols] The spectral radius of each symbol's component, and [symbols] how often each
        symbol is expected in a tree. The second is None if it would be infinite.
    """
    size = int(children.max(initial=0)) + 1  # each symbol but the start symbol is some child
    if size <= _FEW_SYMBOLS:
        return _with_dense_matrix(parents, children, probability, size)
    return _with_sparse_matrix(parents, children, probability, size)


def _with_dense_matrix(
    parents: Ints, children: Ints, probability: Floats, size: int
) -> tuple[Floats, Floats | None]:
    matrix = np.zeros((size, size))
    np.add.at(matrix, (parents, children), probability)
    # Repeated squaring finds which symbols lead to which.
    linked = (np.eye(size) + matrix) > 0
    for _ in range(size.bit_length()):
        linked = linked @ linked
    component = (linked & linked.T).argmax(axis=1)  # each is labelled by its first symbol

    radii = matrix.diagonal().copy()
    for members in _components_of_several(component):
        radii[members] = _radius(matrix[members][:, members])
    if radii.max() >= _CRITICAL_RADIUS:
        return radii, None
    # A symbol is visited as the start symbol or as a child: visits = start + matrix.T @ visits.
    return radii, np.linalg.solve(np.eye(size) - matrix.T, np.eye(size)[0])


def _with_sparse_matrix(
    parents: Ints, children: Ints, probability: Floats, size: int
) -> tuple[Floats, Floats | None]:
    from hf_synlm.grammar import sparse_algebra

    matrix = sparse_algebra.matrix_of(parents, children, probability, size)
    radii = matrix.diagonal().copy()
    for members in _components_of_several(sparse_algebra.strong_components(matrix)):
        block = matrix[members][:, members]
        is_large = len(members) > _FEW_SYMBOLS
        radii[members] = sparse_algebra.perron_root(block) if is_large else _radius(block.toarray())
    if radii.max() >= _CRITICAL_RADIUS:
        return radii, None
    return radii, sparse_algebra.expected_visits(matrix)


def _components_of_several(component: Ints) -> list[Ints]:
    """Given each symbol's component, return the symbols of each component with more than one."""
    labels = np.flatnonzero(np.bincount(component) > 1)
    return [np.flatnonzero(component == label) for label in labels]


def _radius(matrix: Floats) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())
