"""Minimal pairs made from held-out trees: one string in the language and one, by the oracle, outside it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np

from hf_synlm.arrays import Floats, Ints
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
_TIE_NATS = 1e-9


@dataclass(frozen=True)
class MinimalPairs:
    """`sentences` holds the good tree of each pair and then the bad tree of each, simplified."""

    conditions: list[str]
    sentences: Forest

    def tally(self, nats: Floats) -> dict[str, list[float]]:
        """For each condition, how many good strings cost less (a tie counts half), and out of how many."""
        good, bad = nats.reshape(2, -1)
        wins = np.where(np.isclose(good, bad, rtol=0, atol=_TIE_NATS), 0.5, good < bad)
        conditions = np.array(self.conditions)
        wins[np.isnan(good) | np.isnan(bad)] = np.nan
        return {
            name: [float(wins[conditions == name].sum()), self.conditions.count(name)]
            for name in dict.fromkeys(self.conditions)
        }


def minimal_pairs(corpus: Corpus, count: int) -> MinimalPairs:
    """Up to `count` pairs for agreement at each distance, and for each switch."""
    if corpus.grammar is None:
        raise InputError(
            f"minimal pairs need a true grammar to judge them, which {corpus.fold.source.description['name']} lacks"
        )
    oracle = Oracle(corpus.grammar)
    held_out = _held_out(corpus.fold)
    good = corpus.reorder(held_out)
    good_sentences = good.sentences_over(corpus.grammar.words)
    conditions: list[str] = []
    good_rows, bad_parts = [], []
    for condition, rows, bad in _candidates(corpus, held_out, _CANDIDATES_PER_PAIR * count):
        checked = np.flatnonzero(
            np.isinf(oracle.sentence_nats(bad.sentences_over(corpus.grammar.words)))
        )[:count]
        checked = checked[np.isfinite(oracle.sentence_nats(good_sentences.take(rows[checked])))]
        conditions += [condition] * len(checked)
        good_rows.append(rows[checked])
        bad_parts.append(bad.take(checked))
    sentences = reduce(
        Forest.followed_by, bad_parts, good.take(np.concatenate([np.empty(0, int), *good_rows]))
    )
    return MinimalPairs(conditions, sentences.simplified() if conditions else sentences)


@lru_cache(maxsize=1)
def _held_out(fold: Fold) -> Forest:
    trees = fold.derivations("test").followed_by(fold.derivations("validation"))
    return trees.take(np.flatnonzero(trees.sentences.lengths <= _LONGEST_SENTENCE))


def _candidates(corpus: Corpus, trees: Forest, most: int) -> Iterator[tuple[str, Ints, Forest]]:
    """Each condition with some of the trees' rows, and those trees spoilt."""
    rows, subjects, verbs, wrong_verbs = _agreement_sites(corpus.fold)
    source = corpus.reorder(
        replace(trees, symbols=np.arange(len(trees.symbols), dtype=np.int32))
    ).symbols
    word_place = np.full(
        len(trees.symbols), np.nan
    )  # a dropped word has no place, and so no distance
    word_place[source] = np.cumsum(trees.symbols[source] < 0)
    between = np.abs(word_place[subjects] - word_place[verbs]) - 1
    symbols = trees.symbols.copy()
    symbols[verbs] = ~wrong_verbs
    for name, (fewest, furthest) in _DISTANCES.items():
        chosen = rows[(fewest <= between) & (between <= furthest)][:most]
        yield (
            f"agreement {name}",
            chosen,
            corpus.reorder(replace(trees, symbols=symbols).take(chosen)),
        )

    switches = corpus.fold.source.orders.switches
    for index, switch in enumerate(switches):
        chosen = trees.rows_with_switch(index)[:most]
        if other := _other_order(switch, corpus.setting[switch.name]):
            spoilt = trees.take(chosen).reordered(switches, corpus.setting | {switch.name: other})
            yield f"switch {switch.name}", chosen, spoilt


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
