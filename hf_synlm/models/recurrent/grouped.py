"""RecurrentForCausalLM's forward pass for many members at once."""

from torch import Tensor

from hf_synlm.kernels.grouped import Dropout, Weights, embedded, linear
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.recurrence.layer import recurrent_layer
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.recurrent.modeling import RecurrentForCausalLM


def recurrent_nats(
    model: RecurrentForCausalLM, weights: Weights, inputs: Tensor, targets: Tensor, dropout: Dropout
) -> Tensor:
    """The cost of each of [members, blocks, time] targets."""
    members, blocks, time = inputs.shape
    rate = model.config.dropout
    hidden = dropout(embedded(weights["embedding.weight"], inputs.mT.flatten(1)), rate)
    for layer in range(model.config.num_hidden_layers):
        hidden = dropout(
            recurrent_layer(hidden, weights, f"layers.{{}}_l{layer}", Levels([blocks] * time)), rate
        )
    if model.projection is not None:
        hidden = dropout(linear(hidden, weights, "projection"), rate)
    return (
        head_nats(hidden, weights["embedding.weight"], None, targets.mT.flatten(1))
        .view(members, time, blocks)
        .mT
    )
