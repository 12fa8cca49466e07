"""From an RNNG's token ids back to a tree."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import WORD_END
from hf_synlm.trees.actions import REDUCE
from hf_synlm.trees.forest import ROOT
from hf_synlm.trees.treebank import escaped


def bracket(encoding: Encoding, ids: Iterable[int], words: Sequence[str] | None = None) -> str:
    """A whole derivation as one line of brackets. `words` gives the spellings that unknown pieces would lose."""
    tokens, inner = encoding.tokens, encoding.subwords.inner_pieces
    frames: list[list[str]] = [[]]
    spelt, finished = "", 0
    for index in ids:
        token = tokens[index]
        if index < len(encoding.subwords.pieces):
            spelt += token
            if index not in inner:
                frames[-1].append(escaped(words[finished] if words else spelt.removesuffix(WORD_END)))
                spelt, finished = "", finished + 1
        elif token == REDUCE:
            children = frames.pop()
            frames[-1].append(f"({' '.join(children)})")
        else:
            label = escaped(token.removeprefix("NT(").removesuffix(")"))
            frames.append([label, frames[-1].pop()] if encoding.strategy == "rnng-lc" else [label])
    return frames[0][0]


def bracket_f1(encoding: Encoding, gold: Iterable[Iterable[int]], predicted: Iterable[Iterable[int]]) -> float:
    """Labelled bracket F1 in percent, pooled over derivations, without ROOT."""
    matched = total = 0
    for gold_ids, predicted_ids in zip(gold, predicted, strict=True):
        expected, found = _spans(encoding, gold_ids), _spans(encoding, predicted_ids)
        matched += (expected & found).total()
        total += expected.total() + found.total()
    return 200 * matched / total if total else 100.0


def _spans(encoding: Encoding, ids: Iterable[int]) -> Counter[tuple[str, int, int]]:
    """Each node's NT with its first and last-plus-one subword."""
    tokens, subwords = encoding.tokens, len(encoding.subwords.pieces)
    spans: Counter[tuple[str, int, int]] = Counter()
    opened: list[tuple[str, int]] = []
    position = last_start = 0
    in_word = False
    for index in ids:
        if index < subwords:
            last_start = last_start if in_word else position
            position, in_word = position + 1, index in encoding.subwords.inner_pieces
        elif tokens[index] == REDUCE:
            action, last_start = opened.pop()
            if action != f"NT({ROOT})":
                spans[action, last_start, position] += 1
        else:
            opened.append((tokens[index], last_start if encoding.strategy == "rnng-lc" else position))
    return spans
