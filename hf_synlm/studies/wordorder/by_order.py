"""The parts of the report that show single orders: a table, curves, and cost against ambiguity.

`run` is a whole study's results. `runs` is a table with a row for each model, fold and language.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import pandas as pd

from hf_synlm.reporting.page import Section
from hf_synlm.reporting.tables import TextTable, model_grid, number
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.assessment import mean_over_folds
from hf_synlm.typology.divergence import has_diverged
from hf_synlm.typology.perplexities import CORPUS_COLUMNS, by_replicate, cost_name

_FEW_ORDERS = 14  # the most orders that a report shows one by one
_MAX_IN_A_TABLE = 64  # the most in the table of a run that has no scores against typology


def lazy_figure(name: str, *arguments: Any) -> Callable[[], Any]:
    """Return a function that calls the function `name` of figures.py with these `arguments`.

    Matplotlib is slow to import, and a run's tables do not need it.
    """
    return lambda: getattr(import_module(f"{__package__}.figures"), name)(*arguments)


def order_table(run: WordOrderRun) -> TextTable | None:
    """Return each model's bits on each order, if the run has few enough orders for a table.

    A run that has no scores against typology may list more orders, since nothing else sums its
    results up.
    """
    count = run.perplexities["order"].nunique()
    most = _FEW_ORDERS if "scores" in run.frames else _MAX_IN_A_TABLE
    if not 2 <= count <= most:
        return None
    final_costs = run.perplexities.assign(stage=1)  # this table has bits too
    means, caption = _order_means(run, final_costs)
    values = means["mean"].map(lambda mean: number(mean, ".3f"))
    deviations = means["std"].map(lambda std: "" if pd.isna(std) else f" ± {std:.3f}")
    grid = model_grid(means.assign(cell=values + deviations), "order", "cell").fillna("–")
    if grid.shape[1] > len(grid):  # a tall table reads better than a wide one
        grid = grid.T.rename_axis("order")
    if means["std"].count():
        caption += (
            " ± is the standard deviation over folds. Orders share each fold's trees, so their "
            "differences vary less."
        )
    header = [str(grid.index.name), *grid.columns]
    return TextTable(header, [list(row) for row in grid.itertuples()], caption)


def order_measures(run: WordOrderRun) -> list[TextTable]:
    """Return a table of the measures of each order's corpora, if the run has any."""
    if run.measures.empty:
        return []
    grid = run.measures.pivot_table("value", "order", "measure", sort=False)
    return [TextTable.of(grid, ".4g", "Measures of the training sets.")]


def order_curves(run: WordOrderRun) -> Iterator[Section]:
    """Yield a section with each order's learning curve, if the run has curves and few orders."""
    if "curves" not in run.frames or run.frames["curves"]["order"].nunique() > _FEW_ORDERS:
        return
    means, caption = _order_means(run, run.frames["curves"])
    labelled = means.assign(model=means["model"] + ", " + means["order"])
    table = TextTable.of(stage_grid(labelled, "mean"), ".3f", caption)
    figure = lazy_figure("order_curves", means, cost_name(run.bits_column))
    text = "Every point is measured on the same test set."
    yield Section("Learning curves of each order", text, [table], {"order_curves": figure})


