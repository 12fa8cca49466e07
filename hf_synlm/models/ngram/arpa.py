"""The ARPA text format of back-off models."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.subwords import END, SPECIAL_TOKENS, START, UNKNOWN
from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS, TOKEN_MASK, BackoffModel
from hf_synlm.models.ngram.table import ABSENT, NgramTable, children

_LOG_OF_ZERO = -99
_MISSING_UNKNOWN = 1e-100  # as in KenLM
_HEADING = re.compile(r"\n[ \t]*\\(?:(\d{1,9})-grams:|end\\)[ \t]*(?=\n|\Z)", re.IGNORECASE)
_COUNT = re.compile(
    r"^[ \t]*ngram[ \t]+(\d{1,9})[ \t]*=[ \t]*(\d{1,18})[ \t]*$", re.IGNORECASE | re.MULTILINE
)


class _Section(NamedTuple):
    """The n-grams of one length. One that the file lacks has line 0 and no probability yet."""

    lines: Ints
    tokens: Ints
    probability: Floats
    backoff: Floats


def format_arpa(model: BackoffModel, spellings: Sequence[str]) -> str:
    """The model as the text of an ARPA file. `model.unseen` goes to <unk>, unless that has a unigram."""
    key, order = model.trie.key, model.context + 1
    depth = np.searchsorted(
        [model.trie.nodes_up_to(length) for length in range(order)], np.arange(len(key)), "right"
    )
    with np.errstate(divide="ignore"):
        probability, backoff, unseen = (
            np.maximum(np.log10(values), _LOG_OF_ZERO)
            for values in (model.probability, model.backoff, model.unseen)
        )
    sections: list[list[str]] = [[] for _ in range(order + 1)]
    if UNKNOWN not in key:
        sections[1].append(
            f"{unseen:.10g}\t{SPECIAL_TOKENS[UNKNOWN]}" + ("\t0" if order > 1 else "")
        )
    texts = [""]
    for node, packed in enumerate(key[1:].tolist(), 1):
        texts.append(f"{texts[packed >> TOKEN_BITS]} {spellings[packed & TOKEN_MASK]}".lstrip())
        weight = f"\t{backoff[node]:.10g}" if depth[node] < order else ""
        sections[depth[node]].append(f"{probability[node]:.10g}\t{texts[node]}{weight}")
    lines = [
        "\\data\\",
        *(f"ngram {length}={len(sections[length])}" for length in range(1, order + 1)),
    ]
    for length in range(1, order + 1):
        lines += ["", f"\\{length}-grams:", *sections[length]]
    return "\n".join([*lines, "", "\\end\\", ""])


def read_arpa(
    path: str | Path, spellings: Sequence[str] | None = None
) -> tuple[NgramTable, dict[str, int]]:
    """The model, and the id of each token as the file spells it. Only spaces and tabs part words, as in KenLM.

    With `spellings`, those are the tokens.
    """
    sections: list[_Section] = []
    ids = {spelling: index for index, spelling in enumerate(spellings or SPECIAL_TOKENS)}
    for length, lines, words, probability, backoff in _sections(path):
        if length == 1 and not spellings:
            _add_unigrams(path, ids, dict(zip(words, lines, strict=True)))
        try:
            tokens = np.array([ids[word] for word in words], np.int32).reshape(-1, length)
        except KeyError as error:
            [word] = error.args
            cause = (
                f"the tokenizer has no token {word!r}"
                if spellings
                else f"{word!r} is not among the 1-grams"
            )
            raise error_at(path, lines[words.index(word) // length], cause) from None
        kept = (tokens[:, 1:] != START).all(1)  # some tools list <s> <s>, which can never be scored
        parts = (
            np.array(lines, np.int64),
            tokens,
            10 ** np.array(probability),
            10 ** np.array(backoff),
        )
        sections.append(_Section(*(part[kept] for part in parts)))
    if START not in sections[0].tokens:
        sections[0] = _extended(sections[0], np.array([[START]]))
    return _table(path, sections), ids


def _add_unigrams(path: str | Path, ids: dict[str, int], line_of: dict[str, int]) -> None:
    for special in (UNKNOWN, START, END):
        spelling = SPECIAL_TOKENS[special]
        if spelling not in line_of and spelling.upper() in line_of:
            ids[spelling.upper()] = special
        elif spelling.upper() in line_of:
            note_at(
                path,
                line_of[spelling.upper()],
                f"the file has {spelling} too, so {spelling.upper()} is a word",
            )
        elif spelling not in line_of and special != START:
            cost = f"{'an unknown word' if special == UNKNOWN else 'the end'} has next to no probability"
            note_at(path, None, f"there is no {spelling} among the 1-grams, so {cost}")
    words = [word for word in line_of if word not in ids]
    ids.update(
        zip(words, range(len(SPECIAL_TOKENS), len(SPECIAL_TOKENS) + len(words)), strict=True)
    )


def _table(path: str | Path, sections: list[_Section]) -> NgramTable:
    """The sections as one table. A context or suffix that pruning removed is added, with its backed-off value."""
    unseen = 0.0 if UNKNOWN in sections[0].tokens else _MISSING_UNKNOWN
    levels = [(np.array([-1]), np.zeros(1), np.ones(1))]
    while len(levels) <= len(sections):
        length, section = len(levels), sections[len(levels) - 1]
        key, probability, backoff = map(np.concatenate, zip(*levels, strict=True))
        shorter = section.tokens[:, :-1], section.tokens[:, 1:]
        contexts, suffixes = (_nodes(key, ngrams) for ngrams in shorter)
        if (contexts == ABSENT).any() or (suffixes == ABSENT).any():
            missing = np.concatenate(
                [shorter[0][contexts == ABSENT], shorter[1][suffixes == ABSENT]]
            )
            sections[length - 2] = _extended(sections[length - 2], np.unique(missing, axis=0))
            levels.pop()
            continue
        level_key = contexts << TOKEN_BITS | section.tokens[:, -1]
        order = np.argsort(np.where(level_key == START, -1, level_key), kind="stable")
        if len(twice := np.flatnonzero(np.diff(level_key[order]) == 0)):
            first, again = section.lines[order[twice[0] : twice[0] + 2]].tolist()
            raise error_at(
                path,
                again,
                f"this {length}-gram is also on line {first}, so it has two probabilities",
            )
        filled = np.where(
            section.lines, section.probability, backoff[contexts] * probability[suffixes]
        )
        levels.append((level_key[order], filled[order], section.backoff[order]))
    key, probability, backoff = map(np.concatenate, zip(*levels, strict=True))
    probability[START_NODE] = 0  # KenLM writes log 1 here, as <s> is given
    return NgramTable(key, probability, backoff, unseen, len(sections))


def _nodes(key: Ints, ngrams: Ints) -> Ints:
    nodes = np.full(len(ngrams), ROOT, np.int64)
    for tokens in ngrams.T:
        nodes = np.where(tokens == START, START_NODE, children(key, nodes, tokens))
    return nodes


def _extended(section: _Section, ngrams: Ints) -> _Section:
    added: tuple[np.ndarray, ...] = (
        np.zeros(len(ngrams), np.int64),
        ngrams,
        np.zeros(len(ngrams)),
        np.ones(len(ngrams)),
    )
    return _Section._make(map(np.concatenate, zip(section, added, strict=True)))


def _sections(
    path: str | Path,
) -> Iterator[tuple[int, list[int], list[str], list[float], list[float]]]:
    """For each length: the n-grams' lines, their words end to end, and the logs of their two values."""
    header, *parts = _HEADING.split("\n" + read_text(path, composed=False))
    if not parts or None not in parts[2::2]:
        raise error_at(
            path, None, "not a whole ARPA file: it needs \\1-grams: and ends with \\end\\"
        )
    if header.lstrip().startswith(("iARPA", "qARPA")):
        raise error_at(
            path,
            1,
            "this is IRSTLM's own format, whose numbers mean something else; run compile-lm --text",
        )
    counts = _COUNT.findall(re.split(r"(?im)^[ \t]*\\data\\", header)[-1])
    promised, found = {int(length): int(count) for length, count in counts}, {}
    number = header.count("\n") + 1
    for length, (heading, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
        if heading is None:
            break
        if int(heading) != length or length > limits.NGRAM_ORDER:
            raise error_at(
                path, number, f"expected \\{length}-grams:, up to order {limits.NGRAM_ORDER}"
            )
        lines, words, probability, backoff = [], list[str](), [], []
        for line, text in enumerate(body.replace("\t", " ").split("\n"), number):
            cells = text.split(" ")
            if "" in cells and not (cells := list(filter(None, cells))):
                continue
            try:
                [weight] = cells[length + 1 :] or ["0"]
                probability.append(float(cells[0]))
                backoff.append(float(weight))
                if len(cells) <= length or not (probability[-1] <= 0 and backoff[-1] < 100):
                    raise ValueError
            except ValueError:
                cause = f"expected a log probability, {length} words and perhaps a back-off weight"
                raise error_at(path, line, cause) from None
            lines.append(line)
            words += cells[1 : length + 1]
        number, found[length] = number + body.count("\n") + 1, len(lines)
        if promised.get(length) != len(lines):
            break
        yield length, lines, words, probability, backoff
    if promised != found or not found.get(1):
        raise error_at(
            path,
            number,
            f"the header promises {promised} n-grams of each length, but there are {found}",
        )
