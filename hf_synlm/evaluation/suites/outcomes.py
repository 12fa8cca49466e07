"""Scoring suites' items under one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby, islice
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text, Texts
from hf_synlm.evaluation.score_notes import note_unknown, require_numbers, unknown_words
from hf_synlm.evaluation.suites.formulas import Reference
from hf_synlm.evaluation.suites.items import METRICS, Suite
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.io.progress import progress
from hf_synlm.models.language_model import DEFAULT_MASKING, LanguageModel, Method

_SENTENCES_AT_ONCE = 4_000


class RegionScore(NamedTuple):
    item: int
    condition: str
    region: int
    bits: float
    unknown: int


@dataclass(frozen=True)
class Outcome:
    """One model on one suite. `correct` is [predictions, items], and `regions` is empty unless it was asked for.

    `quantity` names the regions' bits, and `masking` is None unless the model is a masked one.
    `commit` is None unless the model came from the Hub.
    """

    model: str
    suite: Suite
    correct: Bools
    start_token: bool
    preparation: Preparation
    quantity: str
    masking: str | None
    regions: list[RegionScore]
    commit: str | None


class _Tally:
    """What is known of one suite so far: for each item, the bits of the regions that the predictions name."""

    def __init__(self, suite: Suite, method: Method, keeps_regions: bool) -> None:
        self.suite, self.method, self.keeps_regions = suite, method, keeps_regions
        references = [
            reference for formula in suite.predictions for reference in formula.references
        ]
        self.bits = {reference: np.zeros(len(suite.items)) for reference in references}
        self.regions: list[RegionScore] = []

    def sentences(self, may_cut: bool) -> Iterator["_Sentence"]:
        """With `may_cut`, only the conditions that a prediction names, and only up to the last region that it names."""
        last: dict[str, float] = {}
        for region, condition in self.bits:
            last[condition] = max(last.get(condition, 0), np.inf if region is None else region)
        for number, item in enumerate(self.suite.items):
            for condition, regions in item.conditions.items():
                if may_cut:
                    regions = {
                        region: text
                        for region, text in regions.items()
                        if region <= last.get(condition, -1)
                    }
                if any(regions.values()):
                    yield _Sentence(self, number, condition, regions)

    def add(self, score: RegionScore) -> None:
        for reference in (
            Reference(score.region, score.condition),
            Reference(None, score.condition),
        ):
            if reference in self.bits:
                self.bits[reference][score.item] += score.bits
        if self.keeps_regions:
            self.regions.append(score)

    def labels(self, are_chosen: Bools) -> list[str]:
        return [
            f"{self.suite.name} {self.suite.items[item].name}"
            for item in np.flatnonzero(are_chosen)
        ]


class _Sentence(NamedTuple):
    tally: _Tally
    item: int
    condition: str
    regions: dict[int, str]


def outcomes_of(
    model: LanguageModel, suites: Sequence[Suite], method: Method, keeps_regions: bool = False
) -> list[Outcome]:
    """Regions are of plain token surprisals, with no end token and no correction for a word's end."""
    tallies = [_Tally(suite, _method_for(model, suite, method), keeps_regions) for suite in suites]
    _score(model, tallies, may_cut="prefixes" in model.abilities and not keeps_regions)
    outcomes, tied, impossible = [], [], []
    for tally in tallies:
        predictions = tally.suite.predictions
        holds, is_tied = zip(
            *(formula.holds(tally.bits.__getitem__) for formula in predictions), strict=True
        )
        tied += tally.labels(is_tied[0])
        is_infinite = np.isinf([tally.bits[reference] for reference in predictions[0].references])
        impossible += tally.labels(np.logical_and.reduce(is_infinite))
        outcome = Outcome(
            model=model.name,
            suite=tally.suite,
            correct=np.array(holds),
            start_token=tally.method.start_token,
            preparation=model.preparation(method),
            quantity=model.quantity,
            masking=tally.method.masking,
            regions=tally.regions,
            commit=model.commit,
        )
        outcomes.append(outcome)
    if tied:
        cause = "a tie counts as wrong, and rounding may decide a near one"
        note(f"{model.name} ties, or nearly, on {_count(tied)}; {cause}")
    if impossible:
        note(f"{model.name} gives no probability to any region compared in {_count(impossible)}")
    return outcomes


def _method_for(model: LanguageModel, suite: Suite, method: Method) -> Method:
    """Several models may be compared, so each takes only the flags that apply to it."""
    needs_start = suite.is_pairs or "no_start_token" not in model.abilities
    masking = (method.masking or DEFAULT_MASKING) if "masking" in model.abilities else None
    return replace(
        method,
        word_ends=False,
        ends=False,
        start_token=method.start_token or needs_start,
        masking=masking,
    )


def _count(items: list[str]) -> str:
    return f"{len(items):,} {'items' if len(items) > 1 else 'item'} ({some(items)})"


def _score(model: LanguageModel, tallies: list[_Tally], may_cut: bool) -> None:
    """Fill the tallies. Suites are scored together, as many begin their sentences alike and the model shares that."""
    unknown: list[str] = []
    words = 0
    with progress(
        "Sentences", sum(1 for tally in tallies for _ in tally.sentences(may_cut))
    ) as advance:
        for (method, metric), alike in groupby(
            tallies, key=lambda tally: (tally.method, tally.suite.metric)
        ):
            sentences = (sentence for tally in alike for sentence in tally.sentences(may_cut))
            while batch := list(islice(sentences, _SENTENCES_AT_ONCE)):
                distinct = list(
                    dict.fromkeys(tuple(sentence.regions.values()) for sentence in batch)
                )
                texts = Texts([Text.of_cells(cells, " ", model.word_spans) for cells in distinct])
                values, is_unknown = _region_values(model, texts, method, metric)
                by_cells = dict(zip(distinct, values, strict=True))
                for tally, item, condition, regions in batch:
                    for region, (bits, count) in zip(
                        regions, by_cells[tuple(regions.values())], strict=True
                    ):
                        tally.add(RegionScore(item, condition, region, bits, count))
                unknown += compress(
                    (word for text in texts.sentences for word in text.words), is_unknown
                )
                words += len(is_unknown)
                advance(len(batch))
    note_unknown(model, tallies[0].method, unknown, words)


def _region_values(
    model: LanguageModel, texts: Texts, method: Method, metric: str
) -> tuple[list[list[tuple[float, int]]], Bools]:
    """For each text, each region's bits and its number of unknown words. Also which of all the words are unknown."""
    scores = model.score(texts, method)
    require_numbers(scores, model)
    bits = scores.sum_spans(texts.cells)
    if metric != "sum":
        edges = np.searchsorted(scores.tokens.places_among(texts.cells), np.arange(1, len(bits)))
        bits = np.array(
            [
                METRICS[metric](tokens) if len(tokens) else 0.0
                for tokens in np.split(scores.bits, edges)
            ]
        )
    is_unknown, values = unknown_words(texts, scores), []
    for number, text in enumerate(texts.sentences):
        starts = [
            start for start, _ in compress(text.spans, is_unknown[texts.words.offsets[number] :])
        ]
        counts = [sum(first <= start < end for start in starts) for first, end in text.cells]
        offset = texts.cells.offsets[number] + number  # each text's end follows its regions
        values.append(list(zip(bits[offset : offset + len(counts)].tolist(), counts, strict=True)))
    return values, is_unknown
