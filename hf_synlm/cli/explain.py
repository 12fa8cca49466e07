"""The command that says where the bits between orders go."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.cli.scores import TableFormat


def explain(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run of wordorder with --words.")],
    first: Annotated[str | None, typer.Argument(metavar="[A]", help="An order, or a value of --switch.")] = None,
    second: Annotated[str | None, typer.Argument(metavar="[B]", help="Another. Differences are B less A.")] = None,
    model: Annotated[str | None, option("A row of the table.  [default: the only one]", "NAME")] = None,
    by: Annotated[
        Literal["category", "parent", "depth", "position", "length"], option("How to group the words.")
    ] = "category",
    switch: Annotated[str | None, option("Compare this switch's values, over all other switches.", "NAME")] = None,
    score: Annotated[str | None, option("Split this score instead.", "global|local|harmony|left")] = None,
    plot: Annotated[Path | None, option("Also draw it, as .pdf, .png or .svg.", "FILE")] = None,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Split the difference between two orders, or across a switch, over groups of words."""
    from hf_synlm.report.tables import csv_text
    from hf_synlm.studies.wordorder.explanation import explanation

    found = explanation(folder, first, second, model, by, switch, score)
    if plot:
        from hf_synlm.report.figure_files import write_figure
        from hf_synlm.studies.wordorder.explanation_figure import explanation_figure

        write_figure(lambda: explanation_figure([found]), plot)
    spelling = "text" if table_format == "table" else table_format
    emit(csv_text(found.frame) if table_format == "csv" else getattr(found.table(), spelling)(), out)


COMMANDS = (explain,)
