"""From the runs of some models to their scores, with all that a reader should be told of them."""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders
from hf_synlm.inputs.errors import InputError, some
from hf_synlm.typology import significance
from hf_synlm.typology.perplexities import described, has_diverged
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.votes import Votes

SCORE_COLUMNS = ["model", "metric", "mean", "std"]
TEST_COLUMNS = ["p_value", "p_corrected", "ci_low", "ci_high"]
# Summing the same costs in another order moves a perplexity by less than this share.
_ROUNDING = 1e-12


class Assessment:
    """`runs` has the columns of perplexities.csv, with every order in every fold. `column` is what is scored.

    `faults` says why a model has no scores. Excluding a diverged run leaves its order out of that fold.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        orders: Orders,
        votes: Votes,
        exclude_diverged: bool = False,
        column: str = "perplexity",
    ) -> None:
        self.orders, self.votes, self.exclude_diverged = orders, votes, exclude_diverged
        self.targets, self.tally = Targets.of(orders, votes), votes.tally(orders)
        is_diverged = has_diverged(runs)
        self.diverged = runs[is_diverged]
        self.models: list[str] = list(runs["model"].unique())
        self.profiles: dict[str, Floats] = {}
        self.folds: dict[str, list[object]] = {}
        self.comps: dict[str, list[str]] = {}
        self.faults: dict[str, str] = {}
        values = runs[column].mask(is_diverged) if exclude_diverged else runs[column]
        for model, own in runs.assign(value=values).groupby("model", sort=False):
            means = own.groupby(["fold", "order"])["value"].mean(skipna=False).unstack()[orders.names]
            if exclude_diverged:
                means = means[means.count(axis=1) > 1]
            self.comps[str(model)] = sorted(set(own["comp"]))
            if fault := self._fault(own, means):
                self.faults[str(model)] = fault
            else:
                self.profiles[str(model)], self.folds[str(model)] = means.to_numpy(float), list(means.index)

    def _fault(self, runs: pd.DataFrame, means: pd.DataFrame) -> str | None:
        broken = runs[~np.isfinite(runs["value"])]
        if len(broken) and not self.exclude_diverged:
            return f"diverged runs have no finite perplexity: {described(broken)}; --exclude-diverged scores the rest"
        if means.empty:
            return "its runs diverged, and no fold is left to score"
        is_constant = ~(means.max(axis=1) - means.min(axis=1) > _ROUNDING * means.abs().max(axis=1))
        if is_constant.any():
            return f"the perplexities of fold {is_constant.idxmax()} are constant, so no order is easier than another"
        return None

    def require_scores(self, source: object) -> None:
        for model, fault in self.faults.items():
            raise InputError(f"{source}: {model}: {fault}" if len(self.models) > 1 else f"{source}: {fault}")
        if not self.targets.values:
            raise InputError(f"{source}: {' '.join(self.notes)}")

    def scores(self, link: str = "1", tests: bool = True) -> pd.DataFrame:
        """The rows of scores.csv. `link` is `log`, or the power to which perplexities are raised."""
        linked = [_linked(profile, link) for profile in self.profiles.values()]
        rows = []
        for model, profile in zip(self.profiles, linked, strict=True):
            for metric, values in self.targets.score(profile).items():
                rows.append((model, metric, values.mean(), values.std(ddof=1) if values.size > 1 else np.nan))
        frame = pd.DataFrame(rows, columns=SCORE_COLUMNS)
        if tests:
            frame[TEST_COLUMNS] = np.nan
            if rows:
                self._add_tests(frame, linked)
        return frame.dropna(subset="mean").reset_index(drop=True)

    def _add_tests(self, frame: pd.DataFrame, profiles: list[Floats]) -> None:
        for metric, values in significance.p_values(self.targets, profiles).items():
            frame.loc[frame["metric"] == metric, ["p_value", "p_corrected"]] = np.c_[values, significance.holm(values)]
        for metric, draws in self._bootstrap(profiles).items():
            frame.loc[frame["metric"] == metric, ["ci_low", "ci_high"]] = significance.interval(draws).T

    def _bootstrap(self, profiles: list[Floats]) -> dict[str, Floats]:
        has_families = self.tally is not None and self.votes.has_families
        return significance.bootstrap(self.targets, self.tally, profiles) if self.tally and has_families else {}

    def compare(self, first: str, second: str) -> pd.DataFrame:
        """The two models' scores on the folds that both have, and whether they differ."""
        if self.comps[first] != self.comps[second]:
            raise InputError(f"{first} and {second} were trained on different comps, so their scores do not compare")
        shared = [fold for fold in self.folds[first] if fold in self.folds[second]]
        if not shared:
            raise InputError(f"{first} and {second} have no fold in common")
        pair = [self.profiles[model][[self.folds[model].index(fold) for fold in shared]] for model in (first, second)]
        p_values, draws = significance.paired_p_values(self.targets, *pair), self._bootstrap(pair)
        rows = []
        for metric, [[one, other]] in significance.mean_scores(self.targets, pair).items():
            bounds = significance.interval(np.subtract(*draws[metric].T)) if metric in draws else [np.nan] * 2
            rows.append((metric, one, other, one - other, p_values[metric], *bounds))
        return pd.DataFrame(rows, columns=["metric", "first", "second", "difference", "p_value", "ci_low", "ci_high"])

    def mean_profile(self, model: str) -> Floats:
        return pd.DataFrame(self.profiles[model]).mean().to_numpy()

    def easiest(self, model: str) -> list[str]:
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
        natural = {metric: values.item() for metric, values in self.targets.score(-self.tally.frequency[None]).items()}
        return {"natural languages": (natural, self._lowest(-self.tally.frequency)), "chance": (chance, [])}

    @cached_property
    def notes(self) -> list[str]:
        by_reason = defaultdict(list)
        for metric, reason in self.targets.omitted.items():
            by_reason[reason].append(metric)
        notes = [f"No {' or '.join(metrics)} score: {reason}." for reason, metrics in by_reason.items()]
        notes += [f"{model} has no scores: {fault}." for model, fault in self.faults.items()]
        for model, profile in self.profiles.items():
            if undefined := [
                metric for metric, values in self.targets.score(profile).items() if np.isnan(values).any()
            ]:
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
        fate = "left out" if self.exclude_diverged else "kept; --exclude-diverged leaves them out"
        for model, own in self.diverged.groupby("model", sort=False):
            if model not in self.faults:
                notes.append(
                    f"{model} has diverged runs, above twice their fold's median "
                    f"or not finite: {described(own)}. They are {fate}."
                )
        return notes


def _linked(profile: Floats, link: str) -> Floats:
    if link.lower() == "log":
        return np.log(profile)
    try:
        power = float(link)
    except ValueError:
        power = math.nan
    if not 0 < power <= 100:
        raise InputError(f"the link must be log, or a power above 0 and at most 100, not {link!r}")
    return profile if power == 1 else (profile / np.nanmax(profile, axis=1, keepdims=True)) ** power
