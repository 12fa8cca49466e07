"""Applying a large model's output layer, or head, to a few positions at a time.

The logits of 2,000 tokens over 150,000 words take 1.2 GB, although each row is needed only for a
moment. Some models scale or cap their logits after the head, each in its own way. So the states
that enter the head are kept, and each slice of them is put in place of the states of a dummy token.
The model's own code then makes the logits.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints

LOGITS_AT_ONCE = 50_000_000
# Whether each model passed `_passes_trial`. It is kept, since a trial costs two forward passes.
_CAN_SLICE: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


class LogitSlice(NamedTuple):
    """The `logits` [positions, vocabulary] of some sorted `positions` in the flattened input."""

    positions: Ints
    logits: Tensor


def logit_slices(model: Any, inputs: dict[str, Any], wanted: Ints) -> Iterator[LogitSlice]:
    """Run a causal model once, and give the logits of some positions in slices.

    Args:
        model: The model.
        inputs: The keywords of its forward pass. `input_ids` has the shape [rows, time].
        wanted: Positions in the flattened rows, in increasing order.

    Yields:
        The slices. A small input, or a model whose head cannot be reached, gives only one, which
        has every position.
    """
    places = torch.from_numpy(wanted).long().to(model.device)
    at_once = max(1, LOGITS_AT_ONCE // model.config.get_text_config().vocab_size)
    is_large = inputs["input_ids"].numel() > at_once
    if is_large and model not in _CAN_SLICE:
        _CAN_SLICE[model] = _passes_trial(model)
    if not (is_large and _CAN_SLICE[model]):
        logits = model(**inputs).logits.flatten(0, 1)
        yield LogitSlice(np.arange(len(logits)), logits)
        return
    head = model.get_output_embeddings()
    entering: list[Tensor] = []

    def keep_states(_: Any, arguments: tuple[Tensor, ...]) -> tuple[Tensor]:
        entering.append(arguments[0])
        return (arguments[0][:, :1],)  # the head gets one position, so it makes few logits

    with head.register_forward_pre_hook(keep_states):
        model(**inputs)
    [states] = entering  # [rows, time, width], from the head's only call
    for first in range(0, len(places), at_once):
        part = states.flatten(0, 1)[places[first : first + at_once]]
        yield LogitSlice(wanted[first : first + at_once], _logits_of(model, head, part))


def _passes_trial(model: Any) -> bool:
    """Return whether the states that enter the model's head give the same logits when put back."""
    # Only transformers' own classes are trusted to treat each position alike after the head.
    is_stock = type(model).__module__.startswith("transformers.")
    head = model.get_output_embeddings() if is_stock else None
    if not isinstance(head, torch.nn.Linear):
        return False
    entering: list[Tensor] = []
    # Ids from the middle of the vocabulary are unlikely to be special tokens.
    tokens = torch.arange(3, device=model.device)[None] + head.out_features // 2
    with head.register_forward_pre_hook(lambda _, arguments: entering.extend(arguments)):
        logits = _forward(model, tokens)
    if len(entering) != 1 or entering[0].shape[:-1] != tokens.shape:
        return False
    [states] = entering  # [1, time, width]
    try:
        again = _logits_of(model, head, states[0])
    except (RuntimeError, ValueError):  # the code after the head looks at the input's shape
        return False
    return torch.equal(again, logits[0])


def _logits_of(model: Any, head: Any, states: Tensor) -> Tensor:
    """Return the logits [positions, vocabulary] of `states` [positions, width]."""
    dummy = torch.full((1, 1), head.out_features // 2, device=model.device)
    with head.register_forward_pre_hook(lambda _, arguments: (states[None],)):
        return _forward(model, dummy)[0]


def _forward(model: Any, tokens: Tensor) -> Tensor:
    return model(input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False).logits
