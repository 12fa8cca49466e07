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
    """`figures` are keyed by the names of their PDF files. One given as a function is drawn when first asked for.

    Those named in `files_only` are not in the page.
    """

    title: str
    text: str = ""
    tables: list[TextTable] = field(default_factory=list)
    figures: "dict[str, Figure | Callable[[], Figure]]" = field(default_factory=dict)
    files_only: Collection[str] = ()

    def figure(self, name: str) -> "Figure":
        from hf_synlm.reporting.drawing import styled

        figure = self.figures[name]
        if callable(figure):
            with styled():
                figure = self.figures[name] = figure()
        return figure


@dataclass
class Page:
    """`tables` are the main ones, by title: those that are printed, and written as LaTeX and Markdown.

    The page opens with the sentences of `findings`.
    """

    title: str
    warnings: list[str]
    tables: dict[str, TextTable]
    sections: list[Section]
    description: dict[str, Any]
    findings: list[str] = field(default_factory=list)

    def html(self) -> str:
        from hf_synlm.reporting.drawing import data_address, styled

        loader = jinja2.PackageLoader("hf_synlm.reporting")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["data_address"] = data_address
        with styled():
            return environment.get_template("report.html").render(vars(self), commands=self._commands()) + "\n"

    def _commands(self) -> list[str]:
        """A pooled description has each folder's commands under `runs`."""
        runs = self.description.get("runs") or {"results": self.description["commands"]}
        commands = [f"{command} --out {shlex.quote(name)}" for name, own in runs.items() for command in own]
        return commands + [f"synlm report {shlex.join(runs)} --out pooled"] * (len(runs) > 1)

    def text(self) -> str:
        tables = [f"{title}\n{table.text()}".strip() for title, table in self.tables.items()]
        return "\n\n".join(filter(None, [*tables, "\n".join(self.warnings)]))
