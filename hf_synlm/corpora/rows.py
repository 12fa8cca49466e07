"""The rows of the two datasets, for the Datasets builders and for exports."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from hf_synlm.corpora.folds import DEFAULT_SENTENCES, FEWEST_SENTENCES, Fold, Split
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES, perfect_grammar
from hf_synlm.inputs import limits
from hf_synlm.inputs.documents import AnyCase, Schema, validated
from hf_synlm.inputs.errors import InputError
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

# Raise this whenever the same options give other rows, so that caches are not reused.
GENERATOR_VERSION = 1
Size = Annotated[int, Field(ge=FEWEST_SENTENCES, le=limits.SENTENCES)]


class _Options(Schema):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    actions: Annotated[Literal["td", "lc", "bu"], AnyCase] | None = None
    mem: Annotated[int, Field(ge=2)] | None = None
    comp: str | None = None
    grammar: str | Path | None = None


class _WordOrderOptions(_Options):
    sentences: Size = DEFAULT_SENTENCES
    fold: Annotated[int, Field(ge=0, lt=limits.FOLDS)] = 0
    max_train_length: Annotated[int, Field(ge=1)] | None = None


class _MemoryOptions(_Options):
    sentences: Size = PERFECT_SENTENCES
    height: int = DEFAULT_HEIGHT


class DatasetRows:
    """One dataset under one set of options, in any of its orders."""

    def __init__(self, name: str, **options: Any) -> None:
        self.name = name.lower().removeprefix("hf_synlm/")
        if self.name not in ("wordorder", "memory"):
            raise InputError(f"unknown dataset {name!r}: choose wordorder or memory")
        given = {key: value for key, value in options.items() if value is not None}
        schema: Any = _MemoryOptions if self.name == "memory" else _WordOrderOptions
        self.options = validated(schema, given, name)
        is_perfect = self.name == "memory" and not self.options.grammar
        self.grammar = (
            perfect_grammar(self.options.height) if is_perfect else load_grammar(self.options.grammar or self.name)
        )
        require_finite(self.grammar)
        self.grammar.orders.variant(self.options.comp, self.grammar.orders.names[0])
        self._derivations: dict[Split, Forest] = {}

    @property
    def settings(self) -> dict[str, Any]:
        return self.options.model_dump(exclude={"grammar"})

    @cached_property
    def digest(self) -> str:
        content = [GENERATOR_VERSION, self.name, self.grammar.digest, self.settings]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @property
    def column_names(self) -> list[str]:
        return ["text", "tree", *["actions"] * bool(self.options.actions), *["memory"] * bool(self.options.mem)]

    def order(self, typed: str | None) -> str:
        names = self.grammar.orders.names
        if typed is None and len(names) > 1:
            raise InputError(f"name an order, as in load_dataset('hf_synlm/{self.name}', '{names[0]}')")
        return self.grammar.orders.order(typed or names[0])

    def derivations(self, order: str, split: Split) -> Forest:
        if split not in self._derivations:
            self._derivations[split] = (
                self._fold.derivations(split) if self.name == "wordorder" else self._sampled(split)
            )
        setting = self.grammar.orders.setting(order, self.options.comp)
        return self._derivations[split].reordered(self.grammar.switches, setting)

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

    @cached_property
    def _fold(self) -> Fold:
        options = self.options
        return Fold(
            self.grammar, options.fold, options.sentences, options.seed, max_train_length=options.max_train_length
        )

    def _sampled(self, split: Split) -> Forest:
        """The memory study trains on all its `sentences`, so held-out ones come after them in the stream."""
        size, tenth = self.options.sentences, self.options.sentences // 10
        count, skip = {"train": (size, 0), "test": (tenth, size), "validation": (tenth, size + tenth)}[split]
        return sample_trees(self.grammar, count, self.options.seed, skip)
