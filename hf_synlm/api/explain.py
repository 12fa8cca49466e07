"""The command `synlm explain`, which shows which words make one order harder than another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api.command import Argument, Option, Result, command, table_result
from hf_synlm.api.options import FigureWidth, File, Plot

if TYPE_CHECKING:
    import pandas as pd


@command
def explain(
    folder: Annotated[
        File, Argument("A run folder of wordorder that was made with --words.", "DIR", shell=Path)
    ],
    first: Annotated[str | None, Argument("An order, or a value of --switch.", "[A]")] = None,
    second: Annotated[
        str | None, Argument("Another order or value. Differences are B minus A.", "[B]")
    ] = None,
    *,
    model: Annotated[
        str | None, Option("The model to explain. It is needed if the run has several.", "NAME")
    ] = None,
    by: Annotated[
        Literal["category", "parent", "depth", "position", "length"],
        Option("How to group the words."),
    ] = "category",
    switch: Annotated[
        str | None,
        Option("Compare two values of this switch, averaged over all other switches.", "NAME"),
    ] = None,
    score: Annotated[
        str | None,
        Option(
            "Show what each group of words adds to this typology score, in place of a "
            "difference between orders.",
            "global|local|harmony|left",
        ),
    ] = None,
    plot: Plot = None,
    figure_width: FigureWidth = None,
) -> "Result[pd.DataFrame]":
    """Show which kinds of words make one order harder than another.

    The difference between two orders, or between two values of a switch, is split over groups of
    words. The groups' parts add up to the whole difference in bits per sentence.

    >>> explain("results", "LRRRRL", "LRRRRR", model="3gram")

    Args:
        folder: A run of the word-order study with `words=True`.
        first: An order, or a value of `switch`.
        second: Another order or value. The difference is this one's bits minus the first's.
        model: The model to explain. It is needed if the run has several.
        by: What groups the words: their `category` (part of speech), the label of their `parent`,
            their `depth` in the tree, their `position` in the sentence, or the sentence's `length`.
        switch: Compare two values of this switch, averaged over all other switches.
        score: Split this typology score, in place of a difference. It says how far the model
            favours the orders that are common among languages (`global`), common for their order
            of subject, object and verb (`local`), consistent in direction (`harmony`), or
            left-branching (`left`).
        plot: A .pdf, .png or .svg file for a figure.
        figure_width: The figure's width in inches.

    Returns:
        A data frame with one row for each `group`. It has the group's number of `words`, and its
        part of the `difference` or `score`. The column that starts with `oracle_` is the same
        part under the true grammar, and the one that starts with `excess_` is the rest.
    """
    from hf_synlm.studies.wordorder.explanation import explanation

    found = explanation(folder, first, second, model=model, by=by, switch=switch, score=score)
    if plot:
        from hf_synlm.reporting.figure_files import write_figure
        from hf_synlm.studies.wordorder.explanation_figure import explanation_figure

        write_figure(lambda: explanation_figure([found]), Path(plot), figure_width)
    return table_result(found.frame, found.table)  # for Python, and for the shell to print
