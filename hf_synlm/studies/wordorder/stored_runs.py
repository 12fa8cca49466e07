"""Reading run folders of the word-order study, and checking whether several can be pooled.

To pool folders is to score them as one study. Each fold of each folder is then one replicate.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io.documents import parse_json, validated
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.models.registry import CORPUS_MEASURES, JOINT, MARGINAL
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, CORPUS_COLUMNS, RUN_COLUMNS
from hf_synlm.typology.spread import Design
from hf_synlm.typology.votes import Votes

ORACLE = "oracle"
# The columns that `StoredRun.results` has even if it has no rows.
_EMPTY_COLUMNS = {
    **dict.fromkeys([*RUN_COLUMNS, "owner"], object),
    **dict.fromkeys(["stage", "perplexity", "bits_per_word", BITS_PER_SENTENCE], float),
}
_SEEDS = ("seed", "lexicon_seed", "training_seed")
# These settings add minimal pairs, earlier stages or each word's surprisal to a model's results,
# and change no perplexity.
_ADDITIONS = ("pairs", "curve", "words")


class StoredRun:
    """What one run folder holds, as data frames in a fixed order.

    Args:
        folder: A run folder of the word-order study.

    Attributes:
        description: The folder's run.json.
        results: A row for each model, fold, language and stage of training. Its column `owner`
            is the model that the user named, which is `rnng-td` for the row `rnng-td-joint`.
            It may have a column `learnt`, which comes from `learning`.
        measures: A row for each measure, fold and language.
        orders: The word orders and their switches.
        votes: How common each order is, from the folder's typology.json.
        settings: The fixed settings, which decide all results.
        keep_diverged: Whether models whose training diverged are scored all the same.
        unit: What the orders' costs are compared in: `bits`, or `paper` for perplexity.
        learning: Which of the neural models have learnt their languages.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.description = folder.description
        study = self.description["study"]
        if study != "wordorder":
            cause = f"this is a run of the {study} study, and not of the word-order study"
            raise error_at(folder.path, None, cause)
        self.orders = Orders(tuple(Switch(**switch) for switch in self.description["switches"]))
        typology = folder.path / "typology.json"
        stored_votes = parse_json(typology, None, read_text(typology), required="weighting")
        self.votes = validated(Votes, stored_votes, typology)
        self.settings: dict[str, Any] = self.description["settings"]
        self.keep_diverged: bool = self.description["config"]["keep_diverged"]
        self.unit: str = self.description["config"]["unit"]

        of_models: dict[Key, Any] = {}
        of_corpora: dict[Key, Any] = {}
        for key in self._sorted_keys():
            model, *_ = key
            target = of_corpora if model == CORPUS_MEASURES else of_models
            target[key] = folder.results[key]
        self.learning = Learning(folder)
        self.results = self.learning.added_to(self._results(of_models))
        self.measures = _measures(of_corpora)

    def _sorted_keys(self) -> list[Key]:
        """Return the results' keys by fold, order and variant (`comp`).

        An order that no switches name, such as a treebank's own `attested`, comes first.
        """
        places = {name: place for place, name in enumerate(self.orders.names)}

        def corpus_place(key: Key) -> tuple[int, int, str]:
            _, fold, order, comp = key
            return fold, places.get(order, -1), comp

        return sorted(self.folder.results, key=corpus_place)

    def _results(self, entries: dict[Key, list[dict[str, Any]]]) -> pd.DataFrame:
        """Return a row for each stored line, with a `-marginal` model next to its plain one.

        A line is one way of scoring a trained model, at one stage. Its `row` is its name in tables.
        A parser's `-marginal` cost sums over a sentence's trees, and `-joint` uses the gold tree.
        """
        rows: dict[Key, dict[str, Any]] = {}
        for (owner, fold, order, comp), lines in entries.items():
            source = {"owner": owner, "fold": fold, "order": order, "comp": comp}
            for line in lines:
                key = (line["row"], fold, order, comp, line["stage"])
                row = {"model": line["row"]} | source | line
                # A parser and its `-marginal` model store the same `-joint` row. The copy of the
                # plain parser wins.
                earlier = rows.get(key, {})
                rows[key] = row | earlier if owner.endswith(MARGINAL) else earlier | row
        if not rows:
            return pd.DataFrame(columns=list(_EMPTY_COLUMNS)).astype(_EMPTY_COLUMNS)
        plain_names = [name.removesuffix(MARGINAL) for name in self.description["model_settings"]]
        places = {model: place for place, model in enumerate(dict.fromkeys(plain_names))}

        def model_place(row: dict[str, Any]) -> tuple[Any, ...]:
            owner = row["owner"].removesuffix(MARGINAL)
            return places[owner], row["model"].endswith(JOINT), row["model"], row["stage"]

        return with_whole_columns(pd.DataFrame(sorted(rows.values(), key=model_place)))

    def model_settings(self) -> dict[str, dict[str, Any]]:
        """Return the settings of each model in `results`."""
        owners = self.results[["model", "owner"]].drop_duplicates("model").itertuples(index=False)
        return {model: self.description["model_settings"].get(owner, {}) for model, owner in owners}


