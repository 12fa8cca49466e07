"""The plot of surprisal by region and condition."""

import math
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hf_synlm.evaluation.suites.outcomes import Outcome, RegionScore
from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    is_narrow,
    panels,
    shortened,
)

_COLOURS, _MARKERS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, GREY), "osD^vPX"
_SIDE_BY_SIDE = 0.4  # of the distance between two regions


def regions_figure(results: Sequence[Sequence[Outcome]]) -> Figure:
    """A panel for each suite and model. Call it within `styled`."""
    outcomes = [outcome for by_model in zip(*results, strict=True) for outcome in by_model]
    figure, axes = panels(
        len(outcomes), len(results) if len(results) > 1 else 3, 5.2, 2.7 if is_narrow() else 3.4
    )
    for outcome, panel in zip(outcomes, axes, strict=True):
        _draw(panel, outcome)
    caption = [
        "Mean over items, with its standard error.",
        "The prediction compares the shaded regions.",
    ]
    figure.supxlabel(("\n" if is_narrow() else " ").join(caption), size=9)
    return figure


def _draw(axes: Any, outcome: Outcome) -> None:
    suite, frame = outcome.suite, pd.DataFrame(outcome.regions, columns=RegionScore._fields)
    place = {region: index for index, region in enumerate(sorted(set(frame.region)))}
    is_filled = [
        bool(suite.items[row.item].conditions[row.condition][row.region]) for row in outcome.regions
    ]
    conditions, infinite = list(frame.condition.unique()), int(np.isinf(frame.bits).sum())
    frame = frame[np.isfinite(frame.bits) & np.array(is_filled)]
    shifts = (
        (np.arange(len(conditions)) - (len(conditions) - 1) / 2) * _SIDE_BY_SIDE / len(conditions)
    )
    lines = []
    for condition, shift, colour, marker in zip(
        conditions, shifts, cycle(_COLOURS), cycle(_MARKERS)
    ):
        bits = frame[frame.condition == condition].groupby("region").bits.agg(["mean", "sem"])
        style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1}
        lines.append(
            axes.errorbar(
                bits.index.map(place).to_numpy() + shift,
                bits["mean"],
                bits["sem"].fillna(0),
                **style,
            )
        )
    compared = {reference.region for reference in suite.predictions[0].references}
    for region in place if None in compared else compared & place.keys():
        axes.axvspan(
            place[region] - 0.5, place[region] + 0.5, color="#eeeeee", linewidth=0, zorder=0
        )
    names = [
        textwrap.shorten(f"{region} {suite.region_names.get(region, '')}", 24, placeholder="…")
        for region in place
    ]
    axes.set_xticks(range(len(place)), names, rotation=30, ha="right", rotation_mode="anchor")
    axes.set(
        xlim=(-0.5, len(place) - 0.5),
        ylabel=f"{outcome.quantity.replace('_', '-').capitalize()} (bits)",
    )
    axes.set_ylim(0, 1.06 * axes.get_ylim()[1])
    asides = ["no start token"] * (not outcome.start_token) + [
        f"{infinite} infinite left out"
    ] * bool(infinite)
    asides += [f"{outcome.masking} masking"] * bool(outcome.masking)
    title = f"{shortened([suite.name])[0]}: {outcome.correct[0].sum()} of {len(suite.items)} right"
    axes.set_title(f"{title}\n{', '.join([*shortened([outcome.model]), *asides])}")
    if is_narrow():  # there is no room beside the panel, so make some above the lines
        axes.set_ylim(0, (1 + 0.12 * math.ceil(len(conditions) / 2)) * axes.get_ylim()[1])
        axes.legend(
            lines,
            shortened(conditions),
            frameon=False,
            fontsize=6,
            loc="upper left",
            ncols=2,
            columnspacing=1,
        )
    else:
        axes.legend(
            lines,
            shortened(conditions),
            frameon=False,
            fontsize=8,
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
