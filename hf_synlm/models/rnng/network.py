"""The network of the RNNG (Dyer et al. 2016), run on known derivations.

It runs a group of models at once, so all weights and inputs have a leading axis of members. A
single model is a group of one. A derivation is the sequence of actions that builds a tree. An NT
opens a node, SHIFT generates a subword, REDUCE closes a node, and FINISH ends the derivation.

An item is the vector of one entry on the stack. Each token leaves one item on top, which is known
by that token's position. `plan.py` works out beforehand which items each step reads.

The action head predicts the next action, and after SHIFT the word head predicts the subword. Both
read the "top": a vector that is computed from the top of the stack. The action head's columns are
SHIFT, FINISH, the NTs and REDUCE. The vocabulary has the subwords, including special tokens such as
`</s>`, and then the same NTs and REDUCE.
"""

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
    """Compose all the nodes, run the stack's layers, and return the top after each token.

    Args:
        config: The models' config.
        weights: Their parameters by name.
        tokens: The derivations, as [members, positions].
        plan: The plan of those derivations.
        dropout: What draws the dropout masks.

    Returns:
        The tops, as [members, positions, hidden].
    """
    # Each item starts as its token's embedding. A REDUCE's is replaced by the composed node below.
    items = dropout(embedded(weights["embedding.weight"], tokens), config.dropout)
    buffer = _ItemBuffer(items)
    # The `link` only keeps the reads and writes in order, as `_ItemBuffer` explains.
    link = _Write.apply(items, buffer, None, None)
    directions = direction_weights(config, weights)
    for tier in plan.tiers:  # a tier is all the nodes of one height
        read = _Read.apply(link, buffer, tier.items)
        composed = compose(config, weights, directions, read, tier.levels, tier.last_rows, dropout)
        link = _Write.apply(composed, buffer, tier.nodes, link)
    hidden = _ReadAll.apply(link, buffer)
    for layer in range(config.num_hidden_layers):
        # `recurrent_layer` puts `weight_ih` and the like in place of the braces in a name.
        name_pattern = f"stack.{{}}_l{layer}"
        hidden = recurrent_layer(hidden, weights, name_pattern, plan.levels)
        hidden = dropout(hidden, config.dropout)
    return linear(hidden, weights, "top").relu()


def direction_weights(config: RNNGConfig, weights: Weights) -> Weights:
    """Return the composition's `weights`, with each direction as a separate member.

    One call of the recurrent kernel can then run both, since the first axis of each weight is
    [members * directions]. If the `config`'s cell is not an LSTM, there is only one direction.
    """
    suffixes = ("", "_reverse") if config.cell == "lstm" else ("",)
    stacked = {}
    for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
        directions = [weights[f"composition.{name}_l0{suffix}"] for suffix in suffixes]
        stacked[name] = torch.stack(directions, 1).flatten(0, 1)
    return stacked


def compose(
    config: RNNGConfig,
    weights: Weights,
    directions: Weights,
    items: Tensor,
    levels: Levels,
    last_rows: Tensor,
    dropout: Dropout,
) -> Tensor:
    """Compose the nodes of one height, each from its label and its children.

    A recurrent layer reads a node's label, and then one child at each step. A row is one step for
    one node. The rows of step 0 come first, then those of step 1, and so on.

    Args:
        config: The models' config.
        weights: Their parameters by name.
        directions: The result of `direction_weights`.
        items: The vectors that each direction reads, as [members, directions, rows, hidden].
        levels: The number of rows in each step.
        last_rows: The row of each node's last step, as [members, nodes].
        dropout: What draws the dropout masks.

    Returns:
        The nodes' items, as [members, nodes, hidden].
    """
    hidden = recurrent_layer(items.flatten(0, 1), directions, "{}", levels)  # bare weight names
    hidden = hidden.view(len(items), -1, items.shape[-1])
    # A member's rows are now those of one direction, and then those of the other.
    direction_starts = torch.arange(0, hidden.shape[1], items.shape[2], device=items.device)
    joined = rows_of(hidden, last_rows[..., None] + direction_starts).flatten(2)
    return linear(dropout(joined, config.dropout), weights, "composed").relu()


def action_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """Return the log probability of each action after the [members, rows, hidden] `tops`.

    The result is [members, rows, actions], over SHIFT, FINISH, the NTs and REDUCE. FINISH is
    impossible in top-down order, where a derivation ends when its root closes. `config` and
    `weights` are the group's.
    """
    table, bias = _action_head(config, weights)
    return _widened(product(tops, table.mT, bias)).log_softmax(-1)


def _action_head(config: RNNGConfig, weights: Weights) -> tuple[Tensor, Tensor]:
    bias = weights["action_head.bias"].clone()
    if config.strategy == "td":
        bias[:, FINISH] = -math.inf
    return weights["action_head.weight"], bias


def word_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """Return the log probability of each subword after the `tops`, given that the action is SHIFT.

    The result is [members, rows, subwords], for the group with this `config` and these `weights`.
    """
    table, bias = _word_head(config, weights)
    return _widened(product(tops, table.mT, bias)).log_softmax(-1)


def _word_head(config: RNNGConfig, weights: Weights) -> tuple[Tensor, Tensor]:
    bias = weights["word_bias"].clone()
    # None of these is a word. The end is predicted by the action head, as FINISH.
    bias[:, PAD] = bias[:, START] = bias[:, END] = -math.inf
    # The head's weights are tied to the subwords' embeddings.
    return weights["embedding.weight"][:, : config.num_subwords], bias


