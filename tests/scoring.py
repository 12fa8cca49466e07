"""Short ways to score and search with a model that a test has built."""

import numpy as np

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.guides import guide_derivations
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.registry import architecture_of
from hf_synlm.search.guided import DEFAULT_CHAIN, search
from hf_synlm.search.rules import Rules
from hf_synlm.trees.treebank import parse_trees


def forest_of(trees):
    """The forest of some trees, which are bracketed texts or NLTK's."""
    texts = [tree if isinstance(tree, str) else tree.pformat(margin=10**6) for tree in trees]
    return parse_trees(texts, "test")


def shortest(trees, count):
    """A tree model's time grows with the length of its sentences, so tests take these."""
    return trees.take(np.argsort(trees.sentences.lengths, kind="stable")[:count])


def language_model(model, encoding):
    return architecture_of(model.config.model_type).language_model("model", model, encoding)


def group_scores(group, encoding, forests, trees="given", guides=None, **method):
    """Each member's scores of its forest."""
    guides = guides or [None] * len(forests)
    texts = [CorpusTexts(*pair) for pair in zip(forests, guides, strict=True)]
    return GroupModel("model", group, encoding).score_members(texts, Method(trees=trees, **method))


def parses_of(model, encoding, forest, beam, guide=None):
    """What the search itself returns."""
    stepper = language_model(model, encoding).stepper()
    chain = getattr(model.config, "unary_chain", DEFAULT_CHAIN)
    guides = None if guide is None else [guide_derivations(guide, encoding, forest)]
    sentences = Encoding(encoding.subwords).encode(forest)
    [parses] = search(stepper, Rules.of(encoding), [sentences], beam, chain, guides)
    return parses
