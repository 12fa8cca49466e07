"""The LSTM and SRN of Kuribayashi et al. (2024) as Hugging Face models."""

from typing import Any

from torch import Tensor, nn
from transformers import initialization
from transformers.modeling_outputs import CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.models.base import SynlmConfig, SynlmModel, causal_loss, real_tokens, registered
from hf_synlm.models.forward import StateCache, causal_output


class RecurrentConfig(SynlmConfig):
    """The config of a recurrent model.

    The defaults are the LSTM of Kuribayashi et al. (2024). Their simple recurrent network (SRN) has
    `cell="tanh"`, and both sizes 64.

    Attributes:
        cell: `lstm`, or `tanh` for a simple recurrent network.
        embedding_size: The size of the embeddings.
        hidden_size: The size of each layer's state. If it differs from the embeddings' size, a
            linear map comes before the output layer.
        num_hidden_layers: The number of layers.
        dropout: The dropout rate of the embeddings and of each layer's output.
        tie_word_embeddings: Whether the output layer's weights are the embeddings.
        use_cache: Whether `forward` returns the last state when it is not given labels.
    """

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
    """The layers' hidden states, and an LSTM's cell states, each as [layers, rows, hidden]."""

    batch_axis = 1


@registered
class RecurrentForCausalLM(SynlmModel):
    """An LSTM or a simple recurrent network, with the sizes in its `config`."""

    config_class = RecurrentConfig
    _tied_weights_keys = {"lm_head.weight": "embedding.weight"}  # noqa: RUF012

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        layers = nn.LSTM if config.cell == "lstm" else nn.RNN
        self.layers = layers(
            config.embedding_size,
            config.hidden_size,
            config.num_hidden_layers,
            batch_first=True,
            # PyTorch applies this only between layers, and warns if there is just one.
            dropout=config.dropout if config.num_hidden_layers > 1 else 0,
        )
        self.projection: nn.Linear | None = None
        if config.hidden_size != config.embedding_size:
            self.projection = nn.Linear(config.hidden_size, config.embedding_size)
        self.dropout = nn.Dropout(config.dropout)
        self.lm_head = nn.Linear(config.embedding_size, config.vocab_size, bias=False)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Draw a `module`'s first weights. Transformers calls this for each module in turn."""
        for parameter in module.parameters(recurse=False):
            initialization.uniform_(parameter, -0.1, 0.1)

    def get_input_embeddings(self) -> nn.Embedding:
        """Return the table of embeddings."""
        return self.embedding

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        """Replace the table of embeddings by `value`, as resizing the vocabulary does."""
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
        """Compute the logits of the next token after each position.

        Args:
            input_ids: The tokens, as [rows, time].
            attention_mask: 0 for padding, which may be on either side and leaves the state
                unchanged.
            labels: The ids to score, not yet shifted. If given, the output has their mean cost.
            cache: The state that each row had reached before these tokens. It is updated in place.
            use_cache: Whether to return a cache even if none is given.
            output_hidden_states: Whether to return the embeddings and the top layer's states.

        Returns:
            An output whose logits are [rows, time, vocabulary].
        """
        cache = self._cache(cache, use_cache, labels, RecurrentCache)  # None if none is wanted
        embedded = self.embedding(input_ids)
        real = real_tokens(input_ids, attention_mask)
        hidden, states = self._read(self.dropout(embedded), real, cache.states if cache else ())
        hidden_states = (embedded, hidden) if output_hidden_states else None
        hidden = self.dropout(hidden)
        if self.projection is not None:
            hidden = self.dropout(self.projection(hidden))
        logits = self.lm_head(hidden)
        if cache:
            cache.advance(states, input_ids.shape[1])
        loss = None if labels is None else causal_loss(logits, labels, attention_mask)
        return causal_output(loss, logits, cache, hidden_states)

    def _read(
        self, inputs: Tensor, real: Tensor, states: tuple[Tensor, ...]
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Run the layers from `states`, or from zeros, skipping the inputs that are not `real`.

        Returns the top layer's outputs as [rows, time, hidden], and the new states.
        """
        config = self.config
        is_lstm = config.cell == "lstm"
        zeros = inputs.new_zeros(config.num_hidden_layers, len(inputs), config.hidden_size)
        states = states or ((zeros, zeros) if is_lstm else (zeros,))
        initial = states if is_lstm else states[0]
        if real.all():
            hidden, final = self.layers(inputs, initial)
            return hidden, final if is_lstm else (final,)
        # PyTorch can skip padding only on the right, so move each row's real tokens to the front.
        # [rows, time, 1] Each row's positions, with the real ones first.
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
        # A row without real tokens had to read one of padding, so it gets its old state back.
        has_tokens = (lengths > 0)[:, None]
        finals = zip(final if is_lstm else (final,), states, strict=True)
        new_states = tuple(new.where(has_tokens, old) for new, old in finals)
        original_order = real_first.argsort(1)  # the inverse permutation
        return hidden.take_along_dim(original_order, 1), new_states
