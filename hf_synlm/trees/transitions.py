"""Transition systems: a tree's actions, the legal next ones, and the tree back. `SYSTEMS` lists them by name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.trees.actions import Actions, Strategy, bracket_actions
from hf_synlm.trees.forest import ROOT, Forest
from hf_synlm.trees.treebank import escaped

# A move is a word, the end of the sentence, or FIRST_ACTION + i for action i.
WORD, FINISH, FIRST_ACTION = range(3)
# The built-in systems' configurations: the kind of the last move, how many nodes are open or items wait, how many
# nodes have piled up since the last word, and where the open nodes' labels are.
_LAST, DEPTH, _RUN, _LABELS = range(4)
_NOTHING, _WORD, _OPENING, _CLOSING = range(4)


class Span(NamedTuple):
    label: str
    start: int
    end: int


class Outlook(NamedTuple):
    """What a search knows beside each configuration: the words read and to come, and the trees worth looking for.

    `chain` is the most nodes over one span. `run` is the most top-down openings in a row.
    """

    read: Ints
    to_come: Ints
    chain: int
    run: int | None = None


class TransitionSystem(ABC):
    """The rules for one list of action names. A configuration is a row of `width` numbers, all 0 at the start."""

    name: ClassVar[Strategy]
    width: ClassVar[int] = 4

    def __init__(self, actions: Sequence[str]) -> None:
        self.actions = tuple(actions)

    @classmethod
    @abstractmethod
    def linearise(cls, forest: Forest) -> Actions:
        """Each tree's words and actions."""

    @abstractmethod
    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        """[configurations, moves]: what can continue a tree. An outlook must leave finitely many, and no dead end."""

    @abstractmethod
    def after(self, configurations: Ints, moves: Ints) -> Ints:
        """The configurations after one legal word or action each."""

    @abstractmethod
    def spans(self, moves: Iterable[int]) -> list[Span]:
        """The nodes of a whole derivation over its words, each after its children."""

    def bracketed(self, moves: Iterable[int], words: Sequence[str]) -> str:
        parts = [escaped(word) for word in words]
        for label, start, end in self.spans(moves):
            parts[start] = f"({escaped(label)} {parts[start]}"
            parts[end - 1] += ")"
        return " ".join(parts)


class _Bracketing(TransitionSystem):
    """NT(X) opens a node. REDUCE(X) closes an open X, and a bare REDUCE any node."""

    takes_corner: ClassVar[bool]
    # Whether `linearise` leaves out a ROOT that has one phrase under it.
    skips_root: ClassVar[bool] = True
    labels_closings: ClassVar[bool] = True

    def __init__(self, actions: Sequence[str]) -> None:
        super().__init__(actions)
        self._names = ["", "", *(action.partition("(")[2][:-1] for action in actions)]
        self._kinds = np.array(
            [_WORD, _NOTHING, *(_OPENING if act.startswith("NT(") else _CLOSING for act in actions)]
        )
        self._deepens = (self._kinds == _OPENING).astype(np.int64) - (self._kinds == _CLOSING)
        names = np.array(self._names)
        # [the move that opened a node, moves]
        self._closes = (self._kinds == _CLOSING) & ((names[:, None] == names) | (names == ""))
        # Every opening so far, and the entry of the one around it. Entry 0 stands for none.
        self._opened, self._entries = np.zeros((1, 2), np.int32), 1

    @classmethod
    def linearise(cls, forest: Forest) -> Actions:
        return bracket_actions(
            forest, "lc" if cls.takes_corner else "td", cls.skips_root, cls.labels_closings
        )

    def after(self, configurations: Ints, moves: Ints) -> Ints:
        following, kinds = configurations.copy(), self._kinds[moves]
        opens = kinds == _OPENING
        following[:, _LAST] = kinds
        following[:, DEPTH] += self._deepens[moves]
        following[:, _RUN] = (configurations[:, _RUN] + opens) * (moves != WORD)
        if self.labels_closings:
            entries, closes = following[:, _LABELS], kinds == _CLOSING
            entries[closes] = self._opened[entries[closes], 1]
            new = self._entries + np.arange(opens.sum())
            self._entries += len(new)
            if self._entries > len(self._opened):
                self._opened = np.resize(self._opened, (2 * self._entries, 2))
            self._opened[new, 0], self._opened[new, 1] = moves[opens], entries[opens]
            entries[opens] = new
        return following

    def spans(self, moves: Iterable[int]) -> list[Span]:
        spans: list[Span] = []
        opened: list[tuple[str, int]] = []
        read = last_start = 0
        for move in moves:
            if move == WORD:
                read, last_start = read + 1, read
            elif self._kinds[move] == _OPENING:
                opened.append((self._names[move], last_start if self.takes_corner else read))
            else:
                label, last_start = opened.pop()
                spans.append(Span(label, last_start, read))
        has_one_phrase = len(spans) > 1 and spans[-2][1:] == spans[-1][1:]
        if self.skips_root and spans and (spans[-1].label != ROOT or has_one_phrase):
            spans.append(Span(ROOT, 0, read))
        return spans

    def _moves(self, configurations: Ints, reads: Bools, opens: Bools, closes: Bools) -> Bools:
        closable = self._closes[
            self._opened[configurations[:, _LABELS], 0] if self.labels_closings else WORD
        ]
        legal = (opens[:, None] & (self._kinds == _OPENING)) | (closes[:, None] & closable)
        legal[:, WORD] = reads
        legal[:, FINISH] = (configurations[:, _LAST] == _CLOSING) & (configurations[:, DEPTH] == 0)
        return legal


