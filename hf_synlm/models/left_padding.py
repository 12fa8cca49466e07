"""Left padding for this package's checkpoints of stock architectures, such as XGLM and GPT-2.

Those classes count positions from the first column, so padding on the left would change every score.
"""

import inspect
from typing import Any

import wrapt
from transformers import PreTrainedModel

from hf_synlm.data.subwords import IGNORED


class PaddingAwareLoader(wrapt.ObjectProxy):
    """What the Auto classes get in place of a stock class, for one of our configs. Its models are of that class."""

    def from_pretrained(self, *arguments: Any, **keywords: Any) -> Any:
        loaded = self.__wrapped__.from_pretrained(*arguments, **keywords)
        skip_left_padding(loaded[0] if isinstance(loaded, tuple) else loaded)
        return loaded

    def _from_config(self, *arguments: Any, **keywords: Any) -> Any:
        return skip_left_padding(self.__wrapped__._from_config(*arguments, **keywords))


def skip_left_padding(model: Any) -> Any:
    """Make this one model, and its base model, count positions from each row's first real token."""
    for module in model.modules():
        if (
            isinstance(module, PreTrainedModel)
            and "position_ids" in inspect.signature(module.forward).parameters
        ):
            module.register_forward_pre_hook(_with_positions, with_kwargs=True)
    return model


def _with_positions(model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The arguments of `forward` with `position_ids`, and with no label for a token that only padding precedes."""
    named = (
        dict(zip(inspect.signature(model.forward).parameters, arguments, strict=False)) | keywords
    )
    mask: Any = named.get("attention_mask")
    inputs = named.get("inputs_embeds") if named.get("input_ids") is None else named["input_ids"]
    if inputs is None or getattr(mask, "ndim", None) != 2:
        return None
    tokens_read = mask.long().cumsum(1)[:, -inputs.shape[1] :]
    # The RoBERTa family counts real tokens by itself, and not from 0.
    counts_itself = any(
        hasattr(module, "create_position_ids_from_input_ids") for module in model.modules()
    )
    if named.get("position_ids") is None and not counts_itself:
        named["position_ids"] = (tokens_read - 1).clamp(min=0)
    if named.get("labels") is not None:
        named["labels"] = named["labels"].masked_fill(tokens_read <= 1, IGNORED)
    return (), named
