"""Saving figures as files that repeat byte for byte, in fonts that have all their letters."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import write_atomically
from hf_synlm.io.notes import note
from hf_synlm.reporting.drawing import SMALL_POINTS, is_narrow, styled

_LEAST_WIDTH = 2.5  # in inches
_GREATEST_WIDTH = 20
_PNG_DOTS_AN_INCH = 200


def write_figure(draw: Callable[[], Figure], path: Path, width: float | None = None) -> None:
    """Draw a figure in the common style, and write it to a file.

    Args:
        draw: A function that returns the figure.
        path: The file, whose name ends in .pdf, .png or .svg.
        width: The figure's width in inches, or None for its natural width.
    """
    require_figure(path, width)
    kind = path.suffix.lower().removeprefix(".")
    write_atomically(path, saved(drawn(draw, width), kind))


def require_figure(path: Path, width: float | None) -> None:
    """Refuse a `path` or a `width` that no figure can have. Call this before any long work."""
    if path.suffix.lower() not in (".pdf", ".png", ".svg"):
        raise error_at(path, None, "a plot's name must end in .pdf, .svg or .png")
    _require_width(width)


def _require_width(width: float | None) -> None:
    if width is not None and not _LEAST_WIDTH <= width <= _GREATEST_WIDTH:
        cause = f"--figure-width is in inches, from {_LEAST_WIDTH} to {_GREATEST_WIDTH}"
        raise InputError(f"{cause}, not {width:g}; a journal's column is about 3.3")


def drawn(draw: Callable[[], Figure], width: float | None = None) -> Figure:
    """Call `draw` in the common style, for a figure of exactly `width` inches if that is given."""
    _require_width(width)
    with styled(width):
        figure = draw()
        if is_narrow():  # `width` is that of one column of a page, which has no room for large text
            for text in figure.findobj(Text):
                text.set_fontsize(min(float(text.get_fontsize()), SMALL_POINTS))
    # Jupyter draws matplotlib's figures only once pyplot is in use, but it always looks for this.
    figure._repr_png_ = partial(_for_a_notebook, figure)  # type: ignore[attr-defined]
    return figure


def _for_a_notebook(figure: Figure) -> tuple[bytes, dict[str, int]]:
    """Return a figure's PNG file, and the width in pixels at which a notebook should show it."""
    return saved(figure, "png"), {"width": round(figure.get_figwidth() * figure.dpi)}


def saved(figure: Figure, kind: str) -> bytes:
    """Return the content of a `figure`'s file. Its `kind` is `pdf`, `png` or `svg`."""
    written = io.BytesIO()
    # None leaves out the date, which would make the file differ from one run to the next.
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    dots = _PNG_DOTS_AN_INCH if kind == "png" else None  # None is matplotlib's default
    with styled():
        # An SVG file holds text, for which the browser finds fonts.
        font_settings = {} if kind == "svg" else _add_fonts(figure)
        with matplotlib.rc_context(font_settings):
            figure.savefig(written, format=kind, metadata=metadata, dpi=dots)
    return written.getvalue()


def data_address(figure: Figure) -> str:
    """Return the `figure` as an address that can be the `src` of an HTML image."""
    return "data:image/svg+xml;base64," + base64.b64encode(saved(figure, "svg")).decode()


def _add_fonts(figure: Figure) -> Any:
    """Let the figure's texts fall back on installed fonts that have their letters.

    Returns:
        The matplotlib settings with which those fonts can be saved.
    """
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    lacking = letters - _letters_in(font_manager.findfont(font_manager.FontProperties()), letters)
    families = []
    while lacking:
        path = max(_font_files(), key=lambda path: len(_letters_in(path, lacking)))
        found = _letters_in(path, lacking)
        if not found:
            note(
                f"no installed font has {some(sorted(lacking))}, so the figure shows boxes there; "
                "install a font such as Noto Sans for that script, or write an .svg file"
            )
            break
        font_manager.fontManager.addfont(path)
        families.append(FT2Font(path).family_name)
        lacking -= found
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    # The common style embeds fonts in a PDF as TrueType, which many Chinese and Japanese fonts are
    # not. Type 3 can embed any font's outlines.
    return {"pdf.fonttype": 3} if families else {}


@cache
def _font_files() -> list[str]:
    """Return the installed fonts, with upright sans-serif ones first."""
    # Matplotlib's own list lacks the fonts that were installed after it was made.
    paths = set(font_manager.findSystemFonts())
    paths.update(font.fname for font in font_manager.fontManager.ttflist)

    def preference(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return "sans" not in name, "regular" not in name, name

    # The font Last Resort claims every letter, and draws a box for each.
    return sorted((path for path in paths if "lastresort" not in path.lower()), key=preference)


def _letters_in(font_file: str, letters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a damaged font
        font = FT2Font(font_file)
        if font.scalable:  # matplotlib cannot use a font of bitmaps
            return {letter for letter in letters if font.get_char_index(ord(letter))}
    return set()
