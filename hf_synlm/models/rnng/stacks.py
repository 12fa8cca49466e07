"""The RNNG one action at a time, for search. Stacks share their lower states, so a stack is one index."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.grouped import Dropout, Weights, linear
from hf_synlm.kernels.products import product
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.kernels.recurrence.plain_cells import lstm_step
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.configuration import RNNGConfig

# A state's links. FLOOR is the state beneath its word or finished node; for an NT, beneath the node it opens.
BENEATH, OPENER, FLOOR, OPEN_NODES, TOKEN, MEMBER = range(6)
_CHILDREN_AT_ONCE = 8_192


def ranks_within(sorted_keys: Tensor) -> Tensor:
    """Each entry's place among those with its key."""
    return torch.arange(len(sorted_keys), device=sorted_keys.device) - torch.searchsorted(sorted_keys, sorted_keys)


class Stacks:
    """A pool of stack states. State m is the empty stack of member m; states passed together are sorted by member."""

    def __init__(self, config: RNNGConfig, weights: Weights) -> None:
        self.config, self.weights = config, weights
        self.directions = network.direction_weights(config, weights)
        embedding = weights["embedding.weight"]
        self.members, layers = len(embedding), config.num_hidden_layers
        # The item, each layer's hidden state and, in an LSTM, each layer's cell.
        self.vectors = embedding.new_zeros(self.members, 1 + layers * (1 + (config.cell == "lstm")), config.hidden_size)
        own = torch.arange(self.members, device=embedding.device)
        self.links = torch.stack([own, own, own, own * 0, own * 0 + END, own], 1)
        self.free = own[:0]
        # A token's share of the first layer's gates is the same on every stack.
        self.token_gates = product(embedding, weights["stack.weight_ih_l0"].mT)
        self._advance(own, own, self.token_gates[:, END])

    def tops(self, states: Tensor) -> Tensor:
        """What the heads see."""
        hidden = self.vectors[states, self.config.num_hidden_layers]
        return self._by_member(lambda rows: linear(rows, self.weights, "top").relu_(), hidden, states)

    def action_scores(self, states: Tensor, tops: Tensor) -> Tensor:
        return self._by_member(partial(network.action_log_probabilities, self.config, self.weights), tops, states)

    def subword_scores(self, states: Tensor, tops: Tensor, subwords: Tensor) -> Tensor:
        """The log probability of each stack's given subword, if its action is SHIFT."""
        scores = self._by_member(partial(network.word_log_probabilities, self.config, self.weights), tops, states)
        return scores.gather(1, subwords[:, None])[:, 0]

    def push(self, states: Tensor, tokens: Tensor, inner: Tensor, in_use: Tensor) -> Tensor:
        """The stacks after one token each. Only they, and the stacks `in_use`, stay valid."""
        config = self.config
        new = self._allocate(len(states), torch.cat([states, in_use]))
        links = self.links[states]
        is_reduce = tokens == config.vocab_size - 1
        is_nt = (tokens >= config.num_subwords) & ~is_reduce
        items = self.weights["embedding.weight"][links[:, MEMBER], tokens]
        gates = self.token_gates[links[:, MEMBER], tokens]
        if len(reducing := is_reduce.nonzero()[:, 0]):
            items[reducing] = self._composed(states[reducing])
            gates[reducing] = self._times("stack.weight_ih_l0", items[reducing], states[reducing])
        beneath = torch.where(is_reduce, self.links[links[:, OPENER], FLOOR], states)
        keeps_floor = inner[links[:, TOKEN]] | (is_nt & (config.strategy == "lc"))
        floor = torch.where(keeps_floor, links[:, FLOOR], beneath)
        opener = torch.where(is_nt, new, self.links[beneath, OPENER])
        self.vectors[new, 0] = items
        self._advance(new, beneath, gates)
        self.links[new] = torch.stack(
            [beneath, opener, floor, self.links[beneath, OPEN_NODES] + is_nt, tokens, links[:, MEMBER]], 1
        )
        return new

    def _advance(self, new: Tensor, beneath: Tensor, gates: Tensor) -> None:
        """Fill in the new states' layers, given their items' share of the first layer's gates."""
        layers, size = self.config.num_hidden_layers, len(self.links)
        # Siblings share the state beneath them, and so its share of the gates.
        keys, which = (self.links[beneath, MEMBER] * size + beneath).unique(return_inverse=True)
        distinct = keys % size
        for layer in range(layers):
            carried = self._times(f"stack.weight_hh_l{layer}", self.vectors[distinct, 1 + layer], distinct)
            bias = self.weights[f"stack.bias_ih_l{layer}"] + self.weights[f"stack.bias_hh_l{layer}"]
            carried += bias if self.members == 1 else bias[keys // size]
            gates = carried.index_select(0, which).add_(gates)
            if self.config.cell == "lstm":
                hidden, cell = lstm_step(gates, self.vectors[beneath, 1 + layers + layer])
                self.vectors[new, 1 + layers + layer] = cell
            else:
                hidden = gates.tanh_()
            self.vectors[new, 1 + layer] = hidden
            if layer + 1 < layers:
                gates = self._times(f"stack.weight_ih_l{layer + 1}", hidden, beneath)

    def _times(self, name: str, rows: Tensor, states: Tensor) -> Tensor:
        return self._by_member(lambda padded: product(padded, self.weights[name].mT), rows, states)

    def _by_member(self, function: Callable[[Tensor], Tensor], rows: Tensor, states: Tensor) -> Tensor:
        """Apply a function of [members, rows, ...] to a row for each state."""
        if self.members == 1:
            return function(rows[None])[0]
        members = self.links[states, MEMBER]
        slots = ranks_within(members)
        padded = rows.new_zeros(self.members, int(slots.max()) + 1, *rows.shape[1:])
        padded[members, slots] = rows
        return function(padded)[members, slots]

    def _composed(self, tops: Tensor) -> Tensor:
        """The item that closing each stack's open node makes."""
        composed = self.vectors.new_empty(len(tops), self.config.hidden_size)
        openers = self.links[tops, OPENER]
        floors, beneath = self.links[openers, FLOOR], self.links[:, BENEATH]
        from_right, current = [], tops
        while True:
            current = torch.where(current == openers, beneath[current], current)
            from_right.append(current)
            if (current == floors).all():
                break
            current = torch.where(current == floors, current, beneath[current])
        children = torch.stack(from_right, 1)
        arity = (children != floors[:, None]).sum(1)
        widest_first = arity.argsort(descending=True, stable=True)
        chunk_sizes = (arity[widest_first].cumsum(0) // (_CHILDREN_AT_ONCE * self.members)).bincount()
        for nodes in widest_first.split(chunk_sizes[chunk_sizes > 0].tolist()):
            nodes = nodes[self.links[tops[nodes], MEMBER].argsort(stable=True)]
            composed[nodes] = self._compose(openers[nodes], children[nodes], arity[nodes])
        return composed

    def _compose(self, openers: Tensor, from_right: Tensor, arity: Tensor) -> Tensor:
        """Nodes come sorted by member and then widest first. Each member's nth nodes share a slot."""
        members = self.links[openers, MEMBER]
        slots = ranks_within(members)
        node_at = slots.new_zeros(self.members, int(slots.max()) + 1)
        node_at[members, slots] = torch.arange(len(slots), device=slots.device)
        widths = torch.zeros_like(node_at).index_put_((members, slots), arity)
        step, slot = (torch.arange(int(arity.max()) + 1, device=slots.device)[:, None] <= widths.amax(0)).nonzero().T
        nodes = node_at[:, None, slot]
        ranks = torch.cat([arity[nodes] - step, (step - 1).expand_as(nodes)][: 1 + (self.config.cell == "lstm")], 1)
        read = torch.where(step > 0, from_right[nodes, ranks.clamp(min=0)], openers[nodes])
        sizes = step.bincount()
        last_rows = (sizes.cumsum(0) - sizes)[widths] + torch.arange(widths.shape[1], device=slots.device)
        levels = Levels(sizes.tolist())
        items = self.vectors[read, 0]
        return network.compose(self.config, self.weights, self.directions, items, levels, last_rows, Dropout(False))[
            members, slots
        ]

    def _allocate(self, count: int, in_use: Tensor) -> Tensor:
        if len(self.free) < count:
            reached = torch.zeros(len(self.links), dtype=torch.bool, device=in_use.device)
            reached[: self.members] = True
            while len(in_use := in_use[~reached[in_use]].unique()):
                reached[in_use] = True
                in_use = self.links[in_use, BENEATH]
            # Leave room for several steps, so that collections stay rare.
            missing = 3 * (int(reached.sum()) + count) // 2 + 2 * count - len(reached)
            if missing > 0:
                missing = max(missing, len(reached) // 2)
                self.vectors = torch.cat([self.vectors, self.vectors.new_empty(missing, *self.vectors.shape[1:])])
                self.links = torch.cat([self.links, self.links.new_zeros(missing, self.links.shape[1])])
                reached = torch.cat([reached, reached.new_zeros(missing)])
            self.free = (~reached).nonzero()[:, 0]
        taken, self.free = self.free[:count], self.free[count:]
        return taken
