"""The results of `synlm explain` as a figure, and as a section of the word-order report."""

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
from hf_synlm.typology.assessment import mean_over_folds

_TITLE_POINTS = 8


def explanation_figure(explanations: Sequence[Explanation]) -> Figure:
    """Draw a panel for each of the `explanations`, with a bar for each group of words."""
    groups = [shortened(explanation.frame["group"].tolist()) for explanation in explanations]
    titles = [explanation.title for explanation in explanations]
    # The sizes are in inches. The left margin makes room for the groups' names. A title ends
    # at its panel's right edge, and may reach into that margin.
    left = 0.3 + max(map(text_inches, groups))
    height = 0.2 * max(map(len, groups)) + 0.2
    width = max(2.6, text_inches(titles, _TITLE_POINTS) - left + 0.2)
    margins = Margins(left, bottom=0.55, right=0.3, top=0.6)
    figure, panels = fixed_panels(
        len(groups), columns=3, size=(width, height), margins=margins, gaps=(left + 0.1, 0.85)
    )
    for axes, explanation, names in zip(panels, explanations, groups, strict=True):
        places = np.arange(len(names))
        # The column is `difference`, in bits, or `score`, for a score against typology.
        of_model = explanation.frame[explanation.column]
        oracle = explanation.frame[f"oracle_{explanation.column}"]
        has_oracle = oracle.notna().all()
        # A group's row is 1 high. The model's bar moves up if the grammar's must fit below it.
        shift = 0.18 if has_oracle else 0
        axes.barh(places - shift, of_model, height=0.42, color=BLUE, label="model")
        if has_oracle:
            axes.barh(places + 0.22, oracle, height=0.36, color=ORANGE, label="true grammar")
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.set_yticks(places, names)
        axes.set_ylim(len(names) - 0.4, -0.6)  # reversed, so the first group is at the top
        axes.locator_params("x", nbins=5)
        axes.set_title(explanation.title, size=_TITLE_POINTS, loc="right", wrap=True)
        is_bits = explanation.column == "difference"
        axes.set_xlabel("bits per sentence" if is_bits else "points of the score")
    # All panels use the same colours, so the first one's bars serve for the legend.
    add_legend(figure, {bars.get_label(): bars for bars in panels[0].containers}, "upper right")
    return figure


def explanation_sections(run: WordOrderRun) -> list[Section]:
    """Return the section that shows what sets each model's hardest order in a `run` apart.

    The list is empty if no model has stored word surprisals for its hardest and its easiest order.
    """
    kept = KeptWords(run.folder, model=None)  # the stored word surprisals of all models
    found = []
    # These are the rows of results, less any whose training diverged and is not scored.
    results = run.without_diverged(run.replicates)
    for model, rows in results.groupby("model", sort=False):
        # This is [folds, orders].
        by_fold = rows.groupby(["fold", "order"])[run.bits_column].mean().unstack()
        bits = mean_over_folds(by_fold).dropna()
        has_words = model in kept.corpora_of
        if has_words and bits.nunique() > 1:
            easiest, hardest = str(bits.idxmin()), str(bits.idxmax())
            with suppress(InputError):  # no word surprisals are stored for those two orders
                found.append(between_orders(kept, str(model), "category", easiest, hardest))
    if not found:
        return []
    text = (
        "The bars show each model's hardest order minus its easiest, split by the category of the "
        "word that bears the cost. A model's bars add up to the difference in bits per sentence. "
        "The command synlm explain compares any two orders."
    )
    figure = partial(explanation_figure, found)
    return [Section("Where the bits go", text, figures={"explanation": figure})]
