"""The stock XGLM's forward pass for many members at once, and fairseq's initialisation of it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hf_synlm.kernels.grouped import Dropout, Weights, compiled_step, compiles, embedded, linear
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.tiles import COLUMNS, suits_tiles
from hf_synlm.models.transformer.kernels.residual import (
    Affine,
    attention_sublayer,
    feed_forward_sublayer,
)


def initialise_like_fairseq(model: Any) -> None:
    nn.init.normal_(model.get_input_embeddings().weight, std=model.config.d_model**-0.5)
    for layer in model.model.layers:
        attention = layer.self_attn
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj):
            projection.reset_parameters()
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(attention.out_proj.weight)
        layer.fc1.reset_parameters()
        layer.fc2.reset_parameters()


def transformer_nats(
    model: Any, weights: Weights, inputs: Tensor, targets: Tensor, dropout: Dropout
) -> Tensor:
    """The cost of each of [members, blocks, time] targets."""
    config = model.config
    members, blocks, time = inputs.shape
    embedding = weights["model.embed_tokens.weight"]
    positions = model.model.embed_positions(torch.arange(time)[None]).to(
        embedding, non_blocking=True
    )
    hidden = (
        embedded(embedding, inputs) * (math.sqrt(config.d_model) if config.scale_embedding else 1)
        + positions
    )
    hidden = dropout(hidden.flatten(1, 2), config.dropout)
    future = embedding.new_full((time, time), -math.inf).triu(1)
    step = (
        compiled_step(_layer)
        if dropout.training and compiles(hidden) and min(members, blocks) > 1
        else _layer
    )
    has_panels = (
        config.d_model == config.attention_heads * COLUMNS and config.ffn_dim % COLUMNS == 0
    )
    if has_panels and suits_tiles(hidden, config.d_model):
        step = _tiled_layer
    for layer in range(config.num_layers):
        prefix = f"model.layers.{layer}."
        layer_weights = {
            name.removeprefix(prefix): weight
            for name, weight in weights.items()
            if name.startswith(prefix)
        }
        masks = (
            dropout.mask(
                (blocks, config.attention_heads, time, time), config.attention_dropout, hidden
            ),
            dropout.mask(hidden.shape[1:], config.dropout, hidden),
            dropout.mask(hidden.shape[1:], config.dropout, hidden),
        )
        hidden = step(hidden, layer_weights, future, config.attention_heads, masks)
    hidden = _normalised(hidden, weights, "model.layer_norm")
    return head_nats(hidden, embedding, None, targets.flatten(1)).view(targets.shape)


def _normalised(hidden: Tensor, weights: Weights, name: str) -> Tensor:
    standard = nn.functional.layer_norm(hidden, hidden.shape[-1:])
    return torch.addcmul(
        weights[f"{name}.bias"][:, None], standard, weights[f"{name}.weight"][:, None]
    )


def _added(hidden: Tensor, update: Tensor, mask: Tensor | None) -> Tensor:
    return hidden + update if mask is None else torch.addcmul(hidden, update, mask)


def _layer(
    hidden: Tensor, weights: Weights, future: Tensor, heads: int, masks: tuple[Tensor | None, ...]
) -> Tensor:
    members, rows, width = hidden.shape
    time = len(future)
    attention_mask, *residual_masks = masks
    normal = _normalised(hidden, weights, "self_attn_layer_norm")
    query, key, value = (
        linear(normal, weights, f"self_attn.{part}_proj")
        .view(-1, time, heads, width // heads)
        .transpose(1, 2)
        .flatten(0, 1)
        for part in "qkv"
    )
    attention = torch.baddbmm(future, query, key.mT, alpha=(width // heads) ** -0.5).softmax(-1)
    if attention_mask is not None:
        attention = (attention.view(members, *attention_mask.shape) * attention_mask).view(
            -1, time, time
        )
    mixed = torch.bmm(attention, value).view(-1, heads, time, width // heads).transpose(1, 2)
    hidden = _added(
        hidden,
        linear(mixed.reshape(members, rows, width), weights, "self_attn.out_proj"),
        residual_masks[0],
    )
    inner = nn.functional.gelu(
        linear(_normalised(hidden, weights, "final_layer_norm"), weights, "fc1")
    )
    return _added(hidden, linear(inner, weights, "fc2"), residual_masks[1])


def _tiled_layer(
    hidden: Tensor, weights: Weights, future: Tensor, heads: int, masks: tuple[Tensor | None, ...]
) -> Tensor:
    def affine(name: str) -> Affine:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    *projections, down = (affine(f"self_attn.{part}_proj") for part in ("q", "k", "v", "out"))
    hidden = attention_sublayer(
        hidden, affine("self_attn_layer_norm"), projections, down, len(future), *masks[:2]
    )
    return feed_forward_sublayer(
        hidden, affine("final_layer_norm"), affine("fc1"), affine("fc2"), masks[2]
    )
