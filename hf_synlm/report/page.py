"""A report as sections, written as one HTML file that needs nothing else."""

from dataclasses import dataclass, field

import jinja2
from matplotlib.figure import Figure

from hf_synlm.report.drawing import data_address
from hf_synlm.report.tables import TextTable


@dataclass
class Section:
    """`figures` are keyed by the names of their PDF files."""

    title: str
    text: str = ""
    tables: list[TextTable] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)


@dataclass
class Page:
    """`tables` are the main ones, by title: those that are printed, and written as LaTeX and Markdown."""

    title: str
    warnings: list[str]
    tables: dict[str, TextTable]
    sections: list[Section]
    description: dict[str, object]

    def html(self) -> str:
        loader = jinja2.PackageLoader("hf_synlm.report")
        environment = jinja2.Environment(
            loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["data_address"] = data_address
        return environment.get_template("report.html").render(vars(self)) + "\n"

    def text(self) -> str:
        tables = [f"{title}\n{table.text()}".strip() for title, table in self.tables.items()]
        return "\n\n".join(filter(None, [*tables, "\n".join(self.warnings)]))
