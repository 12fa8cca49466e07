"""A word-order run's results as data frames. Each frame is also the CSV file of its name."""

from functools import cached_property
from typing import Any

import pandas as pd

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.inputs.documents import parse_json, validated
from hf_synlm.inputs.errors import some
from hf_synlm.inputs.files import read_text
from hf_synlm.runs.store import RunFolder
from hf_synlm.studies.families.oracle import ORACLE
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.effects import switch_effects
from hf_synlm.typology.perplexities import RUN_COLUMNS, described, has_diverged
from hf_synlm.typology.votes import Votes

LINKS = ("log", "0.5", "1", "2", "3")
_EXTRAS = ["oracle_distance", "test_sentences", "bracket_f1", "search_error", "stack_depth"]


class WordOrderRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description
        self.orders = Orders(tuple(Switch(**switch) for switch in self.description["switches"]))
        typology = folder.path / "typology.json"
        self.votes = validated(Votes, parse_json(typology, None, read_text(typology), "weighting"), typology)
        models, places = (
            list(self.description["model_settings"]),
            {name: place for place, name in enumerate(self.orders.names)},
        )
        keys = sorted(folder.results, key=lambda key: (key[1], places[key[2]], key[3]))
        rows = [
            {"model": row["row"], "owner": key[0], "fold": key[1], "order": key[2], "comp": key[3]} | row
            for key in keys
            for row in folder.results[key]
        ]
        self._rows = pd.DataFrame(
            sorted(rows, key=lambda row: (models.index(row["owner"]), row["model"], row["stage"]))
        )

    @cached_property
    def perplexities(self) -> pd.DataFrame:
        runs = self._rows[self._rows["stage"] == 1].reset_index(drop=True)
        oracle = runs[runs["model"] == ORACLE].set_index(RUN_COLUMNS[1:])["bits_per_word"].rename("floor")
        floor = runs.join(oracle, on=RUN_COLUMNS[1:])["floor"]
        if "oracle_bits_per_word" in runs:
            floor = runs["oracle_bits_per_word"].fillna(floor)
        runs["oracle_distance"] = runs["bits_per_word"] - floor
        extras = [name for name in _EXTRAS if name in runs and runs[name].notna().any()]
        return runs[[*RUN_COLUMNS, "perplexity", "bits_per_word", *extras]]

    @cached_property
    def assessment(self) -> Assessment:
        return self._assessed(self.perplexities)

    @cached_property
    def notes(self) -> list[str]:
        """Why some results are not in the scores, and what is wrong with those that are."""
        runs, whole = self.perplexities, self.whole_folds(self.perplexities)
        unscored = [model for model in runs["model"].unique() if model not in self.assessment.models]
        partial = [model for model in runs["model"].drop(whole.index).unique() if model not in unscored]
        notes = []
        if unscored:
            notes.append(
                f"No scores for {some(unscored)}: scores compare all "
                f"{len(self.orders.names)} orders, and no fold has them all."
            )
        if partial:
            notes.append(f"The scores of {some(partial)} leave out runs of a fold or comp that lacks some orders.")
        outside_scores = runs[has_diverged(runs)].drop(whole.index, errors="ignore")
        for model, own in outside_scores.groupby("model", sort=False):
            notes.append(f"{model} has diverged runs: {described(own)}.")
        return notes + self.assessment.notes

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """Only those that have rows."""
        assessment = self.assessment
        links = [assessment.scores(link, tests=False).assign(link=link) for link in LINKS]
        frames = {
            "perplexities": self.perplexities,
            "scores": assessment.scores(),
            "effects": switch_effects(self.orders, assessment.profiles),
            "links": pd.concat(links, ignore_index=True),
            "distance_scores": self._distance_scores(),
            **self._curves(),
            "pairs": self._pairs(),
        }
        return {name: frame for name, frame in frames.items() if len(frame)}

    def _assessed(self, runs: pd.DataFrame, column: str = "perplexity") -> Assessment:
        exclude = self.description["config"]["exclude_diverged"]
        return Assessment(self.whole_folds(runs), self.orders, self.votes, exclude, column)

    def whole_folds(self, runs: pd.DataFrame) -> pd.DataFrame:
        """Of each model, the folds that have every order in the same comps, and in as many as any fold has."""
        whole = runs[runs.groupby(["model", "fold", "comp"])["order"].transform("size") == len(self.orders.names)]
        kept: list[Any] = []
        for _, own in whole.groupby("model", sort=False):
            comps = own.groupby("fold")["comp"].agg(frozenset)
            kept += list(own.index[own["fold"].map(comps) == max(comps, key=len)])
        return whole.loc[kept]

    def _distance_scores(self) -> pd.DataFrame:
        runs = self.perplexities
        if "oracle_distance" not in runs:
            return pd.DataFrame()
        has_floor = runs["oracle_distance"].notna() | runs["bits_per_word"].isna()
        return self._assessed(runs[has_floor & (runs["model"] != ORACLE)], "oracle_distance").scores()

    def _curves(self) -> dict[str, pd.DataFrame]:
        rows = self._rows[self._rows.groupby("model")["stage"].transform("min") < 1]
        if rows.empty:
            return {}
        scores = [self._assessed(own).scores(tests=False).assign(stage=stage) for stage, own in rows.groupby("stage")]
        return {
            "curves": rows[[*RUN_COLUMNS, "stage", "perplexity", "bits_per_word"]].reset_index(drop=True),
            "curve_scores": pd.concat(scores, ignore_index=True),
        }

    def _pairs(self) -> pd.DataFrame:
        if "pairs" not in self._rows:
            return pd.DataFrame()
        rows = [
            (*run, condition, correct, count, correct / count)
            for *run, tallies in self._rows[[*RUN_COLUMNS, "pairs"]].dropna().itertuples(index=False)
            for condition, (correct, count) in tallies.items()
        ]
        return pd.DataFrame(rows, columns=[*RUN_COLUMNS, "condition", "correct", "pairs", "accuracy"])
