"""`synlm compare`"""

from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Result, command
from hf_synlm.api.score import scored_result

if TYPE_CHECKING:
    import pandas as pd


@command
def compare(
    runs: options.Perplexities,
    a: Annotated[str, Argument("A model's name.")],
    b: Annotated[str, Argument("Another model's name.")],
    *,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    unit: options.Unit = None,
    link: options.Link = "1",
    keep_diverged: options.KeepDiverged = None,
) -> "Result[pd.DataFrame]":
    """Test whether two models' scores differ.

    >>> compare("results", "3gram-lc", "3gram")

    Args:
        runs: What `score` takes as its source. The keywords are as in `score` too.
        a: A model's name.
        b: Another model's name.

    Returns:
        A data frame with one row for each score: `a` minus `b`, and the p-value of that.
    """
    from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
    from hf_synlm.typology.tables import comparison_table

    chosen = ScoringOptions(grammar, frequencies, weighting, keep_diverged, unit)
    scoring = assess(runs, chosen, models=[a, b])
    frame = scoring.assessment.compare(a, b, str(link))
    return scored_result(scoring, str(link), frame, [comparison_table(frame, a, b)])
