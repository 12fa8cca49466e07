"""The RNNG one action at a time. Stacks share their lower states, so a stack is one number."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Floats, Ints, in_place
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Weights
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.composition import Composer, GateTable
from hf_synlm.models.rnng.configuration import FINISH, SHIFT
from hf_synlm.search.cells import TableRows, step_layers
from hf_synlm.search.stepper import (
    ANY_SUBWORD,
    NO_STATE,
    READ,
    LogProbabilities,
    distinct,
    padded_to,
)
from hf_synlm.search.tensor_stepper import TensorStepper, group_of_one

# A state's links. Its opener is the nearest open NT's state, or the start. Its floor is the state beneath its word or
# finished node; for an NT, beneath the node that it opens. Equal item numbers mean equal items.
_OPENER, _FLOOR, _TOKEN, _ITEM = range(4)
# After the layers' states, a state's vectors have its item, if that is a phrase.
_PHRASE = -1


class RNNGStepper(TensorStepper):
    def __init__(self, model: Any, weights: Weights | None = None) -> None:
        self.config = config = model.config
        self.parts = 1 + (config.cell == "lstm")
        super().__init__(
            weights or group_of_one(model),
            config.num_hidden_layers * self.parts + 1,
            config.hidden_size,
        )
        self.is_inner = np.isin(np.arange(config.vocab_size), config.inner_subwords or [])
        labels = range(config.num_subwords, config.vocab_size - 1)
        self.composers = [
            Composer(self, suffix, labels) for suffix in ("", "_reverse")[: self.parts]
        ]
        self.gates = GateTable(self, self.weights["stack.weight_ih_l0"])
        self.items = self.gates.tokens
        starts = self.start()
        self.links = np.column_stack(
            [starts, starts, np.full(self.members, END), starts * config.vocab_size + END]
        )
        # The start's vectors are still zeros, which is what it is computed from.
        self.pool.parent[starts] = starts
        step_layers(
            self,
            "stack.{}",
            config.num_hidden_layers,
            starts,
            TableRows(self.gates.table, self.links[:, _ITEM].copy()),
        )
        self.pool.parent[starts] = NO_STATE

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        config, new = self.config, self.push(states, in_use)
        links = self.links = padded_to(self.links, len(self.pool))
        is_reduce = tokens == config.vocab_size - 1
        is_nt = (tokens >= config.num_subwords) & ~is_reduce
        rows = self.pool.member[new] * config.vocab_size + tokens
        items, table = rows.copy(), self.gates.table
        if is_reduce.any():
            phrases, members, which = self._composed(states[is_reduce])
            self.vectors[:, _PHRASE].index_copy_(
                0, self.indices(new[is_reduce]), phrases[self.indices(which)]
            )
            table = self.gates.followed_by(phrases, members)
            rows[is_reduce], items[is_reduce] = self.gates.tokens + which, self.items + which
            self.items += len(phrases)
        parents = self.pool.parent[new] = np.where(
            is_reduce, links[links[states, _OPENER], _FLOOR], states
        )
        keeps_floor = self.is_inner[links[states, _TOKEN]] | (is_nt & (config.strategy == "lc"))
        floors = np.where(keeps_floor, links[states, _FLOOR], parents)
        links[new] = np.column_stack(
            [np.where(is_nt, new, links[parents, _OPENER]), floors, tokens, items]
        )
        step_layers(self, "stack.{}", config.num_hidden_layers, new, TableRows(table, rows))
        return new

    def logits(self, states: Ints) -> Tensor:
        rows = self._apply_head(network.token_log_probabilities, self._tops(states), states)
        return network.ended_where(torch.from_numpy(self._must_end(states)).to(self.device), rows)

    def scores(
        self, states: Ints, subwords: Ints, first_action: int, floors: Floats
    ) -> LogProbabilities:
        """The word head runs only where the probability of SHIFT leaves a chance."""
        firsts, which = distinct(states)
        tops = self._tops(states[firsts])
        scores = (
            self._apply_head(network.action_log_probabilities, tops, states[firsts])
            .cpu()
            .numpy()
            .take(which, 0)
        )
        shift, finish, must_end = (
            scores[:, SHIFT].copy(),
            scores[:, FINISH].copy(),
            self._must_end(states),
        )
        scores[:, READ], scores[:, ANY_SUBWORD] = np.where(subwords == END, finish, -np.inf), shift
        readers = np.flatnonzero((subwords != END) & (shift > floors))
        for part in self.parts_of(len(readers), first_action):
            reading = readers[part]
            rows, row_of = distinct(which[reading])
            its_tops = tops.index_select(0, self.indices(which[reading[rows]]))
            words = self._apply_head(
                network.word_log_probabilities, its_tops, states[reading[rows]]
            )
            scores[reading, READ] = (
                shift[reading]
                + words[self.indices(row_of), self.indices(subwords[reading])].cpu().numpy()
            )
        scores[must_end] = -np.inf
        scores[must_end & (subwords == END), READ] = 0
        return scores

    def _must_end(self, states: Ints) -> np.ndarray:
        return (
            (self.links[states, _OPENER] < self.members)
            & (states >= self.members)
            & (self.config.strategy == "td")
        )

    def _tops(self, states: Ints) -> Tensor:
        """The input of the action and word heads."""
        hidden = self.vectors[:, _PHRASE - self.parts].index_select(0, self.indices(states))
        return self.linear(
            self.weights["top.weight"], hidden, self.pool.member[states], self.weights["top.bias"]
        ).relu_()

    def _apply_head(self, head: Any, tops: Tensor, states: Ints) -> Tensor:
        return self.by_member(
            partial(head, self.config, self.weights), tops, self.pool.member[states]
        )

    def _composed(self, tops: Ints) -> tuple[Tensor, Ints, Ints]:
        """The distinct items that closing each stack's open node makes, their members, and which is each stack's."""
        openers, members = self.links[tops, _OPENER], self.pool.member[tops]
        counts = np.empty(len(tops), np.int64)
        _count_children(self.pool.parent, tops, self.links[openers, _FLOOR], counts)
        children = np.full((2, len(tops), counts.max() + 1), NO_STATE)
        _list_children(self.pool.parent, tops, openers, counts, children)
        items = np.where(children == NO_STATE, -1, self.links[children, _ITEM])
        are_phrases = items >= self.gates.tokens
        first, which = distinct(items[are_phrases])
        items[are_phrases], holders = self.gates.tokens + which, children[are_phrases][first]
        phrases = (
            self.vectors[:, _PHRASE].index_select(0, self.indices(holders)),
            self.pool.member[holders],
        )
        labels = self.links[openers, _TOKEN]
        hidden, which = self.composers[0].read(members, labels, items[0], *phrases)
        nodes = np.empty(len(hidden), np.int64)
        nodes[which] = np.arange(len(which))
        for composer in self.composers[1:]:
            backward, rows = composer.read(members[nodes], labels[nodes], items[1, nodes], *phrases)
            hidden = torch.cat([hidden, backward[self.indices(rows)]], 1)
        composed = self.linear(
            self.weights["composed.weight"], hidden, members[nodes], self.weights["composed.bias"]
        )
        return composed.relu_(), members[nodes], which


@in_place
def _count_children(parent: Ints, tops: Ints, floors: Ints, counts: Ints) -> None:
    """A node's children are the states above its floor, but for its opener."""
    for node in range(len(tops)):
        state, count = tops[node], -1
        while state != floors[node]:
            state, count = parent[state], count + 1
        counts[node] = count


@in_place
def _list_children(parent: Ints, tops: Ints, openers: Ints, counts: Ints, children: Ints) -> None:
    """`children[0]` gets each node's children from the left, and `children[1]` from the right."""
    for node in range(len(tops)):
        state = tops[node]
        for place in range(counts[node]):
            state = parent[state] if state == openers[node] else state
            children[0, node, counts[node] - 1 - place] = children[1, node, place] = state
            state = parent[state]
