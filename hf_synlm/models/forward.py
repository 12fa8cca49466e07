"""The stock interface of `forward` for the package's models: its keywords, cache and outputs."""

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

_OLD_CACHE = "past_key_values"
CACHE_NAME = (
    "cache" if "cache" in {field.name for field in fields(CausalLMOutputWithPast)} else _OLD_CACHE
)


class StateCache:
    """Each row's state after the `length` positions read so far, padding included. It is changed in place."""

    is_compileable = False
    batch_axis = 0

    def __init__(self) -> None:
        self.states: tuple[Tensor, ...] = ()
        self.length = 0

    def advance(self, states: tuple[Tensor, ...], positions: int) -> None:
        self.states, self.length = states, self.length + positions

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.states = tuple(
            state.index_select(self.batch_axis, beam_idx.to(state.device)) for state in self.states
        )


def causal_output(
    loss: Any, logits: Any, cache: Any = None, hidden_states: Any = None
) -> CausalLMOutputWithPast:
    """A model's output, with the cache under the name that this version of `generate` looks for."""
    return CausalLMOutputWithPast(
        loss=loss, logits=logits, hidden_states=hidden_states, **{CACHE_NAME: cache}
    )


def widest_float(device: torch.device) -> torch.dtype:
    """float64, or float32 on Apple's MPS, which lacks it."""
    return torch.float32 if device.type == "mps" else torch.float64


def taking_stock_keywords(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `forward` so that stock keywords it lacks are honoured, refused, or dropped if they cannot matter."""
    signature = inspect.signature(forward)

    @can_return_tuple
    @wraps(forward)
    def lenient(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if (cache := keywords.pop(_OLD_CACHE, None)) is not None:
            keywords["cache"] = cache
        others = {
            name: keywords.pop(name) for name in list(keywords) if name not in signature.parameters
        }
        for name in ("inputs_embeds", "cache", "shift_labels", "encoder_hidden_states"):
            if others.get(name) is not None:
                raise InputError(f"{type(model).__name__} takes no {name}")
        output = forward(model, *arguments, return_dict=True, **keywords)
        if others.get("num_items_in_batch") is not None and output.loss is not None:
            given = signature.bind(model, *arguments, **keywords).arguments
            scored = scored_labels(given["labels"], given.get("attention_mask")) != IGNORED
            output.loss = output.loss * scored.sum() / others["num_items_in_batch"]
        if (kept := others.get("logits_to_keep")) is not None and output.logits is not None:
            output.logits = output.logits[:, slice(-kept, None) if isinstance(kept, int) else kept]
        return output

    return lenient


def scored_labels(labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Each position's next label, ignoring padding and a first token that only padding precedes."""
    following = labels[:, 1:]
    if attention_mask is not None:
        real = attention_mask[:, -labels.shape[1] :].bool()
        following = following.masked_fill(~(real[:, 1:] & real[:, :-1]), IGNORED)
    return torch.nn.functional.pad(following, (0, 1), value=IGNORED)


@dataclass
class Features(ModelOutput):
    last_hidden_state: Tensor | None = None
    logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


def headless(model_class: type) -> type:
    """The class for `AutoModel`. A model that counts has no hidden state but its log probabilities."""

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
