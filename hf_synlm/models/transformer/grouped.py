"""The forward pass of XGLM, for a whole group of models at once.

The models are called members. A narrow model on one CPU thread runs in the Numba kernels of
`kernels.residual`. Any other runs in plain PyTorch, with its sentences laid out in a `_Grid`.

The sequences stand end to end, without padding, and a `Packing` says where each one lies. The
hidden states are [members, tokens, width].
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hf_synlm.arrays import Ints
from hf_synlm.kernels.grouped import (
    Dropout,
    Weights,
    compiled_step,
    compiles,
    embedded,
    ids_beside,
    linear,
    on_device,
)
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.tiles import suits_tiles
from hf_synlm.models.transformer.kernels.residual import (
    Affine,
    attention_sublayer,
    feed_forward_sublayer,
    has_panels,
)
from hf_synlm.models.transformer.packing import Packing


class _Masks(NamedTuple):
    """One layer's dropout masks, which all members share. Each is None if nothing is dropped.

    Attributes:
        attention: Each sequence's [heads, length, length], flattened and joined end to end.
        after_attention: [tokens, width].
        after_feed_forward: [tokens, width].
    """

    attention: Tensor | None
    after_attention: Tensor | None
    after_feed_forward: Tensor | None


class _Grid(NamedTuple):
    """The tokens laid out in rows of equal length, each of whole sequences, for plain attention.

    Attributes:
        barrier: [rows, 1, time, time]: 0 where a query sees a key, and else minus infinity. If
            all sequences have one length, it has only one row, which serves for all.
        tokens: [rows * time]: the token in each cell, or None if the tokens fill the rows exactly.
        cells: [tokens]: each token's cell, or None likewise.
        mask_cells: [rows, heads, time, time]: the index in `_Masks.attention` of each query and
            key, or None if that mask already has this layout or there is no mask.
    """

    barrier: Tensor
    tokens: Tensor | None = None
    cells: Tensor | None = None
    mask_cells: Tensor | None = None


def transformer_nats(
    model: Any, weights: Weights, inputs: Ints, targets: Ints, lengths: Ints, dropout: Dropout
) -> Tensor:
    """Compute the cost of each target under each member's weights.

    Args:
        model: An XGLM, which gives the sizes and the position embeddings.
        weights: Its parameters by name, each with a leading axis of members.
        inputs: [members, tokens]: the ids of sequences that stand end to end.
        targets: [members, tokens]: the id that follows each input. A negative one costs 0.
        lengths: The sequences' lengths, which are the same for all members.
        dropout: What draws the noise of training: the dropout masks and the shifts of position.

    Returns:
        The costs in nats, as [members, tokens].
    """
    config = model.config
    packing = Packing(lengths, config.attention_heads)
    embedding = weights["model.embed_tokens.weight"]
    positions = _position_embeddings(model, packing, dropout, embedding)
    scale = math.sqrt(config.d_model) if config.scale_embedding else 1
    input_ids = ids_beside(weights, inputs)  # a tensor on the weights' device
    hidden = embedded(embedding, input_ids) * scale + positions
    hidden = dropout(hidden, config.dropout)

    head_width = config.d_model // config.attention_heads
    # Tiled means that the Numba kernels run, which take only some widths, devices and types.
    is_tiled = has_panels(head_width, config.ffn_dim) and suits_tiles(hidden, config.d_model)
    drops_attention = dropout.training and config.attention_dropout > 0
    grid = None if is_tiled else _grid(packing, hidden, drops_attention)
    # torch.compile makes separate kernels for an axis of length 1, so those are left uncompiled.
    is_compiled = dropout.training and compiles(hidden) and min(len(inputs), len(lengths)) > 1
    plain_layer = compiled_step(_layer) if is_compiled else _layer
    for layer in range(config.num_layers):
        prefix = f"model.layers.{layer}."
        layer_weights = {
            name.removeprefix(prefix): weight
            for name, weight in weights.items()
            if name.startswith(prefix)
        }
        masks = _Masks(
            dropout.mask((packing.mask_size,), config.attention_dropout, hidden),
            dropout.mask(hidden.shape[1:], config.dropout, hidden),
            dropout.mask(hidden.shape[1:], config.dropout, hidden),
        )
        if grid is None:
            hidden = _tiled_layer(hidden, layer_weights, packing, masks)
        else:
            hidden = plain_layer(hidden, layer_weights, grid, config.attention_heads, masks)
    hidden = _normalised(hidden, weights, "model.layer_norm")
    # XGLM's output layer shares the embeddings' weights, and has no bias.
    return head_nats(hidden, embedding, None, ids_beside(weights, targets))


def _position_embeddings(model: Any, packing: Packing, dropout: Dropout, like: Tensor) -> Tensor:
    """Return each token's position embedding as [tokens, width], on the device of `like`.

    Each sequence starts at a random position from 0 to `dropout.position_shift`.
    """
    lengths, shift = packing.lengths, dropout.position_shift
    all_positions = torch.arange(int(lengths.max()) + shift)
    table = model.model.embed_positions(all_positions[None])[0]  # the module takes a batch
    positions = on_device(packing.places, like.device)  # each token's place in its sequence
    if shift:
        shifts = torch.randint(
            shift + 1, (len(lengths),), generator=dropout.generator, device=like.device
        )
        sequences = on_device(np.repeat(np.arange(len(lengths)), lengths), like.device)
        positions = positions + shifts.index_select(0, sequences)
    return table.to(like, non_blocking=True).index_select(0, positions)


def _grid(packing: Packing, like: Tensor, drops_attention: bool) -> _Grid:
    """Lay the tokens out in rows as long as the longest sequence, on the device of `like`."""
    time = int(packing.lengths.max())
    if packing.lengths.min() == time:
        return _Grid(like.new_full((1, 1, time, time), -math.inf).triu(1))

    bounds = packing.chunks(time)  # row i holds the tokens from bounds[i] up to bounds[i + 1]
    # [rows, time]: the token that each cell would hold if its row ran on past its end.
    unclamped = bounds[:-1, None] + np.arange(time)
    is_filled = unclamped < bounds[1:, None]
    # An empty cell repeats its row's last token. No token's own cell sees it.
    tokens = np.minimum(unclamped, bounds[1:, None] - 1)

    device = like.device
    # These indices of tokens broadcast to [rows, 1, queries, keys]. A query sees the keys from the
    # first token of its own sequence up to itself.
    keys = on_device(unclamped, device)[:, None, None, :]
    queries = on_device(tokens, device)[:, None, :, None]
    first_keys = on_device(packing.first_tokens[tokens], device)[:, None, :, None]
    is_seen = (first_keys <= keys) & (keys <= queries)
    barrier = like.new_zeros(is_seen.shape).masked_fill_(~is_seen, -math.inf)
    mask_cells = None
    if drops_attention:
        # [rows, heads, queries, 1]: where each query's entries start in the flat dropout mask.
        starts = on_device(packing.mask_rows[:, tokens], device).transpose(0, 1)[..., None]
        # An unseen key has no entry. Its attention is 0, so it may borrow the query's first.
        mask_cells = starts + (keys - first_keys) * is_seen
    cells = on_device(np.flatnonzero(is_filled), device)
    return _Grid(barrier, queries.flatten(), cells, mask_cells)


def _normalised(hidden: Tensor, weights: Weights, name: str) -> Tensor:
    """Apply each member's layer norm of this `name` to its rows of `hidden`."""
    standard = nn.functional.layer_norm(hidden, hidden.shape[-1:])
    gain, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return torch.addcmul(shift[:, None], standard, gain[:, None])


