"""Left padding for this package's checkpoints of stock architectures, such as XGLM and GPT-2.

Those classes count positions from the first column of a batch, so padding on the left would change
every score. "Stock" means built into transformers.
"""

import inspect
from typing import Any

import wrapt
from transformers import PreTrainedModel

from hf_synlm.data.subwords import IGNORED


class PaddingAwareLoader(wrapt.ObjectProxy):
    """A proxy for a stock model class, which the Auto classes use for our checkpoints.

    The models that it loads are of the stock class, with `skip_left_padding` applied.
    """

    def from_pretrained(self, *arguments: Any, **keywords: Any) -> Any:
        """Load a model as the stock class does, and make it skip left padding."""
        loaded = self.__wrapped__.from_pretrained(*arguments, **keywords)
        # With `output_loading_info`, the result is the model and a report.
        skip_left_padding(loaded[0] if isinstance(loaded, tuple) else loaded)
        return loaded

    def _from_config(self, *arguments: Any, **keywords: Any) -> Any:
        """Do the same for a new model. The Auto classes call this in `from_config`."""
        return skip_left_padding(self.__wrapped__._from_config(*arguments, **keywords))


def skip_left_padding(model: Any) -> Any:
    """Make a `model` count positions from each row's first real token, and return it.

    This adds hooks to the one model and its base model. The class is not changed.
    """
    for module in model.modules():
        if not isinstance(module, PreTrainedModel):
            continue
        if "position_ids" in inspect.signature(module.forward).parameters:
            module.register_forward_pre_hook(_with_positions, with_kwargs=True)
    return model


def _with_positions(model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Add `position_ids` to the arguments of `forward`, and ignore each row's first label.

    The first real token has only padding before it, so a language model must not score it. As in
    any hook of PyTorch, a result of None leaves the arguments as they are.
    """
    parameters = inspect.signature(model.forward).parameters
    named = dict(zip(parameters, arguments, strict=False)) | keywords
    mask: Any = named.get("attention_mask")
    inputs = named.get("input_ids")
    if inputs is None:
        inputs = named.get("inputs_embeds")
    if inputs is None or getattr(mask, "ndim", None) != 2:
        return None
    # With a cache, the mask covers the earlier tokens too, so only its last columns are new.
    tokens_read = mask.long().cumsum(1)[:, -inputs.shape[1] :]
    # The RoBERTa family counts real tokens by itself, and not from 0.
    counts_itself = any(
        hasattr(module, "create_position_ids_from_input_ids") for module in model.modules()
    )
    if named.get("position_ids") is None and not counts_itself:
        named["position_ids"] = (tokens_read - 1).clamp(min=0)
    # A classifier's labels are not next tokens, so they all count.
    if named.get("labels") is not None and model.can_generate():
        named["labels"] = named["labels"].masked_fill(tokens_read <= 1, IGNORED)
    return (), named
