"""The architecture of n-gram models. Here a model's order is its n, and not a word order."""

import re
from typing import TYPE_CHECKING, Any

from hf_synlm.arrays import Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields
from hf_synlm.models.configs import make_config
from hf_synlm.models.ngram import MODEL_TYPE

if TYPE_CHECKING:
    from hf_synlm.kernels.grouped import Weights
    from hf_synlm.models.language_model import LanguageModel
    from hf_synlm.search.stepper import Stepper


class Ngram(Architecture):
    """The family of Kneser-Ney models, which have names such as `3gram` or `5-gram`."""

    learner = "hf_synlm.models.ngram.learner:NgramLearner"  # imported only when a study needs it
    model_type = MODEL_TYPE

    def preset(self, name: str) -> tuple[str, Fields] | None:
        """Return the usual spelling and the config fields of an n-gram's `name`, or else None."""
        match = re.fullmatch(r"([1-9][0-9]{0,8})-?gram", name.lower())
        if not match:
            return None
        order = int(match[1])
        if order > limits.NGRAM_ORDER:
            raise InputError(f"{name}: its order is over the limit of {limits.NGRAM_ORDER}")
        return f"{order}gram", {"model_type": self.model_type, "order": order}

    def fitted(self, fields: Fields, encoding: Encoding, sentences: Sequences) -> Any:
        """Estimate a model, and return it as a Hugging Face model.

        Args:
            fields: The config fields, which give the order.
            encoding: The encoding that made the sentences' ids.
            sentences: The token ids of the training sentences, without an end-of-sentence token.
        """
        from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
        from hf_synlm.models.ngram.modeling import NgramForCausalLM

        [estimates] = fit_kneser_ney(sentences, orders=[make_config(fields).order])
        return NgramForCausalLM._of(estimates, encoding)

    def language_model(self, name: str, model: Any, encoding: Encoding) -> "LanguageModel":
        """Return a scorer that reads the `model` as plain arrays of n-grams, without torch."""
        from hf_synlm.models.ngram.language_model import NgramModel

        recorded = getattr(model.config, "synlm", {})  # what hf_synlm noted about the training
        return NgramModel(name, encoding, model.table(), recorded, open_model=lambda: model)

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        """Prepare the `model` to run token by token. Only groups have `weights`, not n-grams."""
        from hf_synlm.models.ngram.stepper import NgramStepper

        return NgramStepper.of(model)


ARCHITECTURES = (Ngram(),)
