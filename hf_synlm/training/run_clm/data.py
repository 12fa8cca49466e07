"""The corpus that run_clm.py's flags name, and what a card says of it."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.data.sources.base import Split
from hf_synlm.data.sources.splits import FEWEST_WORDS, rows_to_train_on
from hf_synlm.io.documents import AnyCase, Schema, field_name, parse_json, validated
from hf_synlm.io.errors import InputError, error_at, loading
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.registration import DATASETS
from hf_synlm.training.checkpoints import Provenance
from hf_synlm.training.run_clm.flags import Arguments
from hf_synlm.training.run_clm.reading import Rows, read_rows, rows_of
from hf_synlm.training.run_clm.spelling import assignments
from hf_synlm.trees.actions import ACTION_PATTERN
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import NO_MEMORY, Memories, memories, parse_memory_texts
from hf_synlm.trees.treebank import looks_tagged

_SPLITS: tuple[Split, ...] = ("train", "validation")
_FLAG = "--dataset_options"
HELD_OUT = "held out for validation"


class Tokens(Schema):
    """The options that any data takes: what the model reads among the words."""

    actions: Annotated[Literal["td", "lc", "bu"], AnyCase] | None = None
    mem: Annotated[int, Field(ge=2)] | None = None


@dataclass(frozen=True)
class Data:
    """`trees` are those of `splits` as action models see them."""

    splits: dict[str, Rows]
    trees: dict[str, Forest]
    provenance: Provenance
    tokens: Tokens

    @property
    def name(self) -> str:
        return str(self.provenance.source["name"])

    @property
    def has_trees(self) -> bool:
        return all(rows.has_trees for rows in self.splits.values())

    def require_trees(self) -> None:
        if not self.has_trees:
            raise InputError(f"this model learns from trees, but {self.name} has plain text; give it bracketed trees")

    def with_memories(self, split: str, mem: int) -> tuple[Forest, Memories]:
        """Stored memory tokens come first: an export's trees may have lost the tags that its tokens name."""
        rows = self.splits[split]
        if rows.marked is None:
            self.require_trees()
            return rows.forest, memories(rows.forest, mem)
        plain, found = parse_memory_texts(rows.marked)
        lengths = plain.sentences.lengths
        places = np.arange(len(found.after)) - np.repeat(plain.sentences.offsets[:-1], lengths)
        expected = (places > 0) & (places % (mem - 1) == 0) & (places < np.repeat(lengths - 1, lengths))
        if not np.array_equal(found.after != NO_MEMORY, expected):
            first = places[found.after != NO_MEMORY][:1] + 1
            where = f"the first follows word {first[0]}" if len(first) else "none follows a word"
            raise InputError(f"the memory tokens in {self.name} are not those of mem={mem}: {where}")
        return plain, found

    def note_unread_tokens(self) -> None:
        """For a model that reads words alone."""
        rows = next(iter(self.splits.values()))
        for column, option in (("memory", "mem=M"), ("actions", "actions=td, lc or bu")):
            if column in rows.columns:
                note_at(self.name, None, f"the column {column} was not read; to train on it give {_FLAG} {option}")
        if rows.marked is not None and any("," in word and word[0] + word[-1] == "[]" for word in rows.forest.words):
            note_at(self.name, None, f"its memory tokens were read as words; to keep them whole give {_FLAG} mem=M")
        if any("(" in word and re.fullmatch(ACTION_PATTERN, word) for word in rows.forest.words):
            note_at(self.name, None, "its parser actions were read as words; to train on them give trees and --actions")


