"""The rules of a transition system, in terms of a model's token ids.

A transition system, such as top-down or left-corner, says which parser actions build a tree. The
search and generation ask these rules, so that they try only tokens that can lead to a tree.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, PAD, START
from hf_synlm.trees.transitions import DEPTH, FINISH, FIRST_ACTION, SYSTEMS, WORD, Outlook

# The values of the last column of a position. _NO_TREE follows a token that was not legal.
_BETWEEN_WORDS, _IN_WORD, _NO_TREE = range(3)


class Rules:
    """The rules that say which tokens may come next in a derivation.

    A transition system knows only whole words, so this class adds the subwords. A position is a row
    of integers. It starts with the system's configuration, which is the parser's state, such as the
    number of open phrases in the column DEPTH. Its last column says whether a word is unfinished.

    Args:
        strategy: The name of the transition system.
        actions: The names of the model's actions, whose ids follow those of the subwords.
        subwords: The number of subwords, with the special tokens.
        inner: The ids of the subwords after which a word goes on.

    Attributes:
        moves: [vocabulary] The system's move for each token. That is WORD for any subword, FINISH
            for `</s>`, and a move of its own for each action.
        first_action: The token id of the first action.
        is_inner: [vocabulary] Whether each token is one of `inner`.
    """

    def __init__(
        self, strategy: str, actions: Sequence[str], subwords: int, inner: Collection[int]
    ) -> None:
        self.system = SYSTEMS[strategy](actions)
        self.first_action = subwords
        action_moves = FIRST_ACTION + np.arange(len(actions))
        self.moves = np.concatenate([np.full(subwords, WORD), action_moves])
        self.moves[END] = FINISH
        self.is_inner = np.isin(np.arange(len(self.moves)), list(inner))

    @classmethod
    def of(cls, encoding: Encoding) -> "Rules":
        """Return the rules for a model that has this `encoding`."""
        subwords = encoding.subwords
        return cls(encoding.strategy, encoding.actions, len(subwords.pieces), subwords.inner_pieces)

    def start(self, count: int) -> Ints:
        """Return `count` positions at the start of a sentence."""
        return np.zeros((count, self.system.width + 1), np.int64)

    def legal(self, positions: Ints, outlook: Outlook | None = None) -> Bools:
        """Return [positions, moves]: which of the system's moves are legal at the `positions`.

        Inside a word, only WORD is legal. An `outlook` has what a search knows, such as how many
        words are still to come, and so also rules out the moves that are hopeless.
        """
        legal = self.system.legal(positions[:, :-1], outlook)
        in_word = positions[:, -1] == _IN_WORD
        legal &= ~in_word[:, None]
        legal[:, WORD] |= in_word
        return legal

    def after(self, positions: Ints, tokens: Ints) -> Ints:
        """Return the `positions` after one of the `tokens` each, which must be legal.

        The system moves past a word only at the word's last subword.
        """
        is_inner = self.is_inner[tokens]
        configurations = positions[:, :-1]
        moved = self.system.after(configurations, self.moves[tokens])
        # As a number, `is_inner` is _IN_WORD or _BETWEEN_WORDS.
        return np.column_stack([np.where(is_inner[:, None], configurations, moved), is_inner])

    def depths_after(self, positions: Ints, tokens: Ints) -> Ints:
        """Return how many phrases are open after the `positions` take one of the `tokens` each.

        A bottom-up parser opens no phrases, so the items on its stack are counted instead.
        """
        # `after` is defined only for words and actions, and the end leaves the depth as it is.
        return np.where(tokens == END, positions[:, DEPTH], self.after(positions, tokens)[:, DEPTH])

    def legal_tokens(self, positions: Ints) -> Bools:
        """Return [positions, vocabulary]: which tokens a model may generate at the `positions`.

        A prefix that is not the start of any tree can only end.
        """
        legal = self.legal(positions)[:, self.moves]
        legal[:, [PAD, START]] = False
        legal[self.are_invalid(positions)] = self.moves == FINISH
        return legal

    def after_any(self, positions: Ints, tokens: Ints) -> Ints:
        """Return the `positions` after one of the `tokens` each, which need not be legal.

        An illegal token makes its position invalid, and `</s>` starts a new sentence.
        """
        ends = tokens == END
        goes_on = self.legal_tokens(positions)[np.arange(len(tokens)), tokens] & ~ends
        following = positions.copy()
        following[:, -1] = _NO_TREE
        following[goes_on] = self.after(positions[goes_on], tokens[goes_on])
        following[ends] = 0  # as in `start`
        return following

    def are_invalid(self, positions: Ints) -> Bools:
        """Return which of the `positions` were reached by a token that was not legal."""
        return positions[:, -1] == _NO_TREE

    def moves_of(self, ids: Iterable[int]) -> list[int]:
        """Return the system's moves for a derivation's token `ids`. A whole word is one move."""
        tokens = np.fromiter(ids, np.int64)
        return self.moves[tokens[~self.is_inner[tokens]]].tolist()


def bracketed_derivation(
    encoding: Encoding, ids: Sequence[int], words: Sequence[str] | None = None
) -> str:
    """Return the tree of a whole derivation as one line of brackets.

    Args:
        encoding: The model's vocabulary.
        ids: The derivation's subwords and actions.
        words: The sentence's words. By default they are spelt from their subwords, which loses any
            piece that the model does not know.
    """
    rules = Rules.of(encoding)
    if words is None:
        letters = encoding.subwords.letters  # each subword's text, without marks of word edges
        subwords = [token for token in ids if token < len(letters)]
        pieces = [letters[token] + ("" if rules.is_inner[token] else " ") for token in subwords]
        words = "".join(pieces).split(" ")[:-1]
    return rules.system.bracketed(rules.moves_of(ids), words)
