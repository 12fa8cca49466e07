"""The paper's LSTM and SRN as Hugging Face models."""

from typing import Any

from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.models.base import SynlmConfig, SynlmModel, causal_loss, real_tokens, registered
from hf_synlm.models.forward import StateCache, causal_output


class RecurrentConfig(SynlmConfig):
    """A recurrent model's sizes. The defaults are the paper's LSTM; its SRN has `cell="tanh"` and both sizes 64."""

    model_type = "synlm_recurrent"

    cell: str = "lstm"
    embedding_size: int = 128
    hidden_size: int = 512
    num_hidden_layers: int = 2
    dropout: float = 0.3
    tie_word_embeddings: bool = True
    use_cache: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_one_of("cell", "lstm", "tanh")
        self._require_positive("embedding_size", "hidden_size", "num_hidden_layers")


class RecurrentCache(StateCache):
    """The layers' states [layers, batch, hidden]."""

    batch_axis = 1


@registered
class RecurrentForCausalLM(SynlmModel):
    """An LSTM or a simple recurrent network, with tied embeddings."""

    config_class = RecurrentConfig
    _tied_weights_keys = {"lm_head.weight": "embedding.weight"}  # noqa: RUF012

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.layers = (nn.LSTM if config.cell == "lstm" else nn.RNN)(
            config.embedding_size,
            config.hidden_size,
            config.num_hidden_layers,
            batch_first=True,
            dropout=config.dropout if config.num_hidden_layers > 1 else 0,
        )
        needs_projection = config.hidden_size != config.embedding_size
        self.projection = (
            nn.Linear(config.hidden_size, config.embedding_size) if needs_projection else None
        )
        self.dropout = nn.Dropout(config.dropout)
        self.lm_head = nn.Linear(config.embedding_size, config.vocab_size, bias=False)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        for parameter in module.parameters(recurse=False):
            initialization.uniform_(parameter, -0.1, 0.1)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embedding

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embedding = value

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: RecurrentCache | None = None,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> CausalLMOutputWithPast:
        """Logits of the next token after each position. Padding, on either side, leaves the state alone.

        The hidden states are the embeddings and the top layer's.
        """
        cache, embedded = (
            self._cache(cache, use_cache, labels, RecurrentCache),
            self.embedding(input_ids),
        )
        real = real_tokens(input_ids, attention_mask)
        hidden, states = self._read(self.dropout(embedded), real, cache.states if cache else ())
        hidden_states = (embedded, hidden) if output_hidden_states else None
        hidden = self.dropout(hidden)
        logits = self.lm_head(
            hidden if self.projection is None else self.dropout(self.projection(hidden))
        )
        if cache:
            cache.advance(states, input_ids.shape[1])
        loss = None if labels is None else causal_loss(logits, labels, attention_mask)
        return causal_output(loss, logits, cache, hidden_states)

    def _read(
        self, inputs: Tensor, real: Tensor, states: tuple[Tensor, ...]
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        config = self.config
        is_lstm = config.cell == "lstm"
        zeros = inputs.new_zeros(config.num_hidden_layers, len(inputs), config.hidden_size)
        states = states or (zeros,) * (1 + is_lstm)
        initial = states if is_lstm else states[0]
        if real.all():
            hidden, final = self.layers(inputs, initial)
            return hidden, final if is_lstm else (final,)
        real_first = real.byte().argsort(dim=1, descending=True, stable=True)[..., None]
        lengths = real.sum(1)
        packed = nn.utils.rnn.pack_padded_sequence(
            inputs.take_along_dim(real_first, 1),
            lengths.clamp(min=1).cpu(),
            batch_first=True,
            enforce_sorted=False,
        )
        packed, final = self.layers(packed, initial)
        hidden, _ = nn.utils.rnn.pad_packed_sequence(
            packed, batch_first=True, total_length=inputs.shape[1]
        )
        has_tokens = (lengths > 0)[:, None]
        finals = zip(final if is_lstm else (final,), states, strict=True)
        return hidden.take_along_dim(real_first.argsort(1), 1), tuple(
            new.where(has_tokens, old) for new, old in finals
        )
