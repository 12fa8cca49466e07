"""The texts that a language model scores.

A text is one string. Its words, its regions and a model's tokens are all spans of that string, so
that the costs of tokens can be added up by word or by region, however the model splits the text.

A `Preparation` says how a model's training text was prepared, for example by splitting off its
punctuation or by putting it in lower case. A text must be prepared in the same way to be scored.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Ints, offsets_of
from hf_synlm.data.joining import SPACELESS, Span, join_cells
from hf_synlm.data.preparation import PENN_ESCAPES, Preparation, is_punctuation, split_word
from hf_synlm.trees.conllu import SurfaceSentence, as_token, lower_case
from hf_synlm.trees.forest import Forest

_WORD = re.compile(r"\S+")
_FREE_STANDING_MARK = re.compile(r"\s[.,](\s|$)")
_SPACED_ELLIPSIS = re.compile(r"\.(\s\.){2,}")
# The plain character for each of the Penn Treebank's spellings, such as ( for -LRB-.
_PENN_SPELLINGS = PENN_ESCAPES | {"``": '"', "''": '"', "`": "'"}
# A mark that can only open a quotation, and one that can only close it.
_ONE_WAY_QUOTES = {"``": "„", "''": "”"}


@dataclass(frozen=True, eq=False)
class Spans:
    """Ranges of characters in several texts, in the order in which they stand.

    Attributes:
        starts: [spans] Where each range starts in its own text.
        ends: [spans] Where it ends.
        offsets: [texts + 1] Text i has the spans from `offsets[i]` up to `offsets[i + 1]`.
    """

    starts: Ints
    ends: Ints
    offsets: Ints

    @classmethod
    def of(cls, texts: Iterable[Sequence[Span]]) -> "Spans":
        """Gather the spans of some `texts`, each of which is given as a list of (start, end)."""
        listed = list(texts)
        edges = np.fromiter(chain.from_iterable(chain.from_iterable(listed)), np.int64)
        return cls(edges[::2], edges[1::2], offsets_of([len(spans) for spans in listed]))

    @cached_property
    def texts(self) -> Ints:
        """The index of the text that each span is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Form(NamedTuple):
    """A word as a treebank would have it, such as `n't` or a comma."""

    spelling: str
    is_punctuation: bool


def word_spans(string: str) -> list[Span]:
    """Return the span of each word of a `string`, where words are separated by white space."""
    return [match.span() for match in _WORD.finditer(string)]


