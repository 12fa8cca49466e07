"""The figures of the memory report.

A model sees the last k tokens, and gets a memory token about every m words, or none if m is T.
A memory token lists the roots of the subtrees that are finished so far.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from hf_synlm.reporting.drawing import BLUE, GREY, ORANGE, add_legend, panels, required_width
from hf_synlm.studies.memory.results import intervals, main_column
from hf_synlm.studies.memory.settings import TEXT_ONLY
from hf_synlm.trees.memory import is_memory_token

_KINDS = {"m ≤ k": BLUE, "m > k": ORANGE, "T: text only": GREY}
_SMALLEST_KL = 1e-4  # the bottom of the logarithmic axis
_CHAIN_WORDS = 12


class _Chain(NamedTuple):
    """The first words of a sentence, whose memory tokens are drawn as a chain of boxes.

    Attributes:
        words: The words.
        memories: The roots that each memory token lists, by the place of the word before it.
    """

    words: list[str]
    memories: dict[int, list[str]]

    @property
    def height(self) -> float:
        """The room that it takes, in lines of text."""
        return 1.5 + max(map(len, self.memories.values()), default=0)

    @property
    def letters(self) -> int:
        """The length of its longest word or root."""
        roots = [root for memory in self.memories.values() for root in memory]
        return max(map(len, self.words + roots))


def kl_panels(kl: pd.DataFrame) -> Figure:
    """Draw one model's results `kl` on one grammar: a panel for each k, with a bar for each m."""
    column = main_column(kl)  # `kl`, or `cross_entropy` for a treebank
    m_values = intervals(kl)  # ascending, with T last
    windows = sorted(kl["k"].unique())
    if len(m_values) == 1 and len(windows) > 1:
        return _bars_by_window(kl, column)
    width = 2.2 if len(windows) > 1 else 4
    figure, all_axes = panels(len(windows), columns=4, width=width, height=1.9, sharey=True)
    for axes, window in zip(all_axes, windows, strict=True):
        panel = kl[kl["k"] == window]
        _draw_bars(axes, [m_values.index(m) for m in panel["m"]], panel, column)
        axes.set_xticks(range(len(m_values)), m_values)
        axes.set_title(f"k = {window}")
    if column == "kl":
        shared = all_axes[0]
        shared.set_yscale("log")
        shared.set_ylim(_SMALLEST_KL, max(1_000, 2 * kl[column].max()))
        shared.set_yticks([1e-3, 1e-2, 1e-1, 1, 10, 100])
        shared.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        shared.minorticks_off()
    _add_labels(figure, kl, "m")
    return figure


def _bars_by_window(kl: pd.DataFrame, column: str) -> Figure:
    """Draw results that have only one m in a single panel, with a bar for each k."""
    figure, [axes] = panels(1, columns=1, width=4, height=2.4)
    rows = kl.sort_values("k")
    _draw_bars(axes, list(rows["k"].astype(str)), rows, column)
    axes.set_title(f"m = {rows['m'].iloc[0]}")
    _add_labels(figure, kl, "k")
    return figure


def _draw_bars(axes: Axes, places: list[int] | list[str], rows: pd.DataFrame, column: str) -> None:
    """Draw a bar for each of the `rows` of results, as high as its value in the `column`."""
    colours = list(map(_colour, rows["m"], rows["k"]))
    # An exact result is summed over all strings, so it has no sampling error.
    errors = None if rows["exact"].all() else rows["standard_error"]
    axes.bar(places, rows[column], color=colours, yerr=errors)


def _add_labels(figure: Figure, kl: pd.DataFrame, x_label: str) -> None:
    """Label the axes, and explain the colours that the results `kl` have."""
    used = set(map(_colour, kl["m"], kl["k"]))
    keys = {kind: Patch(color=colour) for kind, colour in _KINDS.items() if colour in used}
    add_legend(figure, keys, "outside upper right")
    figure.supxlabel(x_label, size=10)
    quantity = "KL" if main_column(kl) == "kl" else "cross-entropy"
    figure.supylabel(f"{quantity}, nats per sentence", size=10)


def _colour(m: str, window: int) -> str:
    if m == TEXT_ONLY:
        return GREY
    return BLUE if int(m) <= window else ORANGE


def chains(sequences: Mapping[str, str]) -> Figure:
    """Draw the first words of one sentence, with each memory token in a box under its word.

    Args:
        sequences: The sentence with its memory tokens, for each of a few values of m.
    """
    letters = max(_chain(sequence, _CHAIN_WORDS).letters for sequence in sequences.values())
    width = required_width()  # in inches, or None if the figure may be as wide as it needs
    # Each word needs a margin and some room for each letter, and gets less if the width is fixed.
    if width:
        fitting = int(width / (0.15 + 0.065 * letters))
        shown = min(_CHAIN_WORDS, max(2, fitting))
    else:
        shown = _CHAIN_WORDS
        width = shown * max(0.7, 0.3 + 0.07 * letters)
    by_m = {m: _chain(sequence, shown) for m, sequence in sequences.items()}
    heights = [chain.height for chain in by_m.values()]
    height = 0.17 * sum(heights) + 0.6 * len(by_m)  # inches for each line of text, and each title
    figure = Figure(figsize=(width, height), layout="constrained")
    all_axes = figure.subplots(len(by_m), height_ratios=heights)
    for axes, (m, chain) in zip(all_axes, by_m.items(), strict=True):
        axes.set(xlim=(-0.6, shown - 0.4), ylim=(chain.height + 0.5, -0.8))
        axes.set_title(f"m = {m}", loc="left", weight="bold")
        axes.axis("off")
        _draw_chain(axes, chain)
    return figure


def _draw_chain(axes: Axes, chain: _Chain) -> None:
    for place, word in enumerate(chain.words):
        axes.text(place, 0, word, ha="center", va="center", style="italic")
    frame = {"boxstyle": "round,pad=0.25", "facecolor": "#DCEEF8", "edgecolor": BLUE}
    boxes = {}
    for place, roots in chain.memories.items():
        text = axes.text(place, 1.1, "\n".join(roots), ha="center", va="top", size=8, bbox=frame)
        boxes[place] = text.get_bbox_patch()
    for start, end in pairwise(boxes):
        arrow = {"arrowstyle": "->", "color": GREY, "patchA": boxes[start], "patchB": boxes[end]}
        axes.annotate("", (end, 1.5), (start, 1.5), arrowprops=arrow, zorder=4)


def _chain(sequence: str, most_words: int) -> _Chain:
    chain = _Chain([], {})
    for token in sequence.split():
        if is_memory_token(token):
            # A token looks like `[NP,v]`. In a treebank a root may itself be a comma, as in
            # `[NP,,,v]`. Halving the pairs of commas leaves an empty string in its place.
            roots = token[1:-1].replace(",,", ",").split(",")
            chain.memories[len(chain.words) - 1] = [root or "," for root in roots]
        elif len(chain.words) == most_words:
            break
        else:
            chain.words.append(token)
    return chain
