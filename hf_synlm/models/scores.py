"""What a language model gives for some texts: each token's cost and span. `sum_spans` adds them up into words."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.data.texts import Spans
from hf_synlm.models.measures import MEASURES

# The bits that the last widening of a search added to a token's. It has a sign, so that it can be summed over a word.
SEARCH_GAP = "search_gap"
_PAST_ANY_TEXT = 1 << 40


@dataclass(frozen=True, eq=False)
class Tokens:
    """A model's tokens of some texts, without the ends. A parser action has an empty span, before the next word."""

    spans: Spans
    unknown: Bools
    names: Callable[[], list[str]]
    # Several models share their tokens, and several measures their spans.
    _places: dict[Spans, Ints] = field(default_factory=dict, init=False, repr=False)

    def places_among(self, spans: Spans) -> Ints:
        """For each token and each end, its place among these spans and the texts' ends.

        A token goes to the span that holds its last character. One between two spans goes to the second, and one
        after the last span to the end.
        """
        if spans not in self._places:
            tokens = self.spans
            last = tokens.texts * _PAST_ANY_TEXT + np.maximum(tokens.ends - 1, tokens.starts)
            found = (
                np.searchsorted(spans.texts * _PAST_ANY_TEXT + spans.ends, last, "right")
                + tokens.texts
            )
            self._places[spans] = np.insert(
                found, tokens.offsets[1:], ended_offsets(spans.offsets)[1:] - 1
            )
            self._places[spans].flags.writeable = False
        return self._places[spans]


class Scores:
    """The cost of each token and each end, text after text. An end that the model does not score is NaN.

    A study needs only totals, so `nats`, `tokens` and `measures` may be functions, which are called on first use.

    Attributes:
        offsets: Text i has the costs `offsets[i]` to `offsets[i + 1]`, the last being its end's.
        measures: Other values of each token and each end, such as `entropy`, by name.
        unpredicted: The tokens that had nothing before them to be predicted from, and cost 0.
        summary: Figures of all the texts together, such as `bracket_f1`.
        best_trees: After a search, a function that gives each text's likeliest tree, in brackets.
        by_word: False if the model gives only one cost for a whole text.
    """

    def __init__(
        self,
        nats: Floats | Callable[[], Floats],
        offsets: Ints,
        tokens: Tokens | Callable[[], Tokens],
        *,
        measures: dict[str, Floats] | Callable[[], dict[str, Floats]] | None = None,
        unpredicted: Ints | None = None,
        summary: dict[str, float] | None = None,
        best_trees: Callable[[], list[str]] | None = None,
        by_word: bool = True,
    ) -> None:
        self._nats, self.offsets, self._tokens = nats, offsets, tokens
        self._measures, self.summary, self.best_trees, self.by_word = (
            measures or {},
            summary or {},
            best_trees,
            by_word,
        )
        self.unpredicted = np.zeros(0, np.int64) if unpredicted is None else unpredicted

    @cached_property
    def nats(self) -> Floats:
        return self._nats() if callable(self._nats) else self._nats

    @cached_property
    def tokens(self) -> Tokens:
        return self._tokens() if callable(self._tokens) else self._tokens

    @cached_property
    def measures(self) -> dict[str, Floats]:
        return self._measures() if callable(self._measures) else self._measures

    @property
    def bits(self) -> Floats:
        return self.nats / math.log(2)

    @property
    def ends(self) -> Ints:
        """The place of each text's end among the costs."""
        return self.offsets[1:] - 1

    @property
    def sentence_nats(self) -> Floats:
        return np.add.reduceat(self.nats, self.offsets[:-1])

    @cached_property
    def total_nats(self) -> float:
        return float(self.nats.sum())

    @cached_property
    def total_without_ends(self) -> float:
        return float(np.delete(self.nats, self.ends).sum())

    def sum_spans(self, spans: Spans, values: Floats | None = None) -> Floats:
        """The bits of each span and then of the end, text after text. With `values`, their sums instead."""
        return np.bincount(
            self.tokens.places_among(spans), self.bits if values is None else values
        ).astype(float)

    def measure_of_spans(self, name: str, spans: Spans) -> Floats:
        """One of the `measures`, for each span and each end. NaN where it needs a token and the span has none."""
        rule = MEASURES.get(name, "sum")
        if rule == "sum":
            return self.sum_spans(spans, self.measures[name])
        owners = self.tokens.places_among(spans)
        places = np.arange(owners[-1] + 1)
        first, stop = np.searchsorted(owners, places), np.searchsorted(owners, places, "right")
        return np.where(
            first < stop, self.measures[name][first if rule == "first" else stop - 1], np.nan
        )


def ended_offsets(offsets: Ints) -> Ints:
    """The offsets of texts' tokens or spans, once each text also has a place for its end.

    Texts of two words and of one have the offsets [0, 2, 3], and their costs [w1, w2, END, w1, END] have [0, 3, 5].
    """
    return offsets + np.arange(len(offsets))
