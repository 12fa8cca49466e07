"""Opening a saved or pretrained model."""

from typing import Any

from hf_synlm.corpora.encoding import Encoding, is_own_tokenizer
from hf_synlm.inputs.errors import InputError, loading
from hf_synlm.models.base import CHECKPOINT_FORMAT
from hf_synlm.models.registry import architecture_of


def silence_progress_bars() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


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
    strategy = architecture_of(model.config.model_type).strategy_of(model.config)
    encoding = Encoding.of_tokenizer(tokenizer, strategy) if is_own_tokenizer(tokenizer) else None
    return model.to(device).eval(), tokenizer, encoding


def load_tokenizer(name: str, **hub: Any) -> Any:
    from transformers import AutoTokenizer

    with loading(f"the tokenizer {name}"):
        return AutoTokenizer.from_pretrained(name, **hub)
