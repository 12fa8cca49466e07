"""Users' own models: registered in a notebook or a script, or by a plugin that a study names."""

import ast
import hashlib
import importlib
import inspect
import linecache
import re
import sys
import textwrap
import types
from collections.abc import Mapping
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text
from hf_synlm.models.architecture import Architecture
from hf_synlm.models.given import Fit, Function, OwnClass

# Names that came later may be users' already, and then stay theirs.
_RESERVED = re.compile(
    r"([1-9]\d*-?gram|transformer|lstm|srn)(-td|-lc|-bu)?|s?rnng(-td|-lc)?(-joint)?|oracle|fewshot:.*", re.IGNORECASE
)
# What `register_model` has been told outside a plugin file. A study copies the entries that it names.
_OF_THIS_PROCESS: dict[str, Architecture] = {}
_loading: ContextVar[tuple[dict[str, Architecture], str] | None] = ContextVar("loading", default=None)


def register_model(name: str, fit: Fit | type, version: str = "1", *, config: Mapping[str, Any] | None = None) -> None:
    """Add a row to the studies.

    `fit` takes the training sentences, as lists of words, and returns a function from a sentence to its cost in
    bits, end included. Or it is a `PreTrainedModel` class, which is then built with the fields of `config` and trained
    like the LSTM. A run folder computes the row again when its source or `version` changes.
    """
    if not re.fullmatch(r"[^\s,]+", name):
        raise InputError(f"a model's name cannot be empty or hold spaces or commas: {name!r}")
    if _RESERVED.fullmatch(name):
        raise InputError(f"{name} is the name of a built-in model")
    architecture: Architecture
    if isinstance(fit, Architecture):
        architecture = copy(fit)
    elif isinstance(fit, type) and hasattr(fit, "config_class"):
        architecture = OwnClass(name, fit, dict(config or {}))
    elif callable(fit) and config is None:
        architecture = Function(name, fit)
    else:
        raise InputError(f"{name} must be a function, or a PreTrainedModel class and perhaps its config")
    registered, source = _loading.get() or (_OF_THIS_PROCESS, _source_of(fit, set()))
    architecture.version = f"{version}+{hashlib.sha256(f'{source}{config}'.encode()).hexdigest()[:12]}"
    registered[name.casefold()] = architecture


def _source_of(code: Any, seen: set[int]) -> str:
    """The module that defines it. In a notebook: itself, and the functions and plain values that it names."""
    if isinstance(code, int | float | str | bool):
        return repr(code)
    if id(code) in seen:
        return ""
    seen.add(id(code))
    if hasattr(code, "func") and hasattr(code, "keywords"):  # a partial
        return " ".join(_source_of(part, seen) for part in (code.func, *code.args, *code.keywords.values()))
    home, parts = inspect.getmodule(code), []
    is_local = home is None or home.__name__ == "__main__"
    if is_local or len(seen) == 1:
        try:
            parts.append(_without_comments(textwrap.dedent(inspect.getsource(code if is_local else home))))  # type: ignore[arg-type]
        except (OSError, TypeError, SyntaxError):  # no source is kept of what is typed at a prompt
            members = vars(code).values() if isinstance(code, type) else ()
            parts += [_source_of(member, seen) for member in members if inspect.isfunction(member)]
    if inspect.isfunction(code) and (is_local or len(seen) == 1):
        cells = [cell.cell_contents for cell in code.__closure__ or ()]
        named = [code.__globals__.get(name) for name in _names(code.__code__)] if is_local else []
        used = (*cells, *named, *(code.__defaults__ or ()))
        parts += [
            _source_of(item, seen) for item in used if isinstance(item, int | float | str | type | types.FunctionType)
        ]
    return " ".join(parts)


def _names(code: types.CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *(name for own in inner for name in _names(own))]


def _without_comments(source: str) -> str:
    return ast.unparse(ast.parse(source))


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
        linecache.cache[self.name] = len(self.source), None, self.source.splitlines(keepends=True), self.name
        registered: dict[str, Architecture] = {}
        token = _loading.set((registered, _without_comments(self.source)))
        try:
            exec(code, vars(module))
        finally:
            _loading.reset(token)
        return registered
