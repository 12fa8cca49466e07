"""Running the Transformer (XGLM) one token at a time, through the interface of `search.stepper`.

A state is an integer that stands for one position, and its parent is the position before it. So
hypotheses that have a prefix in common share the keys and values of that prefix. A member is one of
the models that run as a group. The base class's `pool` keeps each state's parent and member.

An argument `in_use` is one or more arrays of states that must be kept, with their ancestors. Any
other state may be freed to make room.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hf_synlm.arrays import Array, Ints, in_any_order
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Weights
from hf_synlm.models.configs import context_size
from hf_synlm.search.states import NO_STATE, padded_to
from hf_synlm.search.tensor_stepper import TensorStepper, group_of_one

# These are the columns of `token_table`, which has a row for each state.
_TOKEN, _POSITION = range(2)
# Without the CPU kernel, at most about this many numbers of the keys are gathered at once.
_GATHERED_AT_ONCE = 2**25


class TransformerStepper(TensorStepper):
    """The stepper of an XGLM `model`, or of a group of them that has these `weights`.

    `vectors[state]` is [2 * layers + 1, width]. It holds each layer's key and value, and then the
    input of the output layer. As in scoring, a prefix that outgrows the model's context is read
    again from the second half of that context.
    """

    def __init__(self, model: Any, weights: Weights | None = None) -> None:
        self.config = config = model.config
        super().__init__(weights or group_of_one(model), 2 * config.num_layers + 1, config.d_model)
        self.context_size = context_size(config) or config.max_position_embeddings
        all_positions = torch.arange(self.context_size, device=model.device)[None]
        self.position_embeddings = model.model.embed_positions(all_positions)[0].to(self.vectors)
        self.token_table = np.zeros((self.members, 2), np.int64)
        # Each member's start state has read the `</s>` that opens a sentence.
        self._read(self.start(), np.full(self.members, END), np.zeros(self.members, np.int64))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return the new states after each of the `states` has read one of the `tokens`."""
        parents = states.copy()
        is_full = self.token_table[states, _POSITION] == self.context_size - 1
        if is_full.any():
            parents[is_full] = self._halved(states[is_full], states, in_use)
        return self._push_tokens(parents, self.pool.member[states], tokens, states, in_use)

    def logits(self, states: Ints) -> Tensor:
        """Return the [states, vocabulary] logits. The output layer is tied to the embeddings."""
        hidden = self.vectors[:, -1].index_select(0, self.indices(states))
        embedding = self.weights["model.embed_tokens.weight"]
        return self.linear(embedding, hidden, self.pool.member[states])

    def _halved(self, full: Ints, *in_use: Ints) -> Ints:
        """Return new states that have read only the second half of each `full` context."""
        states = np.full(len(full), NO_STATE)
        members = self.pool.member[full]
        # A state's chain is the state itself, its parent, and so on.
        latest_first = self.pool.chains(full)[:, : self.context_size // 2]
        for tokens in self.token_table[latest_first, _TOKEN].T[::-1]:
            # Hypotheses that agree so far share one new state.
            all_steps = np.column_stack([states, members, tokens])
            steps, which = np.unique(all_steps, axis=0, return_inverse=True)
            states = self._push_tokens(*steps.T, *in_use)[which.ravel()]
        return states

    def _push_tokens(self, parents: Ints, members: Ints, tokens: Ints, *in_use: Ints) -> Ints:
        """Read one token after each of the `parents`. A parent of NO_STATE starts a new context."""
        is_first = parents == NO_STATE
        # `push` takes the member from the parent, so a first token is pushed on its member's start
        # state, and then cut loose. That state has the same number as the member.
        new = self.push(np.where(is_first, members, parents), *in_use)
        self.pool.parent[new] = parents
        positions = np.where(is_first, 0, self.token_table[parents, _POSITION] + 1)
        return self._read(new, tokens, positions)

    def _read(self, new: Ints, tokens: Ints, positions: Ints) -> Ints:
        """Run the layers on the `new` states, store their vectors, and return those states."""
        config = self.config
        members = self.pool.member[new]
        places = self.indices(new)
        self.token_table = padded_to(self.token_table, len(self.pool))
        self.token_table[new, _TOKEN], self.token_table[new, _POSITION] = tokens, positions

        def linear(rows: Tensor, name: str) -> Tensor:
            weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
            return self.linear(weight, rows, members, bias)

        def normalised(rows: Tensor, name: str) -> Tensor:
            scale, shift = (self.weights[f"{name}.{part}"] for part in ("weight", "bias"))
            if self.members > 1:
                scale, shift = scale[self.indices(members)], shift[self.indices(members)]
            return torch.addcmul(shift, nn.functional.layer_norm(rows, rows.shape[1:]), scale)

        hidden = self.look_up(self.weights["model.embed_tokens.weight"], members, tokens)
        embedding_scale = math.sqrt(config.d_model) if config.scale_embedding else 1
        hidden = hidden * embedding_scale + self.position_embeddings[self.indices(positions)]
        chains = self.pool.chains(new)
        for layer in range(config.num_layers):
            name = f"model.layers.{layer}"
            normal = normalised(hidden, f"{name}.self_attn_layer_norm")
            query, key, value = (linear(normal, f"{name}.self_attn.{part}_proj") for part in "qkv")
            self.vectors[places, 2 * layer], self.vectors[places, 2 * layer + 1] = key, value
            query = query.unflatten(1, (config.attention_heads, -1))
            mixed = self._attended(query * query.shape[2] ** -0.5, chains, 2 * layer)
            hidden += linear(mixed.flatten(1), f"{name}.self_attn.out_proj")
            inner = linear(normalised(hidden, f"{name}.final_layer_norm"), f"{name}.fc1")
            hidden += linear(nn.functional.gelu(inner), f"{name}.fc2")
        self.vectors[places, -1] = normalised(hidden, "model.layer_norm")
        return new

    def _attended(self, queries: Tensor, chains: Ints, keys_at: int) -> Tensor:
        """Attend from scaled `queries` of [rows, heads, head width], and return the same shape.

        `chains` is [rows, time], and lists the states that each row sees, padded with NO_STATE.
        Their keys are `vectors[state, keys_at]`, and their values are the next vector. On a CPU
        they are read in place, without being gathered.
        """
        by_head = self.vectors.unflatten(2, queries.shape[1:])
        if queries.is_cpu and queries.dtype == torch.float32:
            attended = torch.zeros_like(queries)
            scratch = np.empty(chains.shape[1], np.float32)
            _attend(queries.numpy(), by_head.numpy(), chains, keys_at, scratch, attended.numpy())
            return attended
        mixed = []
        rows = 1 + _GATHERED_AT_ONCE // (chains.shape[1] * self.config.d_model)
        for query, seen in zip(queries.split(rows), self.indices(chains).split(rows), strict=True):
            keys, values = by_head[:, keys_at][seen], by_head[:, keys_at + 1][seen]
            scores = torch.einsum("rhw,rthw->rht", query, keys)
            scores = scores.masked_fill(seen[:, None] == NO_STATE, -math.inf)
            # Padding gathers uninitialised memory, and a NaN there would survive a weight of 0.
            values.masked_fill_(seen[..., None, None] < 0, 0)
            mixed.append(torch.einsum("rht,rthw->rhw", scores.softmax(2), values))
        return torch.cat(mixed)


@in_any_order
def _attend(
    queries: Array, by_head: Array, chains: Ints, keys_at: int, scores: Array, attended: Array
) -> None:
    """Add each query's softmax-weighted values to `attended`, which starts as zeros.

    `by_head` is [states, vectors, heads, head width], and `scores` is scratch space.
    """
    for row in range(len(chains)):
        chain, length = chains[row], 0
        while length < len(chain) and chain[length] != NO_STATE:
            length += 1
        for head in range(queries.shape[1]):
            query, output = queries[row, head], attended[row, head]
            highest, total = np.float32(-np.inf), np.float32(0)
            for place in range(length):
                key, score = by_head[chain[place], keys_at, head], np.float32(0)
                for unit in range(len(query)):
                    score += query[unit] * key[unit]
                scores[place] = score
                highest = score if score > highest else highest
            for place in range(length):
                value = by_head[chain[place], keys_at + 1, head]
                weight = np.exp(scores[place] - highest)
                total += weight
                for unit in range(len(output)):
                    output[unit] += weight * value[unit]
            for unit in range(len(output)):
                output[unit] /= total
