"""A text held in memory, and each family of its impossible languages as a source of flat trees."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Ints, select_rows
from hf_synlm.data.folds import DEFAULT_SENTENCES
from hf_synlm.data.hops import Spelling, Verb
from hf_synlm.data.perturbations import HOPS, PUBLISHED, Line, Perturbation, perturbation_named, registered_names
from hf_synlm.data.sources.base import GrammarSource, Split, TreeSource
from hf_synlm.data.sources.files import Collection, Parts, Paths, digest_of, parts_of
from hf_synlm.data.sources.text import NO_VERBS, Tokens, read_text_lines, subword_spelling
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.forest import Forest

_GRAMMAR_FILE = re.compile(r"\.(gr|pcfg|cfg|ya?ml)(:[\w-]+)?$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class PerturbedSource(TreeSource):
    """The languages of one family. Its trees are the first language's sentences, each flat under a root.

    For each other language, `moves` says how far from each place the node stands that lands there. With
    `only_fold`, every fold has that one's split.
    """

    trees: Forest
    names: tuple[str, ...]
    moves: dict[str, Ints]
    parts: Parts
    text_description: dict[str, Any]
    only_fold: int | None = None

    @cached_property
    def digest(self) -> str:
        return digest_of([self.digest_of(name) for name in self.names], self.names, self.only_fold)

    def digest_of(self, name: str) -> str:
        """Of one language, whichever others are beside it."""
        return digest_of(self.trees.symbols, self.trees.words, self.parts.of_sentence, self.moves.get(name))

    @cached_property
    def orders(self) -> Orders:
        return Orders((Switch(name="language", values=self.names),))

    @property
    def folds(self) -> int:
        return self.parts.folds if self.only_fold is None else limits.FOLDS

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return self.trees

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        return self.parts.splits(self.text_description["name"], fold if self.only_fold is None else self.only_fold)

    def simplified(self, derivations: Forest) -> Forest:
        return derivations

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        raise NotImplementedError("a perturbation may differ from sentence to sentence: use Corpus.trees")

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        if order == self.names[0]:
            return trees
        moves = self.moves[order][select_rows(self.trees.offsets, rows)[0]]
        return replace(trees, symbols=trees.symbols[np.arange(len(moves)) + moves])

    @property
    def description(self) -> dict[str, Any]:
        sizes = {"sentences": len(self.trees), "words": len(self.trees.symbols) - len(self.trees)}
        return self.text_description | sizes | {"dropped": self.text_description["sentences"] - len(self.trees)}


@dataclass(frozen=True, eq=False)
class Text:
    """`verbs` are by row, for the sentences that have any. Every language splits the sentences alike."""

    sentences: Forest
    verbs: dict[int, Sequence[Verb]]
    parts: Parts
    origin: dict[str, Any]
    tokens: Tokens = "words"

    @classmethod
    def read(
        cls,
        paths: Paths,
        *,
        keep_splits: bool = False,
        sentences: int | None = None,
        tokens: Tokens = "words",
        licence: str | None = None,
    ) -> "Text":
        collection = Collection.at(paths, licence, keep_splits)
        most = limits.SENTENCES + 1 if collection.parts or sentences is None else sentences
        starts: list[list[bool]] = []
        verbs: dict[int, Sequence[Verb]] = {}

        def word_lists(files: Iterable[str | Path]) -> Iterator[Sequence[str]]:
            row = 0
            for file in files:
                starts.append([])
                for starts_document, line in read_text_lines(file, streamed=most <= limits.SENTENCES):
                    starts[-1].append(starts_document)
                    if line.verbs:
                        verbs[row] = line.verbs
                    row += 1
                    yield line.words

        forest = Forest.flat(islice(word_lists(collection.files), most))
        if len(forest) > limits.SENTENCES:
            cause = f"is past the limit of {limits.SENTENCES:,} sentences; take the first so many with `sentences`"
            raise error_at(collection.name, None, cause)
        rows, parts = parts_of(collection, starts, np.ones(len(forest), bool), sentences)
        if len(rows) < len(forest):
            forest = forest.take(rows)
            verbs = {place: verbs[row] for place, row in enumerate(rows.tolist()) if row in verbs}
        parts = parts.without_copies(collection.name, forest)
        return cls(forest, verbs, parts, {"kind": "text"} | collection.description, tokens)

    @classmethod
    def sampled(cls, grammar: str, sentences: int | None, seed: int, tokens: Tokens = "words") -> "Text":
        """What `synlm sample` prints. `NAME:ORDER` chooses the order."""
        name, typed = split_order(grammar)
        source = GrammarSource(load_grammar(name))
        order, comp = source.language(typed or source.orders.names[0])
        trees = source.arranged(source.derivations(0, sentences or DEFAULT_SENTENCES, seed), order, comp)
        forest = Forest.flat(chain.from_iterable(batch.word_lists() for batch in trees.batches()))
        parts = Parts.dealt(grammar, np.zeros(len(forest), int), np.zeros(len(forest), bool))
        origin = source.description | {"grammar_digest": source.digest}
        return cls(forest, {}, parts, origin | {"name": origin["name"] + f":{order}" * bool(typed)}, tokens)

    @cached_property
    def digest(self) -> str:
        forest = self.sentences
        return digest_of(forest.symbols, forest.words, list(self.verbs.items()), self.parts.of_sentence, self.tokens)

    @property
    def description(self) -> dict[str, Any]:
        sizes = {"sentences": len(self.sentences), "words": len(self.sentences.symbols) - len(self.sentences)}
        return self.origin | sizes | {"splits": self.parts.how}

    @property
    def languages(self) -> list[str]:
        """The published languages that this text can make, and those that the user added."""
        added = [name for name in registered_names() if self.verbs or perturbation_named(name).control not in HOPS]
        return [*(name for name in PUBLISHED if self.verbs or name not in HOPS), *added]

    def lines(self) -> Iterator[Line]:
        word_lists = chain.from_iterable(batch.word_lists() for batch in self.sentences.batches())
        return (Line(words, self.verbs.get(row, ())) for row, words in enumerate(word_lists))

    def source(self, names: Sequence[str], seed: int) -> PerturbedSource:
        """Languages that hold the same tokens as the first of them."""
        first, *others = map(perturbation_named, names)
        trees, is_kept = self._language(first, seed)
        moves = {other.name: _moves(first, trees, other, self._language(other, seed)[0]) for other in others}
        return PerturbedSource(trees, (first.name, *moves), moves, self.parts.take(is_kept), self.description)

    @cached_property
    def _spelling(self) -> Spelling:
        return subword_spelling(self.lines()) if self.tokens == "subwords" else list

    def _language(self, perturbation: Perturbation, seed: int) -> tuple[Forest, Bools]:
        if perturbation.name in HOPS and not self.verbs:
            raise error_at(self.origin["name"], None, f"has no finite third-person present verb: {NO_VERBS}")
        is_kept = np.zeros(len(self.sentences), bool)

        def kept() -> Iterator[list[str]]:
            for row, tokens in enumerate(perturbation.applied(self.lines(), seed, self._spelling)):
                if tokens is not None:
                    is_kept[row] = True
                    yield tokens

        return Forest.flat(kept()), is_kept


def open_text(
    paths: Paths | None,
    grammar: str | Path | None = None,
    *,
    keep_splits: bool = False,
    sentences: int | None = None,
    seed: int = 1,
    tokens: Tokens = "words",
    licence: str | None = None,
) -> Text:
    """The first `sentences` of some files, or so many of a grammar. A grammar's file may stand for either."""
    alone = paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths
    if not grammar and isinstance(alone, str | Path) and _GRAMMAR_FILE.search(str(alone)):
        paths, grammar = None, alone
    if bool(paths) == bool(grammar):
        raise InputError("name either the files of a text or a grammar to sample" + ", not both" * bool(paths))
    if paths:
        return Text.read(paths, keep_splits=keep_splits, sentences=sentences, tokens=tokens, licence=licence)
    if keep_splits or licence:
        raise InputError("keep_splits and licence apply to files, not to a grammar's sample")
    return Text.sampled(str(grammar), sentences, seed, tokens)


def _moves(control: Perturbation, written: Forest, language: Perturbation, moved: Forest) -> Ints:
    """Matches each sentence's tokens in two languages, equal ones from left to right."""
    index = {word: place for place, word in enumerate(written.words)}
    renamed = np.array([0, *(~index.get(word, len(index)) for word in reversed(moved.words))], np.int32)
    if np.array_equal(written.offsets, moved.offsets):
        sentence = np.repeat(np.arange(len(written)) << 32, np.diff(written.offsets))
        keys = sentence - written.symbols, sentence - renamed[moved.symbols]
        old, new = (np.argsort(key, kind="stable") for key in keys)
        if np.array_equal(keys[0][old], keys[1][new]):
            moves = np.empty(len(old), np.min_scalar_type(-int(written.sizes.max())))
            moves[new] = old - new
            return moves
    cause = f"{language.name} does not hold the same tokens in each sentence as its control {control.name}"
    raise InputError(f"{cause}, so the two cannot be compared; register a control that does, and name it in `control`")
