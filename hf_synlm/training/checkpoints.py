"""Saving a model with its tokenizer and card."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_synlm.inputs.files import write_atomically
from hf_synlm.report.cards import model_card


@dataclass(frozen=True)
class Provenance:
    """What a card says of a model's making.

    `source` has the data's `name` and `kind` (grammar, treebank, text, files or dataset), and where known `digest`,
    `licence` and `built_in`. `units` says what each of the `results` is per.
    """

    dataset: str
    language: str | None = None
    grammar_digest: str | None = None
    data_settings: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    split: str = "test"
    results: dict[str, float] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    base_model: str | None = None
    is_trained: bool = True


def save_checkpoint(model: Any, tokenizer: Any, provenance: Provenance, folder: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_atomically(folder / "README.md", model_card(model, vars(provenance)))
