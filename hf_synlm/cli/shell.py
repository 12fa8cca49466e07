"""Turning a function's signature into flags, and its result into printed text."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from inspect import Parameter, Signature, getdoc, signature, unwrap
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from hf_synlm.api.command import sparing_inputs
from hf_synlm.flags import Argument, Option
from hf_synlm.io.errors import InputError
from hf_synlm.io.table_formats import (
    TABLE_SUFFIXES,
    frame_rows,
    require_writable_format,
    table_suffix,
    write_output,
    write_table,
)

_LINES_AT_ONCE = 10_000
_OUT = Annotated[
    Path | None,
    Option("Write here instead of printing; a .csv, .tsv or .xlsx gets a table.", "FILE"),
]


def shell_command(
    function: Callable[..., Any], styles: tuple[str, ...] = (), to_file: bool = False
) -> Any:
    """The function as typer takes it. `styles` are the choices of --format, the default first; `to_file` adds --out."""
    function = unwrap(function)
    parameters = [
        item
        for item in signature(function).parameters.values()
        if get_origin(item.annotation) is Annotated
    ]
    names = [parameter.name for parameter in parameters]
    if styles:
        choices = Annotated[
            Literal[styles] | None,  # type: ignore[valid-type]
            Option(f"How to print.  [default: {styles[0]}]", names="--format"),
        ]
        parameters.append(
            Parameter("style", Parameter.KEYWORD_ONLY, default=None, annotation=choices)
        )
    if to_file:
        parameters.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None, annotation=_OUT))
    flags = [_flag(parameter) for parameter in parameters]
    options = {parameter.name: get_args(parameter.annotation)[1] for parameter in parameters}
    either_way = {
        name: option
        for name, option in options.items()
        if isinstance(option, Argument) and option.names
    }
    for name, option in either_way.items():
        flags.append(_hidden(f"{name}_flag", str | None, typer.Option(option.names, hidden=True)))
    lists = [
        name
        for name, option in options.items()
        if type(option) is Option and str(option.metavar).endswith("...")
    ]
    if lists:
        flags.append(
            _hidden("more_values", list[str] | None, typer.Argument(hidden=True, metavar=""))
        )

    def run(**arguments: Any) -> None:
        _add_more_values(arguments, lists)
        for name, option in either_way.items():
            if arguments[name] and arguments[f"{name}_flag"]:
                raise InputError(f"give the files as arguments or in {option.names}, not both")
            arguments[name] = arguments[name] or arguments[f"{name}_flag"]
        out = arguments["out"] if to_file else None
        style = arguments.get("style")
        table_file = out if out and _gets_table(out, style) else None
        with sparing_inputs(arguments):
            result = function(**{name: arguments[name] for name in names})
            if table_file:
                write_table(table_file, *_header_and_rows(result.value()))
            else:
                emit(result.text(style or (styles[0] if styles else "")), out)
        raise typer.Exit(result.exit_status)

    run.__doc__ = (getdoc(function) or "").partition("\n\n")[0]
    run.__signature__ = Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _flag(parameter: Parameter) -> Parameter:
    python_type, option = get_args(parameter.annotation)
    if isinstance(option, Argument):
        info = typer.Argument(help=option.help, metavar=option.metavar)
    else:
        info = typer.Option(
            *option.names.split(), help=option.help, metavar=option.metavar, case_sensitive=False
        )
    return parameter.replace(
        kind=Parameter.KEYWORD_ONLY, annotation=Annotated[option.shell or python_type, info]
    )


def _hidden(name: str, shell_type: Any, info: Any) -> Parameter:
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[shell_type, info]
    )


def _add_more_values(arguments: dict[str, Any], lists: list[str]) -> None:
    """A shell's `--treebank *.conllu` leaves all but the first file as arguments."""
    if more := arguments.pop("more_values", None):
        if len(given := [name for name in lists if arguments[name]]) != 1:
            cause = "a file follows its flag, such as --grammar, and lists take commas, as in --models 3gram,4gram"
            raise InputError(f"unexpected argument {more[0]!r}; {cause}")
        arguments[given[0]] = [*arguments[given[0]], *more]


def _gets_table(out: Path, style: str | None) -> bool:
    """Whether `write_table` writes this file. A file's name must not contradict --format."""
    require_writable_format(out)
    suffix = table_suffix(out)
    if suffix in TABLE_SUFFIXES and style not in (None, suffix[1:]):
        raise InputError(
            f"{out} cannot hold --format {style}; leave out --format, or choose another --out"
        )
    return suffix in TABLE_SUFFIXES or style == "csv"


def _header_and_rows(value: Any) -> tuple[list[Any], Iterable[Sequence[Any]]]:
    """What a command returns, as a table. It is a data frame, a list of lines, or named values."""
    if isinstance(value, list):
        return ["text"], ([line] for line in value)
    if isinstance(value, dict):
        cells = (
            item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
            for item in value.values()
        )
        return ["name", "value"], zip(value, cells, strict=True)
    return frame_rows(value)


def emit(text: str | Iterable[str], out: Path | None = None) -> None:
    """A whole text, or lines without their ends."""

    def chunks(lines: Iterator[str]) -> Iterator[bytes]:
        while batch := list(islice(lines, _LINES_AT_ONCE)):
            yield "\n".join([*batch, ""]).encode()

    content = chunks(iter([text.removesuffix("\n")] if isinstance(text, str) else text))
    if out is not None:
        write_output(out, content)
        return
    for chunk in content:
        typer.echo(chunk, nl=False)
