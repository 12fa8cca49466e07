"""The config that both windowed models share, and their handling of bos and eos."""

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
    """The model sees `window` symbols, and was trained with a memory token every `mem` - 1 words; None is text only.

    `frame` has the ids of bos and eos where sentences have them. `closed` means that <unk> cannot occur.
    """

    window: int = 4
    mem: int | None = 4
    memory_tokens: list[str] | None = None
    frame: list[int] | None = None
    closed: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if not isinstance(self.window, int) or not 1 <= self.window < limits.NGRAM_ORDER:
            raise InputError(
                f"the window k must be from 1 to {limits.NGRAM_ORDER - 1}, not {self.window!r}"
            )
        if self.mem is not None and (not isinstance(self.mem, int) or self.mem < 2):
            raise InputError(f"m must be at least 2, or None for text only, not {self.mem!r}")

    @property
    def context(self) -> int:
        return self.window


def training_trees(trees: Iterable[str] | Forest) -> tuple[Forest, Symbols]:
    """Sentences framed by bos and eos come from an artificial language, whose words are all taken to be seen."""
    forest = (
        trees
        if isinstance(trees, Forest)
        else parse_trees([trees] if isinstance(trees, str) else trees, "trees")
    )
    symbols = Symbols.of(forest, closed=False)
    return forest, Symbols(symbols.subwords, symbols.has_frame, closed=symbols.has_frame)


def settings_of(symbols: Symbols, names: Iterable[str]) -> dict[str, Any]:
    return {
        "vocab_size": symbols.size,
        "frame": symbols.frame,
        "closed": symbols.closed,
        "memory_tokens": list(names),
    }


def without_frame(config: WindowConfig, tokens: Ints) -> Ints:
    """bos and eos both leave the model at the start of a sentence, as END does."""
    return np.where(np.isin(tokens, config.frame or []), END, tokens).astype(np.int32)


def with_frame(
    config: WindowConfig, tokens: Ints, rows: Any, impossible: float, certain: float
) -> Any:
    """The [tokens, vocabulary] rows, changed in place so that eos ends a sentence, </s> follows, and then bos."""
    if config.frame:
        first, last = config.frame
        rows[:, last] = rows[:, END]
        rows[:, [first, END]] = impossible
        for token, following in ((END, first), (last, END)):
            places = np.flatnonzero(tokens == token).tolist()
            rows[places] = impossible
            rows[places, following] = certain
    return rows
