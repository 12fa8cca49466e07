"""A Hugging Face model with a tokenizer of this package, scored through its own forward pass."""

from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from hf_synlm.models.architecture import Architecture


class CheckpointModel(EncodedModel):
    """It reads `</s>` before the first sentence and after each."""

    def __init__(
        self, name: str, model: Any, encoding: Encoding, architecture: "Architecture"
    ) -> None:
        super().__init__(name, encoding, getattr(model.config, "synlm", {}).get("preparation"))
        self._model, self._architecture = model, architecture
        self.is_parser, self.unary_chain = (
            architecture.searches,
            getattr(model.config, "unary_chain", None),
        )
        if encoding.strategy == "words" and not architecture.reads_sentences_alone(model.config):
            self.abilities = {*self.abilities, "context"}

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        with whole_float32():
            return super().token_scores(texts, method)

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        return forward_scores(self._model, sequences, stories, method)

    def stepper(self) -> Stepper:
        return self._architecture.stepper(self._model)


def forward_scores(
    model: Any, sequences: Sequences, stories: Ints | None, method: Method
) -> dict[str, Floats]:
    """What `EncodedModel.sequence_scores` gives, from a model's logits."""
    ended = sequences.ended_by(END)
    framed = (
        ended if stories is None else Sequences(ended.tokens, ended.offsets[stories])
    ).started_by(END)
    costs = shared_costs(
        model, framed, method.batch_size, entropies=bool(method.measures)
    )._asdict()
    return {
        name: np.delete(costs[name], framed.offsets[:-1])
        for name in ("nats", *method.measures)
        if name in costs
    }
