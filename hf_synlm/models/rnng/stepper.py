"""Running the RNNG one action at a time, through the interface of `search.stepper`.

A state is the top of a stack, and `pool.parent` gives the state beneath it. So stacks share their
lower states, and a whole stack is one number. A state's item is what lies on top of its stack: a
subword, an NT, which opens a node, or the phrase that REDUCE composed when it closed one.

Several models may run as a group, and are then its members. State m is the start of member m, whose
item is `END`, the token that both opens and ends a sentence.
"""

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
from hf_synlm.search.states import NO_STATE, distinct, padded_to
from hf_synlm.search.stepper import ANY_SUBWORD, READ, LogProbabilities
from hf_synlm.search.tensor_stepper import TensorStepper, group_of_one

# These are the columns of `links`, which has a row for each state.
# - Its opener is the state of the nearest open NT, or the start if none is open.
# - Its floor is the state beneath its word or its finished node. For an NT, it is the state
#   beneath the node that the NT opens.
# - Its token is the one that was read last.
# - Its item is given as a number. States with equal numbers have equal items. A token's number is
#   `member * vocab_size + token`, and the phrases are numbered from `gates.tokens`, after those.
_OPENER, _FLOOR, _TOKEN, _ITEM = range(4)
# The last of a state's vectors is its item, if that is a composed phrase.
_PHRASE = -1


