"""The network of the Transformer Grammar (Sartran et al. 2022), run on known derivations.

It runs a group of models at once, so all weights and inputs have a leading axis of members. A
single model is a group of one. Sentences stand end to end, without padding. A closing is the action
that ends a phrase. It takes two positions: the first sums up the phrase, and the second predicts
the next token. In attention, a distance is the query's depth in the tree minus the key's.
"""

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
    """Run all the layers, and return the state that predicts what follows each token.

    Args:
        config: The models' config.
        weights: Their parameters by name.
        layout: What each position reads and sees.
        dropout: What draws the dropout masks.

    Returns:
        The input of the output layer, as [members, tokens, width].
    """
    hidden = dropout(inputs_of(config, weights, ids_beside(weights, layout.tokens)), config.dropout)
    # Attention's dropout mask has a row for each position and each one up to it in its sentence.
    earlier_in_sentence = layout.places  # [positions]
    causal_pairs = int((earlier_in_sentence + 1).sum())
    for index in range(config.num_hidden_layers):
        layer = Layer(config, weights, index)
        query_positions = None  # every position is a query
        normal = layer.normalised(hidden)
        keys_values = layer.keys_values(normal)
        if layer.is_last:
            # A closing's first position predicts nothing, so it needs no query here.
            query_positions = layout.predictors
            rows = ids_beside(weights, layout.predictors)
            hidden, normal = rows_of(hidden, rows), rows_of(normal, rows)
        mask_shape = (causal_pairs, config.num_attention_heads)
        mask = dropout.mask(mask_shape, config.attention_dropout, hidden)
        attend = attention_over(layout, query_positions, mask, hidden)
        mixed = attend(layer.queries(normal), keys_values, *layer.tables())
        hidden = layer.output(hidden, mixed, dropout)
    return normalised(hidden, weights, "norm")


def inputs_of(config: TransformerGrammarConfig, weights: Weights, tokens: Tensor) -> Tensor:
    """Look up [members, rows] `tokens` in the `weights`, scaled for the `config`'s width."""
    return embedded(weights["embedding.weight"] * math.sqrt(config.hidden_size), tokens)


class Layer:
    """The steps of one layer before and after its attention, on [members, rows, width].

    Args:
        config: The models' config.
        weights: All the models' parameters by name.
        index: The layer's number.
    """

    def __init__(self, config: TransformerGrammarConfig, weights: Weights, index: int) -> None:
        prefix = f"layers.{index}."
        self.weights = {
            name.removeprefix(prefix): value
            for name, value in weights.items()
            if name.startswith(prefix)
        }
        self.config = config
        self.is_last = index == config.num_hidden_layers - 1

    def normalised(self, hidden: Tensor) -> Tensor:
        """Apply the layer norm that comes before attention to the layer's input, `hidden`."""
        return normalised(hidden, self.weights, "attention_norm")

    def queries(self, normal: Tensor) -> Tensor:
        """Return the queries of the normalised input, `normal`."""
        return linear(normal, self.weights, "query")

    def keys_values(self, normal: Tensor) -> Tensor:
        """Return each key beside its value, from the normalised input, `normal`."""
        return product(normal, self.weights["key_value.weight"].mT)

    def tables(self) -> tuple[Tensor, Tensor]:
        """Return what each distance adds to a key, and what it adds to each head's score.

        Their shapes are [members, distances, width] and [members, distances, heads].
        """
        projection = self.weights["relative.weight"]
        sinusoids = _sinusoids(self.config.hidden_size, projection.device, projection.dtype)
        relative = sinusoids @ projection.mT
        # `relative_query` is a learnt query that all positions share, and that sees only distances.
        terms = relative * self.weights["relative_query"][:, None]
        return relative, terms.unflatten(-1, (self.config.num_attention_heads, -1)).sum(-1)

    def output(self, hidden: Tensor, mixed: Tensor, dropout: Dropout) -> Tensor:
        """Finish the layer: add the attention's output, and then that of the feed-forward block.

        Args:
            hidden: The layer's input.
            mixed: The values that attention has mixed.
            dropout: What draws the dropout masks.
        """
        hidden = self._added(hidden, linear(mixed, self.weights, "attention_output"), dropout)
        normal = normalised(hidden, self.weights, "feed_forward_norm")
        inner = nn.functional.gelu(linear(normal, self.weights, "expand"))
        return self._added(hidden, linear(inner, self.weights, "contract"), dropout)

    def _added(self, hidden: Tensor, update: Tensor, dropout: Dropout) -> Tensor:
        """Return `hidden + dropout(update)`, in one operation. No mask means no dropout."""
        mask = dropout.mask(update.shape[1:], self.config.dropout, update)
        return hidden + update if mask is None else torch.addcmul(hidden, update, mask)


