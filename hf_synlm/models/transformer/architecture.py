"""How studies build, train and search the Transformer of Kuribayashi et al. (2024).

The model itself is transformers' XGLM, which has the same layers. `Neural` describes the methods.
The default way of training is called the converging recipe, and three methods adapt it to XGLM.
"""

from typing import TYPE_CHECKING, Any

from hf_synlm.arrays import Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.converging import ConvergingRecipe, CorpusFacts
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.search.stepper import Stepper

# In training, a sentence starts at a random position up to this. The model must then attend by
# distance, and cannot memorise where each word stood.
_POSITION_SHIFT = 128
# The weight decay of the "table" of embeddings, which keeps them from growing far larger than the
# fixed positions.
_USUAL_TABLE_DECAY = 0.15


class Transformer(Neural):
    """The family of the model `transformer`: a pre-norm decoder with sinusoidal positions."""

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
        from hf_synlm.models.transformer.initialisation import initialise_like_fairseq

        model = super().build(fields, encoding, train)
        initialise_like_fairseq(model)
        return model

    def converging_fields(self, fields: Fields, rare_share: float) -> Fields:
        # The positions are fixed sinusoids, added to the embeddings. Dropout would blur them, and
        # embeddings that grow as they learn and are scaled up too would drown them.
        return {"dropout": 0.0, "attention_dropout": 0.0, "scale_embedding": False} | fields

    def converging_recipe(self, model: Any, facts: CorpusFacts, given: Fields) -> ConvergingRecipe:
        recipe = super().converging_recipe(model, facts, given)
        # The embeddings get the usual decay, but no more than the other weights have. If the recipe
        # already asks for more, that stays.
        least_decay = min(recipe.weight_decay, _USUAL_TABLE_DECAY)
        table_decay = max(recipe.table_decay, least_decay)
        changes = {"table_decay": table_decay, "position_shift": _POSITION_SHIFT}
        return recipe.model_copy(update=changes)

    def initialise_to_converge(self, model: Any) -> None:
        from hf_synlm.models.transformer.initialisation import initialise_to_converge

        initialise_to_converge(model)

    def shifted_nats(
        self,
        model: Any,
        position_shift: int,
        input_ids: "Tensor",
        attention_mask: "Tensor",
        labels: "Tensor",
    ) -> "Tensor":
        """Return a batch's total cost, with each row read from a random starting position."""
        import torch

        from hf_synlm.kernels.grouped import target_nats

        inputs = input_ids[:, :-1]
        rows, time = inputs.shape
        config = getattr(model, "module", model).config  # several processes wrap the model
        largest_shift = min(position_shift, config.max_position_embeddings - time)
        positions = torch.randint(largest_shift + 1, (rows, 1)) + torch.arange(time)
        logits = model(
            input_ids=inputs,
            attention_mask=attention_mask[:, 1:],  # an input is read if a real token follows it
            position_ids=positions.to(inputs.device),
            use_cache=False,
        ).logits
        return target_nats(logits, labels[:, 1:]).sum()

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        from hf_synlm.models.transformer.stepper import TransformerStepper

        # The fast stepper implements the same features of XGLM as training in groups does.
        if self.can_group(model.config):
            return TransformerStepper(model, weights)
        return super().stepper(model, weights)

    def can_group(self, config: Any) -> bool:
        """Say whether the config uses only those features of XGLM that grouped.py implements."""
        if config.activation_dropout or config.layerdrop or config.add_cross_attention:
            return False
        if not (0 <= config.dropout < 1 and 0 <= config.attention_dropout < 1):
            return False
        return config.activation_function == "gelu" and config.tie_word_embeddings

    def grouped_nats(
        self,
        model: Any,
        weights: "Weights",
        inputs: Ints,
        targets: Ints,
        lengths: Ints,
        dropout: "Dropout",
    ) -> "Tensor":
        from hf_synlm.models.transformer.grouped import transformer_nats

        return transformer_nats(model, weights, inputs, targets, lengths, dropout)


ARCHITECTURES = (Transformer(),)
