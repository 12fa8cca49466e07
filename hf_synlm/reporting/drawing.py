"""What all figures share: a style for colour-blind readers, and panels that fit a given width."""

import math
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

# These colours are from Okabe and Ito's palette.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
GREY = "#666666"
DIVERGING = "RdBu_r"  # matplotlib's scale from blue for low values to red for high ones
_LONGEST_LABEL = 36  # in letters
_LONGEST_NARROW_LABEL = 26
_POINTS_AN_INCH = 72
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a $ in a model's name stays a $
    "text.usetex": False,  # a matplotlibrc in the working folder must not hand our texts to LaTeX
    "svg.hashsalt": "hf_synlm",  # the ids in an SVG file would otherwise be random
    "svg.fonttype": "none",  # text stays text
    "axes.titley": 1.0,  # finding a title's place automatically would measure every tick
    "pdf.fonttype": 42,  # TrueType, whose text can be searched and edited
}
SMALL_POINTS = 7  # the largest font size in a figure that is narrower than a page
_SMALL_LETTERS_AN_INCH = 16
_PAGE_INCHES = 5.0  # a narrower figure is taken to be for one column of a page
# A panel that would get less than this share of its usual width moves to the next row.
_LEAST_PANEL_SHARE = 0.55
# A point's label is tried in so many directions from it, at each of these distances.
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
    """Set the common style. Figures are drawn and saved inside this context.

    Args:
        width: If this is given, each figure is exactly this many inches wide.
    """
    token = _width.set(width)
    sizes = {"font.size": SMALL_POINTS, "axes.titlesize": SMALL_POINTS} if is_narrow() else {}
    try:
        with matplotlib.rc_context(_STYLE | sizes), warnings.catch_warnings():
            # figure_files.py, which saves figures, finds another font or else gives one note.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
    finally:
        _width.reset(token)


def required_width() -> float | None:
    """Return the width in inches that `styled` was given, if any."""
    return _width.get()


def is_narrow() -> bool:
    """Return whether figures are being drawn for one column of a page."""
    return (required_width() or _PAGE_INCHES) < _PAGE_INCHES


