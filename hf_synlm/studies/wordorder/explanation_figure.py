"""Explanations as a figure, and as a section of the report."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hf_synlm.io.errors import InputError
from hf_synlm.reporting.drawing import (
    BLUE,
    GREY,
    ORANGE,
    Margins,
    add_legend,
    fixed_panels,
    shortened,
    text_inches,
)
from hf_synlm.reporting.page import Section
from hf_synlm.studies.wordorder.explanation import Explanation, between_orders
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.words import KeptWords


def explanation_figure(explanations: Sequence[Explanation]) -> Figure:
    groups = [shortened(explanation.frame["group"].tolist()) for explanation in explanations]
    left, height = 0.3 + max(map(text_inches, groups)), 0.2 * max(map(len, groups)) + 0.2
    width = max(
        2.6, text_inches([explanation.title for explanation in explanations], 8) - left + 0.2
    )
    figure, panels = fixed_panels(
        len(groups), 3, (width, height), Margins(left, 0.55, 0.3, 0.6), (left + 0.1, 0.85)
    )
    for axes, explanation, names in zip(panels, explanations, groups, strict=True):
        places, oracle = np.arange(len(names)), explanation.frame[f"oracle_{explanation.column}"]
        axes.barh(
            places - 0.18 * oracle.notna().all(),
            explanation.frame[explanation.column],
            0.42,
            color=BLUE,
            label="model",
        )
        if oracle.notna().all():
            axes.barh(places + 0.22, oracle, 0.36, color=ORANGE, label="true grammar")
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_yticks(places, names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.locator_params("x", nbins=5)
        axes.set_title(explanation.title, size=8, loc="right", wrap=True)
        is_bits = explanation.column == "difference"
        axes.set_xlabel("bits a sentence" if is_bits else "points of the score")
    add_legend(figure, {bars.get_label(): bars for bars in panels[0].containers}, "upper right")
    return figure


def explanation_sections(run: WordOrderRun) -> list[Section]:
    """What sets each model's hardest order apart from its easiest."""
    kept, found = KeptWords(run.folder, None), []
    for model, runs in run.without_diverged(run.replicates).groupby("model", sort=False):
        bits = runs.groupby("order")[run.bits_column].mean().dropna()
        if model in kept.corpora_of and bits.nunique() > 1:
            with suppress(InputError):  # the model has no words of those two orders
                found.append(
                    between_orders(
                        kept, str(model), "category", str(bits.idxmin()), str(bits.idxmax())
                    )
                )
    if not found:
        return []
    text = (
        "Each model's hardest order minus its easiest, split by the category of the word that "
        "bears the cost. A model's bars add up to the difference in bits a sentence. The command "
        "synlm explain compares any two orders."
    )
    figures = {"explanation": partial(explanation_figure, found)}
    return [Section("Where the bits go", text, [], {**figures})]
