"""The RNNG's config, and how its vocabulary divides into words and actions."""

from typing import Any

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.errors import InputError
from hf_synlm.models.base import SynlmConfig
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import longest_chain

# Columns of the action head; then come the NTs, and REDUCE is last, as in the vocabulary.
SHIFT, FINISH, FIRST_NT = 0, 1, 2


class RNNGConfig(SynlmConfig):
    """The defaults are the paper's RNNG; its SRNNG has `cell="tanh"` and `hidden_size=64`.

    Ids are `num_subwords` subwords, the NTs, and REDUCE. `inner_subwords` are those that do not end a word.
    `unary_chain` is the most nodes over one span in the training trees; it bounds the search.
    """

    model_type = "synlm_rnng"

    strategy: str = "td"
    cell: str = "lstm"
    hidden_size: int = 256
    num_hidden_layers: int = 2
    dropout: float = 0.3
    num_subwords: int = 500
    inner_subwords: list[int] | None = None
    unary_chain: int = 3

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_one_of("strategy", "td", "lc")
        self._require_one_of("cell", "lstm", "tanh")
        self._require_positive("hidden_size", "num_hidden_layers", "num_subwords", "unary_chain")
        if self.vocab_size < self.num_subwords + 2:
            raise InputError(
                "vocab_size must leave room after the subwords for at least one NT and REDUCE"
            )

    @property
    def num_actions(self) -> int:
        return FIRST_NT + self.vocab_size - self.num_subwords


def data_settings(encoding: Encoding, train: Forest) -> dict[str, Any]:
    """The fields of an RNNGConfig that come from its corpus."""
    return {
        "strategy": encoding.strategy.removeprefix("rnng-"),
        "num_subwords": len(encoding.subwords.pieces),
        "inner_subwords": sorted(encoding.subwords.inner_pieces),
        "unary_chain": longest_chain(train),
    }
