"""Counting every n-gram of a corpus with one sort.

Each position's next tokens are packed into integers. Sorted, they list the trie's nodes in order, so counting reads
memory from end to end. A hash table would wait on the cache at every token.
"""

import numpy as np

from hf_synlm.arrays import Ints, Sequences, compiled
from hf_synlm.data.subwords import START
from hf_synlm.models.counts.trie import TOKEN_BITS, Trie

# A token's code is its id plus two, so that nothing sorts before the start and 0 can follow the end.
_START_CODE, _FIRST_CODE = 1, 2


def count_ngrams(sentences: Sequences, longest: int) -> tuple[Trie, Ints]:
    """The trie of all n-grams up to `longest` tokens, and how often each occurs. Each sentence gets a start."""
    bits = (int(sentences.tokens.max()) + _FIRST_CODE).bit_length()
    per_word = min(longest, 63 // bits)
    windows = _windows(sentences.tokens, sentences.offsets, bits, per_word, -(-longest // per_word))
    if len(windows) == 1:
        windows.sort()
    else:
        windows = windows.take(np.lexsort(windows[::-1]), axis=1)
    key, counts = _nodes(windows, _merge_repeats(windows), bits, per_word, longest)
    return Trie.of(key), counts


@compiled
def _windows(tokens: Ints, offsets: Ints, bits: int, per_word: int, words: int) -> Ints:
    """[words, positions]: the codes from each position on, the first in the highest bits."""
    windows = np.empty((words, len(tokens) + len(offsets) - 1), np.int64)
    top = bits * (per_word - 1)
    for row in range(len(offsets) - 1):
        sentence, start, packed = tokens[offsets[row] : offsets[row + 1]], offsets[row] + row, 0
        first_word = windows[0, start : start + len(sentence) + 1]
        for place in range(len(sentence), 0, -1):
            packed = (sentence[place - 1] + _FIRST_CODE) << top | packed >> bits
            first_word[place] = packed
        first_word[0] = _START_CODE << top | packed >> bits
        for word in range(1, words):
            for place in range(len(first_word)):
                later = place + word * per_word
                windows[word, start + place] = first_word[later] if later < len(first_word) else 0
    return windows


@compiled
def _merge_repeats(windows: Ints) -> Ints:
    """Move the distinct windows to the front, and return how often each occurs."""
    ends, distinct = np.empty(windows.shape[1] + 1, np.int32), 0
    differs = np.zeros(windows.shape[1], np.bool_)
    differs[-1] = True
    for word in range(len(windows)):
        codes = windows[word]
        for position in range(len(codes) - 1):
            differs[position] |= codes[position] != codes[position + 1]
    for word in range(len(windows)):
        codes, distinct = windows[word], 0
        for position in range(len(codes)):
            codes[np.uint32(distinct)], ends[np.uint32(distinct + 1)] = (
                codes[position],
                position + 1,
            )
            distinct += differs[position]
    ends[0] = 0
    return ends[1 : distinct + 1] - ends[:distinct]


@compiled
def _nodes(
    windows: Ints, repeats: Ints, bits: int, per_word: int, longest: int
) -> tuple[Ints, Ints]:
    key, counts = (
        np.empty(len(repeats) * longest + 1, np.int64),
        np.empty(len(repeats) * longest + 1, np.int32),
    )
    context = np.zeros(len(repeats), np.int32)
    node, last, count = 0, -1, 0
    key[0], counts[0] = last, count
    for level in range(longest):
        codes, shift = windows[level // per_word], bits * (per_word - 1 - level % per_word)
        for row in range(len(repeats)):
            code = codes[row] >> shift & (1 << bits) - 1
            if code:
                wanted = int(np.int64(context[row])) << TOKEN_BITS | (
                    START if code == _START_CODE else code - _FIRST_CODE
                )
                node, count, last = (
                    node + (wanted != last),
                    count * (wanted == last) + repeats[row],
                    wanted,
                )
                key[np.uint32(node)], counts[np.uint32(node)], context[row] = wanted, count, node
    return key[: node + 1], counts[: node + 1]
