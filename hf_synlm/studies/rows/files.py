"""Where a run folder keeps a row's checkpoints and word surprisals, and those files' bytes."""

import math
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.corpora.folds import Corpus
from hf_synlm.studies.rows.learner import Row, Saveable


def _safe(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _language(fold: int, order: str, comp: str) -> str:
    return f"fold{fold}/{order}-{comp}".removesuffix("--")


def checkpoint_folder(model: str, fold: int, order: str, comp: str) -> str:
    return f"models/{_safe(model)}/{_language(fold, order, comp)}"


def surprisals_file(line: str, fold: int, order: str, comp: str) -> str:
    return f"words/{_language(fold, order, comp)}/{_safe(line)}.parquet"


def words_file(fold: int, order: str, comp: str) -> str:
    """What all models of a corpus share: its words, their places in their trees, and the oracle's surprisals."""
    return f"words/{_language(fold, order, comp)}.parquet"


def parquet_bytes(columns: dict[str, Any], **options: Any) -> bytes:
    import pyarrow
    from pyarrow import parquet

    written = pyarrow.BufferOutputStream()
    parquet.write_table(pyarrow.table(columns), written, compression="zstd", **options)
    return bytes(written.getvalue().to_pybytes())


def surprisals_bytes(word_nats: Floats) -> bytes:
    bits = (word_nats / math.log(2)).astype(np.float32)
    return parquet_bytes({"surprisal": bits}, use_dictionary=False, use_byte_stream_split=True)


def checkpoint_files(saveable: Saveable, row: Row, corpus: Corpus, lines: list[dict[str, Any]]) -> dict[str, bytes]:
    from hf_synlm.models.loading import silence_progress_bars
    from hf_synlm.training.checkpoints import Provenance, save_checkpoint

    silence_progress_bars()
    fold = corpus.fold
    settings = {name: getattr(fold, name) for name in ("sentences", "seed", "tokenizer", "max_train_length")}
    results = {
        f"{line['row'].removeprefix(row.design.trained_as)}_{measure}".lstrip("-_"): value
        for line in lines
        for measure, value in line.items()
        if isinstance(value, float) and measure != "stage"
    }
    provenance = Provenance(
        "hf_synlm/wordorder", corpus.order, fold.source.digest, {"comp": corpus.comp, "fold": fold.index} | settings,
        saveable.recipe, results=results,
    )  # fmt: skip
    target = checkpoint_folder(row.design.trained_as, fold.index, corpus.order, corpus.comp)
    with tempfile.TemporaryDirectory() as folder:
        save_checkpoint(saveable.model, saveable.encoding.hf_tokenizer(), provenance, Path(folder))
        return {f"{target}/{path.name}": path.read_bytes() for path in Path(folder).iterdir()}
