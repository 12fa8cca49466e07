"""The source of a user's model, with that of the user's other modules that it imports, for telling when it changes."""

import ast
import inspect
import sys
import sysconfig
import textwrap
import types
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import Any

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def source_of(code: Any, seen: set[int]) -> str:
    """The module that defines it. In a notebook: itself, and the functions, modules and plain values that it names."""
    if isinstance(code, int | float | str | bool):
        return repr(code)
    if id(code) in seen:
        return ""
    seen.add(id(code))
    if hasattr(code, "func") and hasattr(code, "keywords"):  # a partial
        return " ".join(
            source_of(part, seen) for part in (code.func, *code.args, *code.keywords.values())
        )
    home, parts = inspect.getmodule(code), []
    is_local = home is None or home.__name__ == "__main__"
    if is_local or len(seen) == 1:
        try:
            source = textwrap.dedent(inspect.getsource(code if is_local else home))  # type: ignore[arg-type]
            parts.append(with_helpers(source, getattr(home, "__package__", None)))
        except (OSError, TypeError, SyntaxError):  # no source is kept of what is typed at a prompt
            members = vars(code).values() if isinstance(code, type) else ()
            parts += [source_of(member, seen) for member in members if inspect.isfunction(member)]
    elif home is not None:
        parts += helper_sources(f"import {home.__name__}").values()
    if inspect.isfunction(code) and (is_local or len(seen) == 1):
        cells = [cell.cell_contents for cell in code.__closure__ or ()]
        named = [code.__globals__.get(name) for name in _names(code.__code__)] if is_local else []
        used = (*cells, *named, *(code.__defaults__ or ()))
        kinds = int | float | str | type | types.FunctionType
        parts += [source_of(item, seen) for item in used if isinstance(item, kinds)]
        modules = [item.__name__ for item in used if isinstance(item, types.ModuleType)]
        parts += helper_sources("\n".join(f"import {name}" for name in modules)).values()
    return " ".join(parts)


def _names(code: types.CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *(name for function in inner for name in _names(function))]


def with_helpers(source: str, package: str | None = None) -> str:
    """Without comments, which change nothing."""
    return " ".join([ast.unparse(ast.parse(source)), *helper_sources(source, package).values()])


def helper_sources(source: str, package: str | None = None) -> dict[str, str]:
    """By name, the modules that it imports, at any depth, and that are no installed library. None is run."""
    found: dict[str, str] = {}
    pending = _imports(ast.parse(source), package)
    while pending:
        if (name := pending.pop()) not in found and (path := _users_file(name)):
            with suppress(OSError, SyntaxError, ValueError):  # importing it will say what is wrong
                tree = ast.parse(decode_source(path.read_bytes()))
                found[name] = ast.unparse(tree)
                pending += _imports(
                    tree, name if path.stem == "__init__" else name.rpartition(".")[0]
                )
    return dict(sorted(found.items()))


def _imports(tree: ast.AST, package: str | None) -> list[str]:
    """All that may be a module, with the packages above it. Imports inside functions count too."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return [name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)]


def _users_file(name: str) -> Path | None:
    if name.partition(".")[0] in ("hf_synlm", "__main__"):
        return None
    origin = getattr(_spec(name), "origin", None)
    if (
        not origin
        or not origin.endswith(".py")
        or _LIBRARY_FOLDERS.intersection(Path(origin).parts)
    ):
        return None
    return None if Path(origin).is_relative_to(sysconfig.get_path("stdlib")) else Path(origin)


def _spec(name: str) -> Any:
    """As `importlib.util.find_spec`, which would import the packages above it."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not (parent := name.rpartition(".")[0]):
        return PathFinder.find_spec(name)
    places = getattr(_spec(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(name, list(places)) if places else None
