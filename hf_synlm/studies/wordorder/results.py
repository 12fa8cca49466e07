"""A word-order run's results as data frames. Each frame is also the CSV file of its name.

The class holds one run of the study, but a table called `runs` has a row for each training: one
model on one language in one fold. A language is an order and a comp, which is the value of a switch
that the order's name leaves out. A treebank's own order, `attested`, is a reference, which is
trained but not scored. The oracle is the true grammar.

A training has diverged if its cost is not finite, or is far above the others of its model and fold.
"The paper" is Kuribayashi et al. (2024).
"""

from collections.abc import Callable, Iterator, Set
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.grammar.switches import PAPER_SWITCHES, Orders
from hf_synlm.io.errors import some
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder import stored_runs
from hf_synlm.studies.wordorder.published import beside_published
from hf_synlm.studies.wordorder.stored_runs import ORACLE, StoredRun
from hf_synlm.typology.assessment import Assessment, with_model_facts
from hf_synlm.typology.divergence import described, has_diverged
from hf_synlm.typology.partial import partial_scores
from hf_synlm.typology.perplexities import (
    BITS_PER_SENTENCE,
    CORPUS_COLUMNS,
    RUN_COLUMNS,
    by_replicate,
)
from hf_synlm.typology.spread import spread
from hf_synlm.typology.votes import Votes

# The linking functions of links.csv, which change the costs before they are scored: the log, and
# powers.
LINKS = ("log", "0.5", "1", "2", "3")
_COST_COLUMNS = ["perplexity", "bits_per_word", BITS_PER_SENTENCE]
# These are kept only if some run has a value. docs/reference/formats.md explains them.
_OPTIONAL_COLUMNS = [
    "oracle_distance",
    "test_sentences",
    "bracket_f1",
    "search_error",
    "stack_depth",
    "parameters",
    "learnt",
    "validation_loss",
    "kept_share",
    "unknown_words",
]
Language = tuple[str, str]  # order and comp


