"""The studies by name. A run folder names its study in run.json.

A built-in study is a folder here with the name of its command:

- `__init__.py` has only a docstring. It becomes the Python function's docstring, and its first
  line becomes the command's help.
- `settings.py` has a `StudySettings` class, which defines the flags, YAML keys and Python keywords.
- `study.py` has a `Study` class.

To add one, add a line to `BUILT_IN` and one to hf_synlm/__init__.pyi. Then run
`python run_scripts/write_stub.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_synlm.io.errors import InputError

if TYPE_CHECKING:
    from hf_synlm.studies.settings import StudySettings
    from hf_synlm.studies.study import Study

# Each study's folder, and how its two classes' names begin, as in WordOrderSettings.
BUILT_IN = {
    "wordorder": "WordOrder",
    "memory": "Memory",
    "impossible": "Impossible",
    "reading": "Reading",
    "languages": "Languages",
    "generalise": "Generalise",
}
_REGISTERED: dict[str, "type[Study[Any]]"] = {}


def register_study(study: "type[Study[Any]]") -> None:
    """Let `run_study` and `report` find a study from outside the package.

    Args:
        study: A subclass of `Study`. It is found by its attribute `name`, in any letter case.
    """
    _REGISTERED[study.name.lower()] = study


def study_named(name: str) -> "type[Study[Any]]":
    """Return the class of the built-in or registered study with this `name`, in any letter case."""
    key = name.strip().lower()
    if key in _REGISTERED:
        return _REGISTERED[key]
    if key not in BUILT_IN:
        raise InputError(f"unknown study {name!r}: choose from {', '.join(BUILT_IN | _REGISTERED)}")
    return getattr(import_module(f"{__package__}.{key}.study"), f"{BUILT_IN[key]}Study")


def settings_class(name: str) -> "type[StudySettings]":
    """Return the settings class of the built-in study `name`, without importing the study."""
    return getattr(import_module(f"{__package__}.{name}.settings"), f"{BUILT_IN[name]}Settings")


def docstring(name: str) -> str:
    """Return the docstring of the built-in study `name`, without importing any library."""
    return import_module(f"{__package__}.{name}").__doc__ or ""
