"""A run folder of the word-order study as the table that `synlm contrast` takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.io.tables import column_name
from hf_synlm.studies.comparison.learning import unlearnt_models, unlearnt_warning
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.scoring import outdated
from hf_synlm.studies.wordorder.summary import doubts

# The column that counts the values of the Comp switch that a row's cost is averaged over.
_COMPS = "number of comps"


class RunTable(NamedTuple):
    """The rows of a run's orders.csv, with what a contrast needs to know of them.

    Attributes:
        frame: A row for each model, fold and order.
        value: The column that a contrast compares by default: bits per sentence if the run has
            them, and else bits per word.
        matched: The columns in which the compared rows must agree.
    """

    frame: pd.DataFrame
    value: str
    matched: tuple[str, ...]


def run_table(path: Path, factors: Sequence[str]) -> RunTable:
    """Read a run folder as a table for a contrast.

    Args:
        path: A run folder of the word-order study.
        factors: The columns whose levels are compared.

    Returns:
        The table, and what the contrast must hold equal.

    Raises:
        InputError: If the folder is of another study, or has no order's results.
    """
    folder = RunFolder.existing(path)
    require_not_output(path / "orders.csv")
    study = folder.description["study"]
    if study != "wordorder":
        raise error_at(path, None, f"this is a run of the {study} study; name one of its CSV files")
    run = WordOrderRun(folder)
    # Warn of doubtful costs, of results that older code computed, and of models that did not learn.
    for text in [
        *doubts(run),
        *outdated(run),
        *unlearnt_warning(unlearnt_models(run.perplexities)),
    ]:
        note(text)
    frame = run.by_order
    if frame.empty:
        raise error_at(path, None, "this run has no results for any order")

    # Two orders may differ in every switch. Values of a switch are compared with all else equal.
    compared = set(map(column_name, factors))  # names match whatever their case and spacing
    matched = []
    if "order" not in compared:
        matched = [name for name in run.switch_columns if column_name(name) not in compared]
    # A mean over both values of Comp cannot be compared with the cost of just one. The column
    # `comps` lists the values that a row's mean is over, with spaces between them.
    frame = frame.assign(**{_COMPS: frame["comps"].str.split().str.len()})
    if frame[_COMPS].nunique() > 1:
        matched.append(_COMPS)
    else:
        frame = frame.drop(columns=_COMPS)
    # Under `--comp follows`, a switch drags Comp along with it.
    if frame.groupby(["model", *matched])["comps"].nunique().max() > 1:
        note(
            "the compared orders can also differ in Comp, and the difference then includes that "
            "effect. To leave it out, run the study with --comp both"
        )
    return RunTable(frame, run.stored_bits, tuple(matched))
