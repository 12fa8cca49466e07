"""The base class of a study's settings, which define its flags, YAML keys and Python keywords.

`synlm STUDY --help` imports this module and the study's own settings.py. To keep that quick, both
import heavy libraries only inside functions.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from hf_synlm.flags import Option
from hf_synlm.io.documents import Schema, field_name, read_yaml, refuse_code_in_file, validated
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import shipped_config, shipped_configs

# These say where a run happens, never what it finds, so run.json leaves them out.
_PLACEMENT = {"jobs", "scheduler"}
# A config file may be somebody else's. A plugin is code, and a scheduler sends back pickles.
_RUNNING_CODE = ("plugins", "scheduler")
Fields = dict[str, Any]


def listed(value: Any) -> Any:
    """Return `value` as a list. It may be a comma list, a collection or a single item."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return list(value)
    return [value]


ItemT = TypeVar("ItemT")
# A list that may be typed with commas. It cannot be empty, and repeated items count once.
CommaList = Annotated[
    list[ItemT],
    BeforeValidator(listed),
    AfterValidator(lambda items: list(dict.fromkeys(items))),
    Field(min_length=1),
]
Positive = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
File = Annotated[
    str,
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
]


class StudySettings(Schema):
    """The settings that every study has. A study's own settings are a subclass of this.

    Each field is a key of the config file and a keyword in Python, and must have a default. A field
    that is annotated with an `Option` is also a flag, and one with an `Argument` is the command's
    positional argument.

    When a command adds to a run folder, the settings in `FIXED`, `SOURCES` and `REMEMBERED` that
    it leaves out come from the folder. `runner.py` does that, and refuses a change to a fixed one.
    A setting is "given" if it was not left to its default, whether the flags, the config file or
    the folder gave it.

    Attributes:
        FIXED: The settings that decide all results, so that a folder has one value of each.
        SOURCES: The settings that can name the text or trees. A run uses one of them.
        REMEMBERED: The settings that stay as they were until a command changes them.
        FILES: The settings that hold paths. In a config file, a path is relative to that file.
    """

    FIXED: ClassVar[tuple[str, ...]] = ("seed",)
    SOURCES: ClassVar[tuple[str, ...]] = ()
    REMEMBERED: ClassVar[tuple[str, ...]] = ()
    FILES: ClassVar[tuple[str, ...]] = ()

    seed: Annotated[Seed, Option("The seed of all that is drawn at random.", "N")] = 1
    jobs: Annotated[
        Positive | None,
        Option("The number of processes.  [default: one for each core, or for each GPU]", "N"),
    ] = None
    scheduler: Annotated[
        str | None, Option("Run the jobs on the Dask scheduler at this address.", "ADDRESS")
    ] = None

    _inherited: frozenset[str] = PrivateAttr(frozenset())  # the settings that came from the folder

    @classmethod
    def option(cls, name: str) -> Option | None:
        """Return the flag of the setting `name`, or None if it has no flag."""
        annotations = cls.model_fields[name].metadata
        return next((item for item in annotations if isinstance(item, Option)), None)

    def remembered(self, stored: Fields, stored_models: Collection[str]) -> tuple[str, ...]:
        """Return `REMEMBERED`. A study overrides this if the answer depends on the folder.

        Args:
            stored: The settings of the folder's last command.
            stored_models: The models that have results in the folder.
        """
        return self.REMEMBERED

    def inheriting(self, values: Fields) -> Self:
        """Return these settings, with `values` from a run folder in place of their defaults."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        settings = validated(type(self), values | given, source="options")
        settings._inherited = frozenset(values)
        return settings

    def is_from_command(self, name: str) -> bool:
        """Return whether the user gave the setting `name` in this command.

        Pydantic's `model_fields_set` cannot tell, as it also has those that came from the folder.
        """
        return name in self.model_fields_set - self._inherited

    def stored(self) -> Fields:
        """Return the settings as run.json keeps them."""
        return self.model_dump(mode="json", exclude=_PLACEMENT)

    def given(self, *names: str) -> Fields:
        """Return those of the named settings, and of their parts, that were given a value."""
        return self.model_dump(mode="json", include=set(names), exclude_unset=True)

    def flags(self) -> str:
        """Return the flags that give these settings, quoted for a shell."""
        words = []
        given = self.model_dump(mode="json", exclude=_PLACEMENT, exclude_unset=True)
        for name, value in given.items():
            words += _flag_words(name, self.option(name), value)
        return shlex.join(words)

    @classmethod
    def with_paths_from(cls, folder: Path, name: str, value: Any) -> Any:
        """Make the paths in a config file's setting independent of where that file is.

        Args:
            folder: The folder that holds the config file.
            name: The setting's name.
            value: Its value in the file.

        Returns:
            The value, with the folder in front of each path. A built-in grammar's name stays.
        """
        if name not in cls.FILES or not value:
            return value
        if isinstance(value, list) or _takes_list(cls.model_fields[name].annotation):
            return [_path_beside(folder, item) for item in listed(value)]
        return _path_beside(folder, value)


def _takes_list(annotation: Any) -> bool:
    """Return whether a type is a list, or has one inside it, as `CommaList[File] | None` does."""
    return get_origin(annotation) is list or any(map(_takes_list, get_args(annotation)))


def config_path(folder: Path, path: str | Path) -> Path:
    """Return the file that a `path` means in a config file which is in `folder`."""
    # No shell has read that file, so ~/ is not yet the home folder.
    return Path(path).expanduser() if str(path).startswith("~/") else folder / path


def _path_beside(folder: Path, path: str) -> str:
    """Put the folder in front of a path, unless it names a built-in grammar, as in `NAME:ORDER`."""
    from hf_synlm.grammar.loading import is_builtin, split_order

    without_order, _ = split_order(path, folder)
    return path if is_builtin(without_order, folder) else str(config_path(folder, path))


def _flag_words(name: str, option: Option | None, value: Any) -> list[str]:
    """Return the words that give one setting on the command line, by its flag or else by --set."""
    has_commas = isinstance(value, list) and any("," in str(item) for item in value)
    # --set reads YAML, of which JSON is a part, so it can give what a plain flag cannot.
    needs_yaml = has_commas or value is None or value is False or isinstance(value, dict)
    if option is None or needs_yaml:
        return ["--set", f"{name}={json.dumps(value)}"]
    if option.names:  # its spellings, as in `--out -o` or `--guide/--no-guide`
        flag = re.split("[ /]", option.names)[0]
    else:
        flag = "--" + name.replace("_", "-")
    if value is True:
        return [flag]
    # A flag whose type in the shell is a list is repeated. That of an `Argument` takes commas.
    if type(option) is Option and option.shell == list[str]:
        items = value if isinstance(value, list) else [value]
        return [word for item in items for word in (flag, str(item))]
    if isinstance(value, list):
        return [flag, ",".join(map(str, value))]
    return [flag, str(value)]


def given_values(
    schema: type[StudySettings], config: str | Path | None, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """Combine a config file's settings with a command's flags, which win.

    Args:
        schema: The study's settings class.
        config: A YAML file, the name of one that comes with hf_synlm, or None.
        flags: Settings by name. A dotted name, such as `beam.size`, sets one part of a setting.

    Returns:
        The settings that were given, which are not yet validated as a whole.
    """
    values = {} if config is None else _config_values(schema, config, flags)
    fields = schema.model_fields

    def is_left_out(name: str, value: Any) -> bool:
        """None is a value only where it is the default. An unknown name stays, to be refused."""
        return value is None and name in fields and fields[name].default is not None

    for name, value in flags.items():
        if is_left_out(field_name(name), value):
            continue
        parts = name.split(".")
        parts[0] = field_name(parts[0])
        *parents, last = parts
        target = values
        for parent in parents:
            if not isinstance(target.setdefault(parent, {}), dict):
                raise InputError(f"the setting {parent} has no parts, so {name} cannot be set")
            # The dictionary may be the caller's own, so only a copy is changed.
            target[parent] = dict(target[parent])
            target = target[parent]
        target[last] = value
    return {name: value for name, value in values.items() if not is_left_out(name, value)}


def _config_values(
    schema: type[StudySettings], config: str | Path, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """Read and check a config file."""
    path = shipped_config(config) or Path(config)
    if not path.suffix and not path.is_file():
        names = some(sorted(known.stem for known in shipped_configs().glob("*.yaml")), 20)
        cause = f"no such file, and the configs that come with hf_synlm are {names}"
        raise error_at(config, None, cause)
    written = read_yaml(path)
    validated(schema, written, path)  # checked now, so that an error names the file
    _require_no_code(path, written, flags)
    return {
        field_name(key): schema.with_paths_from(path.parent, field_name(key), value)
        for key, value in written.items()
    }


def _require_no_code(path: Path, written: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
    """Refuse a config file's plugins or scheduler, unless the command's own take their place."""
    on_command = {field_name(name) for name in flags}
    for key, value in written.items():
        name = field_name(key)
        if name in _RUNNING_CODE and value and name not in on_command:
            items = listed(value)
            items = [str(path.parent / item) if item.endswith(".py") else item for item in items]
            flag_to_suggest = shlex.join([f"--{name}", ",".join(items)])
            refuse_code_in_file(path, name, flag_to_suggest)
