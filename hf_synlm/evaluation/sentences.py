"""Reading sentences that are in no table: lines, bracketed trees or CoNLL-U."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from hf_synlm.io.errors import InputError
from hf_synlm.io.files import read_text
from hf_synlm.io.prose import require_prose
from hf_synlm.trees.conllu import SurfaceSentence, is_conllu, surface_sentences
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import trees_if_any

# A file, or sentences, each a string, a list of words or a bracketed tree.
Sentences = str | PathLike[str] | Iterable[str | Sequence[str]]
# `-` for standard input, a name with a suffix, or a path that starts with `.`, `/` or `~`.
_FILE_NAME = re.compile(r"-|\S*\.[a-z][a-z0-9]{1,5}|[./~]\S*/\S+", re.IGNORECASE)
_INSTEAD_OF_KEYS = "give only the sentences, as in data['sentence'], or a data frame and its column"


def path_of(sentences: object) -> str | None:
    """Return the file that the user means, or None if these are the sentences themselves.

    A string names a file if there is one of that name, or if it looks like a path and so cannot
    be a sentence.
    """
    if isinstance(sentences, str):
        # Path.is_file raises on a sentence that is too long for a file's name.
        is_path = _FILE_NAME.fullmatch(sentences) or os.path.isfile(sentences)  # noqa: PTH113
        return sentences if is_path else None
    return os.fspath(sentences) if isinstance(sentences, PathLike) else None


def read_sentences(sentences: Sentences) -> Forest | list[SurfaceSentence] | list[list[str]]:
    """Read a file, a string or a list of sentences.

    Returns:
        A `Forest` for bracketed trees, a `SurfaceSentence` for each sentence of CoNLL-U, or else a
        list of strings for each sentence. That list holds the whole line, or the separate words if
        the user listed them.

    Raises:
        InputError: If the input is a table, or in another format.
    """
    path = path_of(sentences)
    if path:
        text = read_text(path, composed=False)  # accents stay encoded as the user wrote them
        lines = text.split("\n")
        if is_conllu(path, lines):
            return list(surface_sentences(lines, path))
        trees = trees_if_any(lines, path)
        if trees is not None:
            return trees
        require_prose(path, text)  # refuses a table, or another format
        return [[line] for line in lines]
    if hasattr(sentences, "columns"):  # a data frame, recognised without importing pandas
        raise InputError("these sentences are a table: name their column")
    if isinstance(sentences, Mapping):
        raise InputError(f"the input is a dictionary: {_INSTEAD_OF_KEYS}")
    if isinstance(sentences, str):
        strings = [[line] for line in sentences.split("\n")]
    else:
        numbered = enumerate(sentences, 1)  # type: ignore[arg-type]
        strings = [_strings_of(number, sentence) for number, sentence in numbered]
    trees = trees_if_any([" ".join(parts) for parts in strings], "the sentences")
    return strings if trees is None else trees


def _strings_of(number: int, sentence: object) -> list[str]:
    """Return a list of words as it is, and a string as a list of one. Refuse anything else."""
    if isinstance(sentence, Mapping):  # such as a row of a Hugging Face dataset
        raise InputError(f"sentence {number} is a dictionary: {_INSTEAD_OF_KEYS}")
    is_list = isinstance(sentence, Iterable) and not isinstance(sentence, str)
    parts: list[Any] = list(sentence) if is_list else [sentence]  # type: ignore[call-overload]
    if not all(isinstance(part, str) for part in parts) or not "".join(parts).strip():
        cause = "expected a string or a list of words, and not an empty one"
        raise InputError(f"sentence {number} is {sentence!r}: {cause}")
    return parts
