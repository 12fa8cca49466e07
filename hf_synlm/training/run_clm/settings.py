"""The settings of `train` as typed values, from a command line, a file or Python keywords.

A setting is a field of `TrainOptions` or of the Trainer's `TrainingArguments`. Each is converted by
that field's annotation, wherever it came from.
"""

import argparse
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import Field, fields
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, get_args, get_origin, get_type_hints

import pydantic
import regex
from transformers import TrainingArguments

from hf_synlm.io.documents import (
    field_name,
    is_ambiguous_number,
    parse_value,
    read_yaml,
    refuse_code_in_file,
)
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text
from hf_synlm.training.run_clm.options import TrainOptions, choices_of

Settings = dict[str, Any]

_FILE_SUFFIXES = (".json", ".yaml", ".yml")
# These settings are lists of NAME=VALUE.
_ASSIGNMENT_LISTS = ("dataset_options", "config_overrides")
# One NAME=VALUE. A comma does not end it inside brackets, or inside quotes that open right after
# `=`. `(?&inner)` repeats the group of that name, so that brackets can nest. `++` and `*+` never
# backtrack, which would be slow.
_BETWEEN_COMMAS = regex.compile(
    r"""(?:(?<inner>[\[{](?:[^\[\]{}]++|(?&inner))*+[\]}])|(?<==)"[^"]*"|(?<==)'[^']*'|[^,])+"""
)
# YAML's spellings of null. A setting with such a value counts as not given.
_LEFT_OUT = ("", "null", "Null", "NULL", "~")
_CONVERSION = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class Request(NamedTuple):
    """What the user asked for: the `settings` that were given, and the `file` that held some."""

    settings: Settings
    file: Path | None


class _Definition(NamedTuple):
    """One setting, as its dataclass defines it."""

    annotation: Any
    default: Any
    help: str
    choices: Sequence[str]

    @property
    def types(self) -> list[Any]:
        """The kinds of value that it takes, such as `int` or `list`."""
        is_union = get_origin(self.annotation) not in (None, list, dict)
        members = get_args(self.annotation) if is_union else [self.annotation]
        return [get_origin(member) or member for member in members]


def read_command_line(words: Sequence[str], program: str = "run_clm.py") -> Request:
    """Read flags, or a JSON or YAML file and then any flags that override it.

    Args:
        words: The command's arguments.
        program: Its name, for the help.
    """
    file = None
    if words and not words[0].startswith("-") and words[0].lower().endswith(_FILE_SUFFIXES):
        file, *words = words
    parsed, unknown = _FlagParser(program).parse_known_args(words)
    if unknown:
        raise InputError(f"unknown argument {unknown[0].partition('=')[0]}; --help lists them")
    return read_keywords(file, vars(parsed))


def read_keywords(file: str | Path | None, keywords: Mapping[str, Any]) -> Request:
    """Read a file of settings, if there is one, and keywords that override it.

    Args:
        file: A JSON or YAML file.
        keywords: Settings by name. One that is None is left out. One that is `null`, as text, also
            takes back the file's value.

    Raises:
        InputError: A setting is unknown, or its value is of the wrong kind.
    """
    settings = _converted(keywords, source=None)
    if not file:
        return Request(settings, None)
    in_file = _converted(_read_file(Path(file)), source=file)
    for name, value in keywords.items():
        is_null_as_text = value is not None and name not in settings  # `_converted` dropped it
        if is_null_as_text:
            in_file.pop(name, None)
    # These two run code, and the file may be somebody else's, so it cannot ask for them by itself.
    if in_file.get("trust_remote_code") and "trust_remote_code" not in settings:
        refuse_code_in_file(file, "trust_remote_code", "--trust_remote_code")
    if in_file.get("plugins") and "plugins" not in settings:
        refuse_code_in_file(file, "plugins", shlex.join(["--plugins", str(in_file["plugins"])]))
    return Request(in_file | settings, Path(file))


@cache
def _definitions() -> dict[str, _Definition]:
    annotations = get_type_hints(TrainingArguments)
    of_trainer = {
        field.name: _of_trainer(field, annotations[field.name])
        for field in fields(TrainingArguments)
        if field.init
    }
    ours = {}
    for field in fields(TrainOptions):
        annotation, help_text = get_args(field.type)  # each is `Annotated[annotation, help_text]`
        ours[field.name] = _Definition(annotation, field.default, help_text, choices_of(annotation))
    return of_trainer | ours


def _of_trainer(field: Field[Any], annotation: Any) -> _Definition:
    choices = list(field.metadata.get("choices", ()))
    return _Definition(annotation, field.default, field.metadata.get("help", ""), choices)


