"""The n-gram model as a Hugging Face model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import models

from hf_synlm.arrays import Floats, Ints
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END, PAD, SPECIAL_TOKENS, WORD_END, Subwords, TokenizerKind, train_subwords
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import write_atomically
from hf_synlm.kernels.trie import BackoffModel
from hf_synlm.models.base import label_model, registered
from hf_synlm.models.counted import CountedConfig, CountedModel
from hf_synlm.models.ngram.arpa import format_arpa, read_arpa
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.trees.forest import Forest


class NgramConfig(CountedConfig):
    model_type = "synlm_ngram"

    order: int = 3

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_positive("order")
        if self.order > limits.NGRAM_ORDER:
            raise InputError(f"order {self.order} is past the limit of {limits.NGRAM_ORDER}")

    @property
    def context(self) -> int:
        return self.order - 1


@registered
class NgramForCausalLM(CountedModel):
    """Interpolated modified Kneser-Ney. Tokens never seen share the mass that KenLM gives to <unk>."""

    config_class = NgramConfig

    @classmethod
    def fit(cls, sentences: Iterable[str], order: int = 3, tokenizer: TokenizerKind = "word") -> tuple[Self, Any]:
        """The model of these sentences, and its tokenizer."""
        train = Forest.flat(words for sentence in sentences if (words := sentence.split()))
        if isinstance(sentences, str) or not len(train):
            raise InputError("fit needs a list of sentences, each a string of words")
        encoding = Encoding(train_subwords(tokenizer, train))
        [counted] = fit_kneser_ney(encoding.encode(train), [NgramConfig(order=order).order])
        return cls._of(counted, encoding), encoding.hf_tokenizer()

    @classmethod
    def from_arpa(cls, path: str | Path, tokenizer: Any = None) -> tuple[Self, Any]:
        """The file's model and tokenizer. Without one given, each of the file's tokens is a word."""
        given = Encoding.of_tokenizer(tokenizer, "words") if tokenizer else None
        ids = {spelling: index for index, spelling in enumerate(_spellings(given) if given else SPECIAL_TOKENS)}

        def token_id(spelling: str) -> int:
            if given and spelling not in ids:
                raise InputError(f"the tokenizer has no token {spelling!r}")
            return ids.setdefault(spelling, len(ids))

        counted = read_arpa(path, token_id)
        encoding = given or Encoding(Subwords.of_words(word.removesuffix(WORD_END) for word in list(ids)[END + 1 :]))
        return cls._of(counted, encoding), encoding.hf_tokenizer()

    def write_arpa(self, path: str | Path, tokenizer: Any) -> None:
        write_atomically(Path(path), format_arpa(self._counts(), _spellings(Encoding.of_tokenizer(tokenizer, "words"))))

    @classmethod
    def _of(cls, counted: BackoffModel, encoding: Encoding) -> Self:
        model = cls._holding(counted, order=counted.context + 1, vocab_size=len(encoding.tokens))
        label_model(model, encoding, None)
        return model

    def _distributions(self, tokens: Ints) -> Floats:
        rows, key = super()._distributions(tokens), self._counts().trie.key
        # A unigram's key is its token. Padding takes the unknown's mass only when no other token is left to.
        unseen = np.setdiff1d(np.arange(self.config.vocab_size), key[key < self.config.vocab_size])
        if len(unseen) > 1:
            rows[:, unseen] /= (unseen != PAD).sum()
            rows[:, PAD] = 0
        return rows


def _spellings(encoding: Encoding) -> list[str]:
    """Whole words lose their end mark, unless they would then be spelt like another token."""
    if not isinstance(encoding.subwords.model, models.WordLevel):
        return list(encoding.tokens)
    taken = set(encoding.tokens)
    return [
        token if token.removesuffix(WORD_END) in taken else token.removesuffix(WORD_END) for token in encoding.tokens
    ]
