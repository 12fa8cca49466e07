"""The RNNG on known actions, for any number of members. One model is a group of one."""

import math
from typing import Any

import torch
from torch import Tensor

from hf_synlm.data.subwords import END, IGNORED, PAD, START
from hf_synlm.kernels.grouped import (
    Dropout,
    Weights,
    embedded,
    flat_rows,
    linear,
    rows_of,
    widened_type,
)
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.products import product
from hf_synlm.kernels.recurrence.layer import recurrent_layer
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.rnng.configuration import FINISH, FIRST_NT, SHIFT, RNNGConfig
from hf_synlm.models.rnng.plan import Plan


def stack_tops(
    config: RNNGConfig, weights: Weights, tokens: Tensor, plan: Plan, dropout: Dropout
) -> Tensor:
    """The input of the action and word heads after each of [members, positions] tokens."""
    items = dropout(embedded(weights["embedding.weight"], tokens), config.dropout)
    buffer = _ItemBuffer(items)
    link = _Write.apply(items, buffer, None, None)
    directions = direction_weights(config, weights)
    for tier in plan.tiers:
        read = _Read.apply(link, buffer, tier.items)
        composed = compose(config, weights, directions, read, tier.levels, tier.last_rows, dropout)
        link = _Write.apply(composed, buffer, tier.nodes, link)
    hidden = _ReadAll.apply(link, buffer)
    for layer in range(config.num_hidden_layers):
        hidden = dropout(
            recurrent_layer(hidden, weights, f"stack.{{}}_l{layer}", plan.levels), config.dropout
        )
    return linear(hidden, weights, "top").relu()


def direction_weights(config: RNNGConfig, weights: Weights) -> Weights:
    """The composition's weights with each direction as a separate member."""
    suffixes = ("", "_reverse") if config.cell == "lstm" else ("",)
    return {
        name: torch.stack(
            [weights[f"composition.{name}_l0{suffix}"] for suffix in suffixes], 1
        ).flatten(0, 1)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    }


def compose(
    config: RNNGConfig,
    weights: Weights,
    directions: Weights,
    items: Tensor,
    levels: Levels,
    last_rows: Tensor,
    dropout: Dropout,
) -> Tensor:
    """Compose nodes from their items: [members, directions, rows, hidden] to [members, nodes, hidden]."""
    hidden = recurrent_layer(items.flatten(0, 1), directions, "{}", levels).view(
        len(items), -1, items.shape[-1]
    )
    direction_starts = torch.arange(0, hidden.shape[1], items.shape[2], device=items.device)
    joined = rows_of(hidden, last_rows[..., None] + direction_starts).flatten(2)
    return linear(dropout(joined, config.dropout), weights, "composed").relu()


def action_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """The distribution over SHIFT, FINISH, the NTs and REDUCE. Top-down order ends at its root, with no FINISH."""
    table, bias = _action_head(config, weights)
    return _widened(product(tops, table.mT, bias)).log_softmax(-1)


def _action_head(config: RNNGConfig, weights: Weights) -> tuple[Tensor, Tensor]:
    bias = weights["action_head.bias"].clone()
    if config.strategy == "td":
        bias[:, FINISH] = -math.inf
    return weights["action_head.weight"], bias


def word_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    table, bias = _word_head(config, weights)
    return _widened(product(tops, table.mT, bias)).log_softmax(-1)


def _word_head(config: RNNGConfig, weights: Weights) -> tuple[Tensor, Tensor]:
    bias = weights["word_bias"].clone()
    bias[:, PAD] = bias[:, START] = bias[:, END] = -math.inf
    return weights["embedding.weight"][:, : config.num_subwords], bias


def token_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """The distribution over the vocabulary. A subword's probability includes SHIFT's, and `</s>` is FINISH."""
    actions = action_log_probabilities(config, weights, tops)
    words = word_log_probabilities(config, weights, tops) + actions[..., SHIFT, None]
    return torch.cat(
        [
            words[..., :END],
            actions[..., FINISH, None],
            words[..., END + 1 :],
            actions[..., FIRST_NT:],
        ],
        -1,
    )


def ended_where(must_end: Tensor, log_probabilities: Tensor) -> Tensor:
    """The distributions, with all probability given to the end where `must_end` is true."""
    only_end = log_probabilities.new_full(log_probabilities.shape[-1:], -math.inf)
    only_end[END] = 0
    return torch.where(must_end[..., None], only_end, log_probabilities)


