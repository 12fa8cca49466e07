"""Reading run folders of the word-order study, and checking whether several are replicates of one experiment."""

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
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, RUN_COLUMNS
from hf_synlm.typology.spread import Design
from hf_synlm.typology.votes import Votes

ORACLE = "oracle"
_COLUMN_TYPES = {
    **dict.fromkeys([*RUN_COLUMNS, "owner"], object),
    **dict.fromkeys(["stage", "perplexity", "bits_per_word", BITS_PER_SENTENCE], float),
}
_SEEDS = ("seed", "lexicon_seed", "training_seed")
# These add to a model's results, and change no perplexity.
_ADDITIONS = ("pairs", "curve", "words")


class StoredRun:
    """What one run folder holds, as data frames in a fixed order.

    `results` has a row for each model, fold, language and stage of training. Its column `owner` is the model that the
    user named: `rnng-td` for `rnng-td-joint`. `measures` has a row for each measure, fold and language.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description
        if (study := self.description["study"]) != "wordorder":
            raise error_at(
                folder.path,
                None,
                f"this is a run of the {study} study, and not of the word-order study",
            )
        self.orders = Orders(tuple(Switch(**switch) for switch in self.description["switches"]))
        typology = folder.path / "typology.json"
        self.votes = validated(
            Votes, parse_json(typology, None, read_text(typology), "weighting"), typology
        )
        self.settings: dict[str, Any] = self.description["settings"]
        self.keep_diverged: bool = self.description["config"]["keep_diverged"]
        self.unit: str = self.description["config"]["unit"]
        places = {name: place for place, name in enumerate(self.orders.names)}
        entries = sorted(
            folder.results.items(),
            key=lambda item: (item[0][1], places.get(item[0][2], -1), item[0][3]),
        )
        self.results = self._results(
            [(key, lines) for key, lines in entries if key[0] != CORPUS_MEASURES]
        )
        self.learning = Learning(folder)
        self.results = self.learning.added_to(self.results)
        self.measures = _measures(
            [(key, values) for key, values in entries if key[0] == CORPUS_MEASURES]
        )

    def _results(self, entries: list[tuple[Key, list[dict[str, Any]]]]) -> pd.DataFrame:
        """A `-marginal` model stands beside the plain one, and a `-joint` result that both stored counts once."""
        rows: dict[Key, dict[str, Any]] = {}
        for (owner, fold, order, comp), lines in entries:
            for line in lines:
                key = (line["row"], fold, order, comp, line["stage"])
                row = {
                    "model": line["row"],
                    "owner": owner,
                    "fold": fold,
                    "order": order,
                    "comp": comp,
                } | line
                rows[key] = (
                    row | rows.get(key, {}) if owner.endswith(MARGINAL) else rows.get(key, {}) | row
                )
        models = list(
            dict.fromkeys(
                name.removesuffix(MARGINAL) for name in self.description["model_settings"]
            )
        )
        places = {model: place for place, model in enumerate(models)}

        def place(row: dict[str, Any]) -> tuple[Any, ...]:
            return (
                places[row["owner"].removesuffix(MARGINAL)],
                row["model"].endswith(JOINT),
                row["model"],
                row["stage"],
            )

        if not rows:
            return pd.DataFrame(columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
        return with_whole_columns(pd.DataFrame(sorted(rows.values(), key=place)))

    def model_settings(self) -> dict[str, dict[str, Any]]:
        """The settings of each model in `results`."""
        owners = self.results[["model", "owner"]].drop_duplicates("model").itertuples(index=False)
        return {model: self.description["model_settings"].get(owner, {}) for model, owner in owners}


def with_whole_columns(results: pd.DataFrame) -> pd.DataFrame:
    """Return the results without their bits a sentence, unless every row has them.

    Results that were stored without them are of languages of one length. Bits a word then rank
    a fold's orders in just the same way.
    """
    if BITS_PER_SENTENCE not in results:
        return results
    is_lacking = results[BITS_PER_SENTENCE].isna() & results["bits_per_word"].notna()
    return results.drop(columns=BITS_PER_SENTENCE) if is_lacking.any() else results


def checked_unit(typed: str) -> str:
    """Return `bits` or `paper`, from any letter case.

    Raises:
        InputError: For any other unit.
    """
    unit = typed.strip().lower()
    if unit not in ("bits", "paper"):
        raise InputError(f"the unit is bits or paper, not {typed!r}")
    return unit


def _measures(entries: list[tuple[Key, dict[str, float]]]) -> pd.DataFrame:
    rows = [(name, *key[1:], value) for key, values in entries for name, value in values.items()]
    places = {name: place for place, name in enumerate(dict.fromkeys(row[0] for row in rows))}
    rows.sort(key=lambda row: places[row[0]])
    return pd.DataFrame(rows, columns=["measure", *RUN_COLUMNS[1:], "value"]).astype(
        {"value": float}
    )


def named_runs(runs: Sequence[StoredRun]) -> dict[str, StoredRun]:
    """Runs that can be pooled, each named by the shortest end of its path that tells it from the others."""
    by_path: dict[tuple[str, ...], StoredRun] = {}
    for run in runs:
        if by_path.setdefault(run.folder.path.resolve().parts, run) is not run:
            note_at(run.folder.path, None, "this folder is given twice, and counts once")
        if cause := _mismatch(runs[0], run):
            raise error_at(run.folder.path, None, f"{cause}, so the two cannot be pooled")
    length = 1
    while len({parts[-length:] for parts in by_path}) < len(by_path):
        length += 1
    return {"/".join(parts[-length:]): run for parts, run in by_path.items()}


def _mismatch(first: StoredRun, other: StoredRun) -> str | None:
    """Why two runs cannot be pooled, or None. Grammars may differ, but two real texts have no common scale."""
    if named_switches(other.orders) != named_switches(first.orders):
        return f"its switches are not those of {first.folder.path}"
    sources = first.description["source"], other.description["source"]
    is_real = any(source.get("kind") != "grammar" for source in sources)
    if is_real and first.settings["grammar_digest"] != other.settings["grammar_digest"]:
        return f"its text ({sources[1].get('name')}) is not that of {first.folder.path} ({sources[0].get('name')})"
    if first.folder.corpus_version != other.folder.corpus_version:
        return f"it and {first.folder.path} are from before and after a correction of their corpora"
    return None


def named_switches(orders: Orders) -> list[tuple[str, tuple[str, ...]]]:
    """The switches and values that make up an order's name."""
    return [(switch.name, switch.values) for switch in orders.named]


