"""The losses that a neural model is compared with: a trigram's, and the true grammar's."""

import math

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import grammar_model
from hf_synlm.models.ngram.held_out import held_out
from hf_synlm.trees.forest import Forest

_TRIGRAM_ORDER = 3


def bits_per_word(nats: float, sentences: Forest) -> float:
    """Turn the total cost of some `sentences`, in `nats`, into bits per word.

    The cost includes the sentences' ends, but the ends are not counted as words.
    """
    words = sentences.sentences.tokens  # the leaves of all the trees
    return nats / math.log(2) / len(words)


def trigram_bits(encoding: Encoding, train: Forest, sentences: Forest) -> float:
    """Return the bits per word of some sentences under a Kneser-Ney trigram.

    Args:
        encoding: The tokens that the trigram reads.
        train: The sentences that it is trained on.
        sentences: The sentences that it scores.
    """
    costs = held_out(
        train=encoding.encode(train),
        test=encoding.encode(sentences),
        orders=[_TRIGRAM_ORDER],
        vocabulary=len(encoding.tokens),
    )
    _without_ends, with_ends = costs.totals(_TRIGRAM_ORDER)
    return bits_per_word(with_ends, sentences)


def oracle_bits(corpus: Corpus, sentences: Forest) -> float | None:
    """Return the bits per word of `sentences` under the `corpus`'s grammar, if it has one."""
    if corpus.grammar is None:
        return None
    scores = grammar_model(corpus.grammar).token_scores(CorpusTexts(sentences), Method())
    return bits_per_word(scores.total_nats, sentences)
