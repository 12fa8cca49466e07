"""`Assessment`: the typology scores of some models' perplexities, with their tests and notes."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import InputError, listed, some
from hf_synlm.typology import significance
from hf_synlm.typology.divergence import described, divergence_warnings, has_diverged
from hf_synlm.typology.effects import switch_effects
from hf_synlm.typology.perplexities import cost_column
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.votes import Votes

SCORE_COLUMNS = ["model", "metric", "mean", "std"]
TEST_COLUMNS = ["p_value", "p_corrected", "threshold", "testable", "ci_low", "ci_high"]
# Summing the same costs in another order moves a perplexity by less than this share.
_ROUNDING = 1e-12
_UNWEIGHTED = {
    "mrr": "the possible orders are counted in languages",
    **dict.fromkeys(("harmony", "left"), "harmony and left use no frequencies"),
}


class Assessment:
    """The scores of each model in a table of runs.

    `runs` has the columns of perplexities.csv, with every order in every fold, and `column` is the one that is scored:
    by default `bits_per_sentence` if it is there, and else `perplexity`. A run that is marked `failed`, or diverged and
    is not kept, leaves its order out of that fold. Without either column, no run counts as diverged.

    `profiles` holds each scored model's [folds, orders] values, and `faults` says why any other has no scores. A switch
    that the votes do not cover is averaged over, as Comp is, and is then no part of `orders`.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        orders: Orders,
        votes: Votes,
        keep_diverged: bool = False,
        column: str | None = None,
    ) -> None:
        self.runs, self.column, self.keep_diverged = (
            runs,
            column or cost_column(runs),
            keep_diverged,
        )
        self._is_of_models = cost_column(runs) in runs
        self._given_orders, self._given_votes = orders, votes
        self.orders, self.votes, self._order_names = votes.on_known_switches(orders)
        self.targets, self.tally = (
            Targets.of(self.orders, self.votes),
            self.votes.tally(self.orders),
        )
        is_diverged = has_diverged(runs) if self._is_of_models else pd.Series(False, runs.index)
        self.diverged = runs[is_diverged]
        self.models: list[str] = list(runs["model"].unique())
        self.profiles: dict[str, Floats] = {}
        self.folds: dict[str, list[object]] = {}
        self.comps = {str(model): _comps(rows) for model, rows in runs.groupby("model")}
        self.faults: dict[str, str] = {}
        values = runs[self.column] if keep_diverged else runs[self.column].mask(is_diverged)
        is_left_out = runs.get("failed", False) | (is_diverged & (not keep_diverged))
        broken = runs[~(np.isfinite(values) | is_left_out)]
        means = self.order_means(values)
        for model in self.models:
            by_fold = means.loc[model]
            by_fold = by_fold[by_fold.count(axis=1) > 1]
            if fault := self._fault(broken[broken["model"] == model], by_fold):
                self.faults[model] = fault
            else:
                self.profiles[model], self.folds[model] = (
                    by_fold.to_numpy(float),
                    list(by_fold.index),
                )

    def only(self, models: Collection[str]) -> "Assessment":
        """The assessment of just these models."""
        runs = self.runs[self.runs["model"].isin(models)]
        return Assessment(
            runs, self._given_orders, self._given_votes, self.keep_diverged, self.column
        )

    def order_means(self, values: pd.Series) -> pd.DataFrame:
        """The runs' values averaged over comps: a row a model and fold, a column an order. NaN if any comp's is."""
        groups = values.groupby(
            [self.runs["model"], self.runs["fold"], self.runs["order"].map(self._order_names)]
        )
        means = groups.mean().where(groups.count() == groups.size())
        return means.unstack().reindex(columns=self.orders.names)

    def _fault(self, broken: pd.DataFrame, means: pd.DataFrame) -> str | None:
        is_model = self._is_of_models
        if len(self.orders.names) == 1:
            return "there is only one order"
        if len(broken) and is_model:
            return f"diverged runs have no finite perplexity, so they cannot be kept: {described(broken)}"
        if means.empty or len(broken):
            return (
                "its runs diverged, and no fold is left to score"
                if is_model
                else "some values are not finite"
            )
        values = means.to_numpy(float)
        is_constant = ~(
            np.nanmax(values, 1) - np.nanmin(values, 1) > _ROUNDING * np.nanmax(np.abs(values), 1)
        )
        if is_constant.any():
            what, fold = (
                "perplexities" if self.column == "perplexity" else "values",
                means.index[is_constant.argmax()],
            )
            return f"the {what} of fold {fold} are constant, so no order is easier than another"
        return None

    def require_scores(self, source: object) -> None:
        """Raise an `InputError` unless every model has scores."""
        if not self.targets.values:
            raise InputError(f"{source}: {' '.join(self.notes)}")
        for model, fault in self.faults.items():
            raise InputError(
                f"{source}: {model}: {fault}" if len(self.models) > 1 else f"{source}: {fault}"
            )

    def effects(self, link: str = "1") -> pd.DataFrame:
        """The rows of effects.csv. They use no frequencies, and so have every switch."""
        if self.orders != self._given_orders:
            return Assessment(
                self.runs, self._given_orders, Votes(), self.keep_diverged, self.column
            ).effects(link)
        with np.errstate(over="ignore"):
            linked = {
                model: _linked(profile, link, scaled=False)
                for model, profile in self.profiles.items()
            }
        if any(np.isinf(profile).any() for profile in linked.values()):
            raise InputError(f"these values to the power {link} are too large to compute with")
        return with_model_facts(switch_effects(self.orders, linked), self.runs)

    def fold_scores(self, link: str = "1") -> dict[str, dict[str, Floats]]:
        """By model and metric, the score of each of the model's `folds`."""
        if not self.profiles:
            return {}
        scores = self.targets.score(_linked(np.concatenate(list(self.profiles.values())), link))
        ends = np.cumsum([len(profile) for profile in self.profiles.values()])
        return {
            model: {
                metric: values[0, end - len(profile) : end] for metric, values in scores.items()
            }
            for (model, profile), end in zip(self.profiles.items(), ends, strict=True)
        }

    def scores(self, link: str = "1", tests: bool = True) -> pd.DataFrame:
        """The rows of scores.csv. `link` is `log`, or the power to which perplexities are raised."""
        frame = summary(self.fold_scores(link))
        if tests:
            frame = frame.assign(
                **self._tests([_linked(profile, link) for profile in self.profiles.values()])
            )
        return with_model_facts(frame.dropna(subset="mean").reset_index(drop=True), self.runs)

    def _tests(self, profiles: list[Floats]) -> dict[str, Any]:
        if not (profiles and self.targets.values):
            return dict.fromkeys(TEST_COLUMNS, np.nan)
        draws, by_metric = self._bootstrap(profiles), []
        for metric, test in significance.relabelled(self.targets, profiles).items():
            bounds = (
                significance.interval(draws[metric])
                if metric in draws
                else np.full((2, len(profiles)), np.nan)
            )
            testable = np.full(len(profiles), test.is_testable)
            by_metric.append([test.p_values, test.p_corrected, test.thresholds, testable, *bounds])
        return {
            name: np.ravel(values, "F")
            for name, *values in zip(TEST_COLUMNS, *by_metric, strict=True)
        }

    def _bootstrap(self, profiles: list[Floats]) -> dict[str, Floats]:
        has_families = self.tally is not None and self.votes.has_families
        return (
            significance.bootstrap(self.targets, self.tally, profiles)
            if self.tally and has_families
            else {}
        )

    def compare(self, first: str, second: str, link: str = "1") -> pd.DataFrame:
        """The two models' scores on the folds that both have, and whether they differ."""
        if self.comps[first] != self.comps[second]:
            raise InputError(
                f"{first} and {second} were trained on different comps, so their scores do not compare"
            )
        shared = [fold for fold in self.folds[first] if fold in self.folds[second]]
        if not shared:
            raise InputError(f"{first} and {second} have no fold in common")
        pair = [
            self.profiles[model][[self.folds[model].index(fold) for fold in shared]]
            for model in (first, second)
        ]
        pair = [_linked(profile, link) for profile in pair]
        tests, draws = (
            significance.relabelled_difference(self.targets, *pair),
            self._bootstrap(pair),
        )
        rows = []
        for metric, [[one, other]] in self.targets.mean_scores(pair).items():
            bounds = (
                significance.interval(np.subtract(*draws[metric].T))
                if metric in draws
                else [np.nan] * 2
            )
            test = tests[metric]
            rows.append(
                (metric, one, other, one - other, test.p_values[0], *bounds, test.is_testable)
            )
        columns = [
            "metric",
            "first",
            "second",
            "difference",
            "p_value",
            "ci_low",
            "ci_high",
            "testable",
        ]
        return pd.DataFrame(rows, columns=columns)

    def mean_profile(self, model: str) -> Floats:
        """Each order's mean over the folds."""
        return pd.DataFrame(self.profiles[model]).mean().to_numpy()

    def easiest(self, model: str) -> list[str]:
        """The three orders with the lowest mean, the lowest first."""
        return self._lowest(self.mean_profile(model))

    def _lowest(self, values: Floats) -> list[str]:
        return [self.orders.names[index] for index in np.argsort(values, kind="stable")[:3]]

    def references(self) -> dict[str, tuple[dict[str, float], list[str]]]:
        """The scores and top orders of a model that follows the frequencies, and of one that guesses."""
        chance = dict.fromkeys(self.targets.values, 0.0)
        if "mrr" in chance:
            chance["mrr"] = 100 * float(np.mean(1 / np.arange(1, len(self.orders.names) + 1)))
        if self.tally is None:
            return {"chance": (chance, [])}
        natural = {
            metric: values.item()
            for metric, values in self.targets.score(-self.tally.frequency[None]).items()
        }
        return {
            "natural languages": (natural, self._lowest(-self.tally.frequency)),
            "chance": (chance, []),
        }

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the scores should know: which are missing and why, and the `warnings`."""
        by_reason = defaultdict(list)
        for metric, reason in self.targets.omitted.items():
            by_reason[reason].append(metric)
        notes = [
            f"No {listed(metrics, 'or')} score: {reason}." for reason, metrics in by_reason.items()
        ]
        if self.targets.values:
            notes += [f"{model} has no scores: {fault}." for model, fault in self.faults.items()]
        unweighted = [metric for metric in self.targets.values if metric in _UNWEIGHTED]
        if unweighted and self.votes.weighting != "language":
            causes = "; ".join(dict.fromkeys(_UNWEIGHTED[metric] for metric in unweighted))
            notes.append(
                f"Weighting by {self.votes.weighting} cannot change {listed(unweighted, 'or')}: {causes}."
            )
        for model, scores in self.fold_scores().items():
            if undefined := [metric for metric, values in scores.items() if np.isnan(values).any()]:
                notes.append(
                    f"{model} has no {' or '.join(undefined)} score: the orders that it compares do not differ."
                )
        by_basis = defaultdict(list)
        for model, folds in self.folds.items():
            comps = f", comp {' and '.join(self.comps[model])}" if any(self.comps[model]) else ""
            by_basis[f"fold {some(folds, 10)}{comps}"].append(model)
        if len(by_basis) > 1:
            bases = "; ".join(f"{some(models)}: {basis}" for basis, models in by_basis.items())
            notes.append(f"The rows are of different data ({bases}).")
        return notes + self.warnings

    @cached_property
    def warnings(self) -> list[str]:
        """The notes that change what the scores mean: a switch that is averaged over, and doubtful perplexities."""
        notes = []
        if unknown := self._given_votes.unknown_switches(self._given_orders):
            notes.append(
                f"The frequencies have no feature for {listed(unknown)}, so the scores average over "
                f"{'them' if unknown[1:] else 'it'}, and compare the {len(self.orders.names)} orders of "
                f"{listed([switch.name for switch in self.orders.named])}."
            )
        if self.column == "perplexity" and self._given_orders.differ_in_length:
            notes.append(
                "These languages differ in length, and a word that is easy to predict lowers a "
                "perplexity without making anything easier. Score bits_per_sentence instead."
            )
        fate = "kept" if self.keep_diverged else "left out"
        for model, runs in self.diverged.groupby("model", sort=False):
            if model not in self.faults:
                notes.append(
                    f"{model} has diverged runs, above twice their fold's median perplexity "
                    f"or not finite: {described(runs)}. They are {fate}."
                )
        return notes + (divergence_warnings(self.runs) if self._is_of_models else [])


def _comps(runs: pd.DataFrame) -> list[str]:
    """The comps that one model's orders are averaged over, or `follows` if each order has its own."""
    comps = sorted(runs["comp"].unique())
    return (
        ["follows"]
        if len(comps) > 1 and (runs.groupby("order")["comp"].nunique() == 1).all()
        else comps
    )


