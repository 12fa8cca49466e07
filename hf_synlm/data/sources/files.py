"""The files of a user's corpus, with its name and licence."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.lines import read_lines
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.trees.conllu import has_conllu_name

Files = str | Path | Sequence[str | Path]
Paths = Files | Mapping[str, Files]  # by split, as `datasets` takes them
# A corpus is divided into numbered parts, and its first fold tests on part 0, validates on part 1
# and trains on the rest. So these numbers make a corpus's own splits its first fold.
TEST, VALIDATION, TRAIN = 0, 1, 2
_PART_BY_NAME = {"train": TRAIN, "test": TEST} | dict.fromkeys(
    ("dev", "valid", "val", "validation"), VALIDATION
)
_LICENCE_LINE = re.compile(r"^Licen[cs]e:[ \t]*(\S.*)", re.MULTILINE | re.IGNORECASE)
_LINES_LOOKED_AT = 200  # to tell a file's format
_LONGEST_LICENCE = 300  # characters


@dataclass(frozen=True)
class CorpusFiles:
    """The files of a corpus.

    Attributes:
        paths: The files, in the order given. A folder's CoNLL-U files are in the order of their
            names.
        name: The corpus's name, for messages and cards.
        licence: Its licence, if that is known.
        parts: TRAIN, VALIDATION or TEST for each file, if the corpus keeps its own splits.
    """

    paths: tuple[str | Path, ...]
    name: str
    licence: str | None
    parts: tuple[int, ...] | None = None

    @classmethod
    def at(
        cls, paths: Paths, licence: str | None = None, keep_splits: bool = False
    ) -> "CorpusFiles":
        """Find the files of a corpus.

        Args:
            paths: Files, folders or patterns such as `*.txt`, perhaps by the names of splits.
            licence: The licence, if the user has given it. By default it is what the folder says.
            keep_splits: Whether the files' names say which split each belongs to. Files that
                `paths` gives as validation or test data always stay so.
        """
        # Files that were given without a split get the split "".
        by_split = paths if isinstance(paths, Mapping) else {"": paths}
        # The user names files or folders, and each folder then gives its files.
        named = [(split, path) for split, group in by_split.items() for path in _expanded(group)]
        named_paths = [path for _, path in named]
        if not named:
            raise InputError("name at least one file")
        files = [(split, file) for split, path in named for file in _files_at(path)]
        by_real_path = {(split, os.path.realpath(file)): (split, file) for split, file in files}
        distinct = list(by_real_path.values())
        if len(distinct) < len(files):
            note(f"{some(named_paths)}: a file is given twice, and counts once")
        name, licence_found = _name_and_licence(named_paths)
        parts = None
        held_out_splits = by_split.keys() - {"", "train"}
        if keep_splits or held_out_splits:
            # The name of a split, where there is one, stands in for the file's name.
            parts = _parts_by_name(name, [split or file for split, file in distinct])
        return cls(tuple(file for _, file in distinct), name, licence or licence_found, parts)

    def origin(self, kind: str) -> dict[str, str]:
        """Return the `kind` of corpus, its `name`, and its `licence` if that is known."""
        licence = {"licence": self.licence} if self.licence else {}
        return {"kind": kind, "name": self.name} | licence


def peeked_lines(path: str | Path, *, streamed: bool = False) -> tuple[list[str], Iterator[str]]:
    """Return a file's first lines, and then all its lines, from one reading of it.

    Args:
        path: The file, or `-` for standard input, which can be read only once.
        streamed: Whether the caller keeps no lines, so that the file may have any size.
    """
    lines = read_lines(path, streamed=streamed)
    first = list(islice(lines, _LINES_LOOKED_AT))
    return first, chain(first, lines)


def _expanded(paths: Files) -> list[str | Path]:
    """Fill in patterns such as `*.txt`, for callers that have no shell."""
    expanded: list[str | Path] = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        matches = [] if Path(path).exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        expanded.extend(matches or [path])
    return expanded


def _files_at(path: str | Path) -> list[str | Path]:
    """Return the CoNLL-U files of a folder, or else just the path itself."""
    if path == "-" or not Path(path).is_dir():
        return [path]
    require_not_output(path)
    files = sorted(
        file
        for file in Path(path).iterdir()
        if has_conllu_name(file) and not file.name.startswith(".")
    )
    if not files:
        raise error_at(path, None, "the folder has no .conllu or .conllu.gz file")
    # Unpacking a file often leaves its archive beside it.
    return [file for file in files if file.with_suffix("") not in files]


def _parts_by_name(name: str, files: Sequence[str | Path]) -> tuple[int, ...]:
    """Return each file's part, by the last word of its name that is train, dev or test.

    The name of a split may stand among the `files`, in place of a file that was given for it.
    """
    parts = []
    for file in files:
        words = re.findall("[a-z]+", Path(file).name.lower())
        named = [_PART_BY_NAME[word] for word in words if word in _PART_BY_NAME]
        if not named:
            cause = "to keep a corpus's own splits, each one's name must hold train, dev or test"
            raise error_at(file, None, cause)
        parts.append(named[-1])
    for split in ("train", "test"):
        if _PART_BY_NAME[split] not in parts:
            cause = f"there is no {split} file, so its own splits cannot be kept"
            raise error_at(name, None, cause)
    return tuple(parts)


def _name_and_licence(paths: list[str | Path]) -> tuple[str, str | None]:
    """Return a name for the corpus in these files or folders, and the licences found with them."""
    folders = [_corpus_folder(path) for path in paths]
    names = [(folder or Path(path)).name for path, folder in zip(paths, folders, strict=True)]
    if len(set(folders)) == 1 and folders[0] and not Path(paths[0]).is_dir():
        # These are some files of one treebank, so the name says which.
        names = [f"{folders[0].name} ({some(Path(path).name for path in paths)})"]
    licences = dict.fromkeys(_licence_in(folder) if folder else None for folder in folders)
    licence = "; ".join(text or "unknown" for text in licences) if any(licences) else None
    return some(dict.fromkeys(names)), licence


def _corpus_folder(path: str | Path) -> Path | None:
    """Return the folder that was named, or that of a Universal Dependencies file, or else None.

    The README and the licence of any other folder may be about something else.
    """
    place = Path(path).resolve()
    if place.is_dir():
        return place
    return place.parent if "-ud-" in place.name else None  # as in en_ewt-ud-train.conllu


def _licence_in(folder: Path) -> str | None:
    """Return the licence that a folder's README states, or how its licence file begins."""

    def texts(stem: str) -> list[str]:
        found = sorted(
            file for file in folder.glob("*") if file.stem.lower() == stem and file.is_file()
        )
        for file in found:
            require_not_output(file)
        return [file.read_text(encoding="utf-8-sig", errors="replace").strip() for file in found]

    stated = [line for text in texts("readme") for line in _LICENCE_LINE.findall(text)]
    stated += [text.partition("\n\n")[0] for text in texts("license") + texts("licence") if text]
    return " ".join(stated[0].split())[:_LONGEST_LICENCE] if stated else None
