"""The corpus that the flags of `train` name: one of our datasets, any other dataset, or files.

A model may read more than the words. Parser actions build a sentence's tree. A memory token comes
after word `mem` and after every further `mem` - 1 words. It names the subtrees that are finished so
far, as in `[NP,V]`.

An export is data that `synlm export` wrote. The card is the trained model's README, which has a row
for each setting of its data.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from hf_synlm.data.hub.export import ExportFacts, facts_of_export
from hf_synlm.data.hub.options import TokenOptions, WithholdOptions
from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.sources.base import Split
from hf_synlm.data.sources.splits import FEWEST_WORDS, rows_to_train_on
from hf_synlm.data.sources.tables import SplitData, read_split, split_of_columns
from hf_synlm.data.withholding import Construction
from hf_synlm.io.documents import field_name, validated
from hf_synlm.io.errors import InputError, error_at, loading
from hf_synlm.io.notes import note_at
from hf_synlm.io.output_folder import file_digest
from hf_synlm.registration import DATASETS
from hf_synlm.training.checkpoints import Provenance
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.trees.actions import ACTION_PATTERN
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import NO_MEMORY, Memories, memories, parse_memory_texts
from hf_synlm.trees.treebank import looks_tagged

_SPLITS: tuple[Split, ...] = ("train", "validation")
_FLAG = "--dataset_options"
# The name of the model card's row that says which sentences were held out.
HELD_OUT = "held out for validation"
# The share of validation sentences that are also training sentences may exceed chance by this much,
# besides sampling error.
_OVERLAP_MARGIN = 0.1


@dataclass(frozen=True)
class TrainingCorpus:
    """The data of one run.

    Attributes:
        splits: The train and validation splits, as they were read.
        trees: Their trees without part-of-speech tags, as models see them.
        provenance: The facts for the model's card.
        tokens: The actions or memory tokens that are asked for.
        preparation: What the data's source says of how its words were prepared.
        tags_differ: Whether just one of the splits seems to have part-of-speech tags.
    """

    splits: dict[str, SplitData]
    trees: dict[str, Forest]
    provenance: Provenance
    tokens: TokenOptions
    preparation: Preparation
    tags_differ: bool = False

    @property
    def name(self) -> str:
        """The data's name, for messages."""
        return str(self.provenance.source["name"])

    @property
    def has_trees(self) -> bool:
        """Whether every split has trees, and not only text."""
        return all(split.has_trees for split in self.splits.values())

    def require_trees(self) -> None:
        """Refuse plain text, or trees of two forms, for a model that learns from trees."""
        if not self.has_trees:
            cause = f"this model learns from trees, but {self.name} has plain text"
            raise InputError(f"{cause}; give it bracketed trees")
        if self.tags_differ:
            raise InputError(
                f"{self.name}: only one of the training and validation files seems to have "
                "part-of-speech tags; give both the same form, or say which they have with --tags "
                "or --no_tags"
            )

    def with_memories(self, split: str, mem: int) -> tuple[Forest, Memories]:
        """Return the sentences of a `split`, and the memory tokens that `mem` puts among them.

        Tokens that the data stores are preferred, since an export's trees have lost the tags that
        the tokens name.
        """
        data = self.splits[split]
        if data.with_memory_tokens is None:
            self.require_trees()
            return data.trees, memories(data.trees, mem)
        plain, found = parse_memory_texts(data.with_memory_tokens)
        # Check that the stored tokens stand where `mem` would put them. `found.after` has the token
        # that follows each word, and `places` has each word's place in its sentence, from 0.
        lengths = plain.sentences.lengths
        places = np.arange(len(found.after)) - np.repeat(plain.sentences.offsets[:-1], lengths)
        # No token follows a sentence's first word or its last.
        is_inner = (places > 0) & (places < np.repeat(lengths - 1, lengths))
        has_token = found.after != NO_MEMORY
        if not np.array_equal(has_token, is_inner & (places % (mem - 1) == 0)):
            first = places[has_token][:1] + 1
            where = f"the first follows word {first[0]}" if len(first) else "none follows a word"
            cause = f"the memory tokens in {self.name} are not those of mem={mem}"
            raise InputError(f"{cause}: {where}")
        return plain, found

    def note_unread_tokens(self) -> None:
        """Warn if the data has actions or memory tokens, for a model that reads words alone."""
        data = next(iter(self.splits.values()))
        for column, option in (("memory", "mem=M"), ("actions", "actions=td, lc or bu")):
            if column in data.columns:
                cure = f"to train on it give {_FLAG} {option}"
                note_at(self.name, None, f"the column {column} was not read; {cure}")
        words = data.trees.words
        bracketed = (word for word in words if word.startswith("[") and word.endswith("]"))
        looks_like_memory = any("," in word for word in bracketed)
        if data.with_memory_tokens is not None and looks_like_memory:
            cure = f"to keep them whole give {_FLAG} mem=M"
            note_at(self.name, None, f"its memory tokens were read as words; {cure}")
        if any("(" in word and re.fullmatch(ACTION_PATTERN, word) for word in words):
            cure = "to train on them give trees and --actions"
            note_at(self.name, None, f"its parser actions were read as words; {cure}")


