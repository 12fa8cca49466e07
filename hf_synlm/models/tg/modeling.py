"""The Transformer Grammar as a Hugging Face model."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from transformers import initialization

from hf_synlm.kernels.grouped import Dropout, Weights, ids_beside, widened_type
from hf_synlm.models.base import registered
from hf_synlm.models.tg import network
from hf_synlm.models.tg.configuration import TransformerGrammarConfig
from hf_synlm.models.tg.layout import make_layout
from hf_synlm.models.tree_model import TreeModel
from hf_synlm.search.rules import Rules


class _Projection(nn.Linear):
    """A linear map of attention, whose initial weights are uniform within `bound`.

    As in fairseq, that is Xavier's uniform distribution with the given gain. The output holds
    `parts` vectors of the input's width, such as a key and a value.
    """

    def __init__(
        self, width: int, parts: int = 1, bias: bool = False, gain: float = 2**-0.5
    ) -> None:
        super().__init__(width, parts * width, bias)
        self.bound = gain * math.sqrt(3 / width)


class _LayerWeights(nn.Module):
    """The weights of one layer, which `network.Layer` applies.

    The query's bias is the u of Transformer-XL, and `relative_query` is its v minus u. Keys and
    values have no bias: one on the keys would change nothing, and one on the values would only add
    to the output's.
    """

    def __init__(self, config: TransformerGrammarConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.attention_norm = nn.LayerNorm(width)
        self.query = _Projection(width, bias=True)
        self.key_value = _Projection(width, parts=2)
        self.relative = _Projection(width)
        self.relative_query = nn.Parameter(torch.empty(width))
        self.attention_output = _Projection(width, bias=True, gain=1)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)


@registered
class TransformerGrammarForCausalLM(TreeModel):
    """A Transformer Grammar (Sartran et al. 2022), with the sizes in its `config`.

    Its `input_ids` are a tree's top-down actions and subwords, in order and with each closing once.
    The logits are log probabilities over both. `</s>` has all the probability once the root has
    closed, and none before.
    """

    config_class = TransformerGrammarConfig

    def __init__(self, config: TransformerGrammarConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(_LayerWeights(config) for _ in range(config.num_hidden_layers))
        self.norm = nn.LayerNorm(config.hidden_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Draw a module's weights as fairseq's Transformer does."""
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                initialization.normal_(parameter, std=self.config.hidden_size**-0.5)
            elif isinstance(module, nn.LayerNorm) and name == "weight":
                initialization.ones_(parameter)
            elif isinstance(module, _Projection) and name == "weight":
                initialization.uniform_(parameter, -module.bound, module.bound)
            elif type(module) is nn.Linear:  # not a `_Projection`, whose bias starts at 0
                bound = module.in_features**-0.5
                initialization.uniform_(parameter, -bound, bound)
            else:
                initialization.zeros_(parameter)

    def get_input_embeddings(self) -> nn.Embedding:
        """Return the embeddings, which are also the weights of the output layer."""
        return self.embedding

    def rules(self) -> Rules:
        """Return which actions are legal when, in a top-down (`td`) derivation."""
        config = self.config
        # Only the tokenizer knows the labels' names, so numbers stand in for them.
        # The ids are the subwords, then an opening for each label, then the closings.
        labels = range(config.first_closing - config.num_subwords)
        actions = [f"{kind}({label})" for kind in ("NT", "REDUCE") for label in labels]
        return Rules("td", actions, config.num_subwords, config.inner_subwords or [])

    def _stream_nats(self, weights: Weights, tokens: Tensor, targets: Tensor) -> Tensor:
        inputs, following = tokens.cpu().numpy(), targets.cpu().numpy()
        return network.costs(self.config, weights, inputs, following, Dropout(self.training))

    def _stream_outputs(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
        layout = make_layout(self.config, tokens.cpu().numpy())
        states = network.predicting_states(self.config, weights, layout, Dropout(self.training))
        ended = ids_beside(weights, np.flatnonzero(layout.must_end))
        logits = network.end_at(network.logits_of(weights, states)[0], ended)
        return logits.log_softmax(-1, dtype=widened_type(logits)), states[0]
