"""Where a run folder keeps a model's checkpoints and word surprisals, and those files' bytes."""

from typing import Any
from urllib.parse import quote

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.data.folds import Corpus
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.output_folder import draft_folder
from hf_synlm.models.learner import Checkpoint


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


def surprisals_bytes(bits: Floats) -> bytes:
    return parquet_bytes(
        {"surprisal": bits.astype(np.float32)}, use_dictionary=False, use_byte_stream_split=True
    )


def checkpoint_files(
    checkpoint: Checkpoint, model: str, corpus: Corpus, lines: list[dict[str, Any]]
) -> dict[str, bytes]:
    from hf_synlm.data.sources.text import PerturbedSource
    from hf_synlm.models.loading import without_progress_bars
    from hf_synlm.training.checkpoints import PER_WORD, Provenance, save_checkpoint

    fold = corpus.fold
    unused = () if fold.grammar else ("sentences",)
    names = [
        name
        for name in ("sentences", "seed", "tokenizer", "max_train_length")
        if name not in unused
    ]
    has_comp = corpus.comp != NO_VARIANT and corpus.comp in fold.source.orders.variants
    settings = {"comp": corpus.comp if has_comp else None, "fold": fold.index}
    source = {"digest": fold.source.digest} | fold.source.description
    results = {
        f"{line['row'].removeprefix(model)}_{measure}".lstrip("-_"): value
        for line in lines
        for measure, value in line.items()
        if isinstance(value, float) and measure != "stage"
    }
    summed = {
        f"marginal_{name}": f"{PER_WORD}, summed over parses"
        for name in ("perplexity", "bits_per_word")
    }
    provenance = Provenance(
        "hf_synlm/impossible" if isinstance(fold.source, PerturbedSource) else "hf_synlm/wordorder",
        corpus.order,
        fold.grammar.digest if fold.grammar else source.get("grammar_digest"),
        settings | {name: getattr(fold, name) for name in names},
        checkpoint.recipe,
        results=results,
        source=source,
        units=checkpoint.units | summed,
    )
    target = checkpoint_folder(model, fold.index, corpus.order, corpus.comp)
    with draft_folder() as draft, without_progress_bars():
        save_checkpoint(checkpoint.model, checkpoint.encoding.hf_tokenizer(), provenance, draft)
        return {f"{target}/{path.name}": path.read_bytes() for path in draft.iterdir()}
