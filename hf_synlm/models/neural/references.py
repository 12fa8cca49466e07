"""The losses that a neural model is compared with: a trigram's, and the true grammar's."""

import math

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.ngram.held_out import held_out
from hf_synlm.trees.forest import Forest

_TRIGRAM = 3


def bits_per_word(nats: float, sentences: Forest) -> float:
    """Turn the total cost of some `sentences`, in `nats`, into bits per word."""
    return nats / math.log(2) / len(sentences.sentences.tokens)


def trigram_bits(encoding: Encoding, train: Forest, sentences: Forest) -> float:
    """Return the bits per word, ends included, of some sentences under a Kneser-Ney trigram.

    Args:
        encoding: The tokens that the trigram reads.
        train: The sentences that it is trained on.
        sentences: The sentences that it scores.
    """
    costs = held_out(
        encoding.encode(train), encoding.encode(sentences), [_TRIGRAM], len(encoding.tokens)
    )
    _, with_ends = costs.totals(_TRIGRAM)
    return bits_per_word(with_ends, sentences)


def oracle_bits(corpus: Corpus, sentences: Forest) -> float | None:
    """Return the bits per word of `sentences` under the `corpus`'s grammar, if it has one."""
    from hf_synlm.models.loading import grammar_model

    if corpus.grammar is None:
        return None
    scores = grammar_model(corpus.grammar).token_scores(CorpusTexts(sentences), Method())
    return bits_per_word(scores.total_nats, sentences)
