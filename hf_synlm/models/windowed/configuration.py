"""The config that both windowed models share, and their handling of framed sentences.

A windowed model sees only the last few symbols. One kind uses counts, and the other is neural.
A symbol is a word or a memory token, which names the subtrees that are finished so far.

The sentences of some artificial languages begin with the word `bos` and end with the word `eos`.
These two words are called the frame. Inside a model, they act as the start and the end.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.models.base import SynlmConfig
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import parse_trees


class WindowConfig(SynlmConfig):
    """The settings that both windowed models have.

    Attributes:
        window: The number of symbols that the model sees, which is the k of the memory study.
        mem: The m of the study: in training, a memory token follows every m - 1 words. None means
            that there are no memory tokens.
        memory_tokens: The names of the memory tokens. Their ids follow those of the vocabulary.
        frame: The ids of `bos` and `eos`, if the sentences have them.
        closed: Whether the vocabulary holds every word, so that `<unk>` cannot occur.
    """

    window: int = 4
    mem: int | None = 4
    memory_tokens: list[str] | None = None
    frame: list[int] | None = None
    closed: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        # A window and the symbol after it make an n-gram, so they have the same limit.
        if not isinstance(self.window, int) or not 1 <= self.window < limits.NGRAM_ORDER:
            raise InputError(
                f"the window k must be from 1 to {limits.NGRAM_ORDER - 1}, not {self.window!r}"
            )
        if self.mem is not None and (not isinstance(self.mem, int) or self.mem < 2):
            raise InputError(f"m must be at least 2, or None for text only, not {self.mem!r}")

    @property
    def context(self) -> int:
        """The most symbols in a context, under the name that models of counts use."""
        return self.window


def training_trees(trees: Iterable[str] | Forest) -> tuple[Forest, Symbols]:
    """Parse the training `trees` if they are strings, and return them with their vocabulary.

    Framed sentences come from an artificial language, so their vocabulary is taken to be closed.
    """
    if isinstance(trees, Forest):
        forest = trees
    else:
        forest = parse_trees([trees] if isinstance(trees, str) else trees, "trees")
    # Take just the words that the trees use. `Symbols.of` also finds out whether they have a frame.
    symbols = Symbols.of(forest, closed=False)
    return forest, Symbols(symbols.subwords, symbols.has_frame, closed=symbols.has_frame)


def settings_of(symbols: Symbols, names: Iterable[str]) -> dict[str, Any]:
    """Return the config fields for the vocabulary `symbols` and the memory tokens' `names`."""
    return {
        "vocab_size": symbols.size,
        "frame": symbols.frame,
        "closed": symbols.closed,
        "memory_tokens": list(names),
    }


def without_frame(config: WindowConfig, tokens: Ints) -> Ints:
    """Replace `bos` and `eos` among the `tokens` by END (`</s>`), if the `config` has a frame.

    All three leave the model at the start of a sentence.
    """
    return np.where(np.isin(tokens, config.frame or []), END, tokens).astype(np.int32)


def with_frame(
    config: WindowConfig, tokens: Ints, rows: Any, impossible: float, certain: float
) -> Any:
    """Change a model's predictions so that it generates the frame, if it has one.

    `eos` takes the probability of the end, `</s>`, which becomes certain after `eos`. Since `</s>`
    also starts a sentence, `bos` is certain after it.

    Args:
        config: The model's config.
        tokens: The last token that was read, for each row.
        rows: The predictions, as an array or tensor of [tokens, vocabulary].
        impossible: The value of an impossible token: 0, or minus infinity among logarithms.
        certain: The value of a certain token: 1, or 0 among logarithms.

    Returns:
        The same rows, which are changed in place.
    """
    if config.frame:
        first, last = config.frame
        rows[:, last] = rows[:, END]
        rows[:, [first, END]] = impossible
        for token, following in ((END, first), (last, END)):
            places = np.flatnonzero(tokens == token).tolist()
            rows[places] = impossible
            rows[places, following] = certain
    return rows
