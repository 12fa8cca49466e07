"""The figures of the word-order report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hf_synlm.arrays import Floats
from hf_synlm.report.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION, heat_map, panels, shortened
from hf_synlm.report.tables import model_grid
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.scores import standardised

_MOST_NAMED_ORDERS = 80
_METRIC_STYLES = {
    "global": (BLUE, "o"),
    "local": (ORANGE, "s"),
    "mrr": (GREEN, "^"),
    "harmony": (VERMILION, "D"),
    "left": (PURPLE, "v"),
}


def _name_orders(axes: Any, names: list[str]) -> None:
    step = -(-len(names) // _MOST_NAMED_ORDERS)
    axes.set_xticks(
        range(0, len(names), step), names[::step], rotation=90 * (len(names) > 12), family="monospace", size=8
    )
    axes.set_xlim(-0.6, len(names) - 0.4)


def _width(orders: int) -> float:
    return 9.5 if orders > 12 else 5.5


def frequencies(assessment: Assessment, frequency: Floats) -> Figure:
    figure, [axes] = panels(1, 1, _width(len(frequency)), 2.4)
    possible = assessment.targets.values.get("mrr", np.ones((1, len(frequency))))[0] > 0
    for chosen, colour, label in (
        (possible, BLUE, "possible: 3 or more languages match in full"),
        (~possible, ORANGE, "other"),
    ):
        axes.bar(np.flatnonzero(chosen), frequency[chosen], color=colour, label=label)
    if not possible.all():
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    _name_orders(axes, assessment.orders.names)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(f"share of votes, by {assessment.votes.weighting}" if assessment.votes.ballots else "frequency")
    return figure


def orders_by_models(assessment: Assessment) -> Figure:
    models, names = list(assessment.profiles), assessment.orders.names
    figure, [axes] = panels(1, 1, _width(len(names)), 1.2 + 0.22 * len(models))
    values = standardised(np.array([assessment.mean_profile(model) for model in models]))
    heat_map(figure, axes, values, models, 3, "perplexity, in deviations from the model's mean (blue is easier)")
    _name_orders(axes, names)
    return figure


def against_frequency(assessment: Assessment, frequency: Floats) -> Figure:
    models = list(assessment.profiles)
    figure, all_axes = panels(len(models), 4 if len(models) > 9 else 3, 2.4, 1.8, sharex=True)
    for axes, model, title in zip(all_axes, models, shortened(models), strict=True):
        values = assessment.mean_profile(model)
        axes.plot(frequency, values, "o", color=BLUE, markersize=3, alpha=0.7)
        known = np.isfinite(values)
        if np.ptp(frequency[known]) > 0:
            axes.plot(*np.polynomial.Polynomial.fit(frequency[known], values[known], 1).linspace(2), color=VERMILION)
        axes.set_title(title, size=8 if len(title) > 24 else 9)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.yaxis.set_major_locator(MaxNLocator(4))
    figure.supxlabel("frequency of the order", size=10)
    figure.supylabel("perplexity", size=10)
    return figure


def effects(frame: pd.DataFrame) -> Figure:
    grid = model_grid(frame, "term", "percent")
    figure, [axes] = panels(1, 1, max(5.5, 2 + 0.42 * grid.shape[1]), 2 + 0.24 * len(grid))
    values = grid.to_numpy()
    largest = np.fmax.reduce(np.abs(values), axis=1, keepdims=True)
    shades = values / np.where(largest > 0, largest, 1)
    heat_map(figure, axes, shades, list(grid.index), 1, "share of the model's largest effect (blue is easier)")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(shades[row, column]) > 0.6 else "black"
        text = format(value, "z.2f" if abs(value) < 10 else ".0f")
        axes.text(column, row, text, ha="center", va="center", size=7, color=colour, in_layout=False)
    axes.set_xticks(range(grid.shape[1]), grid.columns, rotation=60, ha="right", rotation_mode="anchor")
    if (mains := frame.loc[frame["kind"] == "main", "term"].nunique()) < grid.shape[1]:
        axes.axvline(mains - 0.5, color="black")
    return figure


def curves(scores: pd.DataFrame) -> Figure:
    models = list(scores["model"].unique())
    figure, all_axes = panels(
        len(models), 4 if len(models) > 9 else 3, 2.4 if len(models) > 1 else 5, 1.9, sharex=True, sharey=True
    )
    lines = {}
    for axes, model, title in zip(all_axes, models, shortened(models), strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for metric, own in scores[scores["model"] == model].groupby("metric", sort=False):
            colour, marker = _METRIC_STYLES[str(metric)]
            [lines[metric]] = axes.plot(own["stage"], own["mean"], color=colour, marker=marker, markersize=4)
        axes.set_title(title)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel("share of the updates or of the corpus", size=10)
    figure.supylabel("score", size=10)
    return figure
