"""Scoring suites' items under one model, and testing the suites' predictions on those scores."""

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
    """The bits of one region of one sentence, and how many of its words are unknown.

    `item` is an index into the suite's items, and `region` is the suite's number for the region.
    """

    item: int
    condition: str
    region: int
    bits: float
    unknown: int


@dataclass(frozen=True)
class Outcome:
    """One model on one suite.

    Attributes:
        model: The model's name.
        suite: The suite.
        correct: [predictions, items] Whether each prediction holds of each item.
        start_token: Whether the model read its start token first.
        preparation: What was done to the text before the model read it.
        quantity: What the regions' bits are, as the name of a column.
        masking: What a masked model hid, or None for any other.
        regions: The score of each region, if those were asked for.
        commit: The model's commit, if it came from the Hub.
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
    """The bits so far of each region that one suite's predictions name, for each item."""

    def __init__(self, suite: Suite, method: Method, keeps_regions: bool) -> None:
        self.suite = suite
        self.method = method
        self.keeps_regions = keeps_regions
        references = [
            reference for formula in suite.predictions for reference in formula.references
        ]
        # A reference is a region's number and a condition. Its array has an entry for each item.
        self.bits = {reference: np.zeros(len(suite.items)) for reference in references}
        self.regions: list[RegionScore] = []

    def sentences(self, may_cut: bool) -> Iterator["_Sentence"]:
        """Give the sentences to score.

        With `may_cut`, each stops at the last of its regions that a prediction names. That saves
        time, and changes nothing under a model that does not look ahead.
        """
        # For each condition, the last region that is named. A region of None means all of them.
        last: dict[str, float] = {}
        for region, condition in self.bits:
            last[condition] = max(last.get(condition, 0), np.inf if region is None else region)
        for number, item in enumerate(self.suite.items):
            for condition, regions in item.conditions.items():
                if may_cut:  # a condition that no prediction names keeps no region
                    regions = {
                        region: text
                        for region, text in regions.items()
                        if region <= last.get(condition, -1)
                    }
                if any(regions.values()):
                    yield _Sentence(self, number, condition, regions)

    def add(self, score: RegionScore) -> None:
        """Count a region's bits towards that region, and towards its whole sentence."""
        for region in (score.region, None):  # None stands for the whole sentence
            reference = Reference(region, score.condition)
            if reference in self.bits:
                self.bits[reference][score.item] += score.bits
        if self.keeps_regions:
            self.regions.append(score)

    def labels(self, are_chosen: Bools) -> list[str]:
        """Return the names by which a note calls the chosen items."""
        return [f"{self.suite.name} {item.name}" for item in compress(self.suite.items, are_chosen)]


class _Sentence(NamedTuple):
    """One item in one condition, with the tally that gets its scores."""

    tally: _Tally
    item: int
    condition: str
    regions: dict[int, str]

    @property
    def cells(self) -> tuple[str, ...]:
        """The text of each region, in order."""
        return tuple(self.regions.values())


class _RegionValue(NamedTuple):
    bits: float
    unknown: int


def outcomes_of(
    model: LanguageModel, suites: Sequence[Suite], method: Method, keeps_regions: bool = False
) -> list[Outcome]:
    """Score all suites under one model.

    A region's value comes from its tokens' plain surprisals. Unlike `synlm surprisal`, it does not
    count the probability that a word or the sentence ends there.

    Args:
        model: The model.
        suites: The suites.
        method: How to score. The model takes the parts that apply to it.
        keeps_regions: Whether the outcomes should have every region's score.
    """
    tallies = [_Tally(suite, _method_for(model, suite, method), keeps_regions) for suite in suites]
    # With the ability `prefixes`, cutting off a sentence's end changes no earlier score.
    _score(model, tallies, may_cut="prefixes" in model.abilities and not keeps_regions)
    outcomes, tied, impossible = [], [], []
    for tally in tallies:
        predictions = tally.suite.predictions
        # For each prediction, whether it holds of each item, and whether that is nearly a tie.
        verdicts = [formula.holds(tally.bits.__getitem__) for formula in predictions]
        holds, is_tied = zip(*verdicts, strict=True)
        # The notes are about the first prediction alone, which gives the suite's accuracy.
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
    """Keep the parts of the method that apply to this model, since models of any kind may mix."""
    can_change_start = "no_start_token" in model.abilities  # to leave it out, or choose another
    # Minimal pairs may differ in their first token, which has a score only after a start token.
    needs_start = suite.is_pairs or not can_change_start
    masking = (method.masking or DEFAULT_MASKING) if "masking" in model.abilities else None
    return replace(
        method,
        word_ends=False,  # suites count no cost for the end of a word
        ends=False,  # nor for that of the sentence
        start_token=method.start_token or needs_start,
        start_with=method.start_with if can_change_start else None,
        masking=masking,
    )


