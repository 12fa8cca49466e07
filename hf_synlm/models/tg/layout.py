"""What each position reads and sees, worked out from the ids before any network runs.

A closing stands twice. Its first copy sees the phrase, and replaces it on the stack. Its second sees the stack,
predicts the next token, and is not pushed. `</s>` starts a new stack.
"""

from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints, compiled
from hf_synlm.data.subwords import END
from hf_synlm.models.tg.configuration import TransformerGrammarConfig

# The query's depth less the key's is clipped to these, and each value has a row in a table.
LEAST_DISTANCE, GREATEST_DISTANCE = -1, 62
DISTANCES = GREATEST_DISTANCE - LEAST_DISTANCE + 1


class AttentionLayout(NamedTuple):
    """Position q sees k when `first_seen[q] <= k <= q <= last_query[k]`. All but the last two are of the doubled
    input, [members, positions]; those are [members, tokens].
    """

    tokens: Ints
    depth: Ints
    first_seen: Ints
    last_query: Ints
    predictors: Ints  # the position that predicts what follows each token
    must_end: Bools  # whether the token closes a root

    @property
    def places(self) -> Ints:
        """Each position's place in its sentence, which is the same for all members."""
        positions = np.arange(self.tokens.shape[1])
        return positions - np.maximum.accumulate(np.where(self.tokens[0] == END, positions, 0))


def distance_rows(query_depth: Any, key_depth: Any) -> Any:
    return (query_depth - key_depth).clip(LEAST_DISTANCE, GREATEST_DISTANCE) - LEAST_DISTANCE


def make_layout(config: TransformerGrammarConfig, streams: Ints) -> AttentionLayout:
    """The layout of [members, tokens] ids. Members must hold the same trees, up to the order of children."""
    traces = [
        _trace(stream, config.num_subwords, config.first_closing, config.children_visible)
        for stream in streams.astype(np.int32, order="C")
    ]
    if any(not np.array_equal(trace[0] == END, traces[0][0] == END) for trace in traces[1:]):
        raise ValueError(
            "the members of a group must hold the same trees, up to the order of children"
        )
    return AttentionLayout(*map(np.stack, zip(*traces, strict=True)))


@compiled
def _trace(
    stream: Ints, first_opening: int, first_closing: int, children_visible: bool
) -> tuple[Ints, Ints, Ints, Ints, Ints, Bools]:
    """So that any ids have an answer, a closing ends the last open phrase whatever its label, and with none open
    it is pushed like a word.
    """
    most = 2 * len(stream)
    tokens, depth, first_seen = (
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.int32),
    )
    last_query = np.full(most, most, np.int32)
    predictors, must_end = np.empty(len(stream), np.int32), np.zeros(len(stream), np.bool_)
    stack, openings = np.empty(most, np.int32), np.empty(most, np.int32)
    position = start = size = opened = 0
    for index, token in enumerate(stream):
        if token == END:
            start, size, opened = position, 0, 0
        tokens[position], depth[position], first_seen[position] = (
            token,
            0 if token == END else opened + 1,
            start,
        )
        closes = token >= first_closing and opened > 0
        if closes:
            opened -= 1
            tokens[position + 1], first_seen[position + 1] = token, start
            depth[position] = depth[position + 1] = opened + 1
            if not children_visible:
                first_seen[position], last_query[position + 1] = openings[opened], position + 1
                while size and stack[size - 1] >= openings[opened]:
                    size -= 1
                    last_query[stack[size]] = position
        elif first_opening <= token < first_closing:
            openings[opened] = position
            opened += 1
        stack[size] = position
        size += 1
        position += 2 if closes else 1
        predictors[index], must_end[index] = position - 1, closes and opened == 0
    return (
        tokens[:position],
        depth[:position],
        first_seen[:position],
        last_query[:position],
        predictors,
        must_end,
    )