def normalised(hidden: Tensor, weights: Weights, name: str) -> Tensor:
    """Apply each member's layer norm `name`, from the `weights`, to its rows of `hidden`."""
    gain, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    if len(hidden) == 1:  # `layer_norm` can apply only one member's gain and bias
        return nn.functional.layer_norm(hidden, hidden.shape[-1:], gain[0], bias[0])
    normal = nn.functional.layer_norm(hidden, hidden.shape[-1:])
    return torch.addcmul(bias[:, None], normal, gain[:, None])


def logits_of(weights: Weights, states: Tensor) -> Tensor:
    """Return the logits of `states` under the `weights`, as [members, rows, vocabulary].

    They hold while the root is open, so the end is impossible. `end_at` corrects the other rows.
    """
    embedding = weights["embedding.weight"]
    never = embedding.new_zeros(embedding.shape[:2])  # a bias that rules out some tokens
    never[:, PAD] = never[:, START] = never[:, END] = -math.inf
    return product(states, embedding.mT, never)


def end_at(logits: Tensor, rows: Tensor) -> Tensor:
    """Make the end certain in these `rows` of [rows, vocabulary] `logits`, in place."""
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
    """Compute the cost of each target for a group of models.

    Args:
        config: The models' config.
        weights: Their parameters by name.
        inputs: The derivations, each started by `</s>`, as [members, tokens].
        targets: The id that follows each input. One that is `IGNORED` costs 0.
        dropout: What draws the dropout masks.

    Returns:
        The costs in nats, as [members, tokens].
    """
    must_end = make_layout(config, inputs).must_end  # whether each token closes a root
    # A sentence's last closing is not read, since nothing sees it and only the end can follow it.
    # Sentences end at the same places in all members, and the members must read the same places.
    ends_sentence = np.append(inputs[0, 1:] == END, True)
    read = np.flatnonzero(~(ends_sentence & must_end.all(0)))
    states = predicting_states(config, weights, make_layout(config, inputs[:, read]), dropout)
    wanted = ids_beside(weights, np.where(must_end, IGNORED, targets)[:, read])
    nats = target_nats(logits_of(weights, states), wanted)
    # After the root has closed, the end costs 0 and any other token is impossible.
    impossible = np.where(must_end & (targets != END) & (targets != IGNORED), np.inf, 0)
    all_nats = on_device(impossible, nats.device).to(nats.dtype)
    return all_nats.index_add(1, ids_beside(weights, read), nats)


@cache
def _sinusoids(width: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return the encoding of each distance, as [distances, width]: sines, then cosines minus 1.

    Subtracting a constant changes nothing after the softmax. Without it, the slowest cosines would
    be almost constant, and their gradients would be rounding errors, which Adam magnifies.
    """
    frequencies = 1e-4 ** (np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(LEAST_DISTANCE, GREATEST_DISTANCE + 1), frequencies)
    table = np.hstack([np.sin(angles), np.cos(angles) - 1])[:, :width]
    with torch.inference_mode(False):  # the result is cached, and training may use it next
        return torch.tensor(table, device=device, dtype=dtype)
