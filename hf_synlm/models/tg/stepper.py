"""Running the Transformer Grammar one token at a time, through the interface of `search.stepper`.

A state is a number that stands for one token as it was read. The tokens that the model can still
see form a stack. `self.pool` hands out the states, and keeps as each one's parent the state below
it on the stack. So hypotheses that have a prefix in common share that prefix's keys and values.

A token that closes a phrase is read twice. Its first copy sees the phrase and replaces it on the
stack, and its second copy predicts the next token.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, in_place, offsets_of
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Dropout, Weights
from hf_synlm.models.tg import network, sparse
from hf_synlm.models.tg.attention import dense_attention
from hf_synlm.models.tg.configuration import TransformerGrammarConfig
from hf_synlm.models.tg.layout import DISTANCES, distance_rows
from hf_synlm.search.states import NO_STATE, padded_to
from hf_synlm.search.tensor_stepper import TensorStepper

# The columns of `places` hold a state's depth in the tree, the number of open phrases, the state
# that opened the innermost of them, and the state on which the next token is pushed. The last is
# the state itself, unless it is a closing's second copy.
_DEPTH, _OPEN, _OPENING, _TOP = range(4)
# Without the sparse kernels, at most about this many pairs of a query and a key are held at once.
DENSE_PAIRS_AT_ONCE = 2**20


class TransformerGrammarStepper(TensorStepper):
    """The stepper of a group of Transformer Grammars that have this `config` and these `weights`.

    A state's vectors are [layers + 1, 2 * width]. They hold each layer's key beside its value, and
    then the input of the output layer. `self.members` is the number of models in the group, and an
    array called `members` says which model each state belongs to.
    """

    def __init__(self, config: TransformerGrammarConfig, weights: Weights) -> None:
        super().__init__(weights, config.num_hidden_layers + 1, 2 * config.hidden_size)
        self.config = config
        layers = range(config.num_hidden_layers)
        self.layers = [network.Layer(config, self.weights, index) for index in layers]
        # Each layer learns what a distance, the query's depth minus the key's, adds to attention.
        self.distance_tables = [layer.tables() for layer in self.layers]
        # Without position embeddings, the first layer's projections depend only on the token.
        vocabulary = torch.arange(config.vocab_size, device=self.device).expand(self.members, -1)
        self.inputs = network.inputs_of(config, self.weights, vocabulary)
        normal = self.layers[0].normalised(self.inputs)
        self.first_queries = self.layers[0].queries(normal)
        self.first_keys_values = self.layers[0].keys_values(normal)

        # Each member's first state reads the end token, which also begins a sentence.
        starts = self.start()
        zeros = np.zeros_like(starts)
        nothing = np.full(self.members, NO_STATE)
        self.places = np.column_stack([zeros, zeros, nothing, starts])
        self._read(starts, np.full(self.members, END), nothing, nothing, predicting=len(starts))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return the new states after `states[i]` has read `tokens[i]`, and keep those `in_use`."""
        config = self.config
        _, open_count, opening, top = self.places[states].T
        # The ids of subwords come first, then those of openings, and then those of closings.
        closes = np.flatnonzero(tokens >= config.first_closing)
        opens = (tokens >= config.num_subwords) & (tokens < config.first_closing)

        # Every token gets a new state, and a closing gets another for its second copy. `push`
        # takes the parents, and then the other states that it must not free to make room.
        pushed = self.push(top, states, in_use)
        seconds = self.push(pushed[closes], pushed, states, in_use)
        self.places = places = padded_to(self.places, len(self.pool))
        innermost = np.where(opens, pushed, opening)
        places[pushed] = np.column_stack([open_count + 1, open_count + opens, innermost, pushed])

        # A closing's first copy replaces its phrase, so it lies on the state `outside` the phrase.
        firsts = pushed[closes]
        outside = self.pool.parent[opening[closes]]
        places[firsts, _DEPTH] = open_count[closes]
        places[firsts, _OPEN] = open_count[closes] - 1
        places[firsts, _OPENING] = places[outside, _OPENING]
        places[seconds] = places[firsts]
        if config.children_visible:  # the control model, whose closed phrases stay on the stack
            places[seconds, _TOP] = seconds
        else:
            self.pool.parent[firsts] = outside

        # The states that predict a token are read first, and the closings' first copies after them.
        following, below = pushed.copy(), top.copy()
        following[closes], below[closes] = seconds, firsts
        # A first copy sees only its phrase. Every other state sees down to the bottom of the stack.
        unseen = np.full(len(states) + len(closes), NO_STATE)
        unseen[len(states) :] = NO_STATE if config.children_visible else outside
        new, new_tokens = np.append(following, firsts), np.append(tokens, tokens[closes])
        self._read(new, new_tokens, np.append(below, top[closes]), unseen, len(states))
        return following

    def logits(self, states: Ints) -> Tensor:
        """Return the [states, vocabulary] logits of the next token after each of the `states`."""
        final = self.vectors[self.indices(states), -1, : self.config.hidden_size]
        output_layer = partial(network.logits_of, self.weights)
        logits = self.by_member(output_layer, final, self.pool.member[states])
        has_begun = states >= self.members  # the first states are the members' starts
        # Once the tree's last phrase is closed, only the end can follow.
        ended = np.flatnonzero(has_begun & (self.places[states, _OPEN] == 0))
        return network.end_at(logits, self.indices(ended))

    def _read(self, new: Ints, tokens: Ints, below: Ints, unseen: Ints, predicting: int) -> None:
        """Run the layers on the `new` states, which read the `tokens`, and store their vectors.

        Each state sees itself, and the stack from `below` down to just above `unseen`. Only the
        first `predicting` states predict a token, so only they need the last layer's output.
        """
        members, rows = self.pool.member[new], self.indices(new)
        # New state i sees the states `keys[offsets[i] : offsets[i + 1]]`.
        lengths = np.ones(len(new), np.int64)
        _count_visible(self.pool.parent, below, unseen, lengths)
        offsets = offsets_of(lengths)
        keys = np.empty(offsets[-1], np.int64)
        _list_visible(self.pool.parent, new, below, offsets, keys)
        depth = self.places[:, _DEPTH]
        distances = distance_rows(depth[new].repeat(lengths), depth[keys])  # rows of the tables
        hidden = self.look_up(self.inputs, members, tokens)
        for index, layer in enumerate(self.layers):
            live = slice(predicting if layer.is_last else len(new))  # those that need an output
            if index:
                normal = self.by_member(layer.normalised, hidden, members)
                keys_values = self.by_member(layer.keys_values, normal, members)
                queries = self.by_member(layer.queries, normal[live], members[live])
            else:
                keys_values = self.look_up(self.first_keys_values, members, tokens)
                queries = self.look_up(self.first_queries, members[live], tokens[live])
            self.vectors[:, index].index_copy_(0, rows, keys_values)
            hidden, members = hidden[live], members[live]
            end = offsets[live.stop]
            pairs = sparse.Pairs(offsets[: live.stop + 1], keys[:end], distances[:end])
            attended = self._attended(index, queries, members, pairs)
            hidden_and_attended = torch.stack([hidden, attended], 1)
            hidden = self.by_member(partial(_output, layer), hidden_and_attended, members)
        final_norm = partial(network.normalised, weights=self.weights, name="norm")
        final = self.by_member(final_norm, hidden, members)
        self.vectors[:, -1, : self.config.hidden_size].index_copy_(0, rows[:predicting], final)

    def _attended(self, layer: int, queries: Tensor, members: Ints, pairs: sparse.Pairs) -> Tensor:
        """Return one layer's attention over the stored states, as [queries, width]."""
        offsets, lengths = pairs.offsets, np.diff(pairs.offsets)
        # `pooled` has a row for each vector of each state, and `keys` are this layer's rows.
        keys = pairs.keys * self.vectors.shape[1] + layer
        pooled = self.vectors.flatten(0, 1)
        tables = self.distance_tables[layer]
        if sparse.applies_to(queries):
            # The members' tables are read as one, in which each member has `DISTANCES` rows.
            distances = pairs.distances + (members * DISTANCES).repeat(lengths)
            pooled_pairs = sparse.Pairs(
                offsets, keys.astype(np.uint32), distances.astype(np.uint32)
            )
            # None stands for no dropout.
            return sparse.sparse_attention(pooled_pairs, None, queries, pooled, *tables)
        starts, stops = self.indices(offsets[:-1]), self.indices(offsets[1:])
        key_rows, distance_ids = self.indices(keys), self.indices(pairs.distances)
        ranks = torch.arange(int(lengths.max()), device=self.device)

        def padded(rows: Tensor) -> Tensor:
            """Attend with each of these queries as its own block, padded to the longest stack."""
            # `rows` is [members, queries], and `at` indexes the pairs as [members, queries, keys].
            at, stop = starts[rows, None] + ranks, stops[rows, None]
            visible = (at < stop)[:, :, None]
            at = at.minimum(stop - 1)
            seen, distances = pooled[key_rows[at]], distance_ids[at][:, :, None]
            return dense_attention(queries[rows, None], seen, *tables, distances, visible)[:, :, 0]

        part_count = min(len(queries), 1 + len(queries) * len(ranks) // DENSE_PAIRS_AT_ONCE)
        parts = np.array_split(np.arange(len(queries)), part_count)
        attended = [self.by_member(padded, self.indices(rows), members[rows]) for rows in parts]
        return torch.cat(attended)


def _output(layer: network.Layer, hidden_and_attended: Tensor) -> Tensor:
    """Apply `Layer.output` to its two inputs, which are stacked because `by_member` takes one."""
    hidden, attended = hidden_and_attended.unbind(2)  # it is [members, rows, 2, width]
    return layer.output(hidden, attended, Dropout(training=False))


@in_place
def _count_visible(parent: Ints, below: Ints, unseen: Ints, lengths: Ints) -> None:
    """Add to each of the `lengths` the number of states from `below` down to `unseen`."""
    for row in range(len(below)):
        state = below[row]
        while state != unseen[row]:
            state = parent[state]
            lengths[row] += 1


@in_place
def _list_visible(parent: Ints, new: Ints, below: Ints, offsets: Ints, keys: Ints) -> None:
    """Fill `keys` with each new state, followed by the states that it sees on the stack."""
    for row in range(len(new)):
        keys[offsets[row]] = new[row]
        state = below[row]
        for place in range(offsets[row] + 1, offsets[row + 1]):
            keys[place] = state
            state = parent[state]