def with_whole_columns(results: pd.DataFrame) -> pd.DataFrame:
    """Return the results without their bits per sentence, unless every row has them.

    Where results were stored without them, a fold has equally many words in every order. Bits per
    word then rank its orders in just the same way.
    """
    if BITS_PER_SENTENCE not in results:
        return results
    is_lacking = results[BITS_PER_SENTENCE].isna() & results["bits_per_word"].notna()
    return results.drop(columns=BITS_PER_SENTENCE) if is_lacking.any() else results


def checked_unit(typed: str) -> str:
    """Return the `typed` unit as `bits` or `paper`, from any letter case.

    Raises:
        InputError: For any other unit.
    """
    unit = typed.strip().lower()
    if unit not in ("bits", "paper"):
        raise InputError(f"the unit is bits or paper, not {typed!r}")
    return unit


def _measures(entries: dict[Key, dict[str, float]]) -> pd.DataFrame:
    by_measure = defaultdict(list)
    for (_, fold, order, comp), values in entries.items():
        for name, value in values.items():
            by_measure[name].append((name, fold, order, comp, value))
    rows = [row for of_measure in by_measure.values() for row in of_measure]
    frame = pd.DataFrame(rows, columns=["measure", *CORPUS_COLUMNS, "value"])
    return frame.astype({"value": float})


def named_runs(runs: Sequence[StoredRun]) -> dict[str, StoredRun]:
    """Check that some `runs` can be pooled, and name each.

    Returns:
        The runs, each by the shortest end of its path that tells it from the others.
    """
    by_path: dict[tuple[str, ...], StoredRun] = {}
    for run in runs:
        if by_path.setdefault(run.folder.path.resolve().parts, run) is not run:
            note_at(run.folder.path, None, "this folder is given twice, and counts once")
        cause = _mismatch(runs[0], run)
        if cause:
            raise error_at(run.folder.path, None, f"{cause}, so the two cannot be pooled")
    length = 1
    while len({parts[-length:] for parts in by_path}) < len(by_path):
        length += 1
    return {"/".join(parts[-length:]): run for parts, run in by_path.items()}


def _mismatch(first: StoredRun, other: StoredRun) -> str | None:
    """Return why two runs cannot be pooled, or None if they can."""
    path = first.folder.path
    if named_switches(other.orders) != named_switches(first.orders):
        return f"its switches are not those of {path}"
    # Grammars may differ, but two real texts have no common scale. Despite its name,
    # `grammar_digest` is the digest of any source, so it tells texts apart too.
    first_source, source = first.description["source"], other.description["source"]
    is_real = first_source.get("kind") != "grammar" or source.get("kind") != "grammar"
    if is_real and first.settings["grammar_digest"] != other.settings["grammar_digest"]:
        return f"its text ({source.get('name')}) is not that of {path} ({first_source.get('name')})"
    if first.folder.corpus_version != other.folder.corpus_version:
        return f"it and {path} are from before and after a correction of their corpora"
    return None


def named_switches(orders: Orders) -> list[tuple[str, tuple[str, ...]]]:
    """Return the switches that make up the names of these `orders`, each with its values."""
    return [(switch.name, switch.values) for switch in orders.named]


