"""A transition system's rules, for a model's token ids."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, PAD, START
from hf_synlm.trees.transitions import DEPTH, FINISH, FIRST_ACTION, SYSTEMS, WORD, Outlook

_BETWEEN_WORDS, _IN_WORD, _NO_TREE = range(3)


class Rules:
    """Which tokens may come next in a derivation.

    Ids are `subwords` subwords and then the actions. A word goes on after an `inner` subword.
    A position is a row: the system's configuration, and whether a word is unfinished.
    """

    def __init__(
        self, strategy: str, actions: Sequence[str], subwords: int, inner: Collection[int]
    ) -> None:
        self.system, self.first_action = SYSTEMS[strategy](actions), subwords
        self.moves = np.concatenate(
            [np.full(subwords, WORD), FIRST_ACTION + np.arange(len(actions))]
        )
        self.moves[END] = FINISH
        self.is_inner = np.isin(np.arange(len(self.moves)), list(inner))

    @classmethod
    def of(cls, encoding: Encoding) -> "Rules":
        return cls(
            encoding.strategy,
            encoding.actions,
            len(encoding.subwords.pieces),
            encoding.subwords.inner_pieces,
        )

    def start(self, count: int) -> Ints:
        return np.zeros((count, self.system.width + 1), np.int64)

    def legal(self, positions: Ints, outlook: Outlook | None = None) -> Bools:
        """[positions, the system's moves]: whether each move is legal."""
        legal, in_word = self.system.legal(positions[:, :-1], outlook), positions[:, -1] == _IN_WORD
        legal &= ~in_word[:, None]
        legal[:, WORD] |= in_word
        return legal

    def after(self, positions: Ints, tokens: Ints) -> Ints:
        """The positions after one legal subword or action each. A word counts at its last subword."""
        is_inner, configurations = self.is_inner[tokens], positions[:, :-1]
        moved = self.system.after(configurations, self.moves[tokens])
        return np.column_stack([np.where(is_inner[:, None], configurations, moved), is_inner])

    def depths_after(self, positions: Ints, tokens: Ints) -> Ints:
        """The open constituents after one legal token each. A bottom-up parser opens none, so its items count."""
        return np.where(tokens == END, positions[:, DEPTH], self.after(positions, tokens)[:, DEPTH])

    def legal_tokens(self, positions: Ints) -> Bools:
        """[positions, vocabulary], for generation. A prefix that starts no tree can only end."""
        legal = self.legal(positions)[:, self.moves]
        legal[:, [PAD, START]] = False
        legal[self.are_invalid(positions)] = self.moves == FINISH
        return legal

    def after_any(self, positions: Ints, tokens: Ints) -> Ints:
        """The positions after any token each, legal or not. `</s>` starts a new sentence."""
        following, ends = positions.copy(), tokens == END
        goes_on = self.legal_tokens(positions)[np.arange(len(tokens)), tokens] & ~ends
        following[:, -1] = _NO_TREE
        following[goes_on], following[ends] = self.after(positions[goes_on], tokens[goes_on]), 0
        return following

    def are_invalid(self, positions: Ints) -> Bools:
        return positions[:, -1] == _NO_TREE

    def moves_of(self, ids: Iterable[int]) -> list[int]:
        tokens = np.fromiter(ids, np.int64)
        return self.moves[tokens[~self.is_inner[tokens]]].tolist()


def bracketed_derivation(
    encoding: Encoding, ids: Sequence[int], words: Sequence[str] | None = None
) -> str:
    """A whole derivation as one line of brackets. `words` gives the spellings that unknown pieces would lose."""
    rules, pieces = Rules.of(encoding), encoding.subwords.letters
    if words is None:
        spelt = (
            pieces[token] + " " * (not rules.is_inner[token])
            for token in ids
            if token < len(pieces)
        )
        words = "".join(spelt).split(" ")[:-1]
    return rules.system.bracketed(rules.moves_of(ids), words)
