"""Minimal pairs from held-out trees: one string in the language, and one outside it.

The bad string has its main verb in the wrong number, or has one switch of the word order set to
another value. The oracle, which computes the true grammar's probabilities, confirms that the good
string is possible and that the bad one is not.

Short sentences recur in a grammar's samples, so a held-out tree is not enough: a pair is used only
if its good string is not in the training set. The bad one is in no sample of the language.

A study may withhold a construction from training. It then trains on the fold twice: without the
construction, and as a control that loses as many sentences at random. Both get the same pairs,
whose good strings neither was trained on. Each kind of pair is then split in two, by whether its
good tree has the construction.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.withholding import OTHER, WITHHELD, WithheldFold
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar, Word
from hf_synlm.grammar.switches import Switch
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest

# The fewest and the most words between a subject and its verb, in each kind of agreement pair.
_DISTANCES = {
    "0": (0, 0),
    "1": (1, 1),
    "2": (2, 2),
    "3-4": (3, 4),
    "5-8": (5, 8),
    "9+": (9, np.inf),
}
_LONGEST_SENTENCE = 40  # words; the oracle parses each candidate, which is slow for long ones
_CANDIDATES_PER_PAIR = 2  # the oracle rejects some, so it is given more than are wanted
_FEWEST_AT_ONCE = 25  # of the pairs that the oracle checks in one call
_TIE_NATS = 1e-9  # two costs that are this close are a tie


@dataclass(frozen=True)
class MinimalPairs:
    """The minimal pairs of one language.

    Attributes:
        conditions: Each pair's kind, such as `agreement 3-4` or `switch VP`. Where a construction
            is withheld, `withheld` follows if the good tree has it, and `other` if not.
        sentences: The good tree of each pair and then the bad tree of each. As in training,
            labels are cut short, such as NP for NP_S, and there are no preterminals.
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


class _Site(NamedTuple):
    """Where a held-out tree's main verb agrees with its subject.

    Attributes:
        row: The tree.
        subject: The node of the subject's head word.
        verb: The node of the verb.
        wrong_verb: The verb's word in the other number.
    """

    row: int
    subject: int
    verb: int
    wrong_verb: int


def minimal_pairs(corpus: Corpus, count: int) -> MinimalPairs:
    """Make up to `count` pairs for agreement at each distance, and for each switch.

    No good string stands in the corpus's training set, or twice among the pairs of one kind.
    Where a construction is withheld, both trainings get the same pairs.

    Raises:
        InputError: If the corpus has no true grammar.
    """
    grammar = corpus.grammar
    if grammar is None:
        name = corpus.fold.source.description["name"]
        raise InputError(f"minimal pairs need a true grammar to judge them, which {name} lacks")
    oracle = Oracle(grammar)
    held_out = _held_out(_whole(corpus.fold)).trees
    good = corpus.reorder(held_out)  # from the order of the grammar's file to the corpus's
    good_sentences = good.sentences_over(grammar.words)
    trained_on = {words.tobytes() for words in _trained_on(corpus).sentences_over(grammar.words)}

    def first_pairs(kind: _Kind, rows: Ints, most: int) -> Ints:
        """Return up to `most` rows whose good string is possible, and whose bad one is not."""
        found: list[int] = []
        step = _CANDIDATES_PER_PAIR * max(most, _FEWEST_AT_ONCE)
        for start in range(0, len(rows), step):
            tried = rows[start : start + step]
            bad_sentences = kind.spoil(tried).sentences_over(grammar.words)
            is_bad_impossible = np.isinf(oracle.sentence_nats(bad_sentences))
            tried = tried[is_bad_impossible][: most - len(found)]
            is_good_possible = np.isfinite(oracle.sentence_nats(good_sentences.take(tried)))
            found += list(tried[is_good_possible])
            if len(found) == most:
                break
        return np.array(found, int)

    counts, conditions = {}, []
    good_rows, bad_parts = [np.empty(0, int)], []
    for kind in _split_by_pattern(_kinds(corpus, held_out), corpus.fold):
        rows = first_pairs(kind, _unseen(kind.rows, good_sentences, trained_on), count)
        # A kind whose pairs were all trained on is kept, with a count of 0, so that it is reported.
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
        f"Some kinds have fewer than {wanted:,} minimal pairs, since a pair needs a held-out "
        f"sentence that is unseen in training: {'; '.join(parts)}. Raise --sentences, or ask for "
        "fewer --pairs."
    )


