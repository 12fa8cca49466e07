"""From the costs of tokens to those of words."""

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.trees.forest import Forest


def token_owners(encoding: Encoding, forest: Forest) -> Ints:
    """For each token and each end of the encoded trees, its place among the corpus's words and ends.

    Actions belong to the word that follows them, and those after the last word to the end.
    """
    steps, table = encoding.steps(forest)
    end = len(table)
    ended = steps.ended_by(end).tokens
    closes = (ended < len(forest.words)) | (ended == end)
    return np.repeat(np.cumsum(closes) - closes, np.append(table.lengths, 1)[ended])


def word_nats(encoding: Encoding, forest: Forest, token_nats: Floats) -> Floats:
    """The cost of each word and each end, sentence after sentence, from that of each token and each end."""
    return np.bincount(token_owners(encoding, forest), token_nats).astype(float)
