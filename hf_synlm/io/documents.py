"""YAML and JSON documents, checked against a schema."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import pydantic
import yaml

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text

_NO_BREAK_SPACE = "\xa0"
_DOTTED_THOUSANDS = r"[1-9]\d{0,2}\.000"


class _AmbiguousNumber(float):
    """A number like 20.000, which is twenty to some users and twenty thousand to others."""


class _SettingsLoader(yaml.SafeLoader):
    """A YAML loader for which 010 and 1:2 are text, and 1e-5 is a number.

    By the rules of YAML 1.1, which PyYAML follows, they would be 8, 62 and text.
    """

    # Only YAML's rules for booleans and null are kept. `_add_number` adds those for numbers.
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":bool", ":null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _add_number(tag: str, pattern: str, read: Callable[[str], float]) -> None:
    """Teach the loader one way to write a number. The ways are tried in the order of adding."""
    first_characters = list("-+.0123456789")
    _SettingsLoader.add_implicit_resolver(tag, re.compile(f"(?:{pattern})$"), first_characters)
    _SettingsLoader.add_constructor(tag, lambda loader, node: read(node.value))


_add_number("!whole", r"[-+]?(0|[1-9]\d*(_\d+)*|0x[\da-fA-F]+)", lambda text: int(text, 0))
_add_number("!dotted", _DOTTED_THOUSANDS, _AmbiguousNumber)
_add_number("!real", r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)", float)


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
    """Read the text of one value, as in `--set KEY=VALUE`, as a settings file would be read."""
    # There is no file, so a message quotes the text in place of a file's name.
    return _parse_yaml(repr(text), text, _SettingsLoader)


class Schema(pydantic.BaseModel):
    """A frozen record that refuses unknown keys, so that a misspelt setting is never ignored."""

    # Without `protected_namespaces`, pydantic may warn of a field whose name starts with `model_`.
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
    """Refuse `yes` and 20.000 where pydantic would silently take them for 1 and 20.

    The field's `annotation` comes as text, so that a search finds `float` or `bool` at any depth.
    """
    for value in given if isinstance(given, list) else [given]:
        if isinstance(value, _AmbiguousNumber) and "float" not in annotation:
            meanings = f"{value:.0f} or {1000 * value:.0f}"
            raise ValueError(f"{name}: {value:.3f} could mean {meanings}; write one of those")
        if isinstance(value, bool) and "bool" not in annotation:
            raise ValueError(f"{name}: this setting does not take yes or no")


SchemaT = TypeVar("SchemaT", bound=Schema)
# In a field's annotation, this lets its value be typed in any letter case.
AnyCase = pydantic.BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)


def field_name(key: object) -> str:
    """Return a key as a Python name: `Max-Length` becomes `max_length`."""
    return str(key).strip().lower().replace("-", "_")


def read_yaml(path: str | Path, *, as_text: bool = False) -> dict[Any, Any]:
    """Read a YAML file that holds a mapping.

    Args:
        path: The file.
        as_text: Whether every value stays a string, so that the word `no` and the name `010`
            survive.

    Raises:
        InputError: If the file is not valid YAML, or is no mapping.
    """
    document = _parse_yaml(path, read_text(path), yaml.BaseLoader if as_text else _SettingsLoader)
    if not isinstance(document, dict):
        raise error_at(path, None, "expected lines of the form `key: value`")
    return document


def _parse_yaml(path: str | Path, text: str, loader: Any) -> Any:
    try:
        _check_size(path, text)
        _check_keys(path, text)
        return yaml.load(text, Loader=loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = f"not valid YAML ({error.problem})"
        if _NO_BREAK_SPACE in text:  # it looks like a space, and comes with text that is pasted
            number = text.count("\n", 0, text.index(_NO_BREAK_SPACE)) + 1
            cause += f"; line {number} has a no-break space, so type a plain space there"
        raise error_at(path, line, cause) from error
    except yaml.YAMLError as error:
        raise error_at(path, None, f"not valid YAML ({str(error).splitlines()[0]})") from error


def _check_size(path: str | Path, text: str) -> None:
    """Refuse deep nesting and aliases, with which a small file can exhaust the memory."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > limits.YAML_DEPTH:
            raise error_at(path, line, f"nesting is past the limit of {limits.YAML_DEPTH}")
        if isinstance(event, yaml.AliasEvent):
            raise error_at(path, line, "YAML aliases (*name) are not supported")


def _check_keys(path: str | Path, text: str) -> None:
    """Refuse a repeated key, since PyYAML would silently keep only its last value."""
    pending = [yaml.compose(text, Loader=yaml.BaseLoader)]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if str(key.value) in seen:
                    line = key.start_mark.line + 1
                    raise error_at(path, line, f"the key {key.value!r} appears twice")
                seen.add(str(key.value))
                pending.append(value)


def parse_json(path: Path, line: int | None, text: str, required: str) -> dict[str, Any]:
    """Read a JSON object that hf_synlm wrote.

    Args:
        path: Its file, for messages.
        line: Its line, if the file has an object on each.
        text: The JSON.
        required: A key that every such object has, which tells it from a file of the user's.

    Raises:
        InputError: If the text is damaged, or lacks that key.
    """
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise error_at(path, line, f"damaged: not valid JSON ({error})") from error
    if not isinstance(parsed, dict) or required not in parsed:
        raise error_at(path, line, f"not written by hf_synlm: it has no {required}")
    return parsed


def validated(schema: type[SchemaT], values: Mapping[str, Any], source: object) -> SchemaT:
    """Check some settings against a schema, and return them as an instance of it.

    Args:
        schema: The class that describes the settings.
        values: The settings by name.
        source: Where they came from, for messages.

    Raises:
        InputError: If any is unknown or does not fit. The message is about the first.
    """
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
