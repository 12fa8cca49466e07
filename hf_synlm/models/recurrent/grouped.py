"""The forward pass of `RecurrentForCausalLM`, for a whole group of models at once."""

import numpy as np
from torch import Tensor

from hf_synlm.arrays import Ints, offsets_of
from hf_synlm.kernels.grouped import Dropout, Weights, embedded, ids_beside, linear
from hf_synlm.kernels.head import head_nats
from hf_synlm.kernels.recurrence.layer import recurrent_layer
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.recurrent.modeling import RecurrentForCausalLM


def recurrent_nats(
    model: RecurrentForCausalLM,
    weights: Weights,
    inputs: Ints,
    targets: Ints,
    lengths: Ints,
    dropout: Dropout,
) -> Tensor:
    """Compute the surprisal of each target under each member, which is one model of the group.

    The tokens are read in the order of PyTorch's `PackedSequence`: every sequence's first token,
    then every second token, and so on, with the longest sequences first. So nothing is padded.

    Args:
        model: A model that gives the sizes.
        weights: Its parameters by name, each with a leading axis of members.
        inputs: [members, tokens]: the ids of sequences that stand end to end.
        targets: [members, tokens]: the id that follows each input. A negative one costs 0.
        lengths: The sequences' lengths, which are the same for all members.
        dropout: What draws the dropout masks.

    Returns:
        The costs in nats, as [members, tokens].
    """
    longest_first = np.argsort(-lengths, kind="stable")
    # These give each token's time step, its sequence's rank and its place, in the order of reading.
    steps, ranks = np.nonzero(np.arange(lengths.max())[:, None] < lengths[longest_first])
    order = offsets_of(lengths)[longest_first[ranks]] + steps
    # A level is a time step, and its size is the number of sequences that reach it.
    levels = Levels(np.bincount(steps).tolist())
    input_ids = ids_beside(weights, inputs[:, order])  # a tensor on the weights' device

    rate, embedding = model.config.dropout, weights["embedding.weight"]
    hidden = dropout(embedded(embedding, input_ids), rate)
    for layer in range(model.config.num_hidden_layers):
        name_pattern = f"layers.{{}}_l{layer}"  # for names such as layers.weight_ih_l0
        hidden = dropout(recurrent_layer(hidden, weights, name_pattern, levels), rate)
    if model.projection is not None:
        hidden = dropout(linear(hidden, weights, "projection"), rate)
    # The output layer shares the embeddings, and has no bias.
    nats = head_nats(hidden, embedding, None, ids_beside(weights, targets[:, order]))
    # Put the costs back in the order of the inputs.
    return nats.index_select(1, ids_beside(weights, np.argsort(order)))
