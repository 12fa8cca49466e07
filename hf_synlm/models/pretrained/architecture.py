"""The name `fewshot:HUB_ID`."""

from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields

_PREFIX = "fewshot:"


class Prompted(Architecture):
    actions = (None,)
    learner = "hf_synlm.models.pretrained.learner:FewShotLearner"

    def preset(self, name: str) -> tuple[str, Fields] | None:
        if name.lower() == _PREFIX:
            raise InputError(
                f"name a model after {_PREFIX}, as in {_PREFIX}HuggingFaceTB/SmolLM2-135M"
            )
        pretrained = name[len(_PREFIX) :]
        return (
            (_PREFIX + pretrained, {"pretrained": pretrained})
            if name.lower().startswith(_PREFIX)
            else None
        )


ARCHITECTURES = (Prompted(),)