def _count(items: list[str]) -> str:
    return f"{len(items):,} {'items' if len(items) > 1 else 'item'} ({some(items)})"


def _score(model: LanguageModel, tallies: list[_Tally], may_cut: bool) -> None:
    """Fill the tallies. Suites are scored together, since the model shares equal beginnings."""
    unknown: list[str] = []
    word_count = 0
    sentence_count = sum(1 for tally in tallies for _ in tally.sentences(may_cut))
    with progress("Sentences finished", sentence_count) as advance:
        for batch in _batches(tallies, may_cut):
            distinct = list(dict.fromkeys(sentence.cells for sentence in batch))
            texts = Texts(
                [Text.of_cells(cells, separator=" ", split=model.word_spans) for cells in distinct]
            )
            tally = batch[0].tally
            values, is_unknown = _region_values(model, texts, tally.method, tally.suite.metric)
            by_cells = dict(zip(distinct, values, strict=True))
            for sentence in batch:
                for region, value in zip(sentence.regions, by_cells[sentence.cells], strict=True):
                    score = RegionScore(sentence.item, sentence.condition, region, *value)
                    sentence.tally.add(score)
            words = (word for text in texts.sentences for word in text.words)
            unknown += compress(words, is_unknown)
            word_count += len(is_unknown)
            advance(len(batch))
    note_unknown(model, tallies[0].method, unknown, word_count)


def _batches(tallies: list[_Tally], may_cut: bool) -> Iterator[list[_Sentence]]:
    """Give the sentences in batches, each of suites that have one method and one metric."""
    for _, alike in groupby(tallies, key=lambda tally: (tally.method, tally.suite.metric)):
        sentences = (sentence for tally in alike for sentence in tally.sentences(may_cut))
        batch = list(islice(sentences, _SENTENCES_AT_ONCE))
        while batch:
            yield batch
            batch = list(islice(sentences, _SENTENCES_AT_ONCE))


def _region_values(
    model: LanguageModel, texts: Texts, method: Method, metric: str
) -> tuple[list[list[_RegionValue]], Bools]:
    """Return the value of each text's regions, and whether each of all the words is unknown.

    The `metric`, such as `sum` or `mean`, makes a region's value from its tokens' surprisals.
    """
    scores = model.score(texts, method)
    require_numbers(scores, model)
    # A text's cells are its regions. `bits` has each text's regions and then its end, text by text.
    bits = scores.sum_spans(texts.cells)
    if metric != "sum":
        places = scores.tokens.places_among(texts.cells)  # each token's index in `bits`, ascending
        first_tokens = np.searchsorted(places, np.arange(1, len(bits)))
        by_region = np.split(scores.bits, first_tokens)
        bits = np.array([METRICS[metric](tokens) if len(tokens) else 0.0 for tokens in by_region])

    is_unknown = unknown_words(texts, scores)
    values = []
    for number, text in enumerate(texts.sentences):
        unknown_spans = compress(text.spans, is_unknown[texts.words.offsets[number] :])
        unknown_starts = [start for start, _ in unknown_spans]
        offset = texts.cells.offsets[number] + number  # each earlier text also has an end
        regions = []
        for place, (first, end) in enumerate(text.cells):
            unknown = sum(first <= start < end for start in unknown_starts)
            regions.append(_RegionValue(float(bits[offset + place]), unknown))
        values.append(regions)
    return values, is_unknown
