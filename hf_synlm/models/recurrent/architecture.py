"""How studies build, train and search the LSTM and the SRN of Kuribayashi et al. (2024).

The base class `Neural` says what each method is for. The converging recipe is the default way to
train, which chooses the epochs, the batch size and the regularisation from the corpus's size.
"""

from typing import TYPE_CHECKING, Any

from hf_synlm.arrays import Ints
from hf_synlm.models.architecture import Neural

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.search.stepper import Stepper

# From this width on, a single model is faster in PyTorch's own recurrent layers.
_WIDE_LAYER = 256
# The standard deviation of the initial embeddings under the converging recipe.
EMBEDDING_DEVIATION = 0.3


class Recurrent(Neural):
    """The family of the LSTM (`lstm`) and the simple recurrent network (`srn`)."""

    model_type = "synlm_recurrent"
    # The config fields that each name stands for. The config's defaults are those of the LSTM.
    presets = {  # noqa: RUF012
        "lstm": {},
        "srn": {"cell": "tanh", "embedding_size": 64, "hidden_size": 64},
    }

    def initialise_to_converge(self, model: Any) -> None:
        # The paper's embeddings are so small that two layers pass almost no signal at first.
        model.get_input_embeddings().weight.detach().normal_(std=EMBEDDING_DEVIATION)

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        from hf_synlm.models.recurrent.stepper import RecurrentStepper

        return RecurrentStepper(model, weights)

    def can_group(self, config: Any) -> bool:
        # `recurrent_nats` takes the output layer's weights from the embeddings.
        return bool(config.tie_word_embeddings)

    def grouped_nats(
        self,
        model: Any,
        weights: "Weights",
        inputs: Ints,
        targets: Ints,
        lengths: Ints,
        dropout: "Dropout",
    ) -> "Tensor":
        from hf_synlm.models.recurrent.grouped import recurrent_nats

        return recurrent_nats(model, weights, inputs, targets, lengths, dropout)

    def is_faster_alone(self, config: Any) -> bool:
        return bool(config.hidden_size >= _WIDE_LAYER)


ARCHITECTURES = (Recurrent(),)
