"""The figure of `suite`: the differences within minimal pairs, and surprisal by region.

An item counts as right if its suite's first prediction holds, which is `outcome.correct[0]`.
"""

import math
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.suites.outcomes import Outcome, RegionScore
from hf_synlm.evaluation.suites.pairs import BAD
from hf_synlm.intervals import student_mean
from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    is_narrow,
    panels,
    short_model_names,
    shortened,
)

_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, GREY)
_MARKERS = "osD^vPX"
# The conditions' points are spread over this share of the distance between two regions.
_SIDE_BY_SIDE = 0.4
_LETTERS_AN_INCH = 14
_PAIRS_CAPTION = (
    "Each dot is a pair, and is right if it is above 0. Black: the mean, with its 95% interval."
)
_REGIONS_CAPTION = (
    "Mean over items, with its standard error. A line has a gap where its region is empty. "
    "The suite's prediction compares the shaded regions."
)


def suites_figure(results: Sequence[Sequence[Outcome]]) -> Figure:
    """Draw a panel for each suite of pairs, and one for each other suite and model.

    Args:
        results: For each model, its outcome on each suite. These must have kept their `regions`,
            which hold the bits of each region of each sentence.
    """
    of_suites = list(zip(*results, strict=True))
    of_pairs = [outcomes for outcomes in of_suites if outcomes[0].suite.is_pairs]
    of_regions = [each for outcomes in of_suites for each in outcomes if not each.suite.is_pairs]
    model_count = len(results)
    # With several models, a row has one suite's panels of regions side by side.
    columns = model_count if of_regions and model_count > 1 else 3
    height = 0.9 + 0.5 * model_count  # in inches; a panel of pairs has a row of dots for each model
    if of_regions:
        height = max(height, 2.7 if is_narrow() else 3.4)
    figure, all_axes = panels(len(of_regions) + len(of_pairs), columns, width=5.2, height=height)
    for outcome, axes in zip(of_regions, all_axes, strict=False):
        _draw_regions(axes, outcome)
    for outcomes, axes in zip(of_pairs, all_axes[len(of_regions) :], strict=True):
        _draw_pairs(axes, outcomes)

    captions = [_REGIONS_CAPTION] if of_regions else []
    if of_pairs:
        captions.append(_PAIRS_CAPTION)
    letters = int(figure.get_figwidth() * _LETTERS_AN_INCH)
    figure.supxlabel("\n".join(textwrap.fill(text, letters) for text in captions), size=9)
    return figure


def pair_differences(outcome: Outcome) -> Floats:
    """Return each bad sentence's bits minus its good one's, from an outcome on pairs."""
    differences = np.zeros(len(outcome.suite.items))
    with np.errstate(invalid="ignore"):  # both may be infinite
        for score in outcome.regions:
            differences[score.item] += score.bits if score.condition == BAD else -score.bits
    return differences


def _draw_pairs(axes: Any, outcomes: Sequence[Outcome]) -> None:
    """Draw a row of dots for each model. A pair is at the same height in each row."""
    suite = outcomes[0].suite
    count = len(suite.items)
    jitter = np.random.default_rng(0).uniform(-0.27, 0.27, count)
    opacity = float(np.clip(15 / math.sqrt(count + 400), 0.15, 0.7))  # many dots are fainter
    names = short_model_names([outcome.model for outcome in outcomes])
    labels = []
    for row, (outcome, name) in enumerate(zip(outcomes, names, strict=True)):
        differences = pair_differences(outcome)
        is_finite = np.isfinite(differences)
        colours = np.where(outcome.correct[0], BLUE, VERMILION)[is_finite]
        size = 14 if count < 100 else 5
        places = (differences[is_finite], row + jitter[is_finite])
        axes.scatter(*places, size, colours, alpha=opacity, lw=0, rasterized=count > 2_000)
        if is_finite.any():
            mean = student_mean(differences[is_finite])
            axes.errorbar(mean.mean, row, xerr=mean.margin, fmt="D", color="black", ms=4, capsize=3)
        label = f"{name}\n{outcome.correct[0].sum():,} of {count:,} right"
        if not is_finite.all():
            label += f"\n{count - is_finite.sum():,} infinite, not drawn"
        labels.append(label)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    unit = "bits per token" if suite.is_normalised else "bits"
    axes.set(title=shortened([suite.name])[0], xlabel=f"bad minus good, in {unit}")


def _draw_regions(axes: Any, outcome: Outcome) -> None:
    """Draw a line for each condition, through the mean bits of its regions that are not empty."""
    suite = outcome.suite
    frame = pd.DataFrame(outcome.regions, columns=RegionScore._fields)
    places = {region: place for place, region in enumerate(sorted(set(frame.region)))}
    conditions = list(frame.condition.unique())
    infinite = int(np.isinf(frame.bits).sum())
    region_texts = [
        suite.items[row.item].conditions[row.condition][row.region] for row in outcome.regions
    ]
    has_text = np.array(region_texts, bool)
    frame = frame[np.isfinite(frame.bits) & has_text]

    lines = []
    styles = zip(cycle(_COLOURS), cycle(_MARKERS))
    for number, condition in enumerate(conditions):
        colour, marker = next(styles)
        shift = (number - (len(conditions) - 1) / 2) * _SIDE_BY_SIDE / len(conditions)
        bits = frame[frame.condition == condition].groupby("region").bits.agg(["mean", "sem"])
        bits = bits.reindex(list(places))  # the line has a gap where its region is empty
        x = bits.index.map(places).to_numpy() + shift
        errors = bits["sem"].fillna(0)
        lines.append(
            axes.errorbar(x, bits["mean"], errors, color=colour, marker=marker, ms=4, lw=1)
        )
    compared = {reference.region for reference in suite.predictions[0].references}
    for region, place in places.items():
        if region in compared or None in compared:  # None stands for the whole sentence
            axes.axvspan(place - 0.5, place + 0.5, color="#eeeeee", linewidth=0, zorder=0)

    names = [f"{region} {suite.region_names.get(region, '')}" for region in places]
    names = [textwrap.shorten(name, 24, placeholder="…") for name in names]
    axes.set_xticks(range(len(places)), names, rotation=30, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_ylim(0, 1.06 * axes.get_ylim()[1])
    axes.set_ylabel(f"{outcome.quantity.replace('_', '-').capitalize()} (bits)")
    axes.set_title(_regions_title(outcome, infinite))
    _add_conditions(axes, lines, shortened(conditions))


def _regions_title(outcome: Outcome, infinite: int) -> str:
    suite = outcome.suite
    details = shortened([outcome.model])
    if not outcome.start_token:
        details.append("no start token")
    if infinite:
        details.append(f"{infinite} infinite left out")
    if outcome.masking:  # only a masked model has this, and it says what was hidden
        details.append(f"{outcome.masking} masking")
    score = f"{outcome.correct[0].sum()} of {len(suite.items)} right"
    return f"{shortened([suite.name])[0]}: {score}\n{', '.join(details)}"


def _add_conditions(axes: Any, lines: list[Any], names: list[str]) -> None:
    style: dict[str, Any] = {"fontsize": 8, "bbox_to_anchor": (1, 1)}
    if is_narrow():  # there is no room beside the panel, so make some above the lines
        axes.set_ylim(0, (1 + 0.12 * math.ceil(len(names) / 2)) * axes.get_ylim()[1])
        style = {"fontsize": 6, "ncols": 2, "columnspacing": 1}
    axes.legend(lines, names, frameon=False, loc="upper left", **style)
