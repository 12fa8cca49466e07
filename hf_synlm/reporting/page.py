"""A report as sections, written as one HTML file that needs nothing else."""

import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jinja2

from hf_synlm.reporting.tables import TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Section:
    """A part of a report: a heading, a paragraph, figures and tables.

    `figures` are functions that draw, by the names of their PDF files. Those in `files_only` are not in the page.
    """

    title: str
    text: str = ""
    tables: list[TextTable] = field(default_factory=list)
    figures: "dict[str, Figure | Callable[[], Figure]]" = field(default_factory=dict)
    files_only: Collection[str] = ()
    _drawn: "dict[tuple[str, float | None], Figure]" = field(
        default_factory=dict, init=False, repr=False
    )

    def figure(self, name: str, width: float | None = None) -> "Figure":
        """One figure, drawn when it is first asked for. `width` is in inches."""
        from hf_synlm.reporting.figure_files import drawn

        if (name, width) not in self._drawn:
            draw = self.figures[name]
            self._drawn[name, width] = drawn(draw, width) if callable(draw) else draw
        return self._drawn[name, width]


@dataclass
class Page:
    """A study's report. It opens with the sentences of `findings`.

    `tables` are the main ones, by title: those that are printed, and written as LaTeX and Markdown.
    """

    title: str
    warnings: list[str]
    tables: dict[str, TextTable]
    sections: list[Section]
    description: dict[str, Any]
    findings: list[str] = field(default_factory=list)

    def html(self) -> str:
        from hf_synlm.reporting.figure_files import data_address

        loader = jinja2.PackageLoader("hf_synlm.reporting")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["data_address"] = data_address
        return (
            environment.get_template("report.html").render(vars(self), commands=self._commands())
            + "\n"
        )

    def _commands(self) -> list[str]:
        """The commands that repeat the run. A pooled description has each folder's commands under `runs`."""
        runs = self.description.get("runs") or {"results": self.description["commands"]}
        commands = [
            f"{command} --out {shlex.quote(name)}"
            for name, lines in runs.items()
            for command in lines
        ]
        return commands + [f"synlm report {shlex.join(runs)} --out pooled"] * (len(runs) > 1)

    def text(self) -> str:
        tables = [f"{title}\n{table.text()}".strip() for title, table in self.tables.items()]
        return "\n\n".join(filter(None, [*tables, "\n".join(self.warnings)]))
