"""The Transformer Grammar on known actions, for any number of members. One model is a group of one."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END, IGNORED, PAD, START
from hf_synlm.kernels.grouped import (
    Dropout,
    Weights,
    embedded,
    ids_beside,
    linear,
    on_device,
    rows_of,
    target_nats,
)
from hf_synlm.kernels.products import product
from hf_synlm.models.tg.attention import attention_over
from hf_synlm.models.tg.configuration import TransformerGrammarConfig
from hf_synlm.models.tg.layout import (
    GREATEST_DISTANCE,
    LEAST_DISTANCE,
    AttentionLayout,
    make_layout,
)


def predicting_states(
    config: TransformerGrammarConfig, weights: Weights, layout: AttentionLayout, dropout: Dropout
) -> Tensor:
    """The output layer's input after each of [members, tokens]. Sentences lie end to end, with no padding."""
    hidden = dropout(inputs_of(config, weights, ids_beside(weights, layout.tokens)), config.dropout)
    causal_pairs = int((layout.places + 1).sum())
    for index in range(config.num_hidden_layers):
        layer, query_positions = Layer(config, weights, index), None
        normal = layer.normalised(hidden)
        keys_values = layer.keys_values(normal)
        if layer.is_last:  # a closing's first copy is now needed only as a key and a value
            query_positions, rows = layout.predictors, ids_beside(weights, layout.predictors)
            hidden, normal = rows_of(hidden, rows), rows_of(normal, rows)
        kept = dropout.mask(
            (causal_pairs, config.num_attention_heads), config.attention_dropout, hidden
        )
        attend = attention_over(layout, query_positions, kept, hidden)
        mixed = attend(layer.queries(normal), keys_values, *layer.tables())
        hidden = layer.output(hidden, mixed, dropout)
    return normalised(hidden, weights, "norm")


def inputs_of(config: TransformerGrammarConfig, weights: Weights, tokens: Tensor) -> Tensor:
    return embedded(weights["embedding.weight"] * math.sqrt(config.hidden_size), tokens)


class Layer:
    """One layer's steps on [members, rows, width], between which attention mixes the rows."""

    def __init__(self, config: TransformerGrammarConfig, weights: Weights, index: int) -> None:
        prefix = f"layers.{index}."
        self.weights = {
            name.removeprefix(prefix): value
            for name, value in weights.items()
            if name.startswith(prefix)
        }
        self.config, self.is_last = config, index == config.num_hidden_layers - 1

    def normalised(self, hidden: Tensor) -> Tensor:
        return normalised(hidden, self.weights, "attention_norm")

    def queries(self, normal: Tensor) -> Tensor:
        return linear(normal, self.weights, "query")

    def keys_values(self, normal: Tensor) -> Tensor:
        return product(normal, self.weights["key_value.weight"].mT)

    def tables(self) -> tuple[Tensor, Tensor]:
        """Each distance's addition to a key, and its bias for each head."""
        projection = self.weights["relative.weight"]
        relative = (
            _sinusoids(self.config.hidden_size, projection.device, projection.dtype) @ projection.mT
        )
        terms = relative * self.weights["relative_query"][:, None]
        return relative, terms.unflatten(-1, (self.config.num_attention_heads, -1)).sum(-1)

    def output(self, hidden: Tensor, mixed: Tensor, dropout: Dropout) -> Tensor:
        hidden = self._added(hidden, linear(mixed, self.weights, "attention_output"), dropout)
        inner = linear(
            normalised(hidden, self.weights, "feed_forward_norm"), self.weights, "expand"
        )
        return self._added(
            hidden, linear(nn.functional.gelu(inner), self.weights, "contract"), dropout
        )

    def _added(self, hidden: Tensor, update: Tensor, dropout: Dropout) -> Tensor:
        kept = dropout.mask(update.shape[1:], self.config.dropout, update)
        return hidden + update if kept is None else torch.addcmul(hidden, update, kept)


def normalised(hidden: Tensor, weights: Weights, name: str) -> Tensor:
    gain, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    if len(hidden) == 1:
        return nn.functional.layer_norm(hidden, hidden.shape[-1:], gain[0], bias[0])
    return torch.addcmul(
        bias[:, None], nn.functional.layer_norm(hidden, hidden.shape[-1:]), gain[:, None]
    )


def logits_of(weights: Weights, states: Tensor) -> Tensor:
    """The logits [members, rows, vocabulary], while the root is open."""
    embedding = weights["embedding.weight"]
    never = embedding.new_zeros(embedding.shape[:2])
    never[:, PAD] = never[:, START] = never[:, END] = -math.inf
    return product(states, embedding.mT, never)


def end_at(logits: Tensor, rows: Tensor) -> Tensor:
    """Give the end all the probability in these of [rows, vocabulary], in place."""
    logits[rows] = -math.inf
    logits[rows, END] = 0
    return logits


def costs(
    config: TransformerGrammarConfig,
    weights: Weights,
    inputs: Ints,
    targets: Ints,
    dropout: Dropout,
) -> Tensor:
    """The nats of each of [members, tokens] next tokens. Ignored ones cost 0."""
    must_end = make_layout(config, inputs).must_end
    # A root's closing that ends its sentence is seen by nothing, and what follows is certain, so it is not read.
    ends_sentence = np.append(inputs[0, 1:] == END, True)
    read = np.flatnonzero(~(ends_sentence & must_end.all(0)))
    states = predicting_states(config, weights, make_layout(config, inputs[:, read]), dropout)
    wanted = ids_beside(weights, np.where(must_end, IGNORED, targets)[:, read])
    nats = target_nats(logits_of(weights, states), wanted)
    impossible = np.where(must_end & (targets != END) & (targets != IGNORED), np.inf, 0)
    return (
        on_device(impossible, nats.device)
        .to(nats.dtype)
        .index_add(1, ids_beside(weights, read), nats)
    )


@cache
def _sinusoids(width: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """[distances, width]: sines, and then cosines less 1. A constant cancels in the softmax, and with it the slow
    cosines' gradients would be rounding alone, which Adam magnifies.
    """
    angles = np.outer(
        np.arange(LEAST_DISTANCE, GREATEST_DISTANCE + 1), 1e-4 ** (np.arange(0, width, 2) / width)
    )
    with torch.inference_mode(False):  # it outlives the call, and training may be next
        return torch.tensor(
            np.hstack([np.sin(angles), np.cos(angles) - 1])[:, :width], device=device, dtype=dtype
        )
