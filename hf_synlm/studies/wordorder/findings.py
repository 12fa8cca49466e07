"""A word-order run's findings, in a few plain sentences."""

from collections.abc import Iterator

import pandas as pd

from hf_synlm.io.errors import listed
from hf_synlm.studies.wordorder.journal import ORACLE
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.significance import SIGNIFICANT
from hf_synlm.typology.tables import p_text, untestable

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
        *_significant(scores),
        *_highest(run, scores),
        *_strongest_switch(run),
        *_measure(run, metric),
        *_spread(run, metric),
    ]


def _significant(scores: pd.DataFrame) -> Iterator[str]:
    passed = scores[scores["p_corrected"] < SIGNIFICANT].groupby("metric", sort=False)["model"]
    failed = [name for name in scores.loc[scores["testable"], "metric"].unique() if name not in passed.groups]
    level = f"p < {SIGNIFICANT}" + ", corrected over the models" * (scores["model"].nunique() > 1)
    for metric in filter(passed.groups.__contains__, _MEANINGS):
        models = list(passed.get_group(metric))
        yield f"{listed(models)} lean{'s' * (len(models) == 1)} towards {_MEANINGS[metric]} ({metric} score, {level})."
    if failed:
        yield f"No {listed(failed, 'or')} score is beyond chance{f' ({level})' * (not passed.ngroups)}."
    if sentence := untestable(scores).strip():
        yield sentence


def _highest(run: WordOrderRun, scores: pd.DataFrame) -> Iterator[str]:
    learners = scores[scores["model"] != ORACLE] if (scores["model"] != ORACLE).any() else scores
    chance, metric = run.assessment.references()["chance"][0], scores["metric"].iloc[0]
    for _, best in learners[learners["metric"] == metric].nlargest(1, "mean").iterrows():
        which = "highest " * (learners["model"].nunique() > 1)
        scale = f"chance is {chance[metric]:.3g}" + " and full agreement 100" * (metric != "mrr")
        yield f"The {which}{metric} score is {best['model']}'s {best['mean']:z.1f}{_p_of(best)}, where {scale}."
    if len(learners) < len(scores):
        floor = scores[scores["model"] == ORACLE].iloc[0]
        yield f"The true grammar itself has a {floor['metric']} score of {floor['mean']:z.1f}."


def _p_of(score: pd.Series) -> str:
    return f" (p = {p_text(score['p_corrected'])})".replace("= <", "< ") if score["testable"] else ""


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
        figure = f"{best['mean']:z.1f}{_p_of(best)}"
        yield f"Of the measures of the corpora, {best['measure']} has the highest {metric} score, {figure}."


def _spread(run: WordOrderRun, metric: str) -> Iterator[str]:
    spread = run.frames.get("spread")
    if (
        spread is not None
        and (own := spread[(spread["metric"] == metric) & (spread["std"] > 0)])["source"].nunique() > 1
    ):
        deviations = (own["std"] ** 2).groupby(own["source"]).mean().sort_values(ascending=False) ** 0.5
        parts = [f"{deviation:.1f} with the {source}" for source, deviation in deviations.items()]
        yield f"Over the pooled runs, a {metric} score varies by about {listed(parts)}."
