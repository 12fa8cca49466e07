"""Sampling trees from one seeded stream, draw for draw as the word-order paper's authors did."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Array, Bools, Floats, Ints, in_place, offsets_of
from hf_synlm.grammar.analysis import analyse, refusal
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest

_DRAWS_AT_ONCE = 1 << 18
_NODES_PER_DRAW = 4
_MAX_NODES = 2**31 - 1
_DRAWS_BEFORE_GIVING_UP, _WASTED_DRAWS_A_TREE = 10_000_000, 100_000


class _RuleTable(NamedTuple):
    """Nonterminal i has the rules `rules[first_rule[i]:first_rule[i + 1]]`, with these cumulative probabilities."""

    first_rule: Ints
    rules: Ints
    cumulative: Floats
    right: Ints
    right_offsets: Ints
    switch: Ints


def sample_trees(
    grammar: Grammar, count: int, seed: int = 1, skip: int = 0, *, max_length: int | None = None
) -> Forest:
    """Derivations `skip` to `skip + count` of the seed's stream, in the grammar's written order.

    With `max_length` they follow the grammar's distribution over sentences of at most that many words, counted before
    any is dropped, and the expected length may be infinite. A derivation is abandoned as soon as it cannot end in time.
    """
    if not 1 <= count <= limits.SENTENCES:
        raise InputError(
            f"the number of sentences must be from 1 to {limits.SENTENCES:,}, not {count}"
        )
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    analysis = analyse(grammar)
    if analysis.fault and (max_length is None or analysis.dead_end):
        raise refusal(grammar)
    too_many = grammar.error(
        f"{count:,} sentences of this grammar would be over 500 million words; ask for fewer"
    )
    if (
        4 * count * (analysis.expected_length if max_length is None else analysis.shortest[0])
        > _MAX_NODES
    ):
        raise too_many
    growth, slack = _length_budget(grammar, max_length)
    table = _rule_table(grammar)

    random = np.random.RandomState(seed)
    draws: Floats = np.empty(0)
    parts = []
    done = wasted = nodes = skipped_switches = 0
    while done < skip + count:
        draws = np.concatenate([draws, random.random_sample(_DRAWS_AT_ONCE)])
        wanted = (skip if done < skip else skip + count) - done
        symbols, sizes, switches, used, derived = _derive(
            table, draws, wanted, growth, slack, limits.SAMPLED_TREE_NODES
        )
        if derived < 0:
            cause = f"a sampled tree is past the limit of {limits.SAMPLED_TREE_NODES:,} nodes"
            raise grammar.error(f"{cause}; lower the weights of the recursive rules")
        if done >= skip:
            parts.append((symbols, sizes, switches))
            if (nodes := nodes + len(symbols)) > _MAX_NODES:
                raise too_many
        else:
            skipped_switches += int(np.count_nonzero(switches >= 0))
        draws, done, wasted = (
            draws[used:],
            done + derived,
            wasted + used - int((symbols >= 0).sum()),
        )
        if done < skip + count and wasted > _DRAWS_BEFORE_GIVING_UP + _WASTED_DRAWS_A_TREE * done:
            found = f"{done:,} were found in {wasted:,} steps"
            raise grammar.error(
                f"almost no sentence has at most {max_length:,} words ({found}); raise --max-length"
            )
    symbols, sizes, switches = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    offsets = np.zeros(count + 1, np.int64)
    _fill_offsets(sizes, offsets)
    trees = Forest(symbols, sizes, switches, offsets, grammar.nonterminals, grammar.words)
    has_mixtures = any(switch.mixtures for switch in grammar.switches)
    mixture_draws = (
        _mixture_draws(switches >= 0, seed, int(skipped_switches)) if has_mixtures else None
    )
    return replace(trees, patterns=grammar.patterns, draws=mixture_draws)


def _mixture_draws(has_switch: Bools, seed: int, skip: int) -> Array:
    """A draw for each node with a switch. They have a stream to themselves, so that mixtures change no tree."""
    random = np.random.RandomState([seed, 1])
    for first in range(0, skip, _DRAWS_AT_ONCE):
        random.random_sample(min(_DRAWS_AT_ONCE, skip - first))
    draws = np.zeros(len(has_switch), np.float32)
    draws[has_switch] = random.random_sample(np.count_nonzero(has_switch))
    return draws


def _rule_table(grammar: Grammar) -> _RuleTable:
    left, right, probability, switch = grammar.arrays
    rules = np.argsort(left, kind="stable")
    first_rule = offsets_of(np.bincount(left, minlength=len(grammar.nonterminals)))
    cumulative = np.concatenate(
        [np.cumsum(part) for part in np.split(probability[rules], first_rule[1:-1])]
    )
    return _RuleTable(first_rule, rules, cumulative, right.tokens, right.offsets, switch)


def _length_budget(grammar: Grammar, max_length: int | None) -> tuple[Floats, float]:
    """How many words each rule adds to the shortest way of ending a derivation, and how many may be added in all."""
    left, right, _, _ = grammar.arrays
    if max_length is None:
        return np.zeros(len(left)), 0.0
    shortest = analyse(grammar).shortest
    if max_length < shortest[0]:
        raise grammar.error(
            f"no sentence has at most {max_length:,} words: the shortest has {shortest[0]:,.0f}"
        )
    lengths = right.totals(np.where(right.tokens < 0, 1, shortest[np.maximum(right.tokens, 0)]))
    return lengths - np.nan_to_num(shortest[left]), float(min(max_length, _MAX_NODES) - shortest[0])


def _derive(
    table: _RuleTable, draws: Floats, wanted: int, growth: Floats, slack: float, node_limit: int
) -> tuple[Ints, Ints, Ints, int, int]:
    """As many whole trees as the draws allow, with the number of draws and of trees; -1 trees past the limit."""
    # Trees that outgrow this room wait for the next call, which has more draws and so more room.
    room = _NODES_PER_DRAW * len(draws)
    arrays = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int8)
    stack = np.empty((3, len(draws) + 1), np.int64)
    nodes, used, trees = _fill_trees(
        table, draws, wanted, growth, slack, node_limit, stack, *arrays
    )
    return arrays[0][:nodes], arrays[1][:nodes], arrays[2][:nodes], used, trees


@in_place
def _fill_trees(
    table: _RuleTable,
    draws: Floats,
    wanted: int,
    growth: Floats,
    slack: float,
    node_limit: int,
    stack: Ints,
    symbols: Ints,
    sizes: Ints,
    switches: Ints,
) -> tuple[int, int, int]:
    first_rule, rules, cumulative, right, right_offsets, rule_switch = table
    open_node, next_child, last_child = stack[0], stack[1], stack[2]
    nodes = used = trees = 0
    while trees < wanted:
        node, draw, depth, symbol, spare = nodes, used, 0, 0, slack
        while True:
            if node - nodes >= node_limit:
                return 0, 0, -1
            if node == len(symbols):
                return nodes, used, trees
            symbols[node], sizes[node], switches[node] = symbol, 1, -1
            if symbol >= 0:
                if draw == len(draws):
                    return nodes, used, trees
                low, high = first_rule[symbol], first_rule[symbol + 1] - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (
                        (low, middle) if draws[draw] < cumulative[middle] else (middle + 1, high)
                    )
                rule = rules[low]
                switches[node] = rule_switch[rule]
                open_node[depth], next_child[depth] = node, right_offsets[rule]
                last_child[depth] = right_offsets[rule + 1]
                draw, depth, spare = draw + 1, depth + 1, spare - growth[rule]
                if spare < 0:
                    break
            node += 1
            while depth and next_child[depth - 1] == last_child[depth - 1]:
                depth -= 1
                sizes[open_node[depth]] = node - open_node[depth]
            if not depth:
                break
            symbol = right[next_child[depth - 1]]
            next_child[depth - 1] += 1
        used = draw
        if spare >= 0:
            nodes, trees = node, trees + 1
    return nodes, used, trees


@in_place
def _fill_offsets(sizes: Ints, offsets: Ints) -> None:
    for tree in range(len(offsets) - 1):
        offsets[tree + 1] = offsets[tree] + sizes[offsets[tree]]
