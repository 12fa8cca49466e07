"""The rows of the three datasets, which `load_dataset`, `export` and `train` all get here.

`wordorder` is a grammar's or a treebank's sentences in any word order. `memory` is trees for the
study of memory tokens. `impossible` is a text whose words are shuffled, reversed or marked.

A derivation is a tree with its full labels and its part-of-speech tags. Simplifying it cuts each
label at its first `_` and drops the tags.
"""

from functools import cached_property
from typing import Any, cast

import numpy as np

from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.hub import options as schemas
from hf_synlm.data.perturbations import perturbation_named
from hf_synlm.data.sources.base import (
    DEFAULT_SENTENCES,
    SPLITS,
    GrammarSource,
    Split,
    TreeSource,
    digest_of,
)
from hf_synlm.data.sources.loading import SourceOptions, open_source
from hf_synlm.data.sources.orderings import OrderingSource
from hf_synlm.data.sources.text import TextSource
from hf_synlm.data.withholding import (
    CONTROL,
    OTHER,
    WITHHELD,
    WITHOUT,
    Construction,
    WithheldFold,
)
from hf_synlm.grammar.loading import is_builtin
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.documents import Schema, field_name, validated
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.treebank import bracketed

# Raise this whenever the same options give other rows, so that caches are not reused.
GENERATOR_VERSION = 2
# These options may hold the user's paths. `provenance` describes the source in their place.
_NOT_SETTINGS = {"grammar", "treebank", "data_files", "relations", "ordering", "licence"}


class DatasetRows:
    """One dataset under one set of options, in any of its languages.

    This class is the dataset `wordorder`, which is a fold in any word order.

    Args:
        source: Where its trees come from.
        options: Its checked options. Which fields they have depends on the kind of source.

    Attributes:
        actions: The kind of parser actions in the column `actions`, or None for no such column.
        mem: About how many words apart the tokens of the column `memory` are, or None for no such
            column.
        construction: The tree patterns whose sentences are withheld from training, if any.
    """

    name = "wordorder"
    has_trees = True

    def __init__(self, source: TreeSource, options: Any) -> None:
        self.source, self.options = source, options
        self.actions, self.mem = getattr(options, "actions", None), getattr(options, "mem", None)
        patterns = getattr(options, "withhold", None)
        self.construction = None if patterns is None else Construction.of(patterns)
        self._checked: set[str] = set()  # the languages whose withheld fold is known to be usable

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the splits."""
        return (*SPLITS, WITHHELD) if self.construction else SPLITS

    @property
    def languages(self) -> list[str]:
        """The languages that an export writes by default."""
        if isinstance(self.source, OrderingSource):
            return list(self.source.grammars)
        # A reference is a language that no switches make, such as a treebank's attested order.
        return [*self.source.orders.names, *self.source.references]

    def language(self, typed: str | None) -> str:
        """Return the exact name of the language that was `typed`. A lone language needs none."""
        names = self.languages
        if typed is None and len(names) > 1:
            what = "an order" if self.has_trees else "a language"
            raise InputError(
                f"name {what}, as in load_dataset('hf_synlm/{self.name}', '{names[0]}')"
            )
        return self._exact_name(typed or names[0])

    def _exact_name(self, typed: str) -> str:
        order, _ = self.source.language(typed, self.options.comp)
        return order

    def comp(self, language: str) -> str | None:
        """Return a language's values of the switches that are not part of its name."""
        _, comp = self.source.language(language, self.options.comp)
        return comp

    def derivations(self, language: str, split: str) -> Forest:
        """Return the derivations of one split of a language."""
        corpus = self.corpus(language)
        fold = corpus.fold
        if not (isinstance(fold, WithheldFold) and split in ("test", WITHHELD)):
            return corpus.derivations(cast(Split, split))
        # The fold's test part is divided: `withheld` has the construction, and `test` lacks it.
        masks = fold.tested(corpus.order, corpus.comp)
        is_in_split = masks[OTHER if split == "test" else WITHHELD]
        return corpus.derivations("test").take(np.flatnonzero(is_in_split))

    def corpus(self, language: str) -> Corpus:
        """Return the fold in one language.

        Raises:
            InputError: If a withheld construction leaves too little to train on or to test.
        """
        corpus = self._corpus(language)
        if isinstance(corpus.fold, WithheldFold) and language not in self._checked:
            corpus.fold.check(corpus.order, corpus.comp)
            self._checked.add(language)
        return corpus

    def _corpus(self, language: str) -> Corpus:
        return Corpus(self._fold, *self.source.language(language, self.options.comp))

    @cached_property
    def _fold(self) -> Fold:
        return self._fold_of(self.source)

    def _fold_of(self, source: TreeSource) -> Fold:
        fold = Fold(
            source,
            self.options.fold,
            sentences=self.options.sentences or DEFAULT_SENTENCES,
            seed=getattr(self.options, "seed", 1),  # a treebank has no seed
            max_train_length=self.options.max_train_length,
        )

        if self.construction is None:
            return fold
        # A control loses as many sentences as have the construction, but chosen at random.
        return WithheldFold(fold, self.construction, CONTROL if self.options.control else WITHOUT)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that decide the rows, apart from those that name files."""
        # The options of withholding count only if used, so that they change no other digest.
        of_withholding = set(schemas.WithholdOptions.model_fields)
        settings = self.options.model_dump(exclude=_NOT_SETTINGS | of_withholding)
        if self.construction:
            settings["withhold"] = list(self.construction.patterns)
            settings["control"] = self.options.control
        return settings

    @property
    def provenance(self) -> dict[str, Any]:
        """The source's `kind`, `name` and `digest`, and where known its `licence` and sizes."""
        return {"digest": self.source.digest} | self.source.description

    def digest(self, language: str) -> str:
        """Return a digest of all that decides one language's rows."""
        source = self._source_of(language)
        # Patterns can match what the rows do not show, such as a treebank's relations.
        # `pattern_digest` covers that too.
        of_source = source.pattern_digest if self.construction else source.digest
        return digest_of(GENERATOR_VERSION, self.name, of_source, self.settings)

    def _source_of(self, language: str) -> TreeSource:
        return self.source

    @property
    def column_names(self) -> list[str]:
        """The names of the columns that these options give."""
        wanted = {"text": True, "tree": self.has_trees, "actions": self.actions, "memory": self.mem}
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def column(self, derivations: Forest, name: str) -> list[str]:
        """Return the cells of the column `name` for some derivations."""
        if name == "text":
            return derivations.texts()
        if name == "memory":
            return memory_texts(derivations, self.options.mem)
        if name == "actions":
            return action_texts(derivations.simplified(), self.options.actions)
        # The memory study's labels end in their height, as in NP_3, which simplifying would cut.
        return bracketed(derivations if self.name == "memory" else derivations.simplified())

    def columns(self, derivations: Forest) -> dict[str, list[str]]:
        """Return all the columns for some derivations, by name."""
        return {name: self.column(derivations, name) for name in self.column_names}


