"""The architecture of the model `oracle`."""

from hf_synlm.models.architecture import Architecture

ORACLE = "oracle"


class TrueGrammar(Architecture):
    """The grammar that generated a corpus, as a model that a study can name."""

    actions = (None,)
    presets = {ORACLE: {}}  # noqa: RUF012
    learner = "hf_synlm.models.oracle.language_model:OracleLearner"


ARCHITECTURES = (TrueGrammar(),)
