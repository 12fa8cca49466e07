"""The cost of each token, which is its surprisal in nats, under any causal language model.

A place is a token's index among the tokens of all sequences. A position is an index into one
flattened batch, and each position gives one row of logits.

`token_costs` reads the sequences in padded batches. `prefixes.py` has a faster way for some
models. Both end in `costs_at`, which turns logits into costs and measures such as entropy.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.devices import whole_float32
from hf_synlm.io.progress import progress
from hf_synlm.models.configs import context_size
from hf_synlm.models.measures import OF_NEXT_TOKEN
from hf_synlm.models.neural.head_slices import LOGITS_AT_ONCE, logit_slices

# This many logits fit in a processor's cache, with the few copies that a measure makes of them.
_LOGITS_IN_CACHE = 150_000


class TokenCosts(NamedTuple):
    """The scores of some sequences, with an entry in each array for each token.

    A sequence's first token is given, and costs 0.

    Attributes:
        nats: The token's cost.
        boundary_nats: Minus the log of the total probability, in the token's place, of a given set
            of tokens. With the tokens that start a word, it is the cost of a word boundary.
        measures: [tokens, measures] The measures of the distribution that predicts the token, in
            the order of `OF_NEXT_TOKEN`. Those that were not asked for mean nothing.
    """

    nats: Floats
    boundary_nats: Floats
    measures: Floats

    @classmethod
    def zeros(cls, count: int) -> "TokenCosts":
        """Return arrays of zeros for `count` tokens, to be filled by `put`."""
        return cls(np.zeros(count), np.zeros(count), np.zeros((count, len(OF_NEXT_TOKEN))))

    def measure(self, name: str) -> Floats:
        """Return each token's value of the measure with this `name`."""
        return self.measures[:, list(OF_NEXT_TOKEN).index(name)]

    def put(self, places: Ints | list[int], found: "TokenCosts") -> None:
        """Copy the scores in `found` to these `places` of each array."""
        for column, values in zip(self, found, strict=True):
            column[places] = values


class _Window(NamedTuple):
    """A run of one sequence's tokens that the model reads at once, as places among all tokens.

    Attributes:
        read: The places of the tokens that are read.
        scored: The places of the tokens that are scored. The last ones that are read predict them.
    """

    read: Ints
    scored: Ints


