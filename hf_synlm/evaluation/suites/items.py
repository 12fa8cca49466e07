"""A suite and its items, whatever kind of file they came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError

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
    """The text of each region, by condition and then by the region's number, in order."""

    name: str
    conditions: dict[str, dict[int, str]]


@dataclass(frozen=True)
class Suite:
    """Items, and predictions about each. Accuracy is by the first prediction.

    `is_pairs` marks minimal pairs, which are always scored after the start token.
    """

    name: str
    items: list[Item]
    predictions: list[Formula]
    region_names: dict[int, str]
    is_pairs: bool = False
    metric: str = "sum"

    @property
    def is_normalised(self) -> bool:
        """Whether these are minimal pairs that are compared by bits a token."""
        return self.is_pairs and self.metric == "mean"


def checked_regions(name: str, regions: dict[int, str]) -> dict[int, str]:
    """Return a sentence's regions, stripped and in order. Messages call the sentence `name`."""
    words = sum(len(text.split()) for text in regions.values())
    if not words:
        raise InputError(f"{name} is empty")
    if words > limits.SENTENCE_WORDS:
        raise InputError(f"{name} is past the limit of {limits.SENTENCE_WORDS:,} words")
    if any(
        "\ud800" <= letter <= "\udfff"
        for text in regions.values()
        if not text.isascii()
        for letter in text
    ):
        raise InputError(f"{name} has half of an escaped character")
    return {number: regions[number].strip() for number in sorted(regions)}