@dataclass(frozen=True)
class Text:
    """One string to score, with the places of its words and regions.

    Attributes:
        string: The text as somebody would have written it.
        words: Its words, as the user gave them.
        spans: The span of each word in the string.
        cells: The spans of the cells from which it was joined, such as the regions of a stimulus.
        forms: For a text from a treebank, the treebank's own words within each of these words. The
            word `didn't` has `did` and `n't`. A word with no forms is treated as typed text.
    """

    string: str
    words: Sequence[str]
    spans: Sequence[Span]
    cells: Sequence[Span]
    forms: Sequence[Sequence[Form]] | None = None

    @classmethod
    def of_cells(
        cls,
        cells: Sequence[str],
        separator: str | None = None,
        split: Callable[[str], list[Span]] = word_spans,
    ) -> "Text":
        """Make a text from one line, or from several cells.

        Args:
            cells: The line, or the words or regions, in order.
            separator: What to put between two cells. By default `join_cells` decides.
            split: The function that finds the spans of the words within a cell.
        """
        string, cell_spans = join_cells(cells, separator)
        spans = []
        for cell, (shift, _) in zip(cells, cell_spans, strict=True):
            spans += _shifted(split(cell), shift)
        return cls(string, [string[start:end] for start, end in spans], spans, cell_spans)

    @classmethod
    def of_leaves(cls, leaves: Sequence[str], separator: str | None = None) -> "Text":
        """Make a text from the `leaves` of a tree, with `separator` between them if it is given.

        The string has plain brackets and quotation marks in place of the Penn Treebank's spellings.
        """
        plain = [_PENN_SPELLINGS.get(leaf, leaf.replace("\\/", "/")) for leaf in leaves]
        # A treebank says which way a quotation mark faces. So the spaces are set around marks that
        # can face only that way, and the plain marks are put in afterwards.
        one_way = [
            _ONE_WAY_QUOTES.get(leaf, word) for leaf, word in zip(leaves, plain, strict=True)
        ]
        joined, spans = join_cells(one_way, separator)
        characters = list(joined)
        for word, (start, end) in zip(plain, spans, strict=True):
            characters[start:end] = word
        string = "".join(characters)
        forms = [[Form(leaf, is_punctuation(leaf))] for leaf in leaves]
        return cls(string, leaves, spans, [(0, len(string))], forms)

    @classmethod
    def of_conllu(cls, sentence: SurfaceSentence) -> "Text":
        """Make a text from a `sentence` of CoNLL-U. Its words are the written tokens."""
        spans = [(token.start, token.end) for token in sentence.tokens]
        words = [sentence.text[start:end] for start, end in spans]
        forms = [list(map(_conllu_form, token.forms, token.relations)) for token in sentence.tokens]
        return cls(sentence.text, words, spans, [(0, len(sentence.text))], forms)

    @classmethod
    def of_sentences(cls, sentences: Sequence["Text"], separator: str | None = None) -> "Text":
        """Join `sentences`, with `separator` if it is given, into a text with a cell for each."""
        string, cells = join_cells([sentence.string for sentence in sentences], separator)
        words: list[str] = []
        spans: list[Span] = []
        forms: list[Sequence[Form]] = []
        for sentence, (shift, _) in zip(sentences, cells, strict=True):
            words += sentence.words
            spans += _shifted(sentence.spans, shift)
            forms += sentence.forms or [()] * len(sentence.words)
        return cls(string, words, spans, cells, forms if any(forms) else None)

    def as_one_cell(self) -> "Text":
        """Return this text with the whole string as its only cell."""
        return replace(self, cells=[(0, len(self.string))])

    def after(self, prompt: "Text", separator: str | None = None) -> "Text":
        """Return this text after a `prompt` and a `separator`. The prompt is its first cell."""
        joined = Text.of_sentences([prompt, self], separator)
        opening, (shift, _) = joined.cells
        return replace(joined, cells=[opening, *_shifted(self.cells, shift)])

    def with_forms(self, preparation: Preparation) -> "Text":
        """Return this text with the `forms` into which a `preparation` splits its words.

        How a word is split depends on its context. Once its forms are fixed, any run of the words
        is split just as it is in the whole text.
        """
        forms: list[list[Form]] = [[] for _ in self.words]
        starts = [start for start, _ in self.spans]
        for form, (start, _) in self._forms(preparation):
            forms[bisect_right(starts, start) - 1].append(form)
        return replace(self, forms=forms)

    def prepared(self, preparation: Preparation) -> list[tuple[str, Span]]:
        """Return the words that a model with this `preparation` reads, each with its span."""
        # `tokenize` may also be None, for which `_forms` leaves the words as they were typed.
        learnt_raw_text = preparation.tokenize is False
        forms = self._raw_forms() if learnt_raw_text else self._forms(preparation)
        if preparation.drop_punctuation:
            # A text of nothing but punctuation keeps it, so that there is something to score.
            forms = [(form, span) for form, span in forms if not form.is_punctuation] or forms
        words = [(form.spelling, span) for form, span in forms]
        if preparation.lowercase:
            # An escape such as -LRB- stands for a bracket, so it has no lower case.
            return [
                (word if word in PENN_ESCAPES else lower_case(word), span) for word, span in words
            ]
        return words

    def _forms(self, preparation: Preparation) -> list[tuple[Form, Span]]:
        """Return the forms of all the words, each with its span.

        A treebank's own forms are kept, and each has the span of its whole word. Other words are
        split if the `preparation` tokenizes, or if it drops punctuation, which must come off first.
        """
        # In a text that is already tokenized, a full stop on a word marks an abbreviation. The
        # dots of ". . ." stand free in ordinary prose too, so they are no sign of such a text.
        is_tokenized = bool(_FREE_STANDING_MARK.search(_SPACED_ELLIPSIS.sub("…", self.string)))
        found = []
        quotes = 0
        for index, (word, span) in enumerate(zip(self.words, self.spans, strict=True)):
            if self.forms and self.forms[index]:
                found += [(form, span) for form in self.forms[index]]
            elif preparation.tokenize or preparation.drop_punctuation:
                parts = split_word(
                    word,
                    is_last=index == len(self.words) - 1,
                    is_quoted=quotes % 2 == 1,
                    clitics=preparation.clitics,
                    full_stops=not is_tokenized,
                )
                quotes += word.count('"')
                part_spans = pairwise(accumulate(map(len, parts), initial=span[0]))
                for part, part_span in zip(parts, part_spans, strict=True):
                    found.append((Form(part, is_punctuation(part)), part_span))
            else:
                found.append((Form(word, False), span))
        return found

    def _raw_forms(self) -> list[tuple[Form, Span]]:
        """Return the words of the raw text. Two that touch are one, if the script uses spaces."""
        spans: list[Span] = []
        for start, end in self.spans:
            touches_last = bool(spans) and spans[-1][1] == start
            if touches_last and not SPACELESS.search(self.string, start - 1, start + 1):
                start, _ = spans.pop()
            spans.append((start, end))
        words = [as_token(self.string[start:end]) for start, end in spans]  # a space becomes _
        forms = [Form(word, is_punctuation(word)) for word in words]
        return list(zip(forms, spans, strict=True))


