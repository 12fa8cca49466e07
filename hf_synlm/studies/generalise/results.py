"""The tables of the study that withholds a construction: every cost and accuracy, and the gaps.

Each model has two trainings: `without` the construction, and a `control` that loses as much other
text. It has two tests: the `withheld` sentences, which have the construction, and the `other` ones.
Its gap is (without - control) on the withheld sentences, minus the same on the others. A stage is
the share of the training that is done, so the stage 1 is the finished model.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.data.withholding import CONTROL, OTHER, TRAININGS, WITHHELD, WITHOUT
from hf_synlm.intervals import Estimate, holm, student_mean
from hf_synlm.models.oracle.architecture import ORACLE
from hf_synlm.models.registry import JOINT
from hf_synlm.studies.comparison.learning import Learning, unlearnt_models
from hf_synlm.studies.folder import RunFolder
from hf_synlm.typology.divergence import DIVERGED_FACTOR

SUITE = "suite"  # the `test` of a user's own items, which are not split into withheld and other
_RUN = ["model", "order", "fold", "training", "stage"]
_AMOUNTS = ["sentences", "words", "bits_per_word"]
_COSTS = [*_RUN, "test", *_AMOUNTS]
_TALLIES = [*_RUN, "test", "condition", "correct", "items"]
_GAPS = ["model", "order", "stage", "gap", "low", "high", "p_value", WITHHELD, OTHER, "folds"]
_TESTED = ["model", "order", "stage", "condition", "test"]
_ACCURACIES = [*_TESTED, "items", WITHOUT, "without_low", "without_high", CONTROL]
_DIFFERENCE = ["difference", "low", "high", "p_value"]


class GeneraliseRun:
    """A run folder of this study.

    Args:
        folder: The folder.

    Attributes:
        costs: A row for each model, order, fold, training, stage and test.
        tallies: Such rows for each `condition`, which is a kind of minimal pair or one of the
            user's test suites. They count its `items`, and how many of them are `correct`.
        learning: The neural models' learning curves, and whether each has learnt.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        # Like `left_out`, this finds a diverged training by comparing it with its other folds.
        self.learning = Learning(folder, by_replicates=True)
        models = list(self.description["model_settings"])
        orders = self.description["orders"]

        def rank(key: tuple[Any, ...]) -> tuple[int, ...]:
            model, fold, order, training = key
            return models.index(model), orders.index(order), fold, TRAININGS.index(training)

        costs, tallies = [], []
        for key in sorted(folder.results, key=rank):
            _, fold, order, training = key
            for line in folder.results[key]:
                model = line["row"]
                if model.endswith(JOINT):
                    continue  # a cost of words and tree together compares with no cost of words
                run = model, order, fold, training, line["stage"]
                for test, cost in line["tests"].items():
                    costs.append((*run, test, *(cost[name] for name in _AMOUNTS)))
                tallies += [(*run, *tally) for tally in self._tallies_of(line)]
        self.costs = self.learning.added_to(pd.DataFrame(costs, columns=_COSTS))
        self.tallies = pd.DataFrame(tallies, columns=_TALLIES)

    def _tallies_of(self, line: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
        """Yield the test, the condition, the number right and the number of all, for each set."""
        for name, counts in line.get("pairs", {}).items():
            condition, _, test = name.rpartition(" ")  # as in "switch VP withheld"
            yield test, condition, *counts
        for name, digest in self.description["suites"].items():
            counts = line.get("suites", {}).get(digest)  # stored under a hash of the suite
            if counts:
                yield SUITE, name, *counts

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The trainings that diverged: their perplexity is infinite, or twice the folds' median.

        With `keep_diverged`, only those whose cost is not finite are left out.
        """
        costs = self.costs
        is_unsound = ~np.isfinite(costs["bits_per_word"])
        if not self.description["config"]["keep_diverged"]:
            alike = costs.groupby(["model", "order", "training", "stage", "test"])["bits_per_word"]
            # This is the lower median, or else one of two folds could never stand out.
            medians = alike.transform("quantile", 0.5, interpolation="lower")
            # The withheld sentences are few, so their cost varies much even in sound trainings.
            is_high = costs["bits_per_word"] > medians + np.log2(DIVERGED_FACTOR)
            is_unsound |= is_high & (costs["test"] == OTHER)
        return costs.loc[is_unsound, _RUN].drop_duplicates()

    def _paired(self, rows: pd.DataFrame, value: str) -> pd.DataFrame:
        """Set each fold's two trainings side by side. A fold that lacks either is left out."""
        left_out = list(self.left_out.itertuples(index=False, name=None))
        rows = rows[~pd.MultiIndex.from_frame(rows[_RUN]).isin(left_out)]
        keys = [name for name in (*_TESTED, "fold", "items") if name in rows]
        without, control = (
            rows.loc[rows["training"] == training, [*keys, value]].rename(columns={value: training})
            for training in TRAININGS
        )
        paired = without.merge(control, on=keys).dropna()
        return paired.assign(difference=paired[WITHOUT] - paired[CONTROL])

    def _over_folds(self, values: pd.Series) -> Estimate:
        """Return the mean, with an interval that allows for folds that share training data.

        The interval widens with `test_over_train`, the size of a test set over that of a training
        set. That is 0 if the folds share nothing.
        """
        return student_mean(values.to_numpy(float), self.description["test_over_train"])

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Each model's gap in each order and at each stage, with its interval over the folds."""
        paired = self._paired(self.costs, "bits_per_word")
        rows = []
        for key, of_model in paired.groupby(["model", "order", "stage"], sort=False):
            # [folds, tests] The extra bits per word of `without` over `control`.
            extra = of_model.pivot(index="fold", columns="test", values="difference")
            gap = self._over_folds(extra[WITHHELD] - extra[OTHER])
            parts = extra[WITHHELD].mean(), extra[OTHER].mean()
            rows.append((*key, gap.mean, gap.low, gap.high, gap.p_value, *parts, len(extra)))
        return self._with_learnt(pd.DataFrame(rows, columns=_GAPS))

    @cached_property
    def accuracies(self) -> pd.DataFrame:
        """Each training's mean accuracy over the folds, and their difference.

        The conditions `agreement` and `switch` pool the finer ones that start with those words,
        such as `agreement 3-4` and `switch VP`.
        """
        pairs = self.tallies[self.tallies["test"] != SUITE]
        pairs = pairs.assign(condition=[name.partition(" ")[0] for name in pairs["condition"]])
        pooled = pairs.groupby([*_RUN, "test", "condition"], sort=False, as_index=False).sum()
        # An empty frame is kept out of `concat`, where it would change the columns' types.
        tallies = pd.concat([part for part in (pooled, self.tallies) if len(part)] or [pooled])
        tallies = tallies[tallies["items"] > 0]
        tallies = tallies.assign(accuracy=tallies["correct"] / tallies["items"])
        rows = []
        for key, folds in self._paired(tallies, "accuracy").groupby(_TESTED, sort=False):
            without = self._over_folds(folds[WITHOUT])
            difference = self._over_folds(folds["difference"])
            # Every fold has the same items of a suite, and pairs of its own.
            is_suite = (folds["test"] == SUITE).all()
            items = folds["items"].max() if is_suite else folds["items"].sum()
            interval = np.clip([without.low, without.high], 0, 1)
            levels = without.mean, *interval, folds[CONTROL].mean()
            change = difference.mean, difference.low, difference.high, difference.p_value
            rows.append((*key, items, *levels, *change))
        return self._with_learnt(pd.DataFrame(rows, columns=_ACCURACIES + _DIFFERENCE))

    def _with_learnt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add the column `learnt`, which says whether a neural model has learnt in every fold."""
        if "learnt" not in self.costs:
            return frame  # the run has no neural model to judge
        judged = self.costs.dropna(subset="learnt")["model"].unique()
        unlearnt = unlearnt_models(self.costs)
        verdicts = {model: model not in unlearnt for model in judged}
        return frame.assign(learnt=frame["model"].map(verdicts).astype("boolean"))

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The tables, by the names of their CSV files."""
        gaps = at_the_end(self.gaps)
        # The oracle is never trained, so its gap is always 0, and Holm's method does not count it.
        tested = gaps["p_value"].where(gaps["model"] != ORACLE)
        gaps.insert(list(gaps).index("p_value") + 1, "p_corrected", holm(tested.to_numpy(float)))
        frames = {"costs": at_the_end(self.costs), "gaps": gaps}
        tallies = at_the_end(self.learning.added_to(self.tallies))
        is_suite = tallies["test"] == SUITE
        optional = {
            "pairs": tallies[~is_suite].rename(columns={"items": "pairs"}),
            "suites": tallies[is_suite].drop(columns="test").rename(columns={"condition": "suite"}),
            "accuracies": at_the_end(self.accuracies),
            # `Learning` calls the last part of a result's key `comp`, and here it is the training.
            "learning_curves": self.learning.curves.rename(columns={"comp": "training"}),
        }
        if (self.costs["stage"] < 1).any():
            optional |= {"curves": self.gaps, "accuracy_curves": self.accuracies}
        filled = {name: frame for name, frame in optional.items() if len(frame)}
        return frames | {name: frame.reset_index(drop=True) for name, frame in filled.items()}


def at_the_end(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of a frame that are of the finished trainings, without the column `stage`."""
    return frame[frame["stage"] == 1].drop(columns="stage").reset_index(drop=True)
