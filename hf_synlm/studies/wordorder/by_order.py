"""The parts of the report that show single orders: a table and curves where they are few, and cost by ambiguity."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import pandas as pd

from hf_synlm.reporting.page import Section
from hf_synlm.reporting.tables import TextTable, model_grid, number
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.divergence import has_diverged
from hf_synlm.typology.perplexities import RUN_COLUMNS, by_replicate, cost_name

_MAX_IN_A_TABLE = 64
_FEW_ORDERS = 14


def lazy_figure(name: str, *arguments: Any) -> Callable[[], Any]:
    """A call of a function in figures.py, for later. Matplotlib is slow to import, and tables do not need it."""
    return lambda: getattr(import_module(f"{__package__}.figures"), name)(*arguments)


def order_table(run: WordOrderRun) -> TextTable | None:
    """Each model's bits on each order, if the run has few orders, or has no scores to sum them up."""
    count = run.perplexities["order"].nunique()
    if not 2 <= count <= (_FEW_ORDERS if "scores" in run.frames else _MAX_IN_A_TABLE):
        return None
    means, caption = _order_means(run, run.perplexities.assign(stage=1))
    deviations = means["std"].map(lambda std: f" ± {std:.3f}" if std >= 0 else "")
    cells = means.assign(cell=means["mean"].map(lambda mean: number(mean, ".3f")) + deviations)
    grid = model_grid(cells, "order", "cell").fillna("–")
    grid = grid.T.rename_axis("order") if grid.shape[1] > len(grid) else grid
    if means["std"].count():
        caption += " ± is the deviation over folds. Orders share each fold's trees, so their differences vary less."
    return TextTable(
        [str(grid.index.name), *grid.columns], [list(row) for row in grid.itertuples()], caption
    )


def order_measures(run: WordOrderRun) -> list[TextTable]:
    """The measures of each order's corpora, if there are any."""
    if run.measures.empty:
        return []
    grid = run.measures.pivot_table("value", "order", "measure", sort=False)
    return [TextTable.of(grid, ".4g", "Measures of the training sets.")]


def order_curves(run: WordOrderRun) -> Iterator[Section]:
    if "curves" not in run.frames or run.frames["curves"]["order"].nunique() > _FEW_ORDERS:
        return
    means, caption = _order_means(run, run.frames["curves"])
    grid = model_grid(
        means.assign(model=means["model"] + ", " + means["order"]), "stage", "mean"
    ).sort_index(axis=1)
    table = TextTable.of(grid.rename(columns=lambda stage: f"{100 * stage:g}%"), ".3f", caption)
    figures = {"order_curves": lazy_figure("order_curves", means, cost_name(run.bits_column))}
    yield Section(
        "Learning curves of each order",
        "Every point is of the same test set.",
        [table],
        {**figures},
    )


def against_ambiguity(run: WordOrderRun) -> Iterator[Section]:
    ambiguity = by_replicate(run.measures[run.measures["measure"] == "ambiguity"])
    if ambiguity.empty or run.replicates.empty:
        return
    runs = run.without_diverged(run.replicates).merge(ambiguity, on=RUN_COLUMNS[1:])
    points = (
        runs.groupby(["model", "order"], sort=False)[["value", run.bits_column]].mean().dropna()
    )
    if points.index.unique("order").size > 1:
        unit = cost_name(run.bits_column)
        text = (
            f"A point is an order: its cost in {unit}, against what the true grammar does not know of a sentence's "
            "tree once it has read the words. A language that says less is cheaper to predict, so one that is both "
            "easy and clear lies low and to the left."
        )
        points = points.set_axis(["ambiguity", "bits"], axis=1).reset_index()
        figures = {"against_ambiguity": lazy_figure("against_ambiguity", points, run.orders, unit)}
        yield Section("Cost against ambiguity", text, [], {**figures})


def _order_means(run: WordOrderRun, runs: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The `mean` and `std` over folds of each model, order and stage, and a caption.

    Folds differ more than orders do, so a model keeps the folds that all its orders have. It is marked if none is.
    """
    runs = by_replicate(runs)
    is_diverged = pd.concat(has_diverged(stage) for _, stage in runs.groupby("stage"))
    bits = runs[run.bits_column].mask(is_diverged & (not run.keep_diverged))
    groups = bits.groupby([runs[key] for key in ("model", "order", "stage", "fold")], sort=False)
    means = groups.mean().where(groups.count() == groups.size()).rename("bits").reset_index()
    means["bits"] = means["bits"].astype(float)
    points = means.groupby(["model", "fold", "stage"])["bits"].transform("count")
    is_shared = points == means.groupby("model")["order"].transform("nunique")
    has_shared = is_shared.groupby([means["model"], means["stage"]]).transform("any")
    is_marked = ~has_shared & (means.groupby("model")["fold"].transform("nunique") > 1)
    means["model"] += (
        is_marked.groupby(means["model"]).transform("any").map({True: " †", False: ""})
    )
    kept = means[is_shared | ~has_shared].groupby(["model", "order", "stage"], sort=False)["bits"]
    caption = f"{cost_name(run.bits_column).capitalize()}, on the folds that all of a model's orders have."
    caption += " † has no such fold, so its orders do not compare." * bool(is_marked.any())
    return kept.agg(["mean", "std"]).reset_index(), caption
