"""Short ways to score and search with a model that a test has built."""

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.guides import guide_derivations
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.registry import architecture_of
from hf_synlm.search.guided import DEFAULT_CHAIN, search
from hf_synlm.search.rules import Rules


def language_model(model, encoding):
    return architecture_of(model.config.model_type).language_model("model", model, encoding)


def group_scores(group, encoding, forests, trees="given", guides=None, **method):
    """Each member's scores of its forest."""
    texts = [
        CorpusTexts(*pair) for pair in zip(forests, guides or [None] * len(forests), strict=True)
    ]
    return GroupModel("model", group, encoding).score_members(texts, Method(trees=trees, **method))


def parses_of(model, encoding, forest, beam, guide=None):
    """What the search itself returns."""
    stepper, chain = (
        language_model(model, encoding).stepper(),
        getattr(model.config, "unary_chain", DEFAULT_CHAIN),
    )
    guides = None if guide is None else [guide_derivations(guide, encoding, forest)]
    return search(
        stepper,
        Rules.of(encoding),
        [Encoding(encoding.subwords).encode(forest)],
        beam,
        chain,
        guides,
    )[0]
