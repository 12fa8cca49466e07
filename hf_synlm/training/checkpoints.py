"""Saving a model with its tokenizer and card."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import models

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.files import write_atomically
from hf_synlm.models.registry import architecture_of
from hf_synlm.reporting.cards import model_card

PER_WORD = "word, with the cost of the sentences' ends included"


@dataclass(frozen=True)
class Provenance:
    """The facts for a model's card: its data, its recipe and its results.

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
    base_commit: str | None = None
    is_trained: bool = True


def gold_units(
    encoding: Encoding | None, block_size: int | None, scores_ends: bool = True
) -> dict[str, str]:
    """What `perplexity` and `bits_per_word` are per, for a model that is given its whole sequence."""
    token, word = "token of the model's own tokenizer", PER_WORD
    if encoding:
        token = "word" if isinstance(encoding.subwords.model, models.WordLevel) else "subword"
    if encoding and encoding.strategy != "words":
        added = "memory token" if encoding.mem else "parser action"
        token, word = (
            f"{token} or {added} of the gold sequence",
            f"{word}, and that of the gold {added}s",
        )
    read = (
        f"in blocks of {block_size} that cross sentences" if block_size else "each sentence alone"
    )
    return {
        "perplexity": f"{token}, ends {'included' if scores_ends else 'not scored'}, {read}",
        "bits_per_word": word,
    }


def card_of(model: Any, provenance: Provenance) -> str:
    """The text of a model's card."""
    return model_card(model, vars(provenance), architecture_of(model.config.model_type).citation)


def save_checkpoint(model: Any, tokenizer: Any, provenance: Provenance, folder: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_atomically(folder / "README.md", card_of(model, provenance))
