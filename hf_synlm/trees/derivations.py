"""The probability of a derivation under a grammar."""

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.rule_states import reachable_rules, rule_states
from hf_synlm.trees.forest import Forest


def derivation_nats(grammar: Grammar, derivations: Forest) -> Floats:
    """The cost of each of the grammar's derivations, which still have their tags. Copies of a rule count as one."""
    labels = {name: index for index, name in enumerate(grammar.nonterminals)}
    words = {word: index for index, word in enumerate(grammar.words, len(labels))}
    renumbered = [
        *map(labels.__getitem__, derivations.labels),
        *map(words.__getitem__, derivations.words[::-1]),
    ]
    symbols, sizes, count = (
        np.array(renumbered)[derivations.symbols],
        derivations.sizes,
        len(labels) + len(words),
    )
    states = rule_states(*reachable_rules(grammar), count)
    keys = states.before * count + states.last_symbol
    by_key = np.argsort(keys)

    # All the nodes walk the trie of rules together, one child a step.
    nats, nodes = np.zeros(len(symbols)), np.flatnonzero(derivations.symbols >= 0)
    state, child = ~symbols[nodes], nodes + 1
    while len(nodes):
        state = by_key[keys[by_key].searchsorted(state * count + symbols[child])]
        child = child + sizes[child]
        goes_on = child < nodes + sizes[nodes]
        nats[nodes[~goes_on]] = -np.log(states.finish[state[~goes_on]])
        nodes, state, child = nodes[goes_on], state[goes_on], child[goes_on]
    return np.add.reduceat(nats, derivations.offsets[:-1])
