"""Tables of text, as they are shown in a terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import pandas as pd
from tabulate import tabulate

# Tabulate does not escape these. At the start of a row, LaTeX would take `[` and `*` to belong to
# the line break before it.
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
# A hyphen that is a minus sign: before a digit, and after a space, `(` or the escaped `[`.
_MINUS = re.compile(r"(?:(?<=[ (])|(?<=\{\[\}))-(?=\d)")


@dataclass
class TextTable:
    """A table whose cells are already text. The first column is aligned left, and the others right.

    Attributes:
        header: The names of the columns.
        rows: The cells of each row.
        caption: The sentences under the table.
        asides: Small text under some cells, by row and column. Only HTML shows it.
    """

    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    asides: dict[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, spec: str, caption: str = "") -> "TextTable":
        """Make a table from a data frame of numbers.

        Args:
            frame: The numbers. Its index becomes the first column.
            spec: The format of each number, such as `.2f`.
            caption: The sentences under the table.
        """
        rows = [
            [str(name), *(number(value, spec) for value in values)]
            for name, *values in frame.itertuples()
        ]
        return cls([str(frame.index.name), *map(str, frame.columns)], rows, caption)

    def with_mark(self, names: Collection[str], mark: str, meaning: str) -> "TextTable":
        """Return the table with a mark after some names, where they head a row or a column.

        Args:
            names: The names. One is found even if it is followed by †, the mark of diverged runs.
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
        """Return the table and its caption for a terminal."""
        # Tabulate would pad a header, so it is passed as a row.
        rows = [self.header, *self.rows]
        table = tabulate(rows, tablefmt="plain", colalign=self._sides(), disable_numparse=True)
        return f"{table}\n{self.caption}".rstrip()

    def markdown(self, title: str = "") -> str:
        """Return the table and its caption as Markdown, under a `title` if one is given."""
        heading = f"{_markdown_text(title)}\n\n" if title else ""
        table = self._formatted("pipe", _markdown_text)
        return f"{heading}{table}\n\n{_markdown_text(self.caption)}\n"

    def latex(self, title: str = "") -> str:
        """Return the table as a LaTeX tabular, with its `title` and caption as comments."""
        heading = f"% {_one_line(title)}\n" if title else ""
        table = self._formatted("latex_booktabs", _one_line).translate(_LATEX)
        table = _MINUS.sub("$-$", table)
        return f"{heading}% Needs \\usepackage{{booktabs}}. {_one_line(self.caption)}\n{table}\n"

    def _formatted(self, style: str, escaped: Callable[[str], str]) -> str:
        """Return the table in one of tabulate's styles, with `escaped` applied to each cell."""
        header = [escaped(cell) for cell in self.header]
        rows = [[escaped(cell) for cell in row] for row in self.rows]
        sides = self._sides() if rows else None
        return tabulate(rows, header, style, colalign=sides, disable_numparse=True)

    def _sides(self) -> list[str]:
        return ["left", *["right"] * (len(self.header) - 1)]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(text))


def number(value: float, spec: str) -> str:
    """Format a `value` by a `spec` such as `.2f`. NaN is a dash, and 0 has no minus sign."""
    return "–" if math.isnan(value) else format(value, "z" + spec)


def model_grid(frame: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    """Turn a long table into a grid with a row for each model.

    Args:
        frame: The table, which has a column `model`.
        columns: The column whose values become the grid's columns.
        values: The column that fills the grid.

    Returns:
        The grid, with its rows and columns in order of first appearance.
    """
    grid = frame.pivot(index="model", columns=columns, values=values)
    return grid.loc[frame["model"].unique(), frame[columns].unique()].rename_axis("model")
