"""Commands that score results against typology."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.notes import note

_FILE_HELP = "Columns order and perplexity; optional model, fold and comp. Or a run folder. Several are pooled."
Perplexities = Annotated[list[str], typer.Argument(metavar="FILE...", help=_FILE_HELP)]
Link = Annotated[str, option("Score the log of perplexity, or this power of it.", "log|POWER")]
TableFormat = Annotated[
    Literal["table", "csv", "markdown", "latex"], option("How to print the result.", None, "--format")
]


def score(
    files: Perplexities,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    link: Link = "1",
    keep_diverged: options.KeepDiverged = None,
    effects: Annotated[bool, option("Print the switches' effects instead of the scores.", None, "--effects")] = False,
    spread: Annotated[bool, option("Print only where the scores' spread comes from.", None, "--spread")] = False,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Score anyone's perplexities against how common each order is."""
    if effects and spread:
        raise InputError("give --effects or --spread, not both")
    from hf_synlm.studies.wordorder.scoring import assess
    from hf_synlm.typology import tables

    scoring = assess(files, grammar, frequencies, weighting, keep_diverged)
    if effects:
        if frequencies or weighting:
            note("--frequencies and --weighting have no effect on --effects")
        frame = scoring.assessment.effects(link)
        shown = [tables.effect_table(frame)]
    elif spread:
        frame = scoring.spread(link)
        if frame.empty:
            raise InputError(f"{scoring.name}: --spread needs a model with two or more replicates that differ")
        shown = [tables.spread_table(frame)]
    else:
        frame = scoring.assessment.scores(link)
        shown = [tables.score_table(scoring.assessment, frame)]
        if scoring.is_pooled and len(sources := scoring.spread(link)):
            shown.append(tables.spread_table(sources))
    _print(frame, shown, scoring, link, table_format, out)


def compare(
    files: Perplexities,
    first: Annotated[str, typer.Argument(help="A model's name.")],
    second: Annotated[str, typer.Argument(help="Another model's name.")],
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    link: Link = "1",
    keep_diverged: options.KeepDiverged = None,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Test whether two models' scores differ."""
    from hf_synlm.studies.wordorder.scoring import assess
    from hf_synlm.typology.tables import comparison_table

    scoring = assess(files, grammar, frequencies, weighting, keep_diverged, [first, second])
    frame = scoring.assessment.compare(first, second, link)
    _print(frame, [comparison_table(frame, first, second)], scoring, link, table_format, out)


def _print(frame: Any, tables: list[Any], scoring: Any, link: str, table_format: str, out: Path | None) -> None:
    from hf_synlm.report.tables import csv_text

    if link != "1":
        taken = "as its log" if link.lower() == "log" else f"to the power {link}"
        tables[
            0
        ].caption += f" Perplexity is taken {taken}{', which changes no rank, and so not mrr' * ('metric' in frame)}."
    if table_format == "table":
        emit("\n".join(["\n\n".join(table.text() for table in tables), *scoring.notes]), out)
        if out or not sys.stdout.isatty():  # nobody may be reading the notes under the table
            scoring.tell(doubts_only=True)
        return
    emit(csv_text(frame) if table_format == "csv" else "\n".join(getattr(own, table_format)() for own in tables), out)
    scoring.tell()


COMMANDS = (score, compare)
