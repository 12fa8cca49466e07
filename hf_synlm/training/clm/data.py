"""The corpus that run_clm.py's flags name, as trees."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hf_synlm.corpora.rows import DatasetRows
from hf_synlm.inputs.errors import InputError, loading
from hf_synlm.inputs.files import split_sentences
from hf_synlm.inputs.tables import read_table
from hf_synlm.registration import DATASETS
from hf_synlm.training.clm.arguments import Arguments, assignments
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import looks_tagged, parse_trees, read_sentences_or_trees


@dataclass(frozen=True)
class Data:
    """Without `has_trees`, each sentence is flat under a root. The last three are for the model card."""

    splits: dict[str, Forest]
    has_trees: bool
    has_tags: bool
    name: str
    grammar_digest: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def simplified(self) -> dict[str, Forest]:
        return {split: forest.simplified() if self.has_tags else forest for split, forest in self.splits.items()}


def load_data(arguments: Arguments, needs_validation: bool) -> Data:
    if arguments.dataset_name in DATASETS:
        rows = DatasetRows(str(arguments.dataset_name), **assignments(arguments.dataset_options))
        order = rows.order(arguments.dataset_config_name)
        splits = {"train": rows.derivations(order, "train"), "validation": rows.derivations(order, "validation")}
        settings = rows.settings | {"comp": rows.grammar.orders.variant(rows.options.comp, order)}
        return Data(splits, True, True, str(arguments.dataset_name), rows.grammar.digest, settings)
    if arguments.dataset_options:
        raise InputError("--dataset_options is for hf_synlm/wordorder and hf_synlm/memory")
    if arguments.dataset_name:
        name, read = arguments.dataset_name, _from_dataset(arguments)
    else:
        files = {"train": arguments.train_file, "validation": arguments.validation_file}
        name, read = (
            str(arguments.train_file or arguments.validation_file),
            {split: _from_file(path) for split, path in files.items() if path},
        )
    splits = {split: forest for split, (forest, _) in read.items()}
    if needs_validation and "validation" not in splits:
        # The first rows, as in the stock script.
        held_out = max(1, round(len(splits["train"]) * arguments.validation_split_percentage / 100))
        if held_out >= len(splits["train"]):
            raise InputError(f"{name} has too few sentences to hold some out; give --validation_file")
        splits["validation"], splits["train"] = map(
            splits["train"].take, np.split(np.arange(len(splits["train"])), [held_out])
        )
    has_trees = all(has_trees for _, has_trees in read.values())
    has_tags = has_trees and (looks_tagged(next(iter(splits.values()))) if arguments.tags is None else arguments.tags)
    settings = {"tags": "dropped" if has_tags else "none"} if has_trees else {}
    return Data(splits, has_trees, has_tags, Path(name).name if Path(name).exists() else name, settings=settings)


def _from_file(path: str) -> tuple[Forest, bool]:
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _from_columns(
            read_table(path, lambda header: "text" in header or "tree" in header, "a column text or tree").columns, path
        )
    if suffix in (".json", ".jsonl", ".parquet"):
        [split] = _loaded(path, "parquet" if suffix == ".parquet" else "json", data_files=path).values()
        return _from_columns(split.to_dict(), path)
    return read_sentences_or_trees(path)


def _from_dataset(arguments: Arguments) -> dict[str, tuple[Forest, bool]]:
    name = str(arguments.dataset_name)
    dataset = _loaded(
        name, name, name=arguments.dataset_config_name, cache_dir=arguments.cache_dir, token=arguments.token
    )
    if "train" not in dataset and "validation" not in dataset:
        raise InputError(f"{name} has neither a train nor a validation split")
    return {
        split: _from_columns(dataset[split].to_dict(), name) for split in ("train", "validation") if split in dataset
    }


def _loaded(source: str, path: str, /, **options: Any) -> Any:
    import datasets

    with loading(source, datasets.exceptions.DatasetsError):
        return datasets.load_dataset(path, **options)


def _from_columns(columns: dict[str, list[Any]], source: str) -> tuple[Forest, bool]:
    if "tree" in columns:
        return parse_trees(map(str, columns["tree"]), source), True
    texts = columns.get("text", next(iter(columns.values())))
    return Forest.flat(split_sentences((str(text or "") for text in texts), source)), False
