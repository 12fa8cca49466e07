"""`Assessment`: the typology scores of some models, with their significance tests and notes.

The word-order study, `synlm score` and the `evaluate` metric all score through this class. A comp
is the value of a switch, such as Comp, that an order's name leaves out. An order's cost is the mean
over its comps. A grammar without such a switch has the one comp "".
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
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
# The scores that no weighting of the votes can change, each with the reason.
_UNWEIGHTED = {
    "mrr": "mrr always counts each language once",
    "harmony": "harmony and left use no frequencies",
    "left": "harmony and left use no frequencies",
}


class Assessment:
    """The typology scores of each model in a table of runs.

    A run is one model trained on one language in one fold. A run that is marked `failed`, or that
    has diverged and is not kept, leaves its order out of that fold.

    Several methods take a `link`, which transforms the costs before they are scored. It is `log`,
    or the power to which they are raised.

    Args:
        runs: A table with the columns of perplexities.csv, and with every order in every fold.
        orders: The grammar's word orders.
        votes: How common each order is. The scores average over any switch that the votes do not
            cover, as they do over Comp.
        keep_diverged: Whether to score the runs that have diverged.
        column: The column to score. By default it is `bits_per_sentence` if the table has that,
            and otherwise `perplexity`. In a table with neither, no run counts as diverged.

    Attributes:
        orders: The orders that are compared. They lack any switch that is averaged over.
        votes: The votes on those orders.
        targets: What the costs are compared with. Its `values` has an entry for each metric that
            can be computed.
        tally: The votes for each order, or None if there are no frequencies.
        models: The names of all the models.
        diverged: The rows of `runs` that have diverged.
        comps: By model, the comps over which its orders are averaged.
        profiles: By model, its [folds, orders] costs. NaN is an order that is left out.
        folds: By model, the fold of each row of its profile.
        faults: For each model that has no profile, the reason.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        orders: Orders,
        votes: Votes,
        keep_diverged: bool = False,
        column: str | None = None,
    ) -> None:
        self.runs = runs
        self.column = column or cost_column(runs)
        self.keep_diverged = keep_diverged
        # A table with neither bits per sentence nor perplexities holds some measure of the corpora,
        # which cannot diverge.
        self._is_of_models = cost_column(runs) in runs
        self._given_orders = orders
        self._given_votes = votes
        # `_order_names` maps the name of each given order to that of the order which covers it.
        self.orders, self.votes, self._order_names = votes.on_known_switches(orders)
        self.targets = Targets.of(self.orders, self.votes)
        self.tally = self.votes.tally(self.orders)
        is_diverged = has_diverged(runs) if self._is_of_models else pd.Series(False, runs.index)
        self.diverged = runs[is_diverged]
        self.models: list[str] = list(runs["model"].unique())
        self.comps = {str(model): _comps(rows) for model, rows in runs.groupby("model")}

        values = runs[self.column] if keep_diverged else runs[self.column].mask(is_diverged)
        is_left_out = runs.get("failed", False) | (is_diverged & (not keep_diverged))
        broken = runs[~(np.isfinite(values) | is_left_out)]
        means = self.order_means(values)
        self.profiles: dict[str, Floats] = {}
        self.folds: dict[str, list[object]] = {}
        self.faults: dict[str, str] = {}
        for model in self.models:
            by_fold = means.loc[model]
            by_fold = by_fold[by_fold.count(axis=1) > 1]  # a fold needs two orders to compare
            fault = self._fault(broken[broken["model"] == model], by_fold)
            if fault:
                self.faults[model] = fault
            else:
                self.profiles[model] = by_fold.to_numpy(float)
                self.folds[model] = list(by_fold.index)

    def only(self, models: Collection[str]) -> "Assessment":
        """Return the assessment of just these `models`."""
        return self._again(self.runs[self.runs["model"].isin(models)], self._given_votes)

    def _again(self, runs: pd.DataFrame, votes: Votes) -> "Assessment":
        return Assessment(runs, self._given_orders, votes, self.keep_diverged, self.column)

    def order_means(self, values: pd.Series) -> pd.DataFrame:
        """Average `values`, of which each run has one, over the comps of each order.

        Returns:
            A table with a row for each model and fold, and a column for each order. A cell is NaN
            if the value of any of its comps is.
        """
        orders = self.runs["order"].map(self._order_names)
        groups = values.groupby([self.runs["model"], self.runs["fold"], orders])
        means = groups.mean().where(groups.count() == groups.size())
        return means.unstack().reindex(columns=self.orders.names)

    def _fault(self, broken: pd.DataFrame, means: pd.DataFrame) -> str | None:
        """Return why a model cannot be scored, or None if it can.

        `broken` has its runs that are kept but not finite, and `means` has its usable folds.
        """
        if len(self.orders.names) == 1:
            return "there is only one order"
        if len(broken) and self._is_of_models:
            cause = "diverged runs have no finite perplexity, so they cannot be kept"
            return f"{cause}: {described(broken)}"
        if means.empty and self._is_of_models:
            return "its runs diverged, and no fold is left to score"
        if means.empty or len(broken):
            return "some values are not finite"
        values = means.to_numpy(float)
        ranges = np.nanmax(values, 1) - np.nanmin(values, 1)
        is_constant = ~(ranges > _ROUNDING * np.nanmax(np.abs(values), 1))
        if is_constant.any():
            what = "perplexities" if self.column == "perplexity" else "values"
            fold = means.index[is_constant.argmax()]
            return f"the {what} of fold {fold} are constant, so no order is easier than another"
        return None

    def require_scores(self, source: object) -> None:
        """Raise an `InputError`, which begins with `source`, unless every model has scores."""
        if not self.targets.values:
            raise InputError(f"{source}: {' '.join(self.notes)}")
        for model, fault in self.faults.items():
            place = f"{source}: {model}" if len(self.models) > 1 else source
            raise InputError(f"{place}: {fault}")

    def effects(self, link: str = "1") -> pd.DataFrame:
        """Return the rows of effects.csv: each switch's effect on the costs, after the `link`.

        Effects use no frequencies, so they cover even the switches that the scores average over.
        """
        if self.orders != self._given_orders:  # with empty votes, no switch is averaged over
            return self._again(self.runs, Votes()).effects(link)
        with np.errstate(over="ignore"):
            linked = {
                model: _linked(profile, link, scaled=False)
                for model, profile in self.profiles.items()
            }
        if any(np.isinf(profile).any() for profile in linked.values()):
            raise InputError(f"these values to the power {link} are too large to compute with")
        return with_model_facts(switch_effects(self.orders, linked), self.runs)

    def fold_scores(self, link: str = "1") -> dict[str, dict[str, Floats]]:
        """Score the costs after the `link`, and return the [folds] scores by model and metric."""
        if not self.profiles:
            return {}
        all_folds = np.concatenate(list(self.profiles.values()))
        scores = self.targets.score(_linked(all_folds, link))
        by_model = {}
        start = 0
        for model, profile in self.profiles.items():
            end = start + len(profile)
            # `values` is [1, all folds]. Only shuffled or resampled targets give more rows.
            by_model[model] = {metric: values[0, start:end] for metric, values in scores.items()}
            start = end
        return by_model

    def scores(self, link: str = "1", tests: bool = True) -> pd.DataFrame:
        """Return the rows of scores.csv, one for each model and metric that has a score.

        Args:
            link: `log`, or the power to which the costs are raised.
            tests: Whether to add the p-values and confidence intervals, which take longer.
        """
        frame = summary(self.fold_scores(link))
        if tests:
            profiles = [_linked(profile, link) for profile in self.profiles.values()]
            frame = frame.assign(**self._tests(profiles))
        return with_model_facts(frame.dropna(subset="mean").reset_index(drop=True), self.runs)

    def _tests(self, profiles: list[Floats]) -> dict[str, Any]:
        """Return the `TEST_COLUMNS`, with their rows in the order of `summary`."""
        if not (profiles and self.targets.values):
            return dict.fromkeys(TEST_COLUMNS, np.nan)
        draws = self._bootstrap(profiles)
        by_metric = []
        # The test asks how often a model scores as high when the orders' names are permuted.
        for metric, test in significance.relabelled(self.targets, profiles).items():
            bounds = np.full((2, len(profiles)), np.nan)
            if metric in draws:
                bounds = significance.interval(draws[metric])
            testable = np.full(len(profiles), test.is_testable)
            by_metric.append([test.p_values, test.p_corrected, test.thresholds, testable, *bounds])
        # Each column is [metrics, models] here, and the table lists one model's metrics together.
        columns = zip(TEST_COLUMNS, *by_metric, strict=True)
        return {name: np.transpose(values).ravel() for name, *values in columns}

    def _bootstrap(self, profiles: list[Floats]) -> dict[str, Floats]:
        """Return by metric the [resamples, profiles] scores, resampling language families."""
        if self.tally is None or not self.votes.has_families:
            return {}
        return significance.bootstrap(self.targets, self.tally, profiles)

    def compare(self, first: str, second: str, link: str = "1") -> pd.DataFrame:
        """Test whether two models' scores differ, on the folds that both have.

        Args:
            first: The name of one model.
            second: The name of the other, whose score is subtracted.
            link: `log`, or the power to which the costs are raised.

        Returns:
            A row for each metric, with the two scores and their difference. The difference has a
            two-sided p-value, and a confidence interval over language families.
        """
        if self.comps[first] != self.comps[second]:
            raise InputError(
                f"{first} and {second} were trained on different comps, "
                "so their scores cannot be compared"
            )
        shared = [fold for fold in self.folds[first] if fold in self.folds[second]]
        if not shared:
            raise InputError(f"{first} and {second} have no fold in common")
        pair = []
        for model in (first, second):
            shared_rows = [self.folds[model].index(fold) for fold in shared]
            pair.append(_linked(self.profiles[model][shared_rows], link))
        tests = significance.relabelled_difference(self.targets, *pair)
        draws = self._bootstrap(pair)
        rows = []
        for metric, scores in self.targets.mean_scores(pair).items():
            one, other = scores[0]  # `scores` is [1, models]
            low = high = np.nan
            if metric in draws:
                low, high = significance.interval(draws[metric][:, 0] - draws[metric][:, 1])
            (p_value,), is_testable = tests[metric].p_values, tests[metric].is_testable
            rows.append((metric, one, other, one - other, p_value, low, high, is_testable))
        of_test = ["p_value", "ci_low", "ci_high", "testable"]
        return pd.DataFrame(rows, columns=["metric", "first", "second", "difference", *of_test])

    def mean_profile(self, model: str) -> Floats:
        """Return the [orders] costs of a `model`, averaged over the folds."""
        return mean_over_folds(pd.DataFrame(self.profiles[model])).to_numpy()

    def easiest(self, model: str) -> list[str]:
        """Return the three orders that cost a `model` least, with the easiest first."""
        return self._lowest(self.mean_profile(model))

    def _lowest(self, values: Floats) -> list[str]:
        return [self.orders.names[index] for index in np.argsort(values, kind="stable")[:3]]

    def references(self) -> dict[str, tuple[dict[str, float], list[str]]]:
        """Return the scores and the easiest orders of two imaginary models, by name.

        `natural languages` finds an order the easier the more common it is, and `chance` guesses.
        The first is left out if there are no frequencies.
        """
        chance = dict.fromkeys(self.targets.values, 0.0)
        if "mrr" in chance:
            # A guess gives an order each rank equally often, so this is the mean of 1 / rank.
            chance["mrr"] = 100 * float(np.mean(1 / np.arange(1, len(self.orders.names) + 1)))
        if self.tally is None:
            return {"chance": (chance, [])}
        costs = -self.tally.frequency
        scores = self.targets.score(costs[None])
        natural = {metric: values.item() for metric, values in scores.items()}
        return {"natural languages": (natural, self._lowest(costs)), "chance": (chance, [])}

    @cached_property
    def notes(self) -> list[str]:
        """Sentences for a reader of the scores: which are missing and why, and the `warnings`."""
        return [
            *self._omission_notes(),
            *self._weighting_notes(),
            *self._undefined_score_notes(),
            *self._different_data_notes(),
            *self.warnings,
        ]

    def _omission_notes(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for metric, reason in self.targets.omitted.items():
            by_reason[reason].append(metric)
        for reason, metrics in by_reason.items():
            yield f"No {listed(metrics, 'or')} score: {reason}."
        if self.targets.values:
            for model, fault in self.faults.items():
                yield f"{model} has no scores: {fault}."

    def _weighting_notes(self) -> Iterator[str]:
        weighting = self.votes.weighting
        unweighted = [metric for metric in self.targets.values if metric in _UNWEIGHTED]
        if unweighted and weighting != "language":
            causes = "; ".join(dict.fromkeys(_UNWEIGHTED[metric] for metric in unweighted))
            scores = listed(unweighted, "or")
            yield f"Weighting by {weighting} cannot change a model's {scores}: {causes}."

    def _undefined_score_notes(self) -> Iterator[str]:
        for model, scores in self.fold_scores().items():
            undefined = [metric for metric, values in scores.items() if np.isnan(values).any()]
            if undefined:
                metrics = " or ".join(undefined)
                cause = "the orders that it compares do not differ, or fewer than three are left"
                yield f"{model} has no {metrics} score: {cause}."

    def _different_data_notes(self) -> Iterator[str]:
        by_basis = defaultdict(list)
        for model, folds in self.folds.items():
            basis = f"fold {some(folds, 10)}"
            if any(self.comps[model]):
                basis += f", comp {' and '.join(self.comps[model])}"
            by_basis[basis].append(model)
        if len(by_basis) > 1:
            bases = "; ".join(f"{some(models)}: {basis}" for basis, models in by_basis.items())
            yield f"The models were scored on different data ({bases})."

    @cached_property
    def warnings(self) -> list[str]:
        """The notes that change what the scores mean, such as those about diverged runs."""
        notes = []
        unknown = self._given_votes.unknown_switches(self._given_orders)
        if unknown:
            pronoun = "them" if len(unknown) > 1 else "it"
            known = listed([switch.name for switch in self.orders.named])
            notes.append(
                f"The frequencies have no feature for {listed(unknown)}, so the scores average "
                f"over {pronoun}, and compare the {len(self.orders.names)} orders of {known}. "
                "To compare all orders, give --frequencies that have every switch."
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
                    f"{model} has diverged runs: {described(runs)}. They are {fate}. A training "
                    "has diverged if its perplexity is over twice its fold's median, or not finite."
                )
        if self._is_of_models:
            notes += divergence_warnings(self.runs)
        return notes

    def identical_replicates(self) -> list[str]:
        """Return a warning if a model has the same costs in two of the folds that were pooled."""
        profiles = self.profiles
        repeated = [model for model in profiles if pd.DataFrame(profiles[model]).duplicated().any()]
        if not repeated:
            return []
        return [
            f"Some replicates of {some(repeated)} are identical, as their runs differ in no "
            "seed that matters to them. The standard deviations are therefore too small."
        ]


def mean_over_folds(costs: pd.DataFrame) -> pd.Series:
    """Average [folds, orders] `costs`, in which NaN is an order that is left out of a fold.

    Folds differ more than orders do, so an order that lacks a hard fold would seem easy. The folds
    are therefore first brought to one level, which is measured on the orders that they all have.
    """
    complete = costs.dropna(axis=1)
    if complete.empty or complete.shape == costs.shape:
        return costs.mean()
    levels = complete.mean(axis=1)
    return costs.sub(levels - levels.mean(), axis=0).mean()


def _comps(runs: pd.DataFrame) -> list[str]:
    """Return the comps over which a model's orders are averaged.

    If each order has just one comp, and they differ, return `follows`, as in `--comp follows`.
    """
    comps = sorted(runs["comp"].unique())
    if len(comps) > 1 and (runs.groupby("order")["comp"].nunique() == 1).all():
        return ["follows"]
    return comps


def summary(fold_scores: Mapping[str, Mapping[str, Floats]]) -> pd.DataFrame:
    """Return the mean and the standard deviation of `fold_scores`, for each model and metric."""
    rows = [
        (model, metric, values.mean(), values.std(ddof=1) if values.size > 1 else np.nan)
        for model, scores in fold_scores.items()
        for metric, values in scores.items()
    ]
    return pd.DataFrame(rows, columns=SCORE_COLUMNS)


def with_model_facts(frame: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Add to a table of models what the runs record about the neural ones.

    Args:
        frame: The table. If it has no column `model`, it is returned as it is.
        runs: The models' runs.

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
    """Return the logarithm of a profile's values, or a power of them.

    If `scaled` is set, each fold is first divided by its greatest value. That changes no score, and
    keeps a high power from overflowing.
    """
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
    if scaled:
        profile = profile / np.nanmax(profile, axis=1, keepdims=True)
    return profile**power
