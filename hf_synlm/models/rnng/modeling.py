"""The RNNG and SRNNG as Hugging Face models."""

import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutput, CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.base import real_tokens, registered, scored_labels
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.configuration import RNNGConfig
from hf_synlm.models.rnng.plan import make_plan
from hf_synlm.models.stepping import StepperCache, TreeModel
from hf_synlm.search.rules import Rules
from hf_synlm.search.tensors import own_weights
from hf_synlm.trees.actions import REDUCE


@registered
class RNNGForCausalLM(TreeModel):
    """`input_ids` are actions and subwords in order, and the logits are log probabilities over both.

    A subword's probability includes that of SHIFT, and `</s>` is FINISH.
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
        self.composed = nn.Linear(size * (1 + is_lstm), size)
        self.top = nn.Linear(size, size)
        self.action_head = nn.Linear(size, config.num_actions)
        self.word_bias = nn.Parameter(torch.empty(config.num_subwords))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """PyTorch's defaults."""
        bound = getattr(module, "in_features", self.config.hidden_size) ** -0.5
        for parameter in module.parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                initialization.normal_(parameter)
            else:
                initialization.uniform_(parameter, -bound, bound)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embedding

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        loss_only: bool = False,
        legal_only: bool = False,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
        cache: StepperCache | None = None,
    ) -> CausalLMOutput | CausalLMOutputWithPast:
        """`loss_only` skips the logits. `legal_only` renormalises over what can continue a tree.

        The one hidden state is what the heads see of the stack.
        """
        if cache is not None:
            return self.stepped(input_ids, attention_mask, cache)
        config, weights = self.config, own_weights(self)
        real = real_tokens(input_ids, attention_mask)
        # A row that does not open with </s> gets one, so that it starts on an empty stack.
        first = input_ids.gather(1, real.byte().argmax(1, keepdim=True))
        kept = torch.cat([first != END, real], 1)
        tokens = nn.functional.pad(input_ids, (1, 0), value=END)[kept][None]
        plan = make_plan(config, tokens.cpu().numpy(), tokens.device)
        # The kernels choose their own types, so a Trainer's autocast is applied to the weights instead.
        device = tokens.device.type
        if torch.is_autocast_enabled(device):
            weights = {name: weight.to(torch.get_autocast_dtype(device)) for name, weight in weights.items()}
        with torch.autocast(device, enabled=False):
            tops = network.stack_tops(config, weights, tokens, plan, Dropout(self.training))
            if loss_only and labels is not None:
                targets = nn.functional.pad(scored_labels(labels, attention_mask), (1, 0), value=-1)[kept][None]
                subwords = int(network.is_subword(config, targets).sum())
                nats = network.target_nats(config, weights, tops, targets, plan, subwords)
                return CausalLMOutput(loss=nats.sum() / (targets >= 0).sum())
            flat = network.token_log_probabilities(config, weights, tops)
            flat = network.ended_where(network.must_end(config, plan), flat)[0]

        def in_rows(values: Tensor) -> Tensor:
            return values.new_zeros(*kept.shape, values.shape[-1]).masked_scatter(kept[..., None], values)[:, 1:]

        logits = in_rows(flat)
        output = self._output(
            self.only_legal(logits, input_ids, real) if legal_only else logits, labels, attention_mask
        )
        output.hidden_states = (in_rows(tops[0]),) if output_hidden_states else None
        return output

    def rules(self) -> Rules:
        config = self.config
        # Legality does not depend on the labels, which only the tokenizer knows.
        actions = [*(f"NT({label})" for label in range(config.vocab_size - config.num_subwords - 1)), REDUCE]
        return Rules(f"rnng-{config.strategy}", actions, config.num_subwords, config.inner_subwords or [])
