"""Read CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its columns.

The `conllu` package cannot serve here. Its errors name no line, it cuts a form at two spaces, and
it is ten times slower.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at

EMPTY = "_"  # a cell without a value
_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_FEWEST_COLUMNS = 8  # some tools write nothing after DEPREL
_SUFFIXES = (".conllu", ".conllup")
# The ID of a multiword token, such as 3-4, or of an empty node (an elided word), such as 5.1.
_RANGE_OR_EMPTY_NODE = re.compile(r"\d{1,9}[-.]\d{1,9}")
_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b", re.IGNORECASE)
_DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
# A line that starts with an ID, and has at least eight columns with tabs, or all ten with spaces.
# With spaces, HEAD must be a number or `_`, so that a line of prose is unlikely to match.
_WORD_LINE = re.compile(r"\d+(-\d+)?((\t[^\t]*){7}|( +\S+){5} +(\d+|_)( +\S+){3}\s*$)")
_SPACE = re.compile(r"\s")


class MultiwordToken(NamedTuple):
    """One written token for the words with the IDs `first` to `last`, as in `3-4 didn't`."""

    line: int
    first: int
    last: int
    form: str
    misc: str


class Sentence(NamedTuple):
    """A sentence's syntactic words, column by column and as typed. Empty nodes are left out.

    A syntactic word is a node of the tree. One written token, such as `didn't`, may be several.

    Attributes:
        starts_document: Whether a `# newdoc` comment stands before it.
        lines: The line of each word in the file.
        tags: The column UPOS.
        relations: The column DEPREL.
        multiword_tokens: The written tokens that stand for several of its words.
    """

    starts_document: bool
    lines: Sequence[int]
    forms: Sequence[str]
    lemmas: Sequence[str]
    tags: Sequence[str]
    features: Sequence[str]
    heads: Sequence[str]
    relations: Sequence[str]
    misc: Sequence[str]
    multiword_tokens: Sequence[MultiwordToken]


class SurfaceToken(NamedTuple):
    """A token as it was written, which is `text[start:end]` of its sentence.

    It has the FORM, UPOS and DEPREL of each syntactic word that it stands for.
    """

    start: int
    end: int
    forms: tuple[str, ...]
    tags: tuple[str, ...]
    relations: tuple[str, ...]


class SurfaceSentence(NamedTuple):
    """A sentence as it was written, with its tokens and the line of its first word."""

    text: str
    tokens: list[SurfaceToken]
    line: int
    starts_document: bool


def is_conllu(path: object, first_lines: Iterable[str]) -> bool:
    """Return whether the file at `path`, which begins with `first_lines`, is CoNLL-U.

    Its name can decide, or its declared columns, or else its first line that is not a comment.
    """
    if has_conllu_name(path):
        return True
    for line in first_lines:
        if _DECLARED_COLUMNS.match(line):
            return True
        if line.strip() and not line.startswith("#"):
            return bool(_WORD_LINE.match(line))
    return False


def has_conllu_name(path: object) -> bool:
    """Return whether a `path` ends in .conllu or .conllup, perhaps followed by .gz."""
    return str(path).lower().removesuffix(".gz").endswith(_SUFFIXES)


def as_token(form: str) -> str:
    """Return a `form` with `_` in place of each space, so that it stays one word."""
    return _SPACE.sub("_", form)


def lower_case(text: str) -> str:
    """Return `text` in lower case.

    `str.lower` would leave a combining dot after the `i` of `İ`, which gives the capital away.
    """
    return text.replace("İ", "i").replace("I\u0307", "i").lower()


def surface_sentences(lines: Iterable[str], source: object) -> Iterator[SurfaceSentence]:
    """Yield each sentence in the `lines` of the file `source` as it was written.

    Multiword tokens stand in place of their words, and `SpaceAfter=No` is obeyed. Nothing is
    normalised, spaces inside a form stay, and the file need not have heads.
    """
    for sentence in parse_conllu(lines, source):
        text = space = ""
        tokens = []
        for form, misc, words in _written_tokens(sentence, source):
            start = len(text) + len(space)
            text += space + _unpadded(form)
            space = "" if "SpaceAfter=No" in misc.strip().split("|") else " "
            forms = tuple(map(_unpadded, sentence.forms[words]))
            tags = tuple(map(_unpadded, sentence.tags[words]))
            relations = tuple(map(_unpadded, sentence.relations[words]))
            tokens.append(SurfaceToken(start, len(text), forms, tags, relations))
        yield SurfaceSentence(text, tokens, sentence.lines[0], sentence.starts_document)


def _unpadded(cell: str) -> str:
    """Strip a cell, unless it is nothing but white space, which may be a real token."""
    return cell.strip() or cell


def _written_tokens(sentence: Sentence, source: object) -> Iterator[tuple[str, str, slice]]:
    """Yield each token's form, its MISC column, and the slice of the words that it stands for."""
    # IDs count from 1, so a word's index is its ID less 1.
    done = 0  # how many words have been yielded
    for token in sentence.multiword_tokens:
        if not done < token.first <= token.last <= len(sentence.forms):
            cause = (
                f"the range {token.first}-{token.last} overlaps another, "
                "or is not within the sentence's words"
            )
            raise error_at(source, token.line, cause)
        if token.form in ("", EMPTY):  # its words stand for themselves
            continue
        for index in range(done, token.first - 1):
            yield sentence.forms[index], sentence.misc[index], slice(index, index + 1)
        yield token.form, token.misc, slice(token.first - 1, token.last)
        done = token.last
    for index in range(done, len(sentence.forms)):
        yield sentence.forms[index], sentence.misc[index], slice(index, index + 1)


