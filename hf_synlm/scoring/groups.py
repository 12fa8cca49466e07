"""Perplexities of trained neural models, a group at a time."""

from collections.abc import Sequence

import numpy as np
import torch

from hf_synlm.arrays import Floats, Sequences, runs_of
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.rnng.configuration import RNNGConfig
from hf_synlm.models.rnng.derivations import bracket_f1
from hf_synlm.models.rnng.search import Parse, search
from hf_synlm.scoring.measurement import Measurement, perplexity
from hf_synlm.search.beam import Beam
from hf_synlm.training.batches import blocks
from hf_synlm.training.group import Group
from hf_synlm.trees.forest import Forest

_TOKENS_AT_ONCE = 4_096
# The beam and the gold tree are scored by different kernels, whose float32 sums differ by less than this.
_ROUNDING_NATS = 1e-3


@torch.no_grad()
def block_measurements(group: Group, tests: Sequence[Sequences], block_size: int) -> list[Measurement]:
    """Per token, ends included, in blocks that cross sentences."""
    inputs, targets = map(np.stack, zip(*(blocks(test, block_size) for test in tests), strict=True))
    step = max(1, _TOKENS_AT_ONCE // block_size)
    nats = sum(
        group.block_nats(inputs[:, start : start + step], targets[:, start : start + step], Dropout(False))
        .double()
        .sum((1, 2))
        for start in range(0, inputs.shape[1], step)
    )
    tokens = int((targets[0] >= 0).sum())
    return [Measurement(perplexity(total, tokens), total) for total in torch.as_tensor(nats).tolist()]


@torch.no_grad()
def derivation_nats(group: Group, derivations: Sequence[Sequences]) -> Floats:
    """An RNNG's cost of each of [members, trees]."""
    started = [own.started_by(END) for own in derivations]
    parts = []
    for rows in runs_of(started[0].offsets[1:] // _TOKENS_AT_ONCE):
        batch = [own.take(rows) for own in started]
        nats = group.tree_nats(np.stack([own.tokens for own in batch]), Dropout(False)).double().cpu().numpy()
        parts.append(np.add.reduceat(nats, batch[0].offsets[:-1], axis=1))
    return np.concatenate(parts, axis=1)


def joint_units(config: RNNGConfig, derivations: Sequences) -> int:
    """The paper counts each action, with a SHIFT for each subword and a left-corner FINISH, and each subword."""
    subwords = int((derivations.tokens < config.num_subwords).sum())
    return len(derivations.tokens) + subwords + (len(derivations) if config.strategy == "lc" else 0)


def joint_measurements(group: Group, derivations: Sequence[Sequences]) -> list[Measurement]:
    units = joint_units(group.config, derivations[0])
    return [
        Measurement(perplexity(total, units), total) for total in derivation_nats(group, derivations).sum(1).tolist()
    ]


def parse_words(group: Group, encoding: Encoding, forests: Sequence[Forest], beam: Beam) -> list[list[Parse]]:
    """Search that sees each forest's words and nothing of its trees."""
    return search(group.config, group.weights, [Encoding(encoding.subwords).encode(forest) for forest in forests], beam)


def beam_measurements(group: Group, encoding: Encoding, tests: Sequence[Forest], beam: Beam) -> list[Measurement]:
    """Per word, from the prefix probability of the last word, with bracket F1 and search error in percent."""
    gold = [encoding.encode(test) for test in tests]
    measurements = []
    for test, own_gold, gold_nats, parses in zip(
        tests, gold, derivation_nats(group, gold), parse_words(group, encoding, tests, beam), strict=True
    ):
        before_end, total = -np.array([parse.log_prefixes[-2:] for parse in parses]).T
        extras = {
            "bracket_f1": bracket_f1(encoding, own_gold, (parse.best for parse in parses)),
            "search_error": 100 * float(np.mean(~(total <= gold_nats + _ROUNDING_NATS))),
        }
        words = len(test.sentences.tokens)
        measurements.append(Measurement(perplexity(before_end.sum(), words), float(total.sum()), len(test), extras))
    return measurements
