"""A text as a source, and its impossible languages.

Each sentence is a flat tree, with its words under one root. An impossible language perturbs each
sentence, by shuffling it for example. It is compared with its control, which has the same tokens in
each sentence in another order. A family is a control and the languages that are compared with it.
Only the control's sentences are stored, and each other language is stored as the moves of those
tokens. `TreeSource` describes the methods.
"""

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
    """A text as it is written.

    Attributes:
        partition: How the sentences are split into folds.
        verbs: By a sentence's row, its verbs that the hop languages (`HOPS`) mark. Those write a
            verb's number as a token of its own, at or after the verb.
        tokens: Whether a perturbation moves words or subwords.
    """

    partition: Partition
    verbs: dict[int, Sequence[Verb]]
    tokens: Tokens

    @classmethod
    def read(cls, files: CorpusFiles, sentences: int | None, tokens: Tokens) -> "TextSource":
        """Read the first `sentences` of some `files`, or all. A perturbation will move `tokens`."""
        # One sentence past the limit shows that the text is too long. A corpus with splits of its
        # own is read whole, since its test file may come last.
        most = limits.SENTENCES + 1 if files.parts or sentences is None else sentences
        document_starts: list[list[bool]] = []
        verbs: dict[int, Sequence[Verb]] = {}

        def word_lists() -> Iterator[Sequence[str]]:
            row = 0
            for path in files.paths:
                document_starts.append([])
                # A file may have any size if only its first sentences are taken.
                lines = read_text_lines(path, streamed=most <= limits.SENTENCES)
                for starts_document, line in lines:
                    document_starts[-1].append(starts_document)
                    if line.verbs:
                        verbs[row] = line.verbs
                    row += 1
                    yield line.words

        trees = Forest.flat(islice(word_lists(), most))
        if len(trees) > limits.SENTENCES:
            cause = f"is past the limit of {limits.SENTENCES:,} sentences"
            raise error_at(files.name, None, f"{cause}; take the first so many with `sentences`")
        is_usable = np.ones(len(trees), bool)
        rows, partition = partitioned(files, document_starts, is_usable, sentences)
        if len(rows) < len(trees):
            trees = trees.take(rows)
            verbs = {place: verbs[row] for place, row in enumerate(rows.tolist()) if row in verbs}
        partition = partition.without_copies(files.name, trees)
        return cls(trees, files.origin("text"), partition, verbs, tokens)

    @classmethod
    def sampled(
        cls, source: GrammarSource, order: str | None, *, sentences: int, seed: int, tokens: Tokens
    ) -> "TextSource":
        """Return as a text the sentences that `synlm sample` prints for a grammar.

        Args:
            source: The grammar.
            order: Its word order, or None for the rules as written.
            sentences: The size of the sample.
            seed: The seed of the sample.
            tokens: What a perturbation will move.
        """
        order_name, comp = source.language(order or source.default_order)
        derivations = source.arranged(source.sample(sentences, seed), order_name, comp)
        origin = source.description | {"grammar_digest": source.digest}
        if order:
            origin["name"] += f":{order_name}"
        # A sample marks no documents, so it is split into folds by runs of sentences.
        documents, is_marked = np.zeros(sentences, int), np.zeros(sentences, bool)
        partition = Partition.dealt(origin["name"], documents, is_marked)
        trees = Forest.flat(_word_lists(derivations))
        return cls(trees, origin, partition, verbs={}, tokens=tokens)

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

    def perturbed(
        self, names: Sequence[str], seed: int, *, for_patterns: bool = False
    ) -> "PerturbedSource":
        """Return one family of impossible languages, which all split the text alike.

        Args:
            names: A control, and then the languages that hold the same tokens.
            seed: The seed of the random perturbations.
            for_patterns: Whether to keep the text as it is written too, for TGrep2 patterns.
        """
        control, *others = map(perturbation_named, names)
        trees, is_kept = self._language(control, seed)
        moves = {}
        for other in others:
            moved, _ = self._language(other, seed)
            moves[other.name] = _moves(control, trees, other, moved)
            del moved  # a whole corpus, which would otherwise stay while the next is made
        return PerturbedSource(
            trees,
            self.description,
            self.partition.take(is_kept),
            names=(control.name, *moves),
            moves=moves,
            written=self.trees.take(np.flatnonzero(is_kept)) if for_patterns else None,
        )

    def _lines(self) -> Iterator[Line]:
        for row, words in enumerate(_word_lists(self.trees)):
            yield Line(words, self.verbs.get(row, ()))

    @cached_property
    def _spelling(self) -> Spelling:
        """A function that turns words into the tokens to move. `list` leaves them whole."""
        return subword_spelling(self._lines()) if self.tokens == "subwords" else list

    def _language(self, perturbation: Perturbation, seed: int) -> tuple[Forest, Bools]:
        """Return the perturbed sentences, and whether the language keeps each of the text's."""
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
    """One family of a text's impossible languages.

    Attributes:
        trees: The sentences of the control.
        partition: How they are split into folds.
        names: The control, and then the other languages.
        moves: [nodes] For each other language, the steps from each place to the place at which the
            control has the same token. The language's symbol i is the control's `i + moves[i]`.
        only_fold: If given, every fold has the splits of this one, so the text's size does not
            limit the number of folds.
        written: The same sentences before any perturbation, if a pattern is to see them.
    """

    partition: Partition
    names: tuple[str, ...]
    moves: dict[str, Ints]
    only_fold: int | None = None
    written: Forest | None = None

    @cached_property
    def digest(self) -> str:
        return digest_of([self.digest_of(name) for name in self.names], self.names, self.only_fold)

    def digest_of(self, name: str) -> str:
        """Return the digest of the language `name`, whichever others are beside it."""
        return digest_of(
            self.trees.symbols,
            self.trees.words,
            self.partition.part_of_sentence,
            self.moves.get(name),
        )

    def pattern_trees(self, derivations: Forest) -> Forest:
        return derivations if self.written is None else self.written

    @cached_property
    def pattern_digest(self) -> str:
        seen = self.pattern_trees(self.trees)
        return digest_of(self.digest, seen.symbols, seen.words)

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
        nodes, _ = select_rows(self.trees.offsets, rows)
        moves = self.moves[order][nodes]
        return replace(trees, symbols=trees.symbols[np.arange(len(moves)) + moves])

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"dropped": self.origin["sentences"] - len(self.trees)}


