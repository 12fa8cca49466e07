"""The figures of the word-order report."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders
from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    Margins,
    add_legend,
    fixed_panels,
    heat_map,
    is_narrow,
    label_points,
    required_width,
    shortened,
    text_inches,
)
from hf_synlm.reporting.tables import model_grid, number
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import cost_name
from hf_synlm.typology.scores import standardised
from hf_synlm.typology.votes import POSSIBLE_FROM

_MOST_NAMED_ORDERS = 80
_MOST_LABELS, _MOST_LABELS_IN_A_PANEL = 20, 8
_LETTERS_A_LABEL = 9  # longer names leave room for fewer
_MONOSPACE_INCHES = 0.067  # of a letter of 8 points
_P_INCHES = 0.45
_WITHIN_CHANCE = "#dddddd"
_STYLES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (VERMILION, "D"), (PURPLE, "v"))
_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, "#56B4E9", "black")
_SHAPES = "ox^+s"
_METRIC_STYLES = dict(zip(("global", "local", "mrr", "harmony", "left"), _STYLES, strict=True))


def scores(assessment: Assessment, frame: pd.DataFrame) -> Figure:
    """A panel for each score, and in it a row for each model: the score, what chance reaches, and the corrected p."""
    models, metrics = list(frame["model"].unique()), list(frame["metric"].unique())
    names, chance = shortened(models), assessment.references()["chance"][0]
    margins = Margins(text_inches(names) + 0.2, 0.75, right=_P_INCHES, top=0.3)
    size = (max(1.0, 4.6 / len(metrics)), 0.2 * len(models) + 0.2)
    figure, all_axes = fixed_panels(len(metrics), len(metrics), size, margins, (_P_INCHES, 0.55))
    for axes, metric in zip(all_axes, metrics, strict=True):
        panel = frame[frame["metric"] == metric]
        rows, means = panel["model"].map(models.index).to_numpy(), panel["mean"].to_numpy()
        axes.axvline(chance[metric], color=GREY, linewidth=0.7, linestyle=":")
        faces = np.where(panel["p_corrected"] < SIGNIFICANT, BLUE, "white")
        axes.scatter(means, rows, 14, faces, edgecolors=BLUE, linewidths=0.9, zorder=3)
        axes.set(
            ylim=(len(models) - 0.4, -0.6),
            title=metric if panel["testable"].any() else f"{metric} (no test)",
        )
        starts_row = axes.get_position().x0 == all_axes[0].get_position().x0
        axes.set_yticks(*((range(len(models)), names) if starts_row else ([],)))
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5]))
        axes.margins(x=0.1)
        if panel["testable"].any():
            lowest = min(means.min(), chance[metric])
            start = lowest - 0.1 * (max(means.max(), panel["threshold"].max()) - lowest)
            axes.barh(rows, panel["threshold"] - start, 0.6, start, color=_WITHIN_CHANCE, zorder=0)
            beside = {"size": 7, "va": "center", "transform": axes.get_yaxis_transform()}
            axes.text(1.02, -1, "p", style="italic", **beside)
            for row, p_value in zip(rows, panel["p_corrected"], strict=True):
                axes.text(1.02, row, p_text(p_value), **beside)
    keys = {"score": _marker(BLUE, markerfacecolor="white")}
    if frame["testable"].any():
        keys[f"corrected p < {SIGNIFICANT}"] = _marker(BLUE)
        keys["within reach of chance"] = Line2D([], [], color=_WITHIN_CHANCE, linewidth=7)
    keys["mean of chance"] = Line2D([], [], color=GREY, linewidth=0.7, linestyle=":")
    add_legend(figure, keys, "lower center")
    return figure


def frequencies(assessment: Assessment, frequency: Floats) -> Figure:
    figure, strips = _by_order(assessment.orders.names, 0.9 if is_narrow() else 1.8, 0.75, 0.4)
    possible = assessment.targets.values.get("mrr", np.ones((1, len(frequency))))[0] > 0
    label = f"possible: {POSSIBLE_FROM} or more languages match in full"
    edges, keys = (np.arange(len(frequency))[:, None] + [-0.4, 0.4]).ravel(), {}
    for axes in strips:
        for chosen, colour, name in ((possible, BLUE, label), (~possible, ORANGE, "other")):
            # One outline for all bars draws much faster than a patch for each.
            heights = np.c_[np.where(chosen, frequency, 0), np.zeros(len(frequency))].ravel()[:-1]
            keys[name] = axes.stairs(heights, edges, fill=True, color=colour)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if not possible.all():
        add_legend(figure, keys, "upper right")
    votes = assessment.votes
    strips[len(strips) // 2].set_ylabel(
        f"share of votes, by {votes.weighting}" if votes.ballots else "frequency"
    )
    return figure


def orders_by_models(assessment: Assessment) -> Figure:
    models = list(assessment.profiles)
    left = text_inches(shortened(models)) + 0.2
    figure, strips = _by_order(assessment.orders.names, 0.2 + 0.2 * len(models), left, 0.65)
    values = standardised(np.array([assessment.mean_profile(model) for model in models]))
    label = f"{cost_name(assessment.column)}, in deviations from the model's mean (blue is easier)"
    for axes in strips:
        heat_map(figure, axes, values, models, 3, label if axes is strips[0] else "")
    return figure


def against_frequency(assessment: Assessment, frequency: Floats, models: Sequence[str]) -> Figure:
    """Attested orders are marked, and the most common of them are labelled: in a large panel, up to twenty."""
    matches = assessment.tally.exact_matches if assessment.tally else None
    weight = frequency if matches is None else matches.sum(0)
    attested, is_single = weight > 0, len(models) == 1
    most = _MOST_LABELS if is_single else _MOST_LABELS_IN_A_PANEL
    most = min(most, max(1, most * _LETTERS_A_LABEL // max(map(len, assessment.orders.names))))
    labelled = [order for order in np.lexsort((-frequency, -weight))[:most] if attested[order]]
    size, columns = ((4.6, 3.2), 1) if is_single else ((2.15, 1.6), 2 if len(models) == 4 else 3)
    profiles = [assessment.mean_profile(model) for model in models]
    figure, all_axes = _model_panels(
        models,
        columns,
        size,
        "frequency of the order",
        cost_name(assessment.column),
        _tick_inches(profiles),
    )
    for axes, values in zip(all_axes, profiles, strict=True):
        known = np.isfinite(values)
        on_line = np.empty((0, 2))
        axes.plot(
            frequency[~attested],
            values[~attested],
            "o",
            color="#b0b0b0",
            markersize=2.5,
            markeredgewidth=0,
        )
        axes.plot(frequency[attested], values[attested], "o", color=BLUE, markersize=3)
        if np.ptp(frequency[known]) > 0:
            line = np.polynomial.Polynomial.fit(frequency[known], values[known], 1).linspace(40)
            on_line = np.transpose(line)
            axes.plot(*line, color=VERMILION, linewidth=1, zorder=1)
        axes.margins(0.08, 0.14)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
        axes.xaxis.set(
            major_formatter=lambda share, _: f"{100 * share:zg}%",
            major_locator=MaxNLocator(5, steps=[1, 2, 5]),
        )
        axes.yaxis.set_major_locator(MaxNLocator(7 if is_single else 4, steps=[1, 2, 5]))
        labels = {order: assessment.orders.names[order] for order in labelled if known[order]}
        label_points(axes, np.c_[frequency, values], labels, 7.5 if is_single else 6, on_line)
    keys = {
        "attested": _marker(BLUE),
        "not attested": _marker("#b0b0b0"),
        "least squares": Line2D([], [], color=VERMILION),
    }
    if attested.all():
        del keys["not attested"]
    add_legend(figure, keys, "upper center")
    return figure


def effects(frame: pd.DataFrame, cost: str) -> Figure:
    """Draw models by terms. The numbers and the colours are both the percent change in `cost`."""
    grid = model_grid(frame, "term", "percent")
    margins = Margins(
        text_inches(shortened(list(grid.index))) + 0.2, text_inches(grid.columns) + 0.2, top=0.65
    )
    is_tight = (required_width() or np.inf) < margins.left + margins.right + 0.33 * grid.shape[1]
    size = max(4.2, 0.38 * grid.shape[1]), 0.1 + (0.36 if is_tight else 0.23) * len(grid)
    figure, [axes] = fixed_panels(1, 1, size, margins)
    values = grid.to_numpy()
    limit = _round_limit(np.nanmax(np.abs(values), initial=0))
    label = f"change in {cost}, % (blue is easier)"
    heat_map(figure, axes, values, list(grid.index), limit, label)
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        text = number(value, ".2f" if abs(value) < 10 else ".0f")
        axes.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            size=7,
            color=colour,
            rotation=90 * is_tight,
        )
    axes.set_xticks(range(grid.shape[1]), grid.columns, rotation=90)
    if (mains := frame.loc[frame["kind"] == "main", "term"].nunique()) < grid.shape[1]:
        axes.axvline(mains - 0.5, color="black")
    return figure


def _round_limit(largest: float) -> float:
    """Return a round number that is at least `largest`, for the ends of a colour bar."""
    largest = max(largest, 0.01)  # the cells have two decimals
    step = 10 ** np.floor(np.log10(largest)) / 2
    return float(np.ceil(largest / step) * step)


def curves(frame: pd.DataFrame) -> Figure:
    models = list(frame["model"].unique())
    lines: dict[str, Line2D] = {}
    size = (4.6, 2.4) if len(models) == 1 else (2.1, 1.4)
    figure, all_axes = _model_panels(
        models, 3, size, "share of the updates or of the corpus", "score", 0.4
    )
    low, high = min(frame["mean"].min(), 0), max(frame["mean"].max(), 0)
    for axes, model in zip(all_axes, models, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for metric, line in frame[frame["model"] == model].groupby("metric", sort=False):
            colour, marker = _METRIC_STYLES[str(metric)]
            [lines[str(metric)]] = axes.plot(
                line["stage"], line["mean"], color=colour, marker=marker, markersize=4
            )
        axes.set(
            xlim=(0, 1.05),
            xticks=[0, 0.5, 1],
            ylim=(low - 0.06 * (high - low) - 1, high + 0.06 * (high - low) + 1),
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(figure, lines, "upper center")
    return figure


def order_curves(means: pd.DataFrame, unit: str) -> Figure:
    """A panel for each model, and in it a line for each order. `means` has model, order, stage and mean."""
    models, orders = list(means["model"].unique()), list(means["order"].unique())
    size = (4.6, 2.6) if len(models) == 1 else (2.3, 1.8)
    x_label = "share of the updates or of the corpus"
    figure, all_axes = _model_panels(models, 3, size, x_label, unit, 0.4, _legend_inches(orders))
    lines: dict[str, Any] = dict.fromkeys(orders)
    stages = np.unique(means["stage"])
    for axes, model in zip(all_axes, models, strict=True):
        for order, line in means[means["model"] == model].sort_values("stage").groupby("order"):
            repeat, colour = divmod(orders.index(order), len(_COLOURS))
            style = {
                "color": _COLOURS[colour],
                "linestyle": ("-", "--")[repeat],
                "marker": "os^Dv<>"[colour],
            }
            [lines[str(order)]] = axes.plot(
                line["stage"], line["mean"], markersize=3, linewidth=1, **style
            )
        if stages[0] < 0.1:
            axes.set_xscale("log")
        axes.xaxis.set(
            major_formatter=lambda share, _: f"{100 * share:g}%", minor_formatter=NullFormatter()
        )
    add_legend(figure, lines, "upper center")
    return figure


def against_ambiguity(points: pd.DataFrame, orders: Orders, unit: str) -> Figure:
    """`points` has model, order, ambiguity and bits. Colours show the first switch, and shapes the second."""
    models, keys = list(points["model"].unique()), {}
    indices = pd.DataFrame(orders.indices, orders.names).reindex(columns=[0, 1], fill_value=0)
    indices = indices.loc[points["order"].unique()]
    for place, (switch, styles) in enumerate(zip(orders.named, (_COLOURS, _SHAPES), strict=False)):
        if len(switch.values) > len(styles):
            indices[place] = 0
            continue
        for index in sorted(set(indices[place])):
            style = styles[index]
            key = (
                Line2D([], [], color=GREY, marker=style, markersize=4, linestyle="")
                if place
                else _marker(style)
            )
            keys[f"{switch.name}={switch.values[index]}"] = key
    size = (4.6, 3.2) if len(models) == 1 else (2.15, 1.6)
    profiles = points.pivot(index="model", columns="order", values="bits").to_numpy()
    figure, all_axes = _model_panels(
        models,
        3,
        size,
        "ambiguity, in bits a sentence",
        unit,
        _tick_inches(list(profiles)),
        _legend_inches(keys),
    )
    for axes, model in zip(all_axes, models, strict=True):
        for (colour, shape), group in (
            points[points["model"] == model].join(indices, on="order").groupby([0, 1])
        ):
            style = {"color": _COLOURS[colour], "marker": _SHAPES[shape], "markersize": 3.5}
            axes.plot(group["ambiguity"], group["bits"], linestyle="", **style)
        axes.margins(0.08, 0.1)
        axes.ticklabel_format(useOffset=False, scilimits=(-5, 9))
        axes.locator_params(nbins=4)
    if keys:
        add_legend(figure, keys, "upper center")
    return figure


def _legend_inches(labels: Collection[str]) -> float:
    """The height of a legend's rows after the first, in a figure as narrow as one large panel."""
    in_a_row = max(1, int((required_width() or 5.4) / (text_inches([*labels, ""]) + 0.55)))
    return 0.19 * max(0, -(-len(labels) // in_a_row) - 1)


def pairs_by_distance(accuracy: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    """Both are models by distances, in percent."""
    models = list(accuracy.index)
    size = (4.6, 2.4) if len(models) == 1 else (2.1, 1.2)
    figure, all_axes = _model_panels(
        models, 3, size, "words between subject and verb", "agreement accuracy, %", 0.4
    )
    places, low = np.arange(accuracy.shape[1]), min(40, np.nanmin(accuracy - errors.fillna(0)) - 3)
    for axes, model in zip(all_axes, models, strict=True):
        chance = axes.axhline(50, color=GREY, linewidth=0.7, linestyle=":")
        bars = errors.loc[model].fillna(0)
        line = axes.errorbar(
            places, accuracy.loc[model], bars, color=BLUE, marker="o", markersize=3, capsize=2
        )
        axes.set_xticks(places, [name.replace("-", "–") for name in accuracy.columns])
        axes.set(
            xlim=(-0.4, len(places) - 0.6),
            ylim=(low, 104),
            yticks=[tick for tick in range(0, 101, 25) if tick > low],
        )
    mean = "mean ± deviation over folds" if errors.count().any() else "mean"
    add_legend(figure, {mean: line, "chance": chance}, "upper center")
    return figure


def _marker(colour: str, **style: Any) -> Line2D:
    return Line2D([], [], color=colour, marker="o", markersize=4, linestyle="", **style)


def _tick_inches(profiles: list[Floats]) -> float:
    """Room for as many digits as tell a profile's values apart."""
    whole = np.log10(np.nanmax(profiles, axis=1).clip(1, 1e9)) // 1 + 1
    decimals = -(
        np.log10((np.nanmax(profiles, axis=1) - np.nanmin(profiles, axis=1)).clip(1e-12) / 6) // 1
    )
    return 0.16 + 0.07 * float(np.max(whole + decimals.clip(0)))


def _by_order(names: list[str], height: float, left: float, top: float) -> tuple[Figure, list[Any]]:
    """Axes with the orders along them. Where the width is given, they go on in further strips: draw all in each."""
    step, letters = -(-len(names) // _MOST_NAMED_ORDERS), _MONOSPACE_INCHES * max(map(len, names))
    named, required = len(names[::step]), required_width()
    width = max(required - left - 0.15, 0.3) if required else max(4.6, 0.13 * named)
    count = int(np.ceil(0.1 * named / width))
    in_strip = -(-len(names) // count)
    is_upright = (letters + 0.1) * in_strip < width
    below = 0.35 if is_upright else letters + 0.2
    figure, strips = fixed_panels(
        count, 1, (width, height), Margins(left, below, top=top), (0, below)
    )
    for strip, axes in enumerate(strips):
        axes.set_xticks(
            range(0, len(names), step),
            names[::step],
            rotation=90 * (not is_upright),
            family="monospace",
            size=8,
        )
        axes.set_xlim(strip * in_strip - 0.5, (strip + 1) * in_strip - 0.5)
    return figure, strips


def _model_panels(
    models: Sequence[str],
    columns: int,
    size: tuple[float, float],
    x_label: str,
    y_label: str,
    tick_inches: float,
    legend_inches: float = 0,
) -> tuple[Figure, list[Any]]:
    """A titled panel for each model, with room above for a legend."""
    margins = Margins(0.3 + tick_inches, 0.55, top=0.6 + legend_inches)
    figure, all_axes = fixed_panels(len(models), columns, size, margins, (tick_inches + 0.08, 0.55))
    for axes, title in zip(all_axes, shortened(models), strict=True):
        axes.set_title(title, size=8 if len(title) > 24 else 9)
        axes.tick_params(labelsize=8)
    figure.supxlabel(x_label, size=10, y=0.06 / figure.get_figheight())
    figure.supylabel(y_label, size=10, x=0.06 / figure.get_figwidth())
    return figure, all_axes
