"""Sample trees from a grammar.

All trees come from one seeded stream of random numbers, which is used draw for draw as Kuribayashi
et al. (2024) used it. Each nonterminal takes one draw, in preorder, to choose its rule.

Trees are three arrays with an entry for each node, in preorder. `symbols` has a nonterminal's
index, where 0 is the start symbol, or a negative number for a word. `sizes` has the number of nodes
in the subtree, and `switches` has the `_RuleTable.switch` of the node's rule, or -1 for a word.
"""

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
# A batch has room for this many nodes for each draw. A word is a node, but takes no draw.
_NODES_PER_DRAW = 4
_MAX_NODES = 2**31 - 1  # the most that a 32-bit index can reach
# A rough figure, by which a corpus that would pass `_MAX_NODES` is refused before it is sampled.
_NODES_PER_WORD = 4
# With a limit on the length, sampling gives up after this many draws for abandoned derivations, and
# this many more for each tree that it has found.
_DRAWS_BEFORE_GIVING_UP = 10_000_000
_WASTED_DRAWS_A_TREE = 100_000


class _RuleTable(NamedTuple):
    """The rules, grouped by their left side.

    Attributes:
        first_rule: [nonterminals + 1] Where each left side's part of the next two arrays begins.
        rules: [rules] The rules' indices in the grammar.
        cumulative: [rules] Their cumulative probabilities, within each left side.
        right: The children of all rules, in the grammar's order. A word is a negative number.
        right_offsets: [rules + 1] Where each rule's children begin.
        switch: [rules] How a switch reorders each rule's children, as an index into
            `Grammar.patterns`, or -1 if none does.
    """

    first_rule: Ints
    rules: Ints
    cumulative: Floats
    right: Ints
    right_offsets: Ints
    switch: Ints


def sample_trees(
    grammar: Grammar, count: int, seed: int = 1, skip: int = 0, *, max_length: int | None = None
) -> Forest:
    """Sample derivations from a grammar, with their children in the order of the grammar's file.

    Args:
        grammar: The grammar.
        count: How many trees to return.
        seed: The seed of the stream of trees.
        skip: How many trees of that stream to pass over first.
        max_length: If this is given, the trees follow the grammar's distribution over sentences of
            at most this many words, including any that a switch later drops. The grammar's expected
            length may then be infinite. A derivation is abandoned as soon as it must be too long.

    Returns:
        The trees, with all their nodes. `Forest.simplified` gives them as the models see them.
    """
    if not 1 <= count <= limits.SENTENCES:
        raise InputError(
            f"the number of sentences must be from 1 to {limits.SENTENCES:,}, not {count}"
        )
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    analysis = analyse(grammar)
    # A fault is an infinite expected length. A limit on the length cures that, unless there is a
    # dead end, which is a reachable symbol that can never be rewritten to words alone.
    if analysis.fault and (max_length is None or analysis.dead_end):
        raise refusal(grammar)
    too_many = grammar.error(
        f"{count:,} sentences of this grammar would be over 500 million words; ask for fewer"
    )
    shortest_sentence = analysis.shortest[0]
    length = analysis.expected_length if max_length is None else shortest_sentence
    if _NODES_PER_WORD * count * length > _MAX_NODES:
        raise too_many
    growth, slack = _length_budget(grammar, max_length)
    table = _rule_table(grammar)

    random = np.random.RandomState(seed)
    draws: Floats = np.empty(0)
    parts = []
    done = wasted = nodes = skipped_switches = 0
    while done < skip + count:
        draws = np.concatenate([draws, random.random_sample(_DRAWS_AT_ONCE)])
        # A batch is either skipped or kept as a whole.
        wanted = (skip if done < skip else skip + count) - done
        # Draws that a batch leaves over go to the next, so the size of a batch changes no tree.
        symbols, sizes, switches, used, derived = _derive(
            table, draws, wanted, growth, slack, limits.SAMPLED_TREE_NODES
        )
        if derived < 0:
            cause = f"a sampled tree is past the limit of {limits.SAMPLED_TREE_NODES:,} nodes"
            raise grammar.error(f"{cause}; lower the weights of the recursive rules")
        if done >= skip:
            parts.append((symbols, sizes, switches))
            nodes += len(symbols)
            if nodes > _MAX_NODES:
                raise too_many
        else:  # `_mixture_draws` must pass over the skipped trees too
            skipped_switches += int(np.count_nonzero(switches >= 0))
        draws = draws[used:]
        done += derived
        wasted += used - int((symbols >= 0).sum())  # a finished tree took one draw for each phrase
        if done < skip + count and wasted > _DRAWS_BEFORE_GIVING_UP + _WASTED_DRAWS_A_TREE * done:
            found = f"{done:,} were found in {wasted:,} steps"
            raise grammar.error(
                f"almost no sentence has at most {max_length:,} words ({found}); raise --max-length"
            )

    symbols, sizes, switches = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    offsets = np.zeros(count + 1, np.int64)
    _fill_offsets(sizes, offsets)
    mixture_draws = None
    if any(switch.mixtures for switch in grammar.switches):
        mixture_draws = _mixture_draws(switches >= 0, seed, skipped_switches)
    trees = Forest(symbols, sizes, switches, offsets, grammar.nonterminals, grammar.words)
    return replace(trees, patterns=grammar.patterns, draws=mixture_draws)


