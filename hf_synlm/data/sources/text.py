"""A text as a source, and its impossible languages. Each sentence is a flat tree: its words under one root."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Ints, select_rows
from hf_synlm.data.hops import Spelling, Verb
from hf_synlm.data.perturbations import (
    HOPS,
    PUBLISHED,
    Line,
    Perturbation,
    perturbation_named,
    registered_names,
)
from hf_synlm.data.sources.base import GrammarSource, Split, digest_of
from hf_synlm.data.sources.files import CorpusFiles
from hf_synlm.data.sources.sentences import NO_VERBS, Tokens, read_text_lines, subword_spelling
from hf_synlm.data.sources.splits import FixedSource, Partition, partitioned
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.forest import Forest


@dataclass(frozen=True, eq=False)
class TextSource(FixedSource):
    """A text as it is written. `verbs` has, by row, those that the hop languages mark."""

    partition: Partition
    verbs: dict[int, Sequence[Verb]]
    tokens: Tokens

    @classmethod
    def read(cls, files: CorpusFiles, sentences: int | None, tokens: Tokens) -> "TextSource":
        """The first `sentences` of the files, or all."""
        most = limits.SENTENCES + 1 if files.parts or sentences is None else sentences
        document_starts: list[list[bool]] = []
        verbs: dict[int, Sequence[Verb]] = {}

        def word_lists() -> Iterator[Sequence[str]]:
            row = 0
            for path in files.paths:
                document_starts.append([])
                for starts_document, line in read_text_lines(
                    path, streamed=most <= limits.SENTENCES
                ):
                    document_starts[-1].append(starts_document)
                    if line.verbs:
                        verbs[row] = line.verbs
                    row += 1
                    yield line.words

        trees = Forest.flat(islice(word_lists(), most))
        if len(trees) > limits.SENTENCES:
            cause = f"is past the limit of {limits.SENTENCES:,} sentences; take the first so many with `sentences`"
            raise error_at(files.name, None, cause)
        rows, partition = partitioned(files, document_starts, np.ones(len(trees), bool), sentences)
        if len(rows) < len(trees):
            trees = trees.take(rows)
            verbs = {place: verbs[row] for place, row in enumerate(rows.tolist()) if row in verbs}
        return cls(
            trees, files.origin("text"), partition.without_copies(files.name, trees), verbs, tokens
        )

    @classmethod
    def sampled(
        cls, source: GrammarSource, order: str | None, *, sentences: int, seed: int, tokens: Tokens
    ) -> "TextSource":
        """The sentences that `synlm sample` prints for a grammar."""
        language = source.language(order or source.default_order)
        derivations = source.arranged(source.sample(sentences, seed), *language)
        origin = source.description | {"grammar_digest": source.digest}
        if order:
            origin["name"] += f":{language[0]}"
        partition = Partition.dealt(
            origin["name"], np.zeros(sentences, int), np.zeros(sentences, bool)
        )
        return cls(
            Forest.flat(_word_lists(derivations)), origin, partition, verbs={}, tokens=tokens
        )

    @cached_property
    def digest(self) -> str:
        trees, parts = self.trees, self.partition.part_of_sentence
        return digest_of(trees.symbols, trees.words, list(self.verbs.items()), parts, self.tokens)

    def simplified(self, derivations: Forest) -> Forest:
        return derivations

    @property
    def languages(self) -> list[str]:
        """The published languages that this text can make, and those that the user added."""
        added = [
            name
            for name in registered_names()
            if self.verbs or perturbation_named(name).control not in HOPS
        ]
        return [*(name for name in PUBLISHED if self.verbs or name not in HOPS), *added]

    def perturbed(self, names: Sequence[str], seed: int) -> "PerturbedSource":
        """One family of languages: a control, and then those that hold the same tokens. All split the text alike."""
        control, *others = map(perturbation_named, names)
        trees, is_kept = self._language(control, seed)
        moves = {
            other.name: _moves(control, trees, other, self._language(other, seed)[0])
            for other in others
        }
        return PerturbedSource(
            trees, self.description, self.partition.take(is_kept), (control.name, *moves), moves
        )

    def _lines(self) -> Iterator[Line]:
        return (
            Line(words, self.verbs.get(row, ()))
            for row, words in enumerate(_word_lists(self.trees))
        )

    @cached_property
    def _spelling(self) -> Spelling:
        return subword_spelling(self._lines()) if self.tokens == "subwords" else list

    def _language(self, perturbation: Perturbation, seed: int) -> tuple[Forest, Bools]:
        """The perturbed sentences, and for each of the text's whether the language keeps it."""
        if perturbation.name in HOPS and not self.verbs:
            raise error_at(self.name, None, f"has no finite third-person present verb: {NO_VERBS}")
        is_kept = np.zeros(len(self.trees), bool)

        def kept() -> Iterator[list[str]]:
            for row, tokens in enumerate(perturbation.applied(self._lines(), seed, self._spelling)):
                if tokens is not None:
                    is_kept[row] = True
                    yield tokens

        return Forest.flat(kept()), is_kept


