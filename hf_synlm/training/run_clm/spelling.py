"""Flags as users write them in a file, and NAME=VALUE lists."""

import json
import re
from pathlib import Path
from typing import Any

from hf_synlm.io.documents import field_name, parse_value, read_yaml
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text

_LISTS_OF_ASSIGNMENTS = ("dataset_options", "config_overrides")
_OUTSIDE_BRACKETS = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|(?<==)"[^"]*"|(?<==)'[^']*'|[^,])+""")
_NOTHING = ("", "null", "Null", "NULL", "~", None)


def flags_in(path: str) -> list[str]:
    """Values stay as they were typed, so that the order 010 is not the number 8."""
    settings = _read_json(path) if Path(path).suffix.lower() == ".json" else read_yaml(path, as_text=True)
    return flags_of(_once_each([(field_name(key).lstrip("_"), value) for key, value in settings.items()], path))


def flags_of(settings: dict[str, Any]) -> list[str]:
    """As they would be typed on a command line."""
    words = []
    for name, value in settings.items():
        if name in _LISTS_OF_ASSIGNMENTS and isinstance(value, dict):
            value = [
                f"{key}={item if isinstance(item, str | Path) else json.dumps(item)}" for key, item in value.items()
            ]
        if name in _LISTS_OF_ASSIGNMENTS and isinstance(value, list):
            value = ",".join(map(str, value))
        if isinstance(value, list):
            words += [f"--{name}", *map(str, value or ["none"])]
        elif value not in _NOTHING:
            words.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else str(value).strip()}")
    return words


def _read_json(path: str) -> dict[str, Any]:
    """YAML's reader refuses the tabs that JSON may be indented with, but takes comments and a last comma."""
    try:
        settings = json.loads(
            read_text(path), parse_int=str, parse_float=str, object_pairs_hook=lambda pairs: _once_each(pairs, path)
        )
    except (json.JSONDecodeError, RecursionError):
        return read_yaml(path, as_text=True)
    if not isinstance(settings, dict):
        raise error_at(path, None, 'expected one object, like {"model_type": "lstm"}')
    return settings


def _once_each(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise error_at(source, None, f"{max(names, key=names.count)} is given twice")
    return dict(pairs)


def assignments(text: str | None, flag: str) -> dict[str, Any]:
    """`a=1,b=two,c=[3,4]` as a mapping."""
    pairs = []
    for part in filter(str.strip, _OUTSIDE_BRACKETS.findall(text or "")):
        name, equals, value = map(str.strip, part.partition("="))
        if not (name and equals and value):
            raise InputError(f"{flag}: expected NAME=VALUE between the commas, not {part!r}")
        try:
            pairs.append((name, None if value == "None" else parse_value(value)))
        except InputError:
            pairs.append((name, value))
    return _once_each(pairs, flag)
