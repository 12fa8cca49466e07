"""The figures of the memory report."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from hf_synlm.reporting.drawing import BLUE, GREY, ORANGE, add_legend, panels, required_width
from hf_synlm.studies.memory.results import intervals, kl_measure
from hf_synlm.studies.memory.settings import TEXT_ONLY
from hf_synlm.trees.memory import is_memory_token

_KINDS = {"m ≤ k": BLUE, "m > k": ORANGE, "T: text only": GREY}
_SMALLEST_KL = 1e-4
_CHAIN_WORDS = 12


def kl_panels(kl: pd.DataFrame) -> Figure:
    """One model on one grammar: a panel for each k."""
    column, _ = kl_measure(kl)
    names, windows = intervals(kl), sorted(kl["k"].unique())
    figure, all_axes = panels(len(windows), 4, 2.2 if len(windows) > 1 else 4, 1.9, sharey=True)
    for axes, window in zip(all_axes, windows, strict=True):
        panel = kl[kl["k"] == window]
        colours = [
            GREY if m == TEXT_ONLY else BLUE if int(m) <= window else ORANGE for m in panel["m"]
        ]
        errors = None if panel["exact"].all() else panel["standard_error"]
        axes.bar([names.index(m) for m in panel["m"]], panel[column], color=colours, yerr=errors)
        axes.set_xticks(range(len(names)), names)
        axes.set_title(f"k = {window}")
    if column == "kl":
        all_axes[0].set_yscale("log")
        all_axes[0].set_ylim(_SMALLEST_KL, max(1_000, 2 * kl[column].max()))
        all_axes[0].set_yticks([1e-3, 1e-2, 1e-1, 1, 10, 100])
        all_axes[0].yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        all_axes[0].minorticks_off()
    add_legend(
        figure,
        {kind: Patch(color=colour) for kind, colour in _KINDS.items()},
        "outside upper right",
    )
    figure.supxlabel("m", size=10)
    figure.supylabel(
        "KL, nats a string" if column == "kl" else "cross-entropy, nats a sentence", size=10
    )
    return figure


def chains(sequences: Mapping[str, str]) -> Figure:
    """The first words of one sentence. Each memory token hangs under its word, and leads on to the next."""
    read = {m: _words_and_memories(sequence, _CHAIN_WORDS) for m, sequence in sequences.items()}
    letters = max(
        len(text)
        for words, memories in read.values()
        for texts in (words, *memories.values())
        for text in texts
    )
    width, shown = _CHAIN_WORDS * max(0.7, 0.3 + 0.07 * letters), _CHAIN_WORDS
    if required := required_width():
        width, shown = required, min(shown, max(2, int(required / (0.15 + 0.065 * letters))))
        read = {m: _words_and_memories(sequence, shown) for m, sequence in sequences.items()}
    heights = [1.5 + max(map(len, memories.values()), default=0) for _, memories in read.values()]
    figure = Figure(figsize=(width, 0.17 * sum(heights) + 0.6 * len(read)), layout="constrained")
    for axes, height, (m, (words, memories)) in zip(
        figure.subplots(len(read), height_ratios=heights), heights, read.items(), strict=True
    ):
        axes.set(xlim=(-0.6, shown - 0.4), ylim=(height + 0.5, -0.8))
        axes.set_title(f"m = {m}", loc="left", weight="bold")
        axes.axis("off")
        for place, word in enumerate(words):
            axes.text(place, 0, word, ha="center", va="center", style="italic")
        previous = None
        for place, roots in memories.items():
            frame = {"boxstyle": "round,pad=0.25", "facecolor": "#DCEEF8", "edgecolor": BLUE}
            box = axes.text(place, 1.1, "\n".join(roots), ha="center", va="top", size=8, bbox=frame)
            if previous is not None:
                arrow = {
                    "arrowstyle": "->",
                    "color": GREY,
                    "patchA": previous[1].get_bbox_patch(),
                    "patchB": box.get_bbox_patch(),
                }
                axes.annotate("", (place, 1.5), (previous[0], 1.5), arrowprops=arrow, zorder=4)
            previous = place, box
    return figure


def _words_and_memories(sequence: str, most: int) -> tuple[list[str], dict[int, list[str]]]:
    words: list[str] = []
    memories = {}
    for token in sequence.split():
        if is_memory_token(token):
            memories[len(words) - 1] = [
                root or "," for root in token[1:-1].replace(",,", ",").split(",")
            ]
        elif len(words) == most:
            break
        else:
            words.append(token)
    return words, memories
