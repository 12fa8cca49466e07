"""The RNNG as a Hugging Face model. The simple RNNG has tanh cells in place of the LSTMs.

A stream is one row of tokens, which may hold several trees end to end. Its `Plan` lists, before
anything is computed, which nodes are composed when and which stack state each token continues.
"""

import torch
from torch import Tensor, nn
from transformers import initialization

from hf_synlm.kernels.grouped import Dropout, Weights
from hf_synlm.models.base import registered
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.configuration import RNNGConfig
from hf_synlm.models.rnng.plan import Plan, make_plan
from hf_synlm.models.tree_model import TreeModel
from hf_synlm.search.rules import Rules
from hf_synlm.trees.actions import REDUCE


@registered
class RNNGForCausalLM(TreeModel):
    """A recurrent neural network grammar (Dyer et al. 2016), with the sizes in its `config`.

    Its `input_ids` are a tree's actions and subwords in order, and the logits are log probabilities
    over both. NT(label) opens a node, and REDUCE closes one. SHIFT generates a subword. It has no
    token of its own, so a subword's probability includes that of SHIFT. `</s>` ends the tree.
    """

    config_class = RNNGConfig

    def __init__(self, config: RNNGConfig) -> None:
        super().__init__(config)
        size, is_lstm = config.hidden_size, config.cell == "lstm"
        layers = nn.LSTM if is_lstm else nn.RNN
        self.embedding = nn.Embedding(config.vocab_size, size)
        # These modules only hold and initialise weights; `network` applies them.
        self.stack = layers(size, size, config.num_hidden_layers)
        self.composition = layers(size, size, bidirectional=is_lstm)
        directions = 2 if is_lstm else 1
        self.composed = nn.Linear(size * directions, size)  # gives a closed node its vector
        self.top = nn.Linear(size, size)  # turns the stack's output into the input of both heads
        self.action_head = nn.Linear(size, config.num_actions)
        # The word head, which predicts the subword, has only a bias of its own.
        self.word_bias = nn.Parameter(torch.empty(config.num_subwords))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Draw a module's weights from PyTorch's default distributions."""
        bound = getattr(module, "in_features", self.config.hidden_size) ** -0.5
        for parameter in module.parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                initialization.normal_(parameter)
            else:
                initialization.uniform_(parameter, -bound, bound)

    def get_input_embeddings(self) -> nn.Embedding:
        """Return the embeddings. Those of the subwords are also the weights of the word head."""
        return self.embedding

    def _stream_nats(self, weights: Weights, tokens: Tensor, targets: Tensor) -> Tensor:
        """Return the cost of each target after its token. All three are [1, positions]."""
        subword_count = int(network.is_subword(self.config, targets).sum())
        tops, plan = self._tops(weights, tokens)
        return network.target_nats(self.config, weights, tops, targets, plan, subword_count)

    def _stream_outputs(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log probabilities and the hidden state after each of [1, positions] tokens."""
        tops, plan = self._tops(weights, tokens)
        log_probabilities = network.token_log_probabilities(self.config, weights, tops)
        # Once a top-down tree has closed its root, `</s>` gets all the probability.
        ended = network.ended_where(network.must_end(self.config, plan), log_probabilities)
        return ended[0], tops[0]  # the first axis is for a group of models, and here there is one

    def _tops(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Plan]:
        """Return the hidden state at the stack's top after each token, and the plan of the work."""
        plan = make_plan(self.config, tokens.cpu().numpy(), tokens.device)
        return network.stack_tops(self.config, weights, tokens, plan, Dropout(self.training)), plan

    def rules(self) -> Rules:
        """Return the rules that say which tokens can continue a tree."""
        config = self.config
        # Legality does not depend on the labels, which only the tokenizer knows. So they are
        # numbered: there is one for each token that is neither a subword nor REDUCE.
        labels = range(config.vocab_size - config.num_subwords - 1)
        actions = [f"NT({label})" for label in labels] + [REDUCE]
        inner_subwords = config.inner_subwords or []  # those that do not end a word
        return Rules(f"rnng-{config.strategy}", actions, config.num_subwords, inner_subwords)
