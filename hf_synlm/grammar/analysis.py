"""A grammar's expected length, entropy, spectral radius and useless symbols, all computed exactly."""

import heapq
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, some

# Rounding cannot tell a radius this close to 1 from 1 itself.
_CRITICAL_RADIUS = 1 - 1e-9
# Up to this many symbols, dense matrices take less time than importing the sparse ones.
_FEW_SYMBOLS = 128
_LONGEST = 2.0**40


@dataclass(frozen=True, eq=False)
class Analysis:
    """The exact properties of a grammar.

    `entropy_bits` is the entropy of a sentence's derivation. `shortest` is each nonterminal's fewest words. `fault`
    says why the expected length is infinite, if it is. `dead_end` says that a reachable symbol never becomes words.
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
    left, right, probability, _ = grammar.arrays
    names = np.array(grammar.nonterminals, dtype=object)
    rule_of = np.repeat(np.arange(len(left)), right.lengths)
    is_word = right.tokens < 0
    rules, children = rule_of[~is_word], right.tokens[~is_word]
    reachable, shortest = (
        _reachable(left[rules], children, len(names)),
        _shortest(grammar, rules, children),
    )
    live, place = reachable[left[rules]], np.cumsum(reachable) - 1
    radii, visits = _radii_and_visits(
        place[left[rules[live]]], place[children[live]], probability[rules[live]]
    )

    fault = None
    if len(stuck := np.flatnonzero(reachable & np.isinf(shortest))):
        without_rules = stuck[~np.isin(stuck, left)]
        fault = (
            f"no rule rewrites {some(names[without_rules])}"
            if len(without_rules)
            else f"the expected length of {some(names[stuck])} is infinite: no derivation of theirs ends in words"
        )
    elif visits is None:
        fault = (
            f"the expected length of {names[reachable][radii.argmax()]} is infinite (spectral radius "
            f"{radii.max():.4f}, which must be under 1); lower the weights of its recursive rules, or draw short "
            "sentences with `sample --max-length`"
        )
    length = entropy = float("inf")
    if fault is None and visits is not None:
        uses = np.where(reachable, visits[place], 0)[left] * probability
        length = float(uses[rule_of[is_word]].sum())
        entropy = float(uses @ -np.log2(_with_repeats_summed(grammar))) + 0.0
    useless = tuple(names[~reachable]), tuple(names[np.isinf(shortest)])
    return Analysis(length, entropy, float(radii.max()), *useless, shortest, fault, len(stuck) > 0)


def require_finite(grammar: Grammar) -> None:
    if analyse(grammar).fault:
        raise refusal(grammar)


def refusal(grammar: Grammar, *remarks: str) -> InputError:
    """The error for a grammar of infinite expected length, at the first use of a symbol without rules, if any."""
    analysis = analyse(grammar)
    undefined = (
        set(analysis.unproductive)
        - set(analysis.unreachable)
        - {rule.left for rule in grammar.rules}
    )
    line = next((rule.line for rule in grammar.rules if not undefined.isdisjoint(rule.right)), None)
    return grammar.error("; ".join([str(analysis.fault), *remarks]), line)


def _with_repeats_summed(grammar: Grammar) -> Floats:
    """Each rule's probability plus that of its copies, since they all give the same tree."""
    first_copy: dict[object, int] = {}
    copies = [
        first_copy.setdefault((rule.left, rule.right), index)
        for index, rule in enumerate(grammar.rules)
    ]
    return np.bincount(copies, grammar.arrays.probability).astype(float)[copies]


def _reachable(parents: Ints, children: Ints, count: int) -> Bools:
    below: list[list[int]] = [[] for _ in range(count)]
    for parent, child in zip(parents.tolist(), children.tolist(), strict=True):
        below[parent].append(child)
    reachable, pending = np.zeros(count, bool), [0]
    while pending:
        if not reachable[symbol := pending.pop()]:
            reachable[symbol] = True
            pending += below[symbol]
    return reachable


def _shortest(grammar: Grammar, rules: Ints, children: Ints) -> Floats:
    """Knuth's (1977) form of Dijkstra's algorithm. Rule `rules[i]` has the nonterminal `children[i]`."""
    left, right, _, _ = grammar.arrays
    shortest = np.full(len(grammar.nonterminals), np.inf)
    users: list[list[int]] = [[] for _ in shortest]
    for rule, child in zip(rules.tolist(), children.tolist(), strict=True):
        users[child].append(rule)
    open_children = np.bincount(rules, minlength=len(left))
    missing, words, lefts = (
        open_children.tolist(),
        (right.lengths - open_children).tolist(),
        left.tolist(),
    )
    ready = sorted(
        {(words[rule], lefts[rule]) for rule in np.flatnonzero(open_children == 0).tolist()}
    )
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
    """The spectral radius of each reachable symbol's strong component, and its expected count if all are finite.

    Each component is solved alone: repeated eigenvalues of the whole matrix are ill-conditioned.
    """
    size = int(children.max(initial=0)) + 1
    if size <= _FEW_SYMBOLS:
        matrix: Any = np.zeros((size, size))
        np.add.at(matrix, (parents, children), probability)
        linked = np.eye(size) + matrix > 0
        for _ in range(size.bit_length()):
            linked = linked @ linked
        component = (linked & linked.T).argmax(axis=1)
    else:
        from hf_synlm.grammar import sparse_algebra

        matrix = sparse_algebra.matrix_of(parents, children, probability, size)
        component = sparse_algebra.strong_components(matrix)
    radii = matrix.diagonal().copy()
    for label in np.flatnonzero(np.bincount(component) > 1):
        members = np.flatnonzero(component == label)
        block = matrix[members][:, members]
        if len(members) > _FEW_SYMBOLS:
            radii[members] = sparse_algebra.perron_root(block)
        else:
            radii[members] = np.abs(
                np.linalg.eigvals(block if size <= _FEW_SYMBOLS else block.toarray())
            ).max()
    if radii.max() >= _CRITICAL_RADIUS:
        return radii, None
    if size > _FEW_SYMBOLS:
        return radii, sparse_algebra.expected_visits(matrix)
    return radii, np.linalg.solve(np.eye(size) - matrix.T, np.eye(size)[0])