def load_data(arguments: Arguments, needs_validation: bool) -> Data:
    options = {field_name(name): value for name, value in assignments(arguments.dataset_options, _FLAG).items()}
    tokens = validated(Tokens, {name: options.pop(name, None) for name in Tokens.model_fields}, _FLAG)
    if arguments.actions and tokens.actions not in (None, arguments.actions):
        raise InputError(f"--actions {arguments.actions} disagrees with {_FLAG} actions={tokens.actions}")
    tokens = tokens.model_copy(update={"actions": arguments.actions or tokens.actions})
    if arguments.dataset_name in DATASETS:
        return _own(str(arguments.dataset_name), arguments.dataset_config_name, options, tokens)
    if options:
        raise InputError(f"{_FLAG} {min(options)} is for {', '.join(DATASETS)}; other data takes only mem and actions")
    splits, provenance = _dataset(arguments) if arguments.dataset_name else _files(arguments)
    settings = dict(provenance.data_settings)
    if needs_validation and "validation" not in splits:
        # The first rows, as in the stock script.
        count = len(splits["train"].forest)
        held_out = max(1, round(count * arguments.validation_split_percentage / 100))
        if held_out >= count:
            raise InputError(f"{provenance.dataset} has too few sentences to hold some out; give --validation_file")
        first = np.arange(held_out)
        kept = rows_to_train_on(provenance.dataset, splits["train"].forest, first)
        splits["validation"], splits["train"] = splits["train"].take(first), splits["train"].take(kept)
        settings[HELD_OUT] = f"the first {held_out:,} of {count:,} training sentences"
    elif needs_validation and "train" in splits:
        settings |= _copies(splits, provenance.dataset)
    trees = {split: rows.forest for split, rows in splits.items()}
    if all(rows.has_trees for rows in splits.values()):
        has_tags = looks_tagged(next(iter(trees.values()))) if arguments.tags is None else arguments.tags
        settings["tags"] = "dropped" if has_tags else "none"
        trees = {split: forest.simplified() if has_tags else forest for split, forest in trees.items()}
    return Data(splits, trees, replace(provenance, data_settings=settings), tokens)


def _copies(splits: dict[str, Rows], name: str) -> dict[str, str]:
    """For the card. The user's splits may be a grammar's samples, which repeat by right, so they stay as they are.

    But a fresh sample is in the training data about as often as a training sentence is in the rest of it (Good 1953).
    """
    train, held_out = (
        [text for text in splits[split].forest.texts() if text.count(" ") + 1 >= FEWEST_WORDS]
        for split in ("train", "validation")
    )
    counts = Counter(train)
    if not (copies := sum(text in counts for text in held_out)):
        return {}
    found = f"{copies:,} of the {len(held_out):,} validation sentences of {FEWEST_WORDS} or more words"
    expected = sum(count for count in counts.values() if count > 1) / len(train)
    if copies / len(held_out) > expected + 0.1 + 1.5 / math.sqrt(len(held_out)):  # three deviations at the most
        raise error_at(name, None, f"{found} are in the training data, far more than by chance; take them out of it")
    note_at(name, None, f"{found} are in the training data too")
    return {"evaluated on sentences that are also trained on": found}


def _own(name: str, language: str | None, options: dict[str, Any], tokens: Tokens) -> Data:
    rows = open_dataset(name, **options)
    order = rows.language(language)
    splits = {str(split): Rows(rows.derivations(order, split), rows.has_trees) for split in _SPLITS}
    trees = {split: own.forest.simplified() if rows.has_trees else own.forest for split, own in splits.items()}
    digest = rows.source.grammar.digest if rows.source.grammar else rows.provenance.get("grammar_digest")
    settings = rows.settings | {"comp": rows.comp(order)}
    return Data(splits, trees, Provenance(name, order, digest, settings, source=rows.provenance), tokens)


def _files(arguments: Arguments) -> tuple[dict[str, Rows], Provenance]:
    splits = {split: read_rows(path) for split, path in arguments.files.items()}
    settings = {}
    for split, path in arguments.files.items():
        settings[f"{split} file"] = Path(path).name
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                settings[f"{split} file's SHA-256"] = hashlib.file_digest(file, "sha256").hexdigest()
    name = next(iter(settings.values()))
    return splits, Provenance(name, data_settings=settings, source={"name": name, "kind": "files"})


def _dataset(arguments: Arguments) -> tuple[dict[str, Rows], Provenance]:
    import datasets

    place, language = str(arguments.dataset_name), arguments.dataset_config_name
    with loading(place, datasets.exceptions.DatasetsError):
        dataset = datasets.load_dataset(place, language, cache_dir=arguments.cache_dir, token=arguments.token)
    splits = {str(split): rows_of(dataset[split].to_dict(), place) for split in _SPLITS if split in dataset}
    if not splits:
        raise InputError(f"{place} has neither a train nor a validation split")
    name, manifest = local_name(place), Path(place) / "export.json"
    export = parse_json(manifest, None, read_text(manifest), "files") if manifest.is_file() else {}
    settings = {key: value for key, value in export.get("settings", {}).items() if key not in Tokens.model_fields}
    source = {"name": name, "kind": "dataset", "licence": dataset[next(iter(splits))].info.license}
    return splits, Provenance(name, language, export.get("grammar_digest"), settings, source=source)


def local_name(place: str) -> str:
    """A Hub name as it is, and a path without the user's folders."""
    return Path(place).resolve().name if Path(place).exists() else place
