"""Suites under several models, and their tables of accuracies and of regions.

A suite has items, each of which is a sentence in several conditions. A prediction is a formula over
the surprisals of an item's regions. A suite may have several, and its accuracy is the share of its
items of which the first one holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.evaluation.model_list import Opener, distinct_names
from hf_synlm.evaluation.suites.items import Suite
from hf_synlm.evaluation.suites.outcomes import Outcome, outcomes_of
from hf_synlm.evaluation.suites.proportions import mean_interval, wilson_interval
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import Method
from hf_synlm.reporting.tables import TextTable

# The names of the two rows that sum up all suites.
OVERALL = "overall"  # every item weighs the same
MEAN = "mean of suites"  # every suite weighs the same; left out if all have the same size
_START_TOKEN = {
    "yes": "after the start token",
    "no": "with no start token",
    "mixed": "with a start token only for minimal pairs",
}
_SHORT_COMMIT = 7


def normalised(suites: Sequence[Suite], by: str | None) -> list[Suite]:
    """Return the suites, with minimal pairs compared by bits per token if `by` is `tokens`.

    Raises:
        InputError: If that would change nothing, since a SyntaxGym file sets its own metric.
    """
    if by is None:
        return list(suites)
    if by != "tokens":
        raise InputError(f"--normalise takes tokens, not {by!r}")
    own_metric = "a SyntaxGym suite has its own metric"
    if not any(suite.is_pairs for suite in suites):
        raise InputError(f"--normalise is for minimal pairs; {own_metric}")
    if not all(suite.is_pairs for suite in suites):
        note(f"--normalise changes only the minimal pairs, since {own_metric}")
    # A suite's metric says how the bits of a region's tokens are combined.
    return [replace(suite, metric="mean") if suite.is_pairs else suite for suite in suites]


def run_suites(
    suites: Sequence[Suite], openers: Sequence[Opener], method: Method, keeps_regions: bool
) -> list[list[Outcome]]:
    """Score all suites, loading one model at a time.

    Args:
        suites: The suites.
        openers: For each model, a function that loads it.
        method: How to score. Each model takes the parts that apply to it.
        keeps_regions: Whether the outcomes should have every region's score.

    Returns:
        For each model, its outcome on each suite. No two models have the same name.
    """
    results = [outcomes_of(opener(), suites, method, keeps_regions) for opener in openers]
    names = distinct_names([outcomes[0].model for outcomes in results])
    return [
        [replace(outcome, model=name) for outcome in outcomes]
        for name, outcomes in zip(names, results, strict=True)
    ]


def accuracies(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """Make the table of accuracies from the `results` of `run_suites`.

    Returns:
        For each model, a row for each suite, then `OVERALL` and `MEAN`, and then a row for each
        prediction after a suite's first. Some columns are there only if they apply: `quantity`
        (surprisal or pseudo-surprisal) and `masking` for a masked model, `normalise` for bits per
        token, and `commit` for a model from the Hub.
    """
    frame = pd.DataFrame([row for outcomes in results for row in _accuracy_rows(outcomes)])
    # Only a masked model's rows have a quantity so far. Without such a model, there is no column.
    return frame.fillna({"quantity": "surprisal"})


def accuracy_table(frame: pd.DataFrame) -> TextTable:
    """Return a `frame` of `accuracies` as it is printed. The caption gives each model's method."""
    columns = {}
    methods = []
    for model, rows in frame.groupby("model", sort=False):
        columns[str(model)] = [
            f"{row.accuracy:.3f} [{row.low:.2f}, {row.high:.2f}]" for row in rows.itertuples()
        ]
        # Take the last such row, since a user's suite may have the same name.
        methods.append(_method(rows[rows.suite == OVERALL].iloc[-1]))
    suites = frame[frame.model == frame.model.iloc[0]]
    cells = zip(suites.suite, map(str, suites["items"]), *columns.values(), strict=True)
    caption = ["Accuracy, with its 95% interval. The end of a sentence is not scored.", *methods]
    if "normalise" in frame:
        caption.insert(1, "Minimal pairs are compared by bits per token.")
    return TextTable(["suite", "items", *columns], [list(row) for row in cells], "\n".join(caption))


