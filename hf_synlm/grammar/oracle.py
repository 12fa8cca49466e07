"""The true grammar as a language model."""

import math
from collections.abc import Sequence
from functools import cached_property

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

_FIRST_CAPACITY = 1 << 14


class Oracle:
    """Exact probabilities of strings under a PCFG of finite expected length, summed over all their trees.

    Each method takes a list of words, or a string to split at spaces.

    Args:
        grammar: The grammar. Switches that are not yet set keep the written order.

    Example:
        >>> oracle = Oracle(load_grammar("wordorder:LRRRRL"))
        >>> round(sum(oracle.next_word_probabilities("").values()), 9)
        1.0
    """

    def __init__(self, grammar: Grammar) -> None:
        require_finite(grammar)
        self._grammar, self._index = (
            grammar,
            {word: index for index, word in enumerate(grammar.words)},
        )
        self._tables = _tables(grammar)
        self._needs_logs = grammar.arrays.probability.min() < earley.SMALLEST_PARAMETER or any(
            part.values.min() < earley.SMALLEST_PARAMETER
            for part in (self._tables.corners, self._tables.unary_parents)
        )

    def surprisals(self, sentence: str | Sequence[str]) -> Floats:
        """The bits of each word and then of the end; infinite from the first that cannot follow."""
        return self._parse(self._ids(sentence), earley.NO_WORD)[0] / math.log(2)

    def sentence_log_probability(self, sentence: str | Sequence[str]) -> float:
        """The natural log of the probability of exactly this sentence."""
        return -float(self._parse(self._ids(sentence), earley.NO_WORD)[0].sum())

    def prefix_log_probability(self, prefix: str | Sequence[str]) -> float:
        """The natural log of the probability that a sentence starts with, or is, these words."""
        return -float(self._parse(self._ids(prefix), earley.NO_WORD)[0][:-1].sum())

    def next_word_probabilities(self, prefix: str | Sequence[str]) -> dict[str | None, float]:
        """The probability of each word that can follow the prefix; that of the end is under None."""
        nats, awaited, predicted = self._parse(self._ids(prefix), earley.ANY_WORD)
        if np.isinf(nats[:-1]).any():
            raise InputError("no sentence of the grammar starts with these words")
        starts, nonterminals = self._tables.starts, len(predicted)
        symbols = np.repeat(np.arange(len(awaited)), np.diff(starts.offsets))
        total = awaited + np.bincount(
            symbols, predicted[self._tables.left[starts.columns]] * starts.values, len(awaited)
        )
        found = zip(
            [*self._grammar.words, None],
            [*total[nonterminals:].tolist(), math.exp(-nats[-1])],
            strict=True,
        )
        return {word: probability for word, probability in found if probability > 0}

    def sentence_nats(self, sentences: Sequences) -> Floats:
        """The cost of each sentence of indices into the grammar's words."""
        return np.array([self._parse(sentence, earley.NO_WORD)[0].sum() for sentence in sentences])

    def word_nats(self, sentences: Sequences) -> Floats:
        """The cost of each word and each end, in one array, for sentences of indices into the grammar's words."""
        return np.concatenate([self._parse(sentence, earley.NO_WORD)[0] for sentence in sentences])

    @cached_property
    def _neighbours(self) -> Neighbours:
        return _neighbours(self._grammar)

    def _ids(self, sentence: str | Sequence[str]) -> Ints:
        words = sentence.split() if isinstance(sentence, str) else sentence
        return np.array([self._index.get(word, earley.NO_WORD) for word in words], np.int32)

    def _parse(self, words: Ints, after: int) -> tuple[Floats, Floats, Floats]:
        if len(words) > limits.SENTENCE_WORDS:
            raise self._grammar.error(
                f"a sentence of {len(words):,} words is past the limit of {limits.SENTENCE_WORDS:,}"
            )
        in_logs, capacity = bool(self._needs_logs), _FIRST_CAPACITY
        neighbours = self._neighbours if len(words) > LONG_SENTENCE else None
        while True:
            tables = _logarithms(self._tables) if in_logs else self._tables
            status, nats, awaited, predicted, _ = earley.parse_words(
                tables, neighbours, words, after, capacity, in_logs
            )
            if status == earley.DONE:
                # Rounding can lift a certain word's probability just over 1.
                return (
                    np.maximum(nats, 0),
                    np.exp(awaited) if in_logs else awaited,
                    np.exp(predicted) if in_logs else predicted,
                )
            if status == earley.OUT_OF_RANGE:
                in_logs = True
            elif capacity < limits.CHART_ITEMS:
                capacity = min(8 * capacity, limits.CHART_ITEMS)
            else:
                cause = f"a sentence of {len(words)} words needs more than the limit of {limits.CHART_ITEMS:,} chart items"
                raise self._grammar.error(cause)


def _logarithms(tables: EarleyTables) -> EarleyTables:
    with np.errstate(divide="ignore"):
        parts = (
            part._replace(values=np.log(part.values)) if isinstance(part, SparseRows) else part
            for part in tables
        )
        return EarleyTables._make(parts)._replace(finish=np.log(tables.finish))


def _tables(grammar: Grammar) -> EarleyTables:
    nonterminals = len(grammar.nonterminals)
    parents, right, probability = reachable_rules(grammar)
    first = right.tokens[right.offsets[:-1]]
    is_corner = first < nonterminals
    is_unary = is_corner & (right.lengths == 1)
    others = np.flatnonzero(~is_unary)
    states = rule_states(
        parents[others], right.take(others), probability[others], nonterminals + len(grammar.words)
    )
    corners = closure(parents[is_corner], first[is_corner], probability[is_corner], nonterminals)
    first_words = sparse.csr_array(
        (probability[~is_corner], (parents[~is_corner], first[~is_corner] - nonterminals)),
        (nonterminals, len(grammar.words)),
    )
    return EarleyTables(
        _rows(corners),
        _rows((corners.astype(bool) @ first_words.astype(bool)).T),
        _rows(closure(parents[is_unary], first[is_unary], probability[is_unary], nonterminals).T),
        states.starts,
        states.edges,
        states.last_symbol,
        states.left,
        states.finish,
    )


def _neighbours(grammar: Grammar) -> Neighbours:
    nonterminals = len(grammar.nonterminals)
    parents, right, _ = reachable_rules(grammar)
    seconds = np.delete(np.arange(len(right.tokens)), right.offsets[:-1])

    def relation(sources: Ints, targets: Ints, count: int) -> SparseRows:
        kept = targets < nonterminals
        return _rows(
            sparse.csr_array(
                (np.ones(kept.sum()), (sources[kept], targets[kept])), (count, nonterminals)
            )
        )

    return Neighbours(
        relation(
            right.tokens[seconds], right.tokens[seconds - 1], nonterminals + len(grammar.words)
        ),
        relation(parents, right.tokens[right.offsets[1:] - 1], nonterminals),
    )


def _rows(matrix: sparse.sparray) -> SparseRows:
    rows = sparse.csr_array(matrix)
    return SparseRows(
        rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.astype(np.float64)
    )
