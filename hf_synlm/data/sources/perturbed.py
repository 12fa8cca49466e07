"""The impossible-language study's view of a text, until it calls `open_source` itself."""

from types import SimpleNamespace
from typing import Any

from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.sources.text import PerturbedSource as PerturbedSource

Text = Any


def open_text(paths: Any, grammar: Any = None, **options: Any) -> Text:
    text = open_source("text", text=paths, grammar=grammar, **options)
    copies = text.partition.first_copies is not None
    parts = SimpleNamespace(copies=copies, folds=text.folds, test_over_train=lambda name: text.test_over_train)
    same = {name: getattr(text, name) for name in ("languages", "digest", "description")}
    return SimpleNamespace(source=text.perturbed, sentences=text.trees, parts=parts, **same)
