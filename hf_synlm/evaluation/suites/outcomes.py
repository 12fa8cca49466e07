"""Scoring suites' items under one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats
from hf_synlm.evaluation.scorers.base import Method, Scorer
from hf_synlm.evaluation.stimuli.typed import Preparation, note_unknown, prepared
from hf_synlm.evaluation.suites.formulas import Reference
from hf_synlm.evaluation.suites.reading import METRICS, Item, Suite
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note

_ITEMS_AT_ONCE = 1_000


class RegionScore(NamedTuple):
    item: int
    condition: str
    region: int
    surprisal: float
    unknown: int


@dataclass(frozen=True)
class Outcome:
    """One model on one suite. `correct` is [predictions, items], and `regions` is empty unless it was asked for."""

    model: str
    suite: Suite
    correct: Bools
    start_token: bool
    preparation: Preparation
    regions: list[RegionScore]


def outcomes_of(
    scorer: Scorer, suites: Sequence[Suite], method: Method, how: Preparation, keeps_regions: bool = False
) -> Iterator[Outcome]:
    """Regions are of plain token surprisals, with no end token and no correction for a word's end."""
    method = replace(method, word_ends=False, ends=False)
    unknown: list[str] = []
    tied, impossible, total = [], [], 0
    for suite in suites:
        own = replace(method, start_token=method.start_token or suite.is_pairs or not scorer.is_pretrained)
        correct, kept = np.zeros((len(suite.predictions), len(suite.items)), bool), []
        for first in range(0, len(suite.items), _ITEMS_AT_ONCE):
            items = suite.items[first : first + _ITEMS_AT_ONCE]
            if scorer.is_pretrained and how == Preparation() and not keeps_regions:
                items = _as_far_as_needed(items, suite)
            regions, words, strange = _scored(scorer, items, first, own, how, suite.metric)
            bits = _by_reference(regions, first, len(items))
            holds, is_tied = zip(*(formula.holds(bits.__getitem__) for formula in suite.predictions), strict=True)
            correct[:, first : first + len(items)] = holds
            are_infinite = np.isinf([bits[reference] for reference in suite.predictions[0].references]).all(0)
            tied += [f"{suite.name} {items[place].name}" for place in np.flatnonzero(is_tied[0])]
            impossible += [f"{suite.name} {items[place].name}" for place in np.flatnonzero(are_infinite)]
            kept += regions * keeps_regions
            unknown, total = unknown + strange, total + words
        yield Outcome(scorer.name, suite, correct, own.start_token, how, kept)
    note_unknown(scorer, unknown, total, how)
    if tied:
        cause = "a tie counts as wrong, and rounding may decide a near one"
        note(f"{scorer.name} ties, or nearly, on {_count(tied)}; {cause}")
    if impossible:
        note(f"{scorer.name} gives no probability to any region compared in {_count(impossible)}")


def _as_far_as_needed(items: Sequence[Item], suite: Suite) -> list[Item]:
    """Without what follows the last region that a prediction names. Search and tokenizing do depend on that."""
    last: dict[str, float] = {}
    for region, condition in chain(*(formula.references for formula in suite.predictions)):
        last[condition] = max(last.get(condition, 0), np.inf if region is None else region)

    def cut(item: Item, condition: str) -> dict[int, str]:
        return {region: text for region, text in item.conditions[condition].items() if region <= last[condition]}

    return [Item(item.name, {condition: cut(item, condition) for condition in last}) for item in items]


def _count(items: list[str]) -> str:
    return f"{len(items):,} item{'s' * (len(items) > 1)} ({some(items)})"


def _scored(
    scorer: Scorer, items: Sequence[Item], first: int, method: Method, how: Preparation, metric: str
) -> tuple[list[RegionScore], int, list[str]]:
    """Also the number of words, and those that the model does not know. A repeated sentence is scored once."""
    split = {
        (place, condition): {region: scorer.split(text) for region, text in regions.items()}
        for place, item in enumerate(items, first)
        for condition, regions in item.conditions.items()
    }
    sentences = list(dict.fromkeys(tuple(chain(*regions.values())) for regions in split.values()))
    text = prepared(scorer, sentences, how)
    tokens = text.tokens_by_word(scorer.token_bits(text.tokens, method), scorer.name)
    scored = dict(zip(sentences, zip(tokens, text.unknown, strict=True), strict=True))
    found = []
    for (place, condition), regions in split.items():
        ((bits, word_of), unknown), end = scored[tuple(chain(*regions.values()))], 0
        for region, words in regions.items():
            start, end = end, end + len(words)
            inside = bits[slice(*word_of.searchsorted([start, end]))]
            value = float(METRICS[metric](inside)) if len(inside) else 0.0
            found.append(RegionScore(place, condition, region, value, sum(unknown[start:end])))
    return found, sum(map(len, sentences)), text.unknown_words()


def _by_reference(regions: list[RegionScore], first: int, items: int) -> dict[Reference, Floats]:
    bits: dict[Reference, Floats] = {}
    for item, condition, region, surprisal, _ in regions:
        for reference in (Reference(region, condition), Reference(None, condition)):
            if reference not in bits:
                bits[reference] = np.zeros(items)
            bits[reference][item - first] += surprisal
    return bits
