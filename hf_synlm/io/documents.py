"""YAML and JSON documents, checked against a schema."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import pydantic
import yaml

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text

_DOTTED_THOUSANDS = r"[1-9]\d{0,2}\.000"


class _AmbiguousNumber(float):
    """A number like 20.000, which is twenty to some users and twenty thousand to others."""


class _SettingsLoader(yaml.SafeLoader):
    """A YAML loader for which 010 and 1:2 are text, and 1e-5 a number. YAML 1.1 reads 8, 62 and text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":bool", ":null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


for _tag, _pattern, _read in (
    ("!whole", r"[-+]?(0|[1-9]\d*(_\d+)*|0x[\da-fA-F]+)", lambda text: int(text, 0)),
    ("!dotted", _DOTTED_THOUSANDS, _AmbiguousNumber),
    ("!real", r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)", float),
):
    _SettingsLoader.add_implicit_resolver(
        _tag, re.compile(f"(?:{_pattern})$"), list("-+.0123456789")
    )
    _SettingsLoader.add_constructor(_tag, lambda loader, node, read=_read: read(node.value))  # type: ignore[misc]


def is_ambiguous_number(value: Any) -> bool:
    """Return whether `value`, as text or as it was read from a file, is written like 20.000."""
    if isinstance(value, str):
        return re.fullmatch(_DOTTED_THOUSANDS, value) is not None
    return isinstance(value, _AmbiguousNumber)


def refuse_code_in_file(path: str | Path, key: str, flag: str) -> NoReturn:
    """Refuse a setting that would run code, because a file asks for it and the command does not.

    Args:
        path: The file of settings, which may be somebody else's.
        key: The setting.
        flag: What the user must add to the command.
    """
    cause = f"`{key}` would run code, so only the command itself can ask for it"
    raise error_at(path, None, f"{cause}; if you trust that code, add {flag}")


def parse_value(text: str) -> Any:
    """One YAML value, as in `--set KEY=VALUE`."""
    return _parse_yaml(repr(text), text, _SettingsLoader)


class Schema(pydantic.BaseModel):
    """A frozen record that refuses unknown keys, so that a misspelt setting is never ignored."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=()
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_keys_as_fields(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        respelt = {field_name(key): value for key, value in values.items()}
        if len(respelt) < len(values):
            raise ValueError("two keys differ only in letter case or dashes")
        for name in respelt.keys() & cls.model_fields.keys():
            _require_unambiguous(name, respelt[name], str(cls.model_fields[name].annotation))
        return respelt


def _require_unambiguous(name: str, given: Any, annotation: str) -> None:
    """Refuse `yes` and 20.000 as whole numbers, for which pydantic would take them."""
    for value in given if isinstance(given, list) else [given]:
        if isinstance(value, _AmbiguousNumber) and "float" not in annotation:
            raise ValueError(
                f"{name}: {value:.3f} could mean {value:.0f} or {1000 * value:.0f}; write one of those"
            )
        if isinstance(value, bool) and "bool" not in annotation:
            raise ValueError(f"{name}: this setting takes no yes or no")


SchemaT = TypeVar("SchemaT", bound=Schema)
AnyCase = pydantic.BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)


def field_name(key: object) -> str:
    """A key as a Python name: `Max-Length` is `max_length`."""
    return str(key).strip().lower().replace("-", "_")


def read_yaml(path: str | Path, *, as_text: bool = False) -> dict[Any, Any]:
    """A YAML mapping. With `as_text` every scalar is a string, so the word `no` and the name `010` survive."""
    document = _parse_yaml(path, read_text(path), yaml.BaseLoader if as_text else _SettingsLoader)
    if not isinstance(document, dict):
        raise error_at(path, None, "expected lines of the form `key: value`")
    return document


def _parse_yaml(path: str | Path, text: str, loader: Any) -> Any:
    try:
        _check_structure(path, text)
        return yaml.load(text, Loader=loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise error_at(path, line, f"not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise error_at(path, None, f"not valid YAML ({str(error).splitlines()[0]})") from error


def _check_structure(path: str | Path, text: str) -> None:
    """Refuse deep nesting and aliases, which can explode, and repeated keys, which PyYAML drops silently."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
            event, yaml.CollectionEndEvent
        )
        if depth > limits.YAML_DEPTH:
            raise error_at(path, line, f"nesting is past the limit of {limits.YAML_DEPTH}")
        if isinstance(event, yaml.AliasEvent):
            raise error_at(path, line, "YAML aliases (*name) are not supported")
    pending = [yaml.compose(text, Loader=yaml.BaseLoader)]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if str(key.value) in seen:
                    raise error_at(
                        path, key.start_mark.line + 1, f"the key {key.value!r} appears twice"
                    )
                seen.add(str(key.value))
                pending.append(value)


def parse_json(path: Path, line: int | None, text: str, required: str) -> dict[str, Any]:
    """A JSON object that hf_synlm wrote, which has the key `required`."""
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise error_at(path, line, f"damaged: not valid JSON ({error})") from error
    if not isinstance(parsed, dict) or required not in parsed:
        raise error_at(path, line, f"not written by hf_synlm: it has no {required}")
    return parsed


def validated(schema: type[SchemaT], values: Mapping[str, Any], source: object) -> SchemaT:
    """The values as a `schema`, or an `InputError` about the first that does not fit. `source` is where they stood."""
    try:
        return schema.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        if first["type"] == "extra_forbidden":
            raise error_at(source, None, f"unknown setting {place!r}") from error
        cause = first["msg"].removeprefix("Value error, ")
        got = f" (got {first['input']!r})" if isinstance(first["input"], str | int | float) else ""
        raise error_at(source, None, f"{place}: {cause}{got}" if place else cause) from error
