"""Scoring suites' items under one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text, Texts
from hf_synlm.evaluation.suites.formulas import Reference
from hf_synlm.evaluation.suites.reading import METRICS, Item, Suite
from hf_synlm.evaluation.surprisal import note_unknown, require_numbers, unknown_words
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method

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
    model: LanguageModel, suites: Sequence[Suite], method: Method, keeps_regions: bool = False
) -> Iterator[Outcome]:
    """Regions are of plain token surprisals, with no end token and no correction for a word's end."""
    method = replace(method, word_ends=False, ends=False)
    unknown: list[str] = []
    tied, impossible, total = [], [], 0
    for suite in suites:
        needs_start = suite.is_pairs or "no_start_token" not in model.abilities
        its_method = replace(method, start_token=method.start_token or needs_start)
        correct, kept = np.zeros((len(suite.predictions), len(suite.items)), bool), []
        for first in range(0, len(suite.items), _ITEMS_AT_ONCE):
            items = suite.items[first : first + _ITEMS_AT_ONCE]
            if "prefixes" in model.abilities and not keeps_regions:
                items = _as_far_as_needed(items, suite)
            regions, words, strange = _scored(model, items, first, its_method, suite.metric)
            bits = _by_reference(regions, first, len(items))
            holds, is_tied = zip(*(formula.holds(bits.__getitem__) for formula in suite.predictions), strict=True)
            correct[:, first : first + len(items)] = holds
            are_infinite = np.isinf([bits[reference] for reference in suite.predictions[0].references]).all(0)
            tied += [f"{suite.name} {items[place].name}" for place in np.flatnonzero(is_tied[0])]
            impossible += [f"{suite.name} {items[place].name}" for place in np.flatnonzero(are_infinite)]
            kept += regions * keeps_regions
            unknown, total = unknown + strange, total + words
        yield Outcome(model.name, suite, correct, its_method.start_token, model.preparation(method), kept)
    note_unknown(model, method, unknown, total)
    if tied:
        cause = "a tie counts as wrong, and rounding may decide a near one"
        note(f"{model.name} ties, or nearly, on {_count(tied)}; {cause}")
    if impossible:
        note(f"{model.name} gives no probability to any region compared in {_count(impossible)}")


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
    model: LanguageModel, items: Sequence[Item], first: int, method: Method, metric: str
) -> tuple[list[RegionScore], int, list[str]]:
    """Also the number of words, and those that the model does not know. A repeated sentence is scored once."""
    conditions = {
        (place, condition): regions
        for place, item in enumerate(items, first)
        for condition, regions in item.conditions.items()
    }
    distinct = dict.fromkeys(tuple(regions.values()) for regions in conditions.values() if any(regions.values()))
    numbers = {cells: number for number, cells in enumerate(distinct)}
    texts = Texts([Text.of_cells(cells, " ", model.word_spans) for cells in numbers])
    scores = model.score(texts, method)
    require_numbers(scores, model)
    is_unknown = unknown_words(texts, scores)
    by_region = scores.sum_spans(texts.cells)
    if metric != "sum":
        edges = np.searchsorted(scores.owners(texts.cells), np.arange(1, len(by_region)))
        by_region = np.array([METRICS[metric](bits) if len(bits) else 0 for bits in np.split(scores.bits, edges)])
    found = []
    for (place, condition), regions in conditions.items():
        if (number := numbers.get(tuple(regions.values()))) is None:
            found += [RegionScore(place, condition, region, 0.0, 0) for region in regions]
            continue
        text, marks = texts.sentences[number], is_unknown[texts.words.offsets[number] :]
        starts = [start for (start, _), mark in zip(text.spans, marks, strict=False) if mark]
        for region, (start, end), bits in zip(regions, text.cells, by_region[texts.cells.offsets[number] + number :]):  # noqa: B905
            found.append(RegionScore(place, condition, region, float(bits), sum(start <= at < end for at in starts)))
    words = [word for text in texts.sentences for word in text.words]
    return found, len(words), [words[place] for place in np.flatnonzero(is_unknown)]


def _by_reference(regions: list[RegionScore], first: int, items: int) -> dict[Reference, Floats]:
    bits: dict[Reference, Floats] = {}
    for item, condition, region, surprisal, _ in regions:
        for reference in (Reference(region, condition), Reference(None, condition)):
            if reference not in bits:
                bits[reference] = np.zeros(items)
            bits[reference][item - first] += surprisal
    return bits
