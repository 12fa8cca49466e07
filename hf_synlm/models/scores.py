"""The result of scoring texts: the cost of each token, and where it stands in the text.

`Scores.sum_spans` adds the tokens' costs up into those of words or regions.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, ended_offsets
from hf_synlm.data.texts import Spans
from hf_synlm.models.measures import MEASURES

# A beam search for trees adds this to `Scores.measures`, to show whether it was wide enough. It is
# a token's bits minus its bits under a narrower beam, so it may be negative.
SEARCH_GAP = "search_gap"
# No text is this long, so `text * _PAST_ANY_TEXT + character` orders the characters of all texts.
_PAST_ANY_TEXT = 1 << 40


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens into which a model split some texts. The texts' ends are not among them.

    Attributes:
        spans: The characters that each token covers. A parser action has an empty span, just before
            the next word.
        unknown: Whether each token is the unknown token.
        names: A function that returns each token's spelling.
    """

    spans: Spans
    unknown: Bools
    names: Callable[[], list[str]]
    # `places_among` keeps its answers, since several models and measures ask for the same spans.
    _places: dict[Spans, Ints] = field(default_factory=dict, init=False, repr=False)

    def places_among(self, spans: Spans) -> Ints:
        """Assign each token to one of the given spans, such as the words or the regions.

        A token goes to the span that holds its last character. A token between two spans goes to
        the second, and a token after the last span goes to the text's end.

        Args:
            spans: The spans, in the same texts.

        Returns:
            For each token and each end, an index into a list that has each text's spans and then
            its end. The array is read-only.
        """
        if spans not in self._places:
            tokens = self.spans
            # An empty span, which a parser action has, counts as the character after it.
            last_in_text = np.maximum(tokens.ends - 1, tokens.starts)
            last_characters = tokens.texts * _PAST_ANY_TEXT + last_in_text
            span_ends = spans.texts * _PAST_ANY_TEXT + spans.ends
            # Each earlier text takes one more place, for its end.
            places = np.searchsorted(span_ends, last_characters, "right") + tokens.texts
            # After each text's tokens comes its end, which takes that text's last place.
            places_of_ends = ended_offsets(spans.offsets)[1:] - 1
            places = np.insert(places, tokens.offsets[1:], places_of_ends)
            places.flags.writeable = False
            self._places[spans] = places
        return self._places[spans]


class Scores:
    """The costs that a model gives to some texts.

    The arrays list the first text's tokens, then its end, then the second text's tokens, and so on.
    An end that the model does not score has the cost NaN.

    A study needs only totals. So `nats`, `tokens` and `measures` may be given as functions, which
    are called when they are first used.

    Args:
        nats: The cost of each token and each end, as the negative natural log of its probability.
        offsets: Text i has the entries from `offsets[i]` up to `offsets[i + 1]`.
        tokens: The tokens' spans and spellings.
        measures: Other values of each token and each end, such as `entropy`, by name.
        unpredicted: The positions of tokens that had nothing before them, and so cost 0.
        summary: Figures of all the texts together, such as `bracket_f1`.
        best_trees: After a search, a function that returns each text's likeliest tree in brackets.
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
        self._nats = nats
        self._tokens = tokens
        self._measures = measures or {}
        self.offsets = offsets
        self.summary = summary or {}
        self.best_trees = best_trees
        self.by_word = by_word
        self.unpredicted = np.zeros(0, np.int64) if unpredicted is None else unpredicted

    @cached_property
    def nats(self) -> Floats:
        """The cost of each token and each end, in nats."""
        return self._nats() if callable(self._nats) else self._nats

    @cached_property
    def tokens(self) -> Tokens:
        """The tokens' spans and spellings. The texts' ends are not among them."""
        return self._tokens() if callable(self._tokens) else self._tokens

    @cached_property
    def measures(self) -> dict[str, Floats]:
        """The other values that were asked for, each with an entry for every token and end."""
        return self._measures() if callable(self._measures) else self._measures

    @property
    def bits(self) -> Floats:
        """The surprisal of each token and each end, in bits."""
        return self.nats / math.log(2)

    @property
    def ends(self) -> Ints:
        """The place of each text's end among the costs."""
        return self.offsets[1:] - 1

    @property
    def sentence_nats(self) -> Floats:
        """The cost of each text, including its end, in nats."""
        return np.add.reduceat(self.nats, self.offsets[:-1])

    @cached_property
    def total_nats(self) -> float:
        """The cost of all the texts, including their ends, in nats."""
        return float(self.nats.sum())

    @cached_property
    def total_without_ends(self) -> float:
        """The cost of all the tokens, without the texts' ends, in nats."""
        return float(np.delete(self.nats, self.ends).sum())

    def sum_spans(self, spans: Spans, values: Floats | None = None) -> Floats:
        """Add up the tokens' surprisals within spans, such as words or regions.

        Args:
            spans: The spans, in the texts that were scored.
            values: Values to add up instead of `bits`, with an entry for each token and end.

        Returns:
            The sum for each span and then for the end, text after text.
        """
        places = self.tokens.places_among(spans)
        return np.bincount(places, self.bits if values is None else values).astype(float)

    def measure_of_spans(self, name: str, spans: Spans) -> Floats:
        """Return one of the `measures` for each span, such as a word or a region.

        A span takes the value of its first token, that of its last token, or the sum of all. That
        depends on the measure: entropy, for one, is that of the first token.

        Args:
            name: The measure's name.
            spans: The spans, in the texts that were scored.

        Returns:
            The value for each span and then for the end, text after text. It is NaN if it should
            come from one token and the span has none.
        """
        rule = MEASURES.get(name, "sum")  # first, last or sum; `SEARCH_GAP` is not listed there
        if rule == "sum":
            return self.sum_spans(spans, self.measures[name])
        # The places are sorted, so a span's tokens are those from `first` up to `stop`.
        places = self.tokens.places_among(spans)
        spans_and_ends = np.arange(places[-1] + 1)
        first = np.searchsorted(places, spans_and_ends)
        stop = np.searchsorted(places, spans_and_ends, "right")
        chosen = first if rule == "first" else stop - 1
        return np.where(first < stop, self.measures[name][chosen], np.nan)