def parse_conllu(lines: Iterable[str], source: object) -> Iterator[Sentence]:
    """Yield the sentences in the `lines` of a file, whose name in messages is `source`.

    Sentences whose words the publisher has removed are left out. If those are the majority, the
    file is refused once it has been read to the end.
    """
    kept = 0
    removed = []
    starts_document = False  # a sentence that is left out passes this on to the next
    for sentence in _sentences(lines, source):
        starts_document |= sentence.starts_document
        has_no_forms = sentence.forms.count(EMPTY) == len(sentence.forms)
        # A sentence of punctuation may really consist of underscores.
        if has_no_forms and not {"PUNCT", "SYM"}.issuperset(sentence.tags):
            removed.append(sentence.lines[0])
        else:
            kept += 1
            yield sentence._replace(starts_document=True) if starts_document else sentence
            starts_document = False
    cause = (
        f"the words of {len(removed):,} of {len(removed) + kept:,} sentences were removed "
        "(every form is _)"
    )
    if len(removed) > kept:
        advice = "as is done for copyright; the treebank's README says how to put them back"
        raise error_at(source, removed[0], f"{cause}, {advice}")
    if removed:
        note_at(source, removed[0], f"{cause}; those sentences were left out")
    if not kept:
        raise error_at(source, None, "the file has no sentences")


