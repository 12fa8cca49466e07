"""The architecture of the models that are named `fewshot:HUB_ID`."""

from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields

_PREFIX = "fewshot:"


class Prompted(Architecture):
    """A pretrained causal model that a study prompts with training sentences, and never trains."""

    actions = (None,)  # it reads plain words, and no parser actions
    learner = "hf_synlm.models.pretrained.learner:FewShotLearner"

    def preset(self, name: str) -> tuple[str, Fields] | None:
        """Return the `name`'s usual spelling and config fields, or None if it lacks the prefix."""
        if name.lower() == _PREFIX:
            raise InputError(
                f"name a model after {_PREFIX}, as in {_PREFIX}HuggingFaceTB/SmolLM2-135M"
            )
        if not name.lower().startswith(_PREFIX):
            return None
        pretrained = name[len(_PREFIX) :]
        return _PREFIX + pretrained, {"pretrained": pretrained}


ARCHITECTURES = (Prompted(),)
