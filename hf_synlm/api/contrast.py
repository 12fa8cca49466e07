"""The command `synlm contrast`, which estimates a planned difference between conditions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api.command import Argument, Option, Result, command, table_result
from hf_synlm.api.options import FigureWidth, File, Plot

if TYPE_CHECKING:
    import pandas as pd


@command
def contrast(
    source: Annotated[
        "File | pd.DataFrame",
        Argument("Any table, or a run folder of the word-order study.", "TABLE|RUN", shell=Path),
    ],
    comparison: Annotated[
        str,
        Argument(
            'A column and the levels to compare, as in "Clause: OVS,VOS vs SOV,SVO".', "COMPARISON"
        ),
    ],
    second: Annotated[
        str | None, Argument("A second comparison, for the interaction of the two.", "[SECOND]")
    ] = None,
    *,
    value: Annotated[
        str | None,
        Option("The column of numbers.  [default for a run: bits_per_sentence]", "COLUMN"),
    ] = None,
    over: Annotated[
        str | Sequence[str] | None,
        Option(
            "The column of independent units, such as item, or two such columns, as in "
            "reader,item.  [default for a run: fold]",
            "UNIT[,UNIT]",
            shell=str,
        ),
    ] = None,
    by: Annotated[
        str | Sequence[str] | None,
        Option(
            "Give a separate result for each value of these columns. Write none for a single "
            "result.  [default: model]",
            "COLUMNS",
            shell=str,
        ),
    ] = None,
    where: Annotated[
        str | Sequence[str] | None,
        Option(
            'Use only these rows, as in "region: 3,4". Repeat the flag for several columns.',
            "ROWS",
            shell=list[str],
        ),
    ] = None,
    plot: Plot = None,
    figure_width: FigureWidth = None,
) -> "Result[pd.DataFrame]":
    """Estimate how much higher a value is in some conditions than in others.

    The value is averaged within each unit and condition. The units' differences then give the
    estimate, its 95% confidence interval and the p-value of the paired t test.

    >>> contrast("results", "VP: R vs L")
    >>> contrast(regions, "verb: ambiguous vs plain", value="surprisal", over="item", by="region")

    Args:
        source: A data frame, a table's file, or a run folder of the word-order study.
        comparison: `COLUMN: a,b vs c` is the mean of the levels a and b, minus that of c.
        second: A second comparison. The result is then the first comparison's difference in
            this one's first levels, minus that in its second levels.
        value: The column of numbers. For a run folder it is bits per sentence by default.
        over: The column of the independent units. For a run folder it is the fold by default.
            With two, such as readers and items, there is a row for each and one for Clark's min F′,
            which combines the two tests.
        by: The columns whose values each get a row, or "none". By default this is `model`.
        where: One or more choices of rows, each like `region: 3,4`.
        plot: A .pdf, .png or .svg file for a figure of the means and the intervals.
        figure_width: The figure's width in inches.

    Returns:
        A data frame with the columns of `by`, and `over`, `units`, `first`, `second`,
        `difference`, `low`, `high`, `p_value`, `p_corrected`, `t`, `df` and `left_out`. `first`
        and `second` are the means that are subtracted, `low` and `high` bound the interval, and
        `p_corrected` has Holm's correction. `units` counts the units that have every compared
        condition, and `left_out` the others.

    Raises:
        InputError: If a column or level is unknown, or fewer than two units can be used.
    """
    from hf_synlm.evaluation.contrasts.table import contrast_table
    from hf_synlm.studies.contrasts import contrast_of

    if plot:
        from hf_synlm.reporting.figure_files import require_figure

        require_figure(Path(plot), figure_width)
    comparisons = [comparison, second] if second else [comparison]
    found = contrast_of(source, comparisons, value=value, over=over, by=by, where=where)
    if plot:
        from hf_synlm.evaluation.contrasts.figure import contrast_figure
        from hf_synlm.reporting.figure_files import write_figure

        write_figure(lambda: contrast_figure(found), Path(plot), figure_width)
    return table_result(found.frame, lambda: contrast_table(found))