def _sentences(lines: Iterable[str], source: object) -> Iterator[Sentence]:
    """Split the lines into sentences. One ends at a blank line, or where the IDs start again."""
    rows: list[list[str]] = []  # the cells of each word, of which ID and FORM come first
    word_lines: list[int] = []
    multiword: list[MultiwordToken] = []
    columns: tuple[str, ...] = _COLUMNS
    starts_document = False
    saw_newdoc = False  # whether a `# newdoc` has come since the last sentence began

    def finished() -> Sentence:
        _, forms, lemmas, tags, _, features, heads, relations, _, misc = zip(*rows, strict=True)
        return Sentence(
            starts_document,
            word_lines,
            forms,
            lemmas,
            tags,
            features,
            heads,
            relations,
            misc,
            multiword,
        )

    for number, line in enumerate(lines, 1):
        row = line.split("\t")
        # Most lines are well-formed words, which need none of the checks below.
        is_next_word = (
            columns is _COLUMNS
            and len(row) == len(_COLUMNS)
            and row[0] == str(len(rows) + 1)
            and row[1]
        )
        if not is_next_word:
            # Files that were joined by `cat` keep their byte-order marks.
            line = line.lstrip("\ufeff").strip()
            if line.startswith("#") and _is_comment(line, columns):
                saw_newdoc |= bool(_NEW_DOCUMENT.match(line))
                columns = _declared_columns(line, source, number) or columns
                continue
            row = _cells(line, columns, source, number) if line else []
            # A sentence starts with the ID 1, or with a range such as 1-2.
            if rows and (not row or row[0].partition("-")[0] == "1"):
                yield finished()
                rows, word_lines, multiword = [], [], []
            if not row:
                continue
            if _RANGE_OR_EMPTY_NODE.fullmatch(row[0]):
                if "-" in row[0]:  # otherwise it is an empty node, which is dropped
                    first, last = map(int, row[0].split("-"))
                    multiword.append(MultiwordToken(number, first, last, form=row[1], misc=row[-1]))
                continue
            if row[0] != str(len(rows) + 1):
                cause = f"expected the word with ID {len(rows) + 1}, not {row[0][:20]!r}"
                raise error_at(source, number, cause)
        if not rows:
            starts_document = saw_newdoc
            saw_newdoc = False
        elif len(rows) == limits.SENTENCE_WORDS:
            cause = f"the sentence is past the limit of {limits.SENTENCE_WORDS:,} words"
            raise error_at(source, word_lines[0], cause)
        rows.append(row)
        word_lines.append(number)
    if rows:
        yield finished()


def _is_comment(line: str, columns: tuple[str, ...]) -> bool:
    """Return whether a `line` that starts with # is a comment.

    If the first column is not the ID, a line that has every column is a word, such as #hashtag.
    """
    return columns[0] == "ID" or line.count("\t") != len(columns) - 1


def _cells(line: str, columns: tuple[str, ...], source: object, number: int) -> list[str]:
    """Return a line's cells in the ten standard columns, with `_` in those that the file lacks."""
    begins_as_usual = columns[:_FEWEST_COLUMNS] == _COLUMNS[:_FEWEST_COLUMNS]
    fewest = _FEWEST_COLUMNS if begins_as_usual else len(columns)
    cells = [cell.strip() for cell in line.split("\t")]
    if len(cells) < fewest and len(line.split()) == len(columns):
        cells = line.split()  # an editor turned the tabs into spaces
    by_column = dict(zip(columns, cells, strict=False))
    # Only words are checked, since ranges and empty nodes have no place in the tree.
    if not _RANGE_OR_EMPTY_NODE.fullmatch(by_column.get("ID", "")):
        if not fewest <= len(cells) <= len(columns):
            subject = "a word of CoNLL-U"
            if columns is not _COLUMNS:
                subject = "by its global.columns, a word of this file"
            cause = (
                f"{subject} has {len(columns)} columns with tabs between them, "
                f"and this line has {len(cells)}"
            )
            raise error_at(source, number, cause)
        if not by_column["FORM"]:
            raise error_at(source, number, "the word has no form")
    return [by_column.get(name, EMPTY) for name in _COLUMNS]


def _declared_columns(comment: str, source: object, number: int) -> tuple[str, ...] | None:
    """Return the columns that `# global.columns = ...` names, or None for any other comment."""
    match = _DECLARED_COLUMNS.match(comment)
    if not match:
        return None
    names = tuple(match[1].upper().split())
    if not {"ID", "FORM"}.issubset(names) or len(set(names)) < len(names):
        raise error_at(source, number, "global.columns must name ID and FORM, and no column twice")
    # Callers recognise the standard columns with `is`.
    return _COLUMNS if names == _COLUMNS else names
