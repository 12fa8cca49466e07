"""The initial weights of the Transformer.

The Transformer is an XGLM, the class in transformers that has the same layers as fairseq's. Every
new model gets fairseq's weights. The default training recipe, `converging`, then changes some.
"""

from typing import Any

import torch
from torch import nn

# The embeddings are added to fixed sinusoids of size 1, and start small so as not to drown them.
_EMBEDDING_DEVIATION = 0.2


def initialise_like_fairseq(model: Any) -> None:
    """Draw the weights of a new XGLM `model` again, as fairseq's Transformer draws them."""
    nn.init.normal_(model.get_input_embeddings().weight, std=model.config.d_model**-0.5)
    for layer in model.model.layers:
        attention = layer.self_attn
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj):
            projection.reset_parameters()  # for the bias, as the weight is drawn again below
            nn.init.xavier_uniform_(projection.weight, gain=2**-0.5)
        nn.init.xavier_uniform_(attention.out_proj.weight)
        layer.fc1.reset_parameters()
        layer.fc2.reset_parameters()


@torch.no_grad()
def initialise_to_converge(model: Any) -> None:
    """Change the weights of a new XGLM `model`, so that it soon learns to attend by distance.

    From random weights, a model with sinusoidal positions finds the previous token only late, or
    on a small corpus never. So the first head of the first layer starts by comparing positions,
    which makes it look at nearby tokens, as in the mimetic initialisation of Trockman and Kolter
    (2023). The other heads stay random: if all start so, distant agreement is learnt worse.
    """
    width = model.config.d_model
    # This recipe turns the embeddings' scaling off. If the user turns it on, they are left alone.
    if not model.config.scale_embedding:
        nn.init.normal_(model.get_input_embeddings().weight, std=_EMBEDDING_DEVIATION)
        # The embeddings are the output layer too. This keeps the first logits' deviation at 1.
        model.model.layer_norm.weight.fill_(1 / (_EMBEDDING_DEVIATION * width**0.5))

    # A position's embedding is its sines and then its cosines, each with the fastest wave first.
    attention = model.model.layers[0].self_attn
    fastest = torch.arange(attention.head_dim // 2)
    position_units = torch.cat([fastest, width // 2 + fastest])
    head_units = torch.arange(len(position_units))
    # The first head's queries and keys copy those units, so their product peaks at distance 0.
    for projection in (attention.q_proj, attention.k_proj):
        projection.weight[head_units, position_units] += 1
