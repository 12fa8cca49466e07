"""The figures of the word-order report. `by_order.lazy_figure` calls each by its name.

An `Assessment` holds the models' costs and scores. A model's profile is its cost for each order.
A stage is the share of its training that a model has done.

Sizes and margins are in inches. `required_width` is the width that a figure must have, if any.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

from hf_synlm.arrays import Floats, Ints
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

_MOST_NAMED_ORDERS = 80  # an axis with more orders names only every few
# A scatter plot labels this many points if it stands alone, or if it is one of several panels.
_MOST_LABELS = 20
_MOST_LABELS_IN_A_PANEL = 8
_LETTERS_A_LABEL = 9  # with longer names, fewer points are labelled
_MONOSPACE_INCHES = 0.067  # of a letter of 8 points
_P_INCHES = 0.45  # the room for p-values beside a panel
_MOST_DEVIATIONS = 3  # the colours of a heat map of z-scores end here
_WITHIN_CHANCE = "#dddddd"
_UNATTESTED = "#b0b0b0"
_CHANCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":"}
_STAGE_LABEL = "share of the updates or of the corpus"
_STYLES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (VERMILION, "D"), (PURPLE, "v"))
_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, "#56B4E9", "black")
_CURVE_SHAPES = "os^Dv<>"  # Matplotlib's markers, one for each of the colours
_SHAPES = "ox^+s"
_METRIC_STYLES = dict(zip(("global", "local", "mrr", "harmony", "left"), _STYLES, strict=True))


def scores(assessment: Assessment, frame: pd.DataFrame) -> Figure:
    """Draw a panel for each score, with a row for each model.

    A row shows the score, the range that chance can reach, and the corrected p-value.

    Args:
        assessment: The scored run, which knows the mean score of chance.
        frame: The rows of scores.csv. A score is significant if it is above its `threshold`.
            `testable` is false where no score could be significant, as with very few orders.
    """
    models, metrics = list(frame["model"].unique()), list(frame["metric"].unique())
    names = shortened(models)
    chance, _easiest_orders = assessment.references()["chance"]
    margins = Margins(text_inches(names) + 0.2, 0.75, right=_P_INCHES, top=0.3)
    size = (max(1.0, 4.6 / len(metrics)), 0.2 * len(models) + 0.2)
    gaps = (_P_INCHES, 0.55)
    figure, all_axes = fixed_panels(len(metrics), len(metrics), size, margins, gaps)
    for axes, metric in zip(all_axes, metrics, strict=True):
        panel = frame[frame["metric"] == metric]
        is_tested = panel["testable"].any()
        y_places = panel["model"].map(models.index).to_numpy()
        axes.axvline(chance[metric], **_CHANCE_LINE)
        means = panel["mean"].to_numpy()
        faces = np.where(panel["p_corrected"] < SIGNIFICANT, BLUE, "white")
        axes.scatter(means, y_places, s=14, c=faces, edgecolors=BLUE, linewidths=0.9, zorder=3)
        title = metric if is_tested else f"{metric} (no test)"
        axes.set(ylim=(len(models) - 0.4, -0.6), title=title)
        starts_row = axes.get_position().x0 == all_axes[0].get_position().x0
        if starts_row:
            axes.set_yticks(range(len(models)), names)
        else:
            axes.set_yticks([])
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5]))
        axes.margins(x=0.1)
        if is_tested:
            _add_tests(axes, panel, y_places, chance[metric])
    keys = {"score": _marker(BLUE, markerfacecolor="white")}
    if frame["testable"].any():
        keys[f"corrected p < {SIGNIFICANT}"] = _marker(BLUE)
        keys["within reach of chance"] = Line2D([], [], color=_WITHIN_CHANCE, linewidth=7)
    keys["mean of chance"] = Line2D([], [], **_CHANCE_LINE)
    add_legend(figure, keys, "lower center")
    return figure


def _add_tests(axes: Axes, panel: pd.DataFrame, y_places: Ints, chance: float) -> None:
    """Add a grey bar up to each model's threshold of significance, and its p-value."""
    means = panel["mean"].to_numpy()
    lowest = min(means.min(), chance)
    highest = max(means.max(), panel["threshold"].max())
    start = lowest - 0.1 * (highest - lowest)
    lengths = panel["threshold"] - start
    axes.barh(y_places, lengths, height=0.6, left=start, color=_WITHIN_CHANCE, zorder=0)
    beside: dict[str, Any] = {"size": 7, "va": "center", "transform": axes.get_yaxis_transform()}
    axes.text(1.02, -1, "p", style="italic", **beside)
    for y, p_value in zip(y_places, panel["p_corrected"], strict=True):
        axes.text(1.02, y, p_text(p_value), **beside)


