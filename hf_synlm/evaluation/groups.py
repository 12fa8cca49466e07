"""The cost of known sequences under trained neural models, a group at a time."""

from collections.abc import Sequence

import numpy as np
import torch

from hf_synlm.arrays import Floats, Sequences, runs_of
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.batches import blocks
from hf_synlm.models.neural.costs import token_costs
from hf_synlm.training.group import Group

_TOKENS_AT_ONCE = 4_096


@torch.no_grad()
def stream_nats(group: Group, sentences: Sequence[Sequences], block_size: int) -> Floats:
    """[members, positions]: each token and each end, in blocks that cross sentences."""
    inputs, targets = map(np.stack, zip(*(blocks(own, block_size) for own in sentences), strict=True))
    step = max(1, _TOKENS_AT_ONCE // block_size)
    parts = [
        group.block_nats(inputs[:, start : start + step], targets[:, start : start + step], Dropout(False))
        for start in range(0, inputs.shape[1], step)
    ]
    return torch.cat(parts, 1).cpu().double().numpy()[:, targets[0] >= 0]


@torch.no_grad()
def token_nats(group: Group, sentences: Sequence[Sequences]) -> Floats:
    """[members, positions]: each token and each end, with every sentence read alone."""
    if not group.architecture.whole_sentences:
        framed = [own.ended_by(END).started_by(END) for own in sentences]
        costs = (token_costs(group.member(index).to(group.device), own).nats for index, own in enumerate(framed))
        return np.stack([np.delete(nats, own.offsets[:-1]) for nats, own in zip(costs, framed, strict=True)])
    batches = runs_of(sentences[0].offsets[1:] // _TOKENS_AT_ONCE)
    parts = [group.sentence_nats([own.take(rows) for own in sentences], Dropout(False)) for rows in batches]
    return torch.cat(parts, 1).cpu().double().numpy()


def derivation_nats(group: Group, derivations: Sequence[Sequences]) -> Floats:
    """[members, sentences]: the cost of each sequence with its end."""
    return np.add.reduceat(token_nats(group, derivations), derivations[0].ended_by(END).offsets[:-1], axis=1)
