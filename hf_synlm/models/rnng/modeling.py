"""The RNNG and SRNNG as Hugging Face models."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutput
from transformers.utils import can_return_tuple

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END, PAD, START
from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.grouped import Dropout, Weights
from hf_synlm.models.base import StatelessModel, real_tokens, registered, scored_labels
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.configuration import FINISH, FIRST_NT, SHIFT, RNNGConfig
from hf_synlm.models.rnng.derivations import bracket
from hf_synlm.models.rnng.plan import Plan, make_plan

_SAMPLES_AT_ONCE = 64


@registered
class RNNGForCausalLM(StatelessModel):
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

    def as_group(self) -> Weights:
        return {name: parameter[None] for name, parameter in self.named_parameters()}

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
    ) -> CausalLMOutput:
        """`loss_only` skips the logits. `legal_only` renormalises over what can continue a tree.

        The one hidden state is what the heads see of the stack.
        """
        config, weights = self.config, self.as_group()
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
            flat = self._log_probabilities(weights, tops, plan)
        if legal_only:
            flat = flat.masked_fill(~self._legal(tokens[0], plan), -math.inf).log_softmax(-1)

        def in_rows(values: Tensor) -> Tensor:
            return values.new_zeros(*kept.shape, values.shape[-1]).masked_scatter(kept[..., None], values)[:, 1:]

        output = self._output(in_rows(flat), labels, attention_mask)
        output.hidden_states = (in_rows(tops[0]),) if output_hidden_states else None
        return output

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        return super().prepare_inputs_for_generation(input_ids, attention_mask) | {"legal_only": True}

    def sample(self, tokenizer: Any, count: int = 1, max_tokens: int = 1_000) -> list[str]:
        """Bracketed trees drawn from the model with torch's generator. Draws past `max_tokens` are replaced."""
        encoding = Encoding.of_tokenizer(tokenizer, "rnng-td" if self.config.strategy == "td" else "rnng-lc")
        trees: list[str] = []
        for _ in range(10 + 10 * count // _SAMPLES_AT_ONCE):
            start = torch.full((min(count - len(trees), _SAMPLES_AT_ONCE), 1), END, device=self.device)
            drawn = self.generate(
                start, attention_mask=torch.ones_like(start), do_sample=True, top_k=0, max_new_tokens=max_tokens
            )
            trees += [bracket(encoding, row[: row.index(END)]) for row in drawn[:, 1:].tolist() if END in row]
            if len(trees) == count:
                return trees
        raise InputError(f"the model rarely finishes a tree within {max_tokens} tokens; train it or raise max_tokens")

    def _log_probabilities(self, weights: Weights, tops: Tensor, plan: Plan) -> Tensor:
        actions = network.action_log_probabilities(self.config, weights, tops)[0]
        words = network.word_log_probabilities(self.config, weights, tops)[0] + actions[:, SHIFT, None]
        joined = torch.cat([words[:, :END], actions[:, FINISH, None], words[:, END + 1 :], actions[:, FIRST_NT:]], 1)
        only_end = torch.full_like(joined[0], -math.inf)
        only_end[END] = 0
        return torch.where(network.must_end(self.config, plan)[0, :, None], only_end, joined)

    def _legal(self, tokens: Tensor, plan: Plan) -> Tensor:
        """[positions, vocabulary]."""
        allowed = network.allowed_actions(self.config, tokens, plan.open_nodes[0])
        legal = allowed.open[:, None].repeat(1, self.config.vocab_size)
        legal[:, : self.config.num_subwords] = allowed.shift[:, None]
        legal[:, [PAD, START, END]] = False
        legal[:, -1] = allowed.reduce
        legal[:, END] = allowed.end | network.must_end(self.config, plan)[0]
        return legal
