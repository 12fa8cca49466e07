"""The command `synlm compare`, which tests the difference between two models' scores."""

from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Result, command
from hf_synlm.api.score import scored_result

if TYPE_CHECKING:
    import pandas as pd


@command
def compare(
    runs: options.Perplexities,
    a: Annotated[str, Argument("The name of a model.")],
    b: Annotated[str, Argument("The name of another model. Differences are A minus B.")],
    *,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    unit: options.Unit = None,
    link: options.Link = "1",
    keep_diverged: options.KeepDiverged = None,
) -> "Result[pd.DataFrame]":
    """Test whether two models' typology scores differ.

    A typology score says how well the orders that a model finds easy match those that are common.
    For a run folder, the arguments that you leave out are the folder's own settings.

    >>> compare("results", "3gram-lc", "3gram")

    Args:
        runs: A run folder, a table or a data frame, or a list of them, as for `score`.
        a: The name of a model.
        b: The name of another model.
        grammar: The grammar that defines the orders which the runs name.
        frequencies: A CLDF folder or a table that says how common each order is, in place of the
            built-in counts.
        weighting: What counts once in those frequencies: each `language`, `genus` or `family`, or
            each value of another column.
        unit: What an order's cost is. `bits` means bits per sentence, and `paper` means
            perplexity, as in Kuribayashi et al. (2024).
        link: `log`, or a power to which the costs are raised before they are scored.
        keep_diverged: Whether runs whose training diverged are scored too.

    Returns:
        A data frame with one row for each score. It gives `a`'s score minus `b`'s. The p-value
        comes from relabelling the switches, and asks whether arbitrary preferences could differ as
        much. The interval comes from resampling language families, and shows only how far the
        difference depends on the sample of languages. So the two may disagree.
    """
    from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
    from hf_synlm.typology.tables import comparison_table

    chosen = ScoringOptions(grammar, frequencies, weighting, keep_diverged, unit)
    scoring = assess(runs, chosen, models=[a, b])
    frame = scoring.assessment.compare(a, b, str(link))
    return scored_result(scoring, str(link), frame, [comparison_table(frame, a, b)])
