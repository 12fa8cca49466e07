"""The paper's Transformer."""

from typing import TYPE_CHECKING, Any

from hf_synlm.arrays import Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.search.stepper import Stepper


class Transformer(Neural):
    model_type = "xglm"
    presets = {  # noqa: RUF012
        "transformer": {
            "num_layers": 2,
            "d_model": 128,
            "ffn_dim": 512,
            "attention_heads": 2,
            "dropout": 0.3,
            "attention_dropout": 0.1,
            "max_position_embeddings": 1024,
        }
    }

    def build(self, fields: Fields, encoding: Encoding, train: Forest) -> Any:
        from hf_synlm.models.transformer.grouped import initialise_like_fairseq

        model = super().build(fields, encoding, train)
        initialise_like_fairseq(model)
        return model

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        from hf_synlm.models.transformer.stepper import TransformerStepper

        return (
            TransformerStepper(model, weights)
            if self.can_group(model.config)
            else super().stepper(model, weights)
        )

    def can_group(self, config: Any) -> bool:
        unusual = config.activation_dropout or config.layerdrop or config.add_cross_attention
        unusual = unusual or not (0 <= config.dropout < 1 and 0 <= config.attention_dropout < 1)
        return config.activation_function == "gelu" and config.tie_word_embeddings and not unusual

    def grouped_nats(
        self, model: Any, weights: "Weights", inputs: Ints, targets: Ints, dropout: "Dropout"
    ) -> "Tensor":
        from hf_synlm.kernels.grouped import ids_beside
        from hf_synlm.models.transformer.grouped import transformer_nats

        return transformer_nats(
            model, weights, ids_beside(weights, inputs), ids_beside(weights, targets), dropout
        )


ARCHITECTURES = (Transformer(),)
