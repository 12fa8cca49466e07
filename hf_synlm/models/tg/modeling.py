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
    """A linear map of attention, whose output holds `parts` vectors, such as a key and a value.

    As in fairseq, each part is a square matrix that is drawn from Xavier's uniform distribution
    with the given `gain`. The attribute `bound` is the limit of that distribution.
    """

    def __init__(
        self, width: int, parts: int = 1, bias: bool = False, gain: float = 2**-0.5
    ) -> None:
        super().__init__(width, parts * width, bias)
        self.bound = gain * math.sqrt(3 / width)


class _LayerWeights(nn.Module):
    """The weights of one layer, which `network.Layer` applies.

    As in Transformer-XL, `relative` makes a second key from the distance between two positions. A
    query gets a learnt bias u against the usual keys, and v against these. Here u is the bias of
    `query`, and `relative_query` is v minus u. Keys and values have no bias: one on the keys would
    change nothing, and one on the values would only add to the output's.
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

    Its `input_ids` are a tree's subwords and the actions that open and close its phrases, from left
    to right. The network reads each closing twice, but the input has it only once. The logits are
    log probabilities over subwords and actions. `</s>` has all the probability once the root has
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
        inner_subwords = config.inner_subwords or []  # those that do not end a word
        return Rules("td", actions, config.num_subwords, inner_subwords)

    def _stream_nats(self, weights: Weights, tokens: Tensor, targets: Tensor) -> Tensor:
        """Return the cost of the target after each token. All three are [1, tokens].

        A stream is the sentences of a batch, end to end and without padding.
        """
        inputs, following = tokens.cpu().numpy(), targets.cpu().numpy()
        return network.costs(self.config, weights, inputs, following, Dropout(self.training))

    def _stream_outputs(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log probabilities and the hidden state after each token, a row for each."""
        layout = make_layout(self.config, tokens.cpu().numpy())
        states = network.predicting_states(self.config, weights, layout, Dropout(self.training))
        # The network runs several models at once, on its first axis. Here there is only one.
        logits = network.logits_of(weights, states)[0]
        root_closings = ids_beside(weights, np.flatnonzero(layout.must_end))
        logits = network.end_at(logits, root_closings)  # only </s> may follow these
        return logits.log_softmax(-1, dtype=widened_type(logits)), states[0]
