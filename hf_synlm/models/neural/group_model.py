"""Neural models that were trained as a group, and are scored as one.

This is how a study scores its models straight after training. A model that was saved is scored by
`language_model.CheckpointModel`. Both are an `EncodedModel`, which describes the methods.
"""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.models.configs import context_size
from hf_synlm.models.encoded import EncodedModel
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.costs import token_costs
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import Words
from hf_synlm.search.stepper import Stepper
from hf_synlm.training.group import Group


class GroupModel(EncodedModel):
    """A group of neural models in a study, with one member for each language.

    Args:
        name: What messages and tables call the models.
        group: Their weights.
        encoding: What turns words and trees into their ids.
        block_size: The tokens in a training block, or None if they learnt from whole sentences.

    Attributes:
        is_parser: Whether they are RNNGs or Transformer Grammars, which search for a text's trees.
        unary_chain: The most nested nodes over the same words in a search, or None for the default.
    """

    def __init__(
        self, name: str, group: Group, encoding: Encoding, block_size: int | None = None
    ) -> None:
        super().__init__(name, encoding)
        self.group = group
        self.block_size = block_size
        self.is_parser = group.architecture.searches
        self.unary_chain = getattr(group.config, "unary_chain", None)

    def member(self, index: int) -> "GroupModel":
        return GroupModel(self.name, self.group.alone(index), self.encoding, self.block_size)

    def stepper(self) -> Stepper:
        # `stock` means that the group is one ordinary Hugging Face model, with its own weights.
        weights = None if self.group.stock else self.group.weights
        return self.group.architecture.stepper(self.group.model, weights)

    def given_scores(
        self, words: Sequence[Words], stories: Ints | None, method: Method
    ) -> list[Scores]:
        """Score each member's words, in training blocks if `method` asks. Stories are ignored."""
        sequences = [self.encoding.encode(of_member.forest) for of_member in words]
        if method.in_blocks and self.block_size:
            nats = self.group.scored_nats(sequences, self.block_size)
        else:
            nats = self._sentence_nats(sequences)
        return [self.scores_of(*parts) for parts in zip(words, sequences, nats, strict=True)]

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        """Score sequences of ids with a group of one, such as `member` returns."""
        [nats] = self._sentence_nats([sequences])
        return {"nats": nats}

    def _sentence_nats(self, sentences: Sequence[Sequences]) -> Floats:
        """Return [members, tokens and ends]: the costs with every sentence read alone."""
        group, context = self.group, context_size(self.group.config)
        # The members' sentences differ only in order, so the first member's lengths stand for all.
        if context is None or sentences[0].lengths.max() < context:
            return group.scored_nats(sentences)
        # Like a saved model, this one reads a sentence that is too long in overlapping windows.
        costs = []
        for index, of_member in enumerate(sentences):
            framed = of_member.ended_by(END).started_by(END)  # END also opens a sentence
            nats = token_costs(group.member(index).to(group.device), framed).nats
            costs.append(np.delete(nats, framed.offsets[:-1]))  # the opening END has no cost
        return np.stack(costs)
