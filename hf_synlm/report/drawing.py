"""What all figures share: a style that colour-blind readers can read, and files that repeat byte for byte."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# From Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#666666"
DIVERGING = "RdBu_r"
_LONGEST_LABEL = 36
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a model's name stays a $
    "svg.hashsalt": "hf_synlm",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, list[Any]]:
    """`count` axes of the given inches each, in rows."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(columns * width + 0.5, rows * height + 0.6), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    for above_a_gap in axes[count - columns : count]:
        above_a_gap.tick_params(labelbottom=True)
    return figure, axes[:count]


def shortened(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :] for name in names]


def heat_map(figure: Figure, axes: Any, values: np.ndarray, rows: Sequence[str], limit: float, label: str) -> None:
    colours = matplotlib.colormaps[DIVERGING].with_extremes(bad="#999999")
    image = axes.imshow(values, cmap=colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(rows)), shortened(rows))
    is_clipped = np.nanmax(np.abs(values), initial=0) > limit
    figure.colorbar(
        image, ax=axes, label=label, location="top", aspect=50, shrink=0.6, extend="both" if is_clipped else "neither"
    )


def saved(figure: Figure, kind: str) -> bytes:
    written = io.BytesIO()
    figure.savefig(written, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return written.getvalue()


def data_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(saved(figure, "svg")).decode()
