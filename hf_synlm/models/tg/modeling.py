"""The Transformer Grammar as a Hugging Face model."""

import math

import torch
from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutput
from transformers.utils import can_return_tuple

from hf_synlm.corpora.subwords import END, IGNORED
from hf_synlm.kernels.grouped import Dropout, Weights, ids_beside, widened_type
from hf_synlm.models.base import StatelessModel, real_tokens, registered, scored_labels
from hf_synlm.models.tg import network
from hf_synlm.models.tg.configuration import TransformerGrammarConfig
from hf_synlm.models.tg.layout import make_layout


class _Projection(nn.Linear):
    """One of attention's, which fairseq draws from Xavier's uniform distribution, at this gain."""

    def __init__(self, width: int, parts: int = 1, bias: bool = False, gain: float = 2**-0.5) -> None:
        super().__init__(width, parts * width, bias)
        self.bound = gain * math.sqrt(3 / width)


class _LayerWeights(nn.Module):
    """It only holds weights; `network` applies them. The query's bias is Transformer-XL's u, and `relative_query`
    its v less u. A bias on keys would change nothing, and one on values is the output's.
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
class TransformerGrammarForCausalLM(StatelessModel):
    """`input_ids` are top-down actions and subwords in order, each closing once, and the logits are log probabilities
    over both. `</s>` has all the probability once the root has closed, and none before.
    """

    config_class = TransformerGrammarConfig

    def __init__(self, config: TransformerGrammarConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(_LayerWeights(config) for _ in range(config.num_hidden_layers))
        self.norm = nn.LayerNorm(config.hidden_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """As fairseq's Transformer."""
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                initialization.normal_(parameter, std=self.config.hidden_size**-0.5)
            elif isinstance(module, nn.LayerNorm) and name == "weight":
                initialization.ones_(parameter)
            elif isinstance(module, _Projection) and name == "weight":
                initialization.uniform_(parameter, -module.bound, module.bound)
            elif type(module) is nn.Linear:
                initialization.uniform_(parameter, -(module.in_features**-0.5), module.in_features**-0.5)
            else:
                initialization.zeros_(parameter)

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
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> CausalLMOutput:
        """`loss_only` skips the logits. The one hidden state is what the output layer sees."""
        weights, real, device = self.as_group(), real_tokens(input_ids, attention_mask), input_ids.device
        # A row that does not open with </s> gets one, so that it starts on an empty stack.
        first = input_ids.gather(1, real.byte().argmax(1, keepdim=True))
        kept = torch.cat([(first != END) | ~real.any(1, keepdim=True), real], 1)
        tokens = nn.functional.pad(input_ids, (1, 0), value=END)[kept][None].cpu().numpy()
        # The kernels choose their own types, so a Trainer's autocast is applied to the weights instead.
        if torch.is_autocast_enabled(device.type):
            weights = {name: weight.to(torch.get_autocast_dtype(device.type)) for name, weight in weights.items()}
        with torch.autocast(device.type, enabled=False):
            if loss_only and labels is not None:
                targets = nn.functional.pad(scored_labels(labels, attention_mask), (1, 0), value=IGNORED)[kept][None]
                nats = network.costs(self.config, weights, tokens, targets.cpu().numpy(), Dropout(self.training))
                return CausalLMOutput(loss=nats.sum() / (targets != IGNORED).sum())
            layout = make_layout(self.config, tokens)
            states = network.predicting_states(self.config, weights, layout, Dropout(self.training))
            logits = network.end_at(
                network.logits_of(weights, states)[0], ids_beside(weights, layout.must_end[0].nonzero()[0])
            )
            flat = logits.log_softmax(-1, dtype=widened_type(logits))

        def in_rows(values: Tensor) -> Tensor:
            return values.new_zeros(*kept.shape, values.shape[-1]).masked_scatter(kept[..., None], values)[:, 1:]

        output = self._output(in_rows(flat), labels, attention_mask)
        output.hidden_states = (in_rows(states[0]),) if output_hidden_states else None
        return output