def frequencies(assessment: Assessment, frequency: Floats) -> Figure:
    """Draw a bar for each order of an `assessment`, as high as its `frequency`."""
    count = len(frequency)
    height = 0.9 if is_narrow() else 1.8
    figure, strips = _order_strips(assessment.orders.names, height, left=0.75, top=0.4)
    # The [1, orders] target of the mean reciprocal rank (mrr) marks the possible orders. Without
    # it, all bars get one colour.
    possible = assessment.targets.values.get("mrr", np.ones((1, count)))[0] > 0
    label = f"possible: {POSSIBLE_FROM} or more languages match in full"
    edges = (np.arange(count)[:, None] + [-0.4, 0.4]).ravel()
    keys = {}
    for axes in strips:
        for chosen, colour, name in ((possible, BLUE, label), (~possible, ORANGE, "other")):
            # One outline for all bars draws much faster than a patch for each. Every other step
            # of it is the gap between two bars.
            heights = np.zeros(len(edges) - 1)
            heights[::2] = np.where(chosen, frequency, 0)
            keys[name] = axes.stairs(heights, edges, fill=True, color=colour)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if not possible.all():
        add_legend(figure, keys, "upper right")
    # Ballots are the languages of a database, and the weighting says what has one vote, such as a
    # family. A table of frequencies has no ballots.
    votes = assessment.votes
    y_label = f"share of votes, by {votes.weighting}" if votes.ballots else "frequency"
    strips[len(strips) // 2].set_ylabel(y_label)
    return figure


def orders_by_models(assessment: Assessment) -> Figure:
    """Draw a heat map of an `assessment`'s costs, as z-scores within each model."""
    models = list(assessment.profiles)
    left = text_inches(shortened(models)) + 0.2
    height = 0.2 + 0.2 * len(models)
    figure, strips = _order_strips(assessment.orders.names, height, left, top=0.65)
    values = standardised(np.array([assessment.mean_profile(model) for model in models]))
    label = f"{cost_name(assessment.column)}, in standard deviations from the mean (blue is easier)"
    for axes in strips:
        bar_label = label if axes is strips[0] else ""  # only the first strip has a colour bar
        heat_map(figure, axes, values, models, _MOST_DEVIATIONS, bar_label)
    return figure


def against_frequency(assessment: Assessment, frequency: Floats, models: Sequence[str]) -> Figure:
    """Plot each order's cost against its frequency, and label the best attested orders.

    Args:
        assessment: The scored run.
        frequency: [orders] the share of each order.
        models: The models to draw, each in a panel. A single one gets a large panel.
    """
    names = assessment.orders.names
    # An order is attested by the languages that match it in every switch. `matches` counts them, as
    # [families, orders]. Where they are not known, the frequency takes their place.
    matches = assessment.tally.exact_matches if assessment.tally else None
    weight = frequency if matches is None else matches.sum(0)
    attested = weight > 0
    is_single = len(models) == 1
    most = _MOST_LABELS if is_single else _MOST_LABELS_IN_A_PANEL
    with_room = most * _LETTERS_A_LABEL // max(map(len, names))
    most = min(most, max(1, with_room))
    best_attested = np.lexsort((-frequency, -weight))[:most]  # the frequency breaks ties
    labelled = [order for order in best_attested if attested[order]]

    profiles = [assessment.mean_profile(model) for model in models]
    figure, all_axes = _model_panels(
        models,
        columns=2 if len(models) == 4 else 3,
        size=(4.6, 3.2) if is_single else (2.15, 1.6),
        x_label="frequency of the order",
        y_label=cost_name(assessment.column),
        tick_inches=_tick_inches(profiles),
    )
    faint = {"color": _UNATTESTED, "markersize": 2.5, "markeredgewidth": 0}
    for axes, values in zip(all_axes, profiles, strict=True):
        known = np.isfinite(values)
        on_line = np.empty((0, 2))  # points of the fitted line, which the labels avoid
        axes.plot(frequency[~attested], values[~attested], "o", **faint)
        axes.plot(frequency[attested], values[attested], "o", color=BLUE, markersize=3)
        if np.ptp(frequency[known]) > 0:
            line = np.polynomial.Polynomial.fit(frequency[known], values[known], 1).linspace(40)
            on_line = np.transpose(line)
            axes.plot(*line, color=VERMILION, linewidth=1, zorder=1)
        axes.margins(0.08, 0.14)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        axes.yaxis.set_major_locator(MaxNLocator(7 if is_single else 4, steps=[1, 2, 5]))
        labels = {order: names[order] for order in labelled if known[order]}
        label_points(axes, np.c_[frequency, values], labels, 7.5 if is_single else 6, on_line)
    keys = {"some language has it exactly": _marker(BLUE)}
    if not attested.all():
        keys["none has"] = _marker(_UNATTESTED)
    keys["least squares"] = Line2D([], [], color=VERMILION)
    add_legend(figure, keys, "upper center")
    return figure


def effects(frame: pd.DataFrame, cost: str) -> Figure:
    """Draw a heat map of models by switch effects, in percent.

    Args:
        frame: The rows of effects.csv.
        cost: The name of the cost that the effects change.
    """
    grid = model_grid(frame, "term", "percent")
    models, term_count = list(grid.index), grid.shape[1]
    left = text_inches(shortened(models)) + 0.2
    margins = Margins(left, text_inches(grid.columns) + 0.2, top=0.8)
    # Where the cells are too narrow for their numbers, those are turned on their side.
    is_tight = (required_width() or np.inf) < margins.left + margins.right + 0.33 * term_count
    size = max(4.2, 0.38 * term_count), 0.1 + (0.36 if is_tight else 0.23) * len(models)
    figure, [axes] = fixed_panels(1, 1, size, margins)
    values = grid.to_numpy()
    limit = _round_limit(np.nanmax(np.abs(values), initial=0))
    label = f"change in {cost}, %,\nfrom each switch's first value (blue is easier)"
    heat_map(figure, axes, values, models, limit, label)
    style = {"ha": "center", "va": "center", "size": 7, "rotation": 90 if is_tight else 0}
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        text = number(value, ".2f" if abs(value) < 10 else ".0f")
        axes.text(column, row, text, color=colour, **style)
    axes.set_xticks(range(term_count), grid.columns, rotation=90)
    main_count = frame.loc[frame["kind"] == "main", "term"].nunique()
    if main_count < term_count:  # a line sets the interactions apart
        axes.axvline(main_count - 0.5, color="black")
    return figure


def _round_limit(largest: float) -> float:
    """Return a round number that is at least `largest`, for the ends of a colour bar."""
    largest = max(largest, 0.01)  # the cells have two decimals
    step = 10 ** np.floor(np.log10(largest)) / 2
    return float(np.ceil(largest / step) * step)


def curves(frame: pd.DataFrame) -> Figure:
    """Draw each model's scores during training, from the `frame` of curve_scores.csv."""
    models = list(frame["model"].unique())
    lines: dict[str, Line2D] = {}
    size = (4.6, 2.4) if len(models) == 1 else (2.1, 1.4)
    figure, all_axes = _model_panels(models, size, _STAGE_LABEL, "score")
    low, high = min(frame["mean"].min(), 0), max(frame["mean"].max(), 0)
    room = 0.06 * (high - low) + 1  # the axis needs a height even if all scores are 0
    for axes, model in zip(all_axes, models, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.6)
        for metric, rows in frame[frame["model"] == model].groupby("metric", sort=False):
            colour, marker = _METRIC_STYLES[str(metric)]
            style = {"color": colour, "marker": marker, "markersize": 4}
            [line] = axes.plot(rows["stage"], rows["mean"], **style)
            lines[str(metric)] = line
        axes.set(xlim=(0, 1.05), xticks=[0, 0.5, 1], ylim=(low - room, high + room))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(figure, lines, "upper center")
    return figure


def order_curves(means: pd.DataFrame, unit: str) -> Figure:
    """Draw a panel for each model, with a learning curve for each order.

    Args:
        means: The columns `model`, `order`, `stage` and `mean`. There are styles for 14 orders.
        unit: The name of the cost.
    """
    models, orders = list(means["model"].unique()), list(means["order"].unique())
    size = (4.6, 2.6) if len(models) == 1 else (2.3, 1.8)
    legend_inches = _legend_inches(orders)
    figure, all_axes = _model_panels(models, size, _STAGE_LABEL, unit, legend_inches=legend_inches)
    lines: dict[str, Any] = dict.fromkeys(orders)
    for axes, model in zip(all_axes, models, strict=True):
        for order, rows in means[means["model"] == model].sort_values("stage").groupby("order"):
            # Once the colours run out they start again, with dashed lines.
            repeat, colour = divmod(orders.index(order), len(_COLOURS))
            style = {
                "color": _COLOURS[colour],
                "linestyle": ("-", "--")[repeat],
                "marker": _CURVE_SHAPES[colour],
            }
            [line] = axes.plot(rows["stage"], rows["mean"], markersize=3, linewidth=1, **style)
            lines[str(order)] = line
        if means["stage"].min() < 0.1:
            axes.set_xscale("log")
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axes.xaxis.set_minor_formatter(NullFormatter())
    add_legend(figure, lines, "upper center")
    return figure


def against_ambiguity(points: pd.DataFrame, orders: Orders, unit: str) -> Figure:
    """Plot each order's cost against its ambiguity, in a panel for each model.

    Ambiguity is how uncertain the true grammar is of a sentence's tree, given its words.

    Args:
        points: The columns `model`, `order`, `ambiguity` and `bits`.
        orders: The run's orders. Colours show their first switch, and shapes their second.
        unit: The name of the cost.
    """
    models = list(points["model"].unique())
    styles, keys = _switch_styles(orders, list(points["order"].unique()))
    profiles = points.pivot(index="model", columns="order", values="bits").to_numpy()
    figure, all_axes = _model_panels(
        models,
        size=(4.6, 3.2) if len(models) == 1 else (2.15, 1.6),
        x_label="ambiguity, in bits per sentence",
        y_label=unit,
        tick_inches=_tick_inches(list(profiles)),
        legend_inches=_legend_inches(keys),
    )
    for axes, model in zip(all_axes, models, strict=True):
        styled = points[points["model"] == model].join(styles, on="order")
        for (colour, shape), group in styled.groupby(["colour", "shape"]):
            style = {"color": _COLOURS[colour], "marker": _SHAPES[shape], "markersize": 3.5}
            axes.plot(group["ambiguity"], group["bits"], linestyle="", **style)
        axes.margins(0.08, 0.1)
        axes.ticklabel_format(useOffset=False, scilimits=(-5, 9))
        axes.locator_params(nbins=4)
    if keys:
        add_legend(figure, keys, "upper center")
    return figure


def _switch_styles(orders: Orders, shown: list[str]) -> tuple[pd.DataFrame, dict[str, Line2D]]:
    """Return the numbers of each shown order's `colour` and `shape`, and the legend's keys."""
    # Column i has the index of each order's value in switch i. Two switches are shown, and a
    # missing one counts as 0.
    indices = pd.DataFrame(orders.indices, orders.names).reindex(columns=[0, 1], fill_value=0)
    styles = indices.loc[shown].set_axis(["colour", "shape"], axis=1)
    markers = {
        "colour": [_marker(colour) for colour in _COLOURS],
        "shape": [_marker(GREY, shape) for shape in _SHAPES],
    }
    keys = {}
    for switch, kind in zip(orders.named, markers, strict=False):
        if len(switch.values) > len(markers[kind]):  # too many values to tell apart
            styles[kind] = 0
            continue
        for index in sorted(set(styles[kind])):
            keys[f"{switch.name}={switch.values[index]}"] = markers[kind][index]
    return styles, keys


def _legend_inches(labels: Collection[str]) -> float:
    """Return the height of a legend's rows after the first, in a figure of one large panel."""
    key_inches = text_inches([*labels, ""]) + 0.55  # the "" allows for no labels at all
    in_a_row = max(1, int((required_width() or 5.4) / key_inches))
    rows = math.ceil(len(labels) / in_a_row)
    return 0.19 * max(0, rows - 1)


def pairs_by_distance(accuracy: pd.DataFrame, errors: pd.DataFrame) -> Figure:
    """Draw each model's accuracy on agreement, by the distance between subject and verb.

    Args:
        accuracy: [models, distances] the percent correct.
        errors: [models, distances] its standard deviation over folds, or NaN.
    """
    models = list(accuracy.index)
    size = (4.6, 2.4) if len(models) == 1 else (2.1, 1.2)
    x_label, y_label = "words between subject and verb", "agreement accuracy, %"
    figure, all_axes = _model_panels(models, size, x_label, y_label)
    places = np.arange(accuracy.shape[1])
    low = min(40, np.nanmin(accuracy - errors.fillna(0)) - 3)
    ticks = [tick for tick in range(0, 101, 25) if tick > low]
    style = {"color": BLUE, "marker": "o", "markersize": 3, "capsize": 2}
    for axes, model in zip(all_axes, models, strict=True):
        chance = axes.axhline(50, **_CHANCE_LINE)
        line = axes.errorbar(places, accuracy.loc[model], errors.loc[model].fillna(0), **style)
        axes.set_xticks(places, [name.replace("-", "–") for name in accuracy.columns])
        axes.set(xlim=(-0.4, len(places) - 0.6), ylim=(low, 104), yticks=ticks)
    mean = "mean ± deviation over folds" if errors.count().any() else "mean"
    add_legend(figure, {mean: line, "chance": chance}, "upper center")
    return figure


def _marker(colour: str, shape: str = "o", **style: Any) -> Line2D:
    return Line2D([], [], color=colour, marker=shape, markersize=4, linestyle="", **style)


def _tick_inches(profiles: list[Floats]) -> float:
    """Return the room for as many digits as it takes to tell each profile's values apart."""
    highest, lowest = np.nanmax(profiles, axis=1), np.nanmin(profiles, axis=1)
    whole_digits = np.floor(np.log10(highest.clip(1, 1e9))) + 1
    tick_step = (highest - lowest).clip(1e-12) / 6
    decimals = -np.floor(np.log10(tick_step))
    digits = float(np.max(whole_digits + decimals.clip(0)))
    padding, digit_inches = 0.16, 0.07
    return padding + digit_inches * digits


def _order_strips(
    names: list[str], height: float, left: float, top: float
) -> tuple[Figure, list[Any]]:
    """Make a figure whose x axis has the orders.

    If the figure must be narrow, the axis goes on in further strips. The caller draws everything
    in each strip, which shows only its own part. `height` is that of one strip, and `left` and
    `top` are margins.
    """
    step = math.ceil(len(names) / _MOST_NAMED_ORDERS)
    labels = names[::step]
    label_inches = _MONOSPACE_INCHES * max(map(len, names))
    required = required_width()
    width = max(required - left - 0.15, 0.3) if required else max(4.6, 0.13 * len(labels))
    strip_count = math.ceil(0.1 * len(labels) / width)  # a label on its side needs 0.1 inches
    in_strip = math.ceil(len(names) / strip_count)
    is_upright = (label_inches + 0.1) * in_strip < width
    below = 0.35 if is_upright else label_inches + 0.2
    margins = Margins(left, below, top=top)
    figure, strips = fixed_panels(strip_count, 1, (width, height), margins, (0, below))
    style = {"rotation": 0 if is_upright else 90, "family": "monospace", "size": 8}
    for strip, axes in enumerate(strips):
        axes.set_xticks(range(0, len(names), step), labels, **style)
        axes.set_xlim(strip * in_strip - 0.5, (strip + 1) * in_strip - 0.5)
    return figure, strips


def _model_panels(
    models: Sequence[str],
    size: tuple[float, float],
    x_label: str,
    y_label: str,
    columns: int = 3,
    tick_inches: float = 0.4,
    legend_inches: float = 0,
) -> tuple[Figure, list[Any]]:
    """Make a titled panel for each model, with room above them for a legend.

    `size` is that of one panel, and `tick_inches` is the room for the numbers on its y axis.
    """
    margins = Margins(0.3 + tick_inches, 0.55, top=0.6 + legend_inches)
    figure, all_axes = fixed_panels(len(models), columns, size, margins, (tick_inches + 0.08, 0.55))
    for axes, title in zip(all_axes, shortened(models), strict=True):
        axes.set_title(title, size=8 if len(title) > 24 else 9)
        axes.tick_params(labelsize=8)
    figure.supxlabel(x_label, size=10, y=0.06 / figure.get_figheight())
    figure.supylabel(y_label, size=10, x=0.06 / figure.get_figwidth())
    return figure, all_axes
