"""The impossible-language study's tables: every result, and each language's difference.

A perturbed language is compared with its control, a language that has the same tokens.
A replicate is one repetition of all the training, on another fold or with another seed.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.data.perturbations import PUBLISHED
from hf_synlm.intervals import student_mean
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.typology.divergence import is_far_above_replicates

_NUMBERS = ["stage", "perplexity", "bits_per_word"]
_COLUMNS = ["model", "fold", "replicate", "language", "control", *_NUMBERS]
_SUMMARISED_BY = ["model", "stage", "language", "control"]
_SUMMARY = [*_SUMMARISED_BY, "bits_per_word", "difference", "low", "high", "replicates"]


class ImpossibleRun:
    """The results of one run of the impossible-language study.

    Args:
        folder: The run folder.

    Attributes:
        split: If the replicates are seeds, the number of the one fold that they share. None means
            that each replicate is a fold.
        unit: What the bits are counted by, which is `word` or `subword`.
        languages: What run.json says of each language, with a control before its perturbations.
        rows: A row for each model, replicate, language and stage. A stage is the share of the
            training that is done.
        learning: The neural models' learning curves, and how they compare with a trigram.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        self.split: int | None = self.description["settings"]["seeds_on_fold"]
        self.unit = "subword" if self.description["settings"]["tokens"] == "subwords" else "word"
        known: dict[str, dict[str, Any]] = self.description["languages"]
        models = list(self.description["model_settings"])

        def language_place(name: str) -> tuple[Any, ...]:
            control = known[name]["control"]
            return _rank(control), name != control, _rank(name)

        def result_place(key: Key) -> tuple[Any, ...]:
            model, replicate, language, _comp = key  # this study has no variants
            return models.index(model), language_place(language), replicate

        self.languages = {name: known[name] for name in sorted(known, key=language_place)}
        keys = sorted(folder.results, key=result_place)
        rows = [self._row(key, line) for key in keys for line in folder.results[key]]
        columns = dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)])
        frame = pd.DataFrame(rows, columns=list(columns)).astype(dict.fromkeys(_NUMBERS, float))
        # Like `is_left_out`, this finds a diverged run by comparing it with its replicates.
        self.learning = Learning(folder, by_replicates=True)
        self.rows = self.learning.added_to(frame, fold="replicate")

    def _row(self, key: Key, line: dict[str, Any]) -> dict[str, Any]:
        """Return one line of a stored result as a row. The line's `row` names its model."""
        _model, replicate, language, _comp = key
        place = {
            "model": line["row"],
            "fold": replicate if self.split is None else self.split,
            "replicate": replicate,
            "language": language,
            "control": self.languages[language]["control"],
        }
        return place | {name: line[name] for name in line if name != "row"}

    @cached_property
    def is_left_out(self) -> pd.Series:
        """Whether each of the `rows` has diverged, and does not count.

        Languages may differ manyfold, so a run is compared only with its own replicates. It has
        diverged if its perplexity is over twice their median. A run whose cost is not finite is
        left out even if the folder keeps diverged runs.
        """
        perplexity = self.rows["perplexity"].where(np.isfinite(self.rows["bits_per_word"]))
        if self.description["config"]["keep_diverged"]:
            return perplexity.isna()
        keys = [self.rows[name] for name in ("model", "language", "stage")]
        return perplexity.isna() | is_far_above_replicates(perplexity, keys)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each language's mean difference from its control, at each stage of training.

        It is over the replicates in which neither of the two is left out. `low` and `high` are
        the ends of the confidence interval of those paired differences.
        """
        kept = self.rows[~self.is_left_out]
        # Folds share most of their training text, so the interval widens with the size of a test
        # set over that of a training set (Nadeau and Bengio 2003). Seeds share all of that text,
        # so their interval is not widened, and holds only for that one text.
        overlap = self.description["test_over_train"] if self.split is None else 0
        paired_by = ["model", "replicate", "stage", "control"]
        is_control = kept["language"] == kept["control"]
        controls = kept.loc[is_control, [*paired_by, "bits_per_word"]]
        pairs = kept.merge(controls, on=paired_by, suffixes=("", "_of_control"))
        summaries = []
        for key, rows in pairs.groupby(_SUMMARISED_BY, sort=False):
            differences = (rows["bits_per_word"] - rows["bits_per_word_of_control"]).to_numpy()
            # Differences that lie within `rounding` of each other count as equal.
            found = student_mean(differences, overlap, rounding=1e-12)
            # Replicates that cannot differ, such as an n-gram's seeds, give no interval.
            interval = (found.low, found.high) if found.error > 0 else (np.nan, np.nan)
            mean = differences.mean()
            summaries.append((*key, rows["bits_per_word"].mean(), mean, *interval, len(rows)))
        return pd.DataFrame(summaries, columns=_SUMMARY)

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The run's tables, by the names of their CSV files."""
        frames = {"perplexities": _final(self.rows), "differences": _final(self.curves)}
        if (self.rows["stage"] < 1).any():
            frames["curves"] = self.curves
        if len(self.learning.curves):
            # These curves come with the column names of the word-order study.
            names = {"fold": "replicate", "order": "language"}
            curves = self.learning.curves.drop(columns="comp")
            frames["learning_curves"] = curves.rename(columns=names)
        return frames


def _final(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows at the end of training."""
    return frame[frame["stage"] == 1].drop(columns="stage").reset_index(drop=True)


def _rank(name: str) -> tuple[int, str]:
    """Sort the languages of Kallini et al. (2024) in their order, then any others by name."""
    place = PUBLISHED.index(name) if name in PUBLISHED else len(PUBLISHED)
    return place, name
