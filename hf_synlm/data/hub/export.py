"""Writing a dataset as a Hub repository, as plain split files, or as minimal pairs in BLiMP's format."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import pyarrow
from pyarrow import parquet

from hf_synlm.data.hub.cards import export_card
from hf_synlm.data.hub.manifest import ExportFolder
from hf_synlm.data.hub.rows import DatasetRows
from hf_synlm.data.pairs import minimal_pairs
from hf_synlm.data.sources.base import SPLITS
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

ExportKind = Literal["parquet", "text", "blimp"]
DEFAULT_PAIRS = 1_000  # as in a paradigm of BLiMP


def export_dataset(
    rows: DatasetRows, orders: Sequence[str], out: Path, kind: ExportKind, pairs: int | None = None
) -> Iterator[str]:
    """Write the export, and yield each order as it is made. It replaces an earlier one, and keeps other files."""
    _check(rows, kind, pairs)
    configs = []
    description = {"dataset": rows.name, "grammar_digest": rows.source.grammar and rows.source.grammar.digest}
    with ExportFolder(out, description | {"source": rows.provenance, "settings": rows.settings}) as folder:
        for order in orders:
            files = _paradigms(rows, order, pairs or DEFAULT_PAIRS) if kind == "blimp" else _splits(rows, order, kind)
            data_files = []
            for name, content in files:
                folder.add(f"{order}/{name}", content)
                data_files.append({"split": Path(name).stem, "path": f"{order}/{name}"})
            # Datasets caches a local folder by its card, not by its files, so the card must change with them.
            content_digest = folder.digest_of([file["path"] for file in data_files])
            if data_files:
                configs.append(
                    {"config_name": order, "description": f"content {content_digest}", "data_files": data_files}
                )
            yield order
        if not configs:
            raise InputError("the held-out trees give no minimal pair: that takes agreement, or a switch that matters")
        folder.add("README.md", export_card(rows, configs, kind).encode())


def _check(rows: DatasetRows, kind: ExportKind, pairs: int | None) -> None:
    if kind == "text" and rows.actions and rows.mem:
        raise InputError("a text export holds one column: give --actions or --mem, not both")
    if kind != "blimp":
        if pairs is not None:
            raise InputError("--pairs applies only to --format blimp")
    elif rows.name != "wordorder" or rows.source.grammar is None:
        raise InputError("minimal pairs need a true grammar to judge them: export wordorder, without --treebank")
    elif rows.actions or rows.mem:
        raise InputError("minimal pairs are plain sentences, so --actions and --mem do not apply")
    elif pairs is not None and pairs < 1:
        raise InputError(f"--pairs must be at least 1, not {pairs}")


def _splits(rows: DatasetRows, order: str, kind: ExportKind) -> Iterator[tuple[str, bytes]]:
    for split in SPLITS:
        trees = rows.derivations(order, split)
        if kind == "text":
            column = "actions" if rows.actions else "memory" if rows.mem else "text"
            yield f"{split}.txt", "".join(f"{line}\n" for line in rows.column(trees, column)).encode()
        else:
            written = pyarrow.BufferOutputStream()
            parquet.write_table(pyarrow.table(rows.columns(trees)), written)
            yield f"{split}.parquet", written.getvalue().to_pybytes()


def _paradigms(rows: DatasetRows, order: str, count: int) -> Iterator[tuple[str, bytes]]:
    """One file for each condition of the study's minimal pairs."""
    pairs = minimal_pairs(rows.corpus(order), count)
    texts = pairs.sentences.texts() if pairs.conditions else []
    lines: dict[str, list[str]] = defaultdict(list)
    for condition, good, bad in zip(pairs.conditions, texts, texts[len(pairs.conditions) :], strict=False):
        name = "".join(letter if letter.isalnum() else "_" for letter in condition.replace("+", "_or_more"))
        is_agreement = condition.startswith("agreement")
        pair = {
            "sentence_good": good,
            "sentence_bad": bad,
            "field": "morphology" if is_agreement else "syntax",
            "linguistics_term": "subject_verb_agreement" if is_agreement else "word_order",
            "UID": f"{order}_{name}",
            "simple_LM_method": True,
            "one_prefix_method": False,
            "two_prefix_method": False,
            "lexically_identical": sorted(good.split()) == sorted(bad.split()),
            "pairID": str(len(lines[name])),
        }
        lines[name].append(json.dumps(pair, ensure_ascii=False) + "\n")
    if not lines:
        note(f"{order} has no minimal pair, and is left out")
    return ((f"{name}.jsonl", "".join(paradigm).encode()) for name, paradigm in lines.items())
