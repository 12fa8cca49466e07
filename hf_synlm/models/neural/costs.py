"""The cost of each token under any causal language model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.devices import whole_float32
from hf_synlm.io.progress import progress
from hf_synlm.models.configs import context_size

_LOGITS_AT_ONCE = 50_000_000
_LOGITS_IN_CACHE = 500_000


class TokenCosts(NamedTuple):
    """Aligned with the scored sequences' tokens; a sequence's first token is given, and costs 0.

    `boundary_nats` is the cost, at the same place, of any token of a given set. The entropies, Shannon's and Rényi's
    with α = ½, are those of the distribution that predicts the token, in bits. They are NaN unless asked for.
    """

    nats: Floats
    boundary_nats: Floats
    entropy: Floats
    renyi_entropy: Floats

    @classmethod
    def zeros(cls, count: int) -> "TokenCosts":
        return cls(*np.zeros((len(cls._fields), count)))

    def put(self, places: Ints | list[int], found: "TokenCosts") -> None:
        for column, values in zip(self, found, strict=True):
            column[places] = values


@torch.no_grad()
@whole_float32()
def token_costs(
    model: Any,
    sequences: Sequences,
    batch_size: int = 32,
    boundary: Bools | None = None,
    *,
    entropies: bool = False,
) -> TokenCosts:
    """A sequence longer than the model's context is read in windows that overlap by half."""
    model.eval()
    costs = TokenCosts.zeros(len(sequences.tokens))
    windows = sorted(
        _windows(sequences, context_size(model.config)), key=lambda window: window[0] - window[2]
    )
    vocabulary = model.config.get_text_config().vocab_size
    with progress("Tokens", sum(stop - scored for _, scored, stop in windows)) as advance:
        while windows:
            longest = windows[0][2] - windows[0][0] - 1
            count = max(1, min(batch_size, _LOGITS_AT_ONCE // (longest * vocabulary)))
            batch, windows = np.array(windows[:count]), windows[count:]
            positions = batch[:, :1] + np.arange(longest)
            real = positions < batch[:, 2:] - 1
            inputs = torch.from_numpy(
                np.where(real, sequences.tokens[np.where(real, positions, 0)], 0)
            ).long()
            mask = torch.from_numpy(real).long().to(model.device)
            logits = model(
                input_ids=inputs.to(model.device), attention_mask=mask, use_cache=False
            ).logits
            scored = real & (positions + 1 >= batch[:, 1:2])
            places = positions[scored] + 1
            rows, targets = np.flatnonzero(scored), sequences.tokens[places]
            costs.put(
                places, costs_at(logits.flatten(0, 1), rows, targets, boundary, entropies=entropies)
            )
            advance(len(places))
    return costs


def costs_at(
    logits: torch.Tensor,
    rows: Ints,
    targets: Ints,
    boundary: Bools | None = None,
    *,
    entropies: bool = False,
) -> TokenCosts:
    """The costs of the `targets`, each under its row of [positions, vocabulary] logits.

    A token's probability is its weight, exp(logit - largest logit), over the total weight. All else follows from sums
    of weights, which are taken a few rows at a time so that they stay in the cache.
    """
    wide, vocabulary = torch.promote_types(logits.dtype, torch.float32), logits.shape[1]
    is_boundary = torch.zeros(vocabulary, dtype=wide, device=logits.device)
    if boundary is not None:
        is_boundary[: len(boundary)] = torch.from_numpy(boundary[:vocabulary])
    sums = []
    for block in logits.split(
        max(1, _LOGITS_IN_CACHE // vocabulary) if logits.is_cpu else len(logits)
    ):
        largest = block.amax(1).to(wide)
        log_weights = block - largest[:, None]
        weights = log_weights.exp() if entropies else log_weights.exp_()
        total = weights.sum(1)
        boundary_total = total if boundary is None else (weights * is_boundary).sum(1)
        weighted_logs = square_roots = torch.full_like(total, torch.nan)
        if entropies:
            weighted_logs = log_weights.mul_(weights).nansum(
                1
            )  # an impossible token gives 0 times -inf
            square_roots = weights.sqrt_().sum(1)
        sums.append(torch.stack([largest, total, boundary_total, weighted_logs, square_roots]))
    largest, total, boundary_total, weighted_logs, square_roots = (
        torch.cat(sums, 1).cpu().double().numpy()[:, rows]
    )
    places = torch.from_numpy(np.stack([rows, targets])).long().to(logits.device)
    chosen = logits[places[0], places[1]].cpu().double().numpy()
    return TokenCosts(
        nats=largest - chosen + np.log(total),
        boundary_nats=np.log(total / np.maximum(boundary_total, torch.finfo(wide).tiny)),
        entropy=(np.log(total) - weighted_logs / total) / np.log(2),
        renyi_entropy=2 * np.log2(square_roots) - np.log2(total),
    )


def _windows(sequences: Sequences, size: int | None) -> Iterator[tuple[int, int, int]]:
    """The first position read, the first scored, and the end of each window."""
    for first, end in zip(
        sequences.offsets[:-1].tolist(), sequences.offsets[1:].tolist(), strict=True
    ):
        start, scored = first, first + 1
        while scored < end:
            stop = end if size is None else min(end, start + size + 1)
            yield start, scored, stop
            start, scored = stop - 1 - (size or 0) // 2, stop
