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
    "text.usetex": False,  # a matplotlibrc in the working folder must not hand our texts to LaTeX
    "svg.hashsalt": "hf_synlm",
    "svg.fonttype": "none",
    "axes.titley": 1.0,  # finding a title's place measures every tick
    "pdf.fonttype": 42,
}
SMALL_POINTS = 7  # the largest letters in a figure that is narrower than a page
_PAGE_INCHES = 5.0
_LEAST_PANEL_SHARE = 0.55  # of its usual width, below which a panel moves to the next row
_LABEL_DIRECTIONS = 24
_LABEL_DISTANCES = (0.04, 0.07, 0.11, 0.16, 0.22, 0.3, 0.4, 0.52, 0.66, 0.82, 1.0)  # in inches
_MARKER_INCHES = 0.03  # a point's radius, with its edge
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


def label_points(
    axes: Any, points: np.ndarray, labels: Mapping[int, str], size: float, line: np.ndarray
) -> None:
    """Label some points. No label covers a point or another label: one with no room is left out.

    adjustText takes 40 times as long over this, and covers points.

    Args:
        axes: The axes, whose limits must be final.
        points: [points, 2] places in the data's coordinates.
        labels: The text for some rows of `points`, the most important first.
        size: The letters' size in points.
        line: [any, 2] places along a line, which a label covers only where it must.
    """
    # All that follows is in inches from the axes' corner.
    inches = axes.get_position().size * axes.figure.get_size_inches()
    low, span = axes.viewLim.min, axes.viewLim.size
    spots = (points - low) / span * inches
    line_spots = (line - low) / span * inches
    angles = np.linspace(0, 2 * np.pi, _LABEL_DIRECTIONS, endpoint=False)
    distances = np.repeat(_LABEL_DISTANCES, len(angles))
    directions = np.resize(np.c_[np.cos(angles), np.sin(angles)], (len(distances), 2))

    placed = np.empty((0, 4))  # each label's centre, and half its width and height
    leaders = np.empty((0, 2))  # places along the lines from points to their labels
    drawn = []
    for index, label in labels.items():
        half_size = np.array([0.62 * len(label) + 0.3, 1.15]) * size / 144  # in a monospaced font
        edges = spots[index] + distances[:, None] * directions
        centres = edges + directions / np.abs(directions / half_size).max(1, keepdims=True)
        is_free = ~_overlaps(centres, spots, half_size + _MARKER_INCHES).any(1)
        is_free &= ~_overlaps(centres, placed[:, :2], half_size + placed[:, 2:]).any(1)
        is_free &= ((centres > half_size) & (centres < inches - half_size)).all(1)
        if not is_free.any():
            continue

        centres, edges = centres[is_free], edges[is_free]
        paths = np.linspace(spots[index], edges, 8, axis=1)  # [places, steps, 2]
        crossings = _overlaps(paths.reshape(-1, 2), placed[:, :2], placed[:, 2:])
        cost = 10 * distances[is_free] + _overlaps(centres, line_spots, half_size).sum(1)
        cost += 5 * crossings.any(1).reshape(len(centres), -1).any(1)
        cost += 5 * _overlaps(centres, leaders, half_size).any(1)
        best = cost.argmin()
        placed = np.vstack([placed, [*centres[best], *half_size]])
        leaders = np.vstack([leaders, paths[best]])
        x, y = low + centres[best] / inches * span
        axes.text(x, y, label, size=size, family="monospace", ha="center", va="center_baseline")
        drawn += [points[index], low + edges[best] / inches * span, [np.nan] * 2]
    axes.plot(*np.reshape(drawn, (-1, 2)).T, color=GREY, linewidth=0.4, scalex=False, scaley=False)


def _overlaps(centres: np.ndarray, others: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return [centres, others]: whether the two are within `reach` both across and up."""
    return (np.abs(centres[:, None] - others) < reach).all(2)


def shortened(names: Sequence[str]) -> list[str]:
    """The names, with long ones cut at the front."""
    most = _LONGEST_NARROW_LABEL if is_narrow() else _LONGEST_LABEL
    return [name if len(name) <= most else "…" + name[1 - most :] for name in names]


def short_model_names(names: list[str]) -> list[str]:
    """Return models' names without their folders, and shortened, as far as they still differ."""
    bare = [name.rstrip("/").rpartition("/")[2] for name in names]
    choices = (shortened(bare), bare, shortened(names), names)
    return next(labels for labels in choices if len(set(labels)) == len(names))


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
