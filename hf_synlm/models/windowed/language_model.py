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
        ids: A function from trees to each sentence's token ids, which end with END. It is
            `symbols.tokens`, or a version of that which caches its results.
        train: The training trees.
        m: A memory token follows every m - 1 words. None means that there are none.

    Attributes:
        memories: A function from trees to their gold memory tokens. Its result has their distinct
            `names`, and says which one, if any, follows each token of `ids`.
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
            yield WindowedModel(self, partial(_run_counted, counts), gold.names)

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
    model inserts the gold memory token, or rightly inserts none. That includes the many places
    where `m` allows none.

    Args:
        windows: What fitted the model.
        read: A function from sentences of ids to two arrays: each token's cost in nats, and the id
            of the memory token that the model inserts after it, or `NO_CHOICE` for none.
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
        """Score each token of the `texts`, and add `structure_accuracy` if `method` asks for it."""
        ids = self._windows.ids(texts.trees)
        nats, choices = self._read(ids)
        scores = Scores(nats, ids.offsets, partial(self._tokens, texts, ids))
        if method.measures:
            # For each token, the gold memory token's index in `_memory_tokens`, or NO_MEMORY. One
            # that the model lacks gets the index after the last.
            gold = self._windows.memories(texts.trees).named_as(self._memory_tokens)
            first_memory = self._windows.symbols.size  # the memory tokens' ids follow the words'
            gold_ids = np.where(gold == NO_MEMORY, NO_CHOICE, first_memory + gold)
            # Nothing is inserted after the end, so its entry is always right. It is counted in
            # place of the start, which has no entry here and is always right too.
            scores.measures["structure_accuracy"] = choices == gold_ids
        return scores

    def _tokens(self, texts: Texts, with_ends: Sequences) -> Tokens:
        """Describe the tokens of the `texts`. `with_ends` has their ids, and END after each."""
        words = texts.words
        symbols = self._windows.symbols
        ids = np.delete(with_ends.tokens, with_ends.offsets[1:] - 1)
        offsets = with_ends.offsets - np.arange(len(with_ends.offsets))  # each text lost its END
        # Some artificial languages frame each sentence with the words `bos` and `eos`. They act as
        # the start and the end, and are not tokens, so their spans are dropped.
        frame: Ints | list[int] = []
        if symbols.has_frame:
            frame = np.concatenate([words.offsets[:-1], words.offsets[1:] - 1])
        spans = Spans(np.delete(words.starts, frame), np.delete(words.ends, frame), offsets)
        return Tokens(
            spans,
            unknown=ids == UNKNOWN,
            names=lambda: [symbols.subwords.pieces[index] for index in ids],
        )


def _run_counted(model: BackoffModel, sentences: Sequences) -> tuple[Floats, Ints]:
    """Act as the `read` function of a `WindowedModel`, for a `model` of counts."""
    walked = walk(model, sentences.tokens, END)
    return walked.nats, walked.choices
