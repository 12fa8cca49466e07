"""Sampling trees from one seeded stream, draw for draw as the word-order paper's authors did."""

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, grown, offsets_of
from hf_synlm.grammar.analysis import analyse, require_finite
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError
from hf_synlm.trees.forest import Forest

_DRAWS_AT_ONCE = 1 << 18
_MOST_NODES = 2**31 - 1


def sample_trees(grammar: Grammar, count: int, seed: int = 1, skip: int = 0) -> Forest:
    """Derivations `skip` to `skip + count` of the seed's stream, in the grammar's written order."""
    if not 1 <= count <= limits.SENTENCES:
        raise InputError(f"the number of sentences must be from 1 to {limits.SENTENCES:,}, not {count}")
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    require_finite(grammar)
    if 4 * count * analyse(grammar).expected_length > _MOST_NODES:
        raise grammar.error(f"{count:,} sentences of this grammar would be over 500 million words; ask for fewer")
    left, right, probability, switch = grammar.arrays
    rules = np.argsort(left, kind="stable")
    first_rule = offsets_of(np.bincount(left, minlength=len(grammar.nonterminals)))
    cumulative = np.concatenate([np.cumsum(part) for part in np.split(probability[rules], first_rule[1:-1])])

    random = np.random.RandomState(seed)
    draws: Floats = np.empty(0)
    parts = []
    done = 0
    while done < skip + count:
        draws = np.concatenate([draws, random.random_sample(_DRAWS_AT_ONCE)])
        wanted = (skip if done < skip else skip + count) - done
        symbols, sizes, switches, used, trees = _derive(
            draws, wanted, first_rule, rules, cumulative, right.tokens, right.offsets, switch, limits.SAMPLED_TREE_NODES
        )
        if trees < 0:
            cause = f"a sampled tree is past the limit of {limits.SAMPLED_TREE_NODES:,} nodes"
            raise grammar.error(f"{cause}; lower the weights of the recursive rules")
        if done >= skip:
            parts.append((symbols, sizes, switches))
        draws, done = draws[used:], done + trees
    symbols, sizes, switches = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Forest(symbols, sizes, switches, _tree_offsets(sizes, count), grammar.nonterminals, grammar.words)


@compiled
def _derive(
    draws: Floats,
    wanted: int,
    first_rule: Ints,
    rules: Ints,
    cumulative: Floats,
    right: Ints,
    right_offsets: Ints,
    rule_switch: Ints,
    node_limit: int,
) -> tuple[Ints, Ints, Ints, int, int]:
    """As many whole trees as the draws allow, with the number of draws and of trees; -1 trees past the limit."""
    symbols, sizes, switches = np.empty(1024, np.int32), np.empty(1024, np.int32), np.empty(1024, np.int8)
    open_node, next_child, last_child = np.empty((3, len(draws) + 1), np.int64)
    nodes = used = trees = 0
    while trees < wanted:
        node, draw, depth, symbol = nodes, used, 0, 0
        while True:
            if node - nodes >= node_limit:
                return symbols[:0], sizes[:0], switches[:0], 0, -1
            if node == len(symbols):
                symbols, sizes, switches = grown(symbols, 2 * node), grown(sizes, 2 * node), grown(switches, 2 * node)
            symbols[node], sizes[node], switches[node] = symbol, 1, -1
            if symbol >= 0:
                if draw == len(draws):
                    return symbols[:nodes], sizes[:nodes], switches[:nodes], used, trees
                low, high = first_rule[symbol], first_rule[symbol + 1] - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (low, middle) if draws[draw] < cumulative[middle] else (middle + 1, high)
                rule = rules[low]
                switches[node] = rule_switch[rule]
                open_node[depth], next_child[depth] = node, right_offsets[rule]
                last_child[depth] = right_offsets[rule + 1]
                draw, depth = draw + 1, depth + 1
            node += 1
            while depth and next_child[depth - 1] == last_child[depth - 1]:
                depth -= 1
                sizes[open_node[depth]] = node - open_node[depth]
            if not depth:
                break
            symbol = right[next_child[depth - 1]]
            next_child[depth - 1] += 1
        nodes, used, trees = node, draw, trees + 1
    return symbols[:nodes], sizes[:nodes], switches[:nodes], used, trees


@compiled
def _tree_offsets(sizes: Ints, count: int) -> Ints:
    offsets = np.zeros(count + 1, np.int64)
    for tree in range(count):
        offsets[tree + 1] = offsets[tree] + sizes[offsets[tree]]
    return offsets
