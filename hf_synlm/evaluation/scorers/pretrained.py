"""Surprisal under any causal language model with a tokenizer of its own."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.evaluation.scorers.base import Method, Scorer, Story, TokenBits, Words
from hf_synlm.io.errors import InputError
from hf_synlm.models.neural.costs import TokenCosts
from hf_synlm.models.neural.prefixes import shared_costs

# How byte-level and SentencePiece vocabularies spell a token that starts with white space.
_STARTS_A_WORD = re.compile(r"[ĠĊĉ▁\s]|<0x(0A|09|20)>")


class PretrainedScorer(Scorer):
    is_pretrained = True

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        if tokenizer.eos_token_id is None or not tokenizer.is_fast:
            raise InputError(f"the tokenizer of {name} must have an end token and give character offsets")
        self.name, self._model, self._tokenizer = name, model, tokenizer

    @cached_property
    def _word_starts(self) -> Bools | None:
        return word_starts(self._tokenizer)

    def unknown(self, words: Words) -> set[str]:
        unknown = self._tokenizer.unk_token_id
        if unknown in (None, self._tokenizer.eos_token_id):
            return set()
        pieces = _tokenised(self._tokenizer, [[word] for word in words])
        return {word for word, (ids, _) in zip(words, pieces, strict=True) if unknown in ids}

    def sentence_bits(self, sentences: Sequence[Words], method: Method) -> list[Floats]:
        bits = []
        for (costs, owners), words in zip(self._token_costs(sentences, method), sentences, strict=True):
            nats = word_costs(*costs, owners, len(method.prompt) + len(words))
            nats[-1] = nats[-1] if method.ends or method.word_ends else np.nan
            bits.append(nats[len(method.prompt) :] / math.log(2))
        return bits

    def token_bits(self, sentences: Sequence[Words], method: Method) -> list[TokenBits]:
        plain = replace(method, prompt=(), ends=False, word_ends=False)
        return [TokenBits(costs.nats / math.log(2), owners) for costs, owners in self._token_costs(sentences, plain)]

    def _token_costs(self, sentences: Sequence[Words], method: Method) -> Iterator[tuple[TokenCosts, Ints]]:
        """Of each sentence's tokens, the prompt's and the end included, with the word of each."""
        end, start = self._tokenizer.eos_token_id, self._tokenizer.bos_token_id
        before = [end if start is None else start] * method.start_token
        after = [end] * (method.ends or method.word_ends)
        tokenised = _tokenised(self._tokenizer, [[*method.prompt, *words] for words in sentences])
        sequences = Sequences.of([*before, *ids, *after] for ids, _ in tokenised)
        costs = shared_costs(self._model, sequences, method.batch_size, self._word_starts if method.word_ends else None)
        for (_, owners), words, stop in zip(tokenised, sentences, sequences.offsets[1:], strict=True):
            owners = np.append(owners, [len(method.prompt) + len(words)] * len(after)).astype(int)
            tokens = slice(stop - len(owners), stop)
            yield TokenCosts(costs.nats[tokens], costs.boundary_nats[tokens]), owners

    def story_bits(self, stories: Sequence[Story], method: Method) -> list[Floats]:
        """A story is one text, with spaces between its sentences and one end."""
        bits = []
        for story, whole in zip(stories, self.sentence_bits([[*chain(*own)] for own in stories], method), strict=True):
            *inner, last = np.split(whole, np.cumsum([len(words) for words in story])[:-1])
            bits += [*(np.append(own, np.nan) for own in inner), last]
        return bits


def word_costs(nats: Floats, boundary_nats: Floats, owners: Ints, words: int) -> Floats:
    """Of each word and then of the end, from those of the tokens that they own.

    Where tokens carry the space before them, a word is only known to be over when the next token starts a word or
    ends the text. So the cost of that event moves to the word that it closes (Pimentel and Meister 2024; Oh and
    Schuler 2024), and the sentence's total stays the same.
    """
    boundaries = np.append(boundary_nats, 0)[np.searchsorted(owners, np.arange(1, words + 1))]
    return np.maximum(np.bincount(owners, nats, words + 1) + np.append(boundaries, 0) - np.append(0, boundaries), 0)


def owners_of(words: Words, token_ends: Sequence[int] | Ints) -> Ints:
    """The word of each token, from where the tokens end in the words joined by spaces."""
    return np.searchsorted(np.cumsum([len(word) + 1 for word in words]) - 1, token_ends)


def word_starts(tokenizer: Any) -> Bools | None:
    """The tokens that show the word before to be over. None if words do not carry the space before them."""
    starts = np.array(
        [bool(_STARTS_A_WORD.match(token or "")) for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))]
    )
    [(ids, owners)] = _tokenised(tokenizer, [["a", "a"]])
    if not starts[ids[np.searchsorted(owners, 1)]]:
        return None
    if tokenizer.eos_token_id is not None:
        starts[tokenizer.eos_token_id] = True
    return starts


def _tokenised(tokenizer: Any, sentences: Sequence[Words]) -> list[tuple[list[int], Ints]]:
    """Each sentence's ids, and the word that each belongs to. A word spelt like a special token stays a word."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    tokenised = []
    for words in sentences:
        encoded = tokenizer(" ".join(words), return_offsets_mapping=True, **options)
        tokenised.append((encoded["input_ids"], owners_of(words, [end for _, end in encoded["offset_mapping"]])))
    return tokenised
