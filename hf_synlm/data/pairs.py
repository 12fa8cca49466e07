"""Minimal pairs from held-out trees: one string in the language, and one outside it.

Short sentences recur in a grammar's samples, so a held-out tree is not enough: a pair is used only
if its good string is not in the training set. The bad one is in no sample of the language.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar, Word
from hf_synlm.grammar.switches import Switch
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest

_DISTANCES = {
    "0": (0, 0),
    "1": (1, 1),
    "2": (2, 2),
    "3-4": (3, 4),
    "5-8": (5, 8),
    "9+": (9, np.inf),
}
_LONGEST_SENTENCE = 40
_CANDIDATES_PER_PAIR = 2
_FEWEST_AT_ONCE = 25  # of the pairs that the oracle checks in one call
_TIE_NATS = 1e-9


@dataclass(frozen=True)
class MinimalPairs:
    """The minimal pairs of one language.

    Attributes:
        conditions: Each pair's kind, such as `agreement 3-4` or `switch VP`.
        sentences: The good tree of each pair and then the bad tree of each, simplified.
        counts: The number of pairs of each kind. It is 0 for a kind whose held-out sentences all
            stand in the training set too.
    """

    conditions: list[str]
    sentences: Forest
    counts: dict[str, int]

    def tally(self, nats: Floats) -> dict[str, list[float]]:
        """Return for each kind how many good strings cost less, and out of how many.

        Args:
            nats: The cost of each of `sentences`. A tie counts half.
        """
        good, bad = nats.reshape(2, -1)
        wins = np.where(np.isclose(good, bad, rtol=0, atol=_TIE_NATS), 0.5, good < bad)
        wins[np.isnan(good) | np.isnan(bad)] = np.nan
        conditions = np.array(self.conditions, str)
        return {
            name: [float(wins[conditions == name].sum()), count]
            for name, count in self.counts.items()
        }


class _Kind(NamedTuple):
    """A kind of pair: the held-out rows that could give one, and what makes their bad trees."""

    name: str
    rows: Ints
    spoil: Callable[[Ints], Forest]


def minimal_pairs(corpus: Corpus, count: int) -> MinimalPairs:
    """Make up to `count` pairs for agreement at each distance, and for each switch.

    No good string stands in the corpus's training set, or twice among the pairs of one kind.

    Raises:
        InputError: If the corpus has no true grammar.
    """
    grammar = corpus.grammar
    if grammar is None:
        name = corpus.fold.source.description["name"]
        raise InputError(f"minimal pairs need a true grammar to judge them, which {name} lacks")
    oracle = Oracle(grammar)
    held_out = _held_out(corpus.fold)
    good = corpus.reorder(held_out)
    good_sentences = good.sentences_over(grammar.words)
    trained_on = {words.tobytes() for words in corpus.train.sentences_over(grammar.words)}

    def first_pairs(kind: _Kind, rows: Ints, most: int) -> Ints:
        """Return the first rows whose good string the oracle accepts, and whose bad one not."""
        found: list[int] = []
        step = _CANDIDATES_PER_PAIR * max(most, _FEWEST_AT_ONCE)
        for start in range(0, len(rows), step):
            tried = rows[start : start + step]
            bad_sentences = kind.spoil(tried).sentences_over(grammar.words)
            tried = tried[np.isinf(oracle.sentence_nats(bad_sentences))][: most - len(found)]
            found += list(tried[np.isfinite(oracle.sentence_nats(good_sentences.take(tried)))])
            if len(found) == most:
                break
        return np.array(found, int)

    counts, conditions = {}, []
    good_rows, bad_parts = [np.empty(0, int)], []
    for kind in _kinds(corpus, held_out):
        rows = first_pairs(kind, _unseen(kind.rows, good_sentences, trained_on), count)
        if len(rows) or len(first_pairs(kind, kind.rows, 1)):
            counts[kind.name] = len(rows)
            conditions += [kind.name] * len(rows)
            good_rows.append(rows)
            bad_parts.append(kind.spoil(rows))
    sentences = reduce(Forest.followed_by, bad_parts, good.take(np.concatenate(good_rows)))
    return MinimalPairs(conditions, sentences.simplified() if conditions else sentences, counts)


def shortage(counts: Mapping[str, Sequence[int]], wanted: int) -> str | None:
    """Say which kinds have too few pairs, or return None if none has.

    Args:
        counts: For each kind, its number of pairs in each corpus.
        wanted: The number that was asked for.
    """
    parts = []
    for kind, numbers in counts.items():
        fewest, most = min(numbers), max(numbers)
        if fewest < wanted:
            span = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
            parts.append(f"{kind} has {span}")
    if not parts:
        return None
    return (
        f"Too few held-out sentences are unseen in training for {wanted:,} minimal pairs of every "
        f"kind in every corpus: {'; '.join(parts)}."
    )


def _unseen(rows: Ints, sentences: Sequences, trained_on: set[bytes]) -> Ints:
    """Return the rows whose sentence is neither trained on nor that of an earlier row."""
    first_rows: dict[bytes, int] = {}
    for row in rows.tolist():
        words = sentences[row].tobytes()
        if words not in trained_on:
            first_rows.setdefault(words, row)
    return np.array(list(first_rows.values()), int)


@lru_cache(maxsize=1)
def _held_out(fold: Fold) -> Forest:
    trees = fold.derivations("test").followed_by(fold.derivations("validation"))
    return trees.take(np.flatnonzero(trees.sentences.lengths <= _LONGEST_SENTENCE))


def _kinds(corpus: Corpus, trees: Forest) -> Iterator[_Kind]:
    """Yield agreement at each distance, and then each switch that has another order."""
    rows, subjects, verbs, wrong_verbs = _agreement_sites(corpus.fold)
    numbered = replace(trees, symbols=np.arange(len(trees.symbols), dtype=np.int32))
    nodes_in_order = corpus.reorder(numbered).symbols
    word_place = np.full(len(trees.symbols), np.nan)  # a dropped word has no place
    word_place[nodes_in_order] = np.cumsum(trees.symbols[nodes_in_order] < 0)
    between = np.abs(word_place[subjects] - word_place[verbs]) - 1
    symbols = trees.symbols.copy()
    symbols[verbs] = ~wrong_verbs

    def with_wrong_verb(chosen: Ints) -> Forest:
        return corpus.reorder(replace(trees, symbols=symbols).take(chosen))

    for name, (fewest, furthest) in _DISTANCES.items():
        is_at_distance = (fewest <= between) & (between <= furthest)
        yield _Kind(f"agreement {name}", rows[is_at_distance], with_wrong_verb)

    switches = corpus.fold.source.orders.switches

    def in_setting(setting: dict[str, str], chosen: Ints) -> Forest:
        return trees.take(chosen).reordered(switches, setting)

    for index, switch in enumerate(switches):
        other = _other_order(switch, corpus.setting[switch.name])
        if other:
            spoil = partial(in_setting, corpus.setting | {switch.name: other})
            yield _Kind(f"switch {switch.name}", trees.rows_with_switch(index), spoil)


def _other_order(switch: Switch, value: str) -> str | None:
    """The next fixed value that keeps the same words in an order that this one never has."""
    parts, place = switch.mixture(value), switch.values.index(value)
    dropped = {switch.dropped_roles(part) for part in parts}
    others = (
        other
        for other in switch.values[place:] + switch.values[:place]
        if other not in (*parts, *switch.mixtures)
    )
    return next((other for other in others if {switch.dropped_roles(other)} == dropped), None)


@lru_cache(maxsize=1)
def _agreement_sites(fold: Fold) -> Ints:
    """For trees with a plain main clause: the row, the subject's word node, the verb's, and its other-number form."""
    trees, grammar = _held_out(fold), fold.grammar
    assert grammar is not None
    numbers = [label.rpartition("_")[2] if "_" in label else "" for label in trees.labels]
    other_form = _other_forms(grammar)

    def heads(node: int) -> list[int]:
        """The preterminals that the phrase's number reaches, nearest first."""
        found, level = [], [node]
        while level:
            found += [item for item in level if trees.sizes[item] == 2]
            children = (
                child
                for item in level
                for child in trees.children(item)
                if trees.symbols[child] >= 0
            )
            level = [
                child
                for child in children
                if numbers[trees.symbols[child]] == numbers[trees.symbols[node]]
            ]
        return found

    def is_subject(head: int) -> bool:
        return trees.labels[trees.symbols[head]].startswith(grammar.agreement.subjects)

    sites = []
    for row, clause in enumerate(trees.offsets[:-1].tolist()):
        while trees.sizes[clause] > 2 and trees.sizes[clause + 1] + 1 == trees.sizes[clause]:
            clause += 1
        phrases = (child for child in trees.children(clause) if trees.symbols[child] >= 0)
        marked = [
            child for child in phrases if numbers[trees.symbols[child]] in grammar.agreement.numbers
        ]
        nouns = [[head for head in heads(child) if is_subject(head)] for child in marked]
        if sorted(map(len, nouns)) != [0, 1] or _is_coordinated(
            trees, marked[len(nouns[1])], numbers
        ):
            continue
        [subject], verbs = nouns[0] or nouns[1], heads(marked[len(nouns[0])])
        if (
            len(verbs) == 1
            and (wrong := other_form.get((trees.symbols[verbs[0]], ~trees.symbols[verbs[0] + 1])))
            is not None
        ):
            sites.append((row, subject + 1, verbs[0] + 1, wrong))
    return np.array(sites, np.int64).reshape(-1, 4).T


