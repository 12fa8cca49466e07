"""The true grammar as a language model, against which trained models are measured.

This file builds the tables that the parser in `earley` needs, and reads its results. A symbol
is a number: the nonterminals come first, and then the words. A rule's left corner is its first
child. A state is a rule's left side with the children that have been read so far.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.grammar import earley
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.right_recursion import LONG_SENTENCE, Neighbours
from hf_synlm.grammar.rule_states import EarleyTables, SparseRows, reachable_rules, rule_states
from hf_synlm.grammar.sparse_algebra import closure
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError

# The chart starts with room for this many items, and grows when a sentence needs more.
_FIRST_CAPACITY = 1 << 14


class _Parse(NamedTuple):
    """What `earley.parse_words` found. The last two fields are complete only after `ANY_WORD`.

    Attributes:
        nats: [words + 1] The surprisal of each word, and then of the sentence's end.
        awaited: [symbols] The probability that a rule that has been begun needs each symbol next.
        predicted: [nonterminals] How often each nonterminal is expected to begin at the next word.
    """

    nats: Floats
    awaited: Floats
    predicted: Floats


class Oracle:
    """The exact probabilities of sentences and words under a grammar, summed over all trees.

    They come from a probabilistic Earley parser (Stolcke 1995).

    Args:
        grammar: A grammar whose sentences have a finite expected length. If it has switches, its
            rules keep the order in which they are written.

    Example:
        >>> oracle = Oracle(load_grammar("wordorder:LRRRRL"))
        >>> round(sum(oracle.next_word_probabilities("").values()), 9)
        1.0
    """

    def __init__(self, grammar: Grammar) -> None:
        require_finite(grammar)
        self._grammar = grammar
        self._index = {word: index for index, word in enumerate(grammar.words)}
        self._tables = _tables(grammar)
        # Products of very small probabilities would underflow, so such a grammar needs logarithms.
        # The parser multiplies those of rules, of chains of left corners and of unary chains.
        smallest = min(
            grammar.arrays.probability.min(),
            self._tables.corners.values.min(),
            self._tables.unary_parents.values.min(),
        )
        self._needs_logs = smallest < earley.SMALLEST_PARAMETER

    def surprisals(self, sentence: str | Sequence[str]) -> Floats:
        """Return the surprisal of each word of a sentence, and then of its end.

        Args:
            sentence: A list of words, or a string to split at spaces.

        Returns:
            [words + 1] surprisals in bits. They are infinite from the first word that the grammar
            does not allow.
        """
        return self._nats(self._ids(sentence)) / math.log(2)

    def sentence_log_probability(self, sentence: str | Sequence[str]) -> float:
        """Return the natural logarithm of the probability of a whole sentence.

        Args:
            sentence: A list of words, or a string to split at spaces.
        """
        return -float(self._nats(self._ids(sentence)).sum())

    def prefix_log_probability(self, prefix: str | Sequence[str]) -> float:
        """Return the natural logarithm of the probability that a sentence starts with some words.

        Args:
            prefix: A list of words, or a string to split at spaces. It may be a whole sentence.
        """
        return -float(self._nats(self._ids(prefix))[:-1].sum())

    def next_word_probabilities(self, prefix: str | Sequence[str]) -> dict[str | None, float]:
        """Return the probability of each word that can come next.

        Args:
            prefix: The words so far, as a list or as a string to split at spaces.

        Returns:
            The probabilities above 0, by word. The key None stands for the end of the sentence.

        Raises:
            InputError: If no sentence of the grammar starts with the prefix.
        """
        nats, awaited, predicted = self._parse(self._ids(prefix), earley.ANY_WORD)
        if np.isinf(nats[:-1]).any():
            raise InputError("no sentence of the grammar starts with these words")
        # A word either continues a rule that awaits it, or begins one that is predicted.
        # `starts` is a sparse [symbols, states] matrix: the probability of the rules that begin
        # with each symbol. `left` gives each state's left side.
        starts = self._tables.starts
        first_symbols = np.repeat(np.arange(len(awaited)), np.diff(starts.offsets))
        begun = predicted[self._tables.left[starts.columns]] * starts.values
        by_symbol = awaited + np.bincount(first_symbols, begun, len(awaited))
        nonterminals = len(predicted)
        probabilities = [*by_symbol[nonterminals:].tolist(), math.exp(-nats[-1])]
        found = zip([*self._grammar.words, None], probabilities, strict=True)
        return {word: probability for word, probability in found if probability > 0}

    def sentence_nats(self, sentences: Sequences) -> Floats:
        """Return the surprisal in nats of each of the `sentences`, which index `grammar.words`."""
        return np.array([self._nats(sentence).sum() for sentence in sentences])

    def word_nats(self, sentences: Sequences) -> Floats:
        """Return the surprisal in nats of every word and every end of `sentences`, in one array.

        The sentences hold indices into `grammar.words`.
        """
        return np.concatenate([self._nats(sentence) for sentence in sentences])

    @cached_property
    def _neighbours(self) -> Neighbours:
        return _neighbours(self._grammar)

    def _ids(self, sentence: str | Sequence[str]) -> Ints:
        """Return each word's index in the grammar, or `NO_WORD` if the grammar lacks it."""
        words = sentence.split() if isinstance(sentence, str) else sentence
        return np.array([self._index.get(word, earley.NO_WORD) for word in words], np.int32)

    def _nats(self, words: Ints) -> Floats:
        return self._parse(words, earley.NO_WORD).nats

    def _parse(self, words: Ints, after: int) -> _Parse:
        """Run the parser, and run it again in logarithms or with a larger chart if it must.

        `after` is `ANY_WORD` to ask what can follow the words, and `NO_WORD` to only score them.
        """
        if len(words) > limits.SENTENCE_WORDS:
            raise self._grammar.error(
                f"a sentence of {len(words):,} words is past the limit of {limits.SENTENCE_WORDS:,}"
            )
        in_logs = bool(self._needs_logs)
        capacity = _FIRST_CAPACITY
        neighbours = self._neighbours if len(words) > LONG_SENTENCE else None
        while True:
            tables = _logarithms(self._tables) if in_logs else self._tables
            status, nats, awaited, predicted, _spans_visited = earley.parse_words(
                tables, neighbours, words, after, capacity, in_logs
            )
            if status == earley.DONE:
                if in_logs:
                    awaited, predicted = np.exp(awaited), np.exp(predicted)
                return _Parse(nats, awaited, predicted)
            if status == earley.OUT_OF_RANGE:
                in_logs = True
            elif capacity < limits.CHART_ITEMS:
                capacity = min(8 * capacity, limits.CHART_ITEMS)
            else:
                raise self._grammar.error(
                    f"a sentence of {len(words)} words needs more than the limit of "
                    f"{limits.CHART_ITEMS:,} chart items"
                )