class _MemoryRows(DatasetRows):
    """The memory study trains on all its `sentences`, so its other splits are extra samples."""

    name = "memory"
    source: GrammarSource

    def derivations(self, language: str, split: str) -> Forest:
        order, comp = self.source.language(language, self.options.comp)
        return self.source.arranged(self._samples[split], order, comp)

    @cached_property
    def _samples(self) -> dict[str, Forest]:
        size, tenth, seed = self.options.sentences, self.options.sentences // 10, self.options.seed
        return {
            "train": self.source.sample(size, seed),
            "test": self.source.sample(tenth, seed, skip=size),
            "validation": self.source.sample(tenth, seed, skip=size + tenth),
        }


class _ImpossibleRows(DatasetRows):
    """Perturbed text. Its trees are flat."""

    name = "impossible"
    has_trees = False
    source: TextSource

    def __init__(self, source: TextSource, options: Any) -> None:
        super().__init__(source, options)
        self._last_fold: dict[str, Fold] = {}

    @property
    def languages(self) -> list[str]:
        return self.source.languages

    def _exact_name(self, typed: str) -> str:
        return perturbation_named(typed).name

    def comp(self, language: str) -> None:
        return None

    def _corpus(self, language: str) -> Corpus:
        return Corpus(self._fold_in(language), self._exact_name(language), NO_VARIANT)

    def _source_of(self, language: str) -> TreeSource:
        # The perturbed text itself counts, since a user's perturbation can change under one name.
        return self._fold_in(language).source

    def _fold_in(self, language: str) -> Fold:
        """Return a language's fold. Only the last is kept, since each holds the whole text."""
        if language not in self._last_fold:
            # Patterns search the text as it was written, so that must then be kept too.
            for_patterns = self.construction is not None
            source = self.source.perturbed([language], self.options.seed, for_patterns=for_patterns)
            self._last_fold = {language: self._fold_of(source)}
        return self._last_fold[language]


def open_dataset(name: str, **given: Any) -> DatasetRows:
    """Open one of the three datasets.

    Args:
        name: `wordorder`, `memory` or `impossible`.
        given: Its options. One that is None is left out.

    Raises:
        InputError: If an option is wrong, or if the dataset's source would not use it.
    """
    name = name.lower().removeprefix("hf_synlm/")
    given = {key: value for key, value in given.items() if value is not None}
    by_field_name = {field_name(key): value for key, value in given.items()}
    schema, what = _schema_of(name, by_field_name)
    for key in by_field_name:
        if key in schemas.EVERY_OPTION and key not in schema.model_fields:
            raise error_at(name, None, f"{key} does not apply to {what}")
    options: Any = validated(schema, given, name)
    if getattr(options, "control", False) and options.withhold is None:
        raise error_at(name, None, "control needs withhold, whose sentences it is a control for")
    source_options = options.model_dump(include=set(SourceOptions.__annotations__))
    if name == "impossible":
        text = open_source("text", text=options.data_files, **source_options)
        return _ImpossibleRows(text, options)
    if isinstance(options, schemas.PerfectTreeOptions):
        source_options["grammar"] = perfect_grammar(options.height)
    kind = _MemoryRows if name == "memory" else DatasetRows
    source = open_source("orders", **source_options)  # trees that can take any word order
    rows = kind(source, options)
    rows.comp(rows.languages[0])  # refuses an unknown comp at once
    return rows


def _schema_of(name: str, values: dict[str, Any]) -> tuple[type[Schema], str]:
    """Return the options that apply, and what a message calls this kind of dataset."""
    if name == "impossible":
        return schemas.TextOptions, "perturbed text, which has no trees or switches"
    if name == "wordorder" and "treebank" in values:
        return schemas.TreebankOptions, "a treebank, which is read and not sampled"
    if name == "wordorder":
        return schemas.WordOrderOptions, "a grammar's word orders; a treebank's need `treebank`"
    if name != "memory":
        raise InputError(f"unknown dataset {name!r}: choose wordorder, memory or impossible")
    # A file called `memory` would take the place of the built-in grammar.
    if "grammar" not in values or (values["grammar"] == "memory" and is_builtin("memory")):
        return schemas.PerfectTreeOptions, "the memory dataset"
    return schemas.MemoryOptions, "the memory dataset of another grammar"
