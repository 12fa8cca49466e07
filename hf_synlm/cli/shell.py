"""Turning a function's signature into flags, and its result into printed text."""

import json
import os
import sys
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
    Option(
        "Write to this file instead of printing. A .csv, .tsv or .xlsx file gets a table.", "FILE"
    ),
]


def shell_command(
    function: Callable[..., Any], styles: tuple[str, ...] = (), to_file: bool = False
) -> Any:
    """Wrap a function of `api/` so that typer can run it as a command.

    Args:
        function: A function with the decorator `command`. Each parameter of the form
            `Annotated[type, Option(...)]` becomes a flag, and the others are for Python alone. The
            first paragraph of its docstring becomes the help.
        styles: The choices of `--format`, with the default first.
        to_file: Whether the command gets `--out`, which writes its output to a file.

    Returns:
        A function that prints the result, and exits with its status.
    """
    # Without its decorator, the function returns a `Result`. That has the text to print and the
    # exit status, besides the value that a Python caller gets.
    function = unwrap(function)
    all_parameters = signature(function).parameters.values()
    parameters = [item for item in all_parameters if get_origin(item.annotation) is Annotated]
    names = [parameter.name for parameter in parameters]
    if styles:
        choices = Annotated[
            Literal[styles] | None,  # type: ignore[valid-type]
            Option(f"The format of the output.  [default: {styles[0]}]", names="--format"),
        ]
        parameters.append(_optional("style", choices))
    if to_file:
        parameters.append(_optional("out", _OUT))
    flags = [_flag(parameter) for parameter in parameters]
    usual_style = styles[0] if styles else ""

    either_way = {}  # the arguments that can also be given by a flag
    lists = []  # the flags that take several values at once
    for parameter in parameters:
        _, option = get_args(parameter.annotation)
        # An `Argument` is a positional kind of `Option`. Its `names` is the flag that can give it.
        if isinstance(option, Argument) and option.names:
            either_way[parameter.name] = option
        elif type(option) is Option and str(option.metavar).endswith("..."):  # as in FILE...
            lists.append(parameter.name)
    # Typer has neither kind, so a hidden flag or argument takes the values, and `run` moves them.
    for name, option in either_way.items():
        hidden = typer.Option(option.names, hidden=True)
        flags.append(_optional(f"{name}_flag", Annotated[str | None, hidden]))
    if lists:
        hidden = typer.Argument(hidden=True, metavar="")
        flags.append(_optional("more_values", Annotated[list[str] | None, hidden]))

    def run(**arguments: Any) -> None:
        _add_more_values(arguments, lists)
        for name, option in either_way.items():
            if arguments[name] and arguments[f"{name}_flag"]:
                raise InputError(f"give the files as arguments or in {option.names}, not both")
            arguments[name] = arguments[name] or arguments[f"{name}_flag"]
        out = arguments["out"] if to_file else None
        style = arguments.get("style")
        table_file = out if out and _gets_table(out, style) else None
        with sparing_inputs(arguments):  # this refuses to read a file that is named as an output
            result = function(**{name: arguments[name] for name in names})
            if table_file:
                write_table(table_file, *_header_and_rows(result.value()))
            else:
                emit(result.text(style or usual_style), out)
                # The text holds the warnings, which the user may not see if it goes elsewhere.
                if out or not _prints_where_it_warns():
                    result.repeat_warnings()
        raise typer.Exit(result.exit_status)

    run.__doc__ = (getdoc(function) or "").partition("\n\n")[0]
    run.__signature__ = Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _flag(parameter: Parameter) -> Parameter:
    """Return the parameter with typer's annotation in place of ours."""
    python_type, option = get_args(parameter.annotation)
    if isinstance(option, Argument):
        info = typer.Argument(help=option.help, metavar=option.metavar)
    else:
        info = typer.Option(
            *option.names.split(), help=option.help, metavar=option.metavar, case_sensitive=False
        )
    # `shell` is the type on the command line, if Python also takes objects that nobody can type.
    annotation = Annotated[option.shell or python_type, info]  # type: ignore[valid-type]
    return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=annotation)


def _optional(name: str, annotation: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _add_more_values(arguments: dict[str, Any], lists: list[str]) -> None:
    """Give stray arguments to the flag that takes several values.

    In `--treebank a.conllu b.conllu`, the parser takes only the first file to belong to the flag.
    """
    more = arguments.pop("more_values", None)
    if not more:
        return
    given = [name for name in lists if arguments[name]]
    if len(given) != 1:
        raise InputError(
            f"unexpected argument {more[0]!r}; a file follows its flag, such as --grammar, and "
            "lists take commas, as in --models 3gram,4gram"
        )
    arguments[given[0]] = [*arguments[given[0]], *more]


def _prints_where_it_warns() -> bool:
    """Return whether standard output and standard error are one terminal, file or pipe."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:  # a stream that is not a file
        return False


def _gets_table(out: Path, style: str | None) -> bool:
    """Return whether `write_table` writes this file. Refuse a name that contradicts --format."""
    require_writable_format(out)
    suffix = table_suffix(out)
    if suffix in TABLE_SUFFIXES and style not in (None, suffix[1:]):
        raise InputError(
            f"{out} cannot hold --format {style}; leave out --format, or choose another --out"
        )
    # CSV under any name goes through `write_table`, which keeps its cells from running as formulas.
    return suffix in TABLE_SUFFIXES or style == "csv"


def _header_and_rows(value: Any) -> tuple[list[Any], Iterable[Sequence[Any]]]:
    """Turn a command's value into a table. It is a data frame, a list of lines or a dictionary."""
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
    """Print a command's output, or write it to a file.

    Args:
        text: A whole text, or lines without their line breaks. Lines may come lazily.
        out: The file to write, or None for standard output.
    """

    def chunks(lines: Iterator[str]) -> Iterator[bytes]:
        while True:
            batch = list(islice(lines, _LINES_AT_ONCE))
            if not batch:
                return
            yield "\n".join([*batch, ""]).encode()

    lines = [text.removesuffix("\n")] if isinstance(text, str) else text
    content = chunks(iter(lines))
    if out is not None:
        write_output(out, content)
        return
    for chunk in content:
        typer.echo(chunk, nl=False)
