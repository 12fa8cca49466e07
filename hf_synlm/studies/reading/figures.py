"""The figures of the reading report. Each has a panel for each response and spillover."""

from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from hf_synlm.reporting.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    VERMILION,
    add_legend,
    panels,
    shortened,
)
from hf_synlm.studies.reading.regression import SIGNIFICANT, clustered_mean
from hf_synlm.studies.reading.results import Analysis
from hf_synlm.studies.reading.settings import SENTENCE_CONTEXT, WHOLE_CONTEXT

_GAIN = "gain, nats a word"
_COLOURS, _MARKERS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, "black"), "osD^v"
_BINS = 10
_SIDE_BY_SIDE = 0.4  # of the distance between two contexts


def gains(analyses: Sequence[Analysis]) -> Figure:
    """Each gain with its interval. Predictors are in the order of the first panel's gains."""
    names = analyses[0].gains["model"].tolist()
    width = 3.4 if analyses[1:] else 5.5
    figure, all_axes = panels(len(analyses), 3, width, 0.6 + 0.2 * len(names), sharey=True)
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.set_index("model").loc[names].reset_index()
        axes.axvline(0, color=GREY, linewidth=0.7, linestyle=":")
        keys["95% interval"] = axes.hlines(
            frame.index, frame["low"], frame["high"], color=BLUE, linewidth=1
        )
        is_reliable = frame["p_corrected"] < SIGNIFICANT
        for label, rows, face in (
            ("gain", frame, "white"),
            (f"corrected p < {SIGNIFICANT}", frame[is_reliable], BLUE),
        ):
            [keys[label]] = axes.plot(
                rows["delta_loglik"], rows.index, "o", color=BLUE, markerfacecolor=face, ms=4
            )
        axes.set_yticks(range(len(names)), _labels(names))
        axes.set(ylim=(len(names) - 0.4, -0.6), title=shortened([analysis.title])[0], xlabel=_GAIN)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    add_legend(figure, keys, "outside upper center")
    return figure


def perplexity(analyses: Sequence[Analysis]) -> Figure:
    """The gain of each model's surprisal. A line joins one model's contexts."""
    figure, all_axes = _panels(analyses, "perplexity", _GAIN)
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.dropna(subset="perplexity").sort_values("perplexity")
        for (source, rows), style in zip(frame.groupby("source"), _styles(), strict=False):
            keys[str(source)] = _with_intervals(axes, rows["perplexity"], rows, style)
        axes.set_xscale("log")
        low, high = frame["perplexity"].min() / 1.5, frame["perplexity"].max() * 1.5
        axes.set_xlim(low, high)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))
        axes.xaxis.set(
            major_formatter=lambda value, _: f"{value:,g}", minor_formatter=NullFormatter()
        )
    _add_models(figure, keys)
    return figure


def context(analyses: Sequence[Analysis]) -> Figure:
    """A line for each model and measure."""
    figure, all_axes = _panels(analyses, "words of context", _GAIN)
    contexts = set(analyses[0].gains["context_words"].dropna())
    ticks = sorted(filter(str.isdecimal, contexts), key=int)
    ticks += [name for name in (SENTENCE_CONTEXT, WHOLE_CONTEXT) if name in contexts]
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        frame = analysis.gains.dropna(subset="context_words")
        lines = (
            frame.assign(x=frame["context_words"].map(ticks.index))
            .sort_values("x")
            .groupby(["source", "measure"])
        )
        for number, (((source, measure), rows), style) in enumerate(
            zip(lines, _styles(), strict=False)
        ):
            shift = (number - (len(lines) - 1) / 2) * _SIDE_BY_SIDE / len(lines)
            label = str(source) if measure == "surprisal" else f"{source} ({measure})"
            keys[label] = _with_intervals(axes, rows["x"] + shift, rows, style)
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    _add_models(figure, keys)
    return figure


def surprisal(analyses: Sequence[Analysis]) -> Figure:
    """The mean response in bins of the best surprisal or ready column, as it is and adjusted for the other terms."""
    figure, all_axes = _panels(analyses, "", "")
    keys = {}
    for axes, analysis in zip(all_axes, analyses, strict=True):
        regression, frame = analysis.regression, analysis.gains
        best = frame[frame["measure"].isna() | (frame["measure"] == "surprisal")].iloc[0]
        values = regression.predictors[best["model"]][regression.used]
        edges = np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1])
        words = pd.DataFrame(
            {"value": values, "time": regression.times, "block": regression.clusters}
        )
        words["adjusted"] = regression.adjusted_times(best["model"])
        bins = words.groupby(np.searchsorted(edges, values))
        means = bins.mean()
        [keys["mean"]] = axes.plot(
            means["value"], means["time"], "s--", color=GREY, linewidth=0.8, ms=3, mfc="white"
        )
        reaches = [_reach(rows) for _, rows in bins]
        keys["adjusted for the other terms"] = axes.errorbar(
            means["value"],
            means["adjusted"],
            reaches,
            color=BLUE,
            marker="o",
            markersize=3.5,
            linewidth=1,
        )
        [name], [response] = _labels([best["model"]]), shortened([regression.response])
        axes.set(
            xlabel=name if pd.isna(best["measure"]) else f"surprisal in bits, {name}",
            ylabel=response,
        )
    add_legend(figure, keys, "outside upper center")
    return figure


def _reach(rows: pd.DataFrame) -> float:
    """Half the interval of a bin's adjusted mean. One block gives none."""
    clusters, blocks = pd.factorize(rows["block"])
    if len(blocks) < 2:
        return np.nan
    mean = clustered_mean(rows["adjusted"].to_numpy(), clusters)
    return mean.high - mean.mean


def _panels(analyses: Sequence[Analysis], x_label: str, y_label: str) -> tuple[Figure, list[Any]]:
    figure, all_axes = panels(len(analyses), 3, *((3.0, 2.3) if analyses[1:] else (4.6, 2.6)))
    for axes, analysis in zip(all_axes, analyses, strict=True):
        axes.set(title=shortened([analysis.title])[0], xlabel=x_label, ylabel=y_label)
        if y_label == _GAIN:
            axes.axhline(0, color=GREY, linewidth=0.7, linestyle=":")
    return figure, all_axes


def _labels(names: list[str]) -> list[str]:
    """The names without their folders, and shortened, as far as they can still be told apart."""
    bare = [name.rpartition("/")[2] for name in names]
    return next(
        labels
        for labels in (shortened(bare), bare, shortened(names), names)
        if len(set(labels)) == len(names)
    )


def _styles() -> Any:
    return cycle(
        {"color": colour, "marker": marker} for marker, colour in product(_MARKERS, _COLOURS)
    )


def _with_intervals(axes: Any, x: pd.Series, rows: pd.DataFrame, style: dict[str, str]) -> Any:
    reach = rows["high"] - rows["delta_loglik"]
    return axes.errorbar(
        x, rows["delta_loglik"], reach, markersize=4, linewidth=1, elinewidth=0.6, **style
    )


def _add_models(figure: Figure, keys: dict[str, Any]) -> None:
    """Add a legend, and the height that it takes."""
    add_legend(
        figure, dict(zip(_labels(list(keys)), keys.values(), strict=True)), "outside upper center"
    )
    figure.set_figheight(
        figure.get_figheight() + figure.legends[0].get_window_extent().height / figure.dpi - 0.25
    )
