"""Transition systems, which are the ways in which a parser can build a tree from left to right.

A system turns a tree into actions, says which actions may come next, and turns actions back into a
tree. `SYSTEMS` lists the systems by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.trees.bracketing import Actions, Strategy, bracket_actions
from hf_synlm.trees.forest import ROOT, Forest
from hf_synlm.trees.treebank import escaped

# A move is a word, the end of the sentence, or FIRST_ACTION + i for action i.
WORD, FINISH, FIRST_ACTION = range(3)
# The columns of a configuration in the top-down and left-corner systems. They hold the kind of the
# last move, the number of open nodes, the number of nodes opened since the last word, and the top
# entry of the stack of open nodes. `BottomUp` has three columns, of which `DEPTH` counts its items.
_LAST, DEPTH, _RUN, _TOP = range(4)
# The kinds of move. `_NOTHING` is the kind of FINISH, and of the last move before there is any.
_NOTHING, _WORD, _OPENING, _CLOSING = range(4)
# The columns of an entry in the stacks of open nodes.
_OPENED_BY, _OUTER = range(2)


class Span(NamedTuple):
    """A node with this `label` over the words from `start` up to, but not including, `end`."""

    label: str
    start: int
    end: int


class Outlook(NamedTuple):
    """What a beam search knows besides its configurations, by which it rules out hopeless moves.

    A configuration is the state of one partial derivation, as `TransitionSystem` explains.

    Attributes:
        read: [configurations] How many words each has read.
        to_come: [configurations] How many words each has still to read.
        chain: The most nodes that may stand over one span.
        run: The most nodes that a top-down parser may open in a row, if there is such a limit.
    """

    read: Ints
    to_come: Ints
    chain: int
    run: int | None = None


class TransitionSystem(ABC):
    """The rules by which some actions build trees.

    The state of one partial derivation is a configuration. It is a row of `width` integers, which
    are all 0 at the start. The methods work on many configurations at once.

    Args:
        actions: The names of the actions, as `linearise` gives them.
    """

    name: ClassVar[Strategy]
    width: ClassVar[int] = 4

    def __init__(self, actions: Sequence[str]) -> None:
        self.actions = tuple(actions)

    @classmethod
    @abstractmethod
    def linearise(cls, forest: Forest) -> Actions:
        """Return the words and actions that build each tree of a `forest` without preterminals."""

    @abstractmethod
    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        """Return which moves can continue each derivation.

        Args:
            configurations: [configurations, width] The derivations so far.
            outlook: If this is given, the legal moves must allow only finitely many derivations,
                and must never lead to a dead end.

        Returns:
            [configurations, moves] Whether each move is legal.
        """

    @abstractmethod
    def after(self, configurations: Ints, moves: Ints) -> Ints:
        """Return the `configurations` after one of the `moves` each: a legal word or action."""

    @abstractmethod
    def spans(self, moves: Iterable[int]) -> list[Span]:
        """Return the nodes that the `moves` of a whole derivation build, children first."""

    def bracketed(self, moves: Iterable[int], words: Sequence[str]) -> str:
        """Return the tree that the `moves` build over these `words`, in Penn Treebank brackets."""
        parts = [escaped(word) for word in words]
        for label, start, end in self.spans(moves):
            parts[start] = f"({escaped(label)} {parts[start]}"
            parts[end - 1] += ")"
        return " ".join(parts)


def _argument(action: str) -> str:
    """Return what stands in an action's brackets: `NP` for `NT(NP)`, and nothing for `REDUCE`."""
    return action.partition("(")[2][:-1]


