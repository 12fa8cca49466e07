"""A grammar's rules as the states that a chart parser moves through.

A state is a rule's left side with the children that have been read so far. So `S -> NP VP` and
`S -> NP VP PP` share the states `S -> NP` and `S -> NP VP`. A rule's left corner is its first
child. Here a symbol is a number. The nonterminals come first, and the words follow them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, compiled, inlined, offsets_of
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar

# A kernel's lists and tuples need integers of one width. The type checker sees plain integers.
int32 = cast(Callable[[Any], int], np.int32)
int64 = cast(Callable[[Any], int], np.int64)


class SparseRows(NamedTuple):
    """A sparse matrix in compressed rows, in a form that Numba kernels accept.

    The entries of row i are those of `columns` and `values` from `offsets[i]` to `offsets[i + 1]`.
    """

    offsets: Ints
    columns: Ints
    values: Floats


class RuleStates(NamedTuple):
    """The rules as a trie. A state is a left side together with the beginning of a right side.

    Attributes:
        starts: For each symbol, the states whose only child it is. An entry's value is the total
            probability of the rules that pass through that state.
        edges: For each state, the states that are one symbol longer, with values as in `starts`.
        before: [states] The state that is one symbol shorter, or if there is none, `~left`, which
            is negative and so cannot be taken for a state.
        last_symbol: [states] The last symbol of each state.
        left: [states] The left side of each state.
        finish: [states] The probability of the rule that ends in each state, or 0.
    """

    starts: SparseRows
    edges: SparseRows
    before: Ints
    last_symbol: Ints
    left: Ints
    finish: Floats


class EarleyTables(NamedTuple):
    """A grammar in the form that the Earley parser needs. `oracle.py` builds it.

    The fields from `starts` on are as in `RuleStates`. They leave out the rules that rewrite one
    nonterminal as another, which `unary_parents` covers.

    Attributes:
        corners: For each nonterminal, itself and its left corners at any depth, each with the
            total probability of the chains of rules that lead there.
        above_word: For each word, counted from 0, the nonterminals that can begin with it. Only the
            columns are used.
        unary_parents: For each nonterminal, itself and those that derive it by unary rules alone,
            each with the total probability of those chains.
    """

    corners: SparseRows
    above_word: SparseRows
    unary_parents: SparseRows
    starts: SparseRows
    edges: SparseRows
    last_symbol: Ints
    left: Ints
    finish: Floats


@inlined
def times(first: float, second: float, in_logs: bool) -> float:
    """Multiply the probabilities `first` and `second`, which are logarithms if `in_logs`."""
    return first + second if in_logs else first * second


@inlined
def plus(first: float, second: float, in_logs: bool) -> float:
    """Add the probabilities `first` and `second`, which are logarithms if `in_logs`."""
    return np.logaddexp(first, second) if in_logs else first + second


# `inlined` turns off Numba's reference counting, which a function that returns an array needs.
@partial(compiled, inline="always")
def columns_of(rows: SparseRows, index: int) -> Ints:
    """Return the columns that have an entry in row `index` of `rows`."""
    return rows.columns[rows.offsets[index] : rows.offsets[index + 1]]


def sparse_rows(rows: Ints, columns: Ints, values: Floats, count: int) -> SparseRows:
    """Build a matrix of `count` rows, whose entries are `values` at (`rows`, `columns`)."""
    order = np.argsort(rows, kind="stable")
    return SparseRows(
        offsets_of(np.bincount(rows, minlength=count)),
        columns[order].astype(np.int64),
        values[order],
    )


def reachable_rules(grammar: Grammar) -> tuple[Ints, Sequences, Floats]:
    """Return the left sides, right sides and probabilities of the reachable rules of `grammar`."""
    parents, right, probability, _switch_patterns = grammar.arrays
    is_reachable = ~np.isin(grammar.nonterminals, analyse(grammar).unreachable)
    rules = np.flatnonzero(is_reachable[parents])
    right = right.take(rules)
    # The grammar writes word i as ~i. Here the words follow the nonterminals.
    symbols = np.where(right.tokens < 0, len(grammar.nonterminals) + ~right.tokens, right.tokens)
    return parents[rules], Sequences(symbols, right.offsets), probability[rules]


def rule_states(parents: Ints, right: Sequences, probability: Floats, symbols: int) -> RuleStates:
    """Build the trie of some rules.

    Rules with the same left side share states as far as they begin alike. Identical rules count as
    one, with the sum of their probabilities.

    Args:
        parents: [rules] Each rule's left side.
        right: Each rule's right side.
        probability: [rules] Each rule's probability.
        symbols: The number of nonterminals and words together.
    """
    state_of: dict[tuple[int, int], int] = {}
    path = []  # the state after each symbol of each rule
    tokens, offsets = right.tokens.tolist(), right.offsets.tolist()
    for rule, parent in enumerate(parents.tolist()):
        state = ~parent
        for symbol in tokens[offsets[rule] : offsets[rule + 1]]:
            state = state_of.setdefault((state, symbol), len(state_of))
            path.append(state)
    # The keys are in the order of their states' numbers. The copy makes each array contiguous.
    before, last_symbol = np.array(list(state_of), np.int64).T.copy()
    visited = np.array(path)
    states = np.arange(len(before))
    is_first = before < 0
    left = np.empty(len(states), np.int64)
    left[visited] = np.repeat(parents, right.lengths)
    # This is the total probability of the rules that pass through each state.
    mass = np.bincount(visited, np.repeat(probability, right.lengths)).astype(float)
    final_states = visited[right.offsets[1:] - 1]
    return RuleStates(
        starts=sparse_rows(last_symbol[is_first], states[is_first], mass[is_first], symbols),
        edges=sparse_rows(before[~is_first], states[~is_first], mass[~is_first], len(states)),
        before=before,
        last_symbol=last_symbol,
        left=left,
        finish=np.bincount(final_states, probability, len(states)).astype(float),
    )
