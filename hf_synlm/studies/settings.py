"""The base class of a study's settings, which is the one definition of its flags, YAML keys and Python keywords.

`synlm STUDY --help` imports this and the study's own settings.py, so they import heavy libraries inside functions.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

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
    """A comma list, a collection or a single value, as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return (
        list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]
    )


ItemT = TypeVar("ItemT")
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
    """Each field is a key of the config file and a keyword in Python. One that is annotated with an `Option` is also
    a flag, and with an `Argument` also the command's positional argument. Every field has a default.

    When a command adds to a run folder, what it leaves out of these three groups comes from the folder:
    `FIXED` settings decide all results, so a folder has one value of each. Of the `SOURCES` of text or trees, a run
    has one. `REMEMBERED` settings stay as they were until a command changes them.
    `FILES` are the settings that hold paths, which in a config file are relative to that file.
    """

    FIXED: ClassVar[tuple[str, ...]] = ("seed",)
    SOURCES: ClassVar[tuple[str, ...]] = ()
    REMEMBERED: ClassVar[tuple[str, ...]] = ()
    FILES: ClassVar[tuple[str, ...]] = ()

    seed: Annotated[Seed, Option("The seed of all that is drawn at random.", "N")] = 1
    jobs: Annotated[
        Positive | None, Option("Processes at once.  [default: one a core, or one a GPU]", "N")
    ] = None
    scheduler: Annotated[str | None, Option("Run the jobs on this Dask scheduler.", "ADDRESS")] = (
        None
    )

    _inherited: frozenset[str] = PrivateAttr(frozenset())

    @classmethod
    def option(cls, name: str) -> Option | None:
        """The setting's flag, if it has one."""
        return next(
            (item for item in cls.model_fields[name].metadata if isinstance(item, Option)), None
        )

    def remembered(self, stored: Fields, stored_models: Collection[str]) -> tuple[str, ...]:
        """`REMEMBERED`. A study overrides this where that depends on the folder's settings or models."""
        return self.REMEMBERED

    def inheriting(self, values: Fields) -> Self:
        """These settings, with `values` from a run folder in place of their defaults."""
        settings = validated(
            type(self),
            values | {name: getattr(self, name) for name in self.model_fields_set},
            "options",
        )
        settings._inherited = frozenset(values)
        return settings

    def is_from_command(self, name: str) -> bool:
        """Whether the user gave this setting now. `model_fields_set` also has those that came from the folder."""
        return name in self.model_fields_set - self._inherited

    def stored(self) -> Fields:
        """What run.json keeps."""
        return self.model_dump(mode="json", exclude=_PLACEMENT)

    def given(self, *names: str) -> Fields:
        """Those of these settings, and of their parts, that were not left to their defaults."""
        return self.model_dump(mode="json", include=set(names), exclude_unset=True)

    def flags(self) -> str:
        """The flags that give these settings."""
        words = []
        for name, value in self.model_dump(
            mode="json", exclude=_PLACEMENT, exclude_unset=True
        ).items():
            option = self.option(name)
            flag = (
                re.split("[ /]", option.names)[0]
                if option and option.names
                else "--" + name.replace("_", "-")
            )
            has_commas = isinstance(value, list) and any("," in str(item) for item in value)
            if (
                option is None
                or has_commas
                or value is None
                or value is False
                or isinstance(value, dict)
            ):
                words += ["--set", f"{name}={json.dumps(value)}"]
            elif value is True:
                words.append(flag)
            else:
                words += [
                    flag,
                    ",".join(map(str, value)) if isinstance(value, list) else str(value),
                ]
        return shlex.join(words)

    @classmethod
    def beside(cls, folder: Path, name: str, value: Any) -> Any:
        """A setting of a config file in that folder. The files that it names are relative to it."""
        from hf_synlm.grammar.loading import is_builtin, split_order

        if name not in cls.FILES or not value:
            return value
        if isinstance(value, list):
            return [cls.beside(folder, name, item) for item in value]
        return value if is_builtin(split_order(value, folder)[0], folder) else str(folder / value)


def given_values(
    schema: type[StudySettings], config: str | Path | None, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """The config file's settings with the flags on top. A flag may be dotted, as in `beam.size`."""
    values: dict[str, Any] = {}
    if config is not None:
        path = shipped_config(config) or Path(config)
        if not path.suffix and not path.is_file():
            names = some(sorted(known.stem for known in shipped_configs().glob("*.yaml")), 20)
            raise error_at(
                config, None, f"no such file, and the configs that come with hf_synlm are {names}"
            )
        written = read_yaml(path)
        validated(schema, written, path)
        _require_no_code(path, written, flags)
        values = {
            field_name(key): schema.beside(path.parent, field_name(key), value)
            for key, value in written.items()
        }
    for name, value in flags.items():
        first, *parts = name.split(".")
        *parents, last = field_name(first), *parts
        target = values
        for parent in parents:
            if not isinstance(target.setdefault(parent, {}), dict):
                raise InputError(f"the setting {parent} has no parts, so {name} cannot be set")
            target[parent] = target = dict(target[parent])
        target[last] = value
    fields = schema.model_fields
    # None is a value only where it is the default. Elsewhere it stands for a setting that was left out.
    return {
        name: value
        for name, value in values.items()
        if value is not None or name not in fields or fields[name].default is None
    }


def _require_no_code(path: Path, written: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
    """Refuse a config file's plugins or scheduler, unless the command's own take their place."""
    on_command = {field_name(name) for name in flags}
    for key, value in written.items():
        name = field_name(key)
        if name in _RUNNING_CODE and value and name not in on_command:
            items = listed(value)
            places = [str(path.parent / item) if item.endswith(".py") else item for item in items]
            refuse_code_in_file(path, name, shlex.join([f"--{name}", ",".join(places)]))