class _Bracketing(TransitionSystem):
    """A system in which NT(X) opens a node, REDUCE(X) closes an X, and REDUCE closes any node."""

    # Whether a node that opens takes the last finished item as its first child.
    takes_corner: ClassVar[bool]
    # Whether `linearise` leaves out a ROOT that has one phrase under it.
    skips_root: ClassVar[bool] = True
    # Whether a REDUCE names the label of the node that it closes.
    labels_closings: ClassVar[bool] = True

    def __init__(self, actions: Sequence[str]) -> None:
        super().__init__(actions)
        # These tables have an entry for each move, so they begin with WORD and FINISH.
        self._names = ["", "", *map(_argument, actions)]
        kinds = [_OPENING if action.startswith("NT(") else _CLOSING for action in actions]
        self._kinds = np.array([_WORD, _NOTHING, *kinds])
        self._deepens = (self._kinds == _OPENING).astype(np.int64) - (self._kinds == _CLOSING)
        names = np.array(self._names)
        # [moves, moves] Whether a node that the first move opened can be closed by the second.
        self._closes = (self._kinds == _CLOSING) & ((names[:, None] == names) | (names == ""))
        # The stacks of open nodes are linked lists that all configurations share. An entry has the
        # move that opened a node, and the entry of the node around it. Entry 0 is the empty stack.
        self._opened = np.zeros((1, 2), np.int32)
        self._entries = 1

    @classmethod
    def linearise(cls, forest: Forest) -> Actions:
        order = "lc" if cls.takes_corner else "td"
        return bracket_actions(forest, order, cls.skips_root, cls.labels_closings)

    def after(self, configurations: Ints, moves: Ints) -> Ints:
        following = configurations.copy()
        kinds = self._kinds[moves]
        opens = kinds == _OPENING
        following[:, _LAST] = kinds
        following[:, DEPTH] += self._deepens[moves]
        following[:, _RUN] = (configurations[:, _RUN] + opens) * (moves != WORD)
        if self.labels_closings:
            entries = following[:, _TOP]  # a view, so `following` changes with it
            closes = kinds == _CLOSING
            entries[closes] = self._opened[entries[closes], _OUTER]
            new = self._entries + np.arange(opens.sum())
            self._entries += len(new)
            if self._entries > len(self._opened):
                self._opened = np.resize(self._opened, (2 * self._entries, 2))
            self._opened[new, _OPENED_BY] = moves[opens]
            self._opened[new, _OUTER] = entries[opens]
            entries[opens] = new
        return following

    def spans(self, moves: Iterable[int]) -> list[Span]:
        spans: list[Span] = []
        opened: list[tuple[str, int]] = []
        read = last_start = 0  # `last_start` is where the last finished word or phrase starts
        for move in moves:
            if move == WORD:
                last_start = read
                read += 1
            elif self._kinds[move] == _OPENING:
                opened.append((self._names[move], last_start if self.takes_corner else read))
            else:
                label, last_start = opened.pop()
                spans.append(Span(label, last_start, read))
        if self.skips_root and spans and _lacks_root(spans):
            spans.append(Span(ROOT, 0, read))
        return spans

    def _moves(self, configurations: Ints, reads: Bools, opens: Bools, closes: Bools) -> Bools:
        """Return the legal moves, given whether each configuration may read, open and close."""
        if self.labels_closings:
            opened_by = self._opened[configurations[:, _TOP], _OPENED_BY]
            closable = self._closes[opened_by]
        else:
            closable = self._closes[0]  # any row will do, since a bare REDUCE closes every node
        legal = (opens[:, None] & (self._kinds == _OPENING)) | (closes[:, None] & closable)
        legal[:, WORD] = reads
        legal[:, FINISH] = (configurations[:, _LAST] == _CLOSING) & (configurations[:, DEPTH] == 0)
        return legal


def _lacks_root(spans: Sequence[Span]) -> bool:
    """Return whether `linearise` would have left out a ROOT above the last of these nodes.

    It leaves out a top ROOT that has one phrase under it. So if the last node is such a ROOT, it
    cannot have been the top.
    """
    top = spans[-1]
    has_one_phrase = len(spans) > 1 and (spans[-2].start, spans[-2].end) == (top.start, top.end)
    return top.label != ROOT or has_one_phrase


class TopDown(_Bracketing):
    """The top-down system, in which a node opens before its children."""

    name: ClassVar[Strategy] = "td"
    takes_corner = False

    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        last, depth, run, _ = configurations.T
        opens = (depth > 0) | (last == _NOTHING)
        closes = (depth > 0) & (last != _OPENING)
        if outlook:
            # Nodes that open in a row start at the same word, so at most `chain` of them can end at
            # each word to come. This bound loses no tree, whatever the word order.
            opens &= run < outlook.chain * outlook.to_come
            if outlook.run is not None:
                opens &= run < outlook.run
            closes &= (depth > 1) | (outlook.to_come == 0)
        return self._moves(configurations, depth > 0, opens, closes)


class LeftCorner(_Bracketing):
    """The left-corner system, in which a node opens after its first child."""

    name: ClassVar[Strategy] = "lc"
    takes_corner = True

    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        last, depth, run, _ = configurations.T
        opens = (last == _WORD) | (last == _CLOSING)
        closes = depth > 0
        if outlook:
            # Nodes that open between two words have first children that all end here. One child is
            # the last word, and at most `chain` others can start at each word that has been read.
            has_room = run <= outlook.chain * outlook.read
            opens &= has_room
            # The last open node may close before the end only if another can open above it.
            closes &= (depth > 1) | (outlook.to_come == 0) | has_room
        return self._moves(configurations, (depth > 0) | (last == _NOTHING), opens, closes)


