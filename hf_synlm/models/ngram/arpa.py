"""Reading and writing ARPA files, the text format of back-off models in KenLM and SRILM.

A header says how many n-grams there are of each length. Then a section for each length has a line
for each n-gram: its log probability, its words, and perhaps the log of its back-off weight.
Logarithms are to base 10.

In memory each n-gram is a node of a trie, and an n-gram's context is all of it but its last token.
A node's key is `(context's node << TOKEN_BITS) | last token`. The root, which is the empty n-gram,
comes first, then the start `<s>`, and then the other nodes in the order of their keys.
"""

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

# The format has no minus infinity, and writes this instead.
_LOG_OF_ZERO = -99
# A log back-off weight must be below this. No real one comes near, and a huge one would overflow.
_LOG_BACKOFF_LIMIT = 100
# An unknown word has this probability if the file has no <unk>, as in KenLM.
_MISSING_UNKNOWN = 1e-100
# A line such as \2-grams: or \end\, and a line of the header such as `ngram 2=1500`.
_HEADING = re.compile(r"\n[ \t]*\\(?:(\d{1,9})-grams:|end\\)[ \t]*(?=\n|\Z)", re.IGNORECASE)
_COUNT = re.compile(
    r"^[ \t]*ngram[ \t]+(\d{1,9})[ \t]*=[ \t]*(\d{1,18})[ \t]*$", re.IGNORECASE | re.MULTILINE
)


class _SectionText(NamedTuple):
    """The n-grams of one length, as the file has them. Their `words` stand end to end."""

    length: int
    line_numbers: list[int]
    words: list[str]
    log_probability: list[float]
    log_backoff: list[float]


class _Section(NamedTuple):
    """The n-grams of one length, with their `tokens` as [n-grams, length].

    An n-gram that the trie needs and the file lacks has the line number 0, and no probability yet.
    """

    line_numbers: Ints
    tokens: Ints
    probability: Floats
    backoff: Floats


def format_arpa(model: BackoffModel, spellings: Sequence[str]) -> str:
    """Write a model as the text of an ARPA file.

    Args:
        model: The model. If <unk> has no unigram, it gets `model.unseen`, the probability of a
            token without one.
        spellings: The spelling of each token.
    """
    key = model.trie.key
    order = model.context + 1
    # Shorter n-grams come first, so a node's length is the number of levels that end before it.
    level_ends = [model.trie.nodes_up_to(length) for length in range(order)]
    lengths = np.searchsorted(level_ends, np.arange(len(key)), "right")
    with np.errstate(divide="ignore"):
        probability = np.maximum(np.log10(model.probability), _LOG_OF_ZERO)
        backoff = np.maximum(np.log10(model.backoff), _LOG_OF_ZERO)
        unseen = np.maximum(np.log10(model.unseen), _LOG_OF_ZERO)

    sections: list[list[str]] = [[] for _ in range(order + 1)]
    if UNKNOWN not in key:  # a unigram's key is its token
        weight = "\t0" if order > 1 else ""
        sections[1].append(f"{unseen:.10g}\t{SPECIAL_TOKENS[UNKNOWN]}{weight}")
    texts = [""]  # each node's words, which are its context's and one more; the root has none
    for node, packed in enumerate(key[1:].tolist(), 1):
        texts.append(f"{texts[packed >> TOKEN_BITS]} {spellings[packed & TOKEN_MASK]}".lstrip())
        weight = f"\t{backoff[node]:.10g}" if lengths[node] < order else ""
        sections[lengths[node]].append(f"{probability[node]:.10g}\t{texts[node]}{weight}")

    lines = ["\\data\\"]
    lines += [f"ngram {length}={len(sections[length])}" for length in range(1, order + 1)]
    for length in range(1, order + 1):
        lines += ["", f"\\{length}-grams:", *sections[length]]
    return "\n".join([*lines, "", "\\end\\", ""])


