"""Saving a model with its tokenizer and card, and opening it again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hf_synlm.corpora.encoding import Encoding, is_own_tokenizer
from hf_synlm.inputs.errors import InputError, loading
from hf_synlm.inputs.files import write_atomically
from hf_synlm.models.base import CHECKPOINT_FORMAT
from hf_synlm.report.cards import model_card
from hf_synlm.training.architectures import RNNG_TYPE
from hf_synlm.trees.actions import Strategy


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


def load_checkpoint(
    name: str, device: str = "cpu", dtype: str = "float32", tokenizer_name: str | None = None, **hub: Any
) -> tuple[Any, Any, Encoding | None]:
    """A model, its tokenizer, and its encoding if this package made the tokenizer."""
    from transformers import AutoModelForCausalLM

    with loading(f"the model {name}"):
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, **hub)
    tokenizer = load_tokenizer(tokenizer_name or name, **hub)
    notes = getattr(model.config, "synlm", {})
    if notes.get("format_version", 0) > CHECKPOINT_FORMAT:
        raise InputError(f"{name} has format {notes['format_version']}; upgrade hf_synlm to read it")
    strategy = (
        f"rnng-{model.config.strategy}" if model.config.model_type == RNNG_TYPE else notes.get("strategy", "words")
    )
    encoding = Encoding.of_tokenizer(tokenizer, cast(Strategy, strategy)) if is_own_tokenizer(tokenizer) else None
    return model.to(device).eval(), tokenizer, encoding


def load_tokenizer(name: str, **hub: Any) -> Any:
    from transformers import AutoTokenizer

    with loading(f"the tokenizer {name}"):
        return AutoTokenizer.from_pretrained(name, **hub)
