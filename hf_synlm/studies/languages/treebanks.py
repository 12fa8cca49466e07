"""Finding the treebanks that a command names, and reading each as one language."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain, starmap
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
_STEMS_OF_SPLITS = ("train", "dev", "test")
# A Universal Dependencies file starts with its language's code, as en_ewt-ud-dev.conllu does.
_UD_FILE = re.compile(r"([a-z]{2,3})_\w+-ud-")
# The name goes into file names, so it may have no slash, backslash or control character.
_LANGUAGE_NAME = re.compile(r"[^/\\\x00-\x1f]{1,100}")


def named_treebanks(arguments: Iterable[str]) -> dict[str, Path]:
    """Find the treebanks that a command names.

    Args:
        arguments: Files or folders, perhaps as NAME=PATH. The folder of a release of Universal
            Dependencies stands for all the treebanks in it.

    Returns:
        Each language's file or folder, by the language's name.
    """
    return treebanks_at(map(name_and_path, arguments))


def treebanks_at(places: Iterable[tuple[str, str]]) -> dict[str, Path]:
    """Find and check the treebanks at some `places`, each of which is a name and a path.

    An empty name is taken from the path. The result is as for `named_treebanks`.
    """
    named: dict[str, Path] = {}
    for name, path in chain.from_iterable(starmap(_treebanks_of_place, places)):
        if not _LANGUAGE_NAME.fullmatch(name):
            cause = f"{name!r} cannot be a language's name, which is part of its files' names"
            raise error_at(path, None, cause)
        named.setdefault(name, path)
        if not named[name].samefile(path):
            cause = f"{named[name]} is called {name} too; name one of them, as in NAME={path}"
            raise error_at(path, None, cause)
        for file in [path, *_conllu_files(path)]:
            require_not_output(file)
    ud_files = [path for path in named.values() if path.is_file() and "-ud-" in path.name]
    some_share_a_folder = len({path.resolve().parent for path in ud_files}) < len(ud_files)
    if some_share_a_folder:
        text = "each file counts as a language; to join a treebank's files, name their folder"
        note_at(ud_files[0], None, text)
    return named


def _treebanks_of_place(name: str, typed: str) -> list[tuple[str, Path]]:
    """Return the name and path of each treebank that one `typed` path stands for."""
    path = Path(typed)
    if not path.exists():
        raise error_at(path, None, "there is no such file or folder")
    treebanks = _treebanks_of_release(path)
    if not treebanks:
        return [(name or _usual_name(path), path)]
    if name:
        cause = f"this is a folder of treebanks, so it cannot be one language, {name}"
        raise error_at(path, None, cause)
    require_not_output(path)
    return [(folder.name, folder) for folder in treebanks]


def _treebanks_of_release(path: Path) -> list[Path]:
    """Return the treebanks' folders inside a path, unless it is a treebank itself."""
    if not path.is_dir() or _conllu_files(path):
        return []
    folders = sorted(folder for folder in path.iterdir() if folder.is_dir())
    return [folder for folder in folders if folder.name.startswith("UD_") or _conllu_files(folder)]


def _conllu_files(path: Path) -> list[Path]:
    return [file for file in path.glob("[!.]*") if has_conllu_name(file)]


def _usual_name(path: Path) -> str:
    """Return a language's default name, which is its folder's name or its file's stem."""
    # "." and ".." show no name until they are resolved. Any other link keeps its own name.
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    if path.is_dir():
        return path.name
    stem = Path(path.name.removesuffix(".gz")).stem
    # A file such as dev.conllu names no language, so its folder's name goes first.
    return f"{path.parent.name}-{stem}" if stem.lower() in _STEMS_OF_SPLITS else stem


def read_language(
    path: Path, config: LanguagesSettings, grammars: Mapping[str, Ordering | None]
) -> OrderingSource:
    """Read one language's treebank.

    Args:
        path: Its file or folder.
        config: The study's settings.
        grammars: The ordering grammars by name. Each gives every dependency relation a side of its
            head and a distance from it. A built-in one is None, as its name defines it.

    Returns:
        The trees, which can be arranged under each of the grammars.
    """
    files = CorpusFiles.at(path, keep_splits=config.keep_splits)
    matches = [_UD_FILE.match(Path(file).name) for file in files.paths]
    codes = sorted({match[1] for match in matches if match})
    if len(codes) > 1:
        cause = f"its files are of the languages {some(codes)}; give each a folder of its own"
        raise error_at(path, None, cause)
    contents = map(read_lines, files.paths)
    source = OrderingSource.read(
        files,
        contents,
        relations=None,  # no table groups the relations, so a grammar can place each by itself
        in_folds=True,
        words=config.words_each,  # the most words to take from the treebank
        forms=config.forms,  # whether models read words, lemmas or parts of speech
    )
    return source.with_grammars(grammars)


def require_usable(
    source: OrderingSource, config: LanguagesSettings, others: Mapping[str, Mapping[str, Any]]
) -> None:
    """Raise an `InputError` now for whatever would stop a language's jobs later.

    Args:
        source: The language's treebank.
        config: The study's settings.
        others: What `facts_of` gave for each other language, by name.
    """
    if len(source.trees) < FEWEST_SENTENCES:
        size = counted(len(source.trees), "sentence")
        cause = f"too small: {size}, where a language needs {FEWEST_SENTENCES}"
        raise error_at(source.name, None, cause)
    if len(source.dependents) < _FEWEST_RELATIONS:  # it has an entry for each relation
        cause = "its dependents all have one relation, so a grammar has nothing to order"
        raise error_at(source.name, None, cause)
    for name, facts in others.items():
        if facts["digest"] == source.trees_digest:
            cause = f"it has the same trees as {name}, which would count twice"
            raise error_at(source.name, None, cause)
    train_subwords("word", source.trees)  # refuses words that no tokenizer can take
    # A language may lack some of the folds. If it lacks all, `Fold` refuses the first.
    present = [fold for fold in config.folds if fold < source.folds]
    for index in present or config.folds:
        fold = Fold(source, index, max_train_length=config.max_train_length)
        for split in SPLITS:
            fold.rows(split)  # refuses an empty split


def facts_of(source: OrderingSource, path: Path, notes: list[str]) -> dict[str, Any]:
    """Return what run.json says of a language.

    Args:
        source: The language's treebank.
        path: Where it was read from.
        notes: The warnings that reading it gave.

    Returns:
        The source's description, and more. `crossing` is the share of sentences whose arcs cross,
        and `sides` counts each relation's dependents before and after their heads.
        `test_over_train` is the ratio of test to training sentences, over all folds.
    """
    counts = RelationCounts.of(source.trees, source.roles)  # the roles are the relations' names
    description = source.description
    # The kind of source and the grammars' names say nothing about this language.
    facts = {key: description[key] for key in description if key not in ("kind", "orderings")}
    places_in_text = source.places  # where each tree's words stand in the treebank
    return facts | {
        "path": str(path),
        "digest": source.trees_digest,
        "folds": source.folds,
        "test_over_train": source.test_over_train,
        "crossing": float(has_crossing_arcs(places_in_text).mean()),
        "sides": dict(zip(counts.relations, counts.sides.tolist(), strict=True)),
        "notes": notes,
    }
