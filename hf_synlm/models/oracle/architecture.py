"""The name `oracle`."""

from hf_synlm.models.architecture import Architecture

ORACLE = "oracle"


class TrueGrammar(Architecture):
    actions = (None,)
    presets = {ORACLE: {}}  # noqa: RUF012
    learner = "hf_synlm.models.oracle.language_model:OracleLearner"


ARCHITECTURES = (TrueGrammar(),)
