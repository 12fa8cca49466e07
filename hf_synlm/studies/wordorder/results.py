"""A word-order run's results as data frames. Each frame is also the CSV file of its name."""

from collections.abc import Set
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
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, RUN_COLUMNS, by_replicate
from hf_synlm.typology.spread import spread
from hf_synlm.typology.votes import Votes

LINKS = ("log", "0.5", "1", "2", "3")
_COST_COLUMNS = ["perplexity", "bits_per_word", BITS_PER_SENTENCE]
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
    """One run folder, or several that are pooled.

    Each fold of each pooled folder is a replicate, and their rows have a column `run`. Scoring
    follows the first folder's settings.
    """

    def __init__(self, folder: RunFolder, *others: RunFolder) -> None:
        self.stored = stored_runs.named_runs([StoredRun(each) for each in (folder, *others)])
        first = next(iter(self.stored.values()))
        self.folder, self.description = folder, stored_runs.pooled_description(self.stored)
        self.orders, self.votes = first.orders, first.votes
        self.keep_diverged, self.unit = first.keep_diverged, first.unit
        self._chosen: set[str] = set()
        self.is_pooled = len(self.stored) > 1
        self._run_column = ["run"] if self.is_pooled else []
        results = self._joined({name: stored.results for name, stored in self.stored.items()})
        self._results = stored_runs.with_whole_columns(results)
        self._cost_columns = [name for name in _COST_COLUMNS if name in self._results]
        self.measures = self._joined(
            {name: stored.measures for name, stored in self.stored.items()}
        )

    def choose(
        self, orders: Orders, votes: Votes | None, keep_diverged: bool | None, unit: str | None
    ) -> None:
        """Score by other settings than the stored ones, before any result is asked for."""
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
        """The column of bits a sentence, or of bits a word if the results lack that."""
        return self._cost_columns[-1]

    @property
    def bits_column(self) -> str:
        """The unit that all models share. Beside the paper's perplexities it is bits a word."""
        return "bits_per_word" if self.unit == "paper" else self.stored_bits

    @property
    def scored_column(self) -> str:
        """The column from which the scores, effects and rankings are computed."""
        return "perplexity" if self.unit == "paper" else self.bits_column

    @cached_property
    def model_settings(self) -> dict[str, dict[str, Any]]:
        """The settings of each model that has results."""
        return {
            model: settings
            for stored in self.stored.values()
            for model, settings in stored.model_settings().items()
        }

    def _joined(self, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if not self.is_pooled:
            return next(iter(frames.values()))
        parts = [frame.assign(run=name) for name, frame in frames.items()]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    @cached_property
    def perplexities(self) -> pd.DataFrame:
        runs = self._results[self._results["stage"] == 1].reset_index(drop=True)
        language = [*RUN_COLUMNS[1:], *self._run_column]
        oracle = runs[runs["model"] == ORACLE].set_index(language)[self.bits_column].rename("floor")
        floor = runs.join(oracle, on=language)["floor"]
        if "oracle_bits_per_word" in runs:
            floor = (
                runs["oracle_bits_per_word"] * (runs[self.bits_column] / runs["bits_per_word"])
            ).fillna(floor)
        runs["oracle_distance"] = runs[self.bits_column] - floor
        extras = [name for name in _OPTIONAL_COLUMNS if name in runs and runs[name].notna().any()]
        return runs[[*RUN_COLUMNS, *self._cost_columns, *extras, *self._run_column]]

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """The perplexities of the grammar's orders, without the attested one, and with each replicate as a fold."""
        return self._of_orders(self.perplexities)

    @cached_property
    def assessment(self) -> Assessment:
        return self.assessed(self.perplexities)

    @cached_property
    def measure_assessment(self) -> Assessment:
        return self.assessed(self.measures.rename(columns={"measure": "model"}), "value")

    def spread(self, link: str = "1") -> pd.DataFrame:
        return spread(self.assessment, stored_runs.replicate_designs(self.stored), link)

    @cached_property
    def notes(self) -> list[str]:
        """Why some results are not in the scores, and what is wrong with those that are."""
        return self.data_notes + self.assessment.notes

    @cached_property
    def data_notes(self) -> list[str]:
        """The notes on what is pooled, and on the runs that are not scored."""
        runs, whole = self.replicates, self.assessment.runs
        unscored = [
            model
            for model in self.perplexities["model"].unique()
            if model not in self.assessment.models
        ]
        partial = [
            model for model in runs["model"].drop(whole.index).unique() if model not in unscored
        ]
        notes = list(stored_runs.setting_differences(self.stored))
        if self.unit == "paper" and "unit" not in self._chosen and self.assessment.profiles:
            notes.append(
                "This run is scored in the paper's unit. For n-grams that leaves out the end of "
                "the sentence, which makes some orders look easier. --unit bits counts it."
            )
        notes += [
            text
            for setting, text in stored_runs.scoring_differences(self.stored)
            if setting not in self._chosen
        ]
        profiles = self.assessment.profiles.items() if self.is_pooled else ()
        if repeated := [
            model for model, profile in profiles if pd.DataFrame(profile).duplicated().any()
        ]:
            notes.append(
                f"Some replicates of {some(repeated)} are identical, as their runs differ in no seed that matters "
                "to them. The deviations are therefore too small."
            )
        if unscored:
            notes.append(
                f"No scores for {some(unscored)}: scores compare all "
                f"{len(self.orders.names)} orders, and no fold has them all."
            )
        if partial:
            notes.append(
                f"The scores of {some(partial)} leave out runs of a fold that lacks some orders or comps."
            )
        outside_scores = runs[has_diverged(runs)].drop(whole.index, errors="ignore")
        for model, diverged in outside_scores.groupby("model", sort=False):
            fate = "kept" if self.keep_diverged else "left out"
            notes.append(f"{model} has diverged runs: {described(diverged)}. They are {fate}.")
        return notes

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
            "learning_curves": self._joined(
                {name: stored.learning.curves for name, stored in self.stored.items()}
            ),
            "pairs": self._pairs(),
            **self._measures(),
            "spread": self.spread() if self.is_pooled else pd.DataFrame(),
        }
        return {
            name: frame if name == "measure_scores" else with_model_facts(frame, self.perplexities)
            for name, frame in frames.items()
            if len(frame)
        }

    def assessed(self, runs: pd.DataFrame, column: str | None = None) -> Assessment:
        """The typology scores of a column, on the folds that have every order."""
        column = column or self.scored_column
        return Assessment(
            self.whole_folds(runs), self.orders, self.votes, self.keep_diverged, column
        )

    def without_diverged(self, runs: pd.DataFrame) -> pd.DataFrame:
        """The runs that are scored, from a frame that has each replicate as a fold."""
        return runs if self.keep_diverged else runs[~has_diverged(runs)]

    def _of_orders(self, runs: pd.DataFrame) -> pd.DataFrame:
        return by_replicate(runs[runs["order"].isin(self.orders.names)])

    def whole_folds(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Of each model, the replicates that have every order in the same comps, and in as many as any has."""
        runs = self._of_orders(runs)
        present: dict[str, dict[object, set[Language]]] = {}
        keys = list(zip(*(runs[name].tolist() for name in RUN_COLUMNS), strict=True))
        for model, fold, order, comp in keys:
            present.setdefault(model, {}).setdefault(fold, set()).add((order, comp))
        kept = set()
        for model, folds in present.items():
            complete = {
                fold: complete_languages(self.orders, languages)
                for fold, languages in folds.items()
            }
            most = max(complete.values(), key=len)
            kept |= {
                (model, fold, *language)
                for fold in folds
                if complete[fold] == most
                for language in most
            }
        return runs[np.array([key in kept for key in keys], bool)]

    def _paper_scores(self) -> pd.DataFrame:
        """The scores of the paper's perplexities beside the published ones, on its own orders."""
        if self.orders.switches != PAPER_SWITCHES:
            return pd.DataFrame()
        runs = self.assessment.runs
        assessment = Assessment(runs, self.orders, self.votes, self.keep_diverged, "perplexity")
        return beside_published(assessment.scores(tests=False))

    def _fold_scores(self) -> pd.DataFrame:
        """The scores whose means and deviations are in scores.csv."""
        assessment = self.assessment
        rows = [
            (model, replicate, metric, score)
            for model, scores in assessment.fold_scores().items()
            for metric, values in scores.items()
            for replicate, score in zip(assessment.folds[model], values, strict=True)
        ]
        return self._with_runs(
            pd.DataFrame(rows, columns=["model", "fold", "metric", "score"]).dropna(subset="score")
        )

    @property
    def switch_columns(self) -> list[str]:
        """The columns of `by_order` that hold the switches' values."""
        taken = {*RUN_COLUMNS, *_COST_COLUMNS, *_OPTIONAL_COLUMNS, "comps", "frequency", "run"}
        names = [switch.name for switch in self.orders.named]
        return [f"switch_{name}" if name in taken else name for name in names]

    @cached_property
    def by_order(self) -> pd.DataFrame:
        """Each order's mean over its `comps`, as it is scored, with its switches and frequency, for a regression.

        A fold that has no scores is here too, with whichever orders and comps it has. A diverged run gives no mean.
        """
        runs, scored = self.replicates, self.assessment.runs
        if runs.empty:
            return pd.DataFrame()
        is_scored = pd.Series(runs.index.isin(scored.index), runs.index)
        is_in_scored_fold = is_scored.groupby([runs["model"], runs["fold"]]).transform("any")
        is_diverged = has_diverged(runs).where(
            ~is_scored, runs.index.isin(self.assessment.diverged.index)
        )
        values = runs.filter([*self._cost_columns, "oracle_distance"]).copy()
        values[is_diverged & (not self.keep_diverged)] = np.nan
        runs = runs[is_scored | ~is_in_scored_fold]
        keys = [runs["model"], runs["fold"], runs["order"]]
        groups = values.loc[runs.index].groupby(keys, sort=False)
        means = groups.mean().where(groups.count().eq(groups.size(), axis=0))
        comps = (runs["comp"].astype(object) + " ").groupby(keys, sort=False).sum().str.strip()
        frame = means.assign(comps=comps).reset_index()
        names = self.switch_columns
        orders = pd.DataFrame(list(self.orders.values.values()), self.orders.names, names)
        tally = self.votes.tally(self.orders)
        frame = frame.join(
            orders.assign(frequency=np.nan if tally is None else tally.frequency), on="order"
        )
        return self._with_runs(
            frame[["model", "fold", "order", *names, "frequency", *means.columns, "comps"]]
        )

    def _with_runs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A frame that has each replicate as a fold, with the columns `fold` and `run` of perplexities.csv instead."""
        places = self.perplexities.loc[self.replicates.index, ["fold", *self._run_column]]
        places = places.set_index(self.replicates["fold"].to_numpy()).drop_duplicates()
        return frame.assign(
            **{name: frame["fold"].map(places[name]) for name in places}
        ).reset_index(drop=True)

    def _distance_scores(self) -> pd.DataFrame:
        runs = self.perplexities
        if "oracle_distance" not in runs:
            return pd.DataFrame()
        has_floor = runs["oracle_distance"].notna() | runs["bits_per_word"].isna()
        return self.assessed(
            runs[has_floor & (runs["model"] != ORACLE)], "oracle_distance"
        ).scores()

    def _curves(self) -> dict[str, pd.DataFrame]:
        rows = self._results[self._results.groupby("model")["stage"].transform("min") < 1]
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
        if "pairs" not in self._results:
            return pd.DataFrame()
        rows = [
            (*run, condition, correct, count, correct / count if count else np.nan)
            for *run, tallies in self._results[[*RUN_COLUMNS, *self._run_column, "pairs"]]
            .dropna()
            .itertuples(index=False)
            for condition, (correct, count) in tallies.items()
        ]
        return pd.DataFrame(
            rows,
            columns=[*RUN_COLUMNS, *self._run_column, "condition", "correct", "pairs", "accuracy"],
        )

    def _measures(self) -> dict[str, pd.DataFrame]:
        if self.measures.empty:
            return {}
        scores = self.measure_assessment.scores().rename(columns={"model": "measure"})
        partial = partial_scores(self.assessment, by_replicate(self.measures))
        return {"measures": self.measures, "measure_scores": scores, "partial_scores": partial}


def complete_languages(orders: Orders, present: Set[Language]) -> set[Language]:
    """The languages of one fold that can be scored: those of each comp that has every order.

    If no comp has, those of `--comp follows`, provided that they are all there.
    """
    comps = [
        comp
        for comp in {comp for _, comp in present}
        if all((order, comp) in present for order in orders.names)
    ]
    if comps:
        return {(order, comp) for order in orders.names for comp in comps}
    following = {(order, orders.variant(None, order)) for order in orders.names}
    return following if following <= present else set()
