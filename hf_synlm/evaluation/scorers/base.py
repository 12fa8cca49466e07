"""What every scorer offers."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.search.beam import Beam
from hf_synlm.trees.forest import Forest

Words = Sequence[str]
Story = Sequence[Words]


@dataclass(frozen=True)
class Method:
    """`start_token` and `word_ends` matter only to a pretrained tokenizer. Without `ends`, the end may be NaN."""

    prompt: Words = ()
    start_token: bool = True
    word_ends: bool = True
    ends: bool = True
    batch_size: int = 32
    beam: Beam = field(default_factory=Beam)
    guide: Any = None

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError("--batch-size is at least 1")


class TokenBits(NamedTuple):
    """The bits of each of a model's tokens in one sentence, without the end, and the word that each is part of."""

    bits: Floats
    words: Ints


class Scorer:
    """Its results are, for each sentence, the bits of each word and then of the end."""

    name: str
    # Whether it reads raw text with a tokenizer that this package did not make.
    is_pretrained = False
    can_search = False

    def split(self, text: str) -> list[str]:
        return unicodedata.normalize("NFC", text).split()

    def unknown(self, words: Words) -> set[str]:
        raise NotImplementedError

    def sentence_bits(self, sentences: Sequence[Words], method: Method) -> list[Floats]:
        raise NotImplementedError

    def token_bits(self, sentences: Sequence[Words], method: Method) -> list[TokenBits]:
        """As it stands, for a model whose tokens are the words."""
        return [TokenBits(bits[:-1], np.arange(len(bits) - 1)) for bits in self.sentence_bits(sentences, method)]

    def story_bits(self, stories: Sequence[Story], method: Method) -> list[Floats]:
        """Each sentence after those before it in its story. An end that the model never sees is NaN."""
        note(f"{self.name} reads each sentence alone, so the context changes nothing")
        return self.sentence_bits([words for story in stories for words in story], method)

    def tree_bits(self, trees: Forest, tags: bool | None, method: Method) -> list[Floats] | None:
        """Of the given trees, or None if it reads only their words."""
        return None

    def why_infinite(self, words: Words, first: int) -> str:
        """Completes "sentence 3 …", where `first` is the place of the first word or end with no probability."""
        return f"has no probability under {self.name} at {repr(words[first]) if first < len(words) else 'its end'}"
