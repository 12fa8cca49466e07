"""How far back an n-gram sees, in words, when its tokens are pieces of words."""

from hf_synlm.data.folds import Corpus
from hf_synlm.models.learner import Learner
from hf_synlm.models.ngram.architecture import Ngram

# An n-gram that sees fewer words than this can hardly notice their order, and gets a warning.
LEAST_CONTEXT_WORDS = 0.5


def ngram_context(model: Learner, corpus: Corpus) -> dict[str, float]:
    """Return the tokens per word of a `corpus`, and the words that an n-gram's context spans.

    The result is empty for a `model` that is no n-gram.
    """
    design = model.design
    if design.architecture.model_type != Ngram.model_type:
        return {}
    test = corpus.fold.trees("test")
    tokens = corpus.fold.encoding(design.strategy).encode(test).tokens
    tokens_per_word = len(tokens) / len(test.sentences.tokens)
    context_tokens = design.fields["order"] - 1  # an n-gram's order is its n
    return {"tokens_per_word": tokens_per_word, "context_words": context_tokens / tokens_per_word}
