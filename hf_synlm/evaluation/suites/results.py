"""Suites under several models, and their tables of accuracies and of regions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from hf_synlm.evaluation.suites.items import Suite
from hf_synlm.evaluation.suites.outcomes import Outcome, outcomes_of
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.reporting.tables import TextTable

OVERALL, MEAN = "overall", "mean of suites"
_START_TOKEN = {
    "yes": "after the start token",
    "no": "with no start token",
    "mixed": "with a start token only for minimal pairs",
}


def run_suites(
    suites: Sequence[Suite],
    openers: Sequence[Callable[[], LanguageModel]],
    method: Method,
    regions: bool,
) -> list[list[Outcome]]:
    """By model, of which one is open at a time."""
    return [outcomes_of(opener(), suites, method, regions) for opener in openers]


def accuracies(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """If any model is a masked one, the columns `quantity` and `masking` say how each was scored."""
    frame = pd.DataFrame([row for outcomes in results for row in _accuracy_rows(outcomes)])
    return frame.fillna({"quantity": "surprisal"})


def _accuracy_rows(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    """One model's rows: each suite's first prediction, their totals, and then the other predictions."""
    suites = [_accuracy_row(outcome.suite.name, [outcome]) for outcome in outcomes]
    yield from suites
    yield _accuracy_row(OVERALL, outcomes)
    if len({row["items"] for row in suites}) > 1:
        yield _accuracy_row(MEAN, outcomes) | _mean_accuracy(pd.DataFrame(suites))
    for outcome in outcomes:
        for prediction in range(2, len(outcome.correct) + 1):
            yield _accuracy_row(
                f"{outcome.suite.name}, prediction {prediction}", [outcome], prediction
            )


def _accuracy_row(name: str, outcomes: Sequence[Outcome], prediction: int = 1) -> dict[str, Any]:
    is_correct = np.concatenate([outcome.correct[prediction - 1] for outcome in outcomes])
    correct, items = int(is_correct.sum()), len(is_correct)
    interval = binomtest(correct, items).proportion_ci(method="wilson")
    return {
        "model": outcomes[0].model,
        "suite": name,
        "correct": correct,
        "items": items,
        "accuracy": correct / items,
        "low": float(interval.low),
        "high": float(interval.high),
        "prediction": prediction,
        "start_token": _start_token(outcomes),
        "text": outcomes[0].preparation.description,
        **(
            {"quantity": outcomes[0].quantity, "masking": outcomes[0].masking}
            if outcomes[0].masking
            else {}
        ),
    }


def _mean_accuracy(suites: pd.DataFrame) -> dict[str, float]:
    """The suites' margins on each side add in quadrature, as in Newcombe's interval for a difference."""
    mean = suites.accuracy.mean()
    below, above = (
        np.linalg.norm(suites.accuracy - bound) / len(suites) for bound in (suites.low, suites.high)
    )
    return {"accuracy": mean, "low": mean - below, "high": mean + above}


def _start_token(outcomes: Sequence[Outcome]) -> str:
    answers = {"yes" if outcome.start_token else "no" for outcome in outcomes}
    return answers.pop() if len(answers) == 1 else "mixed"


def accuracy_table(frame: pd.DataFrame) -> TextTable:
    """The accuracies as they are printed: suites by models, with each model's method in the caption."""
    cells, methods = {}, []
    for model, rows in frame.groupby("model", sort=False):
        cells[str(model)] = [
            f"{row.accuracy:.3f} [{row.low:.2f}, {row.high:.2f}]" for row in rows.itertuples()
        ]
        overall = rows[rows.suite == OVERALL].iloc[-1]
        is_masked = pd.notna(overall.get("masking"))
        method = (
            f"by pseudo-log-likelihood ({overall.masking})"
            if is_masked
            else _START_TOKEN[overall.start_token]
        )
        methods.append(f"{model}: text {overall.text}, {method}")
    suites = frame[frame.model == frame.model.iloc[0]]
    return TextTable(
        ["suite", "items", *cells],
        [
            list(row)
            for row in zip(suites.suite, map(str, suites["items"]), *cells.values(), strict=True)
        ],
        f"Accuracy, with its 95% interval. {'. '.join(methods)}.",
    )


def region_table(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """A row for each region of each sentence. `correct` is its item's, by the first prediction."""
    return pd.DataFrame(
        [row for outcomes in results for outcome in outcomes for row in _region_rows(outcome)]
    )


def _region_rows(outcome: Outcome) -> Iterator[dict[str, Any]]:
    suite = outcome.suite
    for score in outcome.regions:
        item = suite.items[score.item]
        yield {
            "model": outcome.model,
            "suite": suite.name,
            "item": item.name,
            "condition": score.condition,
            "region": score.region,
            "region_name": suite.region_names.get(score.region, ""),
            "content": item.conditions[score.condition][score.region],
            outcome.quantity: score.bits,
            "unknown": score.unknown,
            "correct": int(outcome.correct[0, score.item]),
            "start_token": _start_token([outcome]),
            **({"masking": outcome.masking} if outcome.masking else {}),
        }
