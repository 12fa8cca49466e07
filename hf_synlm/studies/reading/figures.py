"""The figures of the reading report, which `page.py` calls by name.

Each has a panel for each `Analysis`, which is one response, such as gaze duration, with one
spillover. That is the number of earlier words whose values also predict a word's time. A gain is
the held-out log-likelihood that a predictor adds to the baseline regression.

`Analysis.gains` has a row for each predictor, with the best first. Its column `model` names the
predictor, and `source` the model or the column behind it. `delta_loglik` is the gain, and `low` and
`high` bound its interval. In the functions, `keys` holds what a legend shows, by label.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from hf_synlm.intervals import SIGNIFICANT, clustered_mean
from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    add_legend,
    panels,
    short_model_names,
    shortened,
)
from hf_synlm.studies.reading.results import Analysis
from hf_synlm.studies.reading.settings import SENTENCE_CONTEXT, WHOLE_CONTEXT

_COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, "black")
_MARKERS = "osD^v"
_BINS = 10
_PANELS_A_ROW = 3
_LEGEND_ROOM = 0.25  # the inches of a figure's usual height that its legend may take
# The models' points are spread over this share of the distance between two ticks.
_SIDE_BY_SIDE = 0.4


def gains(analyses: Sequence[Analysis]) -> Figure:
    """Draw each predictor's gain and its interval, in a panel for each of the analyses.

    The predictors are in the order of the first panel's gains.
    """
    names = analyses[0].gains["model"].tolist()
    width = 3.4 if len(analyses) > 1 else 5.5
    height = 0.6 + 0.2 * len(names)  # in inches, with a line for each predictor
    figure, all_axes = panels(len(analyses), _PANELS_A_ROW, width, height, sharey=True)
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.set_index("model").loc[names].reset_index()
        reliable = frame[frame["p_corrected"] < SIGNIFICANT]
        axes.axvline(0, color=GREY, linewidth=0.7, linestyle=":")
        keys["95% interval"] = axes.hlines(frame.index, frame["low"], frame["high"], BLUE, lw=1)
        others = frame.drop(reliable.index)
        if len(reliable):
            keys[f"gain with corrected p < {SIGNIFICANT}"] = _dots(axes, reliable, BLUE)
        if len(others):
            keys["gain, not significant"] = _dots(axes, others, "white")
        axes.set_yticks(range(len(names)), short_model_names(names))
        axes.set_ylim(len(names) - 0.4, -0.6)  # reversed, to put the first predictor at the top
        axes.set(title=shortened([analysis.title])[0], xlabel=_gain_label(analysis))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    add_legend(figure, keys, "outside upper center")
    return figure


def perplexity(analyses: Sequence[Analysis]) -> Figure:
    """Draw each model's gain against its perplexity, in a panel for each of the analyses.

    A line joins the points that one model has with different amounts of context.
    """
    figure, all_axes = _gain_panels(analyses, "perplexity")
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.dropna(subset="perplexity").sort_values("perplexity")
        for (source, rows), style in zip(frame.groupby("source"), _styles(), strict=False):
            keys[str(source)] = _with_intervals(axes, rows["perplexity"], rows, style)
        low = frame["perplexity"].min() / 1.5
        high = frame["perplexity"].max() * 1.5
        axes.set(xscale="log", xlim=(low, high))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    _add_models(figure, keys)
    return figure


def context(analyses: Sequence[Analysis]) -> Figure:
    """Draw the gain against the words of context, in a panel for each of the analyses.

    Each model has a line for each of its measures.
    """
    figure, all_axes = _gain_panels(analyses, "words of context")
    # A context is a string: a number of words, or the name for the sentence or the whole text.
    contexts = set(analyses[0].gains["context_words"].dropna())
    ticks = sorted(filter(str.isdecimal, contexts), key=int)
    ticks += [name for name in (SENTENCE_CONTEXT, WHOLE_CONTEXT) if name in contexts]
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.dropna(subset="context_words")
        frame = frame.assign(tick=frame["context_words"].map(ticks.index)).sort_values("tick")
        lines = frame.groupby(["source", "measure"])
        styles = _styles()
        for number, ((source, measure), rows) in enumerate(lines):
            shift = (number - (len(lines) - 1) / 2) * _SIDE_BY_SIDE / len(lines)
            label = str(source) if measure == "surprisal" else f"{source} ({measure})"
            keys[label] = _with_intervals(axes, rows["tick"] + shift, rows, next(styles))
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    _add_models(figure, keys)
    return figure


def surprisal(analyses: Sequence[Analysis]) -> Figure:
    """Draw the mean response against the best predictor, in a panel for each of the analyses.

    The words are put in bins by the best predictor, which is a model's surprisal or one of the
    user's own. Each bin has its plain mean, and its mean without the fitted effects of the other
    terms.
    """
    figure, all_axes = _panels(analyses)
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains
        # A predictor that is a column of the user's table has no measure.
        best = frame[frame["measure"].isna() | (frame["measure"] == "surprisal")].iloc[0]
        means = _binned(analysis, best["model"])
        [keys["mean"]] = axes.plot(
            means["value"], means["time"], "s--", color=GREY, linewidth=0.8, ms=3, mfc="white"
        )
        keys["adjusted for the other terms"] = axes.errorbar(
            means["value"], means["adjusted"], means["margin"], color=BLUE, marker="o", ms=3.5, lw=1
        )
        [name] = short_model_names([best["model"]])
        axes.set_xlabel(name if pd.isna(best["measure"]) else f"surprisal in bits, {name}")
        response_title = analysis.title.partition(", spillover")[0]
        axes.set_ylabel(shortened([response_title])[0])
    add_legend(figure, keys, "outside upper center")
    return figure


def _binned(analysis: Analysis, predictor: str) -> pd.DataFrame:
    """Return each bin's mean `value` of the predictor, mean `time` and mean `adjusted` time.

    `margin` is half the width of the adjusted time's confidence interval.
    """
    regression = analysis.regression
    # A predictor has one value for each word, and a word may have several observed times.
    values = regression.predictors[predictor][regression.word_of]
    adjusted = regression.adjusted_times(predictor)
    edges = np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1])
    bins = np.searchsorted(edges, values)
    rows = []
    for number in np.unique(bins):
        inside = bins == number
        mean = clustered_mean(adjusted[inside], regression.clusters[inside])
        time = regression.times[inside].mean()
        rows.append([values[inside].mean(), time, mean.mean, mean.margin])
    return pd.DataFrame(rows, columns=["value", "time", "adjusted", "margin"])


def _gain_label(analysis: Analysis) -> str:
    return f"gain, nats per {analysis.unit}"


def _panels(analyses: Sequence[Analysis]) -> tuple[Figure, list[Any]]:
    width, height = (3.0, 2.3) if len(analyses) > 1 else (4.6, 2.6)
    figure, all_axes = panels(len(analyses), _PANELS_A_ROW, width, height)
    for axes, analysis in zip(all_axes, analyses, strict=True):
        axes.set_title(shortened([analysis.title])[0])
    return figure, all_axes


def _gain_panels(analyses: Sequence[Analysis], x_label: str) -> tuple[Figure, list[Any]]:
    figure, all_axes = _panels(analyses)
    for axes, analysis in zip(all_axes, analyses, strict=True):
        axes.set(xlabel=x_label, ylabel=_gain_label(analysis))
        axes.axhline(0, color=GREY, linewidth=0.7, linestyle=":")
    return figure, all_axes


def _styles() -> Iterator[dict[str, str]]:
    pairs = product(_MARKERS, _COLOURS)
    return cycle({"color": colour, "marker": marker} for marker, colour in pairs)


def _dots(axes: Any, rows: pd.DataFrame, face: str) -> Any:
    [dots] = axes.plot(rows["delta_loglik"], rows.index, "o", color=BLUE, mfc=face, ms=4)
    return dots


def _with_intervals(axes: Any, x: pd.Series, rows: pd.DataFrame, style: dict[str, str]) -> Any:
    margins = rows["high"] - rows["delta_loglik"]
    return axes.errorbar(x, rows["delta_loglik"], margins, ms=4, lw=1, elinewidth=0.6, **style)


def _add_models(figure: Figure, keys: dict[str, Any]) -> None:
    """Add a legend, and the height that it takes."""
    labels = short_model_names(list(keys))
    add_legend(figure, dict(zip(labels, keys.values(), strict=True)), "outside upper center")
    legend_inches = figure.legends[0].get_window_extent().height / figure.dpi
    figure.set_figheight(figure.get_figheight() + legend_inches - _LEGEND_ROOM)
