"""The RNNG on known actions, for any number of members. One model is a group of one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_synlm.corpora.subwords import END, PAD, START
from hf_synlm.models.grouped import Dropout, Weights, embedded, linear, rows_of
from hf_synlm.models.recurrence import Level, recur
from hf_synlm.models.rnng.configuration import FINISH, FIRST_NT, SHIFT, RNNGConfig
from hf_synlm.models.rnng.plan import Plan


def stack_tops(config: RNNGConfig, weights: Weights, tokens: Tensor, plan: Plan, dropout: Dropout) -> Tensor:
    """What the heads see after each of [members, positions] tokens."""
    items = dropout(embedded(weights["embedding.weight"], tokens), config.dropout)
    shelf = _Shelf(items)
    ticket = _Put.apply(items, shelf, None, None)
    directions = direction_weights(config, weights)
    for storey in plan.storeys:
        read = _Get.apply(ticket, shelf, storey.items)
        composed = compose(config, weights, directions, read, storey.levels, storey.last_rows, dropout)
        ticket = _Put.apply(composed, shelf, storey.nodes, ticket)
    hidden = _Get.apply(ticket, shelf, plan.position_of_row)
    for layer in range(config.num_hidden_layers):
        # Masks are drawn by position, not by row, since a member's rows depend on the rest of its group.
        mask = dropout.mask((tokens.shape[1], config.hidden_size), config.dropout, hidden) if layer else None
        if mask is not None:
            hidden = hidden * torch.nn.functional.embedding(plan.position_of_row, mask)
        hidden = recur(hidden, weights, f"stack.{{}}_l{layer}", plan.levels)
    return linear(dropout(rows_of(hidden, plan.row_of_position), config.dropout), weights, "top").relu()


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
    levels: Sequence[Level],
    last_rows: Tensor,
    dropout: Dropout,
) -> Tensor:
    """[members, directions, rows, hidden] to [members, nodes, hidden]."""
    hidden = recur(items.flatten(0, 1), directions, "{}", levels)
    final = rows_of(hidden, last_rows.repeat_interleave(items.shape[1], 0))
    joined = final.unflatten(0, items.shape[:2]).transpose(1, 2).flatten(2)
    return linear(dropout(joined, config.dropout), weights, "composed").relu()


def action_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """Over SHIFT, FINISH, the NTs and REDUCE. Top-down order has no FINISH: it ends when its root closes."""
    logits = _widened(linear(tops, weights, "action_head"))
    if config.strategy == "td":
        logits = logits.index_fill(-1, torch.tensor(FINISH, device=tops.device), -math.inf)
    return logits.log_softmax(-1)


def word_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    bias = weights["word_bias"].index_fill(-1, torch.tensor([PAD, START, END], device=tops.device), -math.inf)
    logits = torch.baddbmm(bias[:, None], tops, weights["embedding.weight"][:, : config.num_subwords].mT)
    return _widened(logits).log_softmax(-1)


def _widened(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def target_nats(config: RNNGConfig, weights: Weights, tops: Tensor, targets: Tensor, plan: Plan) -> Tensor:
    """The cost of each of [members, positions] next tokens; a negative target costs nothing."""
    is_word = (targets >= 0) & (targets < config.num_subwords) & (targets != END)
    columns = torch.where(targets == END, FINISH, (targets - config.num_subwords + FIRST_NT).clamp(min=0))
    columns = columns.masked_fill(is_word, SHIFT)
    nats = -action_log_probabilities(config, weights, tops).gather(-1, columns[..., None])[..., 0]
    # Members hold the same words, in different places.
    word_positions = is_word.nonzero()[:, 1].view(len(targets), -1)
    words = word_log_probabilities(config, weights, rows_of(tops, word_positions))
    nats = nats.scatter_add(1, word_positions, -words.gather(-1, targets.gather(1, word_positions)[..., None])[..., 0])
    return nats.masked_fill((targets < 0) | (must_end(config, plan) & (targets == END)), 0)


def must_end(config: RNNGConfig, plan: Plan) -> Tensor:
    return (plan.open_nodes == 0) & (plan.depth > 0) & (config.strategy == "td")


class Allowed(NamedTuple):
    shift: Tensor
    open: Tensor
    reduce: Tensor
    end: Tensor


def allowed_actions(config: RNNGConfig, last_tokens: Tensor, open_nodes: Tensor) -> Allowed:
    """What can continue a tree, given each stack's last token and its number of open nodes."""
    is_open, is_empty = open_nodes > 0, last_tokens == END
    in_word = torch.isin(last_tokens, last_tokens.new_tensor(config.inner_subwords or []))
    after_reduce = last_tokens == config.vocab_size - 1
    after_nt = (last_tokens >= config.num_subwords) & ~after_reduce
    end = after_reduce & ~is_open
    if config.strategy == "td":
        return Allowed(is_open, (is_open | is_empty) & ~in_word, is_open & ~in_word & ~after_nt, end)
    return Allowed(is_open | is_empty | in_word, ~(is_empty | in_word | after_nt), is_open & ~in_word, end)


class _Shelf:
    """The items of a batch, written and read in place.

    Autograd would copy them all, and make a gradient of them all, at every height. A ticket, passed from each
    write to the reads and the write after it, makes the backward pass visit them in reverse order.
    """

    def __init__(self, items: Tensor) -> None:
        self.values = items.detach().flatten(0, 1).clone()
        self.first_rows = torch.arange(len(items), device=items.device) * items.shape[1]
        self.shape = items.shape
        self.gradient: Tensor | None = None

    def rows(self, positions: Tensor) -> Tensor:
        return (positions.flatten(1) + self.first_rows[:, None]).flatten()

    def gradients(self) -> Tensor:
        if self.gradient is None:
            self.gradient = torch.zeros_like(self.values)
        return self.gradient


class _Put(torch.autograd.Function):
    """Write values at positions; with no positions, stand for the values that the shelf began with."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, shelf: _Shelf, positions: Tensor | None, ticket: Tensor | None) -> Tensor:
        ctx.shelf, ctx.rows = shelf, None if positions is None else shelf.rows(positions)
        if ctx.rows is not None:
            shelf.values.index_copy_(0, ctx.rows, values.flatten(0, 1))
        return values.new_zeros(())

    @staticmethod
    def backward(ctx: Any, to_ticket: Tensor) -> tuple[Tensor, None, None, Tensor | None]:
        shelf, gradients = ctx.shelf, ctx.shelf.gradients()
        if ctx.rows is None:
            shelf.gradient = None
            return gradients.view(shelf.shape), None, None, None
        own = gradients.index_select(0, ctx.rows).view(shelf.shape[0], -1, shelf.shape[2])
        gradients.index_fill_(0, ctx.rows, 0)
        return own, None, None, to_ticket


class _Get(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, shelf: _Shelf, positions: Tensor) -> Tensor:
        ctx.shelf, ctx.rows = shelf, shelf.rows(positions)
        return shelf.values.index_select(0, ctx.rows).view(*positions.shape, -1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        ctx.shelf.gradients().index_add_(0, ctx.rows, gradient.flatten(0, -2))
        return gradient.new_zeros(()), None, None