def _is_coordinated(trees: Forest, phrase: int, numbers: list[str]) -> bool:
    """Whether the number, on its way down, meets conjuncts: two children of their parent's own category."""
    category = [label.rpartition("_")[0] for label in trees.labels]
    level = [phrase]
    while level:
        node = level.pop()
        children = [child for child in trees.children(node) if trees.symbols[child] >= 0]
        if (
            sum(
                category[trees.symbols[child]] == category[trees.symbols[node]]
                for child in children
            )
            > 1
        ):
            return True
        level += [
            child
            for child in children
            if numbers[trees.symbols[child]] == numbers[trees.symbols[node]]
        ]
    return False


def _other_forms(grammar: Grammar) -> dict[tuple[int, int], int]:
    """From a category and a word to the word in the same place of the category's other number."""
    index = {word: position for position, word in enumerate(grammar.words)}
    members: dict[str, list[int]] = defaultdict(list)
    for rule in grammar.rules:
        if len(rule.right) == 1 and isinstance(rule.right[0], Word):
            members[rule.left].append(index[rule.right[0].text])
    forms = {}
    for category, words in members.items():
        stem, _, number = category.rpartition("_")
        if number in grammar.agreement.numbers:
            others = members.get(
                f"{stem}_{grammar.agreement.numbers[number == grammar.agreement.numbers[0]]}", []
            )
            symbol = grammar.nonterminals.index(category)
            forms.update(
                {(symbol, word): other for word, other in zip(words, others, strict=False)}
            )
    return forms
