"""The config of a recurrent neural network grammar (RNNG), with its words and its actions."""

from typing import Any

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.errors import InputError
from hf_synlm.models.base import SynlmConfig
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import longest_chain

# These are the columns of the layer that predicts the action. SHIFT generates a subword, and FINISH
# ends a left-corner derivation. An NT opens a node, and each label has its own, from FIRST_NT on.
# The last column is REDUCE, which closes a node.
SHIFT, FINISH, FIRST_NT = 0, 1, 2


class RNNGConfig(SynlmConfig):
    """The config of an RNNG.

    The defaults are those of Kuribayashi et al. (2024). Their simple RNNG has `cell="tanh"` and
    `hidden_size=64`. The vocabulary lists the subwords, then for each label the action NT that
    opens such a node, and then REDUCE, which closes one.

    Attributes:
        strategy: The order of the actions: `td` for top-down, or `lc` for left-corner.
        cell: `lstm`, or `tanh` for simple recurrent cells.
        hidden_size: The size of the embeddings, of the stack's items and of each layer.
        num_hidden_layers: The number of layers that read the stack.
        dropout: The dropout rate.
        num_subwords: The number of subwords, including the special tokens.
        inner_subwords: The ids of the subwords that do not end a word. None means no ids.
        unary_chain: The most nodes over one span in the training trees, which limits the search.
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
        """The number of actions to choose from: SHIFT, FINISH, the NTs and REDUCE."""
        return FIRST_NT + self.vocab_size - self.num_subwords


def data_settings(encoding: Encoding, train: Forest) -> dict[str, Any]:
    """Return the config fields that follow from the `encoding` and the trees in `train`."""
    return {
        "strategy": encoding.strategy.removeprefix("rnng-"),
        "num_subwords": len(encoding.subwords.pieces),
        "inner_subwords": sorted(encoding.subwords.inner_pieces),
        "unary_chain": longest_chain(train),
    }
