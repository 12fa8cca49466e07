"""RecurrentForCausalLM's forward pass for many members at once."""

from torch import Tensor

from hf_synlm.kernels.grouped import Dropout, Weights, embedded, linear
from hf_synlm.kernels.products import product
from hf_synlm.kernels.recurrence.layer import recur
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.recurrent.modeling import RecurrentForCausalLM


def recurrent_logits(model: RecurrentForCausalLM, weights: Weights, inputs: Tensor, dropout: Dropout) -> Tensor:
    """[members, blocks, time] to [members, blocks, time, vocabulary]."""
    members, blocks, time = inputs.shape
    rate = model.config.dropout
    hidden = dropout(embedded(weights["embedding.weight"], inputs.mT.flatten(1)), rate)
    for layer in range(model.config.num_hidden_layers):
        hidden = dropout(recur(hidden, weights, f"layers.{{}}_l{layer}", Levels([blocks] * time)), rate)
    if model.projection is not None:
        hidden = dropout(linear(hidden, weights, "projection"), rate)
    hidden = hidden.view(members, time, blocks, -1).transpose(1, 2).flatten(1, 2)
    return product(hidden, weights["embedding.weight"].mT).view(members, blocks, time, -1)
