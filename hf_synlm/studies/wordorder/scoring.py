"""Scoring tables of perplexities or run folders against typology, for `score` and `compare`.

A table of `runs` has a row for each trained model, with its order, its fold and its cost. A single
`run` is a whole study, read from its folders. The `votes` say how common each order is among the
world's languages.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.cells import folded
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.tables import Table
from hf_synlm.studies.comparison.learning import unlearnt_models, unlearnt_warning
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.stored_runs import checked_unit, named_switches
from hf_synlm.studies.wordorder.summary import doubts
from hf_synlm.trees.relations import read_relations
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import (
    BITS_PER_SENTENCE,
    by_replicate,
    perplexity_table,
    read_perplexities,
)
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.spread import Design, spread

Source: TypeAlias = str | Path | pd.DataFrame


@dataclass(frozen=True)
class ScoringOptions:
    """How to score. None stands for a run folder's own setting, or else for the default.

    The fields are the arguments of `hf_synlm.score` that have the same names.
    """

    grammar: str | Path | None = None
    frequencies: str | Path | None = None
    weighting: str | None = None
    keep_diverged: bool | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Scoring:
    """An input that has been scored, with the notes on it.

    Attributes:
        name: What messages call the input.
        assessment: Its scores.
        data_notes: Warnings about the input itself, such as results that are outdated.
        is_pooled: Whether some model has replicates from several tables or folders. A replicate
            is one fold of one table or folder.
        spread: A function that says how much the scores vary between replicates. It takes the
            link, which is applied to the costs: `log`, or a power.
    """

    name: str
    assessment: Assessment
    data_notes: list[str]
    is_pooled: bool
    spread: Callable[[str], pd.DataFrame]

    @property
    def unlearnt(self) -> list[str]:
        """The scored neural models that have not learnt, in that a trigram beats them."""
        models = unlearnt_models(self.assessment.runs)
        return [model for model in models if model in self.assessment.models]

    @property
    def notes(self) -> list[str]:
        """Everything that the user should be told, with the warnings first."""
        return unlearnt_warning(self.unlearnt) + self.data_notes + self.assessment.notes

    def give_notes(self, warnings_only: bool = False) -> None:
        """Show the notes, or with `warnings_only` just those that are warnings."""
        warnings = unlearnt_warning(self.unlearnt) + self.data_notes + self.assessment.warnings
        for text in self.notes:
            if text in warnings:
                note_at(self.name, None, text)
            elif not warnings_only:
                note(text)


def assess(
    source: Source | Sequence[Source], options: ScoringOptions, models: list[str] | None = None
) -> Scoring:
    """Read and score the input of `synlm score` or `synlm compare`.

    A model that cannot be scored is an error in a table. In a run folder it only gets a note,
    unless it is asked for by name or no model can be scored.

    Args:
        source: A table, a data frame or a run folder, or a list of them to pool.
        options: How to score.
        models: The models to score. By default all are.

    Returns:
        The scores, and the notes on them.
    """
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(item, Source) for item in sources):
        raise InputError(
            "give a data frame, the path of a table or of a run folder, or a list of these"
        )
    if options.unit is not None:
        options = replace(options, unit=checked_unit(options.unit))
    named = _by_name(sources)
    name = some(named, 3)
    has_folders = any(map(_is_folder, sources))
    scoring = _of_folders(name, named, options) if has_folders else _of_tables(name, named, options)
    if models:
        scoring = replace(scoring, assessment=_only(scoring.assessment, models, name))
    can_score_any = bool(scoring.assessment.profiles)  # each model that can be scored has one
    if models or not has_folders or not can_score_any:
        scoring.assessment.require_scores(name)
    return scoring


def _by_name(sources: list[Source]) -> dict[str, Source]:
    """Return the sources by what messages call them, with each path only once."""
    named: dict[str, Source] = {}
    seen: set[Path] = set()
    for place, item in enumerate(sources, 1):
        if isinstance(item, pd.DataFrame):
            label = f"data frame {place}" if len(sources) > 1 else "the data frame"
        else:
            label = str(item)
            path = Path(item).resolve()
            if path in seen:
                note_at(label, None, "this is given twice, and counts once")
                continue
            seen.add(path)
        named[label] = item
    return named


def _is_folder(source: Source) -> bool:
    return not isinstance(source, pd.DataFrame) and Path(source).is_dir()


def _of_folders(name: str, sources: dict[str, Source], options: ScoringOptions) -> Scoring:
    for label, source in sources.items():
        if not _is_folder(source):
            cause = "this is not a run folder, so it cannot be pooled with run folders"
            raise error_at(label, None, cause)
    run = _open_run([Path(folder) for folder in sources], options)
    if not run.assessment.models:
        raise error_at(name, None, "there is no fold of the word-order study with every order")
    notes = doubts(run) + run.data_notes + outdated(run)
    return Scoring(name, run.assessment, notes, run.is_pooled, run.spread)


def _of_tables(name: str, sources: dict[str, Source], options: ScoringOptions) -> Scoring:
    given = load_grammar(options.grammar).orders if options.grammar else None
    tables = {label: perplexity_table(source) for label, source in sources.items()}
    orders = given or _orders_of(list(tables.values()))
    cost = _cost_column(list(tables.values()), options.unit)
    parts: dict[str, pd.DataFrame] = {}
    for label, table in tables.items():
        part = read_perplexities(table, orders, cost)
        original = next((earlier for earlier in parts if parts[earlier].equals(part)), None)
        if original:
            note_at(label, None, f"it has the same runs as {original}, so the two count once")
        else:
            parts[label] = part
    runs = pd.concat([part.assign(run=label) for label, part in parts.items()], ignore_index=True)
    # Tables of different models share their folds, so that the models can be compared.
    is_pooled = bool((runs.groupby("model")["run"].nunique() > 1).any())
    # `by_replicate` keeps the tables' folds apart, by names such as `0 of a.csv`.
    pooled = by_replicate(runs) if is_pooled else runs.drop(columns="run")
    votes = votes_for(orders, options.frequencies, options.weighting or "language")
    assessment = Assessment(pooled, orders, votes, bool(options.keep_diverged))

    def table_spread(link: str) -> pd.DataFrame:
        replicates = set(zip(pooled["fold"], runs["fold"], runs["run"], strict=True))
        # A replicate's design says where its randomness comes from.
        designs: dict[object, Design] = {}
        for label, fold, table in replicates:
            designs[label] = {"fold": fold, "table": table if is_pooled else None}
        return spread(assessment, dict.fromkeys(assessment.models, designs), link)

    notes = assessment.identical_replicates() if is_pooled else []
    return Scoring(name, assessment, notes, is_pooled, table_spread)


def _cost_column(tables: list[Table], unit: str | None) -> str:
    """Return the column to score, for the `unit` bits or paper. The paper's unit is perplexity.

    Without a `unit`, it is bits per sentence if all the tables have that.
    """
    if unit is None:
        unit = "bits" if all(BITS_PER_SENTENCE in table.names for table in tables) else "paper"
    return BITS_PER_SENTENCE if unit == "bits" else "perplexity"


def _orders_of(tables: list[Table]) -> Orders:
    """Return the orders of tables whose grammar the user did not name.

    A run folder's own table has that run's orders. Other tables have a treebank's orders if most
    of their names are of that form, and else those of the default grammar.
    """
    paths = [Path(table.path) for table in tables]
    beside = [path.parent for path in paths if path.name == "perplexities.csv"]
    folders = [folder for folder in beside if (folder / "run.json").exists()]
    if folders:
        run = WordOrderRun(*map(RunFolder, folders))
        for text in outdated(run):
            note(text)
        return run.orders
    treebank_orders = read_relations().orders  # from the built-in table of dependency relations
    # `folded` evens out case and spacing, and `values` has the names of the orders as its keys.
    names = [folded(order).upper() for order in tables[0].columns["order"]]
    fitting = sum(name in treebank_orders.values_by_name for name in names)
    return treebank_orders if 2 * fitting > len(names) else load_grammar().orders


def outdated(run: WordOrderRun) -> list[str]:
    """Return a warning for each group of results in a `run` that older code computed."""
    # This is slow to import, and scoring a table does not need it.
    from hf_synlm.studies.comparison.study import ComparisonStudy

    notes = []
    for name, stored in run.stored.items():
        prefix = f"{name}: " if run.is_pooled else ""
        notes += [prefix + text for text in ComparisonStudy.outdated(stored.folder)]
    return notes


def _only(assessment: Assessment, models: list[str], name: str) -> Assessment:
    for model in models:
        if model not in assessment.models:
            cause = f"there is no model {model!r}; there are {some(assessment.models, 30)}"
            raise error_at(name, None, cause)
    return assessment.only(models)


def _open_run(folders: list[Path], options: ScoringOptions) -> WordOrderRun:
    """Open run folders, to be scored by the given options.

    Another grammar may link the run's switches to other features of a database. It must have the
    same switches with the same values.
    """
    grammar, frequencies, weighting = options.grammar, options.frequencies, options.weighting
    run = WordOrderRun(*map(RunFolder.existing, folders))
    orders = load_grammar(grammar).orders if grammar else run.orders
    if named_switches(orders) != named_switches(run.orders):
        raise error_at(
            grammar,
            None,
            f"its switches ({_switch_names(orders)}) or their values are not those of "
            f"{folders[0]} ({_switch_names(run.orders)}); leave out --grammar",
        )
    votes = None  # this keeps the run's own
    # The `named` switches make up an order's name. A switch's `database` links its values to the
    # features of a typological database.
    features = [switch.database for switch in orders.named]
    if frequencies or weighting or features != [switch.database for switch in run.orders.named]:
        stored = run.description["config"].get("frequencies")
        votes = votes_for(orders, frequencies or stored, weighting or run.votes.weighting)
    elif grammar:
        note(f"--grammar has no effect: {grammar} has the switches that {folders[0]} was run with")
    run.choose(orders, votes, options.keep_diverged, options.unit)
    return run


def _switch_names(orders: Orders) -> str:
    return some((switch.name for switch in orders.named), 16) or "none"
