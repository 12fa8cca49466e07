"""What makes one function both a Python call and a command of the shell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from hf_synlm.flags import Argument as Argument
from hf_synlm.flags import Option as Option
from hf_synlm.io.overwriting import writing_to
from hf_synlm.io.table_formats import delimited_text, frame_rows

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.reporting.tables import TextTable

Value = TypeVar("Value")
Parameters = ParamSpec("Parameters")
_OUTPUTS = ("out", "plot", "regions", "comparisons", "save")


@dataclass(frozen=True)
class Result(Generic[Value]):
    """What a command returns. `value` gives what Python gets.

    `text` gives what the shell prints in a `--format`, whole or as lines.
    """

    value: Callable[[], Value]
    text: Callable[[str], str | Iterable[str]]
    exit_status: int = 0


def table_result(frame: "pd.DataFrame", table: Callable[[], "TextTable"]) -> "Result[pd.DataFrame]":
    return Result(lambda: frame, lambda style: table_text(frame, [table()], style))


def table_text(frame: "pd.DataFrame", tables: Sequence["TextTable"], style: str) -> str:
    if style == "csv":
        return delimited_text(*frame_rows(frame), ",")
    if style == "table":
        return "\n\n".join(table.text() for table in tables)
    return "\n".join(table.latex() if style == "latex" else table.markdown() for table in tables)


def sparing_inputs(arguments: Mapping[str, Any]) -> Any:
    """A context in which reading one of these arguments' output files is refused."""
    return writing_to(
        {f"--{name}": Path(arguments[name]) for name in _OUTPUTS if arguments.get(name)}
    )


def command(function: Callable[Parameters, Result[Value]]) -> Callable[Parameters, Value]:
    """Make a function that returns a `Result` return its value instead. The shell calls `__wrapped__`, for its text.

    Each parameter that is annotated with an `Option` or an `Argument` becomes a flag; see cli/shell.py.
    """

    @wraps(function)
    def call(*positional: Parameters.args, **keywords: Parameters.kwargs) -> Value:
        with sparing_inputs(signature(function).bind(*positional, **keywords).arguments):
            return function(*positional, **keywords).value()

    return call
