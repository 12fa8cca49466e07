"""The count-based windowed model as a Hugging Face model."""

from collections.abc import Iterable
from typing import Any, Self

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import PAD, UNKNOWN
from hf_synlm.models.base import label_model, registered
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
    """A model of counts that sees a window of symbols. Make one with `fit`.

    It reads plain tokens, and inserts memory tokens by itself. Those name the subtrees that are
    finished so far. Its probabilities are smoothed by the Witten-Bell method.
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
            mem: The m of the memory tokens, one of which follows every m - 1 words. None means
                that there are no memory tokens.

        Returns:
            The model and its tokenizer.

        Example:
            >>> model, tokenizer = WindowedForCausalLM.fit(["(S (A a b) (B c d))"], window=3, mem=3)
        """
        WindowedConfig(window=window, mem=mem)  # this refuses bad settings before any work
        forest, symbols = training_trees(trees)
        gold = symbols.memories(forest, mem)
        [counted] = fit_windowed(symbols, symbols.tokens(forest), gold, [window])
        settings = settings_of(symbols, gold.names)
        model = cls._from_counts(counted, window=window, mem=mem, **settings)
        label_model(model, Encoding(symbols.subwords), None)
        return model, Encoding(symbols.subwords).hf_tokenizer()

    def read_as(self, tokens: Ints) -> Ints:
        """Read `bos` and `eos`, the words that may frame each sentence of the data, as `</s>`."""
        return without_frame(self.config, tokens)

    def adjusted(self, tokens: Ints, rows: Floats) -> Floats:
        """Rule out tokens that never occur, and generate `bos` and `eos` if the data had them."""
        # A closed vocabulary holds every word.
        never = [PAD, UNKNOWN] if self.config.closed else [PAD]
        rows[:, never] = 0
        return with_frame(self.config, tokens, rows, impossible=0, certain=1)
