"""Writing a dataset as a Hub repository, as plain split files, or as BLiMP's minimal pairs.

An export is a folder with a subfolder for each language, which `datasets` calls a config. Beside
those stand a card, README.md, and a manifest, export.json, which lists the files that we wrote.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple, NoReturn

import pyarrow
from pyarrow import parquet

from hf_synlm.data.hub.cards import export_card
from hf_synlm.data.hub.rows import DatasetRows
from hf_synlm.data.pairs import MinimalPairs, minimal_pairs, shortage
from hf_synlm.data.preparation import Preparation
from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text, write_atomically
from hf_synlm.io.notes import note
from hf_synlm.io.output_folder import Digests, OutputFolder, is_inside
from hf_synlm.io.overwriting import require_not_read

ExportKind = Literal["parquet", "text", "blimp"]
EXPORT_FORMAT = 1
_CARD = "README.md"
_CURE = "move it, or choose another --out"
# A card's paths are patterns, a config's name cannot hold these, and hidden folders are skipped.
_UNSAFE_IN_A_NAME = re.compile(r"[][*?<>:/\\|]|^\.")
DEFAULT_PAIRS = 1_000  # as in a paradigm of BLiMP


class ExportFolder(OutputFolder):
    """An export's folder, which refuses to write under a name that one of the user's files has.

    Args:
        path: The folder.
        description: How the data was made. It goes into the manifest, export.json.
    """

    manifest_name = "export.json"

    def __init__(self, path: Path, description: dict[str, Any]) -> None:
        super().__init__(path)
        self.description = description

    def read_manifest(self) -> Digests:
        """Return a list of digests for each file in export.json, or None to allow any content."""
        stored = parse_json(self.manifest, None, read_text(self.manifest), required="files")
        version, files = stored.get("format_version"), stored["files"]
        digests = stored.get("digests", {})
        if isinstance(version, int) and version > EXPORT_FORMAT:
            raise error_at(self.manifest, None, f"format {version} needs a newer hf_synlm")
        has_lists = isinstance(files, list) and isinstance(digests, dict)
        if not (version and "dataset" in stored and has_lists):
            raise error_at(self.manifest, None, f"not written by hf_synlm; {_CURE}")
        names = [name for name in map(str, files) if name == _CARD or _is_data_file(name)]
        return {name: [digests[name]] if name in digests else None for name in names}

    def manifest_text(self, digests: Digests) -> str:
        """Return export.json, which lists every file in `digests`.

        While a file is being replaced, it has the digests of both its old and its new content. The
        format has room for only one, so such a file is listed with none.
        """
        certain = {
            name: found[0] for name, found in digests.items() if found and len(set(found)) == 1
        }
        files = {"files": list(digests), "digests": certain}
        manifest = {"format_version": EXPORT_FORMAT} | self.description | files
        return json.dumps(manifest, indent=1, ensure_ascii=False) + "\n"

    def name_instead_of(self, name: str) -> NoReturn:
        """Refuse to write `name`, which a user's file has. The base class would pick another."""
        cause = f"holds a {name} that no export wrote, or that was changed since"
        raise error_at(self.path, None, f"{cause}; {_CURE}")

    def require_free(self, name: str) -> None:
        """Refuse a name as soon as it is known, and not when all the files are made."""
        if name != _CARD and not _is_data_file(name):
            raise error_at(self.path, None, f"{name!r} cannot name a file of an export")
        if self.is_taken(name):
            self.name_instead_of(name)
        parent = (self.path / name).parent
        if parent.is_file():
            raise error_at(parent, None, f"a file is in the way of this folder; {_CURE}")


class ExportFacts(NamedTuple):
    """What an export's manifest says of its data.

    Attributes:
        settings: The options of its dataset.
        grammar_digest: The digest of its grammar, if it has one.
        preparation: How its words were prepared.
        has_tags: Whether its trees have part-of-speech tags, which a model of parser actions does
            not read.
    """

    settings: dict[str, Any]
    grammar_digest: str | None
    preparation: Preparation
    has_tags: bool


def facts_of_export(place: Path) -> ExportFacts | None:
    """Return what is known of an export's folder, or of one of its data files that is unchanged.

    Args:
        place: A folder or a file. For any that is not of an export, the result is None.
    """
    # A data file lies at FOLDER/LANGUAGE/FILE.
    folder = place if place.is_dir() else place.resolve().parent.parent
    try:
        export = ExportFolder(folder, {})
        if not export.manifest.is_file():
            return None
        if place.is_file() and not export.is_ours(place.resolve().relative_to(folder).as_posix()):
            return None
    except InputError:
        if place.is_dir():
            raise
        return None  # some other export.json lies above the user's file
    stored = json.loads(read_text(export.manifest))
    try:
        preparation = Preparation(**stored.get("preparation", {}))
    except TypeError as error:
        raise error_at(export.manifest, None, "damaged: its preparation is not valid") from error
    # Only this dataset exports whole derivations. The others drop the tags above the words.
    has_tags = stored["dataset"] == "memory"
    settings = stored.get("settings", {})
    return ExportFacts(settings, stored.get("grammar_digest"), preparation, has_tags)


