"""The figures of the study that withholds a construction. Each has a panel for each word order.

A model's gap is how much harder it finds the construction if it was trained without it. The
control is the same model, trained with it. A stage is the share of the training that is done.

An accuracy is the share of minimal pairs with the construction that a model gets right. It is in
the column `without`, and the control's is in `control`. `low` and `high` are an interval's ends.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    add_legend,
    panels,
    short_model_names,
    shortened,
)

_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE)
_MARKERS = "os^vDx+"
_GAP = "gap in bits per word"
_CHANCE = 0.5
_PANELS_A_ROW = 3


class _Panel(NamedTuple):
    """One order's axes, its rows of the frame, and the height at which each row is drawn."""

    axes: Any
    rows: pd.DataFrame
    places: list[int]


def gaps(frame: pd.DataFrame) -> Figure:
    """Draw each model's gap with its interval, from a frame like gaps.csv."""
    figure, by_order = _rows_of_models(frame)
    for axes, rows, places in by_order:
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["gap"], places, "o", color=BLUE, markersize=4)
        axes.set_xlabel(_GAP)
    return figure


def accuracies(frame: pd.DataFrame) -> Figure:
    """Draw each model's accuracy beside its control's, from a frame like accuracies.csv."""
    figure, by_order = _rows_of_models(frame)
    legend = {}
    for axes, rows, places in by_order:
        legend["chance"] = axes.axvline(_CHANCE, color=GREY, linewidth=0.8, linestyle="--")
        axes.hlines(places, rows["without_low"], rows["without_high"], color=BLUE)
        [legend["without the construction"]] = axes.plot(
            rows["without"], places, "o", color=BLUE, markersize=4
        )
        [legend["control"]] = axes.plot(
            rows["control"], places, "s", color=VERMILION, fillstyle="none", markersize=6
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("withheld pairs right")
    add_legend(figure, legend, "outside lower center")
    return figure


def gap_curves(frame: pd.DataFrame) -> Figure:
    """Draw each model's gap at each stage, from a frame like curves.csv."""
    figure = _curves(frame, "gap", "low", "high", level=0)
    figure.supylabel(_GAP, size="medium")
    return figure


def accuracy_curves(frame: pd.DataFrame) -> Figure:
    """Draw the accuracy without the construction at each stage, from a frame of accuracies."""
    figure = _curves(frame, "without", "without_low", "without_high", level=_CHANCE)
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.supylabel("withheld agreement pairs right", size="medium")
    return figure


def _rows_of_models(frame: pd.DataFrame) -> tuple[Figure, list[_Panel]]:
    """Return an empty figure whose vertical axis lists the models, and its panels."""
    models = list(frame["model"].unique())
    figure, by_order = _panels(frame, height=0.7 + 0.22 * len(models))
    filled = []
    for axes, rows in by_order:
        axes.set_yticks(range(len(models)), short_model_names(models))
        axes.set_ylim(len(models) - 0.5, -0.5)  # the first model is at the top
        axes.xaxis.set_major_locator(MaxNLocator(5))
        filled.append(_Panel(axes, rows, [models.index(model) for model in rows["model"]]))
    return figure, filled


def _curves(frame: pd.DataFrame, value: str, low: str, high: str, level: float) -> Figure:
    """Draw the column `value` by stage, in a band from `low` to `high`, and a line at `level`."""
    models = list(frame["model"].unique())
    styles = dict(zip(models, zip(cycle(_COLOURS), cycle(_MARKERS)), strict=False))
    labels = dict(zip(models, short_model_names(models), strict=True))
    figure, by_order = _panels(frame, height=2.3)
    legend = {}
    for axes, rows in by_order:
        axes.axhline(level, color=GREY, linewidth=0.8, linestyle="--")
        for model, of_model in rows.groupby("model", sort=False):
            points = of_model.sort_values("stage")
            colour, marker = styles[model]
            band = points["stage"], points[low], points[high]
            axes.fill_between(*band, color=colour, alpha=0.2, linewidth=0)
            [legend[labels[model]]] = axes.plot(
                points["stage"], points[value], color=colour, marker=marker, markersize=4
            )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("share of training")
    add_legend(figure, legend, "outside lower center")
    return figure


def _panels(frame: pd.DataFrame, height: float) -> tuple[Figure, Iterator[tuple[Any, Any]]]:
    """Return an empty figure, and each order's axes with its rows of the `frame`."""
    orders = list(frame["order"].unique())
    width = 3.0 if len(orders) > 1 else 4.5
    figure, all_axes = panels(len(orders), _PANELS_A_ROW, width, height, sharex=True, sharey=True)
    for axes, title in zip(all_axes, shortened(orders), strict=True):
        axes.set_title(title)
    rows = (frame[frame["order"] == order] for order in orders)
    return figure, zip(all_axes, rows, strict=True)
