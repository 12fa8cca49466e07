"""Scoring a table of perplexities, or a run folder, against typology."""

from pathlib import Path

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.inputs.errors import error_at, some
from hf_synlm.runs.store import RunFolder
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import read_perplexities
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.votes import Weighting


def assess(
    path: str,
    grammar: str | None,
    frequencies: str | None,
    weighting: Weighting | None,
    exclude_diverged: bool | None,
    models: list[str] | None = None,
) -> Assessment:
    """A table of perplexities or a run folder, whose own settings hold where none is given.

    A model that cannot be scored is an error in a table, and a note in a folder, as it was when the study ran.
    """
    if Path(path).is_dir():
        folder = RunFolder.existing(Path(path))
        run = WordOrderRun(folder) if folder.description["study"] == "wordorder" else None
        if run is None or not run.assessment.models:
            raise error_at(path, None, "this folder has no fold of the word-order study with every order")
        config, orders, runs = run.description["config"], run.orders, run.whole_folds(run.perplexities)
        votes = run.votes
        if frequencies or weighting:
            votes = votes_for(orders, frequencies or config["frequencies"], weighting or votes.weighting)
        exclude_diverged = exclude_diverged or config["exclude_diverged"]
    else:
        orders = load_grammar(grammar or "wordorder").orders
        runs, votes = read_perplexities(path, orders), votes_for(orders, frequencies, weighting or "language")
    if unknown := [model for model in models or () if model not in set(runs["model"])]:
        raise error_at(path, None, f"there is no model {unknown[0]!r}; there are {some(runs['model'].unique(), 30)}")
    assessment = Assessment(runs[runs["model"].isin(models)] if models else runs, orders, votes, bool(exclude_diverged))
    if models or not (Path(path).is_dir() and assessment.profiles):
        assessment.require_scores(path)
    return assessment
