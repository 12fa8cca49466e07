"""A run's tables: every result, and each language's difference from its control."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.data.perturbations import PUBLISHED
from hf_synlm.intervals import student_mean
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import RunFolder

_COLUMNS = [
    "model",
    "fold",
    "replicate",
    "language",
    "control",
    "stage",
    "perplexity",
    "bits_per_word",
]
_SUMMARY = [
    "model",
    "stage",
    "language",
    "control",
    "bits_per_word",
    "difference",
    "low",
    "high",
    "replicates",
]


class ImpossibleRun:
    """A run folder of this study. `rows` has one for each model, replicate, language and stage of training."""

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        self.split: int | None = self.description["settings"]["seeds_on_fold"]
        self.unit = "subword" if self.description["settings"]["tokens"] == "subwords" else "word"
        known = self.description["languages"]

        def place(name: str) -> tuple[Any, ...]:
            control = known[name]["control"]
            return _rank(control), name != control, _rank(name)

        self.languages: dict[str, dict[str, Any]] = {
            name: known[name] for name in sorted(known, key=place)
        }
        models = list(self.description["model_settings"])
        keys = sorted(folder.results, key=lambda key: (models.index(key[0]), place(key[2]), key[1]))
        rows = [self._row(key[1], key[2], line) for key in keys for line in folder.results[key]]
        extras = list(dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS))
        self.rows = pd.DataFrame(rows, columns=_COLUMNS + extras).astype(
            dict.fromkeys(_COLUMNS[-3:], float)
        )
        self.learning = Learning(folder)
        self.rows = self.learning.added_to(self.rows, fold="replicate")

    def _row(self, replicate: int, language: str, line: dict[str, Any]) -> dict[str, Any]:
        fold = replicate if self.split is None else self.split
        place = {"model": line["row"], "fold": fold, "replicate": replicate, "language": language}
        return (
            place
            | {"control": self.languages[language]["control"]}
            | {name: line[name] for name in line if name != "row"}
        )

    @cached_property
    def is_left_out(self) -> pd.Series:
        """Whether each run diverged. Languages may differ manyfold, so the test is twice its replicates' median."""
        perplexity = self.rows["perplexity"].where(np.isfinite(self.rows["bits_per_word"]))
        replicates = perplexity.groupby(
            [self.rows[name] for name in ("model", "language", "stage")]
        )
        medians = replicates.transform(
            "quantile", 0.5, interpolation="lower"
        )  # or one of two could never stand out
        return perplexity.isna() | (
            (perplexity > 2 * medians) & (not self.description["config"]["keep_diverged"])
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Means over the replicates in which neither a language nor its control is left out."""
        finite = self.rows[~self.is_left_out]
        # Folds share most of their training text (Nadeau and Bengio 2003). Seeds share all, and say nothing of text.
        overlap = self.description["test_over_train"] if self.split is None else 0
        paired_by = ["model", "replicate", "stage", "control"]
        controls = finite.loc[
            finite["language"] == finite["control"], [*paired_by, "bits_per_word"]
        ]
        pairs = finite.merge(controls, on=paired_by, suffixes=("", "_of_control"))
        summaries = []
        for key, rows in pairs.groupby(_SUMMARY[:4], sort=False):
            differences = (rows["bits_per_word"] - rows["bits_per_word_of_control"]).to_numpy()
            found = student_mean(differences, overlap, rounding=1e-12)
            # Replicates that cannot differ, such as an n-gram's seeds, give no interval.
            interval = (found.low, found.high) if found.error > 0 else (np.nan, np.nan)
            mean = differences.mean()
            summaries.append((*key, rows["bits_per_word"].mean(), mean, *interval, len(rows)))
        return pd.DataFrame(summaries, columns=_SUMMARY)

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        def final(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[frame["stage"] == 1].drop(columns="stage").reset_index(drop=True)

        curves = {"curves": self.curves} if (self.rows["stage"] < 1).any() else {}
        if len(self.learning.curves):
            renamed = {"fold": "replicate", "order": "language"}
            curves["learning_curves"] = self.learning.curves.drop(columns="comp").rename(
                columns=renamed
            )
        return {"perplexities": final(self.rows), "differences": final(self.curves)} | curves


def _rank(name: str) -> tuple[int, str]:
    return PUBLISHED.index(name) if name in PUBLISHED else len(PUBLISHED), name
