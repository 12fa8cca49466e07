"""`synlm explain`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api.command import Argument, Option, Result, command, table_result
from hf_synlm.api.options import File

if TYPE_CHECKING:
    import pandas as pd


@command
def explain(
    folder: Annotated[File, Argument("A run of wordorder with --words.", "DIR", shell=Path)],
    first: Annotated[str | None, Argument("An order, or a value of --switch.", "[A]")] = None,
    second: Annotated[str | None, Argument("Another. Differences are B minus A.", "[B]")] = None,
    *,
    model: Annotated[
        str | None, Option("One of the run's models.  [default: the only one]", "NAME")
    ] = None,
    by: Annotated[
        Literal["category", "parent", "depth", "position", "length"],
        Option("How to group the words."),
    ] = "category",
    switch: Annotated[
        str | None, Option("Compare this switch's values, over all other switches.", "NAME")
    ] = None,
    score: Annotated[
        str | None, Option("Split this score instead.", "global|local|harmony|left")
    ] = None,
    plot: Annotated[
        File | None, Option("Also draw it, as .pdf, .png or .svg.", "FILE", shell=Path)
    ] = None,
    figure_width: Annotated[
        float | None, Option("The plot's width; 3.3 fits a column.", "INCHES")
    ] = None,
) -> "Result[pd.DataFrame]":
    """Split the difference between two orders, or across a switch, over groups of words.

    >>> explain("results", "LRRRRL", "LRRRRR", model="3gram")

    Args:
        folder: A run of the word-order study with `words=True`.
        first: An order, or a value of `switch`.
        second: Another. The difference is this one's bits a sentence minus the first's.
        model: One of the run's models.
        by: How to group the words.
        switch: Compare two values of this switch, as a mean over all other switches.
        score: Split this correlation with typology instead.
        plot: A .pdf, .png or .svg file for a figure.
        figure_width: The figure's width in inches.

    Returns:
        A data frame with one row for each group.
    """
    from hf_synlm.studies.wordorder.explanation import explanation

    found = explanation(folder, first, second, model=model, by=by, switch=switch, score=score)
    if plot:
        from hf_synlm.reporting.figure_files import write_figure
        from hf_synlm.studies.wordorder.explanation_figure import explanation_figure

        write_figure(lambda: explanation_figure([found]), Path(plot), figure_width)
    return table_result(found.frame, found.table)
