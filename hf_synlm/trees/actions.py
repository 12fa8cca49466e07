"""Trees as sequences of words and parser actions, which is how syntactic models read them.

From the top down, the tree `(S (NP she) sleeps)` is `NT(S) NT(NP) she REDUCE(NP) sleeps REDUCE(S)`.
NT opens a phrase (a nonterminal), and REDUCE closes it. In left-corner order, a phrase opens only
after its first child: `she NT(NP) REDUCE(NP) NT(S) sleeps REDUCE(S)`.
A strategy names one such way of writing a tree, and `transitions` defines them all.
"""

import re
from typing import Literal

import numpy as np

from hf_synlm.arrays import Bools, Ints, in_place
from hf_synlm.trees.bracketing import REDUCE, Actions, Strategy
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import SYSTEMS

__all__ = [
    "ACTION_PATTERN",
    "REDUCE",
    "Actions",
    "Strategy",
    "action_texts",
    "linearise",
    "mean_stack_depth",
]

# Some strategies write REDUCE without a label.
ACTION_PATTERN = r"(?:NT\(\S*\)|REDUCE(?:\(\S*\))?)"
# A word such as `\REDUCE` is escaped too, or it would be read as the escaped word `REDUCE`.
_LOOKS_LIKE_ACTION = re.compile(rf"\\*{ACTION_PATTERN}")


def linearise(forest: Forest, strategy: Strategy) -> Actions:
    """Write each tree as a sequence of words and actions.

    Args:
        forest: The trees, as `Forest.simplified` gives them.
        strategy: The name of a transition system, or `words` for no actions at all.

    Returns:
        The sequences of codes, and the names of the actions. A word's code is its index in
        `forest.words`, and the actions' codes follow. The names are the same in every word order.
    """
    if strategy == "words":
        return Actions(forest.sentences, ())
    return SYSTEMS[strategy].linearise(forest)


def action_texts(forest: Forest, strategy: Strategy) -> list[str]:
    """Return each tree of `forest` as a line of words and actions, in the order of `strategy`.

    A word that is spelt like an action gets a backslash in front.
    """
    sequences, names = linearise(forest, strategy)
    words = ["\\" + word if _LOOKS_LIKE_ACTION.fullmatch(word) else word for word in forest.words]
    spelling = np.array([*words, *names], dtype=object)
    return [" ".join(spelling[sequence]) for sequence in sequences]


def mean_stack_depth(forest: Forest, strategy: Literal["td", "lc"]) -> float:
    """Return the mean size of a parser's stack, over all the words and actions of a `forest`.

    If the `strategy` is top-down (`td`), an NT pushes an item and a word does not. If it is
    left-corner (`lc`), a word pushes an item and an NT does not. A REDUCE brings the stack back to
    its size after the NT.
    """
    sequences, names = linearise(forest, strategy)
    codes, first_action = sequences.tokens, len(forest.words)
    is_nt = np.array([False] * first_action + [name.startswith("NT(") for name in names])
    opened_at = np.empty(len(codes), np.int64)
    top_down = strategy == "td"
    total = _total_depth(codes, sequences.offsets, is_nt, first_action, top_down, opened_at)
    return total / len(codes)


@in_place
def _total_depth(
    codes: Ints, offsets: Ints, is_nt: Bools, first_action: int, top_down: bool, opened_at: Ints
) -> int:
    """Sum the stack's size after each word or action.

    `is_nt` marks the codes of NT actions. `opened_at` is room for the size after each open NT.
    """
    total = 0
    for row in range(len(offsets) - 1):
        size = open_phrases = 0
        for code in codes[offsets[row] : offsets[row + 1]]:
            if code < first_action:
                size += 0 if top_down else 1
            elif is_nt[code]:
                size += 1 if top_down else 0
                opened_at[open_phrases] = size
                open_phrases += 1
            else:
                open_phrases -= 1
                size = opened_at[open_phrases]
            total += size
    return total
