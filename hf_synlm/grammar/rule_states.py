"""A grammar's rules as the states that a chart parser moves through."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, compiled, inlined, offsets_of
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar

# A kernel's lists and tuples need integers of one width. To a type checker they are all plain.
int32, int64 = cast(Callable[[Any], int], np.int32), cast(Callable[[Any], int], np.int64)


class SparseRows(NamedTuple):
    """A sparse matrix: row i has `columns` and `values` from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Ints
    columns: Ints
    values: Floats


class RuleStates(NamedTuple):
    """The rules as a trie. A state is a left side and a prefix of a right side. Words follow the nonterminals."""

    starts: SparseRows  # symbol → the states that it begins, with the probability of their rules
    edges: SparseRows  # state → the states one symbol on, with the probability of their rules
    before: Ints  # the state one symbol back, or ~left
    last_symbol: Ints
    left: Ints
    finish: Floats  # the probability of the rule that ends in each state


class EarleyTables(NamedTuple):
    """What the Earley parser needs: the states of the rules that are not unary, and chains summed beforehand."""

    corners: SparseRows  # nonterminal → the left corners it predicts, with the chains' probability
    above_word: SparseRows  # word → the nonterminals that can begin with it
    unary_parents: (
        SparseRows  # nonterminal → those that rewrite to it alone, with the chains' probability
    )
    starts: SparseRows
    edges: SparseRows
    last_symbol: Ints
    left: Ints
    finish: Floats


@inlined
def times(first: float, second: float, in_logs: bool) -> float:
    return first + second if in_logs else first * second


@inlined
def plus(first: float, second: float, in_logs: bool) -> float:
    return np.logaddexp(first, second) if in_logs else first + second


@partial(compiled, inline="always")  # its result is an array, whose references must be counted
def columns_of(rows: SparseRows, index: int) -> Ints:
    return rows.columns[rows.offsets[index] : rows.offsets[index + 1]]


def sparse_rows(rows: Ints, columns: Ints, values: Floats, count: int) -> SparseRows:
    order = np.argsort(rows, kind="stable")
    return SparseRows(
        offsets_of(np.bincount(rows, minlength=count)),
        columns[order].astype(np.int64),
        values[order],
    )


def reachable_rules(grammar: Grammar) -> tuple[Ints, Sequences, Floats]:
    """The left sides, right sides and probabilities. Words are numbered after the nonterminals."""
    parents, right, probability, _ = grammar.arrays
    rules = np.flatnonzero(~np.isin(grammar.nonterminals, analyse(grammar).unreachable)[parents])
    right = right.take(rules)
    symbols = np.where(right.tokens < 0, len(grammar.nonterminals) + ~right.tokens, right.tokens)
    return parents[rules], Sequences(symbols, right.offsets), probability[rules]


def rule_states(parents: Ints, right: Sequences, probability: Floats, symbols: int) -> RuleStates:
    """The trie of these rules. Those of one symbol that begin alike share states, and copies are summed."""
    state_of: dict[tuple[int, int], int] = {}
    path, tokens, offsets = [], right.tokens.tolist(), right.offsets.tolist()
    for rule, parent in enumerate(parents.tolist()):
        state = ~parent
        for symbol in tokens[offsets[rule] : offsets[rule + 1]]:
            state = state_of.setdefault((state, symbol), len(state_of))
            path.append(state)
    before, last_symbol = np.array(list(state_of), np.int64).T.copy()
    visited, states, is_first = np.array(path), np.arange(len(before)), before < 0
    left = np.empty(len(states), np.int64)
    left[visited] = np.repeat(parents, right.lengths)
    mass = np.bincount(visited, np.repeat(probability, right.lengths)).astype(float)
    return RuleStates(
        sparse_rows(last_symbol[is_first], states[is_first], mass[is_first], symbols),
        sparse_rows(before[~is_first], states[~is_first], mass[~is_first], len(states)),
        before,
        last_symbol,
        left,
        np.bincount(visited[right.offsets[1:] - 1], probability, len(states)).astype(float),
    )
