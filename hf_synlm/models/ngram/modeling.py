"""The n-gram model as a Hugging Face model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import models

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, PAD, WORD_END, Subwords, TokenizerKind, train_subwords
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.files import write_atomically
from hf_synlm.io.notes import note_at
from hf_synlm.models.base import record_reading, registered
from hf_synlm.models.counts.modeling import CountedConfig, CountedModel
from hf_synlm.models.counts.trie import BackoffModel, Trie
from hf_synlm.models.ngram import MODEL_TYPE
from hf_synlm.models.ngram.arpa import format_arpa, read_arpa
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.models.ngram.table import NgramTable, unseen_tokens
from hf_synlm.trees.forest import Forest

# Probabilities whose sum is this close to 1 count as summing to 1.
_ROUNDING = 1e-9


class NgramConfig(CountedConfig):
    """The config of an n-gram model, whose `order` is the most tokens in an n-gram."""

    model_type = MODEL_TYPE

    order: int = 3

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._require_positive("order")
        if self.order > limits.NGRAM_ORDER:
            raise InputError(f"order {self.order} is over the limit of {limits.NGRAM_ORDER}")

    @property
    def context(self) -> int:
        """The most earlier tokens that a prediction depends on."""
        return self.order - 1


@registered
class NgramForCausalLM(CountedModel):
    """An interpolated modified Kneser-Ney n-gram model (Chen and Goodman 1998).

    Make one with `fit` or `from_arpa`. The tokens that it never saw share the probability that
    KenLM gives to `<unk>`.
    """

    config_class = NgramConfig

    @classmethod
    def fit(
        cls, sentences: Iterable[str], order: int = 3, tokenizer: TokenizerKind = "word"
    ) -> tuple[Self, Any]:
        """Estimate a model from sentences.

        Args:
            sentences: Strings of words, separated by white space.
            order: The n of the n-grams.
            tokenizer: `word` keeps words whole; `bpe` and `sentencepiece` learn subwords.

        Returns:
            The model and its tokenizer.

        Example:
            >>> model, tokenizer = NgramForCausalLM.fit(["the cat sat", "the dog sat"], order=2)
        """
        texts = [] if isinstance(sentences, str) else list(sentences)
        are_strings = all(isinstance(text, str) for text in texts)
        if not (are_strings and any(map(str.strip, texts))):
            raise InputError("fit needs a list of sentences, each a string of words")
        train = Forest.flat(text.split() for text in texts if text.strip())
        encoding = Encoding(train_subwords(tokenizer, train))
        NgramConfig(order=order)  # refuses a wrong order
        [counted] = fit_kneser_ney(encoding.encode(train), [order])
        return cls._of(counted, encoding), encoding.hf_tokenizer()

    @classmethod
    def from_arpa(cls, path: str | Path, tokenizer: Any = None) -> tuple[Self, Any]:
        """Read a model from an ARPA file.

        Args:
            path: The file, which may be compressed.
            tokenizer: The tokenizer that the file was written with. Without one, each of the
                file's tokens is a word.

        Returns:
            The model and its tokenizer.

        Example:
            >>> model, tokenizer = NgramForCausalLM.from_arpa("model.arpa")  # doctest: +SKIP
        """
        given = Encoding.of_tokenizer(tokenizer, strategy="words") if tokenizer else None
        table, ids = read_arpa(path, spellings=_spellings(given) if given else None)
        # Ids up to END are the special tokens. A word may already have its end-of-word mark, as
        # `write_arpa` leaves it. That is dropped, unless the file also has the word without it.
        bare_of = {word: word.removesuffix(WORD_END) for word, index in ids.items() if index > END}
        words = [word if bare in bare_of else bare for word, bare in bare_of.items()]
        encoding = given or Encoding(Subwords.of_words(words))
        # Only spaces and tabs separate the file's words, so one may hold a no-break space.
        spaced = [] if given else [repr(word) for word in words if len(word.split()) > 1]
        if spaced:
            message = f"the tokenizer splits {some(spaced)} at white space"
            note_at(path, None, f"{message}; `surprisal --model FILE` does not")
        counted = BackoffModel(
            Trie.of(table.key), table.probability, table.backoff, table.unseen, table.order - 1
        )
        model = cls._of(counted, encoding)
        # `model_probabilities` may give padding some probability, but it must never be generated.
        model.generation_config.suppress_tokens = [PAD]
        return model, encoding.hf_tokenizer()

    def write_arpa(self, path: str | Path, tokenizer: Any) -> None:
        """Write the model as an ARPA file, the text format of KenLM and SRILM.

        Args:
            path: The file to write.
            tokenizer: The model's tokenizer, which spells its tokens.

        Example:
            >>> model.write_arpa("model.arpa", tokenizer)  # doctest: +SKIP
        """
        spellings = _spellings(Encoding.of_tokenizer(tokenizer, strategy="words"))
        write_atomically(Path(path), format_arpa(self._counts(), spellings))

    @classmethod
    def _of(cls, counted: BackoffModel, encoding: Encoding) -> Self:
        """Make the Hugging Face model of `counted`, whose ids are those of the `encoding`."""
        order = counted.context + 1
        model = cls._from_counts(counted, order=order, vocab_size=len(encoding.tokens))
        record_reading(model, encoding, block_size=None)  # records in the config what it reads
        return model

    def table(self) -> NgramTable:
        """Return the model as plain arrays, which score text without torch."""
        counted = self._counts()
        return NgramTable(
            counted.trie.key,
            counted.probability,
            counted.backoff,
            counted.unseen,
            self.config.order,
        )

    def model_probabilities(self, tokens: Ints, rows: Floats) -> Floats:
        """Make the rows of next-token probabilities sum to 1. The base class calls this.

        Args:
            tokens: The last token before each row, which this model does not need.
            rows: The probabilities, as [tokens, vocabulary]. They are changed in place. On entry,
                each token without a unigram has the whole probability that such tokens share.
        """
        # Padding is one of those tokens, but it keeps a share only if it is the only one.
        unseen = unseen_tokens(self._counts().trie.key, self.config.vocab_size)
        if len(unseen) > 1:
            rows[:, unseen] /= (unseen != PAD).sum()
            rows[:, PAD] = 0
        # A pruned ARPA model may sum to less than 1. Padding takes the rest, so that a softmax
        # changes no other probability.
        spare = 1 - rows.sum(1)
        rows[:, PAD] += np.where(spare > _ROUNDING, spare, 0)
        return rows


def _spellings(encoding: Encoding) -> list[str]:
    """Return the spelling of each token in an ARPA file.

    A whole word loses its end-of-word mark, unless it would then look like another token.
    """
    if not isinstance(encoding.subwords.model, models.WordLevel):  # subwords keep their marks
        return list(encoding.tokens)
    taken = set(encoding.tokens)
    return [
        token if token.removesuffix(WORD_END) in taken else token.removesuffix(WORD_END)
        for token in encoding.tokens
    ]
