"""What all figures share: a style that colour-blind readers can read, and panels that fit a given width."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

# From Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#666666",
)
DIVERGING = "RdBu_r"
_LONGEST_LABEL, _LONGEST_NARROW_LABEL = 36, 26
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
SMALL_POINTS = 7  # the largest letters in a figure that is narrower than a page
_PAGE_INCHES = 5.0
_LEAST_PANEL_SHARE = 0.55  # of its usual width, below which a panel moves to the next row
_width: ContextVar[float | None] = ContextVar("figure_width", default=None)


class Margins(NamedTuple):
    """The room around a figure's panels, in inches."""

    left: float
    bottom: float
    right: float = 0.15
    top: float = 0.15


@contextmanager
def styled(width: float | None = None) -> Iterator[None]:
    """Figures are drawn and saved inside this. With a `width` in inches, each is exactly so wide."""
    token = _width.set(width)
    sizes = {"font.size": SMALL_POINTS, "axes.titlesize": SMALL_POINTS} if is_narrow() else {}
    try:
        with matplotlib.rc_context(_STYLE | sizes), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing"
            )  # `figure_files` finds a font, or gives one note
            yield
    finally:
        _width.reset(token)


def required_width() -> float | None:
    """The width in inches that `styled` was given."""
    return _width.get()


def is_narrow() -> bool:
    """Whether figures are being drawn for a column of a page."""
    return (required_width() or _PAGE_INCHES) < _PAGE_INCHES


