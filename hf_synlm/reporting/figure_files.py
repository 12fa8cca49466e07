"""Figures as files that repeat byte for byte, in fonts that have their letters."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache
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

_WIDTHS = (2.5, 20)
_PNG_DOTS_AN_INCH = 200


def write_figure(draw: Callable[[], Figure], path: Path, width: float | None = None) -> None:
    """Write what `draw` gives as PDF, PNG or SVG, by the file's name. `width` is in inches."""
    require_figure(path, width)
    write_atomically(path, saved(drawn(draw, width), path.suffix.lower().removeprefix(".")))


def require_figure(path: Path, width: float | None) -> None:
    """Refuse a name or a width that no figure can have. Call it before long work."""
    if path.suffix.lower() not in (".pdf", ".png", ".svg"):
        raise error_at(path, None, "a plot's name must end in .pdf, .svg or .png")
    _require_width(width)


def _require_width(width: float | None) -> None:
    if width is not None and not _WIDTHS[0] <= width <= _WIDTHS[1]:
        cause = f"--figure-width is in inches, from {_WIDTHS[0]} to {_WIDTHS[1]}"
        raise InputError(f"{cause}, not {width:g}; a journal's column is about 3.3")


def drawn(draw: Callable[[], Figure], width: float | None = None) -> Figure:
    """What `draw` gives in the common style, exactly `width` inches wide if that is given."""
    _require_width(width)
    with styled(width):
        figure = draw()
        if is_narrow():
            for text in figure.findobj(Text):
                text.set_fontsize(min(float(text.get_fontsize()), SMALL_POINTS))
    return figure


def saved(figure: Figure, kind: str) -> bytes:
    """The content of a figure's `pdf`, `png` or `svg` file."""
    written = io.BytesIO()
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    # An SVG file holds text, for which the browser finds fonts.
    with styled(), matplotlib.rc_context({} if kind == "svg" else _add_fonts(figure)):
        figure.savefig(
            written,
            format=kind,
            metadata=metadata,
            dpi=_PNG_DOTS_AN_INCH if kind == "png" else None,
        )
    return written.getvalue()


def data_address(figure: Figure) -> str:
    """The figure as the `src` of an HTML image."""
    return "data:image/svg+xml;base64," + base64.b64encode(saved(figure, "svg")).decode()


def _add_fonts(figure: Figure) -> Any:
    """Let the figure's texts fall back on installed fonts that have their letters. Returns settings for saving."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    lacking = letters - _letters_in(font_manager.findfont(font_manager.FontProperties()), letters)
    families = []
    while lacking:
        path = max(_font_files(), key=lambda path: len(_letters_in(path, lacking)))
        if not (found := _letters_in(path, lacking)):
            cause = (
                f"no installed font has {some(sorted(lacking))}, so the figure shows boxes there"
            )
            note(
                f"{cause}; install a font such as Noto Sans for that script, or write an .svg file"
            )
            break
        font_manager.fontManager.addfont(path)
        families.append(FT2Font(path).family_name)
        lacking -= found
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    # Only TrueType outlines can be embedded as type 42, and many fonts for Chinese and Japanese have others.
    return {"pdf.fonttype": 3} if families else {}


@cache
def _font_files() -> list[str]:
    """Upright sans-serif fonts come first. matplotlib's own list lacks those installed since it was made."""
    paths = {
        *font_manager.findSystemFonts(),
        *(font.fname for font in font_manager.fontManager.ttflist),
    }
    names = {
        path: Path(path).name.lower() for path in paths if "lastresort" not in path.lower()
    }  # it draws the boxes
    return sorted(
        names,
        key=lambda path: ("sans" not in names[path], "regular" not in names[path], names[path]),
    )


def _letters_in(font_file: str, letters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a damaged font
        if (font := FT2Font(font_file)).scalable:
            return {letter for letter in letters if font.get_char_index(ord(letter))}
    return set()
