"""Saving a model with its tokenizer and card, and opening it again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import write_atomically
from hf_synlm.models.base import CHECKPOINT_FORMAT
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


def silence_progress_bars() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def save_checkpoint(model: Any, tokenizer: Any, provenance: Provenance, folder: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_atomically(folder / "README.md", model_card(model.config, vars(provenance)))


def load_checkpoint(name: str, device: str = "cpu", dtype: str = "float32") -> tuple[Any, Any, Encoding | None]:
    """A model, its tokenizer, and its encoding if this package made the tokenizer."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from error
    notes = getattr(model.config, "synlm", None)
    if notes and notes["format_version"] > CHECKPOINT_FORMAT:
        raise InputError(f"{name} has format {notes['format_version']}; upgrade hf_synlm to read it")
    return model.to(device).eval(), tokenizer, Encoding.of_tokenizer(tokenizer, notes["strategy"]) if notes else None