@torch.no_grad()
@whole_float32()
def token_costs(
    model: Any,
    sequences: Sequences,
    batch_size: int = 32,
    boundary: Bools | None = None,
    *,
    measures: Collection[str] = (),
    repeated_start: int = 0,
) -> TokenCosts:
    """Score sequences. One that is longer than the context is read in windows that overlap by half.

    Args:
        model: Any causal language model.
        sequences: Token ids. The first of each sequence is given, and not scored.
        batch_size: The most windows to read at once.
        boundary: For each token of the vocabulary, whether it counts for `boundary_nats`.
        measures: The measures of the next token that are wanted, such as `entropy`.
        repeated_start: How many of a sequence's first tokens are repeated before each later window.
            Some models predict badly without their start token.

    Returns:
        The costs, aligned with `sequences.tokens`.
    """
    model.eval()
    costs = TokenCosts.zeros(len(sequences.tokens))
    windows = list(_windows(sequences, context_size(model.config), repeated_start))
    windows.sort(key=lambda window: -len(window.read))
    vocabulary = model.config.get_text_config().vocab_size
    with progress("Tokens", sum(len(window.scored) for window in windows)) as advance:
        done = 0
        while done < len(windows):
            longest = len(windows[done].read)
            count = max(1, min(batch_size, LOGITS_AT_ONCE // (longest * vocabulary)))
            batch = windows[done : done + count]
            done += count
            inputs, rows = _batch_of(batch, sequences.tokens, model.device)
            places = np.concatenate([window.scored for window in batch])
            targets = sequences.tokens[places]
            found = pass_costs(model, inputs, rows, targets, boundary, measures=measures)
            costs.put(places, found)
            advance(len(places))
    return costs


def _batch_of(windows: list[_Window], tokens: Ints, device: Any) -> tuple[dict[str, Any], Ints]:
    """Return a forward pass's keywords, and the flat position that predicts each scored token."""
    longest = max(len(window.read) for window in windows)
    ids = np.zeros((len(windows), longest), np.int64)
    mask = np.zeros_like(ids)
    predicting = []
    for row, window in enumerate(windows):
        length = len(window.read)
        ids[row, :length] = tokens[window.read]
        mask[row, :length] = 1
        predicting.append(row * longest + np.arange(length - len(window.scored), length))
    inputs = {
        "input_ids": torch.from_numpy(ids).to(device),
        "attention_mask": torch.from_numpy(mask).to(device),
        "use_cache": False,
    }
    return inputs, np.concatenate(predicting)


def pass_costs(
    model: Any,
    inputs: dict[str, Any],
    rows: Ints,
    targets: Ints,
    boundary: Bools | None = None,
    *,
    measures: Collection[str] = (),
) -> TokenCosts:
    """Run the model once, and return the costs of some tokens, without making all logits at once.

    Args:
        model: Any causal language model.
        inputs: The keywords of its forward pass.
        rows: For each target, the position in the flattened input that predicts it.
        targets: The ids of the tokens to score.
        boundary: As for `token_costs`.
        measures: As for `token_costs`.
    """
    costs = TokenCosts.zeros(len(targets))
    for positions, logits in logit_slices(model, inputs, np.unique(rows)):
        # A slice has the logits of some of the sorted positions. These are the targets it predicts.
        here = np.flatnonzero((positions[0] <= rows) & (rows <= positions[-1]))
        rows_here = np.searchsorted(positions, rows[here])
        costs.put(here, costs_at(logits, rows_here, targets[here], boundary, measures=measures))
        del logits  # free the memory before the next slice is made
    return costs


def costs_at(
    logits: torch.Tensor,
    rows: Ints,
    targets: Ints,
    boundary: Bools | None = None,
    *,
    measures: Collection[str] = (),
) -> TokenCosts:
    """Compute the scores of some tokens from the logits that predict them.

    A token's weight is exp(logit - largest logit), and its probability is its share of the total
    weight. The weights are computed a few rows at a time, so that they stay in the processor's
    cache.

    Args:
        logits: [positions, vocabulary].
        rows: For each target, the row of the logits that predicts it.
        targets: The ids of the tokens to score.
        boundary: As for `token_costs`.
        measures: As for `token_costs`.

    Returns:
        The scores, with an entry for each target.
    """
    wide = torch.promote_types(logits.dtype, torch.float32)  # half precision would spoil the sums
    vocabulary = logits.shape[1]
    is_boundary = torch.zeros(vocabulary, dtype=wide, device=logits.device)
    if boundary is not None:
        # A model's vocabulary may be larger or smaller than its tokenizer's.
        is_boundary[: len(boundary)] = torch.from_numpy(boundary[:vocabulary])
    sums, measured = [], []
    rows_at_once = max(1, _LOGITS_IN_CACHE // vocabulary) if logits.is_cpu else len(logits)
    for block in logits.split(rows_at_once):
        largest = block.amax(1).to(wide)
        weights = (block - largest[:, None]).exp_()
        total = weights.sum(1)
        boundary_total = total if boundary is None else (weights * is_boundary).sum(1)
        sums.append(torch.stack([largest, total, boundary_total]))
        measured.append(_measures_of(weights, total, measures))
    largest, total, boundary_total = torch.cat(sums, 1).cpu().double().numpy()[:, rows]
    places = torch.from_numpy(np.stack([rows, targets])).long().to(logits.device)
    chosen = logits[places[0], places[1]].cpu().double().numpy()
    # The floor under `boundary_total` keeps its cost finite if all its weights have underflowed.
    return TokenCosts(
        nats=largest - chosen + np.log(total),
        boundary_nats=np.log(total / np.maximum(boundary_total, torch.finfo(wide).tiny)),
        measures=torch.cat(measured).cpu().double().numpy()[rows],
    )


def _measures_of(
    weights: torch.Tensor, total: torch.Tensor, names: Collection[str]
) -> torch.Tensor:
    """Return [rows, measures] for [rows, vocabulary] `weights`, with NaN for those not named."""
    values = weights.new_full((len(weights), len(OF_NEXT_TOKEN)), torch.nan)
    if names:
        probabilities = weights / total[:, None]
        for column, (name, measure) in enumerate(OF_NEXT_TOKEN.items()):
            if name in names:
                values[:, column] = measure(probabilities, torch)
    return values


def _windows(sequences: Sequences, size: int | None, repeated_start: int) -> Iterator[_Window]:
    """Cut sequences into windows of at most `size` tokens, so that each token is scored once.

    In each window after a sequence's first, half of the tokens are only context.
    """
    for first, end in pairwise(sequences.offsets.tolist()):
        if size is None or end - first - 1 <= size:  # the last token is scored, but not read
            if end - first > 1:
                yield _Window(np.arange(first, end - 1), np.arange(first + 1, end))
            continue
        yield _Window(first + np.arange(size), first + 1 + np.arange(size))
        # A later window has `context` tokens whose predictions are not used: the repeated start,
        # and then the tokens that came last. Each of its other tokens predicts a new one.
        context = size // 2
        repeated = first + np.arange(min(repeated_start, context))
        recent = context - len(repeated)
        for first_scored in range(first + 1 + size, end, size - context):
            scored = np.arange(first_scored, min(end, first_scored + size - context))
            read = np.arange(first_scored - 1 - recent, scored[-1])
            yield _Window(np.concatenate([repeated, read]), scored)
