"""Scoring a whole test set under several orders of one trie.

A walk waits on memory at every token, once for each model. Here every position's n-grams are looked up once, in
sorted order, so that neighbours share their search.
"""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, compiled
from hf_synlm.corpora.subwords import END, START
from hf_synlm.kernels.trie import ROOT, START_NODE, BackoffModel, child_of


def nested_nats(models: Sequence[BackoffModel], sentences: Sequences) -> list[Floats]:
    """Each model's cost of each token and each end. Each trie must be the start of the longest model's."""
    longest = max(models, key=lambda model: model.context)
    stream = sentences.ended_by(END).started_by(START).tokens
    place_bits, token_bits = len(stream).bit_length(), int(stream.max()).bit_length()
    places = np.sort(_sort_keys(stream, token_bits, place_bits)) & (1 << place_bits) - 1
    nodes = _matches(longest.trie.key, longest.trie.first_child, stream, places, longest.context + 1)
    with np.errstate(divide="ignore"):
        return [
            -np.log(_probabilities(nodes, stream, model.probability, model.backoff, model.unseen, model.context + 1))
            for model in models
        ]


@compiled
def _sort_keys(stream: Ints, token_bits: int, place_bits: int) -> Ints:
    """As many tokens from each place on as fit above the place itself."""
    keys, window, top = np.empty(len(stream), np.int64), 0, 63 - place_bits - token_bits
    for place in range(len(stream) - 1, -1, -1):
        window = int(np.int64(stream[place])) << top | window >> token_bits
        keys[place] = window << place_bits | place
    return keys


@compiled
def _matches(key: Ints, first_child: Ints, stream: Ints, places: Ints, longest: int) -> Ints:
    """[places, lengths]: the node of the n-gram that ends at each place, or ROOT if the trie lacks it."""
    nodes = np.zeros((len(stream), longest + 1), np.int32)
    last_tokens, path = np.full(longest, -1, np.int32), np.zeros(longest + 1, np.int32)
    for place in places:
        for known in range(min(longest, len(stream) - place)):
            token = stream[np.uint64(place + known)]
            if token != last_tokens[known]:
                last_tokens[known] = token
                if known + 1 < longest:
                    last_tokens[known + 1] = -1
                is_start = token == START and not known
                path[known + 1] = START_NODE if is_start else child_of(key, first_child, path[known], token)
            if path[known + 1] == ROOT:
                break
            nodes[np.uint64(place + known), known + 1] = path[known + 1]
    return nodes


@compiled
def _probabilities(
    nodes: Ints, stream: Ints, probability: Floats, backoff: Floats, unseen: float, order: int
) -> Floats:
    found, used = np.empty(len(stream)), 0
    for place in range(1, len(stream)):
        weight, length = 1.0, order
        while length and not nodes[place, length]:
            length -= 1
            if length and nodes[place - 1, length]:
                weight *= backoff[np.uint32(nodes[place - 1, length])]
        found[used] = weight * (probability[np.uint32(nodes[place, length])] if length else unseen)
        used += stream[place] != START
    return found[:used]
