"""Finding a model's family by its name, users' own families included."""

import importlib
import sys
import types
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import read_text
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.custom import CustomFamily
from hf_synlm.studies.families.fewshot import FewShotFamily
from hf_synlm.studies.families.neural import NeuralFamily
from hf_synlm.studies.families.ngram import NgramFamily
from hf_synlm.studies.families.oracle import OracleFamily
from hf_synlm.studies.families.protocol import Family

FAMILIES: tuple[Family, ...] = (NgramFamily(), OracleFamily(), FewShotFamily(), NeuralFamily(), CustomFamily())


def family_of(typed: str, config: WordOrderConfig) -> tuple[Family, str]:
    """The family, and the model's name as the table spells it."""
    for family in FAMILIES:
        if name := family.name(typed, config):
            return family, name
    raise InputError(
        f"unknown model {typed!r}: choose from 3gram (any order), transformer, lstm and srn, each also with -td, -lc "
        "or -bu; rnng-td, rnng-lc, srnng-td, srnng-lc; fewshot:HUB_ID; oracle; or one that the config or a plugin adds"
    )


@dataclass(frozen=True)
class Plugin:
    """Code that registers models: a module's name, or a file's text, which can travel to workers."""

    name: str
    source: str | None

    @classmethod
    def named(cls, name: str) -> "Plugin":
        return cls(name, read_text(name) if name.endswith(".py") else None)

    def load(self) -> None:
        _load(self)


@cache
def _load(plugin: Plugin) -> None:
    if plugin.source is None:
        try:
            importlib.import_module(plugin.name)
        except ImportError as error:
            raise InputError(f"cannot import the plugin {plugin.name}: {error}") from error
        return
    module = types.ModuleType(f"hf_synlm_plugin_{Path(plugin.name).stem}")
    sys.modules[module.__name__] = module
    exec(compile(plugin.source, plugin.name, "exec"), vars(module))
