"""N-grams of any order."""

import re

from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Learning


class Ngram(Architecture):
    learning: Learning = "counts"
    model_type = "synlm_ngram"

    def preset(self, name: str) -> tuple[str, Fields] | None:
        match = re.fullmatch(r"([1-9][0-9]{0,8})-?gram", name.lower())
        if match and int(match[1]) > limits.NGRAM_ORDER:
            raise InputError(f"{name} is past the limit of order {limits.NGRAM_ORDER}")
        return (f"{match[1]}gram", {"model_type": self.model_type, "order": int(match[1])}) if match else None


ARCHITECTURES = (Ngram(),)
