"""`synlm score`"""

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
        bool, Option("Give the switches' effects instead of the scores.", names="--effects")
    ] = False,
    spread: Annotated[
        bool, Option("Give only where the scores' spread comes from.", names="--spread")
    ] = False,
) -> "Result[pd.DataFrame]":
    """Score anyone's perplexities against how common each order is.

    >>> score("results", weighting="genus")

    Args:
        source: A run folder, or a table or data frame with the columns `order` and `perplexity`
            (or `bits_per_sentence`), and perhaps `model`, `fold` and `comp`. A list of them is
            pooled, with each fold of each as one replicate. A folder's own settings hold where
            none is given.
        grammar: The grammar whose orders these are.
        frequencies: A CLDF folder or a table, in place of the built-in counts.
        weighting: Who has one vote: each `language`, `genus` or `family`, or another column.
        unit: `bits` scores bits a sentence, and `paper` scores the column `perplexity`.
        link: `log`, or a power to which the costs are raised before they are scored.
        keep_diverged: Whether diverged runs are scored too.
        effects: Return the switches' effects instead of the scores.
        spread: Return where the scores' spread comes from instead.

    Returns:
        A data frame with the columns of scores.csv, effects.csv or spread.csv.
    """
    if effects and spread:
        raise InputError("give --effects or --spread, not both")
    from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
    from hf_synlm.typology.tables import effect_table, score_table, spread_table

    chosen = ScoringOptions(grammar, frequencies, weighting, keep_diverged, unit)
    scoring, link = assess(source, chosen), str(link)
    if effects:
        if frequencies or weighting:
            note("--frequencies and --weighting have no effect on --effects")
        frame = scoring.assessment.effects(link)
        return scored_result(scoring, link, frame, [effect_table(frame, scoring.assessment.column)])
    if spread:
        if (frame := scoring.spread(link)).empty:
            raise InputError(
                f"{scoring.name}: --spread needs a model with two or more replicates that differ"
            )
        return scored_result(scoring, link, frame, [spread_table(frame)])
    frame = scoring.assessment.scores(link)
    tables = [score_table(scoring.assessment, frame)]
    if scoring.is_pooled and len(sources := scoring.spread(link)):
        tables.append(spread_table(sources))
    return scored_result(scoring, link, frame, tables)


def scored_result(
    scoring: "Scoring", link: str, frame: "pd.DataFrame", tables: list["TextTable"]
) -> "Result[pd.DataFrame]":
    """The result of `score` or `compare`. Its notes stand under a printed table, and are warnings elsewhere."""
    from hf_synlm.studies.comparison.learning import marked

    tables = [marked(table, scoring.unlearnt) for table in tables]
    if link != "1":
        taken = "as its log" if link.lower() == "log" else f"to the power {link}"
        unchanged = ", which changes no rank, and so not mrr" if "metric" in frame else ""
        tables[0].caption += f" Each cost is taken {taken}{unchanged}."

    def value() -> "pd.DataFrame":
        scoring.give_notes()
        return frame

    def text(style: str) -> str:
        scoring.give_notes(
            warnings_only=style == "table"
        )  # nobody may be reading what stands under the table
        return "\n".join(
            [table_text(frame, tables, style), *(scoring.notes if style == "table" else ())]
        )

    return Result(value, text)
