"""The memory study's models as language models. They read plain words, and insert memory tokens of their own choice."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.subwords import END, UNKNOWN
from hf_synlm.data.texts import Spans, Texts
from hf_synlm.devices import seeded_torch
from hf_synlm.models.counts.trie import NO_CHOICE, BackoffModel, walk
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, Tokens
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.models.windowed.witten_bell import fit_windowed
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import NO_MEMORY


class Windows:
    """Fits windowed models with one m to one training set. `ids` is `symbols.tokens`, which may keep its answers."""

    def __init__(
        self, symbols: Symbols, ids: Callable[[Any], Sequences], train: Forest, m: int | None
    ) -> None:
        self.symbols, self._train, self._m = symbols, train, m
        self.ids, self.memories = ids, cache(lambda trees: symbols.memories(trees, m))

    def counted(self, windows: Sequence[int]) -> Iterator["WindowedModel"]:
        gold = self.memories(self._train)
        for counts in fit_windowed(self.symbols, self.ids(self._train), gold, windows):
            yield WindowedModel(self, partial(_walked, counts), gold.names)

    def neural(self, windows: Sequence[int], steps: int, seed: int) -> Iterator["WindowedModel"]:
        from hf_synlm.models.windowed.neural import run_windowed, train_windowed

        ids, gold = self.ids(self._train), self.memories(self._train)
        for window in windows:
            with seeded_torch(seed):
                model = train_windowed(self.symbols, ids, gold, steps, window=window, mem=self._m)
            yield WindowedModel(
                self, partial(run_windowed, model), tuple(model.config.memory_tokens)
            )


class WindowedModel(LanguageModel):
    """`read` gives each token's nats and the model's choice after it, and `memory_tokens` name those choices.

    Its texts need trees. The measure `structure_accuracy` is 1 where it chooses their memory token, or rightly none.
    """

    name = "windowed"
    abilities = ("structure_accuracy",)

    def __init__(
        self,
        windows: Windows,
        read: Callable[[Sequences], tuple[Floats, Ints]],
        memory_tokens: tuple[str, ...],
    ) -> None:
        self._windows, self._read, self._memory_tokens = windows, read, memory_tokens

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        ids = self._windows.ids(texts.trees)
        nats, choices = self._read(ids)
        scores = Scores(nats, ids.offsets, partial(self._tokens, texts, ids))
        if method.measures:
            wanted = self._windows.memories(texts.trees).named_as(self._memory_tokens)
            # No choice follows the end, so its entry stands for the choice after the start, which is always NOP.
            is_right = choices == np.where(
                wanted == NO_MEMORY, NO_CHOICE, self._windows.symbols.size + wanted
            )
            scores.measures["structure_accuracy"] = is_right
        return scores

    def _tokens(self, texts: Texts, ended: Sequences) -> Tokens:
        words, symbols, ids = (
            texts.words,
            self._windows.symbols,
            np.delete(ended.tokens, ended.offsets[1:] - 1),
        )
        # A sentence's own first and last word may be the start and the end.
        frame: Ints | list[int] = (
            np.concatenate([words.offsets[:-1], words.offsets[1:] - 1]) if symbols.has_frame else []
        )
        offsets = ended.offsets - np.arange(len(ended.offsets))
        spans = Spans(np.delete(words.starts, frame), np.delete(words.ends, frame), offsets)
        return Tokens(
            spans, ids == UNKNOWN, lambda: [symbols.subwords.pieces[index] for index in ids]
        )


def _walked(model: BackoffModel, sentences: Sequences) -> tuple[Floats, Ints]:
    nats, choices, _ = walk(model, sentences.tokens, END)
    return nats, choices
