"""Whether each neural model of a study has learnt its languages.

A model has not learnt when its mean loss over a fold's languages is above a trigram's on the same
sentences. Its differences between languages then show how fast it starts, and not what it can
learn. So every table marks it.

A run is one training. It has diverged if its perplexity is not finite, or is over twice the median
of comparable runs.

A stored result's key has four parts: model, fold, order and `comp`. The last is the value of a
switch that the order's name omits, or, in the study of many languages, the treebank. The result is
a list of dicts, called lines, one for each way of scoring the model and each stage of its training.
A line's `stage` is 1 at the end of training, and its name is under `row`. A model's own line has
the model's name. A parser that searches also has a joint line, which scores the words together with
their true tree.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.io.errors import listed, some
from hf_synlm.models.registry import JOINT, MARGINAL
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.comparison.stages import is_neural
from hf_synlm.studies.folder import RunFolder
from hf_synlm.trees.transitions import SUFFIXES
from hf_synlm.typology.divergence import has_diverged, is_far_above_replicates
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE

_STORED_FOR_LEARNING = ["learning_curve", "trigram_bits_per_word"]
_KEY = ["model", "fold", "order", "comp"]
_COSTS = ["perplexity", "bits_per_word", BITS_PER_SENTENCE, "trigram"]
_CURVE_NUMBERS = ["epochs", "bits_per_word", "trigram", "oracle"]


class Learning:
    """The neural models of one run folder, each beside its trigram.

    Args:
        folder: A folder of a `ComparisonStudy`.
        by_comp: Whether each value of `comp` is judged by itself, as treebanks must be.
        by_replicates: Whether the study finds diverged runs by comparing each with the same
            language in other folds, and not with the other languages of its fold.

    Attributes:
        runs: A row for each neural model, fold and language. It has the final costs on the test
            set, the `trigram`'s bits per word there, and the learning `curve`.
    """

    def __init__(
        self, folder: RunFolder, by_comp: bool = False, by_replicates: bool = False
    ) -> None:
        self._folder = folder
        self._verdict_keys = ["model", "fold", "comp"] if by_comp else ["model", "fold"]
        self._by_comp = by_comp
        self._by_replicates = by_replicates
        rows = []
        for model, settings in folder.stored_settings().items():
            if is_neural(settings):
                keys = sorted(key for key in folder.results if key[0] == model)
                rows += [self._row(*key) for key in keys]
        runs = pd.DataFrame(rows, columns=[*_KEY, *_COSTS, "curve"])
        self.runs = runs.astype(dict.fromkeys(_COSTS, float))

    def _row(self, model: str, fold: int, order: str, comp: str) -> tuple[Any, ...]:
        line = self._final_line(model, fold, order, comp)
        trigram = line.get("trigram_bits_per_word")
        if trigram is None and "test_sentences" not in line:
            # An older result lacks its trigram's loss. The folder's 3gram can stand in, unless
            # the model scored only some of the test sentences, which `test_sentences` then counts.
            of_trigram = self._final_line(self._trigram_of(model), fold, order, comp)
            trigram = of_trigram.get("bits_per_word")
        costs = line["perplexity"], line["bits_per_word"], line.get(BITS_PER_SENTENCE), trigram
        return model, fold, order, comp, *costs, line.get("learning_curve")

    def _final_line(self, model: str, *place: Any) -> dict[str, Any]:
        """Return a model's own last line for a fold, order and comp, or {} if there is none."""
        lines = self._folder.results.get((model, *place), ())
        return next((line for line in lines if line["row"] == model and line["stage"] == 1), {})

    def _trigram_of(self, model: str) -> str:
        """Return the name of the trigram that scores the same tokens as a model's own line."""
        # A model sums over the trees that its beam search finds, or over the grammar's parses if
        # its name ends in -marginal. Either way, it scores the words alone.
        searches = "beam" in self._folder.stored_settings()[model]
        sums_over_trees = model.endswith(MARGINAL) or searches
        # A parser that is scored on one tree is compared with a trigram of the same actions.
        _, _, actions = model.rpartition("-")  # such as td, for top-down
        return f"3gram-{actions}" if actions in SUFFIXES and not sums_over_trees else "3gram"

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Each model's mean loss and its trigram's in each fold, and whether it has `learnt`.

        A diverged run is left out, and a model has not learnt if all its runs in the fold diverged.
        A fold that lacks its trigram has no row.
        """
        if self.runs.empty:
            return pd.DataFrame(columns=[*self._verdict_keys, "bits_per_word", "trigram", "learnt"])
        runs = self.runs.dropna(subset="trigram")
        is_sound = np.isfinite(runs["bits_per_word"]) & ~self._has_diverged().loc[runs.index]
        costs = runs[["bits_per_word", "trigram"]].where(is_sound)
        keys = [runs[key] for key in self._verdict_keys]
        means = costs.groupby(keys, sort=False).mean().reset_index()
        return means.assign(learnt=means["bits_per_word"] <= means["trigram"])

    def _has_diverged(self) -> pd.Series:
        """Return whether each of the `runs` has diverged, by the rule of the folder's study."""
        runs = self.runs
        if self._by_replicates:
            perplexities = runs["perplexity"].where(np.isfinite(runs["bits_per_word"]))
            keys = [runs["model"], runs["order"], runs["comp"]]
            return is_far_above_replicates(perplexities, keys)
        if self._by_comp:
            # `has_diverged` compares a model's runs, so each model and treebank poses as one model.
            # Without bits per sentence it goes by perplexity, as that study's own tables do.
            posing = runs.assign(model=runs.groupby(["model", "comp"]).ngroup())
            return has_diverged(posing.drop(columns=BITS_PER_SENTENCE))
        # `has_diverged` goes by bits per sentence if it is given them, and else by perplexity. So
        # if any result lacks those bits, the column is dropped for all.
        is_lacking = runs[BITS_PER_SENTENCE].isna() & runs["bits_per_word"].notna()
        return has_diverged(runs.drop(columns=BITS_PER_SENTENCE) if is_lacking.any() else runs)

    def added_to(self, runs: pd.DataFrame, fold: str = "fold", comp: str = "comp") -> pd.DataFrame:
        """Return a table of results with the column `learnt`, if any model can be judged.

        The column is filled only for neural models. The stored learning curve and trigram's loss,
        from which it is worked out, are dropped from the table.

        Args:
            runs: A table of this folder's results, with the column `model`.
            fold: The name of its column of folds.
            comp: The name of its column that holds `comp`, if that is judged by itself.
        """
        runs = runs.drop(columns=_STORED_FOR_LEARNING, errors="ignore")
        if self.verdicts.empty:
            return runs
        known = {}
        for model, *place, learnt in self.verdicts[[*self._verdict_keys, "learnt"]].itertuples(
            index=False
        ):
            known[model, *place] = learnt
            if self._has_joint_line(model):  # it shares the verdict on the model's own line
                known[_joint_line(model), *place] = learnt
        names = ["model", fold, comp] if self._by_comp else ["model", fold]
        values = [known.get(key) for key in runs[names].itertuples(index=False, name=None)]
        return runs.assign(learnt=pd.array(values, dtype="boolean"))

    def _has_joint_line(self, model: str) -> bool:
        lines = next(lines for key, lines in self._folder.results.items() if key[0] == model)
        return any(line["row"].endswith(JOINT) for line in lines)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The validation loss at each check of each training, with the trigram's and oracle's."""
        rows = []
        for *place, curve in self.runs.dropna(subset="curve")[[*_KEY, "curve"]].to_numpy():
            for point in zip(curve["epochs"], curve["bits_per_word"], strict=True):
                rows.append((*place, *point, curve["trigram"], curve["oracle"]))
        numbers = dict.fromkeys(_CURVE_NUMBERS, float)
        return pd.DataFrame(rows, columns=_KEY + _CURVE_NUMBERS).astype(numbers)

    @property
    def notes(self) -> list[str]:
        """A warning about the models that cannot be judged."""
        unjudged = self.runs.loc[self.runs["trigram"].isna(), "model"].unique()
        if not len(unjudged):
            return []
        trigrams = ",".join(dict.fromkeys(map(self._trigram_of, unjudged)))
        return [
            f"This folder does not show whether {some(unjudged)} did better than a trigram. "
            f"To find out, run the study on it with --models {trigrams}."
        ]


def unlearnt_models(runs: pd.DataFrame) -> list[str]:
    """Return the models that have not learnt in some fold, by the column `learnt` of `runs`."""
    if "learnt" not in runs:
        return []
    return list(runs.loc[runs["learnt"].eq(False).fillna(False), "model"].unique())


def unlearnt_warning(models: list[str]) -> list[str]:
    """Return the warning that these models have not learnt, or nothing if there are none."""
    if not models:
        return []
    verb, owner = ("have", "Their") if len(models) > 1 else ("has", "Its")
    return [
        f"{listed(models)} {verb} not learnt: a trigram predicts the test sentences better. "
        f"{owner} differences between languages show how fast training starts, and not what can "
        "be learnt."
    ]


def with_learning(page: Page, runs: pd.DataFrame, learnings: list[Learning]) -> Page:
    """Add to a report what it must say of its neural models' learning.

    Args:
        page: The report.
        runs: Its table of results, with the column `learnt` if there are neural models.
        learnings: Those of its run folder, or of each pooled folder.

    Returns:
        The report with marks on the models that have not learnt, and a section of learning curves.
    """
    unlearnt = unlearnt_models(runs)
    warning = unlearnt_warning(unlearnt)
    sections = [
        replace(section, tables=[marked(table, unlearnt) for table in section.tables])
        for section in page.sections
    ]
    sections = [*sections[:1], *_curves_section(learnings), *sections[1:]]
    notes = [text for learning in learnings for text in learning.notes]
    return replace(
        page,
        # The findings open a page. A page that has none gets the warning only among its warnings.
        findings=[*warning, *page.findings] if page.findings else [],
        warnings=list(dict.fromkeys([*warning, *page.warnings, *notes])),
        tables={title: marked(table, unlearnt) for title, table in page.tables.items()},
        sections=sections,
    )


def marked(table: TextTable, unlearnt: list[str]) -> TextTable:
    """Return the table with a mark on each row and column of the `unlearnt` models."""
    return table.with_mark(unlearnt, "‡", "has not learnt: it is worse than a trigram.")


def _curves_section(learnings: list[Learning]) -> list[Section]:
    verdicts = [learning.verdicts for learning in learnings if len(learning.verdicts)]
    if not verdicts:
        return []
    rows = []
    for model, folds in pd.concat(verdicts).groupby("model", sort=False):
        means = [number(folds[name].mean(), ".3f") for name in ("bits_per_word", "trigram")]
        rows.append([str(model), *means, "yes" if folds["learnt"].all() else "no"])
    caption = (
        "Test bits per word. A model has learnt if it beats the trigram in every fold. Where a "
        "model's row is the cost of one tree, its trigram reads that tree's actions too."
    )
    table = TextTable(["model", "its loss", "trigram", "learnt"], rows, caption)
    section = Section("Have the neural models learnt?", tables=[table])
    curves = [learning.curves for learning in learnings if len(learning.curves)]
    if curves:
        section.text = (
            "Each blue line is the loss on a sample of the validation sentences during one "
            "training. The level lines are a trigram on the same tokens and, where there is one, "
            "the true grammar. A syntactic model and its trigram are both given the true tree."
        )
        # Pooled folders may have the same folds, so the index keeps their trainings apart.
        by_folder = pd.concat(curves, keys=range(len(curves)))
        section.figures["learning"] = partial(_drawn, by_folder)
    return [section]


def _drawn(curves: pd.DataFrame) -> Any:
    from hf_synlm.studies.comparison.learning_figure import learning_curves  # slow to import

    return learning_curves(curves)


def _joint_line(model: str) -> str:
    """Return the name of the line that scores a parser on the words and the true tree together."""
    return model.removesuffix(MARGINAL) + JOINT
