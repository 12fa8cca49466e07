"""Scoring with a Hugging Face model that has a tokenizer of this package."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.data.texts import Texts
from hf_synlm.devices import whole_float32
from hf_synlm.models.encoded import EncodedModel
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.prefixes import shared_costs
from hf_synlm.models.scores import Scores
from hf_synlm.search.stepper import Stepper


class CheckpointModel(EncodedModel):
    """A saved model, which is scored through its own forward pass.

    It reads `</s>` before the first sentence and after each sentence.

    Args:
        name: What messages and tables call the model.
        model: The Hugging Face model.
        encoding: What turns words and trees into the model's ids.
        make_stepper: Prepares the model to be run one token at a time.
        is_parser: Whether the model is made to search for the trees of plain text.
        reads_sentences_alone: Whether it was trained on single sentences.
    """

    def __init__(
        self,
        name: str,
        model: Any,
        encoding: Encoding,
        make_stepper: Callable[[Any], Stepper],
        *,
        is_parser: bool,
        reads_sentences_alone: bool,
    ) -> None:
        # The config's field `synlm` records how the training text was split into words.
        super().__init__(name, encoding, getattr(model.config, "synlm", {}).get("preparation"))
        self._model = model
        self._make_stepper = make_stepper
        self.is_parser = is_parser
        # This is the most nodes that a search may nest over the same words, or None by default.
        self.unary_chain = getattr(model.config, "unary_chain", None)
        reads_only_words = encoding.strategy == "words"  # no parser actions or memory tokens
        if reads_only_words and not reads_sentences_alone:
            self.abilities = {*self.abilities, "context"}  # it can read earlier sentences too

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        with whole_float32():  # a GPU could otherwise round the scores
            return super().token_scores(texts, method)

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        return forward_scores(self._model, sequences, stories, method)

    def stepper(self) -> Stepper:
        return self._make_stepper(self._model)


def forward_scores(
    model: Any, sequences: Sequences, stories: Ints | None, method: Method
) -> dict[str, Floats]:
    """Compute `EncodedModel.sequence_scores` from a model's logits.

    Args:
        model: A causal Hugging Face model.
        sequences: The ids of each sentence, without its end.
        stories: The sentences from `stories[i]` up to `stories[i + 1]` are read as one text. With
            None, each is read alone.
        method: The batch size, and the measures that are wanted.

    Returns:
        The costs under the key `nats`, and each measure under its name. Every array has an entry
        for each token and for each sentence's end.
    """
    texts = sequences.ended_by(END)
    if stories is not None:
        texts = Sequences(texts.tokens, texts.offsets[stories])
    framed = texts.started_by(END)
    # Texts that begin alike share the work on their common prefix.
    costs = shared_costs(model, framed, method.batch_size, measures=method.measures)
    wanted = {"nats": costs.nats} | {name: costs.measure(name) for name in method.measures}
    # The `</s>` that opens each text is only read, so its entry is dropped.
    return {name: np.delete(values, framed.offsets[:-1]) for name, values in wanted.items()}
