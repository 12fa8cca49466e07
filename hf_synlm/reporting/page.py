"""A report as sections, written as one HTML file that needs nothing else."""

import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hf_synlm.reporting.tables import TextTable
from hf_synlm.reporting.templating import template

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Section:
    """A part of a report.

    Attributes:
        title: Its heading.
        text: The paragraph under the heading.
        tables: Its tables, which come after its figures.
        figures: A function that draws each figure, by the name of the figure's PDF file.
        files_only: The names of figures that are written as files, but are not in the page.
    """

    title: str
    text: str = ""
    tables: list[TextTable] = field(default_factory=list)
    figures: "dict[str, Callable[[], Figure]]" = field(default_factory=dict)
    files_only: Collection[str] = ()
    _drawn: "dict[tuple[str, float | None], Figure]" = field(
        default_factory=dict, init=False, repr=False
    )

    def figure(self, name: str, width: float | None = None) -> "Figure":
        """Return the figure `name`, which is drawn when it is first asked for.

        It is `width` inches wide. With None, the function that draws it chooses the width.
        """
        from hf_synlm.reporting.figure_files import drawn

        if (name, width) not in self._drawn:
            self._drawn[name, width] = drawn(self.figures[name], width)
        return self._drawn[name, width]


@dataclass
class Page:
    """A study's report.

    Attributes:
        title: Its heading.
        warnings: What a reader must know before trusting the results.
        tables: The main tables by title. They are printed, and written as LaTeX and Markdown.
            To be in the HTML page, a table must be in a section too.
        sections: The parts of the page, in order.
        description: The content of run.json, from which the page says how to repeat the run.
        findings: The sentences with which the page opens.
    """

    title: str
    warnings: list[str]
    tables: dict[str, TextTable]
    sections: list[Section]
    description: dict[str, Any]
    findings: list[str] = field(default_factory=list)

    def html(self) -> str:
        """Return the report as one HTML file, with its figures inside it."""
        from hf_synlm.reporting.figure_files import data_address

        # The template calls `data_address` to turn a figure into the `src` of an image.
        values = {"commands": self._commands(), "data_address": data_address}
        return template("report.html").render(vars(self), **values) + "\n"

    def _commands(self) -> list[str]:
        """Return the commands that repeat the run, or all the runs that the report pools."""
        # Only a report of several runs has `runs`, which holds each one's commands by its folder's
        # name. The commands of a lone run write to a new folder, which is called `repeated`.
        runs = self.description.get("runs") or {"repeated": self.description["commands"]}
        commands = []
        for name, of_run in runs.items():
            commands += [f"{command} --out {shlex.quote(name)}" for command in of_run]
        flags = ["--out", "pooled"] if len(runs) > 1 else []
        if "report_unit" in self.description:  # `synlm report` was given --unit
            flags += ["--unit", self.description["report_unit"]]
        if flags:
            commands.append(f"synlm report {shlex.join([*runs, *flags])}")
        return commands

    def text(self) -> str:
        """Return what the command prints, which is the main tables and then the warnings."""
        tables = [f"{title}\n{table.text()}".strip() for title, table in self.tables.items()]
        return "\n\n".join(filter(None, [*tables, "\n".join(self.warnings)]))


def licence_sentence(source: dict[str, Any]) -> str:
    """Return the sentence that gives the licence in a run's description of its `source`."""
    licence = source.get("licence", "not known")  # a README may have given a whole sentence
    return f"Licence: {licence.rstrip('.')}."
