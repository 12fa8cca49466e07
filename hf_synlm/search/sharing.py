"""Finding the work that hypotheses share."""

import numpy as np

from hf_synlm.arrays import Ints, compiled

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@compiled
def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Where each distinct key first stands, and which of those each key is. A hash table, as np.unique must sort."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table, count = np.full(1 << bits, -1, np.int32), 0
    firsts, which = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        slot = np.int64(np.uint64(key) * _GOLDEN_RATIO >> np.uint64(64 - bits))
        while table[slot] >= 0 and keys[firsts[table[slot]]] != key:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], firsts[count], count = count, row, count + 1
        which[row] = table[slot]
    return firsts[:count], which
