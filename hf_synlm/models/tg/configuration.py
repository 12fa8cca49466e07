"""The Transformer Grammar's config."""

from typing import Any

from hf_synlm.io.errors import InputError
from hf_synlm.models.base import SynlmConfig


class TransformerGrammarConfig(SynlmConfig):
    """The config of a Transformer Grammar. The default sizes are those of the model `transformer`.

    The vocabulary lists the subwords, then for each label the action that opens such a phrase, and
    then for each label the action that closes one.

    Attributes:
        hidden_size: The width of the embeddings and of each layer.
        intermediate_size: The width inside each feed-forward block.
        num_hidden_layers: The number of layers.
        num_attention_heads: The number of heads, which must divide `hidden_size`.
        dropout: The dropout rate of the embeddings and of each block's output.
        attention_dropout: The dropout rate of the attention weights.
        children_visible: Whether a closed phrase's contents stay visible. This is the control for
            composition: attention still measures distance by depth in the tree, and the input is
            the same, but the mask is a plain causal one.
        num_subwords: The number of subwords, including the special tokens.
        inner_subwords: The ids of the subwords that do not end a word. None means no ids.
        unary_chain: The most nodes over one span in the training trees, which limits the search.
    """

    model_type = "synlm_tg"

    hidden_size: int = 128
    intermediate_size: int = 512
    num_hidden_layers: int = 2
    num_attention_heads: int = 2
    dropout: float = 0.3
    attention_dropout: float = 0.1
    children_visible: bool = False
    num_subwords: int = 500
    inner_subwords: list[int] | None = None
    unary_chain: int = 3

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_positive(
            "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
        )
        self._require_positive("num_subwords", "unary_chain")
        if self.hidden_size % self.num_attention_heads:
            raise InputError(
                f"{self.num_attention_heads} heads cannot share a hidden_size of {self.hidden_size}"
            )
        if not 0 <= self.attention_dropout < 1:
            raise InputError(
                f"attention_dropout must be at least 0 and under 1, not {self.attention_dropout!r}"
            )
        if self.vocab_size <= self.num_subwords or (self.vocab_size - self.num_subwords) % 2:
            raise InputError(
                "vocab_size must leave room after the subwords for each label's opening and closing"
            )

    @property
    def first_closing(self) -> int:
        """The first id among the actions that close a phrase."""
        return (self.num_subwords + self.vocab_size) // 2