def _unseen(rows: Ints, sentences: Sequences, trained_on: set[bytes]) -> Ints:
    """Return the rows whose sentence is neither trained on nor that of an earlier row."""
    first_rows: dict[bytes, int] = {}
    for row in rows.tolist():
        words = sentences[row].tobytes()
        if words not in trained_on:
            first_rows.setdefault(words, row)
    return np.array(list(first_rows.values()), int)


def _whole(fold: Fold) -> Fold:
    """Return a fold as it was before any construction was withheld."""
    return fold.whole if isinstance(fold, WithheldFold) else fold


def _trained_on(corpus: Corpus) -> Forest:
    if isinstance(corpus.fold, WithheldFold):
        return corpus.fold.trained_on(corpus.order, corpus.comp)
    return corpus.train


class _HeldOut(NamedTuple):
    """The trees that pairs are made from, and their rows among all the trees of their fold."""

    trees: Forest
    rows: Ints


@lru_cache(maxsize=1)
def _held_out(fold: Fold) -> _HeldOut:
    rows = np.concatenate([fold.rows("test"), fold.rows("validation")])
    rows = rows[fold.all_derivations.sentences.lengths[rows] <= _LONGEST_SENTENCE]
    return _HeldOut(fold.all_derivations.take(rows), rows)


def _split_by_pattern(kinds: Iterator[_Kind], fold: Fold) -> Iterator[_Kind]:
    """Yield the kinds, each in two halves if the fold withholds a construction."""
    if not isinstance(fold, WithheldFold):
        yield from kinds
        return
    has_construction = fold.is_match[_held_out(fold.whole).rows]
    for name, rows, spoil in kinds:
        yield _Kind(f"{name} {WITHHELD}", rows[has_construction[rows]], spoil)
        yield _Kind(f"{name} {OTHER}", rows[~has_construction[rows]], spoil)


def _kinds(corpus: Corpus, trees: Forest) -> Iterator[_Kind]:
    """Yield agreement at each distance, and then each switch that has another order."""
    rows, subjects, verbs, wrong_verbs = _agreement_sites(_whole(corpus.fold))
    word_place = _word_places(corpus, trees)
    between = np.abs(word_place[subjects] - word_place[verbs]) - 1
    symbols = trees.symbols.copy()
    symbols[verbs] = ~wrong_verbs  # a tree writes word i as the symbol ~i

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


def _word_places(corpus: Corpus, trees: Forest) -> Floats:
    """Return, for each node of `trees`, how many words stand up to it in the corpus's order.

    The words are counted through all the trees. A node that the order drops gets NaN.
    """
    # Reordering moves the nodes and ignores their symbols. So a copy whose symbols are the nodes'
    # own numbers comes back as a list of those numbers in the new order.
    numbered = replace(trees, symbols=np.arange(len(trees.symbols), dtype=np.int32))
    nodes_in_order = corpus.reorder(numbered).symbols
    is_word = trees.symbols[nodes_in_order] < 0  # labels have symbols of 0 or more
    places = np.full(len(trees.symbols), np.nan)
    places[nodes_in_order] = np.cumsum(is_word)
    return places


def _other_order(switch: Switch, value: str) -> str | None:
    """Return the next fixed value that keeps the same words, in an order that `value` never has.

    A switch's value is either one fixed order, or a mixture, which chooses among such orders at
    random. A fixed order may drop some roles, such as the subject, along with their words.
    """
    parts = switch.mixture(value)
    dropped = {switch.dropped_roles(part) for part in parts}
    place = switch.values.index(value)
    for other in switch.values[place:] + switch.values[:place]:
        is_fixed_and_new = other not in (*parts, *switch.mixtures)
        if is_fixed_and_new and {switch.dropped_roles(other)} == dropped:
            return other
    return None


@lru_cache(maxsize=1)
def _agreement_sites(fold: Fold) -> Ints:
    """Return [4, sites]: the fields of a `_Site` for each held-out tree that has one."""
    assert fold.grammar is not None
    trees = _held_out(fold).trees
    finder = _SiteFinder(trees, fold.grammar)
    sites = filter(None, map(finder.site, range(len(trees))))
    return np.array(list(sites), np.int64).reshape(-1, len(_Site._fields)).T


