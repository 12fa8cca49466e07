"""Reading the surprisal of each test word from a run that was made with `--words`.

A `Place` names one corpus by its fold, its order and its comp, which is the value of a switch that
the order's name leaves out.
"""

from pathlib import Path

import pandas as pd
import pyarrow
from pyarrow import parquet

from hf_synlm.io.errors import error_at, loading, some
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.models.registry import MARGINAL
from hf_synlm.studies.comparison.files import Place, surprisals_file, words_file
from hf_synlm.studies.comparison.learning import unlearnt_models, unlearnt_warning
from hf_synlm.studies.comparison.study import ComparisonStudy
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder.stored_runs import StoredRun
from hf_synlm.typology.divergence import has_diverged

# The columns that `load_words` returns and explains.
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


class KeptWords:
    """The word surprisals that a run has stored.

    Opening them warns of results from older code, and of models that did not learn.

    Args:
        folder: A run folder of the word-order study.
        model: The only model to open, in any letter case, or None for all models.

    Attributes:
        run: The folder's results.
        corpora_of: For each model that has stored any words, the corpora that they are of.
    """

    def __init__(self, folder: RunFolder, model: str | None) -> None:
        for text in ComparisonStudy.outdated(folder):
            note(text)
        self.folder = folder
        self.run = StoredRun(folder)
        final = self.run.results[self.run.results["stage"] == 1]  # at the end of training
        unlearnt = [name for name in unlearnt_models(final) if _is_chosen(name, model)]
        for text in unlearnt_warning(unlearnt):
            note(text)
        # Training that diverged is left out of the scores, unless the user chose to keep it.
        diverged = final[has_diverged(final) & (not self.run.keep_diverged)]
        self._left_out = {(run.model, run.fold, run.order) for run in diverged.itertuples()}
        self.corpora_of = self._stored_corpora(model)

    def _stored_corpora(self, model: str | None) -> dict[str, list[Place]]:
        runs = self.run.results[["model", *Place._fields]].drop_duplicates()
        names = list(runs["model"].unique())
        chosen = [name for name in names if _is_chosen(name, model)]
        if model is not None and not chosen:
            cause = f"there is no model {model!r}; there are {some(names, 30)}"
            raise error_at(self.folder.path, None, cause)
        corpora_of: dict[str, list[Place]] = {}
        for name, fold, order, comp in runs[runs["model"].isin(chosen)].itertuples(index=False):
            if (self.folder.path / surprisals_file(name, fold, order, comp)).exists():
                corpora_of.setdefault(name, []).append(Place(fold, order, comp))
        return corpora_of

    @property
    def model(self) -> str:
        """The one model that has words. If there is none or there are several, it is an error."""
        if not self.corpora_of:
            cause = "no word surprisals were kept; run the study again with --words"
            raise error_at(self.folder.path, None, cause)
        if len(self.corpora_of) > 1:
            cause = f"name a model: one of {some(self.corpora_of, 30)}"
            raise error_at(self.folder.path, None, cause)
        return next(iter(self.corpora_of))

    def is_left_out(self, model: str, fold: int, order: str) -> bool:
        """Return whether `model` diverged on this `order` in this `fold`, and is not scored."""
        return (model, fold, order) in self._left_out

    def looks_ahead(self, model: str) -> bool:
        """Return whether the `model`'s surprisal of a word depends on later words too.

        It does if the model sums over the whole sentence's parses, or if they guide its search.
        """
        settings = self.folder.description["model_settings"].get(model, {})
        return model.endswith(MARGINAL) or bool(settings.get("guide"))

    def order(self, typed: str) -> str:
        """Return the run's own spelling of a `typed` order, or of `attested`, a treebank's own."""
        stored = {place.order for places in self.corpora_of.values() for place in places}
        return typed.lower() if typed.lower() in stored else self.run.orders.order(typed)

    def read(self, model: str, place: Place, columns: list[str] | None = None) -> pd.DataFrame:
        """Read a model's surprisals of one corpus.

        Args:
            model: The model's name.
            place: The corpus.
            columns: The columns to read beside `surprisal`. By default all are read.

        Returns:
            A row for each word and each sentence's end. A model that scored only the first
            sentences has only their rows.
        """
        # All models share one file of words. A model's own file has only its bits, row for row.
        bits = self._table(surprisals_file(model, *place), None)["surprisal"]
        if not len(bits):
            cause = f"{model} gives one cost for a whole sentence, and none for its words"
            raise error_at(self.folder.path, None, cause)
        words = self._table(words_file(*place), columns).slice(0, len(bits))
        frame = words.append_column("surprisal", bits).to_pandas()
        return frame.astype({name: float for name in ("surprisal", "oracle") if name in frame})

    def _table(self, name: str, columns: list[str] | None) -> pyarrow.Table:
        path = self.folder.path / name
        require_not_output(path)
        with loading(str(path)):
            return parquet.ParquetFile(path).read(columns, use_threads=False)


def _is_chosen(name: str, typed: str | None) -> bool:
    return typed is None or name.casefold() == typed.casefold()


def load_words(
    folder: str | Path, model: str, order: str, comp: str | None = None, fold: int = 0
) -> pd.DataFrame:
    """Read a model's surprisal of each test word of one language, from a run with `--words`.

    >>> load_words("results", "3gram", "LRRRRL").groupby("category")["surprisal"].mean()

    Args:
        folder: A run folder of the word-order study.
        model: One of the run's models.
        order: A word order, such as `LRRRRL`.
        comp: The value of the Comp switch. By default it is the only one that was run, or else
            that of the VP switch.
        fold: The fold's number.

    Returns:
        A data frame with one row for each word and each sentence's end. `surprisal` is the
        model's, and `oracle` the true grammar's, both in bits. `category`, `parent` and `depth`
        give the word's place in its tree. `word_id` is the same for a word in every order of a
        fold. The column `looks_ahead` is added if the scores depend on later words too.
    """
    kept = KeptWords(RunFolder.existing(Path(folder)), model)
    model = kept.model
    order = kept.order(order)
    orders = kept.run.orders
    places = [
        place for place in kept.corpora_of[model] if (place.fold, place.order) == (fold, order)
    ]
    # A treebank's own order is not among the `names`, and has no comp to choose.
    if order in orders.names and (comp or len(places) > 1):
        places = [place for place in places if place.comp == orders.variant(comp, order)]
    if not places:
        language = f"{order} {comp}" if comp else order
        raise error_at(folder, None, f"{model} has no words of {language} in fold {fold}")
    whole_numbers = dict.fromkeys(["sentence_id", "token_id", "depth", "word_id"], int)
    frame = kept.read(model, places[0])[COLUMNS].astype(whole_numbers)
    return frame.assign(looks_ahead=True) if kept.looks_ahead(model) else frame
