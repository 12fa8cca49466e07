"""Users' own models: registered in a notebook or a script, or by a plugin that a study names."""

import hashlib
import importlib
import linecache
import re
import sys
import types
from collections.abc import Mapping
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text
from hf_synlm.models.architecture import Architecture
from hf_synlm.models.registry import is_built_in
from hf_synlm.models.user_models import Fit, Function, UserClass
from hf_synlm.studies.comparison.user_code import helper_sources, source_of, with_helpers

# What `register_model` has been told outside a plugin file. A study copies the entries that it names.
_OF_THIS_PROCESS: dict[str, Architecture] = {}
_Registration = tuple[Architecture, str, Any]  # with its version and config
_loading: ContextVar[dict[str, _Registration] | None] = ContextVar("loading", default=None)
# The source of each module that a plugin file has imported, as it was then.
_HELPERS: dict[str, str] = {}


def register_model(
    name: str, fit: Fit | type, version: str = "1", *, config: Mapping[str, Any] | None = None
) -> None:
    """Add your own model to the studies, under `name`.

    `fit` takes the training sentences, as lists of words, and returns a function from a sentence to its cost in
    bits, end included. Or it is a `PreTrainedModel` class, which is then built with the fields of `config` and trained
    like the LSTM. A run folder computes the model's results again when its source, that of a module of yours that it
    imports, or `version` changes.

    >>> register_model("uniform", lambda train: lambda words: 10.0 * (len(words) + 1))
    >>> run_study("wordorder", "results", models="uniform,3gram")
    """
    if not re.fullmatch(r"[^\s,]+", name):
        raise InputError(f"a model's name cannot be empty or hold spaces or commas: {name!r}")
    if is_built_in(name):
        raise InputError(f"{name} is the name of a built-in model")
    architecture: Architecture
    if isinstance(fit, Architecture):
        architecture = copy(fit)
    elif isinstance(fit, type) and hasattr(fit, "config_class"):
        architecture = UserClass(name, fit, dict(config or {}))
    elif callable(fit) and config is None:
        architecture = Function(name, fit)
    else:
        raise InputError(
            f"{name} must be a function, or a PreTrainedModel class and perhaps its config"
        )
    if (
        registered := _loading.get()
    ) is not None:  # the file's own digest is known only once it has run
        registered[name.casefold()] = architecture, version, config
    else:
        _OF_THIS_PROCESS[name.casefold()] = _versioned(
            architecture, version, config, source_of(fit, set())
        )


def _versioned(architecture: Architecture, version: str, config: Any, source: str) -> Architecture:
    architecture.version = (
        f"{version}+{hashlib.sha256(f'{source}{config}'.encode()).hexdigest()[:12]}"
    )
    return architecture


def registered_here() -> dict[str, Architecture]:
    return dict(_OF_THIS_PROCESS)


@dataclass(frozen=True)
class Plugin:
    """Code that registers models: a module's name, or a file's text, which can travel to workers."""

    name: str
    source: str | None

    @classmethod
    def named(cls, name: str) -> "Plugin":
        return cls(name, read_text(name, composed=False) if name.endswith(".py") else None)

    def load(self) -> dict[str, Architecture]:
        """A file's models are known to its study alone. A module's are known to the process, as any import's are."""
        if self.source is None:
            try:
                importlib.import_module(self.name)
            except ImportError as error:
                raise InputError(f"cannot import the plugin {self.name}: {error}") from error
            return registered_here()
        try:
            code = compile(self.source, self.name, "exec")
        except SyntaxError as error:
            raise error_at(self.name, error.lineno, f"not valid Python ({error.msg})") from error
        module = types.ModuleType(f"hf_synlm_plugin_{Path(self.name).stem}")
        module.__file__, sys.modules[module.__name__] = self.name, module
        # A worker may not have the file, whose lines tracebacks and transformers both look up.
        linecache.cache[self.name] = (
            len(self.source),
            None,
            self.source.splitlines(keepends=True),
            self.name,
        )
        helpers = helper_sources(self.source)
        if any(_HELPERS.get(name, source) != source for name, source in helpers.items()):
            for name in helpers:  # or a notebook would go on running them as they were
                sys.modules.pop(name, None)
        registered: dict[str, _Registration] = {}
        token = _loading.set(registered)
        # Python's own cache would miss an edit that keeps a file's size, made within a second.
        skipped_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            exec(code, vars(module))
        finally:
            sys.dont_write_bytecode = skipped_bytecode
            _loading.reset(token)
        _HELPERS.update(helper_sources(self.source))  # it may have added to the path
        source = with_helpers(self.source)
        return {
            name: _versioned(*registration, source) for name, registration in registered.items()
        }
