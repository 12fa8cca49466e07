"""What language models find easy to learn, on artificial languages whose true grammar is known.

Importing this package registers its datasets, its metric and its models with the Hugging Face libraries, each as
soon as that library is imported. The names below are the whole public API; they load on first use.
"""

from importlib import import_module
from typing import Any

from hf_synlm import registration

__version__ = "0.2.0"

_HOMES = {
    "InputError": "inputs.errors",
    "InputWarning": "inputs.notes",
    "NeuralWindowedConfig": "models.windowed.neural",
    "NeuralWindowedForCausalLM": "models.windowed.neural",
    "NgramConfig": "models.ngram.modeling",
    "NgramForCausalLM": "models.ngram.modeling",
    "Oracle": "grammar.oracle",
    "RNNGConfig": "models.rnng.modeling",
    "RNNGForCausalLM": "models.rnng.modeling",
    "RecurrentConfig": "models.recurrent.modeling",
    "RecurrentForCausalLM": "models.recurrent.modeling",
    "TransformerGrammarConfig": "models.tg.modeling",
    "TransformerGrammarForCausalLM": "models.tg.modeling",
    "WindowedConfig": "models.windowed.modeling",
    "WindowedForCausalLM": "models.windowed.modeling",
    "explain": "studies.wordorder.explanation",
    "load_dataset": "corpora.builders",
    "load_grammar": "grammar.loading",
    "load_run": "studies.api",
    "load_words": "studies.wordorder.words",
    "parse": "scoring.parsing",
    "plot": "studies.api",
    "register_model": "studies.rows.plugins",
    "register_perturbation": "corpora.perturbations",
    "run_study": "studies.api",
    "score": "studies.wordorder.scoring",
    "surprisal": "scoring.surprisal",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


registration.register_on_import()
