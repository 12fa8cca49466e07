"""Commands that score results against typology."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.notes import note

Perplexities = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="Columns order and perplexity; optional model, fold and comp. Or a run folder."
    ),
]
TableFormat = Annotated[
    Literal["table", "csv", "markdown", "latex"], option("How to print the result.", None, "--format")
]


def score(
    file: Perplexities,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    link: Annotated[str, option("Score the log of perplexity, or this power of it.", "log|POWER")] = "1",
    exclude_diverged: options.ExcludeDiverged = None,
    effects: Annotated[bool, option("Print the switches' effects instead of the scores.", None, "--effects")] = False,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Score anyone's perplexities against how common each order is."""
    from hf_synlm.studies.wordorder.scoring import assess
    from hf_synlm.typology.effects import switch_effects
    from hf_synlm.typology.tables import effect_table, score_table

    assessment = assess(file, grammar, frequencies, weighting, exclude_diverged)
    if effects:
        frame = switch_effects(assessment.orders, assessment.profiles)
        _print(frame, effect_table(frame), assessment.notes, table_format, out)
    else:
        frame = assessment.scores(link)
        _print(frame, score_table(assessment, frame), assessment.notes, table_format, out)


def compare(
    file: Perplexities,
    first: Annotated[str, typer.Argument(help="A model's name.")],
    second: Annotated[str, typer.Argument(help="Another model's name.")],
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    exclude_diverged: options.ExcludeDiverged = None,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Test whether two models' scores differ."""
    from hf_synlm.report.tables import TextTable
    from hf_synlm.studies.wordorder.scoring import assess

    frame = assess(file, grammar, frequencies, weighting, exclude_diverged, [first, second]).compare(first, second)
    caption = (
        f"{first} less {second}. p is two-sided, from trading orders between them; the interval is 95% over families."
    )
    _print(frame, TextTable.of(frame.set_index("metric"), ".3f", caption), [], table_format, out)


def _print(frame: Any, table: Any, notes: list[str], table_format: str, out: Path | None) -> None:
    from hf_synlm.report.tables import csv_text

    if table_format == "table":
        emit("\n".join([table.text(), *notes]), out)
        return
    emit(csv_text(frame) if table_format == "csv" else getattr(table, table_format)(), out)
    for text in notes:
        note(text)


COMMANDS = (score, compare)
