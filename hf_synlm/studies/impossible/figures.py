"""The figures of the impossible-language report.

A family is a control language together with the perturbed languages that are compared with it. In
the tables, `difference` is a language's mean bits minus its control's, and `low` and `high` are the
ends of its confidence interval.
"""

from itertools import cycle, product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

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

# A colour and a marker for each kind of perturbation, such as `local` for `local-3` and `local-5`.
_KINDS = ((VERMILION, "s"), (BLUE, "x"), (GREEN, "^"), (ORANGE, "+"), (PURPLE, "v"))
_DASHES = ("-", "--", ":", "-.")


def differences(frame: pd.DataFrame, unit: str) -> Figure:
    """Draw each language's difference from its control, in a panel for each model.

    Args:
        frame: The rows of differences.csv.
        unit: `word` or `subword`.
    """
    frame = frame[frame["language"] != frame["control"]]
    models, languages = list(frame["model"].unique()), list(frame["language"].unique())
    width = 2.6 if len(models) > 1 else 4.5
    height = 0.7 + 0.2 * len(languages)
    figure, all_axes = panels(
        len(models), columns=3, width=width, height=height, sharex=True, sharey=True
    )
    controls = frame.drop_duplicates("language")["control"].tolist()
    for axes, model, title in zip(all_axes, models, shortened(models), strict=True):
        rows = frame[frame["model"] == model]
        places = [languages.index(name) for name in rows["language"]]
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["difference"], places, "o", color=BLUE, markersize=3.5)
        for place in range(1, len(languages)):
            if controls[place] != controls[place - 1]:  # a line sets the families apart
                axes.axhline(place - 0.5, color="#dddddd", linewidth=0.8)
        axes.set_yticks(range(len(languages)), shortened(languages))
        axes.set_ylim(len(languages) - 0.5, -0.5)
        axes.set_title(title)
    figure.supxlabel(f"bits per {unit} above the control", size=10)
    return figure


def curves(frame: pd.DataFrame, unit: str) -> Figure:
    """Draw learning curves, in a row of panels for each model and a column for each family.

    Args:
        frame: The rows of curves.csv. A `stage` is a share of one training's updates, or, if a new
            model was trained for each stage, a share of the corpus.
        unit: `word` or `subword`.
    """
    models, controls = list(frame["model"].unique()), list(frame["control"].unique())
    width = 3.1 if len(controls) > 1 else 5
    figure, all_axes = panels(len(models) * len(controls), len(controls), width, 2.3, sharex=True)
    styles = _styles(frame.drop_duplicates("language"))
    lines: dict[str, dict[str, Line2D]] = {control: {} for control in controls}
    for axes, (model, control) in zip(all_axes, product(models, controls), strict=True):
        family = frame[(frame["model"] == model) & (frame["control"] == control)]
        family = family.sort_values("stage", kind="stable")
        for name, rows in family.groupby("language", sort=False):
            lines[control][name] = _draw_curve(axes, rows, styles[name])
        axes.set_title(shortened([model])[0], loc="left")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.yaxis.set_major_locator(MaxNLocator(5))
    # Only the first model's panels get a legend.
    for axes, family_lines in zip(all_axes, lines.values(), strict=False):
        _add_family_legend(axes, family_lines)
    figure.set_figheight(figure.get_figheight() + 0.5)  # room for the legends
    figure.supxlabel("share of the updates or of the corpus", size=10)
    figure.supylabel(f"bits per {unit}", size=10)
    return figure


def _draw_curve(axes: Axes, rows: pd.DataFrame, style: dict[str, Any]) -> Line2D:
    """Draw one language's curve. Its band is the interval of its difference from the control."""
    # The column has this name even where the unit is the subword.
    stages, bits = rows["stage"], rows["bits_per_word"]
    of_control = bits - rows["difference"]
    low, high = of_control + rows["low"], of_control + rows["high"]
    axes.fill_between(stages, low, high, color=style["color"], alpha=0.2, linewidth=0)
    [line] = axes.plot(stages, bits, fillstyle="none", markersize=4, linewidth=1.2, **style)
    return line


def _add_family_legend(axes: Axes, lines: dict[str, Line2D]) -> None:
    columns = 1
    if len(lines) > 3:
        columns = 2 if is_narrow() else 3
    axes.legend(
        lines.values(),
        shortened(list(lines)),
        loc="lower center",
        bbox_to_anchor=(0.5, 1.12),
        ncols=columns,
        frameon=False,
        fontsize=7.5,
        columnspacing=0.8,
        handletextpad=0.4,
    )


def _styles(languages: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each language's style, from a table with one row for each `language`.

    Names that differ only in a final number are of one kind, and their lines differ only in dashes.
    """
    styles = {}
    for control, family in languages.groupby("control"):
        styles[str(control)] = {"color": "black", "marker": "o", "linestyle": "-"}
        others = family.loc[family["language"] != control, "language"]
        by_kind = others.groupby(others.str.rstrip("0123456789"), sort=False)
        for (_, names), (colour, marker) in zip(by_kind, cycle(_KINDS)):
            for name, dashes in zip(names, cycle(_DASHES)):
                styles[name] = {"color": colour, "marker": marker, "linestyle": dashes}
    return styles
