"""Parse sentences with the true grammar, to get their most probable trees.

The trees are simplified as `Forest.simplified` does it, because that is how the models see them.
Labels then lose their features, such as number, so several derivations can give one tree.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hf_synlm.arrays import Floats, Ints, offsets_of
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.earley import NO_WORD
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.rule_states import (
    RuleStates,
    SparseRows,
    reachable_rules,
    rule_states,
    sparse_rows,
)
from hf_synlm.grammar.sparse_algebra import closure
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.trees.best_parses import best_trees
from hf_synlm.trees.forest import Forest


@dataclass(frozen=True, eq=False)
class Parses:
    """The parses of several sentences.

    Attributes:
        trees: The simplified trees of all the sentences. Those of one sentence are all different,
            and the most probable comes first.
        offsets: [sentences + 1] Sentence i has the trees from `offsets[i]` up to `offsets[i + 1]`.
            A sentence that the grammar cannot derive has none.
        log_probabilities: [trees] The natural logarithm of the total probability of all the
            derivations that simplify to each tree.
        kept: [sentences] The share of each sentence's probability that its trees hold, or 0 if it
            has no trees.
    """

    trees: Forest
    offsets: Ints
    log_probabilities: Floats
    kept: Floats


def grammar_parses(grammar: Grammar, sentences: Forest, most: int = 100) -> Parses:
    """Find the most probable parses of each sentence.

    Args:
        grammar: The grammar. If it has switches, its rules keep their written order.
        sentences: Trees whose words are to be parsed. These are matched to the grammar's words by
            their spelling.
        most: How many parses to keep for each sentence.

    Returns:
        The parses. Their trees have the `words` of the sentences, and the same `labels` as the
        grammar's simplified samples.
    """
    if most < 1:
        raise InputError(f"the number of parses to keep must be at least 1, not {most}")
    require_finite(grammar)
    words = sentences.sentences_over(grammar.words)  # NO_WORD where the grammar lacks a word
    longest = words.lengths.max(initial=0)
    if longest > limits.SENTENCE_WORDS:
        raise grammar.error(
            f"a sentence of {longest:,} words is past the limit of {limits.SENTENCE_WORDS:,}"
        )
    # A running count of unknown words, taken at the bounds of the sentences, gives those in each.
    unknown = np.diff(offsets_of(words.tokens == NO_WORD)[words.offsets])
    parsable = np.flatnonzero((words.lengths > 0) & (unknown == 0))
    leaves = sentences.sentences.take(parsable)  # the same words, numbered as in `sentences`

    labels, names = _simplified_labels(grammar)
    states, corners = _tables(grammar, labels)
    # The first three results are a forest's arrays. The last two have an entry for each sentence.
    symbols, sizes, tree_offsets, log_probabilities, found, has_all_trees = best_trees(
        states,
        corners,
        labels,
        words=words.take(parsable).tokens,
        leaves=leaves.tokens,
        offsets=leaves.offsets,
        most=most,
        max_nodes=limits.CHART_ITEMS,
    )
    # `found` counts each sentence's trees, and is -1 where the chart grew too large.
    if (found < 0).any():
        length = leaves.lengths[found.argmin()]
        raise grammar.error(
            f"a sentence of {length} words needs more than the limit of "
            f"{limits.CHART_ITEMS:,} chart items"
        )
    counts = np.zeros(len(sentences), np.int64)
    counts[parsable] = found
    offsets = offsets_of(counts)

    # Where some trees were left out, the sentence's whole probability comes from the oracle, which
    # sums over all derivations. Adding its nats to a tree's log probability divides by it.
    kept = (counts > 0).astype(float)
    capped = parsable[~has_all_trees]
    if len(capped):
        capped_nats = Oracle(grammar).sentence_nats(words.take(capped))
        for sentence, nats in zip(capped, capped_nats, strict=True):
            shares = np.exp(log_probabilities[offsets[sentence] : offsets[sentence + 1]] + nats)
            kept[sentence] = min(1, shares.sum())
    switches = np.full(len(sizes), -1, np.int8)  # no switch reorders any node
    trees = Forest(symbols, sizes, switches, tree_offsets, names, sentences.words)
    return Parses(trees, offsets, log_probabilities, kept)


def _simplified_labels(grammar: Grammar) -> tuple[Ints, tuple[str, ...]]:
    """Return each nonterminal's index among the simplified labels, and those labels."""
    # Simplify a forest in which each nonterminal is a tree by itself.
    count = len(grammar.nonterminals)
    roots = Forest(
        symbols=np.arange(count),
        sizes=np.ones(count, np.int32),
        switches=np.full(count, -1, np.int32),
        offsets=np.arange(count + 1),
        labels=grammar.nonterminals,
        words=(),
    )
    simplified = roots.simplified()
    return simplified.symbols.astype(np.int64), simplified.labels


def _tables(grammar: Grammar, labels: Ints) -> tuple[RuleStates, SparseRows]:
    """Return the rule states and the left corners that `best_trees` needs.

    A rule state is a left side with the beginning of a right side. The left corners of a
    nonterminal are the nonterminals that begin its rules.

    Simplifying merges a chain of unary rules whose symbols have the same label. So each such chain
    is summed into the rule below it, and the parser never sees it.
    """
    nonterminals = len(labels)
    symbols = nonterminals + len(grammar.words)  # words are numbered after the nonterminals
    parents, right, probability = reachable_rules(grammar)
    first = right.tokens[right.offsets[:-1]]
    # A rule is merged if its only child is a nonterminal with the label of its left side.
    merges = (right.lengths == 1) & (first < nonterminals)
    merges[merges] = labels[first[merges]] == labels[parents[merges]]
    # [nonterminals, nonterminals] The total probability of all chains of 0 or more merged rules.
    chains = closure(parents[merges], first[merges], probability[merges], nonterminals)
    others = np.flatnonzero(~merges)
    places = (parents[others], others)
    # [nonterminals, rules] The probability of each other rule, in the row of its left side.
    below = sparse.csr_array((probability[others], places), (nonterminals, len(parents)))
    rules = (chains @ below).tocoo()  # each entry is a new left side, an old rule, a probability
    states = rule_states(rules.row, right.take(rules.col), rules.data, symbols)

    # These states have read just one symbol, so no state is `before` them, and it is a nonterminal.
    begun = np.flatnonzero((states.before < 0) & (states.last_symbol < nonterminals))
    ones = np.ones(len(begun))
    corners = sparse_rows(states.left[begun], states.last_symbol[begun], ones, nonterminals)
    with np.errstate(divide="ignore"):  # `finish` is 0 in a state where no rule ends
        return states._replace(finish=np.log(states.finish)), corners
