"""A run folder's results as data frames. Each frame is also the CSV file of its name."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.inputs.documents import parse_json, validated
from hf_synlm.inputs.errors import error_at, some
from hf_synlm.inputs.files import read_text
from hf_synlm.studies.config import TEXT_ONLY
from hf_synlm.studies.families.oracle import ORACLE
from hf_synlm.studies.store import RunFolder
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.effects import switch_effects
from hf_synlm.typology.perplexities import RUN_COLUMNS, described, has_diverged, read_perplexities
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.votes import Votes, Weighting

LINKS = ("log", "0.5", "1", "2", "3")
_EXTRAS = ["oracle_distance", "test_sentences", "bracket_f1", "search_error", "stack_depth"]


def load_run(folder: str | Path) -> dict[str, pd.DataFrame]:
    """The tables of a finished or interrupted run, by the names of its CSV files: `perplexities`, `scores`, `kl`…"""
    return open_run(Path(folder)).frames


def open_run(path: Path) -> "WordOrderRun | MemoryRun":
    folder = RunFolder.existing(path)
    return MemoryRun(folder) if folder.description["study"] == "memory" else WordOrderRun(folder)


def assess(
    path: str,
    grammar: str | None,
    frequencies: str | None,
    weighting: Weighting | None,
    exclude_diverged: bool | None,
    models: list[str] | None = None,
) -> Assessment:
    """A table of perplexities or a run folder, whose own settings hold where none is given.

    A model that cannot be scored is an error in a table, and a note in a folder, as it was when the study ran.
    """
    if Path(path).is_dir():
        run = open_run(Path(path))
        if not isinstance(run, WordOrderRun) or not run.assessment.models:
            raise error_at(path, None, "this folder has no fold of the word-order study with every order")
        config, orders, runs = run.description["config"], run.orders, run.whole_folds(run.perplexities)
        votes = run.votes
        if frequencies or weighting:
            votes = votes_for(orders, frequencies or config["frequencies"], weighting or votes.weighting)
        exclude_diverged = exclude_diverged or config["exclude_diverged"]
    else:
        orders = load_grammar(grammar or "wordorder").orders
        runs, votes = read_perplexities(path, orders), votes_for(orders, frequencies, weighting or "language")
    if unknown := [model for model in models or () if model not in set(runs["model"])]:
        raise error_at(path, None, f"there is no model {unknown[0]!r}; there are {some(runs['model'].unique(), 30)}")
    assessment = Assessment(runs[runs["model"].isin(models)] if models else runs, orders, votes, bool(exclude_diverged))
    if models or not (Path(path).is_dir() and assessment.profiles):
        assessment.require_scores(path)
    return assessment


class MemoryRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description
        cells = sorted(folder.results, key=lambda key: (*key[:3], float("inf") if key[3] == TEXT_ONLY else key[3]))
        rows = [
            {"model": key[0], "grammar": key[1], "k": key[2], "m": str(key[3])} | folder.results[key] for key in cells
        ]
        self.kl = pd.DataFrame(rows).assign(exact=self.description["settings"]["exact"])[
            [
                "grammar",
                "k",
                "m",
                "kl",
                "kl_corpus",
                "structure_accuracy",
                "model",
                "exact",
                "standard_error",
                "cross_entropy",
            ]
        ]
        self.frames = {"kl": self.kl}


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
