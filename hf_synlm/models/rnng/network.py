"""The RNNG on known actions, for any number of members. One model is a group of one."""

import math
from typing import Any

import torch
from torch import Tensor

from hf_synlm.data.subwords import END, IGNORED, PAD, START
from hf_synlm.kernels.grouped import Dropout, Weights, embedded, flat_rows, linear, rows_of, widened_type
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.products import product
from hf_synlm.kernels.recurrence.layer import recurrent_layer
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.rnng.configuration import FINISH, FIRST_NT, SHIFT, RNNGConfig
from hf_synlm.models.rnng.plan import Plan


def stack_tops(config: RNNGConfig, weights: Weights, tokens: Tensor, plan: Plan, dropout: Dropout) -> Tensor:
    """What the heads see after each of [members, positions] tokens."""
    items = dropout(embedded(weights["embedding.weight"], tokens), config.dropout)
    shelf = _Shelf(items)
    ticket = _Put.apply(items, shelf, None, None)
    directions = direction_weights(config, weights)
    for tier in plan.tiers:
        read = _Get.apply(ticket, shelf, tier.items)
        composed = compose(config, weights, directions, read, tier.levels, tier.last_rows, dropout)
        ticket = _Put.apply(composed, shelf, tier.nodes, ticket)
    hidden = _GetAll.apply(ticket, shelf)
    for layer in range(config.num_hidden_layers):
        hidden = dropout(recurrent_layer(hidden, weights, f"stack.{{}}_l{layer}", plan.levels), config.dropout)
    return linear(hidden, weights, "top").relu()


def direction_weights(config: RNNGConfig, weights: Weights) -> Weights:
    """The composition's weights with each direction as a member of its own."""
    suffixes = ("", "_reverse") if config.cell == "lstm" else ("",)
    return {
        name: torch.stack([weights[f"composition.{name}_l0{suffix}"] for suffix in suffixes], 1).flatten(0, 1)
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
    """[members, directions, rows, hidden] to [members, nodes, hidden]."""
    hidden = recurrent_layer(items.flatten(0, 1), directions, "{}", levels).view(len(items), -1, items.shape[-1])
    direction_starts = torch.arange(0, hidden.shape[1], items.shape[2], device=items.device)
    joined = rows_of(hidden, last_rows[..., None] + direction_starts).flatten(2)
    return linear(dropout(joined, config.dropout), weights, "composed").relu()


def action_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """Over SHIFT, FINISH, the NTs and REDUCE. Top-down order has no FINISH: it ends when its root closes."""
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
    """Over the vocabulary. A subword's probability includes that of SHIFT, and `</s>` is FINISH."""
    actions = action_log_probabilities(config, weights, tops)
    words = word_log_probabilities(config, weights, tops) + actions[..., SHIFT, None]
    return torch.cat([words[..., :END], actions[..., FINISH, None], words[..., END + 1 :], actions[..., FIRST_NT:]], -1)


def ended_where(must_end: Tensor, log_probabilities: Tensor) -> Tensor:
    only_end = log_probabilities.new_full(log_probabilities.shape[-1:], -math.inf)
    only_end[END] = 0
    return torch.where(must_end[..., None], only_end, log_probabilities)


def _widened(logits: Tensor) -> Tensor:
    return logits.to(widened_type(logits))


def target_nats(
    config: RNNGConfig, weights: Weights, tops: Tensor, targets: Tensor, plan: Plan, subwords: int
) -> Tensor:
    """The cost of each of [members, positions] next tokens, `subwords` of them subwords. Negative ones are free."""
    is_word = is_subword(config, targets)
    columns = torch.where(targets == END, FINISH, (targets - config.num_subwords + FIRST_NT).clamp(min=0))
    columns = columns.masked_fill(is_word, SHIFT)
    is_free = (targets < 0) | (must_end(config, plan) & (targets == END))
    nats = head_nats(tops, *_action_head(config, weights), columns.masked_fill(is_free, IGNORED))
    # Members hold the same words, in different places. To count them here, the CPU would have to wait for a GPU.
    word_positions = is_word.byte().argsort(dim=1, descending=True, stable=True)[:, :subwords]
    words = head_nats(rows_of(tops, word_positions), *_word_head(config, weights), targets.gather(1, word_positions))
    return nats.scatter_add(1, word_positions, words)


def is_subword(config: RNNGConfig, tokens: Any) -> Any:
    return (tokens >= 0) & (tokens < config.num_subwords) & (tokens != END)


def must_end(config: RNNGConfig, plan: Plan) -> Tensor:
    return (plan.open_nodes == 0) & (plan.depth > 0) & (config.strategy == "td")


class _Shelf:
    """The items of a batch, written and read in place.

    Autograd would copy them all, and make a gradient of them all, at every height. A ticket, passed from each
    write to the reads and the write after it, makes the backward pass visit them in reverse order.
    """

    def __init__(self, items: Tensor) -> None:
        self.values = items.detach().flatten(0, 1).clone()
        self.shape = items.shape
        self.gradient = items.new_empty(0)


class _Put(torch.autograd.Function):
    """Write values at positions; with no positions, stand for the values that the shelf began with."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, shelf: _Shelf, positions: Tensor | None, ticket: Tensor | None) -> Tensor:
        ctx.shelf, ctx.rows = shelf, None if positions is None else flat_rows(positions, shelf.shape[1])
        if ctx.rows is not None:
            shelf.values.index_copy_(0, ctx.rows, values.flatten(0, 1))
        return values.new_zeros(())

    @staticmethod
    def backward(ctx: Any, to_ticket: Tensor) -> tuple[Tensor, None, None, Tensor | None]:
        shelf, gradients = ctx.shelf, ctx.shelf.gradient
        if ctx.rows is None:
            shelf.gradient = gradients.new_empty(0)
            return gradients.view(shelf.shape), None, None, None
        own = gradients.index_select(0, ctx.rows).view(shelf.shape[0], -1, shelf.shape[2])
        gradients.index_fill_(0, ctx.rows, 0)
        return own, None, None, to_ticket


class _Get(torch.autograd.Function):
    """Read [members, directions, rows] positions."""

    @staticmethod
    def forward(ctx: Any, ticket: Tensor, shelf: _Shelf, positions: Tensor) -> Tensor:
        ctx.shelf, ctx.rows = shelf, flat_rows(positions, shelf.shape[1]).view(positions.shape)
        return shelf.values.index_select(0, ctx.rows.flatten()).view(*positions.shape, -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # A direction reads no item twice, so a GPU adds in a fixed order.
        for rows, own in zip(ctx.rows.unbind(1), gradient.unbind(1), strict=True):
            ctx.shelf.gradient.index_add_(0, rows.flatten(), own.flatten(0, 1))
        return gradient.new_zeros(()), None, None


class _GetAll(torch.autograd.Function):
    """The last read, whose gradient therefore comes first."""

    @staticmethod
    def forward(ctx: Any, ticket: Tensor, shelf: _Shelf) -> Tensor:
        ctx.shelf = shelf
        return shelf.values.detach().view(shelf.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        ctx.shelf.gradient = gradient.flatten(0, 1).clone()
        return gradient.new_zeros(()), None
