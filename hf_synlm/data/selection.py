"""Choosing the sentences that `synlm sample` prints: the first ones, or the first that match.

The trees keep their written word order, which is that of the grammar's rules or of the treebank.
"""

import sys
from collections.abc import Iterable, Sequence

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.sources.base import DEFAULT_SENTENCES, TreeSource
from hf_synlm.data.withholding import Construction
from hf_synlm.io.notes import note
from hf_synlm.trees.forest import Forest

_FIRST_SAMPLE = 2_000  # sentences; the sample then doubles
_MOST_TRIES_FOR_ONE = 100  # sentences that are searched for each one that was asked for


class Selection:
    """The sentences that match some patterns, or all sentences if there are none.

    Args:
        patterns: One or more TGrep2 patterns, or None.
    """

    def __init__(self, patterns: str | Sequence[str] | None) -> None:
        # A construction is the patterns together. A sentence has it if any of them matches.
        self._construction = None if patterns is None else Construction.of(patterns)
        self._is_match: Bools | None = None  # of the last search, which `announced` reports

    def rows(self, trees: Forest) -> Ints:
        """Return the rows of the trees that are selected."""
        if self._construction is None:
            return np.arange(len(trees))
        self._is_match = self._construction.matches(trees)
        return np.flatnonzero(self._is_match)

    def of_treebank(self, source: TreeSource, count: int | None, *, as_seen: bool) -> Forest:
        """Return the first selected trees of a treebank.

        Args:
            source: The treebank.
            count: The number of trees, or None for all.
            as_seen: Whether to give the trees that patterns search, and not those that models
                learn from. They differ for a treebank of dependencies.
        """
        # A treebank samples nothing, so it gives all its trees whatever these numbers are.
        trees = source.derivations(fold=0, sentences=0, seed=0)
        if self._construction is None and not as_seen:
            return trees.first(count)
        seen = source.pattern_trees(trees)
        return (seen if as_seen else trees).take(self.rows(seen)[:count])

    def of_grammar(self, source: TreeSource, count: int, seed: int) -> Forest:
        """Return the first selected trees of a grammar's sample.

        The sample grows until it has enough. A rare construction may still give fewer.

        Args:
            source: The grammar.
            count: The number of trees.
            seed: The seed of the sample.
        """
        if self._construction is None:
            return source.derivations(fold=0, sentences=count, seed=seed)
        from hf_synlm.data.patterns import NO_MATCH, Pattern, first_matches

        patterns = [Pattern(text) for text in self._construction.patterns]
        found = np.zeros((len(patterns), 0), bool)  # [patterns, sentences searched so far]
        searched, limit = 0, DEFAULT_SENTENCES  # at first, as many as a corpus usually has
        while searched < limit:
            size = min(limit, max(_FIRST_SAMPLE, count, 2 * searched))
            trees = source.derivations(fold=0, sentences=size, seed=seed)
            # A larger sample begins with the smaller one, so only the rest needs searching.
            new_trees = trees.take(np.arange(searched, size))
            nodes = first_matches(patterns, new_trees)  # [patterns, new trees]
            found = np.hstack([found, nodes != NO_MATCH])
            searched = size
            every_pattern_occurs = found.any(axis=1).all()
            if every_pattern_occurs:
                if found.any(axis=0).sum() >= count:
                    break
                # The limit rises only now, so that a misspelt pattern is refused soon.
                limit = max(limit, _MOST_TRIES_FOR_ONE * count)
        for pattern, its_matches in zip(patterns, found, strict=True):
            pattern.check_against(trees, int(its_matches.sum()))  # refuses one with no match
        is_match = np.any(found, axis=0)
        if is_match.sum() < count:
            note(f"only {is_match.sum():,} of the first {len(trees):,} sentences match")
        self._is_match = is_match
        return trees.take(np.flatnonzero(is_match)[:count])

    def announced(self, lines: Iterable[str]) -> Iterable[str]:
        """Say on standard error how many of the searched sentences match, and return the lines."""
        is_match = self._is_match
        if is_match is not None:
            share = f"{is_match.sum():,} of {len(is_match):,} sentences ({is_match.mean():.1%})"
            print(f"{share} match.", file=sys.stderr)
        return lines
