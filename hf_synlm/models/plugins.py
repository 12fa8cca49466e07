"""Users' own models: registered in a notebook or a script, or by a plugin that a command names.

This is the only file that runs a user's code, and it runs only what the command itself names.
"""

import hashlib
import importlib
import linecache
import re
import secrets
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text
from hf_synlm.models.architecture import Architecture
from hf_synlm.models.registry import is_built_in
from hf_synlm.models.user_models import Fit, Function, UserClass
from hf_synlm.models.user_versions import NO_VERSION, USER_MARK

_DIGEST_LETTERS = 12


class _Registration(NamedTuple):
    """One call of `register_model`. `source` is the code of the plugin that made it, if any."""

    architecture: Architecture
    version: str | None
    config: Mapping[str, Any] | None
    source: str | None = None

    def versioned(self) -> Architecture:
        """Return a copy of the architecture, with the version under which results are stored.

        It is the user's version, then `USER_MARK`, which tells it from a built-in model's, and then
        a digest of the plugin's code and the config.
        """
        architecture = copy(self.architecture)
        if self.version is None and self.source is None:
            # Nothing shows whether the model has changed, so a random version makes sure that no
            # stored result is used.
            architecture.version = NO_VERSION + secrets.token_hex(_DIGEST_LETTERS // 2)
        else:
            digest = hashlib.sha256(f"{self.source}{self.config}".encode()).hexdigest()
            architecture.version = f"{self.version or 1}{USER_MARK}{digest[:_DIGEST_LETTERS]}"
        return architecture


_Registrations = dict[str, _Registration]
# What has been registered outside a plugin file, by the models' names in lower case.
_OF_THIS_PROGRAM: _Registrations = {}
# A module runs only at its first import, so what it registered then is kept.
_OF_MODULES: dict[str, _Registrations] = {}
# A file runs every time, but a module that it imports does not, so its registrations are kept too.
_OF_FILES: dict["Plugin", _Registrations] = {}
# While a plugin runs, this takes its registrations. It is None at all other times.
_of_running_plugin: ContextVar[_Registrations | None] = ContextVar("plugin", default=None)


def register_model(
    name: str,
    fit: Fit | type,
    version: str | None = None,
    *,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Add your own model to the studies.

    Args:
        name: The model's name in `models`.
        fit: A function that takes the training sentences, as lists of words, and returns a
            function from a sentence to its cost in bits, end included. Or a `PreTrainedModel`
            class, which is trained like the LSTM, and whose saved models `load_model` then opens.
        version: Any text. A run folder keeps the model's results until this changes, or the
            plugin file that calls this function does. A model that is registered in a script or
            a notebook without a version is computed again by every study that names it.
        config: The fields of the class's config.

    >>> register_model("uniform", lambda train: lambda words: 10.0 * (len(words) + 1), "1")
    >>> run_study("wordorder", "results", models="uniform,3gram")
    """
    if not re.fullmatch(r"[^\s,]+", name):
        raise InputError(f"a model's name cannot be empty or hold spaces or commas: {name!r}")
    if is_built_in(name):
        raise InputError(f"{name} is the name of a built-in model")
    registration = _Registration(_architecture_of(name, fit, config), version, config)
    of_plugin = _of_running_plugin.get()
    registered = _OF_THIS_PROGRAM if of_plugin is None else of_plugin
    registered[name.casefold()] = registration


def _architecture_of(name: str, fit: Any, config: Mapping[str, Any] | None) -> Architecture:
    # A whole family of models, as the package's own are written, has its own name and config.
    if isinstance(fit, Architecture):
        return fit
    if isinstance(fit, type) and hasattr(fit, "config_class"):
        return UserClass(name, fit, dict(config or {}))
    if callable(fit) and config is None:
        return Function(name, fit)
    raise InputError(
        f"{name} must be a function, or a PreTrainedModel class and perhaps its config"
    )


def registered_here() -> dict[str, Architecture]:
    """Return the models that the running program has registered.

    Call this once for each command, since a model without a version gets a new one at each call.
    """
    return _versioned(_OF_THIS_PROGRAM)


@dataclass(frozen=True)
class Plugin:
    """Code that registers models, or perturbations, which make impossible languages.

    Attributes:
        name: A Python file, or the name of a module.
        source: The file's text, which can travel to workers. It is None for a module.
    """

    name: str
    source: str | None

    @classmethod
    def named(cls, name: str) -> "Plugin":
        """Read the plugin `name`, without running it."""
        # Composing letters with their accents (NFC) would change the code's strings.
        return cls(name, read_text(name, composed=False) if name.endswith(".py") else None)

    def load(self) -> dict[str, Architecture]:
        """Run the plugin.

        A file's models are known to its study alone. A module's are known to the whole program,
        as those of any import are.

        Returns:
            Its models, by their names in lower case.
        """
        if self.source is not None:
            _OF_FILES[self] = _OF_FILES.get(self, {}) | self._run_file(self.source)
            return _versioned(_OF_FILES[self])
        # A module that has been taken out of `sys.modules` runs again when it is imported.
        if self.name not in _OF_MODULES or self.name not in sys.modules:
            _OF_MODULES[self.name] = self._import_module()
            _OF_THIS_PROGRAM.update(_OF_MODULES[self.name])
        return _versioned(_OF_MODULES[self.name])

    def _import_module(self) -> _Registrations:
        if not self.name or self.name.startswith("."):  # a path, on which importlib would crash
            cure = "give a file that ends in .py, or the name of a module"
            raise InputError(f"cannot import the plugin {self.name!r}: {cure}")
        try:
            with _collecting() as registered:
                module = importlib.import_module(self.name)
        except SyntaxError as error:
            raise _not_python(error) from error
        except ImportError as error:
            raise InputError(f"cannot import the plugin {self.name}: {error}") from error
        file = Path(getattr(module, "__file__", None) or "")
        if not file.is_file():
            return registered
        return _with_source(registered, file.read_bytes().decode(errors="backslashreplace"))

    def _run_file(self, source: str) -> _Registrations:
        try:
            code = compile(source, self.name, "exec")
        except SyntaxError as error:
            raise _not_python(error) from error
        module = types.ModuleType(f"hf_synlm_plugin_{Path(self.name).stem}")
        module.__file__ = self.name
        sys.modules[module.__name__] = module
        # A worker may not have the file, whose lines tracebacks and transformers both look up.
        # The None stands for the file's time of change, and keeps the entry from going stale.
        lines = source.splitlines(keepends=True)
        linecache.cache[self.name] = (len(source), None, lines, self.name)
        with _collecting() as registered:
            exec(code, vars(module))
        return _with_source(registered, source)


def _not_python(error: SyntaxError) -> InputError:
    return error_at(error.filename or "the plugin", error.lineno, f"not valid Python ({error.msg})")


@contextmanager
def _collecting() -> Iterator[_Registrations]:
    """Give the registrations that are made in this context."""
    registered: _Registrations = {}
    token = _of_running_plugin.set(registered)
    try:
        yield registered
    finally:
        _of_running_plugin.reset(token)


def _with_source(registered: _Registrations, source: str) -> _Registrations:
    return {name: found._replace(source=source) for name, found in registered.items()}


def _versioned(registered: _Registrations) -> dict[str, Architecture]:
    return {name: found.versioned() for name, found in registered.items()}