def pooled_description(runs: Mapping[str, StoredRun]) -> dict[str, Any]:
    """The first run's run.json, with every run's models, and under `runs` each one's commands."""
    first, *others = (run.description for run in runs.values())
    if not others:
        return first
    models = {
        name: settings
        for each in (first, *others)
        for name, settings in each["model_settings"].items()
    }
    commands = {name: run.description["commands"] for name, run in runs.items()}
    return first | {"model_settings": models, "runs": commands}


def replicate_designs(runs: Mapping[str, StoredRun]) -> dict[str, dict[object, Design]]:
    """For each model and replicate: its fold, its seeds and its other settings, which are the sources of spread."""
    found: dict[str, dict[object, Design]] = defaultdict(dict)
    unlike = {
        frozenset(pair) for pair in combinations(runs, 2) if _changed(runs[pair[0]], runs[pair[1]])
    }
    for name, run in runs.items():
        lexicon, training = run.settings.get("lexicon_seed"), run.settings.get("training_seed")
        first_alike = next(other for other in runs if frozenset((name, other)) not in unlike)
        for model in run.results["model"].unique():
            for fold in run.results.loc[run.results["model"] == model, "fold"].unique():
                found[model][f"{fold} of {name}" if len(runs) > 1 else fold] = {
                    "fold": (run.settings.get("seed"), fold),
                    "lexicon seed": fold + 1 if lexicon == "fold" else lexicon,
                    "training seed": training,
                    "other settings": first_alike,
                }
    return found


def setting_differences(runs: Mapping[str, StoredRun]) -> Iterator[str]:
    """Notes on pooled runs that are not replicates of one experiment."""
    (first_name, first), *others = runs.items()
    for name, run in others:
        if changed := _changed(first, run):
            yield f"{name} is pooled with {first_name}, but they differ in more than seeds: {some(changed)}."


def scoring_differences(runs: Mapping[str, StoredRun]) -> Iterator[tuple[str, str]]:
    """The settings of scoring in which a run differs from the first, each with a note."""
    (first_name, first), *others = runs.items()
    for name, run in others:
        if run.votes.model_dump(exclude={"credit"}) != first.votes.model_dump(exclude={"credit"}):
            yield (
                "votes",
                f"{name} has other frequencies or another weighting; those of {first_name} are used.",
            )
        if run.unit != first.unit:
            yield "unit", f"The unit is {first.unit}, as in {first_name} and unlike in {name}."
        if run.keep_diverged != first.keep_diverged:
            fate = "kept" if first.keep_diverged else "left out"
            yield (
                "keep_diverged",
                f"Diverged runs are {fate}, as in {first_name} and unlike in {name}.",
            )


def _changed(one: StoredRun, other: StoredRun) -> list[str]:
    """The settings, other than seeds, in which two runs differ."""
    same_words = one.settings.get("lexicon_seed") == other.settings.get("lexicon_seed")
    ignored = (*_SEEDS, *_ADDITIONS, *(() if same_words else ("grammar_digest",)))

    def keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
        differing = (
            key
            for key in {**first, **second}
            if (first.get(key) or None) != (second.get(key) or None)
        )
        return [key for key in differing if key not in ignored]

    models, others = one.description["model_settings"], other.description["model_settings"]
    changed = [
        f"{model}'s {key}"
        for model in models
        if model in others
        for key in keys(models[model], others[model])
    ]
    versions, later = one.folder.versions(), other.folder.versions()
    changed += [
        f"the version of {model}'s code"
        for model, version in versions.items()
        if later.get(model, version) != version
    ]
    return keys(one.settings, other.settings) + changed