class _SiteFinder:
    """Finds agreement by the numbers at the ends of a grammar's labels, as in NP_S and VP_S.

    Here "number" is grammatical number, singular or plural. A tag is the node just above a word.
    A node's size counts the nodes of its subtree, so that of a tag is 2. The grammar's `agreement`
    lists the two endings in `numbers`, and in `subjects` how the tag of a subject may begin.
    """

    def __init__(self, trees: Forest, grammar: Grammar) -> None:
        self._trees, self._agreement = trees, grammar.agreement
        self._other_forms = _other_forms(grammar)
        parts = [label.rpartition("_") for label in trees.labels]
        self._categories = [category for category, _, _ in parts]
        self._numbers = [number if mark else "" for _, mark, number in parts]

    def site(self, row: int) -> _Site | None:
        """Return the agreement in a tree, if its main clause has one plain subject and one verb."""
        trees = self._trees
        phrases = [
            phrase
            for phrase in self._phrases_under(self._main_clause(row))
            if self._number(phrase) in self._agreement.numbers
        ]
        nouns = {phrase: self._nouns(phrase) for phrase in phrases}
        # There must be two such phrases: a subject with one noun, and a predicate with none.
        if sorted(map(len, nouns.values())) != [0, 1]:
            return None
        [subject] = [phrase for phrase in phrases if nouns[phrase]]
        [predicate] = [phrase for phrase in phrases if not nouns[phrase]]
        verbs = self._heads(predicate)
        if self._is_coordinated(subject) or len(verbs) != 1:
            return None
        [noun] = nouns[subject]
        [verb] = verbs
        # A word's node comes straight after that of its tag.
        wrong_verb = self._other_forms.get((trees.symbols[verb], ~trees.symbols[verb + 1]))
        return None if wrong_verb is None else _Site(row, noun + 1, verb + 1, wrong_verb)

    def _main_clause(self, row: int) -> int:
        """Return the highest node of a tree that is not just above one other phrase."""
        sizes, node = self._trees.sizes, int(self._trees.offsets[row])
        while sizes[node] > 2 and sizes[node + 1] + 1 == sizes[node]:
            node += 1
        return node

    def _heads(self, phrase: int) -> list[int]:
        """Return the tags that a phrase's number reaches."""
        return [node for node in self._reached_by_number(phrase) if self._trees.sizes[node] == 2]

    def _nouns(self, phrase: int) -> list[int]:
        """Return those heads of a phrase that can be a subject."""
        return [tag for tag in self._heads(phrase) if self._can_be_subject(tag)]

    def _is_coordinated(self, phrase: int) -> bool:
        """Return whether the number, on its way down, meets two children of their parent's kind."""
        for node in self._reached_by_number(phrase):
            categories = [self._category(child) for child in self._phrases_under(node)]
            if categories.count(self._category(node)) > 1:
                return True
        return False

    def _reached_by_number(self, phrase: int) -> Iterator[int]:
        """Yield a phrase, and all the nodes to which it hands down its number."""
        waiting = [phrase]
        while waiting:
            node = waiting.pop()
            yield node
            children = self._phrases_under(node)
            waiting += [child for child in children if self._number(child) == self._number(phrase)]

    def _phrases_under(self, node: int) -> list[int]:
        """Return a node's children that are not words. A tag counts as a phrase."""
        return [child for child in self._trees.children(node) if self._trees.symbols[child] >= 0]

    def _can_be_subject(self, tag: int) -> bool:
        return self._trees.labels[self._trees.symbols[tag]].startswith(self._agreement.subjects)

    def _number(self, node: int) -> str:
        return self._numbers[self._trees.symbols[node]]

    def _category(self, node: int) -> str:
        return self._categories[self._trees.symbols[node]]


def _other_forms(grammar: Grammar) -> dict[tuple[int, int], int]:
    """Map the ids of each tag and word to the id of the same word in the other number.

    A grammar does not link the two forms, so the n-th word of Verb_S is paired with the n-th of
    Verb_P.
    """
    index = {word: position for position, word in enumerate(grammar.words)}
    members: dict[str, list[int]] = defaultdict(list)
    for rule in grammar.rules:
        if len(rule.right) == 1 and isinstance(rule.right[0], Word):
            members[rule.left].append(index[rule.right[0].text])
    numbers = grammar.agreement.numbers
    forms = {}
    for tag, words in members.items():
        stem, _, number = tag.rpartition("_")
        if number in numbers:
            other_number = numbers[1] if number == numbers[0] else numbers[0]
            others = members.get(f"{stem}_{other_number}", [])
            symbol = grammar.nonterminals.index(tag)
            for word, other in zip(words, others, strict=False):
                forms[symbol, word] = other
    return forms
