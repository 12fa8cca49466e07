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

    from hf_synlm.studies.runner import Estimate, Runner
    from hf_synlm.studies.settings import StudySettings

RETURNS = "dict[str, pd.DataFrame]"
_SHARED_DOCS = """
The keywords are the command's flags and the other keys of its config file. They win over the
settings in the file `config`. Only the results that the folder `out` lacks are computed.

The result is the run's tables, as `load_run` gives them. With `dry_run=True` nothing is
written, and the only table is `missing`, which lists the work that is left to do.
"""


def _keyword(name: str, python_type: str, option: Option | None, default: Any = None) -> Parameter:
    """Return a keyword parameter, which is also a flag if it has an `option`.

    The `python_type` is text, such as `"str | Path"`, because it is only copied into the stub file
    studies.pyi for editors. The flag gets its type from the option's `shell`.
    """
    annotation = Annotated[python_type, option] if option else python_type
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


OUT = _keyword(
    "out", "str | Path", Option("The folder to write.", "DIR", shell=Path), Parameter.empty
)
_CONFIG = _keyword(
    "config",
    "str | Path | None",
    Option(
        "A YAML file of settings, or the name of a built-in one, such as paper. Flags win over it.",
        "FILE",
        shell=Path,
    ),
)
_OVERRIDES = _keyword(
    "overrides",
    "Sequence[str] | None",
    Option(
        "Set any key of the YAML file, as in beam.size=50.", "KEY=VALUE", "--set", shell=list[str]
    ),
)
_DRY_RUN = _keyword(
    "dry_run",
    "bool",
    Option(
        "Only list the missing work and estimate its time. Nothing is written.",
        names="--dry-run",
        shell=bool,
    ),
    False,
)


def study_command(name: str) -> Callable[..., Any]:
    """Return the built-in study `name` as a function. A keyword that is None counts as left out."""
    settings = keywords(registry.settings_class(name))
    arguments = [item for item in settings if _is_argument(item)]
    flags = [item for item in settings if not _is_argument(item)]
    # The first parameter is the study's own argument if it has one, and else the folder.
    parameters = [*arguments, OUT, *flags]
    first, *others = parameters
    first = first.replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
    signature = Signature([first, *others], return_annotation=RETURNS)

    def function(*positional: Any, **named: Any) -> "Result[dict[str, pd.DataFrame]]":
        bound = signature.bind(*positional, **named).arguments
        given = {key: value for key, value in bound.items() if value is not None}
        return study_result(name, **given)

    function.__name__ = function.__qualname__ = name
    # What holds for every study goes before the study's own example.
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
    """Return a result that runs a study when its value or its text is asked for.

    Args:
        study: The study's name.
        out: The run folder.
        config: A YAML file of settings.
        overrides: The values of `--set`, each of the form `KEY=VALUE`.
        dry_run: Only estimate the missing work.
        **settings: The study's settings.
    """
    from hf_synlm.process import keep_freed_memory
    from hf_synlm.studies.runner import Runner

    def runner() -> Runner:
        flags = _with_overrides(settings, overrides or ())
        return Runner(registry.study_named(study), Path(out), config, flags)

    def value() -> "dict[str, pd.DataFrame]":
        import pandas as pd

        with kept_notes():  # so that each note is given only once
            if dry_run:
                return {"missing": pd.DataFrame(runner().estimates())}
            results, _ = runner().run()
            return results.frames()

    def text(style: str) -> str:  # a study has no --format, so there is only one style
        # This changes the whole process, which is ours only on the command line.
        keep_freed_memory()
        if dry_run:
            return _missing_work(runner())
        _, table = runner().run()
        return table

    return Result(value, text)