class RNNGStepper(TensorStepper):
    """The stepper of an RNNG `model`, or of a group of them that has these `weights`.

    A state's vectors are [layers * parts + 1, hidden]. Each layer has its hidden state, and in an
    LSTM its memory as a second part. The last vector is the composed phrase, if there is one.
    """

    def __init__(self, model: Any, weights: Weights | None = None) -> None:
        self.config = config = model.config
        self.parts = 2 if config.cell == "lstm" else 1
        vectors = config.num_hidden_layers * self.parts + 1
        super().__init__(weights or group_of_one(model), vectors, config.hidden_size)
        # After an inner subword, the word goes on. The vocabulary has the subwords, then an NT for
        # each label, and REDUCE last.
        self.is_inner = np.isin(np.arange(config.vocab_size), config.inner_subwords or [])
        labels = range(config.num_subwords, config.vocab_size - 1)
        # An LSTM composes a node's children in both directions, each with weights of its own.
        suffixes = ("", "_reverse") if config.cell == "lstm" else ("",)
        self.composers = [Composer(self, suffix, labels) for suffix in suffixes]
        self.gates = GateTable(self, self.weights["stack.weight_ih_l0"])
        self.next_item = self.gates.tokens  # the number that the next new phrase will get
        starts = self.start()
        start_items = starts * config.vocab_size + END
        self.links = np.column_stack([starts, starts, np.full(self.members, END), start_items])
        # The start must follow a state of zeros. It is still zeros itself, so it can be the parent.
        self.pool.parent[starts] = starts
        self._fill_vectors(starts, TableRows(self.gates.table, start_items))
        self.pool.parent[starts] = NO_STATE

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return the new state after each token. Older ones may be freed unless `in_use`."""
        config = self.config
        new = self.push(states, in_use)
        links = self.links = padded_to(self.links, len(self.pool))
        is_reduce = tokens == config.vocab_size - 1
        is_nt = (tokens >= config.num_subwords) & ~is_reduce
        # A token's row of the gate table is its item number too. A phrase gets both below.
        rows = self.pool.member[new] * config.vocab_size + tokens
        items, table = rows.copy(), self.gates.table
        if is_reduce.any():
            phrases, members, which = self._composed(states[is_reduce])
            closed = self.indices(new[is_reduce])
            self.vectors[:, _PHRASE].index_copy_(0, closed, phrases[self.indices(which)])
            table = self.gates.followed_by(phrases, members)
            rows[is_reduce] = self.gates.tokens + which
            items[is_reduce] = self.next_item + which
            self.next_item += len(phrases)
        # REDUCE pops its whole node, so its phrase comes to lie on that node's floor.
        parents = np.where(is_reduce, links[links[states, _OPENER], _FLOOR], states)
        self.pool.parent[new] = parents
        # A later subword of a word keeps the floor, and so does an NT after its left corner.
        keeps_floor = self.is_inner[links[states, _TOKEN]] | (is_nt & (config.strategy == "lc"))
        floors = np.where(keeps_floor, links[states, _FLOOR], parents)
        openers = np.where(is_nt, new, links[parents, _OPENER])
        links[new] = np.column_stack([openers, floors, tokens, items])
        self._fill_vectors(new, TableRows(table, rows))
        return new

    def logits(self, states: Ints) -> Tensor:
        """Return [states, vocabulary] log probabilities, with `END` certain where it must come."""
        rows = self._apply_head(network.token_log_probabilities, self._tops(states), states)
        return network.ended_where(torch.from_numpy(self._must_end(states)).to(self.device), rows)

    def scores(
        self, states: Ints, subwords: Ints, first_action: int, thresholds: Floats
    ) -> LogProbabilities:
        """Return what a search needs, running the costly word head only where SHIFT is not pruned.

        Args:
            states: [states] The stacks.
            subwords: [states] The subword, or `END`, that each has to read next.
            first_action: The id of the first NT, and so the number of subwords.
            thresholds: [states] The log probability at or below which a subword will be pruned.

        Returns:
            [states, 2 + actions] The log probability of the given subword (`READ`), of any subword
            but `END` (`ANY_SUBWORD`), of each NT, and of REDUCE.
        """
        firsts, which = distinct(states)
        tops = self._tops(states[firsts])
        actions = self._apply_head(network.action_log_probabilities, tops, states[firsts])
        scores = actions.cpu().numpy().take(which, 0)

        # READ and ANY_SUBWORD take the columns of SHIFT, which generates a subword, and of FINISH,
        # which ends a left-corner derivation.
        shift, finish = scores[:, SHIFT].copy(), scores[:, FINISH].copy()
        scores[:, READ] = np.where(subwords == END, finish, -np.inf)
        scores[:, ANY_SUBWORD] = shift
        readers = np.flatnonzero((subwords != END) & (shift > thresholds))
        # The word head runs on as many of them at a time as fit in memory.
        for part in self.parts_of(len(readers), vocabulary=first_action):
            reading = readers[part]
            rows, row_of = distinct(which[reading])
            word_tops = tops.index_select(0, self.indices(which[reading[rows]]))
            head = network.word_log_probabilities
            words = self._apply_head(head, word_tops, states[reading[rows]])
            given_shift = words[self.indices(row_of), self.indices(subwords[reading])]
            scores[reading, READ] = shift[reading] + given_shift.cpu().numpy()

        must_end = self._must_end(states)
        scores[must_end] = -np.inf
        scores[must_end & (subwords == END), READ] = 0
        return scores

    def _fill_vectors(self, states: Ints, inputs: TableRows) -> None:
        """Compute the vectors of new `states`, by one step of the stack's layers from each parent.

        The `inputs` are the rows of the gate table for their items.
        """
        step_layers(self, "stack.{}", self.config.num_hidden_layers, states, inputs)

    def _must_end(self, states: Ints) -> np.ndarray:
        """Return which states have closed their root, and so are complete in top-down order."""
        # The first states are the members' starts.
        has_none_open = self.links[states, _OPENER] < self.members
        has_begun = states >= self.members
        return has_none_open & has_begun & (self.config.strategy == "td")

    def _tops(self, states: Ints) -> Tensor:
        """Return the input of the action head and the word head, as [states, hidden]."""
        top_layer = self.vectors[:, (self.config.num_hidden_layers - 1) * self.parts]
        hidden = top_layer.index_select(0, self.indices(states))
        weight, bias = self.weights["top.weight"], self.weights["top.bias"]
        return self.linear(weight, hidden, self.pool.member[states], bias).relu_()

    def _apply_head(self, head: Any, tops: Tensor, states: Ints) -> Tensor:
        of_group = partial(head, self.config, self.weights)
        return self.by_member(of_group, tops, self.pool.member[states])

    def _composed(self, stacks: Ints) -> tuple[Tensor, Ints, Ints]:
        """Compose the last open node of each of the `stacks`.

        Returns:
            The distinct phrases as [phrases, hidden], the member of each, and each stack's row
            among them.
        """
        openers, members = self.links[stacks, _OPENER], self.pool.member[stacks]
        counts = np.empty(len(stacks), np.int64)
        _count_children(self.pool.parent, stacks, self.links[openers, _FLOOR], counts)
        # [directions, stacks, most children + 1]. The spare place marks the longest row's end.
        children = np.full((2, len(stacks), counts.max() + 1), NO_STATE)
        _list_children(self.pool.parent, stacks, openers, counts, children)
        items = np.where(children == NO_STATE, -1, self.links[children, _ITEM])
        # Give each distinct child phrase a row of the gate tables, and fetch it from a state that
        # holds it.
        are_phrases = items >= self.gates.tokens
        first, phrase_of = distinct(items[are_phrases])
        table_rows = items.copy()  # a token's item number is its row already
        table_rows[are_phrases] = self.gates.tokens + phrase_of
        holders = children[are_phrases][first]
        phrase_vectors = self.vectors[:, _PHRASE].index_select(0, self.indices(holders))
        phrases = phrase_vectors, self.pool.member[holders]
        labels = self.links[openers, _TOKEN]
        hidden, node_of_stack = self.composers[0].read(members, labels, table_rows[0], *phrases)
        # The first direction has found which nodes are equal, so the second reads only one stack
        # for each distinct node.
        examples = np.empty(len(hidden), np.int64)
        examples[node_of_stack] = np.arange(len(stacks))
        members, labels = members[examples], labels[examples]
        for composer in self.composers[1:]:
            backward, places = composer.read(members, labels, table_rows[1, examples], *phrases)
            hidden = torch.cat([hidden, backward[self.indices(places)]], 1)
        weight, bias = self.weights["composed.weight"], self.weights["composed.bias"]
        composed = self.linear(weight, hidden, members, bias)
        return composed.relu_(), members, node_of_stack


@in_place
def _count_children(parent: Ints, stacks: Ints, floors: Ints, counts: Ints) -> None:
    """Count each node's children, which are the states above its floor other than its opener."""
    for node in range(len(stacks)):
        state, count = stacks[node], -1
        while state != floors[node]:
            state, count = parent[state], count + 1
        counts[node] = count


@in_place
def _list_children(parent: Ints, stacks: Ints, openers: Ints, counts: Ints, children: Ints) -> None:
    """Fill `children[0]` with each node's children from the left, and `[1]` from the right."""
    for node in range(len(stacks)):
        state = stacks[node]
        for place in range(counts[node]):
            state = parent[state] if state == openers[node] else state
            children[0, node, counts[node] - 1 - place] = children[1, node, place] = state
            state = parent[state]
