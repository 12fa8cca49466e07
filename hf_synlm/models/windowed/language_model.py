"""The windowed models as the memory study fits and scores them.

Such a model sees only the last few symbols. Among the words it inserts memory tokens, which name
the finished subtrees of the sentence so far.
"""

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
    """Fits windowed models of several window sizes to one training set.

    Args:
        symbols: The vocabulary.
        ids: The function `symbols.tokens`, or a version of it that caches its results.
        train: The training trees.
        m: A memory token follows every m - 1 words. None means that there are none.
    """

    def __init__(
        self, symbols: Symbols, ids: Callable[[Any], Sequences], train: Forest, m: int | None
    ) -> None:
        self.symbols = symbols
        self.ids = ids
        self.memories = cache(lambda trees: symbols.memories(trees, m))
        self._train = train
        self._m = m

    def counted(self, windows: Sequence[int]) -> Iterator["WindowedModel"]:
        """Yield a model of counts for each of the sizes in `windows`."""
        gold = self.memories(self._train)
        for counts in fit_windowed(self.symbols, self.ids(self._train), gold, windows):
            yield WindowedModel(self, partial(_walked, counts), gold.names)

    def neural(self, windows: Sequence[int], steps: int, seed: int) -> Iterator["WindowedModel"]:
        """Yield a neural model for each of the `windows`, trained for `steps` from one `seed`."""
        from hf_synlm.models.windowed.neural import run_windowed, train_windowed

        ids, gold = self.ids(self._train), self.memories(self._train)
        for window in windows:
            with seeded_torch(seed):
                model = train_windowed(self.symbols, ids, gold, steps, window=window, mem=self._m)
            names = tuple(model.config.memory_tokens)
            yield WindowedModel(self, partial(run_windowed, model), names)


class WindowedModel(LanguageModel):
    """A fitted windowed model, which scores texts that have trees.

    It reads only the words. The trees serve the measure `structure_accuracy`, which is 1 where the
    model inserts the gold memory token, or rightly inserts none.

    Args:
        windows: What fitted the model.
        read: A function from sentences to each token's nats and the model's choice after it.
        memory_tokens: The names of the memory tokens that the model can choose.
    """

    name = "windowed"
    abilities = ("structure_accuracy",)

    def __init__(
        self,
        windows: Windows,
        read: Callable[[Sequences], tuple[Floats, Ints]],
        memory_tokens: tuple[str, ...],
    ) -> None:
        self._windows = windows
        self._read = read
        self._memory_tokens = memory_tokens

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        ids = self._windows.ids(texts.trees)
        nats, choices = self._read(ids)
        scores = Scores(nats, ids.offsets, partial(self._tokens, texts, ids))
        if method.measures:
            wanted = self._windows.memories(texts.trees).named_as(self._memory_tokens)
            first_memory = self._windows.symbols.size  # the memory tokens' ids follow the words'
            wanted_ids = np.where(wanted == NO_MEMORY, NO_CHOICE, first_memory + wanted)
            # No choice follows the end. Its entry stands for the choice after the start, which is
            # always to insert nothing.
            scores.measures["structure_accuracy"] = choices == wanted_ids
        return scores

    def _tokens(self, texts: Texts, ended: Sequences) -> Tokens:
        """Return the tokens of the `texts`, whose ids, with each text's end, are `ended`."""
        words = texts.words
        symbols = self._windows.symbols
        ids = np.delete(ended.tokens, ended.offsets[1:] - 1)
        # A frame is the words `bos` and `eos`. They act as the start and the end, not as tokens.
        frame: Ints | list[int] = []
        if symbols.has_frame:
            frame = np.concatenate([words.offsets[:-1], words.offsets[1:] - 1])
        offsets = ended.offsets - np.arange(len(ended.offsets))
        spans = Spans(np.delete(words.starts, frame), np.delete(words.ends, frame), offsets)
        return Tokens(
            spans, ids == UNKNOWN, lambda: [symbols.subwords.pieces[index] for index in ids]
        )


def _walked(model: BackoffModel, sentences: Sequences) -> tuple[Floats, Ints]:
    nats, choices, _ = walk(model, sentences.tokens, END)
    return nats, choices