def _mixture_draws(has_switch: Bools, seed: int, skip: int) -> Array:
    """Draw a number for each node that has a switch, after passing over `skip` such numbers.

    Where a switch's value is a mixture of orders, this number chooses the node's order. The numbers
    have a stream to themselves, so that adding a mixture to a grammar changes no tree.
    """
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
    by_left = np.split(probability[rules], first_rule[1:-1])
    cumulative = np.concatenate([np.cumsum(part) for part in by_left])
    return _RuleTable(first_rule, rules, cumulative, right.tokens, right.offsets, switch)


def _length_budget(grammar: Grammar, max_length: int | None) -> tuple[Floats, float]:
    """Return the growth of each rule, and the slack.

    A rule's growth is how many words it adds to the shortest way of finishing a derivation. The
    slack is how much growth one derivation may have in all.
    """
    left, right, _, _ = grammar.arrays
    if max_length is None:
        return np.zeros(len(left)), 0.0
    shortest = analyse(grammar).shortest  # the fewest words of each symbol; 0 is the start symbol
    if max_length < shortest[0]:
        raise grammar.error(
            f"no sentence has at most {max_length:,} words: the shortest has {shortest[0]:,.0f}"
        )
    # A word counts as 1. Its negative number is raised to 0 only to make the index valid.
    fewest_words = np.where(right.tokens < 0, 1, shortest[np.maximum(right.tokens, 0)])
    # An unreachable symbol's `shortest` may be infinite, and inf - inf would give a warning.
    growth = right.totals(fewest_words) - np.nan_to_num(shortest[left])
    return growth, float(min(max_length, _MAX_NODES) - shortest[0])


def _derive(
    table: _RuleTable, draws: Floats, wanted: int, growth: Floats, slack: float, node_limit: int
) -> tuple[Ints, Ints, Ints, int, int]:
    """Derive up to `wanted` whole trees, as far as the draws reach.

    Returns:
        The trees' symbols, sizes and switches, the number of draws used, and the number of trees.
        The last is -1 if a tree passed `node_limit`.
    """
    # Trees that outgrow this room wait for the next call, which has more draws and so more room.
    room = _NODES_PER_DRAW * len(draws)
    symbols = np.empty(room, np.int32)
    sizes = np.empty(room, np.int32)
    switches = np.empty(room, np.int8)
    stack = np.empty((3, len(draws) + 1), np.int64)  # three numbers for each open node
    nodes, used, trees = _fill_trees(
        table, draws, wanted, growth, slack, node_limit, stack, symbols, sizes, switches
    )
    return symbols[:nodes], sizes[:nodes], switches[:nodes], used, trees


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
    """Do the work of `_derive`, and return the numbers of nodes, draws and trees that are done."""
    first_rule, rules, cumulative, right, right_offsets, rule_switch = table
    # For each open node, the stack has its index and the part of `right` that is still to derive.
    open_node, next_child, end_child = stack[0], stack[1], stack[2]
    nodes = used = trees = 0
    while trees < wanted:
        # The totals move on only once this tree is finished, or abandoned as too long.
        node = nodes
        draw = used
        spare = slack
        depth = symbol = 0
        while True:
            if node - nodes >= node_limit:
                return 0, 0, -1
            if node == len(symbols):
                return nodes, used, trees
            symbols[node], sizes[node], switches[node] = symbol, 1, -1
            if symbol >= 0:
                if draw == len(draws):
                    return nodes, used, trees
                # Find the rule on which the draw falls, by binary search.
                low, high = first_rule[symbol], first_rule[symbol + 1] - 1
                while low < high:
                    middle = (low + high) // 2
                    if draws[draw] < cumulative[middle]:
                        high = middle
                    else:
                        low = middle + 1
                rule = rules[low]
                switches[node] = rule_switch[rule]
                open_node[depth] = node
                next_child[depth] = right_offsets[rule]
                end_child[depth] = right_offsets[rule + 1]
                draw += 1
                depth += 1
                spare -= growth[rule]
                if spare < 0:
                    break
            node += 1
            while depth and next_child[depth - 1] == end_child[depth - 1]:
                depth -= 1
                sizes[open_node[depth]] = node - open_node[depth]
            if not depth:
                break
            symbol = right[next_child[depth - 1]]
            next_child[depth - 1] += 1
        used = draw
        if spare >= 0:
            nodes = node
            trees += 1
    return nodes, used, trees


@in_place
def _fill_offsets(sizes: Ints, offsets: Ints) -> None:
    """Find where each tree begins, from the sizes of the roots."""
    for tree in range(len(offsets) - 1):
        offsets[tree + 1] = offsets[tree] + sizes[offsets[tree]]