def token_log_probabilities(config: RNNGConfig, weights: Weights, tops: Tensor) -> Tensor:
    """Return the log probability of each token after the `tops`, from both heads together.

    The result is [members, rows, vocabulary]. A subword's probability includes that of SHIFT, and
    `</s>` has that of FINISH. `config` and `weights` are the group's.
    """
    actions = action_log_probabilities(config, weights, tops)
    words = word_log_probabilities(config, weights, tops) + actions[..., SHIFT, None]
    finish = actions[..., FINISH, None]
    return torch.cat([words[..., :END], finish, words[..., END + 1 :], actions[..., FIRST_NT:]], -1)


def ended_where(is_over: Tensor, log_probabilities: Tensor) -> Tensor:
    """Return the `log_probabilities`, but with the end certain wherever the tree `is_over`."""
    only_end = log_probabilities.new_full(log_probabilities.shape[-1:], -math.inf)
    only_end[END] = 0
    return torch.where(is_over[..., None], only_end, log_probabilities)


def _widened(logits: Tensor) -> Tensor:
    """Return the `logits` in at least float32."""
    return logits.to(widened_type(logits))


def target_nats(
    config: RNNGConfig, weights: Weights, tops: Tensor, targets: Tensor, plan: Plan, subwords: int
) -> Tensor:
    """Compute the cost of each target, running the word head only where a subword comes.

    Args:
        config: The models' config.
        weights: Their parameters by name.
        tops: The result of `stack_tops`.
        targets: The next tokens, as [members, positions]. A negative one costs 0.
        plan: The plan of the derivations.
        subwords: How many of each member's targets are subwords. The caller counts them, because to
            count them here the CPU would have to wait for a GPU.

    Returns:
        The costs in nats, as [members, positions].
    """
    is_word = is_subword(config, targets)
    # Find each target's column in the action head. The first line is right for NTs and REDUCE.
    action_columns = (targets - config.num_subwords + FIRST_NT).clamp(min=0)
    columns = torch.where(targets == END, FINISH, action_columns)
    columns = columns.masked_fill(is_word, SHIFT)
    costs_nothing = (targets < 0) | (must_end(config, plan) & (targets == END))
    columns = columns.masked_fill(costs_nothing, IGNORED)
    nats = head_nats(tops, *_action_head(config, weights), columns)
    # All members have the same number of subwords. The sort puts each member's positions of those
    # first, so the result is [members, subwords].
    word_positions = is_word.byte().argsort(dim=1, descending=True, stable=True)[:, :subwords]
    word_tops = rows_of(tops, word_positions)
    words = head_nats(word_tops, *_word_head(config, weights), targets.gather(1, word_positions))
    return nats.scatter_add(1, word_positions, words)


def is_subword(config: RNNGConfig, tokens: Any) -> Any:
    """Return which of the `tokens` are subwords under the `config`. The end is not one."""
    return (tokens >= 0) & (tokens < config.num_subwords) & (tokens != END)


def must_end(config: RNNGConfig, plan: Plan) -> Tensor:
    """Return where the `plan` has closed a root. That ends it if the `config` is top-down."""
    has_begun = plan.depth > 0  # the stack holds more than the opening `</s>`
    return (plan.open_nodes == 0) & has_begun & (config.strategy == "td")


class _ItemBuffer:
    """The stack items of a batch, which are written and read in place.

    Plain autograd would copy all the items, and make a gradient for all of them, at every height.
    The three functions below share one array of values and one of gradients instead. Each write
    returns a scalar `link`, which is passed to the reads and the write that follow it. The link has
    no value, but it makes the backward pass visit them in reverse order.
    """

    def __init__(self, items: Tensor) -> None:
        self.values = items.detach().flatten(0, 1).clone()  # [members * positions, hidden]
        self.shape = items.shape
        self.gradient = items.new_empty(0)  # shaped like `values`, but only in the backward pass


class _Write(torch.autograd.Function):
    """Write items at [members, nodes] positions of the buffer.

    With no positions it writes nothing, and stands for the items that the buffer began with, so
    that they get their gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, buffer: _ItemBuffer, positions: Tensor | None, link: Tensor | None
    ) -> Tensor:
        ctx.buffer = buffer
        ctx.rows = None if positions is None else flat_rows(positions, buffer.shape[1])
        if ctx.rows is not None:
            buffer.values.index_copy_(0, ctx.rows, values.flatten(0, 1))
        return values.new_zeros(())

    @staticmethod
    def backward(ctx: Any, grad_link: Tensor) -> tuple[Tensor, None, None, Tensor | None]:
        buffer, gradients = ctx.buffer, ctx.buffer.gradient
        if ctx.rows is None:
            buffer.gradient = gradients.new_empty(0)  # the backward pass ends here
            return gradients.view(buffer.shape), None, None, None
        grad_values = gradients.index_select(0, ctx.rows).view(buffer.shape[0], -1, buffer.shape[2])
        gradients.index_fill_(0, ctx.rows, 0)  # the items that were overwritten get no gradient
        return grad_values, None, None, grad_link


class _Read(torch.autograd.Function):
    """Read the items at [members, directions, rows] positions of the buffer."""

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
    """Read the whole buffer. This is the last read, so its backward pass starts the gradient."""

    @staticmethod
    def forward(ctx: Any, link: Tensor, buffer: _ItemBuffer) -> Tensor:
        ctx.buffer = buffer
        return buffer.values.detach().view(buffer.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        ctx.buffer.gradient = gradient.flatten(0, 1).clone()
        return gradient.new_zeros(()), None
