"""The architecture of the model `oracle`."""

from hf_synlm.models.architecture import Architecture

ORACLE = "oracle"


class TrueGrammar(Architecture):
    """The grammar that generated a corpus, as a model that a study can name."""

    actions = (None,)  # It reads plain words, so its name takes no suffix for parser actions.
    # It has one name, which sets no fields of a config.
    presets = {ORACLE: {}}  # noqa: RUF012
    learner = "hf_synlm.models.oracle.language_model:OracleLearner"


ARCHITECTURES = (TrueGrammar(),)