def pooled_description(runs: Mapping[str, StoredRun]) -> dict[str, Any]:
    """Return the first run's run.json, with the models and the commands of all `runs`."""
    first, *others = (run.description for run in runs.values())
    if not others:
        return first
    models: dict[str, Any] = {}
    for description in (first, *others):
        models |= description["model_settings"]
    commands = {name: run.description["commands"] for name, run in runs.items()}
    return first | {"model_settings": models, "runs": commands}


def replicate_designs(runs: Mapping[str, StoredRun]) -> dict[str, dict[object, Design]]:
    """Return what can make the replicates of some `runs` differ.

    Returns:
        For each model and replicate, a `Design`: its fold, the seeds of its pseudo-words (the
        lexicon) and of its training, and its other settings. The fold comes with the seed of its
        sentences. The other settings are given as the name of the first run that has them.
    """
    found: dict[str, dict[object, Design]] = defaultdict(dict)
    pairs = combinations(runs, 2)
    unlike = {frozenset((one, other)) for one, other in pairs if _changed(runs[one], runs[other])}
    for name, run in runs.items():
        lexicon, training = run.settings.get("lexicon_seed"), run.settings.get("training_seed")
        first_alike = next(other for other in runs if frozenset((name, other)) not in unlike)
        for model in run.results["model"].unique():
            for fold in run.results.loc[run.results["model"] == model, "fold"].unique():
                replicate = f"{fold} of {name}" if len(runs) > 1 else fold
                found[model][replicate] = {
                    "fold": (run.settings.get("seed"), fold),
                    # The value "fold" gives the folds 0, 1, ... the seeds 1, 2, ...
                    "lexicon seed": fold + 1 if lexicon == "fold" else lexicon,
                    "training seed": training,
                    "other settings": first_alike,
                }
    return found


def setting_differences(runs: Mapping[str, StoredRun]) -> Iterator[str]:
    """Yield a note for each of the pooled `runs` that is not a true replicate of the first."""
    (first_name, first), *others = runs.items()
    for name, run in others:
        changed = _changed(first, run)
        if changed:
            yield (
                f"{name} is pooled with {first_name}, but they differ in more than seeds: "
                f"{some(changed)}."
            )


def scoring_differences(runs: Mapping[str, StoredRun]) -> Iterator[tuple[str, str]]:
    """Find where some `runs` differ from the first in how they are scored against typology.

    Yields:
        The name of the attribute of `StoredRun` that differs, and a note for the user.
    """
    (first_name, first), *others = runs.items()
    for name, run in others:
        which = f"as in {first_name} and unlike in {name}"
        if run.votes.model_dump(exclude={"credit"}) != first.votes.model_dump(exclude={"credit"}):
            difference = f"{name} has other frequencies or another weighting"
            yield "votes", f"{difference}; those of {first_name} are used."
        if run.unit != first.unit:
            yield "unit", f"The unit is {first.unit}, {which}."
        if run.keep_diverged != first.keep_diverged:
            fate = "kept" if first.keep_diverged else "left out"
            yield "keep_diverged", f"Diverged runs are {fate}, {which}."


def _changed(one: StoredRun, other: StoredRun) -> list[str]:
    """Return the settings, other than seeds, in which two runs differ."""
    # `grammar_digest` always counts: it is taken before a lexicon seed redraws the words.
    ignored = {*_SEEDS, *_ADDITIONS}

    def differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
        keys = [key for key in {**first, **second} if key not in ignored]
        # A setting that is missing is the same as one that is off or empty.
        return [key for key in keys if (first.get(key) or None) != (second.get(key) or None)]

    changed = differing(one.settings, other.settings)
    other_models = other.description["model_settings"]
    for model, settings in one.description["model_settings"].items():
        if model in other_models:
            changed += [f"{model}'s {key}" for key in differing(settings, other_models[model])]
    other_versions = other.folder.versions()
    for model, version in one.folder.versions().items():
        if other_versions.get(model, version) != version:
            changed.append(f"the version of {model}'s code")
    return changed
