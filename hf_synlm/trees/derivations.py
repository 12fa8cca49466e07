"""The probability of a derivation under a grammar, as the product of its rules' probabilities."""

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.rule_states import reachable_rules, rule_states
from hf_synlm.trees.forest import Forest


def derivation_nats(grammar: Grammar, derivations: Forest) -> Floats:
    """Compute the negative log probability of some derivations.

    A rule that the grammar lists twice counts as one rule, with the sum of the two probabilities.

    Args:
        grammar: The grammar of their language.
        derivations: Trees just as the grammar derives them, with their part-of-speech tags.

    Returns:
        [trees] The cost of each, in nats.
    """
    labels = {name: index for index, name in enumerate(grammar.nonterminals)}
    words = {word: index for index, word in enumerate(grammar.words, len(labels))}
    # Give each node the grammar's number for its symbol. The trees write their word i as ~i, which
    # as an index counts from the end, so their words are listed in reverse.
    renumbered = [labels[label] for label in derivations.labels]
    renumbered += [words[word] for word in reversed(derivations.words)]
    symbols = np.array(renumbered)[derivations.symbols]
    sizes = derivations.sizes  # the number of nodes in each node's subtree
    symbol_count = len(labels) + len(words)
    states = rule_states(*reachable_rules(grammar), symbol_count)
    # The rules form a trie, whose states are a left side with the first few children of its rules.
    # A state is looked up by the state before it and its last symbol, as one number.
    keys = states.before * symbol_count + states.last_symbol
    by_key = np.argsort(keys)

    # All the nodes walk down the trie of rules together, by one child at each step.
    nats = np.zeros(len(symbols))
    nodes = np.flatnonzero(derivations.symbols >= 0)  # those that are not words
    state = ~symbols[nodes]  # the trie's root for the left side A is ~A
    child = nodes + 1
    while len(nodes):
        state = by_key[keys[by_key].searchsorted(state * symbol_count + symbols[child])]
        child = child + sizes[child]  # nodes are in preorder, so this skips to the next sibling
        goes_on = child < nodes + sizes[nodes]
        # `finish` is the probability of the rule that ends in a state.
        nats[nodes[~goes_on]] = -np.log(states.finish[state[~goes_on]])
        nodes, state, child = nodes[goes_on], state[goes_on], child[goes_on]
    return np.add.reduceat(nats, derivations.offsets[:-1])  # the sum over each tree
