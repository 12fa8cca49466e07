"""The `synlm` command. It only parses and prints: each command is a function in `api/`, or a study."""

import os
import sys

import typer

import hf_synlm
from hf_synlm.cli.impossible import impossible
from hf_synlm.cli.shell import shell_command
from hf_synlm.cli.studies import memory, wordorder
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import printed_notes

app = typer.Typer(
    help="What language models find easy to learn, on artificial languages whose true grammar is known.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_TABLE = ("table", "csv", "markdown", "latex")
_COMMANDS = {
    "wordorder": shell_command(wordorder),
    "memory": shell_command(memory),
    "impossible": shell_command(impossible),
    "report": shell_command(hf_synlm.report),
    "score": shell_command(hf_synlm.score, _TABLE, to_file=True),
    "compare": shell_command(hf_synlm.compare, _TABLE, to_file=True),
    "explain": shell_command(hf_synlm.explain, _TABLE, to_file=True),
    "sample": shell_command(hf_synlm.sample, to_file=True),
    "export": shell_command(hf_synlm.export),
    "grammar": shell_command(hf_synlm.describe_grammar, ("text", "json"), to_file=True),
    "surprisal": shell_command(hf_synlm.surprisal, ("tsv", "csv"), to_file=True),
    "suite": shell_command(hf_synlm.suite, _TABLE, to_file=True),
    "parse": shell_command(hf_synlm.parse, to_file=True),
    "check": shell_command(hf_synlm.check),
}
for name, function in _COMMANDS.items():
    app.command(name)(function)


# The Trainer's own parser reads the flags.
@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []})
def train(context: typer.Context) -> None:
    """Train and evaluate one model, with the flags of run_clm.py."""
    if {"-h", "--help"} & set(context.args):
        from hf_synlm.training.run_clm.flags import short_help

        print(short_help("synlm train"))
    else:
        from hf_synlm.training.run_clm import main

        main.train(context.args, "synlm train")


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
