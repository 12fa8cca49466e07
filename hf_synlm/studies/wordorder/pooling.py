"""Pooling run folders: their names, what differs between their replicates, and what should not."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.studies.wordorder.journal import Journal
from hf_synlm.typology.spread import Design

Journals = Mapping[str, Journal]
_SEEDS = ("seed", "lexicon_seed", "training_seed")
# These add rows to a model's result, and change no perplexity.
_ADDITIONS = ("pairs", "curve", "words")


def named(journals: Sequence[Journal]) -> dict[str, Journal]:
    """By the shortest ends of their paths that differ."""
    by_path: dict[tuple[str, ...], Journal] = {}
    for journal in journals:
        if by_path.setdefault(journal.folder.path.resolve().parts, journal) is not journal:
            note_at(journal.folder.path, None, "this folder is given twice, and counts once")
        if cause := _mismatch(journals[0], journal):
            raise error_at(journal.folder.path, None, f"{cause}, so the two cannot be pooled")
    length = 1
    while len({parts[-length:] for parts in by_path}) < len(by_path):
        length += 1
    return {"/".join(parts[-length:]): journal for parts, journal in by_path.items()}


def _mismatch(first: Journal, other: Journal) -> str | None:
    """Grammars may differ, as in their words. The perplexities of two real texts have no common scale."""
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
    """What an order's name means."""
    return [(switch.name, switch.values) for switch in orders.named]


def description(journals: Journals) -> dict[str, Any]:
    """The first run's, with every run's models, and under `runs` each one's commands."""
    first, *others = (journal.description for journal in journals.values())
    if not others:
        return first
    models = {name: settings for own in (first, *others) for name, settings in own["model_settings"].items()}
    commands = {name: journal.description["commands"] for name, journal in journals.items()}
    return first | {"model_settings": models, "runs": commands}


def is_trained(model_settings: Mapping[str, Any]) -> bool:
    return "epochs" in model_settings


def designs(journals: Journals) -> dict[str, dict[object, Design]]:
    """By row and replicate, its level of each source of spread."""
    found: dict[str, dict[object, Design]] = defaultdict(dict)
    unlike = {frozenset(pair) for pair in combinations(journals, 2) if _changed(*map(journals.__getitem__, pair))}
    for name, journal in journals.items():
        lexicon, training = journal.settings.get("lexicon_seed"), journal.settings.get("training_seed")
        first_alike = next(other for other in journals if frozenset((name, other)) not in unlike)
        for model in journal.rows["model"].unique():
            for fold in journal.rows.loc[journal.rows["model"] == model, "fold"].unique():
                found[model][f"{fold} of {name}" if len(journals) > 1 else fold] = {
                    "fold": (journal.settings.get("seed"), fold),
                    "lexicon seed": fold + 1 if lexicon == "fold" else lexicon,
                    "training seed": training,
                    "other settings": first_alike,
                }
    return found


def differences(journals: Journals) -> Iterator[str]:
    """Notes on pooled runs that are not replicates of one experiment."""
    (first_name, first), *others = journals.items()
    for name, journal in others:
        if changed := _changed(first, journal):
            yield f"{name} is pooled with {first_name}, but they differ in more than seeds: {some(changed)}."


def scoring_differences(journals: Journals) -> Iterator[tuple[str, str]]:
    """The settings of scoring in which a run differs from the first, each with a note."""
    (first_name, first), *others = journals.items()
    for name, journal in others:
        if journal.votes.model_dump(exclude={"credit"}) != first.votes.model_dump(exclude={"credit"}):
            yield "votes", f"{name} has other frequencies or another weighting; those of {first_name} are used."
        if journal.keep_diverged != first.keep_diverged:
            fate = "kept" if first.keep_diverged else "left out"
            yield "keep_diverged", f"Diverged runs are {fate}, as in {first_name} and unlike in {name}."


def _changed(one: Journal, other: Journal) -> list[str]:
    same_words = one.settings.get("lexicon_seed") == other.settings.get("lexicon_seed")
    ignored = (*_SEEDS, *_ADDITIONS, *(() if same_words else ("grammar_digest",)))

    def keys(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
        differing = (key for key in {**first, **second} if (first.get(key) or None) != (second.get(key) or None))
        return [key for key in differing if key not in ignored]

    models, others = one.description["model_settings"], other.description["model_settings"]
    own = [f"{model}'s {key}" for model in models if model in others for key in keys(models[model], others[model])]
    versions, later = one.folder.versions(), other.folder.versions()
    own += [
        f"the version of {model}'s code" for model, version in versions.items() if later.get(model, version) != version
    ]
    return keys(one.settings, other.settings) + own
