"""Finding the treebanks that a command names, and reading each as one language."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from hf_synlm.data.folds import Fold
from hf_synlm.data.sources.base import SPLITS
from hf_synlm.data.sources.files import CorpusFiles
from hf_synlm.data.sources.orderings import OrderingSource
from hf_synlm.data.subwords import train_subwords
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.lines import read_lines
from hf_synlm.io.notes import note_at
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.studies.languages.settings import LanguagesSettings, name_and_path
from hf_synlm.studies.study import counted
from hf_synlm.trees.conllu import has_conllu_name
from hf_synlm.trees.dependencies import has_crossing_arcs
from hf_synlm.trees.ordering_search import RelationCounts
from hf_synlm.trees.orderings import Ordering

FEWEST_SENTENCES = 50
_FEWEST_RELATIONS = 2
_SPLIT_NAMES = ("train", "dev", "test")
_UD_FILE = re.compile(
    r"([a-z]{2,3})_\w+-ud-"
)  # as in en_ewt-ud-dev.conllu, which starts with its language's code


def named_treebanks(arguments: Iterable[str]) -> dict[str, Path]:
    """Each language's file or folder, by its name. The folder of a release stands for the treebanks in it."""
    named: dict[str, Path] = {}
    for name, path in (found for argument in arguments for found in _treebanks_at(argument)):
        if not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", name):
            raise error_at(
                path,
                None,
                f"{name!r} cannot be a language's name, which is part of its files' names",
            )
        if not named.setdefault(name, path).samefile(path):
            raise error_at(
                path,
                None,
                f"{named[name]} is called {name} too; name one of them, as in NAME={path}",
            )
        for file in [path, *_conllu_files(path)]:
            require_not_output(file)
    parts = [path for path in named.values() if path.is_file() and "-ud-" in path.name]
    if len({path.resolve().parent for path in parts}) < len(parts):
        note_at(
            parts[0],
            None,
            "each file counts as a language; to join a treebank's files, name their folder",
        )
    return named


def _treebanks_at(argument: str) -> Iterator[tuple[str, Path]]:
    name, typed = name_and_path(argument)
    path = Path(typed)
    if not path.exists():
        raise error_at(path, None, "there is no such file or folder")
    if path.is_dir() and not _conllu_files(path):
        folders = sorted(folder for folder in path.iterdir() if folder.is_dir())
        if treebanks := [
            folder for folder in folders if folder.name.startswith("UD_") or _conllu_files(folder)
        ]:
            if name:
                raise error_at(
                    path,
                    None,
                    f"this is a folder of treebanks, so it cannot be one language, {name}",
                )
            require_not_output(path)
            yield from ((folder.name, folder) for folder in treebanks)
            return
    yield name or _usual_name(path), path


def _conllu_files(path: Path) -> list[Path]:
    return [file for file in path.glob("[!.]*") if has_conllu_name(file)]


def _usual_name(path: Path) -> str:
    """A folder's name, or a file's stem. `dev.conllu` alone would name no language, so its folder's name goes first."""
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    if path.is_dir():
        return path.name
    stem = Path(path.name.removesuffix(".gz")).stem
    return f"{path.parent.name}-{stem}" if stem.lower() in _SPLIT_NAMES else stem


def read_language(
    path: Path, config: LanguagesSettings, grammars: Mapping[str, Ordering | None]
) -> OrderingSource:
    """One language, under these grammars."""
    files = CorpusFiles.at(path, keep_splits=config.keep_splits)
    codes = sorted({match[1] for file in files.paths if (match := _UD_FILE.match(Path(file).name))})
    if len(codes) > 1:
        raise error_at(
            path,
            None,
            f"its files are of the languages {some(codes)}; give each a folder of its own",
        )
    contents = map(read_lines, files.paths)
    source = OrderingSource.read(
        files, contents, relations=None, in_folds=True, words=config.words_each, forms=config.forms
    )
    return source.with_grammars(grammars)


def require_usable(
    source: OrderingSource, config: LanguagesSettings, others: Mapping[str, Mapping[str, Any]]
) -> None:
    """Raise an `InputError` for whatever would stop a language's jobs. `others` has the other languages' facts."""
    if len(source.trees) < FEWEST_SENTENCES:
        cause = f"too small: {counted(len(source.trees), 'sentence')}, where a language needs {FEWEST_SENTENCES}"
        raise error_at(source.name, None, cause)
    if len(source.dependents) < _FEWEST_RELATIONS:
        raise error_at(
            source.name,
            None,
            "its dependents all have one relation, so a grammar has nothing to order",
        )
    for name, facts in others.items():
        if facts["digest"] == source.trees_digest:
            raise error_at(
                source.name, None, f"it has the same trees as {name}, which would count twice"
            )
    train_subwords("word", source.trees)  # refuses words that no tokenizer can take
    for index in [fold for fold in config.folds if fold < source.folds] or config.folds:
        fold = Fold(source, index, max_train_length=config.max_train_length)
        for split in SPLITS:
            fold.rows(split)  # refuses an empty split


def facts_of(source: OrderingSource, path: Path, notes: list[str]) -> dict[str, Any]:
    """What run.json says of a language. `sides` counts each relation's dependents before and after their heads."""
    counts = RelationCounts.of(source.trees, source.roles)
    facts = {
        key: value for key, value in source.description.items() if key not in ("kind", "orderings")
    }
    return facts | {
        "path": str(path),
        "digest": source.trees_digest,
        "folds": source.folds,
        "test_over_train": source.test_over_train,
        "crossing": float(has_crossing_arcs(source.places).mean()),
        "sides": dict(zip(counts.relations, counts.sides.tolist(), strict=True)),
        "notes": notes,
    }
