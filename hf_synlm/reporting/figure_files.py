"""Writing one figure where the user asks for it."""

import io
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from hf_synlm.io.errors import error_at
from hf_synlm.io.files import write_atomically
from hf_synlm.reporting.drawing import saved, styled


def write_figure(draw: Callable[[], Figure], path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("pdf", "png", "svg"):
        raise error_at(path, None, "a figure's name must end in .pdf, .png or .svg")
    with styled():
        if kind == "png":
            draw().savefig(written := io.BytesIO(), format=kind, dpi=200)
        write_atomically(path, written.getvalue() if kind == "png" else saved(draw(), kind))
