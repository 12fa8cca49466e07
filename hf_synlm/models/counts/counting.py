"""Counting every n-gram of a corpus with one sort.

The window of tokens that starts at each position is packed into the bits of one or more integers.
Once the windows are sorted, they list the trie's nodes in order, so counting reads memory from end
to end. A hash table would instead miss the processor's cache at every token.

An index is cast to an unsigned integer to spare Numba's check for negative indices.
"""

import math

import numpy as np

from hf_synlm.arrays import Ints, Sequences, compiled
from hf_synlm.data.subwords import START
from hf_synlm.models.counts.trie import TOKEN_BITS, Trie

# A token's code is its id plus two. The code 0 fills a window past the sentence's end, and 1 is the
# start, which must sort before every token.
_START_CODE, _FIRST_CODE = 1, 2


def count_ngrams(sentences: Sequences, longest: int) -> tuple[Trie, Ints]:
    """Count all the n-grams of a corpus, up to some length.

    Args:
        sentences: The sentences, which already have their ends. A start is added to each.
        longest: The most tokens in an n-gram.

    Returns:
        The trie of the n-grams, and the count of each of its nodes. Node 0 is the root, whose count
        is 0. Node 1 is the start, which each sentence has once.
    """
    bits = (int(sentences.tokens.max()) + _FIRST_CODE).bit_length()
    per_integer = min(longest, 63 // bits)  # the 64th bit is the sign
    integers = math.ceil(longest / per_integer)
    windows = _windows(sentences.tokens, sentences.offsets, bits, per_integer, integers)
    if len(windows) == 1:
        windows.sort()
    else:
        windows = windows.take(np.lexsort(windows[::-1]), axis=1)  # its last row sorts first
    repeats = _merge_repeats(windows)
    key, counts = _nodes(windows, repeats, bits, per_integer, longest)
    return Trie.of(key), counts


@compiled
def _windows(tokens: Ints, offsets: Ints, bits: int, per_integer: int, integers: int) -> Ints:
    """Pack the codes from each position on into [integers, positions].

    Each integer holds `per_integer` codes of `bits` bits, with the earliest in the highest bits.
    """
    windows = np.empty((integers, len(tokens) + len(offsets) - 1), np.int64)
    top = bits * (per_integer - 1)
    for row in range(len(offsets) - 1):
        sentence = tokens[offsets[row] : offsets[row + 1]]
        start = offsets[row] + row  # each earlier sentence has one more position, for its start
        first_part = windows[0, start : start + len(sentence) + 1]
        packed = 0
        for place in range(len(sentence), 0, -1):
            packed = ((sentence[place - 1] + _FIRST_CODE) << top) | (packed >> bits)
            first_part[place] = packed
        first_part[0] = (_START_CODE << top) | (packed >> bits)
        # A window's later integers are the first integers of later positions.
        for part in range(1, integers):
            for place in range(len(first_part)):
                later = place + part * per_integer
                windows[part, start + place] = first_part[later] if later < len(first_part) else 0
    return windows


@compiled
def _merge_repeats(windows: Ints) -> Ints:
    """Move the distinct ones of the sorted windows to the front, and return their counts."""
    # The copies of distinct window i stood from `ends[i]` up to `ends[i + 1]`.
    ends = np.empty(windows.shape[1] + 1, np.int32)
    distinct = 0
    differs = np.zeros(windows.shape[1], np.bool_)  # from the next window
    differs[-1] = True
    for part in range(len(windows)):
        codes = windows[part]
        for position in range(len(codes) - 1):
            differs[position] |= codes[position] != codes[position + 1]
    for part in range(len(windows)):
        codes = windows[part]
        distinct = 0
        # To avoid a branch, every window is written, and a repeat is overwritten by the next.
        for position in range(len(codes)):
            codes[np.uint32(distinct)] = codes[position]
            ends[np.uint32(distinct + 1)] = position + 1
            distinct += differs[position]
    ends[0] = 0
    return ends[1 : distinct + 1] - ends[:distinct]


@compiled
def _nodes(
    windows: Ints, repeats: Ints, bits: int, per_integer: int, longest: int
) -> tuple[Ints, Ints]:
    """Return the key and the count of each node of the trie, from the distinct sorted windows.

    Nodes are made one level at a time. `context` holds each window's node at the level before.
    A key has a node's last token in its lowest `TOKEN_BITS` bits, and that context in the rest.
    """
    most_nodes = len(repeats) * longest + 1
    key = np.empty(most_nodes, np.int64)
    counts = np.empty(most_nodes, np.int32)
    context = np.zeros(len(repeats), np.int32)
    node, last, count = 0, -1, 0
    key[0], counts[0] = last, count  # the root, which is the empty n-gram
    for level in range(longest):
        codes = windows[level // per_integer]
        shift = bits * (per_integer - 1 - level % per_integer)
        for row in range(len(repeats)):
            code = (codes[row] >> shift) & ((1 << bits) - 1)
            if code:
                token = START if code == _START_CODE else code - _FIRST_CODE
                wanted = (int(np.int64(context[row])) << TOKEN_BITS) | token
                # A new key opens a new node, and restarts the count. Arithmetic avoids a branch.
                node += wanted != last
                count = count * (wanted == last) + repeats[row]
                last = wanted
                key[np.uint32(node)] = wanted
                counts[np.uint32(node)] = count
                context[row] = node
    return key[: node + 1], counts[: node + 1]