@dataclass(frozen=True, eq=False)
class PerturbedSource(FixedSource):
    """One family of a text's impossible languages. `trees` are the sentences of the first of `names`, the control.

    For each other language, `moves` says how far from each place the node stands that lands there. With
    `only_fold`, every fold has that fold's splits.
    """

    partition: Partition
    names: tuple[str, ...]
    moves: dict[str, Ints]
    only_fold: int | None = None

    @cached_property
    def digest(self) -> str:
        return digest_of([self.digest_of(name) for name in self.names], self.names, self.only_fold)

    def digest_of(self, name: str) -> str:
        """The digest of one language, whichever others are beside it."""
        return digest_of(
            self.trees.symbols,
            self.trees.words,
            self.partition.part_of_sentence,
            self.moves.get(name),
        )

    @cached_property
    def orders(self) -> Orders:
        return Orders((Switch(name="language", values=self.names),))

    @property
    def folds(self) -> int:
        return self.partition.folds if self.only_fold is None else limits.FOLDS

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        return super().splits(fold if self.only_fold is None else self.only_fold, trees)

    def simplified(self, derivations: Forest) -> Forest:
        return derivations

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        raise NotImplementedError(
            "a perturbation may differ from sentence to sentence: use Corpus.trees"
        )

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        if order == self.names[0]:
            return trees
        moves = self.moves[order][select_rows(self.trees.offsets, rows)[0]]
        return replace(trees, symbols=trees.symbols[np.arange(len(moves)) + moves])

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"dropped": self.origin["sentences"] - len(self.trees)}


def _word_lists(trees: Forest) -> Iterator[list[str]]:
    return chain.from_iterable(batch.word_lists() for batch in trees.batches())


def _moves(control: Perturbation, written: Forest, language: Perturbation, moved: Forest) -> Ints:
    """For each place in `moved`, how far off its token stands in `written`. Equal tokens match from left to right."""
    index = {word: place for place, word in enumerate(written.words)}
    renamed = np.array(
        [0, *(~index.get(word, len(index)) for word in reversed(moved.words))], np.int32
    )
    if np.array_equal(written.offsets, moved.offsets):
        sentence = np.repeat(np.arange(len(written)) << 32, np.diff(written.offsets))
        keys = sentence - written.symbols, sentence - renamed[moved.symbols]
        old, new = (np.argsort(key, kind="stable") for key in keys)
        if np.array_equal(keys[0][old], keys[1][new]):
            moves = np.empty(len(old), np.min_scalar_type(-int(written.sizes.max())))
            moves[new] = old - new
            return moves
    cause = f"{language.name} does not hold the same tokens in each sentence as its control {control.name}"
    raise InputError(
        f"{cause}, so the two cannot be compared; register a control that does, and name it in `control`"
    )