def load_corpus(options: TrainOptions, *, needs_validation: bool) -> TrainingCorpus:
    """Read the data of one run.

    Args:
        options: The flags that name the data.
        needs_validation: Whether to hold some sentences out if the data has no validation split.
    """
    as_written = cast(Mapping[str, Any], options.dataset_options)
    given = {field_name(name): value for name, value in as_written.items()}
    # Any data takes `mem`, `actions` and `withhold`. The other options are for our own datasets.
    mem_and_actions = {name: given.pop(name, None) for name in TokenOptions.model_fields}
    tokens = _token_options(mem_and_actions, options.actions)
    if options.withhold and "withhold" in given:
        raise InputError(f"withhold is given twice, as a flag and in {_FLAG}; keep one of them")
    # The sentences that match these TGrep2 patterns are left out of the data.
    patterns = given.pop("withhold", options.withhold)
    if options.dataset_name in DATASETS:
        given["withhold"] = patterns
        return _our_dataset(str(options.dataset_name), options.dataset_config_name, given, tokens)
    if given:
        cause = f"{_FLAG} {min(given)} is for {', '.join(DATASETS)}"
        raise InputError(f"{cause}; other data takes only mem and actions")
    patterns = validated(WithholdOptions, {"withhold": patterns}, _FLAG).withhold
    construction = None if patterns is None else Construction.of(patterns)

    export = _export_behind(options)
    if options.dataset_name:
        splits, provenance = _other_dataset(options, export)
    else:
        splits, provenance = _files(options)
    # Each of these steps may change `splits` in place, and returns its rows for the card.
    settings = dict(provenance.data_settings)
    if construction:
        settings |= _withhold(splits, construction, provenance.dataset)
    if needs_validation and "validation" not in splits:
        settings |= _hold_out(splits, provenance.dataset, options.validation_split_percentage)
    elif needs_validation and "train" in splits:
        settings |= _check_overlap(splits, provenance.dataset)
    trees = {split: data.trees for split, data in splits.items()}
    preparation = export.preparation if export else Preparation()
    tags_differ = False
    if all(data.has_trees for data in splits.values()):
        # Punctuation is a leaf of its own, so it must be split off any text that the model scores.
        preparation = replace(preparation, tokenize=True)
        has_tags = options.tags
        if has_tags is None and export:
            has_tags = export.has_tags
        elif has_tags is None:
            first, *others = trees.values()
            has_tags = looks_tagged(first)
            tags_differ = any(_differ_in_tags(first, has_tags, other) for other in others)
        settings["tags"] = "dropped" if has_tags else "none"
        if has_tags:
            trees = {split: forest.simplified() for split, forest in trees.items()}
    provenance = replace(provenance, data_settings=settings)
    return TrainingCorpus(splits, trees, provenance, tokens, preparation, tags_differ)


def _differ_in_tags(first: Forest, has_tags: bool, other: Forest) -> bool:
    """Return whether the `other` split seems unlike the `first`, which `has_tags` or has none."""
    try:
        return looks_tagged(other, () if has_tags else first.labels) != has_tags
    except InputError:  # only some of its trees look tagged
        return True


def _token_options(given: dict[str, Any], actions: str | None) -> TokenOptions:
    """Join the `mem` and `actions` that --dataset_options has `given` with the flag --actions."""
    tokens = validated(TokenOptions, given, _FLAG)
    if actions and tokens.actions not in (None, actions):
        raise InputError(f"--actions {actions} disagrees with {_FLAG} actions={tokens.actions}")
    return tokens.model_copy(update={"actions": actions or tokens.actions})


def _export_behind(options: TrainOptions) -> ExportFacts | None:
    """Return what `synlm export` has said of the data, if that wrote it."""
    place = Path(options.dataset_name or next(iter(options.files.values())))
    return facts_of_export(place) if place.exists() else None


def _withhold(
    splits: dict[str, SplitData], construction: Construction, name: str
) -> dict[str, Any]:
    """Take the sentences that match out of each split, and return the card's rows."""
    counts = []
    for split, data in splits.items():
        # The main split, which is `train` if there is one, must have some matches and enough left.
        # A small validation split may have no match, and is refused only if it would be emptied.
        is_main = split == next(iter(splits))
        is_match = construction.matches(data.trees, may_be_absent=not is_main)
        if is_main or is_match.all():
            construction.require_a_minority(is_match, f"{split} sentences of {name}")
        splits[split] = data.take(np.flatnonzero(~is_match))
        counts.append(f"{is_match.sum():,} of {len(is_match):,} {split} sentences")
    return {"withhold": list(construction.patterns), "withheld": " and ".join(counts)}


