"""A study's settings, as config files, flags and keyword arguments give them."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from hf_synlm.grammar.loading import is_builtin, split_order
from hf_synlm.io.documents import Schema, field_name, read_yaml, validated
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import shipped_config, shipped_configs

# These say where a run happens, never what it finds, so run.json leaves them out.
_PLACEMENT = {"jobs", "scheduler"}


def listed(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


ItemT = TypeVar("ItemT")
CommaList = Annotated[
    list[ItemT], BeforeValidator(listed), AfterValidator(lambda items: list(dict.fromkeys(items))), Field(min_length=1)
]
Positive = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
File = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]


class StudySettings(Schema):
    """One folder has one value of each of the `FIXED` settings. Of the `SOURCES` of trees, a run has one."""

    FIXED: ClassVar[tuple[str, ...]] = ("seed",)
    SOURCES: ClassVar[tuple[str, ...]] = ()
    FILES: ClassVar[tuple[str, ...]] = ()

    seed: Seed = 1
    jobs: Positive | None = None
    scheduler: str | None = None

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=_PLACEMENT)

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these settings, and of their parts, that were not left to their defaults."""
        return self.model_dump(mode="json", include=set(names), exclude_unset=True)

    def flags(self) -> str:
        """The flags that give these settings."""
        words = []
        for name, value in self.model_dump(mode="json", exclude=_PLACEMENT, exclude_unset=True).items():
            flag = "--" + name.replace("_", "-")
            if value is True:
                words.append(flag)
            elif isinstance(value, dict | bool | None) or (isinstance(value, list) and "," in "".join(map(str, value))):
                words += ["--set", f"{name}={json.dumps(value)}"]
            else:
                words += [flag, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        return shlex.join(words)

    @classmethod
    def beside(cls, folder: Path, name: str, value: Any) -> Any:
        """A setting of a config file in that folder. The files that it names are relative to it."""
        if name not in cls.FILES or not value:
            return value
        if isinstance(value, list):
            return [cls.beside(folder, name, item) for item in value]
        return value if is_builtin(split_order(value, folder)[0], folder) else str(folder / value)


def given_values(schema: type[StudySettings], config: str | Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The config file's settings with the flags on top. A flag may be dotted, as in `beam.size`."""
    values: dict[str, Any] = {}
    if config is not None:
        path = shipped_config(config) or Path(config)
        if not path.suffix and not path.is_file():
            names = some(sorted(known.stem for known in shipped_configs().glob("*.yaml")), 20)
            raise error_at(config, None, f"no such file, and the configs that come with hf_synlm are {names}")
        written = read_yaml(path)
        written = _by_one_name(written)
        validated(schema, written, path)
        values = {field_name(key): schema.beside(path.parent, field_name(key), value) for key, value in written.items()}
    for name, value in _by_one_name(flags).items():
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


def _by_one_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each flag is a key too, and `--exclude-diverged` is the opposite of `--keep-diverged`."""
    return dict(
        ("keep_diverged", not value)
        if field_name(name) == "exclude_diverged" and isinstance(value, bool)
        else (name, value)
        for name, value in values.items()
    )