def _logarithms(tables: EarleyTables) -> EarleyTables:
    """Return the tables with every probability replaced by its logarithm."""
    with np.errstate(divide="ignore"):
        parts = (
            part._replace(values=np.log(part.values)) if isinstance(part, SparseRows) else part
            for part in tables
        )
        # `finish`, the probability of the rule that ends in each state, is not sparse.
        return EarleyTables._make(parts)._replace(finish=np.log(tables.finish))


def _tables(grammar: Grammar) -> EarleyTables:
    """Build the parser's tables, with the chains of first children and of unary rules summed."""
    nonterminals = len(grammar.nonterminals)
    words = len(grammar.words)
    parents, right, probability = reachable_rules(grammar)  # left sides and right sides, by rule
    first = right.tokens[right.offsets[:-1]]
    is_corner = first < nonterminals  # the rules whose left corner is a phrase
    is_unary = is_corner & (right.lengths == 1)
    others = np.flatnonzero(~is_unary)
    symbols = nonterminals + words
    states = rule_states(parents[others], right.take(others), probability[others], symbols)

    # A closure is [nonterminals, nonterminals]. It sums all chains of such rules, of any length.
    corners = closure(parents[is_corner], first[is_corner], probability[is_corner], nonterminals)
    unary = closure(parents[is_unary], first[is_unary], probability[is_unary], nonterminals)
    places = (parents[~is_corner], first[~is_corner] - nonterminals)
    first_words = sparse.csr_array((probability[~is_corner], places), (nonterminals, words))
    can_begin_with = corners.astype(bool) @ first_words.astype(bool)
    return EarleyTables(
        corners=_rows(corners),
        above_word=_rows(can_begin_with.T),
        unary_parents=_rows(unary.T),
        starts=states.starts,
        edges=states.edges,
        last_symbol=states.last_symbol,
        left=states.left,
        finish=states.finish,
    )


def _neighbours(grammar: Grammar) -> Neighbours:
    """Build the tables for the shortcuts that the parser takes in long sentences.

    They list the nonterminals that stand just before each symbol in some rule, and those that end
    each nonterminal's rules.
    """
    nonterminals = len(grammar.nonterminals)
    symbols = nonterminals + len(grammar.words)
    parents, right, _ = reachable_rules(grammar)
    not_first = np.delete(np.arange(len(right.tokens)), right.offsets[:-1])
    last_children = right.tokens[right.offsets[1:] - 1]

    def relation(sources: Ints, targets: Ints, count: int) -> SparseRows:
        """Return, for each of `count` sources, those of its targets that are nonterminals."""
        kept = targets < nonterminals
        places = (sources[kept], targets[kept])
        return _rows(sparse.csr_array((np.ones(kept.sum()), places), (count, nonterminals)))

    return Neighbours(
        preceding=relation(right.tokens[not_first], right.tokens[not_first - 1], symbols),
        last_children=relation(parents, last_children, nonterminals),
    )


def _rows(matrix: sparse.sparray) -> SparseRows:
    rows = sparse.csr_array(matrix)
    return SparseRows(
        offsets=rows.indptr.astype(np.int64),
        columns=rows.indices.astype(np.int64),
        values=rows.data.astype(np.float64),
    )
