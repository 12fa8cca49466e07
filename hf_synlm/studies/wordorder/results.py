"""A word-order run's results as data frames. Each frame is also the CSV file of its name."""

from functools import cached_property
from typing import Any

import pandas as pd

from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import some
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder import pooling
from hf_synlm.studies.wordorder.journal import ORACLE, Journal
from hf_synlm.typology.assessment import Assessment, with_parameters
from hf_synlm.typology.partial import partial_scores
from hf_synlm.typology.perplexities import RUN_COLUMNS, by_replicate, described, has_diverged
from hf_synlm.typology.spread import spread
from hf_synlm.typology.votes import Votes

LINKS = ("log", "0.5", "1", "2", "3")
_EXTRAS = [
    "oracle_distance", "test_sentences", "bracket_f1", "search_error", "stack_depth",
    "parameters", "validation_loss", "kept_share", "unknown_words",
]  # fmt: skip


class WordOrderRun:
    """One run folder, or several that are pooled: each fold of each is then a replicate, and rows have a column `run`.

    Scoring follows the first folder's settings.
    """

    def __init__(self, folder: RunFolder, *others: RunFolder) -> None:
        self.journals = pooling.named([Journal(own) for own in (folder, *others)])
        first = next(iter(self.journals.values()))
        self.folder, self.description = folder, pooling.description(self.journals)
        self.orders, self.votes, self.keep_diverged = first.orders, first.votes, first.keep_diverged
        self._chosen: set[str] = set()
        self.is_pooled = len(self.journals) > 1
        self._run = ["run"] * self.is_pooled
        self._rows = self._joined({name: journal.rows for name, journal in self.journals.items()})
        self.measures = self._joined({name: journal.measures for name, journal in self.journals.items()})

    def choose(self, orders: Orders, votes: Votes | None, keep_diverged: bool | None) -> None:
        """Score by other settings than the stored ones, before any result is asked for."""
        self.orders = orders
        if votes is not None:
            self.votes = votes
            self._chosen.add("votes")
        if keep_diverged is not None:
            self.keep_diverged = keep_diverged
            self._chosen.add("keep_diverged")

    def _joined(self, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if not self.is_pooled:
            return next(iter(frames.values()))
        parts = [frame.assign(run=name) for name, frame in frames.items()]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    @cached_property
    def perplexities(self) -> pd.DataFrame:
        runs = self._rows[self._rows["stage"] == 1].reset_index(drop=True)
        language = [*RUN_COLUMNS[1:], *self._run]
        oracle = runs[runs["model"] == ORACLE].set_index(language)["bits_per_word"].rename("floor")
        floor = runs.join(oracle, on=language)["floor"]
        if "oracle_bits_per_word" in runs:
            floor = runs["oracle_bits_per_word"].fillna(floor)
        runs["oracle_distance"] = runs["bits_per_word"] - floor
        extras = [name for name in _EXTRAS if name in runs and runs[name].notna().any()]
        return runs[[*RUN_COLUMNS, "perplexity", "bits_per_word", *extras, *self._run]]

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """The perplexities of the grammar's orders, without reference rows, and with each replicate as a fold."""
        return self._of_orders(self.perplexities)

    @cached_property
    def assessment(self) -> Assessment:
        return self.assessed(self.perplexities)

    @cached_property
    def measure_assessment(self) -> Assessment:
        return self.assessed(self.measures.rename(columns={"measure": "model"}), "value")

    def spread(self, link: str = "1") -> pd.DataFrame:
        return spread(self.assessment, pooling.designs(self.journals), link)

    @cached_property
    def notes(self) -> list[str]:
        """Why some results are not in the scores, and what is wrong with those that are."""
        return self.data_notes + self.assessment.notes

    @cached_property
    def data_notes(self) -> list[str]:
        """The notes on what is pooled, and on the runs that are not scored."""
        runs, whole = self.replicates, self.assessment.runs
        unscored = [model for model in self.perplexities["model"].unique() if model not in self.assessment.models]
        partial = [model for model in runs["model"].drop(whole.index).unique() if model not in unscored]
        notes = list(pooling.differences(self.journals))
        notes += [text for setting, text in pooling.scoring_differences(self.journals) if setting not in self._chosen]
        profiles = self.assessment.profiles.items() if self.is_pooled else ()
        if repeated := [model for model, own in profiles if pd.DataFrame(own).duplicated().any()]:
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
            notes.append(f"The scores of {some(partial)} leave out runs of a fold that lacks some orders or comps.")
        outside_scores = runs[has_diverged(runs)].drop(whole.index, errors="ignore")
        for model, own in outside_scores.groupby("model", sort=False):
            fate = "kept" if self.keep_diverged else "left out"
            notes.append(f"{model} has diverged runs: {described(own)}. They are {fate}.")
        return notes

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """Only those that have rows."""
        assessment = self.assessment
        links = [assessment.scores(link, tests=False).assign(link=link) for link in LINKS]
        frames = {
            "perplexities": self.perplexities,
            "scores": assessment.scores(),
            "effects": assessment.effects(),
            "links": pd.concat(links, ignore_index=True),
            "distance_scores": self._distance_scores(),
            **self._curves(),
            "pairs": self._pairs(),
            **self._measures(),
            "spread": self.spread() if self.is_pooled else pd.DataFrame(),
        }
        return {
            name: frame if name == "measure_scores" else with_parameters(frame, self.perplexities)
            for name, frame in frames.items()
            if len(frame)
        }

    def assessed(self, runs: pd.DataFrame, column: str = "perplexity") -> Assessment:
        return Assessment(self.whole_folds(runs), self.orders, self.votes, self.keep_diverged, column)

    def without_diverged(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Of rows that have each replicate as a fold."""
        return runs if self.keep_diverged else runs[~has_diverged(runs)]

    def _of_orders(self, runs: pd.DataFrame) -> pd.DataFrame:
        return by_replicate(runs[runs["order"].isin(self.orders.names)])

    def whole_folds(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Of each model, the replicates that have every order in the same comps, and in as many as any has."""
        runs = self._of_orders(runs)
        whole = runs[runs.groupby(["model", "fold", "comp"])["order"].transform("size") == len(self.orders.names)]
        comps: dict[Any, dict[Any, set[str]]] = {}
        for model, fold, comp in whole[["model", "fold", "comp"]].drop_duplicates().itertuples(index=False):
            comps.setdefault(model, {}).setdefault(fold, set()).add(comp)
        kept = [
            (model, fold)
            for model, folds in comps.items()
            for fold, own in folds.items()
            if own == max(folds.values(), key=len)
        ]
        return whole[pd.MultiIndex.from_frame(whole[["model", "fold"]]).isin(kept)] if kept else whole

    def _distance_scores(self) -> pd.DataFrame:
        runs = self.perplexities
        if "oracle_distance" not in runs:
            return pd.DataFrame()
        has_floor = runs["oracle_distance"].notna() | runs["bits_per_word"].isna()
        return self.assessed(runs[has_floor & (runs["model"] != ORACLE)], "oracle_distance").scores()

    def _curves(self) -> dict[str, pd.DataFrame]:
        rows = self._rows[self._rows.groupby("model")["stage"].transform("min") < 1]
        if rows.empty:
            return {}
        rows = rows[[*RUN_COLUMNS, "stage", "perplexity", "bits_per_word", *self._run]]
        scores = [self.assessed(own).scores(tests=False).assign(stage=stage) for stage, own in rows.groupby("stage")]
        return {"curves": rows.reset_index(drop=True), "curve_scores": pd.concat(scores, ignore_index=True)}

    def _pairs(self) -> pd.DataFrame:
        if "pairs" not in self._rows:
            return pd.DataFrame()
        rows = [
            (*run, condition, correct, count, correct / count)
            for *run, tallies in self._rows[[*RUN_COLUMNS, *self._run, "pairs"]].dropna().itertuples(index=False)
            for condition, (correct, count) in tallies.items()
        ]
        return pd.DataFrame(rows, columns=[*RUN_COLUMNS, *self._run, "condition", "correct", "pairs", "accuracy"])

    def _measures(self) -> dict[str, pd.DataFrame]:
        if self.measures.empty:
            return {}
        scores = self.measure_assessment.scores().rename(columns={"model": "measure"})
        partial = partial_scores(self.assessment, by_replicate(self.measures))
        return {"measures": self.measures, "measure_scores": scores, "partial_scores": partial}
