"""The true grammar's parses of sentences."""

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

    Sentence i has the trees `offsets[i]` to `offsets[i + 1]`: simplified, distinct, and the likeliest first.
    A tree's log probability (natural) is that of all the derivations that simplify to it. `kept` is the share of each
    sentence's probability that its trees hold. A sentence outside the grammar has no trees, and keeps 0.
    """

    trees: Forest
    offsets: Ints
    log_probabilities: Floats
    kept: Floats


def grammar_parses(grammar: Grammar, sentences: Forest, most: int = 100) -> Parses:
    """Up to `most` parses of each sentence. Words are matched by spelling, and switches keep their written order.

    The trees have the sentences' `words`, and the `labels` of the grammar's simplified samples.
    """
    if most < 1:
        raise InputError(f"the number of parses to keep must be at least 1, not {most}")
    require_finite(grammar)
    words = sentences.sentences_over(grammar.words)
    if (longest := words.lengths.max(initial=0)) > limits.SENTENCE_WORDS:
        raise grammar.error(
            f"a sentence of {longest:,} words is past the limit of {limits.SENTENCE_WORDS:,}"
        )
    unknown = np.diff(offsets_of(words.tokens == NO_WORD)[words.offsets])
    parsable = np.flatnonzero((words.lengths > 0) & (unknown == 0))
    leaves = sentences.sentences.take(parsable)

    labels, names = _simplified_labels(grammar)
    states, corners = _tables(grammar, labels)
    symbols, sizes, tree_offsets, logs, found, complete = best_trees(
        states,
        corners,
        labels,
        words=words.take(parsable).tokens,
        leaves=leaves.tokens,
        offsets=leaves.offsets,
        most=most,
        max_nodes=limits.CHART_ITEMS,
    )
    if (found < 0).any():
        length = leaves.lengths[found.argmin()]
        raise grammar.error(
            f"a sentence of {length} words needs over the limit of {limits.CHART_ITEMS:,} chart items"
        )
    counts = np.zeros(len(sentences), np.int64)
    counts[parsable] = found
    offsets, kept = offsets_of(counts), (counts > 0).astype(float)
    if len(capped := parsable[~complete]):
        for sentence, nats in zip(
            capped, Oracle(grammar).sentence_nats(words.take(capped)), strict=True
        ):
            kept[sentence] = min(
                1, np.exp(logs[offsets[sentence] : offsets[sentence + 1]] + nats).sum()
            )
    trees = Forest(
        symbols, sizes, np.full(len(sizes), -1, np.int8), tree_offsets, names, sentences.words
    )
    return Parses(trees, offsets, logs, kept)


def _simplified_labels(grammar: Grammar) -> tuple[Ints, tuple[str, ...]]:
    """Each nonterminal's index among the simplified labels, and those labels."""
    count = len(grammar.nonterminals)
    ones = np.ones(count, np.int32)
    roots = Forest(
        np.arange(count), ones, -ones, np.arange(count + 1), grammar.nonterminals, ()
    ).simplified()
    return roots.symbols.astype(np.int64), roots.labels


def _tables(grammar: Grammar, labels: Ints) -> tuple[RuleStates, SparseRows]:
    """The rules, with the unary chains that simplifying merges summed into the rule below them."""
    nonterminals = len(labels)
    parents, right, probability = reachable_rules(grammar)
    first = right.tokens[right.offsets[:-1]]
    merges = (right.lengths == 1) & (first < nonterminals)
    merges[merges] = labels[first[merges]] == labels[parents[merges]]
    chains = closure(parents[merges], first[merges], probability[merges], nonterminals)
    others = np.flatnonzero(~merges)
    below = sparse.csr_array(
        (probability[others], (parents[others], others)), (nonterminals, len(parents))
    )
    rules = (chains @ below).tocoo()
    states = rule_states(
        rules.row, right.take(rules.col), rules.data, nonterminals + len(grammar.words)
    )
    begun = np.flatnonzero((states.before < 0) & (states.last_symbol < nonterminals))
    corners = sparse_rows(
        states.left[begun], states.last_symbol[begun], np.ones(len(begun)), nonterminals
    )
    with np.errstate(divide="ignore"):
        return states._replace(finish=np.log(states.finish)), corners