def summary(fold_scores: Mapping[str, Mapping[str, Floats]]) -> pd.DataFrame:
    """The mean and standard deviation over folds, for each model and metric."""
    rows = [
        (model, metric, values.mean(), values.std(ddof=1) if values.size > 1 else np.nan)
        for model, scores in fold_scores.items()
        for metric, values in scores.items()
    ]
    return pd.DataFrame(rows, columns=SCORE_COLUMNS)


def with_model_facts(frame: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Add to a table of models what `runs` knows of its neural ones.

    Returns:
        The table with each model's mean number of `parameters`, and whether it has `learnt` in
        every fold. A column that would be empty is left out.
    """
    if "model" not in frame:
        return frame
    if "parameters" in runs and "parameters" not in frame:
        means = runs.groupby("model")["parameters"].mean().round()
        counts = frame["model"].map(means).astype(float)
        if counts.count():
            frame = frame.assign(parameters=counts if counts.hasnans else counts.astype(int))
    if "learnt" in runs and "learnt" not in frame:
        in_every_fold = runs.dropna(subset="learnt").groupby("model")["learnt"].all()
        learnt = frame["model"].map(in_every_fold).astype("boolean")
        if learnt.count():
            frame = frame.assign(learnt=learnt)
    return frame


def _linked(profile: Floats, link: str, scaled: bool = True) -> Floats:
    """The values' log, or their power. Scaling each fold to at most 1 changes no score, and prevents overflow."""
    if link.strip().lower() == "log":
        return np.log(profile)
    try:
        power = float(link)
    except ValueError:
        power = math.nan
    if not 0 < power <= 100:
        raise InputError(f"the link must be log, or a power above 0 and at most 100, not {link!r}")
    if power == 1:
        return profile
    return (profile / np.nanmax(profile, axis=1, keepdims=True) if scaled else profile) ** power
