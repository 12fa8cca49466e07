"""Where a run folder keeps a model's checkpoints and word surprisals, and those files' bytes.

A line is one line of a study's table: a trained model with one way of scoring it. Several lines may
share a checkpoint.
"""

from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.data.folds import Corpus
from hf_synlm.data.withholding import CONTROL, WithheldFold
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.output_folder import draft_folder
from hf_synlm.models.learner import Checkpoint


class Place(NamedTuple):
    """What tells the corpora of a run folder apart, in its stored results and in its paths.

    Attributes:
        fold: The fold's number.
        order: The word order.
        comp: The variant of that order, which is the value of a switch that its name leaves out.
            It is `NO_VARIANT` if there is no such switch. Where a construction is withheld from
            training, it is instead `without`, or `control` if as many random sentences were.
    """

    fold: int
    order: str
    comp: str


def place_of(corpus: Corpus) -> Place:
    """Return the place under which a corpus's results and files are stored."""
    fold = corpus.fold
    comp = fold.training if isinstance(fold, WithheldFold) else corpus.comp
    return Place(fold.index, corpus.order, comp)


def checkpoint_folder(model: str, fold: int, order: str, comp: str) -> str:
    """Return the folder of the checkpoint of `model` at the place `fold`, `order` and `comp`."""
    return f"models/{_safe(model)}/{_language(fold, order, comp)}"


def surprisals_file(line: str, fold: int, order: str, comp: str) -> str:
    """Return the file of the word surprisals of `line` at the place `fold`, `order` and `comp`."""
    return f"words/{_language(fold, order, comp)}/{_safe(line)}.parquet"


def words_file(fold: int, order: str, comp: str) -> str:
    """Return the file that all the models share at the place `fold`, `order` and `comp`.

    It has the test words, their places in their trees, and the oracle's surprisals.
    """
    return f"words/{_language(fold, order, comp)}.parquet"


def _safe(name: str) -> str:
    """Escape a model's name, so that it is one part of a path and cannot be `..`."""
    return quote(name, safe="").replace(".", "%2E")


def _language(fold: int, order: str, comp: str) -> str:
    """Return a path such as `fold0/ORDER-COMP`, or `fold0/ORDER` if there is no variant."""
    name = order if comp == NO_VARIANT else f"{order}-{comp}"
    return f"fold{fold}/{name}"


def parquet_bytes(columns: dict[str, Any], **options: Any) -> bytes:
    """Return a Parquet file of some columns. The options are those of pyarrow's `write_table`."""
    import pyarrow
    from pyarrow import parquet

    written = pyarrow.BufferOutputStream()
    parquet.write_table(pyarrow.table(columns), written, compression="zstd", **options)
    return bytes(written.getvalue().to_pybytes())


def surprisals_bytes(bits: Floats) -> bytes:
    """Return the Parquet file of the bits of each test word."""
    # Floats seldom repeat, and compress better when their bytes are grouped by position.
    return parquet_bytes(
        {"surprisal": bits.astype(np.float32)}, use_dictionary=False, use_byte_stream_split=True
    )


def checkpoint_files(
    checkpoint: Checkpoint, model: str, corpus: Corpus, lines: list[dict[str, Any]]
) -> dict[str, bytes]:
    """Return a checkpoint's files, by their paths in the run folder.

    Args:
        checkpoint: The trained model.
        model: The name under which it was trained.
        corpus: What it was trained on.
        lines: The results of each line that uses it, for its model card.
    """
    from hf_synlm.data.sources.text import PerturbedSource
    from hf_synlm.models.loading import without_progress_bars
    from hf_synlm.training.checkpoints import PER_WORD, Provenance, save_checkpoint

    fold = corpus.fold
    source = {"digest": fold.source.digest} | fold.source.description
    # A card gives each result's unit after "per". The marginal results sum over parses.
    summed = f"{PER_WORD}, summed over parses"
    is_perturbed = isinstance(fold.source, PerturbedSource)
    provenance = Provenance(
        dataset="hf_synlm/impossible" if is_perturbed else "hf_synlm/wordorder",
        language=corpus.order,
        # A perturbed sample has no grammar of its own, but names the one that it came from.
        grammar_digest=fold.grammar.digest if fold.grammar else source.get("grammar_digest"),
        data_settings=_data_settings(corpus),
        recipe=checkpoint.recipe,
        results=_card_results(model, lines),
        source=source,
        units=checkpoint.units | {"marginal_perplexity": summed, "marginal_bits_per_word": summed},
    )
    target = checkpoint_folder(model, *place_of(corpus))
    with draft_folder() as draft, without_progress_bars():
        save_checkpoint(checkpoint.model, checkpoint.encoding.hf_tokenizer(), provenance, draft)
        return {f"{target}/{path.name}": path.read_bytes() for path in draft.iterdir()}


def _data_settings(corpus: Corpus) -> dict[str, Any]:
    """Return the settings by which the corpus was made, for its checkpoint to record."""
    fold = corpus.fold
    # The study of many languages keeps a language's name in `comp`, and that is no setting.
    has_comp = corpus.comp != NO_VARIANT and corpus.comp in fold.source.orders.variants
    settings: dict[str, Any] = {"comp": corpus.comp if has_comp else None, "fold": fold.index}
    if fold.grammar:  # only a sampled fold takes its size from `sentences`
        settings["sentences"] = fold.sentences
    settings |= {name: getattr(fold, name) for name in ("seed", "tokenizer", "max_train_length")}
    if isinstance(fold, WithheldFold):
        settings["withhold"] = list(fold.construction.patterns)
        settings["control"] = fold.training == CONTROL
    return settings


def _card_results(model: str, lines: list[dict[str, Any]]) -> dict[str, float]:
    """Return the lines' numbers under names such as `perplexity` and `joint_perplexity`."""
    results = {}
    for line in lines:
        # `row` is the line's name. What it adds to the model's, such as `-joint`, goes before each
        # measure. `stage` is the share of the training that was done, and is no measure.
        view = line["row"].removeprefix(model)
        for measure, value in line.items():
            if isinstance(value, float) and measure != "stage":
                results[f"{view}_{measure}".lstrip("-_")] = value
    return results
