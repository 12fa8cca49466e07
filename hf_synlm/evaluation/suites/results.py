"""Suites under several models, and their tables of accuracies and of regions."""

from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.evaluation.scorers.base import Method, Scorer
from hf_synlm.evaluation.stimuli.typed import Preparation
from hf_synlm.evaluation.suites.outcomes import Outcome, outcomes_of
from hf_synlm.evaluation.suites.reading import Suite
from hf_synlm.io.notes import note
from hf_synlm.reporting.tables import TextTable

OVERALL, MEAN = "overall", "mean of suites"
_Z = NormalDist().inv_cdf(0.975)
_COLUMNS = ["model", "suite", "correct", "items", "accuracy", "low", "high", "prediction", "start_token", "text"]


def run_suites(
    suites: Sequence[Suite], openers: Sequence[Callable[[], Scorer]], method: Method, how: Preparation, regions: bool
) -> list[list[Outcome]]:
    """By model, of which one is open at a time. Beside others, a pretrained one reads the text as typed."""
    results = []
    for opener in openers:
        scorer = opener()
        own = Preparation() if scorer.is_pretrained and len(openers) > 1 else how
        if own != how:
            note(f"{scorer.name} has a tokenizer for raw text, so it read the text as typed")
        results.append(list(outcomes_of(scorer, suites, method, own, regions)))
        del scorer
    return results


def wilson(correct: Ints, items: Ints) -> tuple[Floats, Floats]:
    """Wilson's 95% interval."""
    centre, spread = correct + _Z**2 / 2, _Z * np.sqrt(correct * (items - correct) / items + _Z**2 / 4)
    low, high = (centre - spread) / (items + _Z**2), (centre + spread) / (items + _Z**2)
    return np.where(correct == 0, 0, low), np.where(correct == items, 1, high)


def accuracies(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    return pd.DataFrame([row for outcomes in results for row in _rows(outcomes)], columns=_COLUMNS)


def _rows(outcomes: Sequence[Outcome]) -> Iterator[list[Any]]:
    """Each suite's first prediction, their totals, and then the other predictions, which are in no total."""

    def row(name: str, correct: Any, items: Any, prediction: int, sources: Sequence[Outcome]) -> list[Any]:
        starts = {"yes" if outcome.start_token else "no" for outcome in sources}
        method = ["mixed" if len(starts) > 1 else starts.pop(), sources[0].preparation.description]
        interval = map(float, wilson(correct, items))
        return [sources[0].model, name, int(correct), int(items), correct / items, *interval, prediction, *method]

    correct, items = np.array([(outcome.correct[0].sum(), len(outcome.suite.items)) for outcome in outcomes]).T
    for outcome, own, count in zip(outcomes, correct, items, strict=True):
        yield row(outcome.suite.name, own, count, 1, [outcome])
    yield row(OVERALL, correct.sum(), items.sum(), 1, outcomes)
    if len(set(items)) > 1:
        # The suites' margins on each side add in quadrature, as in Newcombe's interval for a difference.
        shares, mean = correct / items, row(MEAN, correct.sum(), items.sum(), 1, outcomes)
        below, above = (np.linalg.norm(shares - bound) / len(shares) for bound in wilson(correct, items))
        mean[4:7] = shares.mean(), shares.mean() - below, shares.mean() + above
        yield mean
    for outcome in outcomes:
        for number, own in enumerate(outcome.correct[1:], 2):
            yield row(f"{outcome.suite.name}, prediction {number}", own.sum(), len(own), number, [outcome])


def accuracy_table(frame: pd.DataFrame) -> TextTable:
    """Suites by models."""
    by_model = [own for _, own in frame.groupby("model", sort=False)]
    first = by_model[0]
    cells = [[f"{row.accuracy:.3f} [{row.low:.2f}, {row.high:.2f}]" for row in own.itertuples()] for own in by_model]
    methods = [f"{own.model.iloc[0]}: text {own.text.iloc[0]}, {_START[_start_of(own)]}" for own in by_model]
    return TextTable(
        ["suite", "items", *(own.model.iloc[0] for own in by_model)],
        [list(row) for row in zip(first.suite, map(str, first["items"]), *cells, strict=True)],
        f"Accuracy, with its 95% interval. {'. '.join(methods)}.",
    )


_START = {
    "yes": "after the start token",
    "no": "with no start token",
    "mixed": "with a start token only in BLiMP files",
}


def _start_of(frame: pd.DataFrame) -> str:
    return str(frame.start_token.iloc[0]) if frame.start_token.nunique() == 1 else "mixed"


def region_table(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """A row for each region of each sentence. `correct` is its item's, by the first prediction."""
    rows = [
        (
            outcome.model, outcome.suite.name, outcome.suite.items[item].name, condition, region,
            outcome.suite.region_names.get(region, ""), outcome.suite.items[item].conditions[condition][region],
            surprisal, unknown, int(outcome.correct[0, item]), "yes" if outcome.start_token else "no",
        )
        for outcomes in results
        for outcome in outcomes
        for item, condition, region, surprisal, unknown in outcome.regions
    ]  # fmt: skip
    names = "model suite item condition region region_name content surprisal unknown correct start_token"
    return pd.DataFrame(rows, columns=names.split())