def stage_grid(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return a `column` of the `frame` as a grid of models by stages of training, in percent."""
    grid = model_grid(frame, "stage", column).sort_index(axis=1)
    return grid.rename(columns=lambda stage: f"{100 * stage:g}%")


def against_ambiguity(run: WordOrderRun) -> Iterator[Section]:
    """Yield a section that plots each order's cost against its ambiguity, if the run has both."""
    # Several studies may be pooled in one report. `by_replicate` then gives their folds different
    # names, which the costs in `run.replicates` already have.
    ambiguity = by_replicate(run.measures[run.measures["measure"] == "ambiguity"])
    if ambiguity.empty or run.replicates.empty:
        return
    runs = run.without_diverged(run.replicates).merge(ambiguity, on=CORPUS_COLUMNS)
    if runs.dropna(subset=["value", run.bits_column])["order"].nunique() < 2:
        return
    points = ambiguity_points(runs, run.bits_column)
    unit = cost_name(run.bits_column)
    text = (
        f"Each point is an order. Its height is its cost in {unit}. Its ambiguity is how "
        "uncertain the true grammar still is of a sentence's tree once it has read the words. A "
        "language that says less is cheaper to predict, so one that is both easy and clear lies "
        "low and to the left."
    )
    figure = lazy_figure("against_ambiguity", points, run.orders, unit)
    yield Section("Cost against ambiguity", text, figures={"against_ambiguity": figure})


def ambiguity_points(runs: pd.DataFrame, bits_column: str) -> pd.DataFrame:
    """Return the point of each model and order: its mean ambiguity and cost over the folds.

    If an order lacks some folds, `mean_over_folds` corrects for how hard those folds are.

    Args:
        runs: Runs of a word-order study, with their corpora's ambiguity in the column `value`.
        bits_column: The column of their costs.

    Returns:
        The columns `model`, `order`, `ambiguity` and `bits`.
    """
    points = {}
    for model, of_model in runs.groupby("model", sort=False):
        by_fold = of_model.groupby(["fold", "order"])[["value", bits_column]].mean().unstack()
        means = {
            "ambiguity": mean_over_folds(by_fold["value"]),
            "bits": mean_over_folds(by_fold[bits_column]),
        }
        orders = of_model["order"].unique()  # as the runs list them, since `groupby` sorts them
        points[model] = pd.DataFrame(means).loc[orders]
    return pd.concat(points, names=["model", "order"]).dropna().reset_index()


def _order_means(run: WordOrderRun, runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the `mean` and `std` over folds of each model, order and stage, and a caption.

    A stage is the share of the training that is done, so final results have the stage 1.

    Folds differ more than orders do, so a model keeps only the folds that all its orders have.
    If none of its several folds has them all, it keeps every fold, and its name is marked with †.
    """
    means = _fold_means(run, by_replicate(runs))
    of_model = means.groupby("model")
    orders_in_fold = means.groupby(["model", "fold", "stage"])["bits"].transform("count")
    in_full_fold = orders_in_fold == of_model["order"].transform("nunique")
    model_has_full_fold = in_full_fold.groupby([means["model"], means["stage"]]).transform("any")
    mixes_folds = ~model_has_full_fold & (of_model["fold"].transform("nunique") > 1)
    is_marked = mixes_folds.groupby(means["model"]).transform("any")
    means["model"] += is_marked.map({True: " †", False: ""})
    kept = means[in_full_fold | ~model_has_full_fold]
    bits = kept.groupby(["model", "order", "stage"], sort=False)["bits"]

    unit = cost_name(run.bits_column).capitalize()
    caption = f"{unit}, on the folds that all of a model's orders have."
    if is_marked.any():
        caption += " † has no such fold, so its orders cannot be compared."
    return bits.agg(["mean", "std"]).reset_index(), caption


def _fold_means(run: WordOrderRun, runs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean `bits` of each model, order, stage and fold, over the order's variants.

    Variants differ in a switch that the order's name leaves out. The mean is NaN if a variant's
    run failed, if it diverged and such runs are not kept, or if the order has more variants in
    another fold, as it may in an interrupted study.
    """
    is_diverged = pd.concat(has_diverged(stage) for _, stage in runs.groupby("stage"))
    bits = runs[run.bits_column].mask(is_diverged & (not run.keep_diverged))
    groups = bits.groupby([runs[key] for key in ("model", "order", "stage", "fold")], sort=False)
    variants = groups.size().groupby(["model", "order", "stage"]).transform("max")
    means = groups.mean().where(groups.count() == variants)
    return means.astype(float).rename("bits").reset_index()
