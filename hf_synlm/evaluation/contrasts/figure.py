"""A contrast as a figure: the mean of each condition, and the difference with its interval.

A comparison such as `Clause: OVS,VOS vs SOV` names a factor, which is a column, and some of its
values, which are levels. The levels before `vs` are the side `first`, and the rest are `second`.
An interaction has two comparisons. A unit is what the means vary over, such as the item, and a
group is one combination of values of the columns in --by.
"""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.contrasts.design import Design
from hf_synlm.evaluation.contrasts.estimates import Contrast, side_means
from hf_synlm.evaluation.contrasts.table import described
from hf_synlm.intervals import CONFIDENCE, student_mean
from hf_synlm.io.errors import InputError
from hf_synlm.io.numbers import is_number
from hf_synlm.reporting.drawing import (
    BLUE,
    GREY,
    VERMILION,
    add_legend,
    required_width,
    shortened,
    text_inches,
)

MOST_PANELS = 36
_WIDTHS = (4.5, 7.4)  # the narrowest and widest figure in inches, unless the user gives a width
_PANEL_INCHES = 1.7
_TICK_INCHES = 0.6  # the width of the numbers on a panel's vertical axis
_LEVEL_INCHES = 0.13  # the width of a level's name, when it is turned on its side
_ROW_INCHES = 0.2  # the height that each difference takes
_LETTERS_AN_INCH = 14
_SERIES: list[dict[str, Any]] = [
    {"color": BLUE, "marker": "o"},
    {"color": VERMILION, "marker": "s"},
]


def contrast_figure(contrast: Contrast) -> Figure:
    """Draw a contrast: a panel of condition means for each group, and below them the differences.

    Raises:
        InputError: If there are too many groups for one figure, or the comparison is with 0.
    """
    design = contrast.design
    if not design.comparisons[0].second:
        raise InputError('the figure sets conditions side by side, so it needs "vs" and not "= 0"')
    # There may be two units, such as reader and item. The panels show only the first.
    by_group = contrast.means[design.units[0]]
    if len(by_group) > MOST_PANELS:
        cause = f"a figure holds {MOST_PANELS} groups, and --by gives {len(by_group):,}"
        raise InputError(f"{cause}; choose some with --where")
    levels = shortened(design.comparisons[0].levels)
    panel_width = max(_PANEL_INCHES, _TICK_INCHES + _LEVEL_INCHES * len(levels))
    # The small numbers in these sizes leave room for labels and margins.
    width = required_width() or float(np.clip(0.6 + panel_width * len(by_group), *_WIDTHS))
    columns = max(1, min(len(by_group), int(width / panel_width + 0.1)))
    rows = math.ceil(len(by_group) / columns)
    room = width / columns - _TICK_INCHES
    panel_height = _PANEL_INCHES + (0 if _fit_upright(levels, room) else text_inches(levels))
    heights = [rows * panel_height + 0.7, len(contrast.frame) * _ROW_INCHES + 1]
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    above, below = figure.subfigures(2, squeeze=False, height_ratios=heights).flat

    titles = shortened([_group_name(design.by, group) for group in by_group])
    for place, means in enumerate(by_group.values()):
        axes = above.add_subplot(rows, columns, place + 1)
        axes.set_title(titles[place])
        _draw_means(axes, design, means.complete, room)  # of the units that have every condition
    above.supylabel(design.value, size=9)
    letters = int(width * _LETTERS_AN_INCH)
    explanation = f"Means, with {CONFIDENCE:.0%} intervals within {design.units[0]}"
    above.supxlabel(textwrap.fill(explanation, letters), size=9)
    if len(design.comparisons) == 2:  # an interaction
        by_line = design.comparisons[1]  # each of its sides is drawn as a line
        labels = shortened([f"{by_line.factor}: {side}" for side in by_line.sides])
        keys = [Line2D([], [], markersize=4, **style) for style in _SERIES]
        add_legend(figure, dict(zip(labels, keys, strict=True)), "outside upper center")

    _draw_differences(below.add_subplot(), contrast)
    explanation = f"{described(design)}, with its {CONFIDENCE:.0%} interval"
    below.supxlabel(textwrap.fill(explanation, letters), size=9)
    return figure