class RNNGTopDown(TopDown):
    """A recurrent neural network grammar's top-down system, with the ROOT and one bare REDUCE."""

    name: ClassVar[Strategy] = "rnng-td"
    skips_root = labels_closings = False


class RNNGLeftCorner(LeftCorner):
    """The left-corner system of an RNNG, which keeps the ROOT and has just one, bare, REDUCE."""

    name: ClassVar[Strategy] = "rnng-lc"
    skips_root = labels_closings = False


class BottomUp(TransitionSystem):
    """The bottom-up system, whose `actions`, such as REDUCE(k_X), make an X of the last k items.

    An item is a finished word or phrase on the stack. A configuration holds the kind of the last
    move, the number of items, and the number of nodes over the last item's span.
    """

    name: ClassVar[Strategy] = "bu"
    width = 3

    def __init__(self, actions: Sequence[str]) -> None:
        super().__init__(actions)
        parts = [_argument(action).partition("_") for action in actions]
        # These tables have an entry for each move, so they begin with WORD and FINISH.
        self._names = ["", "", *(label for _, _, label in parts)]
        self._children = np.array([0, 0, *(int(count) for count, _, _ in parts)])

    @classmethod
    def linearise(cls, forest: Forest) -> Actions:
        return bracket_actions(forest, "bu")

    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        last, items, chain = configurations.T
        legal = self._children <= items[:, None]
        if outlook:
            legal &= (self._children != 1) | (chain < outlook.chain)[:, None]
            # Without a binary action, some numbers of items can never be joined into one tree.
            if 2 not in self._children:
                # [configurations, actions] The items and unread words that each action leaves.
                to_join = (items + outlook.to_come + 1)[:, None] - self._children[FIRST_ACTION:]
                to_join = to_join.clip(min=0)
                legal[:, FIRST_ACTION:] &= self._reducible(int(to_join.max(initial=1)))[to_join]
        legal[:, FINISH] = (last == _CLOSING) & (items == 1)
        return legal

    def after(self, configurations: Ints, moves: Ints) -> Ints:
        _, items, chain = configurations.T
        children = self._children[moves]
        last = np.where(moves == WORD, _WORD, _CLOSING)
        # A unary node lengthens the chain, any other node starts a new one, and a word has none.
        chain = np.where(children == 1, chain + 1, children > 0)
        return np.column_stack([last, items + 1 - children, chain])

    def spans(self, moves: Iterable[int]) -> list[Span]:
        spans: list[Span] = []
        starts: list[int] = []  # where each item on the stack starts
        read = 0
        for move in moves:
            if move == WORD:
                starts.append(read)
                read += 1
            else:
                first_child = len(starts) - self._children[move]
                del starts[first_child + 1 :]  # the new node starts where its first child did
                spans.append(Span(self._names[move], starts[-1], read))
        return spans

    def _reducible(self, most: int) -> Bools:
        """Return, for each number of items up to `most`, whether the actions can join them all."""
        # An action with k children leaves k - 1 fewer items.
        savings = {int(count) - 1 for count in self._children if count > 1}
        reducible = [False, True]
        for items in range(2, most + 1):
            reducible.append(any(reducible[items - step] for step in savings if step < items))
        return np.array(reducible)


def longest_chain(forest: Forest) -> int:
    """Return the greatest number of nodes that stand over one span, in any tree of `forest`."""
    # Each node is stored just before its first child, and its size counts its whole subtree.
    is_phrase = forest.symbols >= 0  # a word's symbol is negative
    has_one_child = forest.sizes[:-1] == forest.sizes[1:] + 1
    chain = 1
    # Whether each node is the top of more than `chain` phrases over one span.
    tops_longer = is_phrase[:-1] & is_phrase[1:] & has_one_child
    while tops_longer.any():
        chain += 1
        tops_longer = tops_longer[:-1] & tops_longer[1:]
    return chain


SYSTEMS: dict[str, type[TransitionSystem]] = {
    system.name: system for system in (TopDown, LeftCorner, BottomUp, RNNGTopDown, RNNGLeftCorner)
}
# The systems that any model can read, as NAME-td and so on. One with a hyphen in its name belongs
# to a single family of models.
SUFFIXES = tuple(name for name in SYSTEMS if "-" not in name)
