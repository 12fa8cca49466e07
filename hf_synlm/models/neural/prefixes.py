"""The surprisal of each token, computed so that sequences share the work on a common prefix.

The sequences are merged into a trie. It goes through the model as one row without padding, in which
each token attends only to its ancestors and has its depth as its position.
"""

import copy
from collections.abc import Callable, Collection, Iterator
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

# These model types accept any attention mask and any positions. Others may have a bias for
# distance, or a recurrent state.
PACKABLE = ("gpt2", "gpt_neox", "llama", "mistral", "olmo2", "opt", "qwen2", "qwen3")
# `batch_size` counts sentences, each of which is taken to add this many nodes to the trie.
_NODES_PER_SENTENCE = 16
# Attention is quadratic in a row's length, and most of a long row is masked.
_LONGEST_ROW = 1_024
_NO_LIMIT = 2**30


@dataclass
class _Pack:
    """One trie, which the model reads as one row. Its nodes are in preorder.

    Attributes:
        tokens: Each node's token.
        depths: Each node's depth, which is its position in its sequences.
        ends: For each node, the number of the first node after its subtree.
        predictors: For each token that is scored, the node that predicts it.
        places: For each token that is scored, its place among all the sequences' tokens.
    """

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
    bounds = (context_size(config), getattr(config, "sliding_window", None))
    return min((bound for bound in bounds if bound), default=_NO_LIMIT)


def shared_costs(
    model: Any,
    sequences: Sequences,
    batch_size: int = 32,
    boundary: Bools | None = None,
    *,
    measures: Collection[str] = (),
    repeated_start: int = 0,
) -> TokenCosts:
    """Compute what `token_costs` does, up to rounding, sharing prefixes where that is possible.

    Args:
        model: Any causal language model.
        sequences: Token ids. The first of each sequence is given, and not scored.
        batch_size: Roughly how many sequences are read at once.
        boundary: [vocabulary] The tokens whose total probability gives the costs' `boundary_nats`.
        measures: The measures of the next token that are wanted, such as `entropy`.
        repeated_start: A sequence that exceeds the context is read in windows. This many of its
            first tokens are repeated before each later window.

    Returns:
        The costs, aligned with `sequences.tokens`.
    """
    costs = TokenCosts.zeros(len(sequences.tokens))
    fits = sequences.lengths <= min(packable_length(model), _LONGEST_ROW)
    # The others are read without sharing, and in several windows if the model needs that.
    in_windows = partial(token_costs, repeated_start=repeated_start)
    ways: list[tuple[Bools, Callable[..., TokenCosts]]] = [
        (fits, packed_costs),
        (~fits, in_windows),
    ]
    for is_chosen, score in ways:
        rows = np.flatnonzero(is_chosen)
        places, _ = select_rows(sequences.offsets, rows)
        found = score(model, sequences.take(rows), batch_size, boundary, measures=measures)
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
    measures: Collection[str] = (),
) -> TokenCosts:
    """Score sequences by merging them into tries.

    Args:
        model: A model whose `packable_length` is enough for every sequence.
        sequences: Token ids. The first of each sequence is given, and not scored.
        batch_size: Roughly how many sequences go into one trie.
        boundary: As for `shared_costs`.
        cache: The keys and values of a prompt that every sequence follows, or None.
        measures: As for `shared_costs`.

    Returns:
        The costs, aligned with `sequences.tokens`.
    """
    model.eval()
    costs = TokenCosts.zeros(len(sequences.tokens))
    with progress("Tokens", len(sequences.tokens) - len(sequences)) as advance:
        for pack in _packs(sequences, min(batch_size * _NODES_PER_SENTENCE, _LONGEST_ROW)):
            nodes, targets = np.array(pack.predictors), sequences.tokens[pack.places]
            inputs = _inputs_of(model, pack, cache)
            found = pass_costs(model, inputs, nodes, targets, boundary, measures=measures)
            costs.put(pack.places, found)
            advance(len(pack.places))
    return costs


def _inputs_of(model: Any, pack: _Pack, cache: Any) -> dict[str, Any]:
    """Return the keywords of the forward pass that reads one trie."""
    cached = 0 if cache is None else cache.get_seq_length()
    tokens, depths, ends = torch.tensor([pack.tokens, pack.depths, pack.ends], device=model.device)
    nodes = torch.arange(len(tokens), device=model.device)
    # Entry [i, j] is true if node i lies in the subtree of node j.
    is_ancestor = (nodes <= nodes[:, None]) & (nodes[:, None] < ends)
    sees = torch.nn.functional.pad(is_ancestor, (cached, 0), value=True)
    # The mask is added to the attention's scores. Its shape is [1, 1, nodes, cached + nodes].
    inputs = {
        "input_ids": tokens[None],
        "attention_mask": torch.where(sees, 0, -torch.inf).to(model.dtype)[None, None],
        "position_ids": cached + depths[None],
    }
    if cache is None:
        return inputs | {"use_cache": False}
    # The model would extend the cache in place, so it gets a copy.
    return inputs | {CACHE_NAME: copy.deepcopy(cache)}


def _packs(sequences: Sequences, size: int) -> Iterator[_Pack]:
    """Merge the sequences into tries of about `size` nodes each.

    The sequences are sorted, so each shares the most with the one before it, whose nodes are in
    `path`.
    """
    pack = _Pack()
    path: list[int] = []
    firsts = sequences.offsets[:-1].tolist()
    # `read` is a sequence's input tokens, and `first` its place among all the sequences' tokens.
    for read, first in sorted(zip(_inputs(sequences), firsts, strict=True)):
        shared = 0
        for node, token in zip(path, read, strict=False):
            if pack.tokens[node] != token:
                break
            shared += 1
        added = len(read) - shared
        if pack.tokens and added > 0 and len(pack.tokens) + added > size:
            yield pack
            pack, shared = _Pack(), 0
        new_tokens = read[shared:]
        new_nodes = range(len(pack.tokens), len(pack.tokens) + len(new_tokens))
        path[shared:] = new_nodes
        pack.tokens += new_tokens
        pack.depths += range(shared, len(read))
        pack.ends += [0] * len(new_tokens)
        for node in path:  # each one's subtree now reaches to the last node
            pack.ends[node] = len(pack.tokens)
        pack.predictors += path
        pack.places += range(first + 1, first + 1 + len(read))  # a node predicts the next token
    if pack.tokens:
        yield pack


def _inputs(sequences: Sequences) -> Iterator[list[int]]:
    """Yield each sequence without its last token, which predicts nothing and needs no node."""
    return (tokens[:-1].tolist() for tokens in sequences)
