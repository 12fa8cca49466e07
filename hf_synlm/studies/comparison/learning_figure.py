"""The figure of each neural model's validation loss during training."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hf_synlm.reporting.drawing import BLUE, GREY, VERMILION, add_legend, panels, shortened

# The style of each horizontal line, by the column that gives its height.
_REFERENCES: dict[str, dict[str, Any]] = {
    "trigram": {"label": "trigram", "color": VERMILION, "linestyle": "--", "linewidth": 1.1},
    "oracle": {"label": "true grammar", "color": GREY, "linestyle": ":", "linewidth": 1.3},
}


def learning_curves(curves: pd.DataFrame) -> Figure:
    """Draw a panel for each model, with a line for each of its trainings.

    Args:
        curves: A row for each point, with its `epochs` and `bits_per_word`, and the bits of the
            `trigram` and the `oracle`. `model`, `fold` and the language (`order` and `comp`) name
            its training. The first level of the index says which run folder it is from.
    """
    models = list(curves["model"].unique())
    inches = 2.2 if len(models) > 1 else 3.4
    figure, all_axes = panels(len(models), columns=4, width=inches, height=2.0)
    for axes, model, title in zip(all_axes, models, shortened(models), strict=True):
        _draw_model(axes, curves[curves["model"] == model])
        axes.set(title=title, xlabel="epochs")
    figure.supylabel("validation bits per word", size="medium")
    keys = {"one training": Line2D([], [], color=BLUE, linewidth=1)}
    for name, style in _REFERENCES.items():
        if curves[name].notna().any():
            keys[style["label"]] = Line2D([], [], **style)
    add_legend(figure, keys, "outside lower center")
    return figure


def _draw_model(axes: Any, points: pd.DataFrame) -> None:
    """Draw one model's trainings, and each reference at its mean over those trainings."""
    folder = points.index.get_level_values(0)
    trainings = points.groupby([folder, "fold", "order", "comp"], sort=False)
    lines = [training[["epochs", "bits_per_word"]].to_numpy() for _, training in trainings]
    opacity = max(0.1, len(lines) ** -0.4)  # the more lines overlap, the fainter each is
    axes.add_collection(LineCollection(lines, colors=BLUE, linewidths=0.9, alpha=opacity))
    levels = trainings[list(_REFERENCES)].first().mean().dropna()
    for name, level in levels.items():
        axes.axhline(level, **_REFERENCES[str(name)])

    # The axis is fitted to the final losses. The first can be far above them, and would flatten
    # all that matters. So would a diverged training, and so the highest tenth is left out.
    finals = trainings["bits_per_word"].last()
    shown = np.array([*levels, *finals.quantile([0, 0.9]), points["bits_per_word"].min()])
    low, high = shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()
    span = max(high - low, 0.05 * high)
    axes.set(xlim=(0, points["epochs"].max()), ylim=(low - 0.1 * span, high + span))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(4))