def _with_overrides(settings: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Add each KEY=VALUE of --set to the settings of the other flags."""
    from hf_synlm.io.documents import field_name, parse_value

    values = dict(settings)
    for override in overrides:
        name, equals, value = map(str.strip, override.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE with a YAML value, not {override!r}")
        # `field_name` makes Max-Length and max_length the same key.
        given = [field_name(other) for other in values if values[other] is not None]
        if field_name(name) in given:
            raise InputError(f"{name} is given twice, once by --set; keep one of them")
        values[name] = parse_value(value)
    return values


def _missing_work(runner: "Runner") -> str:
    """Return the table that a dry run prints."""
    from hf_synlm.io.errors import some
    from hf_synlm.reporting.tables import TextTable

    estimates = list(runner.estimates())
    if not estimates:
        return "Nothing is missing."

    def row(name: str, works: "list[Estimate]") -> list[str]:
        jobs = sum(work.jobs for work in works)
        models = sum(work.models for work in works)
        seconds = round(sum(work.seconds for work in works))
        return [name, str(jobs), str(models), str(timedelta(seconds=seconds))]

    # The name of some work may be a long list of models, with commas.
    rows = [row(some(work.name.split(","), most=3), [work]) for work in estimates]
    rows.append(row("all", estimates))
    caption = "Times are estimated from a short trial on this machine."
    return TextTable(["missing", "jobs", "models", "time"], rows, caption).text()


def keywords(schema: "type[StudySettings]") -> list[Parameter]:
    """Return the keyword parameters of the study whose settings class is `schema`.

    The study's own settings come before those that it inherits, as they do in `--help`.
    """
    names: dict[str, Any] = {}
    for base in schema.__mro__:
        names |= vars(base).get("__annotations__", {})
    settings = [_setting(schema, name) for name in names if name in schema.model_fields]
    return [_CONFIG, *settings, _OVERRIDES, _DRY_RUN]


def _is_argument(parameter: Parameter) -> bool:
    """Return whether the shell takes this parameter by its position, and not as a flag."""
    return any(isinstance(part, Argument) for part in get_args(parameter.annotation))


def _setting(schema: "type[StudySettings]", name: str) -> Parameter:
    """Return the setting `name` as a keyword parameter, which is also a flag if it has one."""
    field, option = schema.model_fields[name], schema.option(name)
    types = _alternatives(field.annotation)
    is_path = name in schema.FILES
    python_types = [text for kind in types for text in _python_types(kind, is_path)]
    python_type = " | ".join(dict.fromkeys([*python_types, "None"]))
    if option:
        option = _completed(option, name, types, field.default)
    return _keyword(name, python_type, option)


def _completed(option: Option, name: str, types: list[Any], default: Any) -> Option:
    """Return the option, with what follows from its setting's name, types and default."""
    flag = name.replace("_", "-")
    names, help, metavar = option.names, option.help, option.metavar
    if not names:
        names = f"--{flag}/--no-{flag}" if default is True else f"--{flag}"
    if default and "[default:" not in help:
        help += f"  [default: {_as_typed(default)}]"
    if not metavar and get_origin(types[0]) is Literal:
        metavar = "|".join(get_args(types[0]))
    # The shell parses only a lone bool, int or float. Any other type goes as text to the settings
    # class, which reads it as it reads a config file.
    is_simple = types in ([bool], [int], [float])
    shell = option.shell or (types[0] if is_simple else str)
    return replace(option, names=names, help=help, metavar=metavar, shell=shell)


def _as_typed(default: Any) -> str:
    """Return a default as `--help` shows it, which is how a user would type it."""
    if default is True:
        return "yes"
    if isinstance(default, list):
        return ",".join(map(str, default))
    return str(default)


def _alternatives(annotation: Any) -> list[Any]:
    """Return the members of a union, without None and without their constraints."""
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [] if annotation is NoneType else [annotation]


def _python_types(kind: Any, is_path: bool) -> list[str]:
    """Return, as source code, the types that a caller may give for a setting of this kind."""
    if get_origin(kind) is list:
        items = []
        for item in _alternatives(get_args(kind)[0]):
            items += _python_types(item, is_path)
        # A list may also be given as one item, or as a string with commas.
        return [*items, "str", f"Sequence[{' | '.join(items)}]"]
    if get_origin(kind) is Literal:
        return [f"Literal[{', '.join(map(repr, get_args(kind)))}]"]
    if get_origin(kind) is dict or hasattr(kind, "model_fields"):
        return ["Mapping[str, Any]"]
    if kind is str and is_path:
        return ["str", "Path"]
    return [kind.__name__ if kind in (bool, int, float, str) else "Any"]
