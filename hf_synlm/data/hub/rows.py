"""The rows of the three datasets. The builders, `export` and `train` all get them from `open_dataset`."""

from functools import cached_property
from typing import Any

from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.hub import options as schemas
from hf_synlm.data.perturbations import perturbation_named
from hf_synlm.data.sources.base import (
    DEFAULT_SENTENCES,
    GrammarSource,
    Split,
    TreeSource,
    digest_of,
)
from hf_synlm.data.sources.loading import SourceOptions, open_source
from hf_synlm.data.sources.orderings import OrderingSource
from hf_synlm.data.sources.text import TextSource
from hf_synlm.grammar.loading import is_builtin
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.io.documents import Schema, field_name, validated
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.treebank import bracketed

# Raise this whenever the same options give other rows, so that caches are not reused.
GENERATOR_VERSION = 2
# The provenance says what these name, without the user's paths.
_NOT_SETTINGS = {"grammar", "treebank", "data_files", "relations", "ordering", "licence"}


class DatasetRows:
    """One dataset under one set of options, in any of its languages. This class is a fold in any word order."""

    name = "wordorder"
    has_trees = True

    def __init__(self, source: TreeSource, options: Any) -> None:
        self.source, self.options = source, options
        self.actions, self.mem = getattr(options, "actions", None), getattr(options, "mem", None)

    @property
    def languages(self) -> list[str]:
        """The languages that an export writes by default."""
        if isinstance(self.source, OrderingSource):
            return list(self.source.grammars)
        return [*self.source.orders.names, *self.source.references]

    def language(self, typed: str | None) -> str:
        """The exact name of the language that the user typed. Only a dataset of one language needs none."""
        names = self.languages
        if typed is None and len(names) > 1:
            what = "an order" if self.has_trees else "a language"
            raise InputError(
                f"name {what}, as in load_dataset('hf_synlm/{self.name}', '{names[0]}')"
            )
        return self._exact_name(typed or names[0])

    def _exact_name(self, typed: str) -> str:
        return self.source.language(typed, self.options.comp)[0]

    def comp(self, language: str) -> str | None:
        return self.source.language(language, self.options.comp)[1]

    def derivations(self, language: str, split: Split) -> Forest:
        """A split's trees, with their tags."""
        return self.corpus(language).derivations(split)

    def corpus(self, language: str) -> Corpus:
        return Corpus(self._fold, *self.source.language(language, self.options.comp))

    @cached_property
    def _fold(self) -> Fold:
        return self._fold_of(self.source)

    def _fold_of(self, source: TreeSource) -> Fold:
        return Fold(
            source,
            self.options.fold,
            sentences=self.options.sentences or DEFAULT_SENTENCES,
            seed=getattr(self.options, "seed", 1),
            max_train_length=self.options.max_train_length,
        )

    @property
    def settings(self) -> dict[str, Any]:
        return self.options.model_dump(exclude=_NOT_SETTINGS)

    @property
    def provenance(self) -> dict[str, Any]:
        """The source's `kind` (grammar, treebank or text), `name` and `digest`, and where known `licence` and sizes."""
        return {"digest": self.source.digest} | self.source.description

    def digest(self, language: str) -> str:
        """A digest of all that decides one language's rows."""
        return digest_of(GENERATOR_VERSION, self.name, self._source_digest(language), self.settings)

    def _source_digest(self, language: str) -> str:
        return self.source.digest

    @property
    def column_names(self) -> list[str]:
        wanted = {"text": True, "tree": self.has_trees, "actions": self.actions, "memory": self.mem}
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def column(self, derivations: Forest, name: str) -> list[str]:
        if name == "text":
            return derivations.texts()
        if name == "memory":
            return memory_texts(derivations, self.options.mem)
        if name == "actions":
            return action_texts(derivations.simplified(), self.options.actions)
        # The memory study is about the heights in the labels, which simplifying would cut.
        return bracketed(derivations if self.name == "memory" else derivations.simplified())

    def columns(self, derivations: Forest) -> dict[str, list[str]]:
        return {name: self.column(derivations, name) for name in self.column_names}


class _MemoryRows(DatasetRows):
    """The memory study trains on all its `sentences`, so the held-out ones come after them in the stream."""

    name = "memory"
    source: GrammarSource

    def derivations(self, language: str, split: Split) -> Forest:
        return self.source.arranged(
            self._samples[split], *self.source.language(language, self.options.comp)
        )

    @cached_property
    def _samples(self) -> dict[Split, Forest]:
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

    def derivations(self, language: str, split: Split) -> Forest:
        return self._fold_in(language).derivations(split)

    def _source_digest(self, language: str) -> str:
        # That of the perturbed text, since a user's perturbation can change under one name.
        return self._fold_in(language).source.digest

    def _fold_in(self, language: str) -> Fold:
        if language not in self._last_fold:
            self._last_fold = {
                language: self._fold_of(self.source.perturbed([language], self.options.seed))
            }
        return self._last_fold[language]


def open_dataset(name: str, **given: Any) -> DatasetRows:
    """The dataset `wordorder`, `memory` or `impossible`. An option that its source would not use is refused."""
    name = name.lower().removeprefix("hf_synlm/")
    given = {key: value for key, value in given.items() if value is not None}
    values = {field_name(key): value for key, value in given.items()}
    schema, what = _schema_of(name, values)
    if unused := [
        key for key in values if key in schemas.EVERY_OPTION and key not in schema.model_fields
    ]:
        raise error_at(name, None, f"{unused[0]} does not apply to {what}")
    options: Any = validated(schema, given, name)
    source_options = options.model_dump(include=set(SourceOptions.__annotations__))
    if name == "impossible":
        return _ImpossibleRows(
            open_source("text", text=options.data_files, **source_options), options
        )
    if isinstance(options, schemas.PerfectTreeOptions):
        source_options["grammar"] = perfect_grammar(options.height)
    rows = (_MemoryRows if name == "memory" else DatasetRows)(
        open_source("orders", **source_options), options
    )
    rows.comp(rows.languages[0])  # refuses an unknown comp at once
    return rows


def _schema_of(name: str, values: dict[str, Any]) -> tuple[type[Schema], str]:
    """The options that apply, and what a message calls this kind of dataset."""
    if name == "impossible":
        return schemas.TextOptions, "perturbed text, which has no trees or switches"
    if name == "wordorder" and "treebank" in values:
        return schemas.TreebankOptions, "a treebank, which is read and not sampled"
    if name == "wordorder":
        return schemas.WordOrderOptions, "a grammar's word orders; a treebank's need `treebank`"
    if name != "memory":
        raise InputError(f"unknown dataset {name!r}: choose wordorder, memory or impossible")
    if "grammar" not in values or (values["grammar"] == "memory" and is_builtin("memory")):
        return schemas.PerfectTreeOptions, "the memory dataset"
    return schemas.MemoryOptions, "the memory dataset of another grammar"
