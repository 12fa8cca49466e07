"""The rows of the datasets, for the Datasets builders, exports and training."""

from typing import Any

from hf_synlm.data.hub.contents import content_of
from hf_synlm.data.sources.base import Split
from hf_synlm.data.sources.files import digest_of
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.treebank import bracketed

# Raise this whenever the same options give other rows, so that caches are not reused.
GENERATOR_VERSION = 2
# The provenance says what these name, without the user's paths.
_NOT_SETTINGS = {"grammar", "treebank", "data_files", "relations", "licence"}


class DatasetRows:
    """One dataset under one set of options, in any of its languages. Without `has_trees`, its trees are flat."""

    def __init__(self, name: str, **options: Any) -> None:
        self.name = name.lower().removeprefix("hf_synlm/")
        self.content = content_of(self.name, {key: value for key, value in options.items() if value is not None})
        self.options, self.has_trees = self.content.options, self.content.has_trees
        self.actions, self.mem = (getattr(self.options, name, None) for name in ("actions", "mem"))

    @property
    def grammar(self) -> Grammar | None:
        """The true grammar of its languages, where there is one."""
        return getattr(self.content.origin, "grammar", None)

    @property
    def settings(self) -> dict[str, Any]:
        return self.options.model_dump(exclude=_NOT_SETTINGS)

    @property
    def provenance(self) -> dict[str, Any]:
        """`kind` (grammar, treebank or text), `name` and `digest`, and where known `licence` and sizes."""
        return {"digest": self.content.origin.digest} | self.content.origin.description

    def digest(self, order: str) -> str:
        """Of all that decides one language's rows."""
        return digest_of(GENERATOR_VERSION, self.name, self.content.digest(order), self.settings)

    @property
    def column_names(self) -> list[str]:
        wanted = {"text": True, "tree": self.has_trees, "actions": self.actions, "memory": self.mem}
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def order(self, typed: str | None) -> str:
        names = self.content.names
        if typed is None and len(names) > 1:
            what = "an order" if self.has_trees else "a language"
            raise InputError(f"name {what}, as in load_dataset('hf_synlm/{self.name}', '{names[0]}')")
        return self.content.language(typed or names[0])[0]

    def comp(self, order: str) -> str | None:
        return self.content.language(order)[1]

    def derivations(self, order: str, split: Split) -> Forest:
        """With their tags."""
        return self.content.derivations(order, split)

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
