"""Each test word's surprisal, with its place in its tree."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.arrays import Ints, compiled
from hf_synlm.data.folds import Corpus
from hf_synlm.io.errors import error_at, loading, some
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.models.registry import MARGINAL
from hf_synlm.studies.comparison.files import parquet_bytes, surprisals_file, words_file
from hf_synlm.studies.folder import RunFolder
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    import pandas as pd

END_WORD = "</s>"
COLUMNS = [
    "sentence_id",
    "token_id",
    "token",
    "surprisal",
    "oracle",
    "category",
    "parent",
    "depth",
    "word_id",
]


def words_bytes(corpus: Corpus) -> bytes:
    """The columns that all models share, with a row for each test word and each end."""
    import pyarrow

    test, tagged = corpus.test, corpus.derivations("test")
    lengths, ends = test.sentences.lengths, test.sentences.offsets[1:]
    sentences = np.repeat(np.arange(len(test), dtype=np.int32), lengths + 1)
    places = (
        np.arange(len(sentences), dtype=np.int32)
        - (ends - lengths + np.arange(len(test)))[sentences]
    )

    def spelt(codes: Ints, names: list[str]) -> Any:
        return pyarrow.array([*names, END_WORD]).take(np.insert(codes, ends, len(names)))

    (tags, _), (parents, depths) = _parents_and_depths(tagged), _parents_and_depths(test)
    written_ends = corpus.fold.trees("test").sentences.offsets[1:]  # before any word is dropped
    oracle = np.full(len(sentences), np.nan)
    if corpus.grammar:
        from hf_synlm.grammar.oracle import Oracle

        oracle = Oracle(corpus.grammar).word_nats(
            test.sentences_over(corpus.grammar.words)
        ) / math.log(2)
    columns = {
        "sentence_id": sentences + 1,
        "token_id": (places + 1).astype(np.int32),
        "token": spelt(test.sentences.tokens, list(test.words)),
        "oracle": oracle.astype(np.float32),
        "category": spelt(tags, [label.partition("_")[0] or label for label in tagged.labels]),
        "parent": spelt(parents, list(test.labels)),
        "depth": np.insert(depths, ends, 0),
        "word_id": (
            np.insert(corpus.word_ids("test").tokens, ends, written_ends) + sentences + 1
        ).astype(np.int32),
    }
    rising = dict.fromkeys(["sentence_id", "token_id", "word_id"], "DELTA_BINARY_PACKED")
    return parquet_bytes(
        columns,
        use_dictionary=[name for name in columns if name not in rising],
        column_encoding=rising,
    )


def _parents_and_depths(trees: Forest) -> tuple[Ints, Ints]:
    """Of each word: its parent's label, and how many nodes stand over it."""
    parents, depths = _climb(trees.sizes)
    is_word = trees.symbols < 0
    return trees.symbols[parents[is_word]], depths[is_word]


@compiled
def _climb(sizes: Ints) -> tuple[Ints, Ints]:
    parents, depths = np.zeros(len(sizes), np.int64), np.zeros(len(sizes), np.int32)
    for node in range(len(sizes)):
        child = node + 1
        while child < node + sizes[node]:
            parents[child], depths[child] = node, depths[node] + 1
            child += sizes[child]
    return parents, depths


