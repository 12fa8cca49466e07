"""What a language model scores. A text is one string, and its words, regions and tokens are spans of it."""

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
_PENN_SPELLINGS = PENN_ESCAPES | {"``": '"', "''": '"', "`": "'"}
_ONE_WAY_QUOTES = {"``": "„", "''": "”"}


@dataclass(frozen=True, eq=False)
class Spans:
    """Ranges of characters, in order. Those of text i are `offsets[i]` to `offsets[i + 1]`."""

    starts: Ints
    ends: Ints
    offsets: Ints

    @classmethod
    def of(cls, texts: Iterable[Sequence[Span]]) -> "Spans":
        listed = list(texts)
        edges = np.fromiter(chain.from_iterable(chain.from_iterable(listed)), np.int64)
        return cls(edges[::2], edges[1::2], offsets_of([len(spans) for spans in listed]))

    @cached_property
    def texts(self) -> Ints:
        """The text that each span is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Form(NamedTuple):
    """A word as a treebank has it."""

    spelling: str
    is_punctuation: bool


def word_spans(string: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(string)]


@dataclass(frozen=True)
class Text:
    """A string, its words as the user gave them, and the spans of those words and of the cells that it was joined from.

    Text from a treebank also has `forms`: the treebank's own words within each of these, as `did` and `n't`.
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
        """The text of one line, or of several cells. `split` finds the words of a cell."""
        string, cell_spans = join_cells(cells, separator)
        spans = [
            (first + start, first + end)
            for cell, (first, _) in zip(cells, cell_spans, strict=True)
            for start, end in split(cell)
        ]
        return cls(string, [string[start:end] for start, end in spans], spans, cell_spans)

    @classmethod
    def of_leaves(cls, leaves: Sequence[str], separator: str | None = None) -> "Text":
        """The text of a tree, whose string has plain brackets and quotes."""
        plain = [_PENN_SPELLINGS.get(leaf, leaf.replace("\\/", "/")) for leaf in leaves]
        # A treebank says which way a quote faces, so the spaces are set around marks that face one way only.
        joined, spans = join_cells(list(map(_ONE_WAY_QUOTES.get, leaves, plain)), separator)
        characters = list(joined)
        for word, (start, end) in zip(plain, spans, strict=True):
            characters[start:end] = word
        string = "".join(characters)
        return cls(
            string,
            leaves,
            spans,
            [(0, len(string))],
            [[Form(leaf, is_punctuation(leaf))] for leaf in leaves],
        )

    @classmethod
    def of_conllu(cls, sentence: SurfaceSentence) -> "Text":
        spans = [(token.start, token.end) for token in sentence.tokens]
        forms = [
            [
                Form(
                    as_token(form),
                    is_punctuation(form)
                    if relation == "_"
                    else relation.partition(":")[0] == "punct",
                )
                for form, relation in zip(token.forms, token.relations, strict=True)
            ]
            for token in sentence.tokens
        ]
        words = [sentence.text[start:end] for start, end in spans]
        return cls(sentence.text, words, spans, [(0, len(sentence.text))], forms)

    @classmethod
    def of_sentences(cls, sentences: Sequence["Text"], separator: str | None = None) -> "Text":
        """One text, whose cells are these sentences."""
        string, cells = join_cells([sentence.string for sentence in sentences], separator)
        shifted = zip(sentences, cells, strict=True)
        spans = [
            (start + shift, end + shift)
            for sentence, (shift, _) in shifted
            for start, end in sentence.spans
        ]
        words = [word for sentence in sentences for word in sentence.words]
        forms = [
            forms
            for sentence in sentences
            for forms in sentence.forms or [()] * len(sentence.words)
        ]
        return cls(string, words, spans, cells, forms if any(forms) else None)

    def as_one_cell(self) -> "Text":
        return replace(self, cells=[(0, len(self.string))])

    def after(self, prompt: "Text", separator: str | None = None) -> "Text":
        """This text with the prompt in front, as its first cell."""
        joined = Text.of_sentences([prompt, self], separator)
        opening, (shift, _) = joined.cells
        return replace(
            joined, cells=[opening, *((start + shift, end + shift) for start, end in self.cells)]
        )

    def with_forms(self, preparation: Preparation) -> "Text":
        """This text with each word's parts fixed, so that a run of its words is split as the whole is."""
        forms: list[list[Form]] = [[] for _ in self.words]
        starts = [start for start, _ in self.spans]
        for form, (start, _) in self._forms(preparation):
            forms[bisect_right(starts, start) - 1].append(form)
        return replace(self, forms=forms)

    def prepared(self, preparation: Preparation) -> list[tuple[str, Span]]:
        """The words that a model reads if its training text was prepared so, each with its span."""
        forms = self._raw_forms() if preparation.tokenize is False else self._forms(preparation)
        if preparation.drop_punctuation:
            forms = [(form, span) for form, span in forms if not form.is_punctuation] or forms
        words = [(form.spelling, span) for form, span in forms]
        if preparation.lowercase:
            return [
                (word if word in PENN_ESCAPES else lower_case(word), span) for word, span in words
            ]
        return words

    def _forms(self, preparation: Preparation) -> list[tuple[Form, Span]]:
        # In text that is tokenized already, a full stop on a word marks an abbreviation.
        options = {
            "full_stops": not _FREE_STANDING_MARK.search(self.string),
            "clitics": preparation.clitics,
        }
        found, quotes = [], 0
        for index, (word, span) in enumerate(zip(self.words, self.spans, strict=True)):
            if self.forms and self.forms[index]:
                found += [(form, span) for form in self.forms[index]]
            elif preparation.tokenize or preparation.drop_punctuation:
                parts = split_word(
                    word, is_last=index == len(self.words) - 1, is_quoted=quotes % 2 == 1, **options
                )
                quotes += word.count('"')
                edges = pairwise(accumulate(map(len, parts), initial=span[0]))
                found += [
                    (Form(part, is_punctuation(part)), edge)
                    for part, edge in zip(parts, edges, strict=True)
                ]
            else:
                found.append((Form(word, False), span))
        return found

    def _raw_forms(self) -> list[tuple[Form, Span]]:
        """Words that touch are one, unless their script has no spaces."""
        spans: list[Span] = []
        for start, end in self.spans:
            if (
                spans
                and spans[-1][1] == start
                and not SPACELESS.search(self.string, start - 1, start + 1)
            ):
                start = spans.pop()[0]
            spans.append((start, end))
        words = [as_token(self.string[start:end]) for start, end in spans]
        return [
            (Form(word, is_punctuation(word)), span)
            for word, span in zip(words, spans, strict=True)
        ]


class Texts:
    """Sentences to score, perhaps with their `trees`.

    `stories` are the offsets of runs of sentences that are read as one text, with the `separator` between them.
    A `guide` gives trees that a search keeps: see `models/guides.py`.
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
        self._sentences, self.trees = sentences, trees
        self.stories, self.separator, self.guide = stories, separator, guide

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def sentences(self) -> Sequence[Text]:
        return self._sentences

    @cached_property
    def words(self) -> Spans:
        return Spans.of(text.spans for text in self.sentences)

    @cached_property
    def cells(self) -> Spans:
        return Spans.of(text.cells for text in self.sentences)

    def prepared(self, preparation: Preparation) -> tuple[Forest, Callable[[], Spans]]:
        """The words that a model reads, as flat trees, and a way to get their spans."""
        sentences = [text.prepared(preparation) for text in self.sentences]
        spans = Spans.of([span for _, span in words] for words in sentences)
        return Forest.flat([word for word, _ in words] for words in sentences), lambda: spans


class CorpusTexts(Texts):
    """A study's trees, whose words are as its models learnt them. Their strings are made only if a model reads them."""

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
        sentences = self.trees.sentences
        lengths = np.array([len(word) for word in self.trees.words])[sentences.tokens]
        before = offsets_of(lengths + 1)
        starts = before[:-1] - np.repeat(before[sentences.offsets[:-1]], sentences.lengths)
        return Spans(starts, starts + lengths, sentences.offsets)

    def prepared(self, preparation: Preparation) -> tuple[Forest, Callable[[], Spans]]:
        return self.trees, self._word_spans

    def _word_spans(self) -> Spans:
        return self.words