class WordOrderRun:
    """The results of one run folder, or of several that are pooled.

    Each fold of each pooled folder is one replicate, and the rows then have a column `run`.

    Args:
        folder: The first folder. Its settings decide how all results are scored.
        *others: Further folders to pool with it.

    Attributes:
        stored: What each folder holds, by a short name for the folder.
        description: The first folder's run.json, with the models and commands of all.
        orders: The word orders and their switches.
        votes: How common each order is among the world's languages.
        unit: `bits` to score bits per sentence, or `paper` to score the paper's perplexities.
        measures: A row for each measure of each corpus, such as its mean dependency length.
    """

    def __init__(self, folder: RunFolder, *others: RunFolder) -> None:
        self.stored = stored_runs.named_runs([StoredRun(each) for each in (folder, *others)])
        first = next(iter(self.stored.values()))
        self.folder = folder
        self.description = stored_runs.pooled_description(self.stored)
        self.orders = first.orders
        self.votes = first.votes
        self.keep_diverged = first.keep_diverged
        self.unit = first.unit
        self._chosen: set[str] = set()  # the settings that `choose` has replaced
        self.is_pooled = len(self.stored) > 1
        self._run_column = ["run"] if self.is_pooled else []
        # Bits per sentence are dropped unless every row has them.
        self._results = stored_runs.with_whole_columns(self._joined(lambda run: run.results))
        self._cost_columns = [name for name in _COST_COLUMNS if name in self._results]
        self.measures = self._joined(lambda run: run.measures)

    def choose(
        self, orders: Orders, votes: Votes | None, keep_diverged: bool | None, unit: str | None
    ) -> None:
        """Score by other settings than the stored ones. Call this before asking for any result.

        Args:
            orders: The run's orders. Their switches may be matched anew with the features of a
                typological database, such as WALS.
            votes: How common each order is. None keeps the stored value, here and below.
            keep_diverged: Whether diverged runs are scored.
            unit: `bits` or `paper`.
        """
        self.orders = orders
        if votes is not None:
            self.votes = votes
            self._chosen.add("votes")
        if keep_diverged is not None:
            self.keep_diverged = keep_diverged
            self._chosen.add("keep_diverged")
        if unit is not None:
            self.unit = unit
            self._chosen.add("unit")

    @property
    def stored_bits(self) -> str:
        """The column of bits per sentence, or of bits per word if the results lack that."""
        return BITS_PER_SENTENCE if BITS_PER_SENTENCE in self._results else "bits_per_word"

    @property
    def bits_column(self) -> str:
        """The column of bits to show. Beside the paper's perplexities it is bits per word."""
        return "bits_per_word" if self.unit == "paper" else self.stored_bits

    @property
    def scored_column(self) -> str:
        """The column from which the scores, effects and rankings are computed."""
        return "perplexity" if self.unit == "paper" else self.bits_column

    @cached_property
    def model_settings(self) -> dict[str, dict[str, Any]]:
        """The settings of each model that has results."""
        settings: dict[str, dict[str, Any]] = {}
        for stored in self.stored.values():
            settings |= stored.model_settings()
        return settings

    def _joined(self, frame_of: Callable[[StoredRun], pd.DataFrame]) -> pd.DataFrame:
        """Return one kind of table for all folders together."""
        if not self.is_pooled:
            [only] = self.stored.values()
            return frame_of(only)
        parts = [frame_of(stored).assign(run=name) for name, stored in self.stored.items()]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    @cached_property
    def perplexities(self) -> pd.DataFrame:
        """A row for each model, fold and language, with its costs at the end of training."""
        # The stage is the share of training that is done.
        runs = self._results[self._results["stage"] == 1].reset_index(drop=True)
        runs["oracle_distance"] = runs[self.bits_column] - self._true_bits(runs)
        extras = [name for name in _OPTIONAL_COLUMNS if name in runs and runs[name].notna().any()]
        return runs[[*RUN_COLUMNS, *self._cost_columns, *extras, *self._run_column]]

    def _true_bits(self, runs: pd.DataFrame) -> pd.Series:
        """Return the true grammar's cost of each run's test sentences, or NaN if it is unknown."""
        corpus = [*CORPUS_COLUMNS, *self._run_column]
        oracle = runs[runs["model"] == ORACLE].set_index(corpus)[self.bits_column].rename("true")
        of_corpus = runs.join(oracle, on=corpus)["true"]
        if "oracle_bits_per_word" not in runs:
            return of_corpus
        # A run that stored the true cost of its own sentences uses that. It is per word, so it is
        # multiplied by the words in a sentence, or by 1 if the unit is bits per word.
        words = runs[self.bits_column] / runs["bits_per_word"]
        return (runs["oracle_bits_per_word"] * words).fillna(of_corpus)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """The `perplexities` without any reference order, and with each replicate as a fold."""
        return self._of_orders(self.perplexities)

    @cached_property
    def assessment(self) -> Assessment:
        """The models' costs, scored against typology."""
        return self.assessed(self.perplexities)

    @cached_property
    def measure_assessment(self) -> Assessment:
        """The measures of the corpora, each scored as if it were a model's cost."""
        return self.assessed(self.measures.rename(columns={"measure": "model"}), "value")

    def spread(self, link: str = "1") -> pd.DataFrame:
        """Return how much the scores vary with folds and seeds, under a linking function `link`."""
        return spread(self.assessment, stored_runs.replicate_designs(self.stored), link)

    @cached_property
    def notes(self) -> list[str]:
        """Why some results are not in the scores, and what is wrong with those that are."""
        return self.data_notes + self.assessment.notes

    @cached_property
    def data_notes(self) -> list[str]:
        """The notes on what is pooled, and on the runs that are not scored."""
        notes = list(stored_runs.setting_differences(self.stored))
        # The `profiles` are the costs by order of each model that is scored.
        if self.unit == "paper" and "unit" not in self._chosen and self.assessment.profiles:
            notes.append(
                "This run is scored in the paper's unit. For n-grams that leaves out the end of "
                "the sentence, which makes some orders look easier. --unit bits counts it."
            )
        for setting, text in stored_runs.scoring_differences(self.stored):
            if setting not in self._chosen:
                notes.append(text)
        if self.is_pooled:
            notes += self.assessment.identical_replicates()
        return [*notes, *self._unscored_runs()]

    def _unscored_runs(self) -> Iterator[str]:
        runs, scored = self.replicates, self.assessment.runs
        models = self.perplexities["model"].unique()
        unscored = [model for model in models if model not in self.assessment.models]
        if unscored:
            yield (
                f"No scores for {some(unscored)}: scores compare all "
                f"{len(self.orders.names)} orders, and no fold has them all."
            )
        with_unscored_runs = runs["model"].drop(scored.index).unique()
        partly_scored = [model for model in with_unscored_runs if model not in unscored]
        if partly_scored:
            yield (
                f"The scores of {some(partly_scored)} leave out runs of a fold that lacks some "
                "orders or comps."
            )
        # The assessment has its own notes on the diverged runs of the folds that it scores.
        outside_scores = runs[has_diverged(runs)].drop(scored.index, errors="ignore")
        for model, diverged in outside_scores.groupby("model", sort=False):
            fate = "kept" if self.keep_diverged else "left out"
            yield f"{model} has diverged runs: {described(diverged)}. They are {fate}."

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The run's tables by name, without the empty ones."""
        assessment = self.assessment
        links = [assessment.scores(link, tests=False).assign(link=link) for link in LINKS]
        frames = {
            "perplexities": self.perplexities,
            "scores": assessment.scores(),
            "paper_scores": self._paper_scores(),
            "fold_scores": self._fold_scores(),
            "orders": self.by_order,
            "effects": assessment.effects(),
            "links": pd.concat(links, ignore_index=True),
            "distance_scores": self._distance_scores(),
            **self._curves(),
            "learning_curves": self._joined(lambda run: run.learning.curves),
            "pairs": self._pairs(),
            **self._measures(),
            "spread": self.spread() if self.is_pooled else pd.DataFrame(),
        }
        # A table with a column `model` gains its number of parameters and whether it has learnt.
        return {
            name: with_model_facts(frame, self.perplexities)
            for name, frame in frames.items()
            if len(frame)
        }

    def assessed(self, runs: pd.DataFrame, column: str | None = None) -> Assessment:
        """Score one column of some runs against typology, on the folds that have every order.

        Args:
            runs: Rows like those of `perplexities`.
            column: The column to score. By default it is `scored_column`.
        """
        column = column or self.scored_column
        whole = self.whole_folds(runs)
        return Assessment(whole, self.orders, self.votes, self.keep_diverged, column)

    def without_diverged(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Drop the diverged `runs`, unless they are kept.

        Runs are compared within a `fold`, so pooled ones must first go through `by_replicate`.
        """
        return runs if self.keep_diverged else runs[~has_diverged(runs)]

    def _of_orders(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Drop the runs of any reference order, and make each replicate a fold."""
        return by_replicate(runs[runs["order"].isin(self.orders.names)])

    def whole_folds(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Return those of the `runs` that can be scored, with each replicate as a fold.

        A model's fullest replicate decides which languages count. The model keeps the replicates
        whose complete languages are just those, so that all its scores are of the same languages.
        """
        runs = self._of_orders(runs)
        present: dict[str, dict[object, set[Language]]] = {}
        keys = list(zip(*(runs[name].tolist() for name in RUN_COLUMNS), strict=True))
        for model, fold, order, comp in keys:
            present.setdefault(model, {}).setdefault(fold, set()).add((order, comp))
        kept = set()
        for model, folds in present.items():
            complete = {fold: complete_languages(self.orders, folds[fold]) for fold in folds}
            fullest = max(complete.values(), key=len)
            for fold in folds:
                if complete[fold] == fullest:
                    kept |= {(model, fold, *language) for language in fullest}
        return runs[np.array([key in kept for key in keys], bool)]

    def _paper_scores(self) -> pd.DataFrame:
        """Score the paper's perplexities beside the published scores, if the orders are its own."""
        if self.orders.switches != PAPER_SWITCHES:
            return pd.DataFrame()
        runs = self.assessment.runs
        assessment = Assessment(runs, self.orders, self.votes, self.keep_diverged, "perplexity")
        return beside_published(assessment.scores(tests=False))

    def _fold_scores(self) -> pd.DataFrame:
        """Return each fold's scores, whose means and standard deviations are in scores.csv."""
        rows = []
        for model, scores in self.assessment.fold_scores().items():
            for metric, values in scores.items():
                for replicate, score in zip(self.assessment.folds[model], values, strict=True):
                    rows.append((model, replicate, metric, score))
        frame = pd.DataFrame(rows, columns=["model", "fold", "metric", "score"])
        return self._with_runs(frame.dropna(subset="score"))

    @property
    def switch_columns(self) -> list[str]:
        """The columns of `by_order` for the switches. A name that is taken gets a prefix."""
        taken = {*RUN_COLUMNS, *_COST_COLUMNS, *_OPTIONAL_COLUMNS, "comps", "frequency", "run"}
        names = [switch.name for switch in self.orders.named]
        return [f"switch_{name}" if name in taken else name for name in names]

    @cached_property
    def by_order(self) -> pd.DataFrame:
        """A row for each model, fold and order, with its switches, frequency and mean costs.

        The means are over the `comps` that are scored, and are NaN if one of those runs diverged.
        A fold that has no scores is here too, with whichever orders and comps it has.
        """
        if self.replicates.empty:
            return pd.DataFrame()
        means = self._means_over_comps()
        names = self.switch_columns
        orders = pd.DataFrame(list(self.orders.values_by_name.values()), self.orders.names, names)
        tally = self.votes.tally(self.orders)
        orders["frequency"] = np.nan if tally is None else tally.frequency
        frame = means.reset_index().join(orders, on="order")
        columns = ["model", "fold", "order", *names, "frequency", *means.columns]
        return self._with_runs(frame[columns])

    def _means_over_comps(self) -> pd.DataFrame:
        """Return the mean costs by model, fold and order, and the `comps` that they are over."""
        runs = self.replicates
        is_scored = pd.Series(runs.index.isin(self.assessment.runs.index), runs.index)
        is_in_scored_fold = is_scored.groupby([runs["model"], runs["fold"]]).transform("any")
        # Of a scored run the assessment's verdict counts, so that this table fits the scores.
        is_diverged_in_scores = runs.index.isin(self.assessment.diverged.index)
        is_diverged = has_diverged(runs).where(~is_scored, is_diverged_in_scores)
        values = runs.filter([*self._cost_columns, "oracle_distance"]).copy()
        values[is_diverged & (not self.keep_diverged)] = np.nan

        runs = runs[is_scored | ~is_in_scored_fold]
        keys = [runs["model"], runs["fold"], runs["order"]]
        groups = values.loc[runs.index].groupby(keys, sort=False)
        has_no_nan = groups.count().eq(groups.size(), axis=0)
        # Summing strings joins them, and is far faster than a join for each group.
        comps = (runs["comp"].astype(object) + " ").groupby(keys, sort=False).sum().str.strip()
        return groups.mean().where(has_no_nan).assign(comps=comps)

    def _with_runs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Turn a frame's replicates back into the columns `fold` and `run` of perplexities.csv."""
        # Make a table from each replicate's name to its own fold and run.
        places = self.perplexities.loc[self.replicates.index, ["fold", *self._run_column]]
        places = places.set_index(self.replicates["fold"].to_numpy()).drop_duplicates()
        columns = {name: frame["fold"].map(places[name]) for name in places}
        return frame.assign(**columns).reset_index(drop=True)

    def _distance_scores(self) -> pd.DataFrame:
        """Score how far each model's cost is above the true grammar's."""
        runs = self.perplexities
        if "oracle_distance" not in runs:
            return pd.DataFrame()
        # A run that diverged has no distance, but stays so that its fold is still whole.
        is_usable = runs["oracle_distance"].notna() | runs["bits_per_word"].isna()
        learners = runs[is_usable & (runs["model"] != ORACLE)]
        return self.assessed(learners, "oracle_distance").scores()

    def _curves(self) -> dict[str, pd.DataFrame]:
        """Return the costs and scores at each stage, which is the share of training done."""
        has_curve = self._results.groupby("model")["stage"].transform("min") < 1
        rows = self._results[has_curve]
        if rows.empty:
            return {}
        rows = rows[[*RUN_COLUMNS, "stage", *self._cost_columns, *self._run_column]]
        scores = [
            self.assessed(part).scores(tests=False).assign(stage=stage)
            for stage, part in rows.groupby("stage")
        ]
        return {
            "curves": rows.reset_index(drop=True),
            "curve_scores": pd.concat(scores, ignore_index=True),
        }

    def _pairs(self) -> pd.DataFrame:
        """Return each run's accuracy on each kind of minimal pair."""
        if "pairs" not in self._results:
            return pd.DataFrame()
        place = [*RUN_COLUMNS, *self._run_column]
        rows = []
        for *run, tallies in self._results[[*place, "pairs"]].dropna().itertuples(index=False):
            for condition, (correct, count) in tallies.items():
                accuracy = correct / count if count else np.nan
                rows.append((*run, condition, correct, count, accuracy))
        return pd.DataFrame(rows, columns=[*place, "condition", "correct", "pairs", "accuracy"])

    def _measures(self) -> dict[str, pd.DataFrame]:
        """Return the corpora's measures, their scores, and the models' with each partialled out."""
        if self.measures.empty:
            return {}
        scores = self.measure_assessment.scores().rename(columns={"model": "measure"})
        partial = partial_scores(self.assessment, by_replicate(self.measures))
        return {"measures": self.measures, "measure_scores": scores, "partial_scores": partial}


def complete_languages(orders: Orders, present: Set[Language]) -> set[Language]:
    """Return the languages of one fold that can be scored.

    Args:
        orders: All orders, each of which a score needs.
        present: The languages that the fold has.

    Returns:
        The languages of each comp that has every order. If no comp has, they are each order with
        the comp that it has by default (`--comp follows`), provided that those are all there.
        Otherwise there are none.
    """
    complete: set[Language] = set()
    for comp in {comp for _, comp in present}:
        languages = {(order, comp) for order in orders.names}
        if languages <= present:
            complete |= languages
    if complete:
        return complete
    defaults = {(order, orders.variant(None, order)) for order in orders.names}
    return defaults if defaults <= present else set()
