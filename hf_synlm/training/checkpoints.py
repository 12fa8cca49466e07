"""Saving a model with its tokenizer and card."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_synlm.inputs.files import write_atomically
from hf_synlm.report.cards import model_card


@dataclass(frozen=True)
class Provenance:
    """What a card says of a model's making."""

    dataset: str
    language: str | None = None
    grammar_digest: str | None = None
    data_settings: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    split: str = "test"
    results: dict[str, float] = field(default_factory=dict)


def save_checkpoint(model: Any, tokenizer: Any, provenance: Provenance, folder: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_atomically(folder / "README.md", model_card(model.config, vars(provenance)))