def _word_lists(trees: Forest) -> Iterator[list[str]]:
    return chain.from_iterable(batch.word_lists() for batch in trees.batches())


def _moves(control: Perturbation, unmoved: Forest, language: Perturbation, moved: Forest) -> Ints:
    """Return for each place in `moved` how far off its token stands in the control, `unmoved`.

    The nodes of both are sorted by their sentence and then their token. If each sentence has the
    same tokens in both, the sorted lists are equal, and so pair the nodes. Equal tokens of a
    sentence are paired from left to right.
    """
    index = {word: place for place, word in enumerate(unmoved.words)}
    # The symbol 0 is the root, and ~i is word i. A word that the control lacks gets an unused one.
    words = [~index.get(word, len(index)) for word in moved.words]
    # This has the control's symbol for each symbol of `moved`. The index ~i counts from the end.
    renamed = np.array([0, *reversed(words)], np.int32)
    if np.array_equal(unmoved.offsets, moved.offsets):
        # A node's key has its sentence in the upper 32 bits, and its token in the lower.
        sentence = np.repeat(np.arange(len(unmoved)) << 32, np.diff(unmoved.offsets))
        old_keys = sentence - unmoved.symbols
        new_keys = sentence - renamed[moved.symbols]
        old = np.argsort(old_keys, kind="stable")
        new = np.argsort(new_keys, kind="stable")
        if np.array_equal(old_keys[old], new_keys[new]):
            # No token moves further than its sentence is long, so one byte is usually enough.
            moves = np.empty(len(old), np.min_scalar_type(-int(unmoved.sizes.max())))
            moves[new] = old - new
            return moves
    raise InputError(
        f"{language.name} does not hold the same tokens in each sentence as its control "
        f"{control.name}, so the two cannot be compared; register a control that does, and name it "
        "in `control`"
    )
