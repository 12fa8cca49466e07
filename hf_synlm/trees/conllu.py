"""Sentences in CoNLL-U, the format of Universal Dependencies.

The `conllu` package names no line, cuts a form at two spaces, and is ten times slower, so it cannot serve here.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at

EMPTY = "_"
_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_USED_COLUMNS = 8
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b", re.IGNORECASE)
_WORD_LINE = re.compile(r"\d+(-\d+)?((\t[^\t]*){7}|( +\S+){5} +(\d+|_)( +\S+){3}\s*$)")
_SPACE = re.compile(r"\s")


class Sentence(NamedTuple):
    """The columns of its words, as typed, and each word's line."""

    starts_document: bool
    lines: Sequence[int]
    forms: Sequence[str]
    lemmas: Sequence[str]
    tags: Sequence[str]
    features: Sequence[str]
    heads: Sequence[str]
    relations: Sequence[str]


def is_conllu(path: object, first_lines: Iterable[str]) -> bool:
    """By the file's name, or else by its first line that is no comment."""
    first = next((line for line in first_lines if line.strip() and not line.startswith("#")), "")
    return has_conllu_name(path) or bool(_WORD_LINE.match(first))


def has_conllu_name(path: object) -> bool:
    return str(path).lower().removesuffix(".gz").endswith(".conllu")


def as_token(form: str) -> str:
    return _SPACE.sub("_", form)


def parse_conllu(lines: Iterable[str], source: object) -> Iterator[Sentence]:
    """Without ranges and empty nodes, and without the sentences whose words the publisher took out."""
    kept, removed = 0, []
    for sentence in _sentences(lines, source):
        if sentence.forms.count(EMPTY) == len(sentence.forms) and not {"PUNCT", "SYM"}.issuperset(sentence.tags):
            removed.append(sentence.lines[0])
        else:
            kept += 1
            yield sentence
    cause = f"the words of {len(removed):,} of {len(removed) + kept:,} sentences were removed (every form is _)"
    if len(removed) > kept:
        advice = "as is done for copyright; the treebank's README says how to put them back"
        raise error_at(source, removed[0], f"{cause}, {advice}")
    if removed:
        note_at(source, removed[0], f"{cause}; those sentences were left out")
    if not kept:
        raise error_at(source, None, "the file has no sentences")


def _sentences(lines: Iterable[str], source: object) -> Iterator[Sentence]:
    rows: list[list[str]] = []
    numbers: list[int] = []
    starts_document = is_announced = False

    def finished() -> Sentence:
        _, forms, lemmas, tags, _, features, heads, relations, *_ = zip(*rows, strict=False)
        return Sentence(starts_document, numbers, forms, lemmas, tags, features, heads, relations)

    for number, line in enumerate(lines, 1):
        row = line.split("\t")
        is_next_word = len(row) == len(_COLUMNS) and row[0] == str(len(rows) + 1) and row[1]
        if not is_next_word:
            line = line.lstrip("\ufeff").strip()  # files joined by `cat` keep their byte-order marks
            if line.startswith("#"):
                is_announced |= bool(_NEW_DOCUMENT.match(line))
                _check_declared_columns(line, source, number)
                continue
            row = _cells(line, source, number) if line else []
            if row and _RANGE_OR_EMPTY_NODE.fullmatch(row[0]):
                continue
            if rows and (not row or row[0] == "1"):
                yield finished()
                rows, numbers = [], []
            if not row:
                continue
            if row[0] != str(len(rows) + 1):
                raise error_at(source, number, f"expected the word with ID {len(rows) + 1}, not {row[0][:20]!r}")
        if not rows:
            starts_document, is_announced = is_announced, False
        elif len(rows) == limits.SENTENCE_WORDS:
            raise error_at(source, numbers[0], f"the sentence is past the limit of {limits.SENTENCE_WORDS:,} words")
        rows.append(row)
        numbers.append(number)
    if rows:
        yield finished()


def _cells(line: str, source: object, number: int) -> list[str]:
    cells = [cell.strip() for cell in line.split("\t")]
    if len(cells) < len(_COLUMNS) == len(line.split()) and len(cells) < _USED_COLUMNS:
        cells = line.split()  # an editor turned the tabs into spaces
    if _RANGE_OR_EMPTY_NODE.fullmatch(cells[0]):
        return cells
    if not _USED_COLUMNS <= len(cells) <= len(_COLUMNS):
        cause = f"a word of CoNLL-U has {len(_COLUMNS)} columns with tabs between them, and this line has {len(cells)}"
        raise error_at(source, number, cause)
    if not cells[1]:
        raise error_at(source, number, "the word has no form")
    return cells


def _check_declared_columns(comment: str, source: object, number: int) -> None:
    key, _, names = comment[1:].partition("=")
    if key.strip() == "global.columns" and tuple(names.upper().split()[:_USED_COLUMNS]) != _COLUMNS[:_USED_COLUMNS]:
        raise error_at(source, number, f"the columns must begin with {' '.join(_COLUMNS[:_USED_COLUMNS])}")