def _shifted(spans: Iterable[Span], shift: int) -> list[Span]:
    return [(start + shift, end + shift) for start, end in spans]


def _conllu_form(form: str, relation: str) -> Form:
    """Return a word of CoNLL-U. Its relation, if it has one, says whether it is punctuation."""
    if relation == "_":  # CoNLL-U's mark for an empty field
        return Form(as_token(form), is_punctuation(form))
    return Form(as_token(form), relation.partition(":")[0] == "punct")


class Texts:
    """The sentences that a model is asked to score.

    Args:
        sentences: The sentences.
        trees: Their trees, if they have any.
        stories: [stories + 1] If this is given, the sentences from `stories[i]` up to
            `stories[i + 1]` are read as one running text.
        separator: What stands between two sentences of a story. With None, `join_cells` decides.
        guide: The source of trees that a beam search must keep. `models/guides.py` describes it.
    """

    def __init__(
        self,
        sentences: Sequence[Text],
        trees: Forest | None = None,
        *,
        stories: Ints | None = None,
        separator: str | None = None,
        guide: Any = None,
    ) -> None:
        self._sentences = sentences
        self.trees = trees
        self.stories = stories
        self.separator = separator
        self.guide = guide

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def sentences(self) -> Sequence[Text]:
        """The text of each sentence."""
        return self._sentences

    @cached_property
    def words(self) -> Spans:
        """The spans of the words of all the sentences."""
        return Spans.of(text.spans for text in self.sentences)

    @cached_property
    def cells(self) -> Spans:
        """The spans of the cells of all the sentences."""
        return Spans.of(text.cells for text in self.sentences)

    def prepared(self, preparation: Preparation) -> tuple[Forest, Callable[[], Spans]]:
        """Return the words that a model with this `preparation` reads.

        Returns:
            The words of each sentence as a tree of only a root and leaves, and a function that
            gives their spans. It is a function so that `CorpusTexts` can put off that work.
        """
        sentences = [text.prepared(preparation) for text in self.sentences]
        spans = Spans.of([span for _, span in words] for words in sentences)
        return Forest.flat([word for word, _ in words] for words in sentences), lambda: spans


class CorpusTexts(Texts):
    """A study's own `trees` as texts, perhaps with a `guide` for the search.

    Their words are already as the study's models learnt them, so no preparation changes them. Their
    strings are made only if some model needs them.
    """

    trees: Forest

    def __init__(self, trees: Forest, guide: Any = None) -> None:
        super().__init__((), trees, guide=guide)

    def __len__(self) -> int:
        return len(self.trees)

    @cached_property
    def sentences(self) -> Sequence[Text]:
        return [Text.of_cells([line]) for line in self.trees.texts()]

    @cached_property
    def words(self) -> Spans:
        """The spans of the words, worked out from their lengths without making the strings."""
        vocabulary, sentences = self.trees.words, self.trees.sentences
        lengths = np.array([len(word) for word in vocabulary])[sentences.tokens]  # [all words]
        # Where each word would start if the corpus were one string, with a space after every word.
        in_corpus = offsets_of(lengths + 1)
        sentence_starts = in_corpus[sentences.offsets[:-1]]
        starts = in_corpus[:-1] - np.repeat(sentence_starts, sentences.lengths)
        return Spans(starts, starts + lengths, sentences.offsets)

    def prepared(self, preparation: Preparation) -> tuple[Forest, Callable[[], Spans]]:
        return self.trees, self._word_spans

    def _word_spans(self) -> Spans:
        return self.words
