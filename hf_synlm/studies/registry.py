"""The studies by name. A run folder names its study in run.json."""

from importlib import import_module
from typing import Any

from hf_synlm.io.errors import InputError
from hf_synlm.studies.study import Study

# Each is imported when it is first asked for.
_STUDIES: dict[str, str | type[Study[Any]]] = {
    "wordorder": "hf_synlm.studies.wordorder.study:WordOrderStudy",
    "memory": "hf_synlm.studies.memory.study:MemoryStudy",
    "impossible": "hf_synlm.studies.impossible.study:ImpossibleStudy",
}


def register_study(study: type[Study[Any]]) -> None:
    _STUDIES[study.name] = study


def study_named(name: str) -> type[Study[Any]]:
    found = _STUDIES.get(name.strip().lower())
    if found is None:
        raise InputError(f"unknown study {name!r}: choose from {', '.join(_STUDIES)}")
    if isinstance(found, str):
        module, _, attribute = found.partition(":")
        return getattr(import_module(module), attribute)
    return found