def _is_data_file(name: str) -> bool:
    """Return whether this names a file in a language's folder."""
    parts = PurePosixPath(name).parts
    return len(parts) == 2 and "/".join(parts) == name and is_inside(name)


def export_dataset(
    rows: DatasetRows, orders: Sequence[str], out: Path, kind: ExportKind, pairs: int | None = None
) -> Iterator[str]:
    """Write an export. An earlier one in the same folder is replaced, and other files are kept.

    Args:
        rows: The dataset.
        orders: The languages to write.
        out: The folder.
        kind: The format.
        pairs: The most minimal pairs in one file of the format `blimp`.

    Yields:
        Each language, once its files are made.
    """
    _check_options(rows, kind, pairs)
    grammar = rows.source.grammar
    description = {
        "dataset": rows.name,
        "grammar_digest": grammar and grammar.digest,
        "source": rows.provenance,
        "settings": rows.settings,
        "preparation": vars(rows.source.preparation),
    }
    folder = ExportFolder(out, description)
    folder.require_free(_CARD)
    # The earlier export's files will be replaced, so none of them may be this command's input.
    require_not_read(out / name for name in folder.digests if folder.is_ours(name))
    configs = []
    pair_counts: dict[str, list[int]] = defaultdict(list)
    with folder.replacing() as draft:
        for order, config_name in _config_names(orders).items():
            if kind == "blimp":
                found = minimal_pairs(rows.corpus(order), pairs or DEFAULT_PAIRS)
                for condition, count in found.counts.items():
                    pair_counts[condition].append(count)
                files = _paradigms(found, order)
            else:
                files = _splits(rows, order, kind)
            data_files, digests = [], ""
            for name, content in files:
                folder.require_free(f"{config_name}/{name}")
                write_atomically(draft / config_name / name, content)
                data_files.append({"split": Path(name).stem, "path": f"{config_name}/{name}"})
                digests += hashlib.sha256(content).hexdigest()
            if data_files:
                # `datasets` caches a local folder by its card, so that must change with the files.
                summary = f"content {hashlib.sha256(digests.encode()).hexdigest()}"
                configs.append(
                    {"config_name": config_name, "description": summary, "data_files": data_files}
                )
            yield order
        too_few = shortage(pair_counts, pairs or DEFAULT_PAIRS)
        if too_few:
            note(too_few)
        if not configs:
            raise InputError(
                "the held-out trees give no minimal pair: that takes sentences that are not in "
                "the training set, and agreement or a switch that matters"
            )
        write_atomically(draft / _CARD, export_card(rows, configs, kind))


def _config_names(orders: Sequence[str]) -> dict[str, str]:
    """Return the name of each language's folder and config, which is its own name if it can be."""
    names: dict[str, str] = {}
    for order in orders:
        name = _UNSAFE_IN_A_NAME.sub("_", order)
        others = [other for other in names if names[other] == name]
        if others:
            raise InputError(f"{others[0]} and {order} would both be saved as {name}; rename one")
        if name != order:
            note(f"{order} is saved as {name}, since `datasets` could not load it by its own name")
        names[order] = name
    return names


def _check_options(rows: DatasetRows, kind: ExportKind, pairs: int | None) -> None:
    """Refuse options that the format `kind` cannot use. `mem` asks for memory tokens."""
    if kind == "text" and rows.actions and rows.mem:
        raise InputError("a text export holds one column: give --actions or --mem, not both")
    if kind != "blimp":
        if pairs is not None:
            raise InputError("--pairs applies only to --format blimp")
    elif rows.name != "wordorder" or rows.source.grammar is None:
        raise InputError(
            "minimal pairs need a true grammar to judge them: export wordorder, without --treebank"
        )
    elif rows.actions or rows.mem:
        raise InputError("minimal pairs are plain sentences, so --actions and --mem do not apply")
    elif pairs is not None and pairs < 1:
        raise InputError(f"--pairs must be at least 1, not {pairs}")


def _splits(rows: DatasetRows, order: str, kind: ExportKind) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of a file for each split of one language."""
    for split in rows.splits:
        trees = rows.derivations(order, split)
        if kind == "text":
            # A line holds the actions or memory tokens if they were asked for, else the words.
            column = [name for name in rows.column_names if name != "tree"][-1]
            lines = rows.column(trees, column)
            yield f"{split}.txt", "".join(f"{line}\n" for line in lines).encode()
        else:
            written = pyarrow.BufferOutputStream()
            parquet.write_table(pyarrow.table(rows.columns(trees)), written)
            yield f"{split}.parquet", written.getvalue().to_pybytes()


def _paradigms(pairs: MinimalPairs, order: str) -> Iterator[tuple[str, bytes]]:
    """Return the name and the content of a file for each condition, which BLiMP calls a paradigm.

    A condition is a kind of pair, such as `switch VP`, or `agreement 9+` for a verb that is nine or
    more words from its subject.
    """
    # All the good sentences come first, and then the bad ones in the same order.
    texts = pairs.sentences.texts() if pairs.conditions else []
    count = len(pairs.conditions)
    lines: dict[str, list[str]] = defaultdict(list)
    for condition, good, bad in zip(pairs.conditions, texts[:count], texts[count:], strict=True):
        name = re.sub(r"\W", "_", condition.replace("+", "_or_more"))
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