def _added(hidden: Tensor, update: Tensor, mask: Tensor | None) -> Tensor:
    return hidden + update if mask is None else torch.addcmul(hidden, update, mask)


def _layer(hidden: Tensor, weights: Weights, grid: _Grid, heads: int, masks: _Masks) -> Tensor:
    """Apply one layer in plain PyTorch, for any device and any sizes."""
    members, _, width = hidden.shape
    time, head_width = grid.barrier.shape[-1], width // heads
    normalised = _normalised(hidden, weights, "self_attn_layer_norm")

    def by_head(name: str) -> Tensor:
        """Project the tokens, as [members, rows, heads, time, head width]."""
        projected = linear(normalised, weights, f"self_attn.{name}")
        if grid.tokens is not None:
            projected = projected.index_select(1, grid.tokens)
        return projected.view(members, -1, time, heads, head_width).transpose(2, 3)

    scores = by_head("q_proj") @ by_head("k_proj").mT
    attention = torch.add(grid.barrier, scores, alpha=head_width**-0.5).softmax(-1)
    if masks.attention is not None and grid.mask_cells is not None:
        attention = attention * masks.attention[grid.mask_cells]
    elif masks.attention is not None:
        attention = attention * masks.attention.view(attention.shape[1:])
    mixed = (attention @ by_head("v_proj")).transpose(2, 3).reshape(members, -1, width)
    if grid.cells is not None:
        mixed = mixed.index_select(1, grid.cells)
    hidden = _added(hidden, linear(mixed, weights, "self_attn.out_proj"), masks.after_attention)

    # XGLM calls the norm in front of the feed-forward sublayer "final".
    normalised = _normalised(hidden, weights, "final_layer_norm")
    inner = nn.functional.gelu(linear(normalised, weights, "fc1"))
    return _added(hidden, linear(inner, weights, "fc2"), masks.after_feed_forward)


def _tiled_layer(hidden: Tensor, weights: Weights, packing: Packing, masks: _Masks) -> Tensor:
    """Apply one layer with the kernels for a narrow model on one CPU thread."""

    def affine(name: str) -> Affine:
        return Affine(weights[f"{name}.weight"], weights[f"{name}.bias"])

    hidden = attention_sublayer(
        hidden,
        affine("self_attn_layer_norm"),
        [affine(f"self_attn.{name}") for name in ("q_proj", "k_proj", "v_proj")],
        affine("self_attn.out_proj"),
        packing,
        masks.attention,
        masks.after_attention,
    )
    return feed_forward_sublayer(
        hidden, affine("final_layer_norm"), affine("fc1"), affine("fc2"), masks.after_feed_forward
    )