class _StoreOnce(argparse.Action):
    """Keep a flag's value. argparse itself would let a second value replace it in silence."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        value = self.const if self.nargs == 0 else values
        repeats_same_bool = isinstance(value, bool) and getattr(namespace, self.dest, None) is value
        if hasattr(namespace, self.dest) and not repeats_same_bool:
            raise InputError(f"--{self.dest} is given twice, and takes one value; keep one of them")
        setattr(namespace, self.dest, value)


class _FlagParser(argparse.ArgumentParser):
    """Splits a command line into flags and their text, as transformers' run_clm.py spells them."""

    def __init__(self, program: str) -> None:
        usage = "%(prog)s [FILE.json | FILE.yaml] [FLAGS]"
        super().__init__(program, usage, argument_default=argparse.SUPPRESS)
        # `synlm train` answers --help itself, with a short list. This flag lists every setting.
        self.add_argument("--help_all", action="help", help=argparse.SUPPRESS)
        for name, definition in _definitions().items():
            self._add_flag(name, definition)

    def _add_flag(self, name: str, definition: _Definition) -> None:
        reading: dict[str, Any] = {}
        if bool in definition.types or name == "fsdp":  # the Trainer takes a bare --fsdp too
            reading = {"nargs": "?", "const": True}
        elif list in definition.types:
            reading = {"nargs": "+"}
        text = re.sub("%+", "%%", definition.help)  # argparse would read a lone % as a format
        if isinstance(definition.default, str | int | float):
            text += f" (default: {definition.default})"
        # --withhold takes a pattern of trees to keep out of training, and there may be several.
        action = "extend" if name == "withhold" else _StoreOnce
        self.add_argument(*_spellings(name), action=action, help=text, **reading)
        # These also get --no_NAME. `tags` needs it because its default is to guess.
        if definition.default is True or name == "tags":
            reading = {"dest": name, "nargs": 0, "const": False, "help": argparse.SUPPRESS}
            self.add_argument(*_spellings(f"no_{name}"), action=_StoreOnce, **reading)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))


def _read_file(path: Path) -> Settings:
    written = _read_json(path) if path.suffix.lower() == ".json" else _read_yaml(path)
    # A key may be written like a flag. Its leading dashes become underscores, which are dropped.
    pairs = [(field_name(key).lstrip("_"), value) for key, value in written.items()]
    return _once_each(pairs, path)


def _read_json(path: Path) -> Settings:
    """Read a JSON file. If it is not strict JSON, read it as YAML, which allows comments.

    YAML's reader cannot serve for all files, since it refuses the tabs that may indent JSON.
    """
    try:
        settings = json.loads(
            read_text(path),
            parse_float=parse_value,  # `float` would forget that a number was written as 20.000
            object_pairs_hook=partial(_once_each, source=path),
        )
    except (json.JSONDecodeError, RecursionError):
        return _read_yaml(path)
    if not isinstance(settings, dict):
        raise error_at(path, None, 'expected one object, like {"model_type": "lstm"}')
    return settings


def _read_yaml(path: Path) -> Settings:
    """Read a YAML file's values as text, so that `save_strategy: no` does not become False.

    A nested mapping keeps YAML's types, since no annotation says what its values are.
    """
    as_text = read_yaml(path, as_text=True)
    nested = {key: value for key, value in read_yaml(path).items() if isinstance(value, dict)}
    return as_text | nested


def _converted(given: Mapping[str, Any], source: object) -> Settings:
    """Give each setting its type. `source` is the file that held them, or None for flags."""
    settings = {}
    for name, value in given.items():
        if name not in _definitions():
            cause = f"unknown argument --{name}; --help lists them"
            raise error_at(source, None, cause) if source else InputError(cause)
        if isinstance(value, str):
            value = value.strip()
        if value is None or (isinstance(value, str) and value in _LEFT_OUT):
            continue
        place = f"{source}: {name}" if source else f"--{name}"
        if name in _ASSIGNMENT_LISTS:
            settings[name] = _assignments(value, place)
        else:
            settings[name] = _converted_value(name, value, place)
    return settings


def _converted_value(name: str, value: Any, place: str) -> Any:
    definition = _definitions()[name]
    types = definition.types
    is_count = int in types or name.endswith("_steps")  # steps may be floats, to allow a share
    if is_count and is_ambiguous_number(value):
        number = int(float(value))
        raise InputError(
            f"{place}: {number}.000 could mean {number} or {number}000; write one of those"
        )
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) and bool not in types:
        # The Trainer takes True for these two, although their annotations do not say so.
        # `resume_from_checkpoint` is always kept as text, where "True" means the latest checkpoint.
        if name not in ("resume_from_checkpoint", "fsdp"):
            raise InputError(f"{place}: this setting takes no true or false")
        return value if name == "fsdp" else str(value)
    if isinstance(value, list) and len(value) == 1 and str in types:
        [value] = value
    if isinstance(value, str) and list in types and str not in types:
        value = [value]
    if definition.choices and value not in definition.choices:
        raise InputError(f"{place}: choose from {', '.join(definition.choices)}, not {value!r}")
    if not {bool, int, float, str}.intersection(types):
        return value  # such as a list or a mapping, which is passed on as it is
    try:
        adapter = pydantic.TypeAdapter(definition.annotation, config=_CONVERSION)
        return adapter.validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(f"{place}: {error.errors()[0]['msg']} (got {value!r})") from error


def _assignments(given: Any, place: str) -> Settings:
    """Return `a=1,b=two,c=[3,4]`, a list of such parts, or a mapping, as a dictionary."""
    if isinstance(given, Mapping):
        return dict(given)
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    pairs = []
    parts = [match[0] for match in _BETWEEN_COMMAS.finditer(text)]
    for part in filter(str.strip, parts):
        name, equals, value = map(str.strip, part.partition("="))
        if not (name and equals and value):
            raise InputError(f"{place}: expected NAME=VALUE between the commas, not {part!r}")
        try:
            parsed = None if value == "None" else parse_value(value)
        except InputError:
            parsed = value
        # `withhold` takes a pattern of trees, and YAML would read `NP <: Noun` as a mapping.
        is_pattern = field_name(name) == "withhold" and isinstance(parsed, dict)
        pairs.append((name, value if is_pattern else parsed))
    return _once_each(pairs, place)


def _once_each(pairs: list[tuple[str, Any]], source: object) -> Settings:
    settings = {}
    for name, value in pairs:
        if name in settings:
            raise error_at(source, None, f"{name} is given twice")
        settings[name] = value
    return settings
