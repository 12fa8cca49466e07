"""The cost of each token, where sequences that share a beginning share its computation.

Their trie goes through the model as one row with no padding, in which each token attends to its ancestors.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from hf_synlm.arrays import Bools, Sequences, select_rows
from hf_synlm.devices import whole_float32
from hf_synlm.io.progress import progress
from hf_synlm.models.configs import context_size
from hf_synlm.models.forward import CACHE_NAME
from hf_synlm.models.neural.costs import TokenCosts, pass_costs, token_costs

# These take any attention mask and positions. Others may have distance biases or a recurrent state.
PACKABLE = ("gpt2", "gpt_neox", "llama", "mistral", "olmo2", "opt", "qwen2", "qwen3")
_NODES_PER_SENTENCE = 16
# Attention is quadratic in a row's length, and most of a long row is masked.
_LONGEST_ROW = 1_024


@dataclass
class _Pack:
    """Nodes in preorder; `ends` closes each one's subtree. Node `predictors[i]` predicts the token at `places[i]`."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    predictors: list[int] = field(default_factory=list)
    places: list[int] = field(default_factory=list)


def packable_length(model: Any) -> int:
    """Return the longest sequence that can share a row under this `model`, or 0 if none can."""
    config = model.config
    # A user's subclass has the same model type, but its forward pass may ignore the mask.
    is_stock = type(model).__module__.startswith("transformers.")
    if not is_stock or config.model_type not in PACKABLE:
        return 0
    bounds = (context_size(config), getattr(config, "sliding_window", None), 1 << 30)
    return min(filter(None, bounds))


def shared_costs(
    model: Any,
    sequences: Sequences,
    batch_size: int = 32,
    boundary: Bools | None = None,
    *,
    entropies: bool = False,
    repeated_start: int = 0,
) -> TokenCosts:
    """Return what `token_costs` gives for the same arguments, up to rounding."""
    costs = TokenCosts.zeros(len(sequences.tokens))
    fits = sequences.lengths <= min(packable_length(model), _LONGEST_ROW)
    in_windows = partial(token_costs, repeated_start=repeated_start)
    ways: list[tuple[Bools, Callable[..., TokenCosts]]] = [
        (fits, packed_costs),
        (~fits, in_windows),
    ]
    for is_chosen, score in ways:
        rows = np.flatnonzero(is_chosen)
        places, _ = select_rows(sequences.offsets, rows)
        found = score(model, sequences.take(rows), batch_size, boundary, entropies=entropies)
        costs.put(places, found)
    return costs


@torch.no_grad()
@whole_float32()
def packed_costs(
    model: Any,
    sequences: Sequences,
    batch_size: int,
    boundary: Bools | None = None,
    *,
    cache: Any = None,
    entropies: bool = False,
) -> TokenCosts:
    """Every sequence follows the text whose keys and values are in `cache`."""
    model.eval()
    costs = TokenCosts.zeros(len(sequences.tokens))
    with progress("Tokens", len(sequences.tokens) - len(sequences)) as advance:
        for pack in _packs(sequences, min(batch_size * _NODES_PER_SENTENCE, _LONGEST_ROW)):
            rows, targets = np.array(pack.predictors), sequences.tokens[pack.places]
            inputs = _inputs_of(model, pack, cache)
            found = pass_costs(model, inputs, rows, targets, boundary, entropies=entropies)
            costs.put(pack.places, found)
            advance(len(pack.places))
    return costs


def _inputs_of(model: Any, pack: _Pack, cache: Any) -> dict[str, Any]:
    cached = 0 if cache is None else cache.get_seq_length()
    tokens, depths, ends = torch.tensor([pack.tokens, pack.depths, pack.ends], device=model.device)
    nodes = torch.arange(len(tokens), device=model.device)
    sees = torch.nn.functional.pad(
        (nodes <= nodes[:, None]) & (nodes[:, None] < ends), (cached, 0), value=True
    )
    inputs = {
        "input_ids": tokens[None],
        "attention_mask": torch.where(sees, 0, -torch.inf).to(model.dtype)[None, None],
        "position_ids": cached + depths[None],
    }
    # The model would extend the cache in place.
    return inputs | ({"use_cache": False} if cache is None else {CACHE_NAME: copy.deepcopy(cache)})


def _packs(sequences: Sequences, size: int) -> Iterator[_Pack]:
    """A last token predicts nothing, and needs no node."""
    pack = _Pack()
    path: list[int] = []
    for read, first in sorted(zip(_inputs(sequences), sequences.offsets.tolist(), strict=False)):
        shared = next(
            (
                depth
                for depth, (node, token) in enumerate(zip(path, read, strict=False))
                if pack.tokens[node] != token
            ),
            min(len(path), len(read)),
        )
        if pack.tokens and shared < len(read) and len(pack.tokens) + len(read) - shared > size:
            yield pack
            pack, shared = _Pack(), 0
        path[shared:] = range(len(pack.tokens), len(pack.tokens) + len(read) - shared)
        pack.tokens += read[shared:]
        pack.depths += range(shared, len(read))
        pack.ends += [0] * (len(read) - shared)
        for node in path:
            pack.ends[node] = len(pack.tokens)
        pack.predictors += path
        pack.places += range(first + 1, first + 1 + len(read))
    if pack.tokens:
        yield pack


def _inputs(sequences: Sequences) -> Iterator[list[int]]:
    return (tokens[:-1].tolist() for tokens in sequences)
