"""Where each sequence lies when a batch's sequences of tokens stand end to end, unpadded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hf_synlm.arrays import Ints, offsets_of


@dataclass(frozen=True, eq=False)
class Packing:
    """Sequences that stand end to end. A token attends only to its own sequence.

    Attributes:
        lengths: The number of tokens in each sequence.
        heads: The number of attention heads.
    """

    lengths: Ints
    heads: int

    @cached_property
    def first_tokens(self) -> Ints:
        """For each token, the index of the first token of its sequence."""
        return np.repeat(offsets_of(self.lengths)[:-1], self.lengths)

    @cached_property
    def places(self) -> Ints:
        """For each token, its place in its own sequence, counted from 0."""
        return np.arange(len(self.first_tokens)) - self.first_tokens

    @property
    def mask_size(self) -> int:
        """The size of attention's dropout mask: [heads, length, length] for each sequence."""
        return self.heads * int((self.lengths**2).sum())

    @cached_property
    def mask_rows(self) -> Ints:
        """[heads, tokens]: where each query's row starts in attention's dropout mask."""
        squares = self.lengths.astype(np.int64) ** 2
        sequence_starts = np.repeat(self.heads * offsets_of(squares)[:-1], self.lengths)
        length = np.repeat(self.lengths, self.lengths)
        head = np.arange(self.heads)[:, None]
        rows_before = head * length + self.places  # in the sequence's own [heads, length, length]
        return (sequence_starts + rows_before * length).astype(np.int64)

    def chunks(self, capacity: int) -> Ints:
        """Cut the tokens into chunks of whole sequences.

        Args:
            capacity: The most tokens in a chunk. A longer sequence is a chunk by itself.

        Returns:
            The index of each chunk's first token, and then the number of all the tokens.
        """
        bounds = [0]
        end = 0
        for length in self.lengths.tolist():
            if end > bounds[-1] and end + length - bounds[-1] > capacity:
                bounds.append(end)
            end += length
        return np.array([*bounds, end], np.int64)
