"""The count-based windowed model as a Hugging Face model.

The sentences of some artificial languages begin with the word `bos` and end with the word `eos`.
These two words are called the frame.
"""

from collections.abc import Iterable
from typing import Any, Self

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import PAD, UNKNOWN
from hf_synlm.models.base import record_reading, registered
from hf_synlm.models.counts.modeling import CountedConfig, CountedModel
from hf_synlm.models.windowed.configuration import (
    WindowConfig,
    settings_of,
    training_trees,
    with_frame,
    without_frame,
)
from hf_synlm.models.windowed.witten_bell import fit_windowed
from hf_synlm.trees.forest import Forest


class WindowedConfig(WindowConfig, CountedConfig):
    """The config of the windowed model of counts."""

    model_type = "synlm_windowed"


@registered
class WindowedForCausalLM(CountedModel):
    """A model of counts that sees only the last few symbols. Make one with `fit`.

    A symbol is a token of the text, or a memory token, which names the subtrees that are finished
    so far. The model inserts those by itself. Its probabilities have Witten-Bell smoothing.
    """

    config_class = WindowedConfig

    @classmethod
    def fit(
        cls, trees: Iterable[str] | Forest, window: int = 4, mem: int | None = 4
    ) -> tuple[Self, Any]:
        """Estimate a model from trees.

        Args:
            trees: Bracketed trees, or a `Forest`.
            window: How many symbols the model sees.
            mem: In training, a memory token follows every `mem` - 1 words. None means that there
                are no memory tokens.

        Returns:
            The model and its tokenizer.

        Example:
            >>> model, tokenizer = WindowedForCausalLM.fit(["(S (A a b) (B c d))"], window=3, mem=3)
        """
        WindowedConfig(window=window, mem=mem)  # this refuses bad settings before any work
        forest, symbols = training_trees(trees)
        gold = symbols.memories(forest, mem)
        [ngrams] = fit_windowed(symbols, symbols.tokens(forest), gold, [window])
        settings = settings_of(symbols, gold.names)
        model = cls._from_counts(ngrams, window=window, mem=mem, **settings)
        record_reading(model, Encoding(symbols.subwords), block_size=None)
        return model, Encoding(symbols.subwords).hf_tokenizer()

    def read_as(self, tokens: Ints) -> Ints:
        """Return the ids under which the counts list these `tokens`. The frame becomes `</s>`."""
        return without_frame(self.config, tokens)

    def model_probabilities(self, tokens: Ints, rows: Floats) -> Floats:
        """Rule out tokens that never occur, and predict the frame if the training trees had one.

        Args:
            tokens: [rows] The last token that was read.
            rows: [rows, vocabulary] The next token's probabilities by the counts. They are changed
                in place.
        """
        # A closed vocabulary holds every word, so no word is unknown.
        never = [PAD, UNKNOWN] if self.config.closed else [PAD]
        rows[:, never] = 0
        return with_frame(self.config, tokens, rows, impossible=0, certain=1)
