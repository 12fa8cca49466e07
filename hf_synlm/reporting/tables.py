"""Tables of text, and their spellings for a terminal, Markdown, LaTeX and spreadsheets."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from hf_synlm.io.cells import as_spreadsheet_text

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "†": r"\dag{}", "[": "{[}", "]": "{]}", "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip


@dataclass
class TextTable:
    """`asides` are shown under their cells, by row and column, in a page alone."""

    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    asides: dict[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, spec: str, caption: str = "") -> "TextTable":
        rows = [[str(name), *(number(value, spec) for value in values)] for name, *values in frame.itertuples()]
        return cls([str(frame.index.name), *map(str, frame.columns)], rows, caption)

    def text(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines)
        return "\n".join([*aligned, self.caption]).rstrip()

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

        lines = [
            map(escaped, self.header),
            ["---"] + ["--:"] * (len(self.header) - 1),
            *(map(escaped, row) for row in self.rows),
        ]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{escaped(self.caption)}\n"

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            spelt = (re.sub(r"^-(?=\d)", "$-$", cell.translate(str.maketrans(_LATEX))) for cell in cells)
            return " & ".join(spelt) + r" \\"

        start = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        body = [r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"]
        return "\n".join(
            [r"% Needs \usepackage{booktabs}. " + " ".join(self.caption.split()), start, *body, r"\end{tabular}", ""]
        )


def csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front, which `read_table` takes off."""

    def guarded(cell: Any) -> Any:
        return as_spreadsheet_text(cell) if isinstance(cell, str) else cell

    frame = frame.rename(columns=guarded)
    for place, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column) and any(guarded(cell) is not cell for cell in column.tolist()):
            frame.isetitem(place, column.astype(object).map(guarded).to_numpy())
    return frame.to_csv(index=False, sep=separator, lineterminator="\n")


def number(value: float, spec: str) -> str:
    return "–" if math.isnan(value) else format(value, "z" + spec)


def model_grid(frame: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    """Models by `columns`, both in order of first appearance."""
    grid = frame.pivot(index="model", columns=columns, values=values)
    return grid.loc[frame["model"].unique(), frame[columns].unique()].rename_axis("model")
