"""A word-order run's findings, in a few plain sentences."""

from collections.abc import Iterator

import pandas as pd

from hf_synlm.inputs.errors import some
from hf_synlm.studies.wordorder.journal import ORACLE
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.significance import SIGNIFICANT
from hf_synlm.typology.tables import listed, untestable

_MEANINGS = {
    "global": "the common orders",
    "local": "the common orders among those with the same first two switches",
    "mrr": "the orders that languages have",
    "harmony": "the harmonic orders",
    "left": "the left-branching orders",
}


def findings(run: WordOrderRun) -> list[str]:
    if "scores" not in run.frames:
        return []
    scores = run.frames["scores"]
    metric = scores["metric"].iloc[0]
    return [
        *_best(run, scores),
        *_significant(scores),
        *_strongest_switch(run),
        *_measure(run, metric),
        *_spread(run, metric),
    ]


def _best(run: WordOrderRun, scores: pd.DataFrame) -> Iterator[str]:
    learners = scores[scores["model"] != ORACLE] if (scores["model"] != ORACLE).any() else scores
    chance, count = run.assessment.references()["chance"][0], learners["model"].nunique()
    for place, metric in enumerate(learners["metric"].unique()):
        if place and metric != "local":
            break
        best = learners[learners["metric"] == metric].nlargest(1, "mean").iloc[0]
        figure = f"{metric} score {best['mean']:z.1f}"
        if not place:
            figure += f", where chance is {chance[metric]:.3g}" + " and full agreement 100" * (metric != "mrr")
        if best["mean"] <= chance[metric]:
            subject = f"{best['model']} does not lean" if count == 1 else "No model leans"
            yield f"{subject} towards {_MEANINGS[metric]} ({'at best a ' * (count > 1)}{figure})."
        else:
            most = "" if count == 1 else " most" if place else f" most, of the {count} models,"
            yield f"{best['model']} leans{most} towards {_MEANINGS[metric]} ({figure})."
    if len(learners) < len(scores):
        floor = scores[scores["model"] == ORACLE].iloc[0]
        yield f"The true grammar itself has a {floor['metric']} score of {floor['mean']:z.1f}."


def _significant(scores: pd.DataFrame) -> Iterator[str]:
    passed = scores[scores["p_corrected"] < SIGNIFICANT].groupby("metric", sort=False)["model"]
    failed = [name for name in scores.loc[scores["testable"], "metric"].unique() if name not in passed.groups]
    level = f"p < {SIGNIFICANT}" + ", corrected over the models" * (scores["model"].nunique() > 1)
    if passed.ngroups:
        found = "; ".join(f"the {metric} score of {some(models)}" for metric, models in passed)
        yield f"Significant ({level}): {found}."
    if failed:
        yield f"No {listed(failed, 'or')} score is significant{f' ({level})' * (not passed.ngroups)}."
    if sentence := untestable(scores).strip():
        yield sentence


def _strongest_switch(run: WordOrderRun) -> Iterator[str]:
    effects = run.frames["effects"].dropna(subset="percent")
    mains = effects[(effects["kind"] == "main") & (effects["model"] != ORACLE)]
    if len(mains) and len(run.orders.named) > 1:
        term = mains["percent"].abs().groupby(mains["term"], sort=False).median().idxmax()
        own = mains.loc[mains["term"] == term, "percent"]
        verb = "raises" if own.median() > 0 else "lowers"
        agreeing = f" in the median model ({(own * own.median() > 0).sum()} of {len(own)} go that way)" * (len(own) > 1)
        yield f"Of the switches, {term} matters most: it {verb} perplexity by {abs(own.median()):.2f}%{agreeing}."


def _measure(run: WordOrderRun, metric: str) -> Iterator[str]:
    scores = run.frames.get("measure_scores")
    if scores is not None and len(own := scores[scores["metric"] == metric]):
        best = own.nlargest(1, "mean").iloc[0]
        yield f"Of the measures of the corpora, {best['measure']} has the highest {metric} score ({best['mean']:z.1f})."


def _spread(run: WordOrderRun, metric: str) -> Iterator[str]:
    spread = run.frames.get("spread")
    if (
        spread is not None
        and (own := spread[(spread["metric"] == metric) & (spread["std"] > 0)])["source"].nunique() > 1
    ):
        deviations = (own["std"] ** 2).groupby(own["source"]).mean().sort_values(ascending=False) ** 0.5
        parts = [f"{deviation:.1f} with the {source}" for source, deviation in deviations.items()]
        yield f"Over the pooled runs, a {metric} score varies by about {listed(parts)}."