def panels(
    count: int, columns: int, width: float, height: float, **shared: Any
) -> tuple[Figure, list[Any]]:
    """Make a figure with a grid of panels, whose margins matplotlib works out.

    Args:
        count: The number of panels.
        columns: The most panels in a row. A narrow figure has fewer.
        width: The approximate width of a panel, in inches.
        height: Its approximate height.
        **shared: Options of `Figure.subplots`, such as `sharex`.

    Returns:
        The figure, and the axes of its panels, row by row.
    """
    labels_width, labels_height = 0.5, 0.6  # the inches that are left for the axes' labels
    columns = min(columns, count)
    required = required_width()
    if required:
        fitting = int((required - labels_width) / (_LEAST_PANEL_SHARE * width))
        columns = max(1, min(columns, fitting))
    rows = math.ceil(count / columns)
    size = (required or columns * width + labels_width, rows * height + labels_height)
    figure = Figure(figsize=size, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for unused in axes[count:]:
        unused.remove()
    # A shared axis is labelled only in the last row, which may have gaps.
    for lowest_in_column in axes[count - columns : count]:
        lowest_in_column.tick_params(labelbottom=True)
    return figure, axes[:count]


def fixed_panels(
    count: int,
    columns: int,
    size: tuple[float, float],
    margins: Margins,
    gaps: tuple[float, float] = (0, 0),
) -> tuple[Figure, list[Any]]:
    """Make a figure with a grid of panels and given margins.

    This is faster than `panels`, which has to draw the figure in order to measure its margins.

    Args:
        count: The number of panels.
        columns: The most panels in a row. A narrow figure has fewer.
        size: The width and height of a panel, in inches. If the figure's width is required, the
            panels are made as wide as it allows.
        margins: The room around all panels.
        gaps: The room between two columns and between two rows, in inches.

    Returns:
        The figure, and the axes of its panels, row by row.
    """
    panel_width, panel_height = size
    column_gap, row_gap = gaps
    columns = min(columns, count)
    required = required_width()
    if required:
        room = required - margins.left - margins.right + column_gap
        fitting = int(room / (_LEAST_PANEL_SHARE * panel_width + column_gap))
        columns = max(1, min(columns, fitting))
        panel_width = max(room / columns - column_gap, 0.3)  # the margins may leave no room
    rows = math.ceil(count / columns)
    column_step = panel_width + column_gap
    row_step = panel_height + row_gap
    width = required or margins.left + columns * column_step - column_gap + margins.right
    height = margins.top + rows * row_step - row_gap + margins.bottom
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")  # whatever the user's matplotlibrc says
    all_axes = []
    for place in range(count):
        row, column = divmod(place, columns)
        left = margins.left + column * column_step
        bottom = height - margins.top - panel_height - row * row_step
        box = (left / width, bottom / height, panel_width / width, panel_height / height)
        all_axes.append(figure.add_axes(box))
    return figure, all_axes


def add_legend(figure: Figure, keys: Mapping[str, Any], place: str, **style: Any) -> None:
    """Add a legend, in as few rows as the figure's width allows.

    Args:
        figure: The figure.
        keys: The artist to show for each label.
        place: A location that matplotlib knows, such as `upper center`.
        **style: Further options of `Figure.legend`.
    """
    # An entry's symbol and the gaps beside it take about four times the font's size.
    key_inches = 4 * matplotlib.rcParams["font.size"] / _POINTS_AN_INCH
    widths = np.array([text_inches([label]) + key_inches for label in keys])

    def inches(columns: int) -> float:
        return sum(max(column) for column in np.array_split(widths, columns))

    columns = max(len(keys), 1)
    while columns > 1 and inches(columns) >= figure.get_figwidth():
        columns -= 1
    style |= {"loc": place, "ncols": columns, "frameon": False, "columnspacing": 1}
    figure.legend(list(keys.values()), list(keys), **style)


def text_inches(texts: Sequence[str], points: float = 9) -> float:
    """Return the width in inches of the widest of some `texts`, in letters of so many `points`."""
    font = FontProperties(size=min(points, SMALL_POINTS) if is_narrow() else points)
    widths = []
    for text in texts:
        # The usual font lacks Unicode's Wide and Full-width letters, which are as wide as its W.
        latin = "".join("W" if east_asian_width(letter) in "WF" else letter for letter in text)
        line = " ".join(latin.split())
        width, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
        widths.append(width)
    return max(widths) / _POINTS_AN_INCH


def label_points(
    axes: Any, points: np.ndarray, labels: Mapping[int, str], size: float, line: np.ndarray
) -> None:
    """Label some points. No label covers a point or another label: one with no room is left out.

    Each label in turn takes the best free place on a few rings around its point, and a thin line,
    its leader, joins the two. The library adjustText takes 40 times as long, and covers points.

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
    # A label's candidate places are each direction at each distance.
    angles = np.linspace(0, 2 * np.pi, _LABEL_DIRECTIONS, endpoint=False)
    distances = np.repeat(_LABEL_DISTANCES, len(angles))
    directions = np.resize(np.c_[np.cos(angles), np.sin(angles)], (len(distances), 2))

    placed = np.empty((0, 4))  # each label's centre, and half its width and height
    leaders = np.empty((0, 2))  # places along the lines from points to their labels
    leader_ends = []  # in the data's coordinates, with NaN between two leaders
    for index, label in labels.items():
        ems = np.array([0.62 * len(label) + 0.3, 1.15])  # its width and height in a monospaced font
        half_size = ems * size / (2 * _POINTS_AN_INCH)
        # The edge of a label's box touches the ring, so its centre lies further out. A ray from a
        # box's centre leaves it when either coordinate reaches half the box's size.
        edges = spots[index] + distances[:, None] * directions  # [places, 2]
        edge_to_centre = directions / np.abs(directions / half_size).max(1, keepdims=True)
        centres = edges + edge_to_centre
        is_free = ~_overlaps(centres, spots, half_size + _MARKER_INCHES).any(1)
        is_free &= ~_overlaps(centres, placed[:, :2], half_size + placed[:, 2:]).any(1)
        is_free &= ((centres > half_size) & (centres < inches - half_size)).all(1)
        if not is_free.any():
            continue

        centres, edges = centres[is_free], edges[is_free]
        paths = np.linspace(spots[index], edges, 8, axis=1)  # [places, steps, 2]
        is_step_in_label = _overlaps(paths.reshape(-1, 2), placed[:, :2], placed[:, 2:]).any(1)
        crosses_label = is_step_in_label.reshape(len(centres), -1).any(1)
        covers_leader = _overlaps(centres, leaders, half_size).any(1)
        # An inch of distance costs as much as covering ten places of the line, or as two clashes
        # between a leader and a label.
        cost = 10 * distances[is_free] + _overlaps(centres, line_spots, half_size).sum(1)
        cost += 5 * crosses_label
        cost += 5 * covers_leader
        best = cost.argmin()
        placed = np.vstack([placed, [*centres[best], *half_size]])
        leaders = np.vstack([leaders, paths[best]])
        x, y = low + centres[best] / inches * span
        axes.text(x, y, label, size=size, family="monospace", ha="center", va="center_baseline")
        leader_ends += [points[index], low + edges[best] / inches * span, [np.nan] * 2]
    xs, ys = np.reshape(leader_ends, (-1, 2)).T
    axes.plot(xs, ys, color=GREY, linewidth=0.4, scalex=False, scaley=False)


def _overlaps(centres: np.ndarray, others: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return [centres, others]: whether the two are within `reach` both across and up."""
    return (np.abs(centres[:, None] - others) < reach).all(2)


def shortened(names: Sequence[str]) -> list[str]:
    """Return the `names` as labels, with long ones cut at the front, the middle or the end.

    The cut is at the first of those places that makes no two names alike. If all do, none is made.
    """
    most = _LONGEST_NARROW_LABEL if is_narrow() else _LONGEST_LABEL
    for front in (0, most // 2, most - 1):
        back = most - 1 - front
        labels = [
            name if len(name) <= most else f"{name[:front]}…{name[len(name) - back :]}"
            for name in names
        ]
        if len(set(labels)) == len(set(names)):
            return labels
    return list(names)


def short_model_names(names: list[str]) -> list[str]:
    """Drop the folders from models' names and shorten them, unless that makes two alike."""
    bare = [name.rstrip("/").rpartition("/")[2] for name in names]
    choices = (shortened(bare), bare, shortened(names), names)
    return next(labels for labels in choices if len(set(labels)) == len(names))


def heat_map(
    figure: Figure, axes: Any, values: np.ndarray, rows: Sequence[str], limit: float, label: str
) -> None:
    """Draw a grid of values in blue and red, with grey for NaN.

    Args:
        figure: The figure that holds the axes.
        axes: Where to draw.
        values: [rows, columns] numbers.
        rows: The label of each row.
        limit: The colours run from minus this to this.
        label: The label of a colour bar, which takes 0.65 inches above the axes. If it is empty,
            there is no bar.
    """
    colours = matplotlib.colormaps[DIVERGING].with_extremes(bad="#999999")
    image = axes.imshow(
        values, cmap=colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(rows)), shortened(rows))
    if not label:
        return
    is_clipped = np.nanmax(np.abs(values), initial=0) > limit
    box, height = axes.get_position(), figure.get_figheight()
    # The bar's left, bottom, width and height, as shares of the figure. 0.1 and 0.09 are inches.
    bar_box = (box.x0 + 0.2 * box.width, box.y1 + 0.1 / height, 0.6 * box.width, 0.09 / height)
    bar = figure.add_axes(bar_box)
    if is_narrow():  # the label is centred over the bar, and must not pass the figure's edge
        letters = int(_SMALL_LETTERS_AN_INCH * box.width * figure.get_figwidth())
        label = "\n".join(textwrap.wrap(label, letters))
    extend = "both" if is_clipped else "neither"
    ticks = np.linspace(-limit, limit, 3)
    figure.colorbar(image, cax=bar, label=label, location="top", extend=extend, ticks=ticks)
