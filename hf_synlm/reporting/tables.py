"""Tables of text, as they are shown in a terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import pandas as pd
from tabulate import tabulate

# What tabulate does not escape. At the start of a row, `[` and `*` would belong to the line break before it.
_LATEX = str.maketrans(
    {
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


@dataclass
class TextTable:
    """A table whose cells are already text. `asides` stand under their cells, by row and column, in HTML only."""

    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    asides: dict[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, spec: str, caption: str = "") -> "TextTable":
        """A frame of numbers, each in the format `spec`, with its index as the first column."""
        rows = [
            [str(name), *(number(value, spec) for value in values)]
            for name, *values in frame.itertuples()
        ]
        return cls([str(frame.index.name), *map(str, frame.columns)], rows, caption)

    def with_mark(self, names: Collection[str], mark: str, meaning: str) -> "TextTable":
        """Return the table with a mark after some names, where they head a row or a column.

        Args:
            names: The names. One that already has the mark † is found too.
            mark: The mark.
            meaning: What the caption says after the mark, if any name is found.
        """

        def marked(cell: str) -> str:
            return f"{cell} {mark}" if cell.removesuffix(" †") in names else cell

        header = [marked(cell) for cell in self.header]
        rows = [[marked(first), *others] for first, *others in self.rows]
        if (header, rows) == (self.header, self.rows):
            return self
        caption = f"{self.caption} {mark} {meaning}".strip()
        return replace(self, header=header, rows=rows, caption=caption)

    def text(self) -> str:
        # As a row, the header gets no padding.
        table = tabulate(
            [self.header, *self.rows],
            tablefmt="plain",
            colalign=self._sides(),
            disable_numparse=True,
        )
        return f"{table}\n{self.caption}".rstrip()

    def markdown(self, title: str = "") -> str:
        heading = f"{_markdown_text(title)}\n\n" if title else ""
        return f"{heading}{self._formatted('pipe', _markdown_text)}\n\n{_markdown_text(self.caption)}\n"

    def latex(self, title: str = "") -> str:
        heading = f"% {_one_line(title)}\n" if title else ""
        table = re.sub(
            r"(?<= )-(?=\d)", "$-$", self._formatted("latex_booktabs", _one_line).translate(_LATEX)
        )
        return f"{heading}% Needs \\usepackage{{booktabs}}. {_one_line(self.caption)}\n{table}\n"

    def _formatted(self, style: str, escaped: Callable[[str], str]) -> str:
        header, *rows = ([escaped(cell) for cell in row] for row in [self.header, *self.rows])
        return tabulate(
            rows, header, style, colalign=self._sides() if rows else None, disable_numparse=True
        )

    def _sides(self) -> list[str]:
        return ["left", *["right"] * (len(self.header) - 1)]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(text))


def number(value: float, spec: str) -> str:
    """The value in a format such as `.2f`: a dash for NaN, and never a negative zero."""
    return "–" if math.isnan(value) else format(value, "z" + spec)


def model_grid(frame: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    """A grid of `values`: models by `columns`, both in order of first appearance."""
    grid = frame.pivot(index="model", columns=columns, values=values)
    return grid.loc[frame["model"].unique(), frame[columns].unique()].rename_axis("model")
