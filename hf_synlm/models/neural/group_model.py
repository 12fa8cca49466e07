"""Neural models that were trained as a group, and are scored as one."""

from collections.abc import Sequence

import numpy as np
import torch

from hf_synlm.arrays import Floats, Ints, Sequences, runs_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.batches import blocks
from hf_synlm.models.encoded import EncodedModel
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.costs import token_costs
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import Words
from hf_synlm.search.stepper import Stepper
from hf_synlm.training.group import Group

_TOKENS_AT_ONCE = 4_096


class GroupModel(EncodedModel):
    """`block_size` is that of its training, or None if it learnt from whole sentences."""

    def __init__(
        self, name: str, group: Group, encoding: Encoding, block_size: int | None = None
    ) -> None:
        super().__init__(name, encoding)
        self.group, self.block_size = group, block_size
        self.is_parser, self.unary_chain = (
            group.architecture.searches,
            getattr(group.config, "unary_chain", None),
        )

    def member(self, index: int) -> "GroupModel":
        return GroupModel(self.name, self.group.alone(index), self.encoding, self.block_size)

    def stepper(self) -> Stepper:
        return self.group.architecture.stepper(
            self.group.model, None if self.group.stock else self.group.weights
        )

    def given_scores(
        self, words: Sequence[Words], stories: Ints | None, method: Method
    ) -> list[Scores]:
        sequences = [self.encoding.encode(member.forest) for member in words]
        nats = (
            self._stream_nats(sequences)
            if method.in_blocks and self.block_size
            else self._sentence_nats(sequences)
        )
        return [self.scores_of(*member) for member in zip(words, sequences, nats, strict=True)]

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        return {"nats": self._sentence_nats([sequences])[0]}

    @torch.no_grad()
    def _stream_nats(self, sentences: Sequence[Sequences]) -> Floats:
        """[members, positions]: each token and each end, in blocks that cross sentences."""
        size = self.block_size or 0
        inputs, targets = map(
            np.stack, zip(*(blocks(member, size) for member in sentences), strict=True)
        )
        step = max(1, _TOKENS_AT_ONCE // size)
        parts = [
            self.group.block_nats(
                inputs[:, start : start + step], targets[:, start : start + step], Dropout(False)
            )
            for start in range(0, inputs.shape[1], step)
        ]
        return torch.cat(parts, 1).cpu().double().numpy()[:, targets[0] >= 0]

    @torch.no_grad()
    def _sentence_nats(self, sentences: Sequence[Sequences]) -> Floats:
        """[members, positions]: each token and each end, with every sentence read alone."""
        group = self.group
        if not group.architecture.whole_sentences:
            framed = [member.ended_by(END).started_by(END) for member in sentences]
            costs = (
                token_costs(group.member(index).to(group.device), ids).nats
                for index, ids in enumerate(framed)
            )
            return np.stack(
                [np.delete(nats, ids.offsets[:-1]) for nats, ids in zip(costs, framed, strict=True)]
            )
        batches = runs_of(sentences[0].offsets[1:] // _TOKENS_AT_ONCE)
        parts = [
            group.sentence_nats([member.take(rows) for member in sentences], Dropout(False))
            for rows in batches
        ]
        return torch.cat(parts, 1).cpu().double().numpy()
