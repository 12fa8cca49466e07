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
    link: options.Link = "1",
    keep_diverged: options.KeepDiverged = None,
    exclude_diverged: bool | None = None,
    effects: Annotated[
        bool, Option("Give the switches' effects instead of the scores.", names="--effects")
    ] = False,
    spread: Annotated[
        bool, Option("Give only where the scores' spread comes from.", names="--spread")
    ] = False,
) -> "Result[pd.DataFrame]":
    """Score anyone's perplexities against how common each order is.

    `source` is a data frame or a table with the columns order and perplexity (and model, fold and comp, if needed),
    or a run folder, whose own settings hold where none is given. A list of them is pooled, each fold of each as one
    replicate. `exclude_diverged` is the opposite of `keep_diverged`. Returns the columns of scores.csv.

    >>> score("results", weighting="genus")
    """
    if effects and spread:
        raise InputError("give --effects or --spread, not both")
    from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
    from hf_synlm.typology.tables import effect_table, score_table, spread_table

    if keep_diverged is None and exclude_diverged is not None:
        keep_diverged = not exclude_diverged
    chosen = ScoringOptions(
        grammar=grammar, frequencies=frequencies, weighting=weighting, keep_diverged=keep_diverged
    )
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
    if link != "1":
        taken = "as its log" if link.lower() == "log" else f"to the power {link}"
        unchanged = ", which changes no rank, and so not mrr" if "metric" in frame else ""
        cost = (
            "Perplexity"
            if scoring.assessment.column == "perplexity"
            else "A sentence's cost in bits"
        )
        tables[0].caption += f" {cost} is taken {taken}{unchanged}."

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
