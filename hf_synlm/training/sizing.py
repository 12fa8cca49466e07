"""Widening or narrowing a model until it has a given number of parameters.

A study's setting `parameters` asks for this, so that it can compare models of equal size.
"""

import bisect
from functools import cache
from typing import Any

import torch

from hf_synlm.data.encoding import Encoding
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.trees.forest import Forest

# What configs call their widths. The search varies the first of these that a config has, and the
# others keep their ratio to it.
_WIDTHS = (
    "hidden_size",
    "d_model",
    "n_embd",
    "embedding_size",
    "ffn_dim",
    "n_inner",
    "intermediate_size",
    "head_dim",
)
_WIDEST = 16_384
_CLOSE = 0.1  # a count that misses by more than this share gets a note


def parameter_count(model: Any) -> int:
    """Return the number of a model's parameters. Tied weights count once."""
    return sum(parameter.numel() for parameter in model.parameters())


def sized_fields(
    architecture: Neural, fields: Fields, encoding: Encoding, train: Forest, wanted: int, name: str
) -> Fields:
    """Find the width at which a model comes nearest to a number of parameters, by bisection.

    The depth stays as it is, and so do the ratios between the model's widths.

    Args:
        architecture: The model's family.
        fields: The fields of its config.
        encoding: Its tokens, whose number decides the size of the embeddings.
        train: The training trees, which building a model needs.
        wanted: The number of parameters.
        name: The model's name, for messages.

    Returns:
        The fields, with the new widths.

    Raises:
        InputError: If the config has no field that is known to be a width.
    """
    config = architecture.config(fields)
    values = vars(config)
    widths = {field: values[field] for field in _WIDTHS if isinstance(values.get(field), int)}
    if not widths:
        raise InputError(
            f"{name} cannot be sized: its config has none of the fields {', '.join(_WIDTHS)}"
        )
    first_width = next(iter(widths.values()))
    heads = getattr(config, "num_attention_heads", 0)
    step = 2 * heads if heads else 1  # the width must divide into heads of an even width

    def fields_at(width: int) -> Fields:
        scaled = {
            field: max(1, round(value * width / first_width)) for field, value in widths.items()
        }
        if "head_dim" in scaled:  # rotary position embeddings turn a head's units in pairs
            scaled["head_dim"] += scaled["head_dim"] % 2
        return fields | scaled

    @cache
    def count(width: int) -> int:
        # On the device "meta" the weights take no memory. `fork_rng` restores the CPU's random
        # generator, so that the search does not change the model's initial weights.
        with torch.device("meta"), torch.random.fork_rng([]):
            return parameter_count(architecture.build(fields_at(width), encoding, train))

    choices = range(step, _WIDEST, step)
    place = bisect.bisect_left(choices, wanted, key=count)
    neighbours = choices[max(place - 1, 0) : place + 1]
    best = min(neighbours, key=lambda width: abs(count(width) - wanted))
    if abs(count(best) / wanted - 1) > _CLOSE:
        note(f"{name} comes no nearer to {wanted:,} parameters than {count(best):,}")
    return fields_at(best)