def panels(
    count: int, columns: int, width: float, height: float, **shared: Any
) -> tuple[Figure, list[Any]]:
    """A figure and its `count` axes, of about `width` by `height` inches each, in rows of at most `columns`."""
    columns = min(columns, count)
    if required := required_width():
        columns = max(1, min(columns, int((required - 0.5) / (_LEAST_PANEL_SHARE * width))))
    rows = -(-count // columns)
    figure = Figure(
        figsize=(required or columns * width + 0.5, rows * height + 0.6), layout="constrained"
    )
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    for above_a_gap in axes[count - columns : count]:
        above_a_gap.tick_params(labelbottom=True)
    return figure, axes[:count]


def fixed_panels(
    count: int,
    columns: int,
    size: tuple[float, float],
    margins: Margins,
    gaps: tuple[float, float] = (0, 0),
) -> tuple[Figure, list[Any]]:
    """As `panels`, with axes of exactly `size` inches. Given margins spare the drawing that would measure them."""
    columns = min(columns, count)
    if required := required_width():
        room = required - margins.left - margins.right + gaps[0]
        columns = max(1, min(columns, int(room / (_LEAST_PANEL_SHARE * size[0] + gaps[0]))))
        size = max(room / columns - gaps[0], 0.3), size[1]
    rows, steps = -(-count // columns), np.add(size, gaps)
    width = required or margins.left + columns * steps[0] - gaps[0] + margins.right
    height = margins.top + rows * steps[1] - gaps[1] + margins.bottom
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")  # whatever the user's matplotlibrc says
    corners = (
        (
            margins.left + place % columns * steps[0],
            height - margins.top - size[1] - place // columns * steps[1],
        )
        for place in range(count)
    )
    return figure, [
        figure.add_axes((x / width, y / height, size[0] / width, size[1] / height))
        for x, y in corners
    ]


def add_legend(figure: Figure, keys: Mapping[str, Any], place: str, **style: Any) -> None:
    """Add a legend of artists by their labels, in as few rows as the figure's width allows."""
    widths = [text_inches([label]) + 4 * matplotlib.rcParams["font.size"] / 72 for label in keys]

    def inches(columns: int) -> float:
        return sum(max(column) for column in np.array_split(np.array(widths), columns))

    fitting = (
        columns for columns in range(len(keys), 1, -1) if inches(columns) < figure.get_figwidth()
    )
    columns = next(fitting, 1)
    style |= {"loc": place, "ncols": columns, "frameon": False, "columnspacing": 1}
    figure.legend(list(keys.values()), list(keys), **style)


def text_inches(texts: Sequence[str], points: float = 9) -> float:
    """The width of the widest text."""
    font = FontProperties(size=min(points, SMALL_POINTS) if is_narrow() else points)
    # Chinese and Japanese letters, which the usual font lacks, are as wide as its W.
    lines = [
        "".join("W" if east_asian_width(letter) in "WF" else letter for letter in text)
        for text in texts
    ]
    return (
        max(
            text_to_path.get_text_width_height_descent(" ".join(line.split()), font, False)[0]
            for line in lines
        )
        / 72
    )


def label_points(axes: Any, points: np.ndarray, labels: Mapping[int, str], size: float) -> None:
    """Label some points, by their indices, each where it hides no other label and few points.

    The axes' limits must be final. adjustText takes 40 times as long over this, and covers more points.
    """
    if not labels:
        return
    # All that follows is in inches from the axes' corner.
    inches = axes.get_position().size * axes.figure.get_size_inches()
    low, span = axes.viewLim.min, axes.viewLim.size
    spots = (points - low) / span * inches
    half_label = (
        np.array([0.62 * max(map(len, labels.values())) + 0.3, 1.15]) * size / 144
    )  # in a monospaced font

    # A label may stand in any of 16 directions from its point, at any of these distances.
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    distances = np.repeat([0.04, 0.1, 0.18, 0.28, 0.4, 0.55, 0.75], len(angles))
    directions = np.resize(np.c_[np.cos(angles), np.sin(angles)], (len(distances), 2))
    to_centre = directions / np.abs(directions / half_label).max(1, keepdims=True)

    labelled = spots[list(labels)]
    isolation = np.linalg.norm(labelled[:, None] - labelled, axis=2).clip(max=0.5).sum(1)
    taken, lines = np.empty((0, 2)), []
    for _, index in sorted(zip(isolation, labels, strict=True)):  # crowded points choose first
        edges = spots[index] + distances[:, None] * directions
        centres = edges + to_centre
        hidden = (np.abs(centres[:, None] - spots) - half_label).max(2) < 0.025
        cost = 10 * distances + 1.5 * hidden.sum(1) + 20 * hidden[:, list(labels)].sum(1)
        cost += 100 * (np.abs(centres[:, None] - taken) < 2 * half_label).all(2).sum(1)
        cost += 1000 * ((centres < half_label) | (centres > inches - half_label)).any(1)
        best = cost.argmin()
        taken = np.vstack([taken, centres[best]])
        x, y = low + centres[best] / inches * span
        axes.text(
            x, y, labels[index], size=size, family="monospace", ha="center", va="center_baseline"
        )
        lines += [points[index], low + edges[best] / inches * span, [np.nan] * 2]
    axes.plot(*np.reshape(lines, (-1, 2)).T, color=GREY, linewidth=0.4, scalex=False, scaley=False)


def shortened(names: Sequence[str]) -> list[str]:
    """The names, with long ones cut at the front."""
    most = _LONGEST_NARROW_LABEL if is_narrow() else _LONGEST_LABEL
    return [name if len(name) <= most else "…" + name[1 - most :] for name in names]


def heat_map(
    figure: Figure, axes: Any, values: np.ndarray, rows: Sequence[str], limit: float, label: str
) -> None:
    """Draw `values` from -`limit` to `limit`. With a `label`, a colour bar takes 0.65 inches above the axes."""
    colours = matplotlib.colormaps[DIVERGING].with_extremes(bad="#999999")
    image = axes.imshow(
        values, cmap=colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(rows)), shortened(rows))
    if not label:
        return
    is_clipped = np.nanmax(np.abs(values), initial=0) > limit
    box, height = axes.get_position(), figure.get_figheight()
    bar = figure.add_axes(
        (box.x0 + 0.2 * box.width, box.y1 + 0.1 / height, 0.6 * box.width, 0.09 / height)
    )
    if is_narrow():  # the label is centred over the bar, and must not pass the figure's edge
        label = "\n".join(textwrap.wrap(label, int(16 * box.width * figure.get_figwidth())))
    extend = "both" if is_clipped else "neither"
    figure.colorbar(
        image,
        cax=bar,
        label=label,
        location="top",
        extend=extend,
        ticks=np.linspace(-limit, limit, 3),
    )
