"""The figures of the impossible-language report."""

from itertools import cycle, product

import pandas as pd
from matplotlib.figure import Figure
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

_KINDS = ((VERMILION, "s"), (BLUE, "x"), (GREEN, "^"), (ORANGE, "+"), (PURPLE, "v"))
_DASHES = ("-", "--", ":", "-.")


def differences(frame: pd.DataFrame, unit: str) -> Figure:
    frame = frame[frame["language"] != frame["control"]]
    models, languages = list(frame["model"].unique()), list(frame["language"].unique())
    width = 2.6 if len(models) > 1 else 4.5
    figure, all_axes = panels(
        len(models), 3, width, 0.7 + 0.2 * len(languages), sharex=True, sharey=True
    )
    controls = frame.drop_duplicates("language")["control"].tolist()
    for axes, model, title in zip(all_axes, models, shortened(models), strict=True):
        rows = frame[frame["model"] == model]
        places = [languages.index(name) for name in rows["language"]]
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.hlines(places, rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["difference"], places, "o", color=BLUE, markersize=3.5)
        for place in range(1, len(languages)):
            if controls[place] != controls[place - 1]:
                axes.axhline(place - 0.5, color="#dddddd", linewidth=0.8)
        axes.set_yticks(range(len(languages)), shortened(languages))
        axes.set_ylim(len(languages) - 0.5, -0.5)
        axes.set_title(title)
    figure.supxlabel(f"bits a {unit} above the family's control", size=10)
    return figure


def curves(frame: pd.DataFrame, unit: str) -> Figure:
    """A row for each model and a column for each family. Bands are the intervals of the differences."""
    models, controls = list(frame["model"].unique()), list(frame["control"].unique())
    figure, all_axes = panels(
        len(models) * len(controls), len(controls), 3.1 if controls[1:] else 5, 2.3, sharex=True
    )
    styles = _styles(frame.drop_duplicates("language"))
    lines: dict[str, dict[str, object]] = {control: {} for control in controls}
    for axes, (model, control) in zip(all_axes, product(models, controls), strict=True):
        family = frame[(frame["model"] == model) & (frame["control"] == control)]
        for name, rows in family.sort_values("stage", kind="stable").groupby(
            "language", sort=False
        ):
            colour, marker, dashes = styles[name]
            of_control = rows["bits_per_word"] - rows["difference"]
            band = of_control + rows["low"], of_control + rows["high"]
            axes.fill_between(rows["stage"], *band, color=colour, alpha=0.2, linewidth=0)
            [lines[control][name]] = axes.plot(
                rows["stage"],
                rows["bits_per_word"],
                color=colour,
                linestyle=dashes,
                marker=marker,
                fillstyle="none",
                markersize=4,
                linewidth=1.2,
            )
        axes.set_title(shortened([model])[0], loc="left")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.yaxis.set_major_locator(MaxNLocator(5))
    for axes, family_lines in zip(all_axes, lines.values(), strict=False):
        axes.legend(
            family_lines.values(),
            shortened(list(family_lines)),
            loc="lower center",
            bbox_to_anchor=(0.5, 1.12),
            ncols=1 if len(family_lines) <= 3 else 2 if is_narrow() else 3,
            frameon=False,
            fontsize=7.5,
            columnspacing=0.8,
            handletextpad=0.4,
        )
    figure.set_figheight(figure.get_figheight() + 0.5)
    figure.supxlabel("share of the updates or of the corpus", size=10)
    figure.supylabel(f"bits a {unit}", size=10)
    return figure


def _styles(languages: pd.DataFrame) -> dict[str, tuple[str, str, str]]:
    """Languages that differ only in a number share a colour and a marker."""
    styles = {}
    for control, family in languages.groupby("control"):
        others = family.loc[family["language"] != control, "language"]
        styles[str(control)] = "black", "o", "-"
        for (_, names), kind in zip(
            others.groupby(others.str.rstrip("0123456789"), sort=False), cycle(_KINDS)
        ):
            styles |= {name: (*kind, dashes) for name, dashes in zip(names, cycle(_DASHES))}
    return styles