def within_unit_margins(means: Floats, overlap: float) -> Floats:
    """Return half the width of each condition's within-unit confidence interval.

    Each unit's own mean is taken out first, since it plays no part in a paired comparison
    (Cousineau 2005). That shrinks the variance, which Morey's (2008) factor restores.

    Args:
        means: [units, conditions] The mean of each unit in each condition.
        overlap: For folds that share training data, the size of a test set over that of a training
            set, which widens the interval. It is 0 for independent units.
    """
    conditions = means.shape[1]
    centred = means - means.mean(axis=1, keepdims=True)
    # With `rounding=0`, any difference between the values counts as variation.
    margins = [student_mean(values, overlap, rounding=0).margin for values in centred.T]
    return np.array(margins) * np.sqrt(conditions / (conditions - 1))


def _group_name(columns: Sequence[str], values: Sequence[str]) -> str:
    """Return a group's values. A number alone would say nothing, so it gets its column's name."""
    pairs = zip(columns, values, strict=True)
    return ", ".join(f"{name} {value}" if is_number(value) else value for name, value in pairs)


def _fit_upright(labels: Sequence[str], inches: float) -> bool:
    """Return whether the `labels` fit side by side in so many `inches` without being turned."""
    return (text_inches(labels) + 0.05) * len(labels) <= inches


def _draw_means(axes: Any, design: Design, means: Floats, inches: float) -> None:
    """Draw the first factor's levels from left to right, with a line for each side of a second.

    Args:
        axes: The panel.
        design: What is compared.
        means: [units, conditions] The mean of each unit in each condition.
        inches: The width that the levels' names may take.
    """
    comparison = design.comparisons[0]
    levels = shortened(comparison.levels)
    if _LEVEL_INCHES * len(levels) > 1.2 * inches:
        # Even turned, the levels' names would overlap, so only the two sides are labelled.
        sides = np.split(np.arange(len(levels)), [len(comparison.first)])
        middles = [places.mean() for places in sides]
        axes.set_xticks(middles, ["first", "second"])
    else:
        rotation = 0 if _fit_upright(levels, inches) else 90
        axes.set_xticks(range(len(levels)), levels, rotation=rotation)
    axes.set_xlim(-0.5, len(levels) - 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.margins(y=0.15)
    if len(levels) > 2:
        axes.axvline(len(comparison.first) - 0.5, color=GREY, linewidth=0.6, linestyle=":")
    if not len(means):
        return

    series = means[:, None]  # [units, lines, levels]
    if len(design.comparisons) == 2:
        by_level = means.reshape(len(means), len(levels), -1)  # the last axis is the second factor
        series = np.stack(side_means(by_level, design.comparisons[1], axis=2), axis=1)
    overlap = design.overlaps.get(design.units[0], 0)
    margins = within_unit_margins(series.reshape(len(means), -1), overlap).reshape(-1, len(levels))
    for line, heights in enumerate(series.mean(axis=0)):
        # Two lines are moved a little apart, so that their error bars do not hide each other.
        shift = 0.08 * (line - (len(margins) - 1) / 2)
        axes.errorbar(
            np.arange(len(levels)) + shift,
            heights,
            margins[line],
            linewidth=1,
            markersize=4,
            linestyle="-" if len(levels) == 2 else "",
            **_SERIES[line],
        )


def _draw_differences(axes: Any, contrast: Contrast) -> None:
    """Draw each row of the contrast's table as a point with its interval, the first at the top."""
    design, frame = contrast.design, contrast.frame
    named = list(design.by)
    if len(design.units) == 2 or not named:
        # The column `over` names the unit. With two units, each group has a row for each.
        named.append("over")
    labels = shortened([_group_name(named, cells) for cells in frame[named].to_numpy()])
    places = np.arange(len(frame))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, frame["low"], frame["high"], color="black", linewidth=1)
    axes.plot(frame["difference"], places, "o", color="black", markersize=3.5)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(frame) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
