"""Writing a dataset as a Hub repository, or as plain split files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import pyarrow
from pyarrow import parquet

from hf_synlm.corpora.folds import SPLITS
from hf_synlm.corpora.rows import DatasetRows
from hf_synlm.inputs.documents import parse_json
from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text, write_atomically
from hf_synlm.report.cards import dataset_card

EXPORT_FORMAT = 1
ExportKind = Literal["parquet", "text"]
_SUFFIXES = {"parquet": "parquet", "text": "txt"}


def export_dataset(rows: DatasetRows, orders: Sequence[str], out: Path, kind: ExportKind) -> Iterator[str]:
    """Yields each order as it is written. An earlier export in the folder is replaced; other files are kept."""
    if kind == "text" and rows.options.actions and rows.options.mem:
        raise InputError("a text export holds one column: give --actions or --mem, not both")
    files = {order: {split: f"{order}/{split}.{_SUFFIXES[kind]}" for split in SPLITS} for order in orders}
    for split in SPLITS:
        rows.derivations(orders[0], split)  # any refusal comes before the old export is touched
    _make_room(out, ["README.md", *(name for splits in files.values() for name in splits.values())], rows)
    for order, splits in files.items():
        for split, name in splits.items():
            trees = rows.derivations(order, split)
            if kind == "text":
                column = "actions" if rows.options.actions else "memory" if rows.options.mem else "text"
                write_atomically(out / name, "".join(f"{line}\n" for line in rows.column(trees, column)))
            else:
                written = pyarrow.BufferOutputStream()
                parquet.write_table(pyarrow.table(rows.columns(trees)), written)
                write_atomically(out / name, written.getvalue().to_pybytes())
        yield order
    configs = [
        {
            "config_name": order,
            # Datasets caches a local folder by its card, not by its files, so the card must change with them.
            "description": f"content {rows.digest}",
            "data_files": [{"split": split, "path": name} for split, name in splits.items()],
        }
        for order, splits in files.items()
    ]
    switches = [switch.name for switch in rows.grammar.orders.named]
    card = dataset_card(
        rows.name, configs, switches=switches, settings=rows.settings, grammar_digest=rows.grammar.digest
    )
    write_atomically(out / "README.md", card)


def _make_room(out: Path, files: list[str], rows: DatasetRows) -> None:
    manifest = out / "export.json"
    old = parse_json(manifest, None, read_text(manifest), "files") if manifest.exists() else {"files": []}
    if old.get("format_version", 0) > EXPORT_FORMAT:
        raise error_at(manifest, None, f"format {old['format_version']} needs a newer hf_synlm")
    if foreign := [name for name in files if (out / name).exists() and name not in old["files"]]:
        raise error_at(out, None, f"holds a {foreign[0]} that no export wrote; choose another --out")
    for path in [out / "README.md", *(path for split in SPLITS for path in out.glob(f"*/{split}.*"))]:
        if path.relative_to(out).as_posix() in old["files"]:
            path.unlink(missing_ok=True)
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
    description = {
        "dataset": rows.name,
        "grammar_digest": rows.grammar.digest,
        "settings": rows.settings,
        "files": files,
    }
    write_atomically(manifest, json.dumps({"format_version": EXPORT_FORMAT} | description, indent=1) + "\n")
