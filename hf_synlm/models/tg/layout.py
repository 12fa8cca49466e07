"""What each position of a Transformer Grammar reads and sees, worked out from the ids alone.

This follows Sartran et al. (2022). The tokens are subwords, and the openings and closings of
phrases. A member is one of the models that run as a group.

The positions that are still visible form a stack. Each closing is read twice, so there are more
positions than tokens. Its first copy sees the phrase that it closes, and replaces that phrase on
the stack. Its second copy sees the stack, predicts the next token, and is not pushed. `</s>` starts
a new stack.
"""

from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints, compiled
from hf_synlm.data.subwords import END
from hf_synlm.models.tg.configuration import TransformerGrammarConfig

# In attention, a distance is the query's depth in the tree minus the key's. It is clipped to this
# range, and each value has a row in the model's learnt tables of distances.
LEAST_DISTANCE, GREATEST_DISTANCE = -1, 62
DISTANCES = GREATEST_DISTANCE - LEAST_DISTANCE + 1


class AttentionLayout(NamedTuple):
    """The input and the attention mask of a Transformer Grammar.

    Position q sees position k if `first_seen[q] <= k <= q <= last_query[k]`. The first four arrays
    are [members, positions], and the last two are [members, tokens].

    Attributes:
        tokens: The id that each position reads, with each closing twice.
        depth: Each position's depth in the tree. The root has 1, and `</s>` has 0.
        first_seen: The earliest position that each position may see.
        last_query: The latest position that may see each position.
        predictors: For each token, the position that predicts what follows it.
        must_end: Whether each token closes a root, so that only the end can follow.
    """

    tokens: Ints
    depth: Ints
    first_seen: Ints
    last_query: Ints
    predictors: Ints
    must_end: Bools

    @property
    def places(self) -> Ints:
        """[positions] How far each is past the `</s>` that begins its sentence, in any member."""
        positions = np.arange(self.tokens.shape[1])
        sentence_starts = np.maximum.accumulate(np.where(self.tokens[0] == END, positions, 0))
        return positions - sentence_starts


def distance_rows(query_depth: Any, key_depth: Any) -> Any:
    """Return the row of the table of distances for each `query_depth` and `key_depth`."""
    return (query_depth - key_depth).clip(LEAST_DISTANCE, GREATEST_DISTANCE) - LEAST_DISTANCE


def make_layout(config: TransformerGrammarConfig, streams: Ints) -> AttentionLayout:
    """Work out the layout of the ids in `streams`, for a model with this `config`.

    `streams` is [members, tokens], with sentences end to end. All members must hold the same trees,
    apart from the order of each node's children.
    """
    first_opening = config.num_subwords
    settings = first_opening, config.first_closing, config.children_visible
    streams = streams.astype(np.int32, order="C")
    members = [AttentionLayout(*_trace(stream, *settings)) for stream in streams]
    is_start = members[0].tokens == END  # `</s>` also begins the next sentence
    if not all(np.array_equal(member.tokens == END, is_start) for member in members[1:]):
        raise ValueError(
            "the members of a group must hold the same trees, up to the order of children"
        )
    return AttentionLayout(*map(np.stack, zip(*members, strict=True)))


@compiled
def _trace(
    stream: Ints, first_opening: int, first_closing: int, children_visible: bool
) -> tuple[Ints, Ints, Ints, Ints, Ints, Bools]:
    """Follow the stack through one member's stream, and return the fields of `AttentionLayout`.

    Even ids that form no tree get a layout. A closing ends the last open phrase, whatever its
    label, and if no phrase is open it is pushed like a word.

    The ids of subwords come first, then those of openings, and then those of closings. With
    `children_visible` a closing hides nothing, which gives a baseline to compare the model with.
    """
    most = 2 * len(stream)
    tokens = np.empty(most, np.int32)
    depth = np.empty(most, np.int32)
    first_seen = np.empty(most, np.int32)
    last_query = np.full(most, most, np.int32)  # a position stays visible until it is hidden
    predictors = np.empty(len(stream), np.int32)
    must_end = np.zeros(len(stream), np.bool_)
    # The first `size` entries of `stack` are the visible positions, and the first `opened` of
    # `openings` are the positions of the open phrases. The sentence began at `start`.
    stack, openings = np.empty(most, np.int32), np.empty(most, np.int32)
    position = start = size = opened = 0
    for index, token in enumerate(stream):
        if token == END:
            start, size, opened = position, 0, 0
        tokens[position] = token
        depth[position] = 0 if token == END else opened + 1
        first_seen[position] = start
        closes = token >= first_closing and opened > 0
        if closes:
            opened -= 1
            tokens[position + 1], first_seen[position + 1] = token, start
            depth[position] = depth[position + 1] = opened + 1
            if not children_visible:
                # The first copy sees only its phrase, and no later position sees the second.
                first_seen[position] = openings[opened]
                last_query[position + 1] = position + 1
                while size and stack[size - 1] >= openings[opened]:
                    size -= 1
                    last_query[stack[size]] = position
        elif first_opening <= token < first_closing:
            openings[opened] = position
            opened += 1
        stack[size] = position
        size += 1
        position += 2 if closes else 1
        predictors[index] = position - 1
        must_end[index] = closes and opened == 0
    return (
        tokens[:position],
        depth[:position],
        first_seen[:position],
        last_query[:position],
        predictors,
        must_end,
    )
