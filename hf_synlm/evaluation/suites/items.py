"""A suite and its items, whatever kind of file they came from.

The terms are SyntaxGym's. An item has a sentence in each condition, and a sentence is cut into
numbered regions. A prediction says how some regions' surprisals should compare. A minimal pair is
an item with two conditions of one region each.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError

# JSON can spell half of a surrogate pair, which is no character.
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# How the surprisals of a region's tokens make the region's value.
METRICS: dict[str, Callable[[Floats], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "range": np.ptp,
    "min": np.min,
    "max": np.max,
}


class Item(NamedTuple):
    """One item of a suite, which has a sentence in each condition.

    Attributes:
        name: Its number or id in the file.
        conditions: The text of each region, by condition and then by the region's number, in order.
    """

    name: str
    conditions: dict[str, dict[int, str]]


@dataclass(frozen=True)
class Suite:
    """Some items, and the predictions that should hold of each.

    Attributes:
        name: The name that results show.
        items: The items.
        predictions: The predictions. The suite's accuracy is that of the first.
        region_names: The name of each region that has one, by its number.
        is_pairs: Whether these are minimal pairs. They may differ in their first token, so the
            model always reads a start token before it.
        metric: The key of `METRICS` by which a region's tokens make its value.
    """

    name: str
    items: list[Item]
    predictions: list[Formula]
    region_names: dict[int, str]
    is_pairs: bool = False
    metric: str = "sum"

    @property
    def is_normalised(self) -> bool:
        """Whether these are minimal pairs that are compared by bits per token."""
        return self.is_pairs and self.metric == "mean"


def checked_regions(name: str, regions: dict[int, str]) -> dict[int, str]:
    """Return a sentence's regions, stripped and in order. Messages call the sentence `name`."""
    words = sum(len(text.split()) for text in regions.values())
    if not words:
        raise InputError(f"{name} is empty")
    if words > limits.SENTENCE_WORDS:
        raise InputError(f"{name} is past the limit of {limits.SENTENCE_WORDS:,} words")
    if any(map(_SURROGATE.search, regions.values())):
        raise InputError(f"{name} has half of an escaped character")
    return {number: regions[number].strip() for number in sorted(regions)}