class TopDown(_Bracketing):
    """A node opens before its children."""

    name: ClassVar[Strategy] = "td"
    takes_corner = False

    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        last, depth, run, _ = configurations.T
        opens, closes = (depth > 0) | (last == _NOTHING), (depth > 0) & (last != _OPENING)
        if outlook:
            # Nodes that open together have different ends or stand in a chain, whatever the word order.
            opens &= run < outlook.chain * outlook.to_come
            if outlook.run is not None:
                opens &= run < outlook.run
            closes &= (depth > 1) | (outlook.to_come == 0)
        return self._moves(configurations, depth > 0, opens, closes)


class LeftCorner(_Bracketing):
    """A node opens after its first child."""

    name: ClassVar[Strategy] = "lc"
    takes_corner = True

    def legal(self, configurations: Ints, outlook: Outlook | None = None) -> Bools:
        last, depth, run, _ = configurations.T
        opens, closes = (last == _WORD) | (last == _CLOSING), depth > 0
        if outlook:
            # Nodes that open together have first children with different starts, or stand in a chain.
            has_room = run <= outlook.chain * outlook.read
            opens &= has_room
            # The last open node may close early only where another can still take it as a first child.
            closes &= (depth > 1) | (outlook.to_come == 0) | has_room
        return self._moves(configurations, (depth > 0) | (last == _NOTHING), opens, closes)


class RNNGTopDown(TopDown):
    name: ClassVar[Strategy] = "rnng-td"
    skips_root = labels_closings = False


class RNNGLeftCorner(LeftCorner):
    name: ClassVar[Strategy] = "rnng-lc"
    skips_root = labels_closings = False


class BottomUp(TransitionSystem):
    """REDUCE(k_X) makes an X of the last k items."""

    name: ClassVar[Strategy] = "bu"
    width = 3

    def __init__(self, actions: Sequence[str]) -> None:
        super().__init__(actions)
        parts = [action.partition("(")[2][:-1].partition("_") for action in actions]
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
            if 2 not in self._children:
                left = (
                    (items + outlook.to_come + 1)[:, None] - self._children[FIRST_ACTION:]
                ).clip(min=0)
                legal[:, FIRST_ACTION:] &= self._reducible(int(left.max(initial=1)))[left]
        legal[:, FINISH] = (last == _CLOSING) & (items == 1)
        return legal

    def after(self, configurations: Ints, moves: Ints) -> Ints:
        children, (_, items, chain) = self._children[moves], configurations.T
        chain = np.where(children == 1, chain + 1, children > 0)
        return np.column_stack(
            [np.where(moves == WORD, _WORD, _CLOSING), items + 1 - children, chain]
        )

    def spans(self, moves: Iterable[int]) -> list[Span]:
        spans: list[Span] = []
        starts: list[int] = []
        read = 0
        for move in moves:
            if move == WORD:
                starts.append(read)
                read += 1
            else:
                del starts[len(starts) - self._children[move] + 1 :]
                spans.append(Span(self._names[move], starts[-1], read))
        return spans

    def _reducible(self, most: int) -> Bools:
        """Which numbers of items, up to `most`, the actions can make into one."""
        fewer = {int(count) - 1 for count in self._children if count > 1}
        reducible = [False, True]
        for items in range(2, most + 1):
            reducible.append(any(reducible[items - step] for step in fewer if step < items))
        return np.array(reducible)


def longest_chain(forest: Forest) -> int:
    """The most nodes over one span."""
    is_unary = (
        (forest.symbols[:-1] >= 0)
        & (forest.symbols[1:] >= 0)
        & (forest.sizes[:-1] == forest.sizes[1:] + 1)
    )
    chain = 1
    while is_unary.any():
        chain, is_unary = chain + 1, is_unary[:-1] & is_unary[1:]
    return chain


SYSTEMS: dict[str, type[TransitionSystem]] = {
    system.name: system for system in (TopDown, LeftCorner, BottomUp, RNNGTopDown, RNNGLeftCorner)
}
# Those that any model can read, as NAME-td and so on. A name with a hyphen belongs to one family.
SUFFIXES = tuple(name for name in SYSTEMS if "-" not in name)
