"""What all figures share: a style that colour-blind readers can read, and files that repeat byte for byte."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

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
    "svg.fonttype": "none",
    "axes.titley": 1.0,  # finding a title's place measures every tick
    "pdf.fonttype": 42,
}


class Margins(NamedTuple):
    """In inches."""

    left: float
    bottom: float
    right: float = 0.15
    top: float = 0.15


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


def fixed_panels(
    count: int, columns: int, size: tuple[float, float], margins: Margins, gaps: tuple[float, float] = (0, 0)
) -> tuple[Figure, list[Any]]:
    """`count` axes of exactly `size` inches, in rows. With given margins a figure need not be drawn twice."""
    columns = min(columns, count)
    rows, steps = -(-count // columns), np.add(size, gaps)
    width = margins.left + columns * steps[0] - gaps[0] + margins.right
    height = margins.top + rows * steps[1] - gaps[1] + margins.bottom
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")  # whatever the user's matplotlibrc says
    corners = (
        (margins.left + place % columns * steps[0], height - margins.top - size[1] - place // columns * steps[1])
        for place in range(count)
    )
    return figure, [figure.add_axes((x / width, y / height, size[0] / width, size[1] / height)) for x, y in corners]


def text_inches(texts: Sequence[str], points: float = 9) -> float:
    """The width of the widest."""
    font = FontProperties(size=points)
    return (
        max(text_to_path.get_text_width_height_descent(" ".join(text.split()), font, False)[0] for text in texts) / 72
    )


def label_points(axes: Any, points: np.ndarray, labels: Mapping[int, str], size: float) -> None:
    """Write each label where it hides no other and few points, with a line to its point. The limits must be final."""
    inches = axes.get_position().size * axes.figure.get_size_inches()
    low, span = axes.viewLim.min, axes.viewLim.size
    spots = (points - low) / span * inches
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    directions, reaches = np.c_[np.cos(angles), np.sin(angles)], np.array([0.04, 0.1, 0.18, 0.28, 0.4, 0.55, 0.75])
    half = np.array([0.62 * max(map(len, labels.values()), default=0) + 0.3, 1.15]) * size / 144  # in a monospaced font
    to_edge = directions / np.abs(directions / half).max(1, keepdims=True)
    offsets = (reaches[:, None, None] * directions + to_edge).reshape(-1, 2)
    edges, taken, ends = np.tile(to_edge, (len(reaches), 1)), np.empty((0, 2)), []
    crowding = np.linalg.norm(spots[list(labels), None] - spots[list(labels)], axis=2).clip(max=0.5).sum(1)
    for _, index in sorted(zip(crowding, labels, strict=True)):
        centres = spots[index] + offsets
        apart = np.abs(centres[:, None] - spots) - half
        hidden = np.maximum(apart[..., 0], apart[..., 1]) < 0.025
        cost = 10 * reaches.repeat(len(angles)) + 1.5 * hidden.sum(1) + 20 * hidden[:, list(labels)].sum(1)
        cost += 100 * (np.abs(centres[:, None] - taken) < 2 * half).all(2).sum(1)
        cost += 1000 * ((centres < half) | (centres > inches - half)).any(1)
        best = cost.argmin()
        taken = np.vstack([taken, centres[best]])
        x, y = low + centres[best] / inches * span
        axes.text(x, y, labels[index], size=size, family="monospace", ha="center", va="center_baseline")
        ends += [points[index], low + (centres[best] - edges[best]) / inches * span, [np.nan] * 2]
    axes.plot(*np.reshape(ends, (-1, 2)).T, color=GREY, linewidth=0.4, scalex=False, scaley=False)


def shortened(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= _LONGEST_LABEL else "…" + name[1 - _LONGEST_LABEL :] for name in names]


def heat_map(figure: Figure, axes: Any, values: np.ndarray, rows: Sequence[str], limit: float, label: str) -> None:
    """The colour bar needs a top margin of 0.65 inches."""
    colours = matplotlib.colormaps[DIVERGING].with_extremes(bad="#999999")
    image = axes.imshow(values, cmap=colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(rows)), shortened(rows))
    is_clipped = np.nanmax(np.abs(values), initial=0) > limit
    box, height = axes.get_position(), figure.get_figheight()
    bar = figure.add_axes((box.x0 + 0.2 * box.width, box.y1 + 0.1 / height, 0.6 * box.width, 0.09 / height))
    extend = "both" if is_clipped else "neither"
    figure.colorbar(image, cax=bar, label=label, location="top", extend=extend, ticks=np.linspace(-limit, limit, 3))


def saved(figure: Figure, kind: str) -> bytes:
    written = io.BytesIO()
    figure.savefig(written, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return written.getvalue()


def data_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(saved(figure, "svg")).decode()
