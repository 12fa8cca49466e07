"""Rows whose model we do not train: the true grammar, a prompted language model, and a user's function."""

from collections.abc import Callable, Sequence

from hf_synlm.inputs.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Learning

ORACLE = "oracle"
_PROMPTED = "fewshot:"
# From the training sentences to a function that gives a sentence's bits, or those of each word and of the end.
Fit = Callable[[list[list[str]]], Callable[[list[str]], float | Sequence[float]]]


class TrueGrammar(Architecture):
    learning: Learning = "grammar"
    actions = (None,)
    presets = {ORACLE: {}}  # noqa: RUF012


class Prompted(Architecture):
    learning: Learning = "prompt"
    actions = (None,)

    def preset(self, name: str) -> tuple[str, Fields] | None:
        if name.lower() == _PROMPTED:
            raise InputError(f"name a model after {_PROMPTED}, as in {_PROMPTED}HuggingFaceTB/SmolLM2-135M")
        pretrained = name[len(_PROMPTED) :]
        return (_PROMPTED + pretrained, {"pretrained": pretrained}) if name.lower().startswith(_PROMPTED) else None


class Function(Architecture):
    learning: Learning = "function"
    actions = (None,)

    def __init__(self, name: str, fit: Fit) -> None:
        self.presets, self.fit = {name: {}}, fit


ARCHITECTURES = (TrueGrammar(), Prompted())