class KeptWords:
    """The word surprisals that a run with `--words` has stored.

    `corpora_of` lists, for each model that has any, the fold, order and comp of its corpora.
    `left_out` holds the model, fold and order of the diverged runs that the folder does not score.
    """

    def __init__(self, folder: RunFolder, model: str | None) -> None:
        from hf_synlm.studies.comparison.learning import unlearnt_models, unlearnt_warning
        from hf_synlm.studies.wordorder.stored_runs import StoredRun
        from hf_synlm.studies.wordorder.study import WordOrderStudy
        from hf_synlm.typology.divergence import has_diverged

        for text in WordOrderStudy.outdated(folder):
            note(text)
        self.folder, self.run = folder, StoredRun(folder)
        self.corpora_of: dict[str, list[tuple[int, str, str]]] = {}
        final = self.run.results[self.run.results["stage"] == 1]
        unlearnt = [name for name in unlearnt_models(final) if model in (None, name)]
        for text in unlearnt_warning(unlearnt):
            note(text)
        diverged = final[has_diverged(final) & (not self.run.keep_diverged)]
        self.left_out = set(diverged[["model", "fold", "order"]].itertuples(index=False, name=None))
        runs = self.run.results[["model", "fold", "order", "comp"]].drop_duplicates()
        for name, corpora in runs.groupby("model", sort=False):
            if model is None or str(name).casefold() == model.casefold():
                places = [place[1:] for place in corpora.itertuples(index=False)]
                if kept := [
                    place
                    for place in places
                    if (folder.path / surprisals_file(str(name), *place)).exists()
                ]:
                    self.corpora_of[str(name)] = kept
        if model is not None and model.casefold() not in runs["model"].str.casefold().tolist():
            raise error_at(
                folder.path,
                None,
                f"there is no model {model!r}; there are {some(runs['model'].unique(), 30)}",
            )

    @property
    def model(self) -> str:
        if not self.corpora_of:
            raise error_at(
                self.folder.path,
                None,
                "no word surprisals were kept; run the study again with --words",
            )
        if len(self.corpora_of) > 1:
            raise error_at(
                self.folder.path, None, f"name a model: one of {some(self.corpora_of, 30)}"
            )
        return next(iter(self.corpora_of))

    def looks_ahead(self, model: str) -> bool:
        """Whether its words' surprisals are sums over trees that were chosen with the whole sentence in view."""
        return model.endswith(MARGINAL) or bool(
            self.folder.description["model_settings"].get(model, {}).get("guide")
        )

    def order(self, typed: str) -> str:
        references = {order for places in self.corpora_of.values() for _, order, _ in places}
        return typed.lower() if typed.lower() in references else self.run.orders.order(typed)

    def read(
        self, model: str, place: tuple[int, str, str], columns: list[str] | None = None
    ) -> "pd.DataFrame":
        """A model that scored only the first sentences has only their rows."""
        from pyarrow import parquet

        def table(name: str, columns: list[str] | None) -> Any:
            require_not_output(self.folder.path / name)
            with loading(str(self.folder.path / name)):
                return parquet.ParquetFile(self.folder.path / name).read(columns, use_threads=False)

        bits = table(surprisals_file(model, *place), None)["surprisal"]
        if not len(bits):
            raise error_at(
                self.folder.path,
                None,
                f"{model} gives one cost for a whole sentence, and none for its words",
            )
        frame = (
            table(words_file(*place), columns)
            .slice(0, len(bits))
            .append_column("surprisal", bits)
            .to_pandas()
        )
        return frame.astype({name: float for name in ("surprisal", "oracle") if name in frame})


def load_words(
    folder: str | Path, model: str, order: str, comp: str | None = None, fold: int = 0
) -> "pd.DataFrame":
    """Read a model's surprisal, in bits, of each test word of one language, from a run with `--words`.

    Without `comp`, Comp follows the VP switch, or is the only one that was run. Returns one row for each word and each
    sentence's end. Its `word_id` is the same for a word in every order of a fold.

    >>> load_words("results", "3gram", "LRRRRL").groupby("category")["surprisal"].mean()
    """
    kept = KeptWords(RunFolder.existing(Path(folder)), model)
    model, order, orders = kept.model, kept.order(order), kept.run.orders
    there = [place for place in kept.corpora_of[model] if place[:2] == (fold, order)]
    if order in orders.names and (comp or len(there) > 1):
        there = [place for place in there if place[2] == orders.variant(comp, order)]
    if not there:
        raise error_at(
            folder,
            None,
            f"{model} has no words of {order} {comp or ''} in fold {fold}".replace("  ", " "),
        )
    whole_numbers = dict.fromkeys(["sentence_id", "token_id", "depth", "word_id"], int)
    frame = kept.read(model, there[0])[COLUMNS].astype(whole_numbers)
    return frame.assign(looks_ahead=True) if kept.looks_ahead(model) else frame