def _widened(logits: Tensor) -> Tensor:
    return logits.to(widened_type(logits))


def target_nats(
    config: RNNGConfig, weights: Weights, tops: Tensor, targets: Tensor, plan: Plan, subwords: int
) -> Tensor:
    """The cost of each of [members, positions] next tokens, `subwords` of them subwords. Negative ones cost 0."""
    is_word = is_subword(config, targets)
    columns = torch.where(
        targets == END, FINISH, (targets - config.num_subwords + FIRST_NT).clamp(min=0)
    )
    columns = columns.masked_fill(is_word, SHIFT)
    is_free = (targets < 0) | (must_end(config, plan) & (targets == END))
    nats = head_nats(tops, *_action_head(config, weights), columns.masked_fill(is_free, IGNORED))
    # Members hold the same words, in different places. To count them here, the CPU would have to wait for a GPU.
    word_positions = is_word.byte().argsort(dim=1, descending=True, stable=True)[:, :subwords]
    words = head_nats(
        rows_of(tops, word_positions),
        *_word_head(config, weights),
        targets.gather(1, word_positions),
    )
    return nats.scatter_add(1, word_positions, words)


def is_subword(config: RNNGConfig, tokens: Any) -> Any:
    return (tokens >= 0) & (tokens < config.num_subwords) & (tokens != END)


def must_end(config: RNNGConfig, plan: Plan) -> Tensor:
    return (plan.open_nodes == 0) & (plan.depth > 0) & (config.strategy == "td")


class _ItemBuffer:
    """The items of a batch, written and read in place.

    Autograd would copy them all, and make a gradient of them all, at every height. A scalar `link`, passed from each
    write to the reads and the write after it, makes the backward pass visit them in reverse order.
    """

    def __init__(self, items: Tensor) -> None:
        self.values = items.detach().flatten(0, 1).clone()
        self.shape = items.shape
        self.gradient = items.new_empty(0)


class _Write(torch.autograd.Function):
    """Write values at positions; with no positions, stand for the values that the buffer began with."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, buffer: _ItemBuffer, positions: Tensor | None, link: Tensor | None
    ) -> Tensor:
        ctx.buffer, ctx.rows = (
            buffer,
            None if positions is None else flat_rows(positions, buffer.shape[1]),
        )
        if ctx.rows is not None:
            buffer.values.index_copy_(0, ctx.rows, values.flatten(0, 1))
        return values.new_zeros(())

    @staticmethod
    def backward(ctx: Any, grad_link: Tensor) -> tuple[Tensor, None, None, Tensor | None]:
        buffer, gradients = ctx.buffer, ctx.buffer.gradient
        if ctx.rows is None:
            buffer.gradient = gradients.new_empty(0)
            return gradients.view(buffer.shape), None, None, None
        grad_values = gradients.index_select(0, ctx.rows).view(buffer.shape[0], -1, buffer.shape[2])
        gradients.index_fill_(0, ctx.rows, 0)
        return grad_values, None, None, grad_link


class _Read(torch.autograd.Function):
    """Read [members, directions, rows] positions."""

    @staticmethod
    def forward(ctx: Any, link: Tensor, buffer: _ItemBuffer, positions: Tensor) -> Tensor:
        ctx.buffer, ctx.rows = buffer, flat_rows(positions, buffer.shape[1]).view(positions.shape)
        return buffer.values.index_select(0, ctx.rows.flatten()).view(*positions.shape, -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # A direction reads no item twice, so a GPU adds in a fixed order.
        for rows, direction in zip(ctx.rows.unbind(1), gradient.unbind(1), strict=True):
            ctx.buffer.gradient.index_add_(0, rows.flatten(), direction.flatten(0, 1))
        return gradient.new_zeros(()), None, None


class _ReadAll(torch.autograd.Function):
    """The last read, whose gradient therefore comes first."""

    @staticmethod
    def forward(ctx: Any, link: Tensor, buffer: _ItemBuffer) -> Tensor:
        ctx.buffer = buffer
        return buffer.values.detach().view(buffer.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        ctx.buffer.gradient = gradient.flatten(0, 1).clone()
        return gradient.new_zeros(()), None