def _hold_out(splits: dict[str, SplitData], name: str, percentage: int) -> dict[str, str]:
    """Make a validation split of the first training sentences, as transformers' run_clm.py does.

    Later copies of those sentences are taken out of the training split too.

    Returns:
        The card's row about that.
    """
    whole = splits["train"]
    count = len(whole.trees)
    held_out = np.arange(max(1, round(count * percentage / 100)))
    if len(held_out) >= count:
        raise InputError(f"{name} has too few sentences to hold some out; give --validation_file")
    splits["validation"] = whole.take(held_out)
    try:
        splits["train"] = whole.take(rows_to_train_on(name, whole.trees, held_out))
    except InputError as error:  # the sentences are mostly copies
        cure = "draw a second sample with another --seed, and give it as --validation_file"
        raise InputError(f"{error}. To evaluate on a grammar's samples, {cure}") from error
    return {HELD_OUT: f"the first {len(held_out):,} of {count:,} training sentences"}


def _check_overlap(splits: dict[str, SplitData], name: str) -> dict[str, str]:
    """Refuse validation sentences that are in the training data more often than by chance.

    The user's splits may be samples from a grammar, in which some sentences recur by chance. So
    nothing is removed. A new sample's sentence is in the training data about as often as a training
    sentence has a copy there (Good 1953), and that gives the share to expect. Short sentences,
    such as "thank you", recur in any text and are not counted.

    Returns:
        The card's row about the overlap, if there is any.
    """
    train, held_out = (
        [text for text in splits[split].trees.texts() if text.count(" ") + 1 >= FEWEST_WORDS]
        for split in _SPLITS
    )
    counts = Counter(train)
    copies = sum(text in counts for text in held_out)
    if not copies:
        return {}
    sentences = f"validation sentences of {FEWEST_WORDS} or more words"
    found = f"{copies:,} of the {len(held_out):,} {sentences}"
    expected = sum(count for count in counts.values() if count > 1) / len(train)
    # The standard deviation of a share of n sentences is at most 0.5 / sqrt(n).
    three_deviations = 1.5 / math.sqrt(len(held_out))
    if copies / len(held_out) > expected + _OVERLAP_MARGIN + three_deviations:
        cause = f"{found} are in the training data, far more than by chance"
        raise error_at(name, None, f"{cause}; take them out of it")
    advice = "That is normal for samples of a small grammar. In real text, take the copies out"
    note_at(name, None, f"{found} are in the training data too. {advice}")
    return {"evaluated on sentences that are also trained on": found}


def _our_dataset(
    name: str, config_name: str | None, options: dict[str, Any], tokens: TokenOptions
) -> TrainingCorpus:
    """Make the corpus of one of hf_synlm's datasets, in the language that `config_name` names."""
    dataset = open_dataset(name, **options)
    language, grammar = dataset.language(config_name), dataset.source.grammar
    splits = {
        str(split): SplitData(dataset.derivations(language, split), dataset.has_trees)
        for split in _SPLITS
    }
    # The derivations have their part-of-speech tags, and simplifying drops those.
    trees = {split: dataset.source.simplified(data.trees) for split, data in splits.items()}
    provenance = Provenance(
        name,
        language,
        grammar_digest=grammar.digest if grammar else dataset.provenance.get("grammar_digest"),
        data_settings=dataset.settings | {"comp": dataset.comp(language)},
        source=dataset.provenance,
    )
    return TrainingCorpus(splits, trees, provenance, tokens, dataset.source.preparation)


def _files(options: TrainOptions) -> tuple[dict[str, SplitData], Provenance]:
    splits = {split: read_split(path) for split, path in options.files.items()}
    settings = {}
    for split, path in options.files.items():
        settings[f"{split} file"] = Path(path).name
        if Path(path).is_file():
            settings[f"{split} file's SHA-256"] = file_digest(Path(path))
    name = next(iter(settings.values()))  # the first file's name
    return splits, Provenance(name, data_settings=settings, source={"name": name, "kind": "files"})


def _other_dataset(
    options: TrainOptions, export: ExportFacts | None
) -> tuple[dict[str, SplitData], Provenance]:
    import datasets

    place, language = str(options.dataset_name), options.dataset_config_name
    if place == "pandas":  # older versions of datasets unpickle the files of the working folder
        raise InputError(
            "--dataset_name pandas reads pickles, which can run code; use --train_file"
        )
    with loading(place, datasets.exceptions.DatasetsError):
        dataset = datasets.load_dataset(
            place, language, cache_dir=options.cache_dir, token=options.token
        )
    splits = {
        str(split): split_of_columns(dataset[split].to_dict(), place)
        for split in _SPLITS
        if split in dataset
    }
    if not splits:
        raise InputError(f"{place} has neither a train nor a validation split")
    name = public_name(place)
    licence = dataset[next(iter(splits))].info.license
    source = {"name": name, "kind": "dataset", "licence": licence}
    if export is None:
        return splits, Provenance(name, language, source=source)
    # The export's `mem` and `actions` need not be those that this run trains with.
    settings = {
        key: value for key, value in export.settings.items() if key not in TokenOptions.model_fields
    }
    return splits, Provenance(name, language, export.grammar_digest, settings, source=source)


def public_name(place: str | Path) -> str:
    """Return a place's name for a card: a Hub name as it is, and a path without its folders."""
    return Path(place).resolve().name if Path(place).exists() else str(place)
