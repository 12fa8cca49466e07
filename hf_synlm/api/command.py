"""The decorator and result type that make one function serve both Python and the shell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from hf_synlm.flags import Argument as Argument  # the commands import these two from here
from hf_synlm.flags import Option as Option
from hf_synlm.io.overwriting import writing_to
from hf_synlm.io.table_formats import delimited_text, frame_rows

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.reporting.tables import TextTable

Value = TypeVar("Value")
Parameters = ParamSpec("Parameters")
# The parameters that name a file or folder that a command writes.
_OUTPUTS = ("out", "plot", "regions", "comparisons", "save")


@dataclass(frozen=True)
class Result(Generic[Value]):
    """What a command returns. Only the form that the caller asks for is computed.

    Attributes:
        value: Returns what a Python caller gets.
        text: Takes the value of `--format`, and returns what the shell prints, whole or as lines.
        exit_status: The status with which the shell command ends.
        repeat_warnings: Tells the user, as notes, any warnings that the text contains. The shell
            calls this if the text goes where the user may not read it, such as to a file.
    """

    value: Callable[[], Value]
    text: Callable[[str], str | Iterable[str]]
    exit_status: int = 0
    repeat_warnings: Callable[[], None] = lambda: None


def table_result(frame: "pd.DataFrame", table: Callable[[], "TextTable"]) -> "Result[pd.DataFrame]":
    """Return a result that gives Python the `frame`, and prints what `table` returns."""
    return Result(lambda: frame, lambda style: table_text(frame, [table()], style))


def table_text(frame: "pd.DataFrame", tables: Sequence["TextTable"], style: str) -> str:
    """Return a command's output as text.

    Args:
        frame: The numbers with all their digits, which are printed as `csv`.
        tables: The rounded tables, which are printed in any other style.
        style: `csv`, `table`, `markdown` or `latex`.
    """
    if style == "csv":
        return delimited_text(*frame_rows(frame), ",")
    if style == "table":
        return "\n\n".join(table.text() for table in tables)
    return "\n".join(table.latex() if style == "latex" else table.markdown() for table in tables)


def sparing_inputs(arguments: Mapping[str, Any]) -> Any:
    """Return a context that refuses to read any file that a command's `arguments` name as output.

    This keeps a command from overwriting its own input.
    """
    outputs = {f"--{name}": Path(arguments[name]) for name in _OUTPUTS if arguments.get(name)}
    return writing_to(outputs)


def command(function: Callable[Parameters, Result[Value]]) -> Callable[Parameters, Value]:
    """Make a `function` that returns a `Result` return the result's value instead.

    The shell calls the undecorated function, for the result's text. There, each parameter that is
    annotated with an `Option` or an `Argument` becomes a flag; see cli/shell.py.
    """

    @wraps(function)
    def call(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        with sparing_inputs(signature(function).bind(*positional, **keywords).arguments):
            return function(*positional, **keywords).value()

    return call
