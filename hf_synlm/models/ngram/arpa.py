"""The ARPA text format of back-off models."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hf_synlm.corpora.subwords import SPECIAL_TOKENS, START, UNKNOWN
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text
from hf_synlm.kernels.trie import START_NODE, TOKEN_BITS, TOKEN_MASK, BackoffModel, Trie

_LOG_OF_ZERO = -99


def format_arpa(model: BackoffModel, spellings: Sequence[str]) -> str:
    """`model.unseen` goes to <unk>, unless that has a unigram of its own."""
    key, order = model.trie.key, model.context + 1
    depth = np.searchsorted([model.trie.nodes_up_to(length) for length in range(order)], np.arange(len(key)), "right")
    with np.errstate(divide="ignore"):
        probability, backoff, unseen = (
            np.maximum(np.log10(values), _LOG_OF_ZERO) for values in (model.probability, model.backoff, model.unseen)
        )
    sections: list[list[str]] = [[] for _ in range(order + 1)]
    if UNKNOWN not in key:
        sections[1].append(f"{unseen:.10g}\t{SPECIAL_TOKENS[UNKNOWN]}" + "\t0" * (order > 1))
    texts = [""]
    for node, packed in enumerate(key[1:].tolist(), 1):
        texts.append(f"{texts[packed >> TOKEN_BITS]} {spellings[packed & TOKEN_MASK]}".lstrip())
        weight = f"\t{backoff[node]:.10g}" if depth[node] < order else ""
        sections[depth[node]].append(f"{probability[node]:.10g}\t{texts[node]}{weight}")
    lines = ["\\data\\", *(f"ngram {length}={len(sections[length])}" for length in range(1, order + 1))]
    for length in range(1, order + 1):
        lines += ["", f"\\{length}-grams:", *sections[length]]
    return "\n".join([*lines, "", "\\end\\", ""])


def read_arpa(path: str | Path, token_id: Callable[[str], int]) -> BackoffModel:
    entries: dict[tuple[int, ...], tuple[float, float]] = {(): (0, 1), (START,): (0, 1)}

    def entry(ngram: tuple[int, ...]) -> tuple[float, float]:
        """A pruned file may lack an n-gram's context or suffix, which then gets its backed-off probability."""
        if ngram not in entries:
            entries[ngram] = entry(ngram[:-1])[1] * entry(ngram[1:])[0], 1
        return entries[ngram]

    order = 0
    for number, words, *values in _entries(path):
        try:
            ngram = tuple(map(token_id, words))
        except InputError as error:
            raise error_at(path, number, str(error)) from error
        if START not in ngram[1:]:  # some tools list <s> <s>, which can never be scored
            entry(ngram)
            entries[ngram] = values[0], values[1]
        order = len(words)
    ngrams = sorted(entries, key=lambda ngram: (len(ngram), ngram[:1] != (START,), ngram))
    node_of = {ngram: node for node, ngram in enumerate(ngrams)}
    key = np.array([-1, *(node_of[ngram[:-1]] << TOKEN_BITS | ngram[-1] for ngram in ngrams[1:])], np.int64)
    probability, backoff = np.array([entries[ngram] for ngram in ngrams], float).T.copy()
    probability[START_NODE] = 0  # KenLM writes log 1 here, as <s> is given
    return BackoffModel(Trie.of(key), probability, backoff, 0.0, order - 1)


def _entries(path: str | Path) -> Iterator[tuple[int, list[str], float, float]]:
    """Each n-gram's line, words, probability and back-off weight."""
    promised: dict[int, int] = {}
    found: dict[int, int] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line, length = line.strip(), len(found)
        if line.lower() == "\\end\\" and found:
            if promised != found or not found[1]:
                raise error_at(
                    path, number, f"the header promises {promised} n-grams of each length, but there are {found}"
                )
            return
        if heading := re.fullmatch(r"\\(\d{1,9})-grams:", line, re.IGNORECASE):
            if int(heading[1]) != length + 1 or length == limits.NGRAM_ORDER:
                raise error_at(path, number, f"expected \\{length + 1}-grams:, up to order {limits.NGRAM_ORDER}")
            found[length + 1] = 0
        elif not found:
            if count := re.fullmatch(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", line, re.IGNORECASE):
                promised[int(count[1])] = int(count[2])
        elif line:
            first, *rest = line.split()
            try:
                [weight] = rest[length:] or ["0"]
                if len(rest) < length or not (float(first) <= 0 and float(weight) < 100):
                    raise ValueError
            except ValueError:
                raise error_at(
                    path, number, f"expected a log probability, {length} words and perhaps a back-off weight"
                ) from None
            found[length] += 1
            yield number, rest[:length], 10 ** float(first), 10 ** float(weight)
    raise error_at(path, None, "not a whole ARPA file: it needs \\1-grams: and ends with \\end\\")
