"""The base of the builders through which `datasets` loads `wordorder`, `memory` and `impossible`.

That library finds a builder by its module, so each of the three has a file of its own. The rows
themselves come from `rows.py`.
"""

import inspect
from abc import abstractmethod
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import datasets
import pyarrow
from datasets.builder import Key

from hf_synlm.data.hub.cards import licence_of
from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.io.errors import InputError
from hf_synlm.registration import DATASETS
from hf_synlm.reporting.cards import citations

_ROWS_AT_ONCE = 4_000
# The arguments that are passed on to `datasets`. It would accept `data_files` and `data_dir` but
# never read those files, so these two go to our dataset, which uses them or refuses them.
_LIBRARY_ARGUMENTS = set(inspect.signature(datasets.DatasetBuilder.__init__).parameters)
_LIBRARY_ARGUMENTS -= {"data_files", "data_dir"}


class RowsBuilder(datasets.ArrowBasedBuilder):
    """Builds one language of one of our datasets.

    Args:
        config_name: The word order, or the impossible language. A dataset with only one needs none.
        arguments: The dataset's options, and the library's own arguments.

    Attributes:
        rows: The dataset in all its languages. Its `derivations` gives the trees of a split, and
            its `columns` turns those into rows.
        language: The exact name of the language that is built.
    """

    @staticmethod
    @abstractmethod
    def dataset() -> str:
        """Return the dataset's name: `wordorder`, `memory` or `impossible`."""

    def __init__(self, config_name: str | None = None, **arguments: Any) -> None:
        our_names = [name for name in arguments if name not in _LIBRARY_ARGUMENTS]
        options = {name: arguments.pop(name) for name in our_names}
        self.rows = open_dataset(self.dataset(), **options)
        self.language = self.rows.language(config_name)
        # The config is made here, since BUILDER_CONFIGS lacks the orders of a user's grammar.
        arguments |= {
            "dataset_name": f"hf_synlm_{self.dataset()}",
            "config_id": f"{self.language}-{self.rows.digest(self.language)[:32]}",
        }
        super().__init__(name=self.language, **arguments)

    def _info(self) -> datasets.DatasetInfo:
        features = datasets.Features(
            {name: datasets.Value("string") for name in self.rows.column_names}
        )
        source = self.rows.provenance
        description = (
            f"Made from the {source['kind']} {source['name']}, with digest {source['digest']}"
        )
        return datasets.DatasetInfo(
            description=description,
            citation=citations(self.dataset()),
            license=licence_of(source),
            features=features,
        )

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        # The library would bury an error that is raised while it generates. So each split's trees
        # are made now, only to see whether that fails.
        for split in self.rows.splits:
            self.rows.derivations(self.language, split)
        return [datasets.SplitGenerator(split, {"split": split}) for split in self.rows.splits]

    def _generate_tables(self, split: str) -> Iterator[tuple[Key, pyarrow.Table]]:
        derivations = self.rows.derivations(self.language, split)
        for index, trees in enumerate(derivations.batches(_ROWS_AT_ONCE)):
            # The library's key is the number of the shard, of which there is one, and of the batch.
            yield Key(0, index), pyarrow.table(self.rows.columns(trees))


def configs_of(dataset: str) -> list[datasets.BuilderConfig]:
    """Return a config for each language of a dataset's built-in grammar."""
    return [datasets.BuilderConfig(name) for name in open_dataset(dataset).languages]


def load_dataset(
    dataset: str,
    name: str | None = None,
    *,
    split: Any = None,
    streaming: bool = False,
    num_proc: int | None = None,
    **options: Any,
) -> Any:
    """Load a dataset as `datasets.load_dataset("hf_synlm/" + dataset, name, ...)` does.

    This function uses only the public API of `datasets`.

    Args:
        dataset: `wordorder`, `memory` or `impossible`.
        name: The word order, or the impossible language.
        split: `train`, `validation` or `test`, perhaps sliced as in `test[:10]`. With the option
            `withhold` there is also `withheld`. By default, all the splits are loaded.
        streaming: Make the rows as they are read, without a cache.
        num_proc: The number of processes that fill the cache.
        options: The dataset's options, such as `sentences`, `fold`, `actions`, `mem`, `grammar`,
            `treebank` or `withhold`.

    Returns:
        A `Dataset` for one split, or else a `DatasetDict`. With `streaming`, their iterable forms.

    >>> load_dataset("wordorder", "LLLLLL", sentences=100, actions="td")["train"][0]["actions"]
    """
    module = DATASETS.get("hf_synlm/" + dataset.lower().removeprefix("hf_synlm/"))
    if module is None:
        raise InputError(f"unknown dataset {dataset!r}: choose wordorder, memory or impossible")
    if streaming and num_proc is not None:
        raise InputError("num_proc does not apply to a streamed dataset")
    builder: RowsBuilder = import_module(module).BUILDER(config_name=name, **options)
    if streaming:
        return builder.as_streaming_dataset(split)
    builder.download_and_prepare(num_proc=num_proc)
    return builder.as_dataset(split)
