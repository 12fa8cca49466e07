"""What makes the `forward` of the package's models behave like that of transformers' own.

This covers its keywords, its cache and its outputs. "Stock" means built into transformers.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import ModelOutput, can_return_tuple

from hf_synlm.data.subwords import IGNORED
from hf_synlm.io.errors import InputError

# Versions of transformers differ in what they call the cache.
_OLD_CACHE = "past_key_values"
_OUTPUT_FIELDS = {field.name for field in fields(CausalLMOutputWithPast)}
CACHE_NAME = "cache" if "cache" in _OUTPUT_FIELDS else _OLD_CACHE


class StateCache:
    """The cache of a model whose state has a fixed size. Reading tokens changes it in place.

    Attributes:
        states: The tensors of the state, each with the rows on the axis `batch_axis`.
        length: The number of positions read so far, padding included.
    """

    is_compileable = False  # `generate` asks this before it tries torch.compile
    batch_axis = 0

    def __init__(self) -> None:
        self.states: tuple[Tensor, ...] = ()
        self.length = 0

    def advance(self, states: tuple[Tensor, ...], positions: int) -> None:
        """Store the `states` that the model reached by reading `positions` more positions."""
        self.states = states
        self.length += positions

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """Return the number of positions read, which is the same for every `layer_idx`."""
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Keep the rows `beam_idx`, in that order, as the beam search of `generate` asks."""
        self.states = tuple(
            state.index_select(self.batch_axis, beam_idx.to(state.device)) for state in self.states
        )


def causal_output(
    loss: Any, logits: Any, cache: Any = None, hidden_states: Any = None
) -> CausalLMOutputWithPast:
    """Make a model's output, with the cache under the name that `generate` looks for.

    `loss`, `logits`, `cache` and `hidden_states` are its fields. All but the logits may be None.
    """
    return CausalLMOutputWithPast(
        loss=loss, logits=logits, hidden_states=hidden_states, **{CACHE_NAME: cache}
    )


def widest_float(device: torch.device) -> torch.dtype:
    """Return the most precise float type of a `device`: float32 on Apple's MPS, else float64."""
    return torch.float32 if device.type == "mps" else torch.float64


def taking_stock_keywords(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a model's `forward`, so that it accepts the keywords of stock models.

    The wrapper applies `num_items_in_batch` and `logits_to_keep` itself. It refuses keywords that
    would change the result if they were ignored, and drops the rest.
    """
    signature = inspect.signature(forward)

    @can_return_tuple
    @wraps(forward)
    def wrapped(model: Any, *arguments: Any, **keywords: Any) -> Any:
        cache = keywords.pop(_OLD_CACHE, None)
        if cache is not None:
            keywords["cache"] = cache
        # Set aside the keywords that this `forward` does not take. For some, `cache` is one.
        unknown = [name for name in keywords if name not in signature.parameters]
        others = {name: keywords.pop(name) for name in unknown}
        for name in ("inputs_embeds", "cache", "shift_labels", "encoder_hidden_states"):
            if others.get(name) is not None:
                raise InputError(f"{type(model).__name__} takes no {name}")
        output = forward(model, *arguments, return_dict=True, **keywords)
        if others.get("num_items_in_batch") is not None and output.loss is not None:
            # The Trainer adds up several batches' losses, so it divides by all of their targets.
            given = signature.bind(model, *arguments, **keywords).arguments
            scored = scored_labels(given["labels"], given.get("attention_mask")) != IGNORED
            output.loss = output.loss * scored.sum() / others["num_items_in_batch"]
        # This is a tensor of positions, or a number of last positions, where 0 means all.
        kept = others.get("logits_to_keep")
        if kept is not None and output.logits is not None:
            positions = slice(-kept, None) if isinstance(kept, int) else kept
            output.logits = output.logits[:, positions]
        return output

    return wrapped


def scored_labels(labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Shift the labels, so that each position holds the id that it should predict.

    Args:
        labels: The ids, as [rows, time].
        attention_mask: 0 for padding, or None if there is none. It may start with extra columns,
            for the tokens that a cache has read already.

    Returns:
        The targets, as [rows, time]. A target is `IGNORED` at the last position, and wherever it or
        the token before it is padding.
    """
    following = labels[:, 1:]
    if attention_mask is not None:
        real = attention_mask[:, -labels.shape[1] :].bool()
        following = following.masked_fill(~(real[:, 1:] & real[:, :-1]), IGNORED)
    return torch.nn.functional.pad(following, (0, 1), value=IGNORED)


@dataclass
class Features(ModelOutput):
    """The output of one of the package's models when `AutoModel` has loaded it."""

    last_hidden_state: Tensor | None = None
    logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


def headless(model_class: type) -> type:
    """Make the subclass of a `model_class` that `AutoModel` loads, which returns `Features`.

    A model of counts has no hidden state, so its log probabilities stand in for one.
    """

    @can_return_tuple
    def forward(
        model: Any, input_ids: Tensor, attention_mask: Tensor | None = None, **keywords: Any
    ) -> Features:
        wants_all = keywords.pop("output_hidden_states", False)
        output = model_class.forward(  # type: ignore[attr-defined]
            model,
            input_ids,
            attention_mask,
            output_hidden_states=True,
            return_dict=True,
            **keywords,
        )
        states = output.hidden_states or (output.logits,)
        return Features(states[-1], output.logits, states if wants_all else None)

    name = model_class.__name__.removesuffix("ForCausalLM") + "Model"
    return type(name, (model_class,), {"forward": forward, "__module__": model_class.__module__})
