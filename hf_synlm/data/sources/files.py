"""A user's corpus files: finding them, their name and licence, and dealing their sentences into folds."""

import glob
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.sources.base import SPLITS, Split
from hf_synlm.data.sources.copies import Copies, removal
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.trees.conllu import has_conllu_name
from hf_synlm.trees.forest import Forest

Files = str | Path | Sequence[str | Path]
Paths = Files | Mapping[str, Files]  # by split, as `datasets` takes them
_PARTS, _RUN, _FEWEST_DOCUMENTS = 10, 10, 50
_FEWEST_UNITS = len(SPLITS)
_TEST, _VALIDATION, _TRAIN = 0, 1, 2  # the parts that fold 0 takes for them
_PART_BY_NAME = {"train": _TRAIN, "test": _TEST} | dict.fromkeys(("dev", "valid", "val", "validation"), _VALIDATION)
_LICENCE_LINE = re.compile(r"^Licen[cs]e:[ \t]*(\S.*)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Collection:
    """`files` are in the order given, and a folder's in the order of their names.

    `parts` is each file's split, where the corpus's own are kept.
    """

    files: tuple[str | Path, ...]
    name: str
    licence: str | None
    parts: tuple[int, ...] | None = None

    @classmethod
    def at(cls, paths: Paths, licence: str | None = None, keep_splits: bool = False) -> "Collection":
        groups = {key: _listed(group) for key, group in (paths if isinstance(paths, Mapping) else {"": paths}).items()}
        given = [path for group in groups.values() for path in group]
        if not given:
            raise InputError("name at least one file")
        split_and_file = [(key, file) for key, group in groups.items() for path in group for file in _files_at(path)]
        distinct = {(key, os.path.realpath(file)): (key, file) for key, file in split_and_file}
        if len(distinct) < len(split_and_file):
            note(f"{some(given)}: a file is given twice, and counts once")
        split_and_file = list(distinct.values())
        files = [file for _, file in split_and_file]
        homes = [_home(path) for path in given]
        names = [home.name if home else Path(path).name for path, home in zip(given, homes, strict=True)]
        if len(set(homes)) == 1 and homes[0] and not Path(given[0]).is_dir():
            names = [f"{homes[0].name} ({some(Path(path).name for path in given)})"]
        licences = dict.fromkeys(_licence_in(home) if home else None for home in homes)
        found = "; ".join(text or "unknown" for text in licences) if any(licences) else None
        name = some(dict.fromkeys(names))
        parts = (
            _own_parts(name, [key or file for key, file in split_and_file])
            if keep_splits or groups.keys() - {"", "train"}
            else None
        )
        return cls(tuple(files), name, licence or found, parts)

    @property
    def description(self) -> dict[str, Any]:
        return {"name": self.name} | ({"licence": self.licence} if self.licence else {})


def _listed(paths: Files) -> list[str | Path]:
    """With patterns such as `*.txt` filled in, for callers that have no shell."""
    listed: list[str | Path] = []
    for path in [paths] if isinstance(paths, str | Path) else paths:
        matches = [] if Path(path).exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        listed.extend(matches or [path])
    return listed


def _own_parts(name: str, files: Sequence[str | Path]) -> tuple[int, ...]:
    """Each file's part, by the last word of its name that is train, dev or test."""
    parts = []
    for file in files:
        words = [word for word in re.findall("[a-z]+", Path(file).name.lower()) if word in _PART_BY_NAME]
        if not words:
            raise error_at(file, None, "to keep a corpus's own splits, each one's name must hold train, dev or test")
        parts.append(_PART_BY_NAME[words[-1]])
    for split, part in (("train", _TRAIN), ("test", _TEST)):
        if part not in parts:
            raise error_at(name, None, f"there is no {split} file, so its own splits cannot be kept")
    return tuple(parts)


def _files_at(path: str | Path) -> list[str | Path]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    require_not_output(path)
    files = sorted(file for file in Path(path).iterdir() if has_conllu_name(file) and not file.name.startswith("."))
    if not files:
        raise error_at(path, None, "the folder has no .conllu or .conllu.gz file")
    # Unpacking a file often leaves its archive beside it.
    return [file for file in files if file.with_suffix("") not in files]


def _home(path: str | Path) -> Path | None:
    """The corpus's own folder. Any other that a file lies in has a README and a licence about something else."""
    place = Path(path).resolve()
    return place if place.is_dir() else place.parent if "-ud-" in place.name else None


def _licence_in(folder: Path) -> str | None:
    def texts(stem: str) -> list[str]:
        found = sorted(file for file in folder.glob("*") if file.stem.lower() == stem and file.is_file())
        for file in found:
            require_not_output(file)
        return [file.read_text(encoding="utf-8-sig", errors="replace").strip() for file in found]

    stated = [line for text in texts("readme") for line in _LICENCE_LINE.findall(text)]
    stated += [text.partition("\n\n")[0] for text in texts("license") + texts("licence") if text]
    return " ".join(stated[0].split())[:300] if stated else None


@dataclass(frozen=True, eq=False)
class Parts:
    """Each sentence's part. Fold i tests on part 2i, validates on part 2i + 1, and trains on the rest.

    With `copies`, it does not train on a copy of a sentence that it holds out.
    """

    of_sentence: Ints
    folds: int
    how: str
    copies: Copies | None = None

    @classmethod
    def dealt(cls, name: str, documents: Ints, is_marked: Bools) -> "Parts":
        """Documents in turn, or runs of sentences where few are marked. `documents` numbers each sentence's."""
        count = len(documents)
        if count < _FEWEST_UNITS:
            raise error_at(name, None, f"{count} sentences are too few for a train, a validation and a test set")
        places = np.arange(count)
        if len(np.unique(documents[is_marked])) >= _FEWEST_DOCUMENTS:
            is_first = np.diff(documents, prepend=-1) != 0
            within = places - np.maximum.accumulate(places * is_first)
            units, how = np.cumsum(is_first | (~is_marked & (within % _RUN == 0))) - 1, "documents"
        elif count > (_FEWEST_UNITS - 1) * _RUN:
            units, how = places // _RUN, f"runs of {_RUN} sentences"
        else:
            units, how = places, "sentences"
        folds = min(int(units[-1]) + 1, _PARTS) // 2
        return cls((units % _PARTS).astype(np.int8), folds, f"{how} dealt in turn into {_PARTS} parts")

    @classmethod
    def kept(cls, name: str, parts: Ints) -> "Parts":
        parts = parts.astype(np.int8)
        if _VALIDATION not in parts:
            train = np.flatnonzero(parts == _TRAIN)
            parts[train[-max(1, len(train) // _PARTS) :]] = _VALIDATION
            note_at(name, None, "there is no dev file, so the last tenth of the training sentences stands in for it")
        return cls(parts, 1, "the corpus's own splits")

    def take(self, rows: Ints | Bools) -> "Parts":
        copies = self.copies and Copies(self.copies.firsts[rows])
        return Parts(self.of_sentence[rows], self.folds, self.how, copies)

    def without_copies(self, name: str, trees: Forest) -> "Parts":
        """`copies` stays None if no fold has any to remove."""
        copies = Copies.among(name, trees)
        removed = []
        for fold in range(self.folds):
            is_held_out = self.of_sentence // 2 == fold
            train = np.flatnonzero(~is_held_out)
            removed.append(len(train) - len(copies.not_held_out(train, np.flatnonzero(is_held_out))))
        if not any(removed):
            return self
        by_fold = f" (by fold: {', '.join(map(str, removed))})" * (self.folds > 1)
        note_at(name, None, removal(sum(removed)) + by_fold)
        return replace(self, copies=copies)

    def splits(self, name: str, fold: int) -> dict[Split, Ints]:
        if fold >= self.folds:
            there = f"only the folds 0 to {self.folds - 1}" if self.folds > 1 else "only fold 0"
            raise error_at(name, None, f"there is no fold {fold}: {self.how} give {there}")
        is_test, is_validation = self.of_sentence == 2 * fold, self.of_sentence == 2 * fold + 1
        rows: dict[Split, Ints] = {
            "train": np.flatnonzero(~is_test & ~is_validation),
            "validation": np.flatnonzero(is_validation),
            "test": np.flatnonzero(is_test),
        }
        if self.copies:
            rows["train"] = self.copies.not_held_out(rows["train"], np.flatnonzero(is_test | is_validation))
        for split, found in rows.items():
            if not len(found):
                raise error_at(name, None, f"too few sentences: none is left for the {split} set of fold {fold}")
        return rows

    def test_over_train(self, name: str) -> float:
        """The number of test sentences over that of training sentences, in all folds."""
        folds = [self.splits(name, fold) for fold in range(self.folds)]
        return sum(len(fold["test"]) for fold in folds) / sum(len(fold["train"]) for fold in folds)


def parts_of(
    collection: Collection, starts: Sequence[Sequence[bool]], is_kept: Bools, most: int | None
) -> tuple[Ints, Parts]:
    """The rows to use among the kept sentences, and their parts. `starts` marks new documents in each file.

    `most` takes the first so many sentences, or of a corpus's own splits the first so many training ones.
    """
    rows = np.arange(is_kept.sum())
    if most is not None and most > len(rows):
        note_at(collection.name, None, f"has {len(rows):,} sentences, fewer than the {most:,} asked for")
    if collection.parts:
        parts = np.repeat(collection.parts, [len(marks) for marks in starts])[is_kept]
        rows = rows[(parts != _TRAIN) | (np.cumsum(parts == _TRAIN) <= (most or len(rows)))]
        return rows, Parts.kept(collection.name, parts[rows])
    documents = np.cumsum(np.concatenate([np.append(True, marks[1:]) for marks in starts]))
    is_marked = np.concatenate([np.logical_or.accumulate(marks) for marks in starts])
    return rows[:most], Parts.dealt(collection.name, documents[is_kept][:most], is_marked[is_kept][:most])


def digest_of(*contents: Any) -> str:
    """SHA-256 of arrays and of what JSON can hold."""
    digest = hashlib.sha256()
    for content in contents:
        written = content.tobytes() if isinstance(content, np.ndarray) else json.dumps(content).encode()
        digest.update(hashlib.sha256(written).digest())
    return digest.hexdigest()