def read_arpa(
    path: str | Path, spellings: Sequence[str] | None = None
) -> tuple[NgramTable, dict[str, int]]:
    """Read an ARPA file. As in KenLM, only spaces and tabs separate its words.

    Args:
        path: The file, which may be compressed.
        spellings: The spelling of each token, if the file must fit a tokenizer. Otherwise the
            vocabulary is made from the file's unigrams.

    Returns:
        The model, and the id of each token as the file spells it.

    Raises:
        InputError: The file is malformed. The message names the line.
    """
    sections: list[_Section] = []
    ids = {spelling: index for index, spelling in enumerate(spellings or SPECIAL_TOKENS)}
    for text in _sections(path):
        if text.length == 1 and not spellings:
            _add_unigrams(path, ids, dict(zip(text.words, text.line_numbers, strict=True)))
        try:
            tokens = np.array([ids[word] for word in text.words], np.int32).reshape(-1, text.length)
        except KeyError as error:
            [word] = error.args
            if spellings:
                cause = f"the tokenizer has no token {word!r}"
            else:
                cause = f"{word!r} is not among the 1-grams"
            line = text.line_numbers[text.words.index(word) // text.length]
            raise error_at(path, line, cause) from None
        kept = (tokens[:, 1:] != START).all(1)  # some tools list <s> <s>, which can never be scored
        section = _Section(
            line_numbers=np.array(text.line_numbers, np.int64)[kept],
            tokens=tokens[kept],
            probability=(10 ** np.array(text.log_probability))[kept],
            backoff=(10 ** np.array(text.log_backoff))[kept],
        )
        sections.append(section)
    if START not in sections[0].tokens:
        sections[0] = _extended(sections[0], np.array([[START]]))
    return _table(path, sections), ids


def _add_unigrams(path: str | Path, ids: dict[str, int], line_of: dict[str, int]) -> None:
    """Give an id to each word of the file. A special token may be spelt in capitals, as <UNK>."""
    for special in (UNKNOWN, START, END):
        spelling = SPECIAL_TOKENS[special]
        capitals = spelling.upper()
        if spelling not in line_of and capitals in line_of:
            ids[capitals] = special
        elif capitals in line_of:
            message = f"the file has {spelling} too, so {capitals} is a word"
            note_at(path, line_of[capitals], message)
        elif spelling not in line_of and special != START:
            what = "an unknown word" if special == UNKNOWN else "the end"
            cause = f"there is no {spelling} among the 1-grams"
            note_at(path, None, f"{cause}, so {what} has almost no probability")
    words = [word for word in line_of if word not in ids]
    ids.update({word: index for index, word in enumerate(words, len(SPECIAL_TOKENS))})


def _table(path: str | Path, sections: list[_Section]) -> NgramTable:
    """Join the sections into one table, from the shortest n-grams to the longest.

    Pruning may have removed the context or the suffix of an n-gram that is still there. That
    shorter n-gram is then added, with the probability that backing off gives it.
    """
    unseen = 0.0 if UNKNOWN in sections[0].tokens else _MISSING_UNKNOWN
    # A level has the keys, probabilities and back-off weights of the n-grams of one length. The
    # first is the root, whose key -1 matches no n-gram.
    levels = [(np.array([-1]), np.zeros(1), np.ones(1))]
    while len(levels) <= len(sections):
        length = len(levels)
        section = sections[length - 1]
        key, probability, backoff = map(np.concatenate, zip(*levels, strict=True))
        without_last, without_first = section.tokens[:, :-1], section.tokens[:, 1:]
        contexts, suffixes = _nodes(key, without_last), _nodes(key, without_first)
        if (contexts == ABSENT).any() or (suffixes == ABSENT).any():
            # Add what is missing to the level below, and build that level again.
            missing = [without_last[contexts == ABSENT], without_first[suffixes == ABSENT]]
            added = np.unique(np.concatenate(missing), axis=0)
            sections[length - 2] = _extended(sections[length - 2], added)
            levels.pop()
            continue
        level_key = (contexts << TOKEN_BITS) | section.tokens[:, -1]
        # The start must be the first node after the root.
        by_key = np.argsort(np.where(level_key == START, -1, level_key), kind="stable")
        twice = np.flatnonzero(np.diff(level_key[by_key]) == 0)
        if len(twice):
            first, again = section.line_numbers[by_key[twice[0] : twice[0] + 2]].tolist()
            cause = f"this {length}-gram is also on line {first}, so it has two probabilities"
            raise error_at(path, again, cause)
        backed_off = backoff[contexts] * probability[suffixes] if length > 1 else unseen
        is_in_file = section.line_numbers > 0
        filled = np.where(is_in_file, section.probability, backed_off)
        levels.append((level_key[by_key], filled[by_key], section.backoff[by_key]))
    key, probability, backoff = map(np.concatenate, zip(*levels, strict=True))
    probability[START_NODE] = 0  # KenLM writes log 1 here, because <s> is given
    return NgramTable(key, probability, backoff, unseen, len(sections))


def _nodes(key: Ints, ngrams: Ints) -> Ints:
    """Return the node of each row of `ngrams`, or ABSENT."""
    nodes = np.full(len(ngrams), ROOT, np.int64)
    for tokens in ngrams.T:
        # `children` searches only the sorted keys, and the start stands before them.
        nodes = np.where(tokens == START, START_NODE, children(key, nodes, tokens))
    return nodes


def _extended(section: _Section, ngrams: Ints) -> _Section:
    """Return the section with these n-grams added, which the file does not have."""
    added: tuple[np.ndarray, ...] = (
        np.zeros(len(ngrams), np.int64),
        ngrams,
        np.zeros(len(ngrams)),
        np.ones(len(ngrams)),
    )
    return _Section._make(map(np.concatenate, zip(section, added, strict=True)))


def _sections(path: str | Path) -> Iterator[_SectionText]:
    """Read the file's sections in order, and check them against its header."""
    header, *parts = _HEADING.split("\n" + read_text(path, composed=False))
    # The parts are a heading's number and the text under it, in turn. The number of \end\ is None.
    headings, bodies = parts[::2], parts[1::2]
    if None not in headings[1:]:
        cause = "not a whole ARPA file: it needs \\1-grams: and ends with \\end\\"
        raise error_at(path, None, f"{cause}. If it is a grammar, give it as --grammar")
    if any(headings[headings.index(None) :]):
        raise error_at(path, None, "more n-grams follow \\end\\; give each model a file of its own")
    if header.lstrip().startswith(("iARPA", "qARPA")):
        cause = "this is IRSTLM's own format, whose numbers mean something else"
        raise error_at(path, 1, f"{cause}; run compile-lm --text")
    counts = _COUNT.findall(re.split(r"(?im)^[ \t]*\\data\\", header)[-1])
    promised = {int(length): int(count) for length, count in counts}
    found = {}
    line = header.count("\n") + 1
    for length, (heading, body) in enumerate(zip(headings, bodies, strict=True), 1):
        if heading is None:
            break
        if int(heading) != length or length > limits.NGRAM_ORDER:
            cause = f"expected \\{length}-grams:, up to order {limits.NGRAM_ORDER}"
            raise error_at(path, line, cause)
        section = _section_text(path, body, length, line)
        line += body.count("\n") + 1
        found[length] = len(section.line_numbers)
        if promised.get(length) != found[length]:
            break
        yield section
    if promised != found or not found.get(1):
        cause = f"the header promises {promised} n-grams of each length, but there are {found}"
        raise error_at(path, line, cause)


def _section_text(path: str | Path, body: str, length: int, first_line: int) -> _SectionText:
    """Parse the lines under the heading of the n-grams that have `length` words."""
    line_numbers: list[int] = []
    words: list[str] = []
    probability: list[float] = []
    backoff: list[float] = []
    for line, text in enumerate(body.replace("\t", " ").split("\n"), first_line):
        cells = text.split(" ")
        if "" in cells:
            cells = list(filter(None, cells))
            if not cells:
                continue
        try:
            [weight] = cells[length + 1 :] or ["0"]  # a surplus cell raises ValueError
            probability.append(float(cells[0]))
            backoff.append(float(weight))
            is_in_range = probability[-1] <= 0 and backoff[-1] < _LOG_BACKOFF_LIMIT
            if len(cells) <= length or not is_in_range:
                raise ValueError
        except ValueError:
            cause = f"expected a log probability, {length} words and perhaps a back-off weight"
            raise error_at(path, line, cause) from None
        line_numbers.append(line)
        words += cells[1 : length + 1]
    return _SectionText(length, line_numbers, words, probability, backoff)
