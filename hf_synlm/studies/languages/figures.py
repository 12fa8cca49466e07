"""The figures of the report on many languages.

A grammar here is a way of ordering a treebank's words. `data/sources/orderings.py` explains them.
The random grammars are numbered, and `random_number` reads that number from a grammar's name.
"""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hf_synlm.data.sources.orderings import FITTED, REVERSED, SHORTEST, WRITTEN, random_number
from hf_synlm.reporting import drawing
from hf_synlm.reporting.drawing import (
    Margins,
    add_legend,
    fixed_panels,
    heat_map,
    panels,
    shortened,
    text_inches,
)
from hf_synlm.trees.relations import ATTESTED_ORDER

_RANDOM: dict[str, Any] = {
    "marker": "o",
    "color": "#999999",
    "markersize": 3.5,
    "markeredgewidth": 0,
}
_NAMED: dict[str, dict[str, Any]] = {
    WRITTEN: {"marker": "+", "color": "black", "markersize": 11},
    ATTESTED_ORDER: {"marker": "*", "color": "black", "markersize": 8},
    FITTED: {"marker": "o", "color": drawing.BLUE, "markersize": 5},
    REVERSED: {"marker": "s", "color": drawing.VERMILION, "markersize": 7, "fillstyle": "none"},
    SHORTEST: {"marker": "^", "color": drawing.GREEN, "markersize": 5.5},
}
# The colours and markers of the user's own grammars.
_USERS = [(colour, marker) for marker in "DPXv" for colour in (drawing.ORANGE, drawing.PURPLE)]
_Z_LIMIT = 2.0  # the z-score at which the colours are strongest
_MOST_TICKS = 25


def bits_against_length(bits: pd.DataFrame, lengths: pd.DataFrame) -> Figure:
    """Plot each grammar's bits against its dependency length, in a panel for each language.

    Args:
        bits: [languages, grammars] one model's bits per word.
        lengths: [languages, grammars] the dependency length per word.
    """
    random = [name for name in bits if random_number(name) is not None]
    users = [name for name in bits if name not in random and name not in _NAMED]
    styles = {name: style for name, style in _NAMED.items() if name in bits}
    for name, (colour, marker) in zip(users, cycle(_USERS)):
        styles[name] = {"marker": marker, "color": colour, "markersize": 4.5}
    in_one_page_column = drawing.is_narrow()
    height = 1.35 if in_one_page_column else 2.1
    figure, all_axes = panels(len(bits), columns=3, width=2.3, height=height)
    titles = shortened(list(bits.index))
    legend = {}
    for axes, language, title in zip(all_axes, bits.index, titles, strict=True):
        x, y = lengths.loc[language], bits.loc[language]
        [cloud] = axes.plot(x[random], y[random], linestyle="", **_RANDOM)
        for name, label in zip(styles, shortened(list(styles)), strict=True):
            [point] = axes.plot(x[name], y[name], linestyle="", **styles[name])
            legend[label] = point
        legend["random"] = cloud
        axes.margins(0.08)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(useOffset=False)
        axes.set_title(title)
    add_legend(figure, legend, "outside upper center", handletextpad=0.1)
    figure.supxlabel("dependency length per word", size=10)
    figure.supylabel("bits per word", size=10)
    return figure


def agreement(z_scores: pd.DataFrame, measure: str) -> Figure:
    """Draw a heat map of languages by random grammars, with the easiest grammar on the left.

    Args:
        z_scores: [languages, random grammars] a measure, standardised within each language.
        measure: That measure's name.
    """
    z_scores = z_scores[z_scores.mean().sort_values(kind="stable").index]
    names, count = list(z_scores.index), z_scores.shape[1]
    margins = Margins(left=text_inches(shortened(names)) + 0.2, bottom=0.6, top=0.8)
    figure, [axes] = fixed_panels(1, 1, (4.4, 0.17 * max(len(names), 3)), margins)
    label = f"{measure}: z-score within the language"
    heat_map(figure, axes, z_scores.to_numpy(), names, _Z_LIMIT, label)
    numbers = [str(random_number(name)) for name in z_scores] if count <= _MOST_TICKS else []
    axes.set_xticks(range(len(numbers)), numbers, rotation=90 if drawing.is_narrow() else 0)
    axes.set_xlabel("random grammar, the best first")
    return figure


def sides(pairs: pd.DataFrame, relations: list[str]) -> Figure:
    """Draw how much harder the grammars are that put two relations on one side of the head.

    Args:
        pairs: The rows of sides.csv for one measure, one for each pair of a `relation` and an
            `other`. Their `difference` is the mean z-score of the random grammars that put both on
            one side, minus that of the rest.
        relations: The relations, in the order of the heat map's rows and columns.
    """
    grid = pairs.pivot(index="other", columns="relation", values="difference")
    # In `relations`, `other` always comes after `relation`, so the pairs fill a lower triangle.
    values = grid.reindex(index=relations[1:], columns=relations[:-1]).to_numpy()
    room = text_inches(shortened(relations)) + 0.2
    side = max(0.2 * len(values), 2.4)
    margins = Margins(left=room, bottom=room, top=0.8)
    figure, [axes] = fixed_panels(1, 1, (side + 0.6, side), margins)
    largest = float(np.nanmax(np.abs(values), initial=0))
    limit = max(round(largest + 0.05, 1), 0.1)  # rounded up to a tenth
    heat_map(figure, axes, values, relations[1:], limit, "z-score, one side minus opposite sides")
    [image] = axes.images
    image.set_cmap(image.get_cmap().with_extremes(bad="white"))  # for the empty upper triangle
    axes.set_xticks(range(len(values)), shortened(relations[:-1]), rotation=90)
    return figure
