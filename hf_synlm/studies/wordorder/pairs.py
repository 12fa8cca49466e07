"""The part of a word-order report that is about minimal pairs."""

from collections.abc import Iterator

import pandas as pd

from hf_synlm.data.pairs import shortage
from hf_synlm.io.errors import listed
from hf_synlm.models.architecture import Architecture
from hf_synlm.models.registry import JOINT, MARGINAL
from hf_synlm.reporting.page import Section
from hf_synlm.reporting.tables import TextTable, model_grid
from hf_synlm.studies.wordorder.by_order import lazy_figure
from hf_synlm.studies.wordorder.results import WordOrderRun

_CAPTIONS = {
    "agreement": "Subject-verb agreement, by the number of words between them.",
    "switch": "One switch's order flipped.",
}


def pairs_section(run: WordOrderRun, pairs: pd.DataFrame) -> Section:
    """Return the report's section on minimal pairs.

    Args:
        run: The run.
        pairs: A row for each trained model and `condition`, with its number of `pairs` and how many
            were `correct`. Where several studies are pooled, `fold` also names the study.
    """
    text = (
        "The tables show how often, in percent, a model gives the grammatical sentence of a pair "
        "a lower cost than the ungrammatical one. Chance is 50."
    )
    section = Section("Minimal pairs", text)
    accuracy = _accuracy(pairs, ["model", "condition"])
    counts = pairs.groupby(["model", "condition"], sort=False)["pairs"].sum()
    for kind, caption in _CAPTIONS.items():
        grid = _grid(accuracy, kind)
        if grid.size:
            caption = f"{caption} {_given_trees(run, list(grid.index))}".strip()
            table = TextTable.of(grid, ".1f", caption)
            fewest = _grid(counts, kind).min()
            table.rows.append(["pairs for each model", *(f"{count:,.0f}" for count in fewest)])
            section.tables.append(table)

    agreement = _grid(accuracy, "agreement")
    if agreement.count().any():
        by_fold = _accuracy(pairs, ["model", "condition", "fold"])
        deviations = _grid(by_fold.groupby(["model", "condition"], sort=False).std(), "agreement")
        section.figures["minimal_pairs"] = lazy_figure("pairs_by_distance", agreement, deviations)
    return section


def too_few_pairs(run: WordOrderRun) -> Iterator[str]:
    """Yield a warning if the run has fewer pairs of some kinds than were asked for."""
    if "pairs" not in run.frames:
        return
    pairs = run.frames["pairs"]
    asked_for = pairs["model"].map(lambda model: run.model_settings[model]["pairs"])  # by --pairs
    for wanted, rows in pairs.groupby(asked_for):
        found = rows.groupby("condition")["pairs"].agg(list)
        warning = shortage(found.to_dict(), int(wanted))
        if warning:
            yield warning


def _accuracy(pairs: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Return the percent correct in each group, or NaN if a model in it gave NaN costs."""
    groups = pairs.groupby(keys, sort=False)
    correct = groups["correct"].agg(lambda counts: counts.sum(skipna=False))
    return 100 * correct / groups["pairs"].sum()


def _grid(values: pd.Series, kind: str) -> pd.DataFrame:
    """Return a row for each model, and a column for each condition of one kind.

    `values` is indexed by model and condition. A condition starts with its kind, as in `switch VP`.
    """
    grid = model_grid(values.reset_index(name="value"), "condition", "value")
    grid = grid.filter(regex=f"^{kind} ")
    if kind == "agreement":
        grid = grid.sort_index(axis=1)  # by distance; switches stay in the grammar's order
    return grid.rename(columns=lambda name: name.removeprefix(f"{kind} "))


def _given_trees(run: WordOrderRun, models: list[str]) -> str:
    """Return a sentence that names the models which are shown a pair's trees, if there are any."""
    # These endings, such as -td, mark the models of parser actions.
    actions = tuple(f"-{suffix}" for suffix in Architecture.actions if suffix)
    helped = []
    for model in models:
        # A -joint or -marginal model is scored on given trees. The other models of actions use a
        # beam search, which is shown the true trees too, unless its `guide` was turned off.
        searches_unaided = run.model_settings[model].get("guide") is False
        if model.endswith((JOINT, MARGINAL)) or (model.endswith(actions) and not searches_unaided):
            helped.append(model)
    if not helped:
        return ""
    return (
        f"Action models ({listed(helped)}) are given both trees, which show them a structure "
        "that the other models must find for themselves."
    )
