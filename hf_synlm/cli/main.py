"""The `synlm` command. Commands import the package's heavy parts only when they run, so that --help is instant."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import typer

from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.notes import printed_notes
from hf_synlm.inputs.overwriting import writing_to

app = typer.Typer(
    help="What language models find easy to learn, on artificial languages whose true grammar is known.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_OUTPUTS = ("out", "plot", "regions", "save")


def _sparing_its_inputs(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        with writing_to({f"--{name}": arguments[name] for name in _OUTPUTS if arguments.get(name)}):
            command(**arguments)

    return run


for name in (
    "studies",
    "impossible",
    "scores",
    "explain",
    "corpora",
    "grammars",
    "training",
    "models",
    "suites",
    "parsing",
    "check",
):
    module = import_module(f"{__package__}.{name}")
    for command in module.COMMANDS:
        app.command(context_settings=getattr(module, "SETTINGS", None))(_sparing_its_inputs(command))


def main(arguments: list[str] | None = None) -> None:
    try:
        with printed_notes():
            app(arguments, prog_name="synlm")
    except InputError as error:
        print(f"synlm: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"synlm: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(
            2 if isinstance(error, FileExistsError | NotADirectoryError | IsADirectoryError | PermissionError) else 1
        )
