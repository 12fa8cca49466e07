"""Making a study's command from its settings class. Nothing here is about any one study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from inspect import Parameter, Signature
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from hf_synlm.api.command import Result, command
from hf_synlm.flags import Argument, Option
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import kept_notes
from hf_synlm.studies import registry

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.studies.runner import Runner
    from hf_synlm.studies.settings import StudySettings

RETURNS = "dict[str, pd.DataFrame]"
_SHARED_DOCS = """
The keywords are the command's flags and the other keys of its config file, and win over the file `config`.
Only what the folder `out` lacks is computed. Returns its tables, as `load_run` does, or with `dry_run` the table
`missing`.
"""


def _keyword(name: str, python_type: str, option: Option | None, default: Any = None) -> Parameter:
    annotation = Annotated[python_type, option] if option else python_type
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


OUT = _keyword(
    "out", "str | Path", Option("The folder to write.", "DIR", shell=Path), Parameter.empty
)
_CONFIG = _keyword(
    "config",
    "str | Path | None",
    Option("A YAML file of settings, or a name such as paper; flags win.", "FILE", shell=Path),
)
_OVERRIDES = _keyword(
    "overrides",
    "Sequence[str] | None",
    Option(
        "Any setting of the YAML file, as in beam.size=50.", "KEY=VALUE", "--set", shell=list[str]
    ),
)
_DRY_RUN = _keyword(
    "dry_run",
    "bool",
    Option(
        "Summarise the missing work and its time; write nothing.", names="--dry-run", shell=bool
    ),
    False,
)


def study_command(name: str) -> Callable[..., Any]:
    """A built-in study as a `@command` function. A keyword that is None is left out."""
    settings = keywords(registry.settings_class(name))
    arguments = [item for item in settings if _is_argument(item)]
    parameters = [*arguments, OUT, *(item for item in settings if item not in arguments)]
    first, *others = parameters
    signature = Signature(
        [first.replace(kind=Parameter.POSITIONAL_OR_KEYWORD), *others], return_annotation=RETURNS
    )

    def function(*positional: Any, **given: Any) -> "Result[dict[str, pd.DataFrame]]":
        bound = signature.bind(*positional, **given).arguments
        return study_result(
            name, **{key: value for key, value in bound.items() if value is not None}
        )

    function.__name__ = function.__qualname__ = name
    function.__doc__ = registry.docstring(name).replace("\n>>>", f"{_SHARED_DOCS}\n>>>", 1)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return command(function)


def study_result(
    study: str,
    /,
    out: str | Path,
    config: str | Path | None = None,
    overrides: Sequence[str] | None = None,
    dry_run: bool = False,
    **settings: Any,
) -> "Result[dict[str, pd.DataFrame]]":
    """The study runs when its value or its text is asked for."""
    from hf_synlm.devices import keep_freed_memory
    from hf_synlm.studies.runner import Runner

    def runner() -> Runner:
        flags = _with_overrides(settings, overrides or ())
        return Runner(registry.study_named(study), Path(out), config, flags)

    def value() -> "dict[str, pd.DataFrame]":
        import pandas as pd

        with kept_notes():  # each is given once
            return (
                {"missing": pd.DataFrame(runner().estimates())}
                if dry_run
                else runner().run()[0].frames()
            )

    def text(style: str) -> str:
        keep_freed_memory()  # it changes the whole process, which only the command line owns
        return _missing_work(runner()) if dry_run else runner().run()[1]

    return Result(value, text)


def _with_overrides(settings: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Add each KEY=VALUE of --set to the settings of the other flags."""
    from hf_synlm.io.documents import field_name, parse_value

    values = dict(settings)
    for override in overrides:
        name, equals, value = map(str.strip, override.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE with a YAML value, not {override!r}")
        given = [field_name(other) for other in values if values[other] is not None]
        if field_name(name) in given:
            raise InputError(f"{name} is given twice, once by --set; keep one of them")
        values[name] = parse_value(value)
    return values


def _missing_work(runner: "Runner") -> str:
    from hf_synlm.io.errors import some
    from hf_synlm.reporting.tables import TextTable

    if not (estimates := list(runner.estimates())):
        return "Nothing is missing."
    rows = [
        (some(work.name.split(","), 3), work.jobs, work.models, work.seconds) for work in estimates
    ]
    _, jobs, models, seconds = zip(*rows, strict=True)
    rows.append(("all", sum(jobs), sum(models), sum(seconds)))
    cells = [
        [name, str(jobs), str(models), str(timedelta(seconds=round(time)))]
        for name, jobs, models, time in rows
    ]
    caption = "Times are estimated from a short trial on this machine."
    return TextTable(["missing", "jobs", "models", "time"], cells, caption).text()


def keywords(schema: "type[StudySettings]") -> list[Parameter]:
    """A study's keyword parameters: its own settings, then those that it inherits, and what every study takes."""
    names = dict.fromkeys(
        name for base in schema.__mro__ for name in vars(base).get("__annotations__", ())
    )
    settings = [_setting(schema, name) for name in names if name in schema.model_fields]
    return [_CONFIG, *settings, _OVERRIDES, _DRY_RUN]


def _is_argument(parameter: Parameter) -> bool:
    return any(isinstance(part, Argument) for part in get_args(parameter.annotation))


def _setting(schema: "type[StudySettings]", name: str) -> Parameter:
    field, option = schema.model_fields[name], schema.option(name)
    types = _alternatives(field.annotation)
    python_types = [text for kind in types for text in _python_types(kind, name in schema.FILES)]
    python_type = " | ".join(dict.fromkeys([*python_types, "None"]))
    return _keyword(name, python_type, option and _completed(option, name, types, field.default))


def _completed(option: Option, name: str, types: list[Any], default: Any) -> Option:
    """The option, with what follows from its setting's name, type and default."""
    flag, names, help, metavar = name.replace("_", "-"), option.names, option.help, option.metavar
    if not names:
        names = f"--{flag}/--no-{flag}" if default is True else f"--{flag}"
    if default and "[default:" not in help:
        shown = (
            "yes"
            if default is True
            else ",".join(map(str, default))
            if isinstance(default, list)
            else default
        )
        help += f"  [default: {shown}]"
    if not metavar and get_origin(types[0]) is Literal:
        metavar = "|".join(get_args(types[0]))
    # Anything else goes to the settings class as text, which reads it as it reads a config file.
    shell = option.shell or (types[0] if types in ([bool], [int], [float]) else str)
    return replace(option, names=names, help=help, metavar=metavar, shell=shell)


def _alternatives(annotation: Any) -> list[Any]:
    """The members of a union, without None and without their constraints."""
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [] if annotation is NoneType else [annotation]


def _python_types(kind: Any, is_path: bool) -> list[str]:
    """What a caller may give for a setting of this type, as source code. A list may be one item, or a comma list."""
    if get_origin(kind) is list:
        items = [
            text
            for item in _alternatives(get_args(kind)[0])
            for text in _python_types(item, is_path)
        ]
        return [*items, "str", f"Sequence[{' | '.join(items)}]"]
    if get_origin(kind) is Literal:
        return [f"Literal[{', '.join(map(repr, get_args(kind)))}]"]
    if get_origin(kind) is dict or hasattr(kind, "model_fields"):
        return ["Mapping[str, Any]"]
    if kind is str and is_path:
        return ["str", "Path"]
    return [kind.__name__ if kind in (bool, int, float, str) else "Any"]
