"""YAML and JSON documents, checked against a schema."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import error_at
from hf_synlm.inputs.files import read_text


class Schema(pydantic.BaseModel):
    """A frozen record that refuses unknown keys, so that a misspelt setting is never ignored."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_keys_as_fields(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        respelt = {field_name(key): value for key, value in values.items()}
        if len(respelt) < len(values):
            raise ValueError("two keys differ only in letter case or dashes")
        return respelt


SchemaT = TypeVar("SchemaT", bound=Schema)
AnyCase = pydantic.BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def field_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def read_yaml(path: str | Path, *, as_text: bool = False) -> dict[Any, Any]:
    """A YAML mapping. With `as_text` every scalar is a string, so the word `no` and the name `010` survive."""
    text = read_text(path)
    try:
        _check_structure(path, text)
        document = yaml.load(text, Loader=yaml.BaseLoader if as_text else yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise error_at(path, line, f"not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise error_at(path, None, f"not valid YAML ({str(error).splitlines()[0]})") from error
    if not isinstance(document, dict):
        raise error_at(path, None, "expected lines of the form `key: value`")
    return document


def _check_structure(path: str | Path, text: str) -> None:
    """Refuse deep nesting and aliases, which can explode, and repeated keys, which PyYAML drops silently."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else None
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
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
                    raise error_at(path, key.start_mark.line + 1, f"the key {key.value!r} appears twice")
                seen.add(str(key.value))
                pending.append(value)


def parse_json(path: Path, line: int | None, text: str, required: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise error_at(path, line, f"damaged: not valid JSON ({error})") from error
    if not isinstance(parsed, dict) or required not in parsed:
        raise error_at(path, line, f"not written by hf_synlm: it has no {required}")
    return parsed


def validated(schema: type[SchemaT], values: Mapping[str, Any], source: object) -> SchemaT:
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