def region_table(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """Make a row for each region of each sentence in the `results` of `run_suites`.

    The column `correct` says whether the first prediction holds of the region's item.
    """
    outcomes = [outcome for of_model in results for outcome in of_model]
    return pd.DataFrame([row for outcome in outcomes for row in _region_rows(outcome)])


def _accuracy_rows(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    for outcome in outcomes:
        yield _accuracy_row(outcome.suite.name, [outcome])
    yield _accuracy_row(OVERALL, outcomes)
    items = np.array([len(outcome.suite.items) for outcome in outcomes])
    if len(set(items)) > 1:
        # An outcome's `correct` is [predictions, items].
        correct = np.array([outcome.correct[0].sum() for outcome in outcomes])
        low, high = mean_interval(correct, items)
        mean = {"accuracy": (correct / items).mean(), "low": float(low), "high": float(high)}
        yield _accuracy_row(MEAN, outcomes) | mean  # its counts stay those of `OVERALL`
    for outcome in outcomes:
        for prediction in range(2, len(outcome.correct) + 1):
            name = f"{outcome.suite.name}, prediction {prediction}"
            yield _accuracy_row(name, [outcome], prediction)


def _accuracy_row(name: str, outcomes: Sequence[Outcome], prediction: int = 1) -> dict[str, Any]:
    is_correct = np.concatenate([outcome.correct[prediction - 1] for outcome in outcomes])
    correct = int(is_correct.sum())
    low, high = wilson_interval(np.array(correct), np.array(len(is_correct)))
    row = {
        "model": outcomes[0].model,
        "suite": name,
        "correct": correct,
        "items": len(is_correct),
        "accuracy": correct / len(is_correct),
        "low": float(low),
        "high": float(high),
        "prediction": prediction,
        "start_token": _start_token(outcomes),
        "text": outcomes[0].preparation.description,  # how it was prepared, such as lowercased
    }
    if outcomes[0].masking:
        row["quantity"] = outcomes[0].quantity
    return row | _unusual_columns(outcomes)


def _unusual_columns(outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Return the columns about one model's method that most runs do not need, if they apply."""
    columns = {"masking": outcomes[0].masking, "commit": outcomes[0].commit}
    if any(outcome.suite.is_normalised for outcome in outcomes):
        columns["normalise"] = "tokens"
    return {name: value for name, value in columns.items() if value}


def _start_token(outcomes: Sequence[Outcome]) -> str:
    answers = {"yes" if outcome.start_token else "no" for outcome in outcomes}
    return answers.pop() if len(answers) == 1 else "mixed"


def _method(overall: pd.Series) -> str:
    """Say how one model was scored, from its overall row."""
    name = overall["model"]
    if pd.notna(overall.get("commit")):
        name += f" (commit {overall['commit'][:_SHORT_COMMIT]})"
    scoring = _START_TOKEN[overall["start_token"]]
    if pd.notna(overall.get("masking")):
        scoring = f"by pseudo-log-likelihood ({overall['masking']})"
    return f"{name} was given the text {overall['text']}, and scored it {scoring}."


def _region_rows(outcome: Outcome) -> Iterator[dict[str, Any]]:
    suite = outcome.suite
    method = {"start_token": _start_token([outcome])} | _unusual_columns([outcome])
    for score in outcome.regions:
        item = suite.items[score.item]
        row = {
            "model": outcome.model,
            "suite": suite.name,
            "item": item.name,
            "condition": score.condition,
            "region": score.region,
            "region_name": suite.region_names.get(score.region, ""),
            "content": item.conditions[score.condition][score.region],
            outcome.quantity: score.bits,  # the column is `surprisal` or `pseudo_surprisal`
            "unknown": score.unknown,  # the number of unknown words
            "correct": int(outcome.correct[0, score.item]),
        }
        yield row | method
