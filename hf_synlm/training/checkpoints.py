"""Saving a model with its tokenizer and its model card, which is the README.md of its folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import models

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.files import write_atomically
from hf_synlm.models.registry import architecture_of
from hf_synlm.reporting.cards import model_card

# The unit of `bits_per_word`, as a card gives it after "per".
PER_WORD = "word, with the cost of the sentences' ends included"


@dataclass(frozen=True)
class Provenance:
    """The facts for a model's card: its data, its recipe and its results.

    Attributes:
        dataset: The name of the data.
        language: Which of that data's languages or word orders the model learnt.
        grammar_digest: The digest of the grammar that the sentences were sampled from, if any.
        data_settings: The settings by which the data were made and tokenized.
        recipe: The settings of the training.
        split: The split that the results are of.
        results: The measurements, by name.
        source: The data's `name` and `kind` (grammar, treebank, text, files or dataset), and, where
            they are known, its `digest` and `licence`. `built_in` is true of a grammar that comes
            with this package, and `evaluated_on` names a separate file that the results are of.
        units: The unit of each of the results, as the words that follow "per".
        base_model: The model that the training started from, if any.
        base_commit: That model's commit, if it came from the Hub.
        is_trained: False for a model that was only evaluated.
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
    """Return the units of `perplexity` and `bits_per_word`, as `Provenance.units` takes them.

    These hold for a model that does not search for trees. Any parser actions or memory tokens that
    it reads are the gold ones, which come from the true tree.

    Args:
        encoding: The model's encoding, or None if this package did not make its tokenizer.
        block_size: The tokens in each of the blocks that the running text was cut into, or None if
            each sentence was read alone.
        scores_ends: Whether the perplexity counts the sentences' ends.
    """
    token = "token of the model's own tokenizer"
    word = PER_WORD
    if encoding:
        token = "word" if isinstance(encoding.subwords.model, models.WordLevel) else "subword"
    if encoding and encoding.strategy != "words":  # the model reads more than the words
        added = "memory token" if encoding.mem else "parser action"
        token += f" or {added} of the gold sequence"
        word += f", and that of the gold {added}s"
    ends = "included" if scores_ends else "not scored"
    read = "each sentence alone"
    if block_size:
        read = f"in blocks of {block_size} that cross sentences"
    return {"perplexity": f"{token}, ends {ends}, {read}", "bits_per_word": word}


def card_of(model: Any, provenance: Provenance) -> str:
    """Return the Markdown text of the card of a model with this provenance."""
    return model_card(model, vars(provenance), architecture_of(model.config.model_type).citation)


def save_checkpoint(model: Any, tokenizer: Any, provenance: Provenance, folder: Path) -> None:
    """Save a `model`, its `tokenizer` and a card that tells its `provenance` in a `folder`.

    The folder should be a new, temporary one, since transformers writes over any files in it.
    """
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_atomically(folder / "README.md", card_of(model, provenance))
