"""What a dataset can hold: a grammar's sample, a reordered treebank or perturbed text, each with its options."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from hf_synlm.data.folds import DEFAULT_SENTENCES, FEWEST_SENTENCES, Corpus, Fold
from hf_synlm.data.perturbations import perturbation_named
from hf_synlm.data.sources.base import GrammarSource, Split, TreeSource
from hf_synlm.data.sources.perturbed import open_text
from hf_synlm.data.sources.text import Tokens
from hf_synlm.data.sources.treebank import open_treebank
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import is_builtin, load_grammar
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES, perfect_grammar
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase, Schema, field_name, validated
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

Size = Annotated[int, Field(ge=FEWEST_SENTENCES, le=limits.SENTENCES)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
FoldIndex = Annotated[int, Field(ge=0, lt=limits.FOLDS)]
Length = Annotated[int, Field(ge=1)] | None
_Files = str | Path | list[str | Path]
Paths = _Files | dict[str, _Files]


class _TreeOptions(Schema):
    actions: Annotated[Literal["td", "lc", "bu"], AnyCase] | None = None
    mem: Annotated[int, Field(ge=2)] | None = None
    comp: str | None = None


class _SampleOptions(_TreeOptions):
    seed: Seed = 1
    grammar: str | Path | None = None


class _WordOrderOptions(_SampleOptions):
    sentences: Size = DEFAULT_SENTENCES
    fold: FoldIndex = 0
    max_train_length: Length = None


class _MemoryOptions(_SampleOptions):
    sentences: Size = PERFECT_SENTENCES


class _PerfectOptions(_MemoryOptions):
    height: int = DEFAULT_HEIGHT


class _FileOptions(Schema):
    sentences: Size | None = None
    fold: FoldIndex = 0
    max_train_length: Length = None
    keep_splits: bool = False
    licence: str | None = None


class _TreebankOptions(_FileOptions, _TreeOptions):
    treebank: Paths
    relations: str | Path | None = None


class _TextOptions(_FileOptions):
    data_files: Paths | None = None
    grammar: str | Path | None = None
    tokens: Annotated[Tokens, AnyCase] = "words"
    seed: Seed = 1


_EVERY_OPTION = {name for schema in (_PerfectOptions, _TreebankOptions, _TextOptions) for name in schema.model_fields}


class Content(ABC):
    """`origin` is what the sentences come from; it has a `digest` and a `description`."""

    options: Any
    origin: Any
    has_trees = True

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The languages that an export writes by default."""

    @abstractmethod
    def language(self, typed: str) -> tuple[str, str | None]:
        """The name and the Comp variant that the user means."""

    @abstractmethod
    def derivations(self, name: str, split: Split) -> Forest: ...

    def digest(self, name: str) -> str:
        return str(self.origin.digest)

    def _fold(self, source: TreeSource) -> Fold:
        options = self.options
        size, seed = options.sentences or DEFAULT_SENTENCES, getattr(options, "seed", 1)
        return Fold(source, options.fold, size, seed, max_train_length=options.max_train_length)


class _Reordered(Content):
    def __init__(self, options: Any, source: TreeSource) -> None:
        self.options, self.origin = options, source
        self.language(self.names[0])

    @property
    def names(self) -> list[str]:
        return [*self.origin.orders.names, *self.origin.references]

    def language(self, typed: str) -> tuple[str, str]:
        return self.origin.language(typed, self.options.comp)

    def derivations(self, name: str, split: Split) -> Forest:
        return Corpus(self._only_fold, *self.language(name)).derivations(split)

    @cached_property
    def _only_fold(self) -> Fold:
        return self._fold(self.origin)


class _Memory(_Reordered):
    """The memory study trains on all its `sentences`, so held-out ones come after them in the stream."""

    def derivations(self, name: str, split: Split) -> Forest:
        return self.origin.arranged(self._sampled[split], *self.language(name))

    @cached_property
    def _sampled(self) -> dict[Split, Forest]:
        size, tenth = self.options.sentences, self.options.sentences // 10
        spans: dict[Split, tuple[int, int]] = {
            "train": (size, 0),
            "test": (tenth, size),
            "validation": (tenth, size + tenth),
        }
        grammar, seed = self.origin.grammar, self.options.seed
        return {split: sample_trees(grammar, count, seed, skip) for split, (count, skip) in spans.items()}


class _Perturbed(Content):
    has_trees = False

    def __init__(self, options: _TextOptions) -> None:
        self.options = options
        given = options.model_dump(include={"grammar", "keep_splits", "sentences", "seed", "tokens", "licence"})
        self.origin = open_text(options.data_files, **given)
        self._last: dict[str, Fold] = {}

    @property
    def names(self) -> list[str]:
        return self.origin.languages

    def language(self, typed: str) -> tuple[str, None]:
        return perturbation_named(typed).name, None

    def derivations(self, name: str, split: Split) -> Forest:
        return self._fold_in(name).derivations(split)

    def digest(self, name: str) -> str:
        """Of the language itself, since a user's perturbation can change under one name."""
        return self._fold_in(name).source.digest

    def _fold_in(self, name: str) -> Fold:
        if name not in self._last:
            self._last = {name: self._fold(self.origin.source([name], self.options.seed))}
        return self._last[name]


def content_of(dataset: str, given: dict[str, Any]) -> Content:
    """An option that this kind of content would not use is refused."""
    values = {field_name(key): value for key, value in given.items()}

    def options_for(schema: type[Schema], what: str) -> Any:
        if unused := [key for key in values if key in _EVERY_OPTION and key not in schema.model_fields]:
            raise error_at(dataset, None, f"{unused[0]} does not apply to {what}")
        return validated(schema, given, dataset)

    if dataset == "impossible":
        return _Perturbed(options_for(_TextOptions, "perturbed text, which has no trees or switches"))
    if dataset == "wordorder" and "treebank" in values:
        options = options_for(_TreebankOptions, "a treebank, which is read and not sampled")
        limited = options.model_dump(include={"keep_splits", "sentences", "licence"})
        return _Reordered(options, open_treebank(options.treebank, options.relations, **limited))
    if dataset == "memory" and ("grammar" not in values or (values["grammar"] == "memory" and is_builtin("memory"))):
        options = options_for(_PerfectOptions, "the memory dataset")
        return _Memory(options, GrammarSource(perfect_grammar(options.height)))
    if dataset == "memory":
        options = options_for(_MemoryOptions, "the memory dataset of another grammar")
    elif dataset == "wordorder":
        options = options_for(_WordOrderOptions, "a grammar's word orders; a treebank's need `treebank`")
    else:
        raise InputError(f"unknown dataset {dataset!r}: choose wordorder, memory or impossible")
    grammar = load_grammar(options.grammar)
    require_finite(grammar)
    return (_Memory if dataset == "memory" else _Reordered)(options, GrammarSource(grammar))
