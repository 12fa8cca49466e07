"""The command `synlm score`, which scores a table or a run folder against typology."""

from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command, table_text
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.reporting.tables import TextTable
    from hf_synlm.studies.wordorder.scoring import Scoring


@command
def score(
    source: options.Perplexities,
    *,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    unit: options.Unit = None,
    link: options.Link = "1",
    keep_diverged: options.KeepDiverged = None,
    effects: Annotated[
        bool, Option("Give the effect of each switch, in place of the scores.", names="--effects")
    ] = False,
    spread: Annotated[
        bool,
        Option("Give only how much the scores vary with folds and seeds.", names="--spread"),
    ] = False,
) -> "Result[pd.DataFrame]":
    """Score how well the orders that a model finds easy match those that are common.

    >>> score("results", weighting="genus")

    Args:
        source: A run folder, or a table or data frame with the columns `order` and `perplexity`
            (or `bits_per_sentence`), and perhaps `model`, `fold` and `comp`. A list of them is
            pooled, with each fold of each as one replicate. For a run folder, the arguments that
            you leave out are the folder's own settings.
        grammar: The grammar that defines the orders which the runs name.
        frequencies: A CLDF folder or a table that says how common each order is, in place of the
            built-in counts.
        weighting: What counts once in those frequencies: each `language`, `genus` or `family`, or
            each value of another column.
        unit: `bits` scores bits per sentence, and `paper` scores the column `perplexity`.
        link: The linking function: `log`, or a power to which the costs are raised before they are
            scored.
        keep_diverged: Whether runs whose training diverged are scored too.
        effects: Return the effect of each switch, or choice of word order, in place of the scores.
        spread: Return how much the scores vary with folds and seeds, in place of the scores.

    Returns:
        A data frame with the columns of scores.csv, effects.csv or spread.csv.
    """
    if effects and spread:
        raise InputError("give --effects or --spread, not both")
    from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
    from hf_synlm.typology.tables import effect_table, score_table, spread_table

    chosen = ScoringOptions(grammar, frequencies, weighting, keep_diverged, unit)
    scoring = assess(source, chosen)
    link = str(link)  # a Python caller may give a number
    if effects:
        if frequencies or weighting:
            note("--frequencies and --weighting have no effect on --effects")
        frame = scoring.assessment.effects(link)
        cost_column = scoring.assessment.column
        return scored_result(scoring, link, frame, [effect_table(frame, cost_column)])
    if spread:
        frame = scoring.spread(link)
        if frame.empty:
            cause = "--spread needs a model with two or more replicates that differ"
            raise InputError(f"{scoring.name}: {cause}")
        return scored_result(scoring, link, frame, [spread_table(frame)])
    frame = scoring.assessment.scores(link)
    tables = [score_table(scoring.assessment, frame)]
    if scoring.is_pooled:
        variation = scoring.spread(link)
        if len(variation):
            tables.append(spread_table(variation))
    return scored_result(scoring, link, frame, tables)


def scored_result(
    scoring: "Scoring", link: str, frame: "pd.DataFrame", tables: list["TextTable"]
) -> "Result[pd.DataFrame]":
    """Return the result of `score` or `compare`.

    Its notes are printed under a plain table. For any other format, and for Python, they are
    shown apart from the result. If a plain table goes to a file, its warnings are shown again.

    Args:
        scoring: The scored input. It has the notes, and names the `unlearnt` models, which are
            worse than a trigram and get a mark in the tables.
        link: The linking function, which the first table's caption names unless it is `1`.
        frame: What Python and `--format csv` get.
        tables: What the other formats print.
    """
    from hf_synlm.studies.comparison.learning import marked

    tables = [marked(table, scoring.unlearnt) for table in tables]
    if link != "1":
        taken = "as its log" if link.lower() == "log" else f"to the power {link}"
        # Only a frame with the column `metric` can show mrr, the mean reciprocal rank.
        unchanged = ", which changes no rank, and so not mrr" if "metric" in frame else ""
        tables[0].caption += f" Each cost is taken {taken}{unchanged}."

    def value() -> "pd.DataFrame":
        scoring.give_notes()
        return frame

    def text(style: str) -> str:
        printed = table_text(frame, tables, style)
        if style == "table":
            return "\n".join([printed, *scoring.notes])
        scoring.give_notes()
        return printed

    return Result(value, text, repeat_warnings=lambda: scoring.give_notes(warnings_only=True))
