"""The `synlm` command. It only parses and prints: each command is a function in `api/`."""

import io
import os
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

import hf_synlm
from hf_synlm.cli.shell import shell_command
from hf_synlm.io.errors import REFUSALS, InputError
from hf_synlm.io.notes import printed_notes
from hf_synlm.process import collect_garbage_rarely
from hf_synlm.studies import registry


class _Command(TyperCommand):
    """A command that refuses a flag's second value. The parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser's last result lists an option once for each time that it was typed.
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple:
                _refuse_repetition(option, args)
        return super().parse_args(ctx, args)

    def get_short_help_str(self, limit: int = 45) -> str:
        """Describe the command in the list of commands, which would cut the sentence short."""
        return " ".join((self.help or "").partition("\n\n")[0].split())

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """List the parts of the usage line, but for a hidden argument that prints as `[]...`."""
        # `shell_command` adds that argument to catch the B and C of `--flag A B C`.
        return [piece for piece in super().collect_usage_pieces(ctx) if piece != "[]..."]


def _refuse_repetition(option: Any, words: list[str]) -> None:
    """Refuse an option that the `words` give twice, unless it is an on/off flag that agrees."""
    flag = option.opts[0]
    if not option.is_flag:
        raise InputError(
            f"{flag} is given twice, and takes one value; keep one, or if it takes a list, join "
            "the items with commas"
        )
    # Secondary options are the forms with --no-.
    opposites = [word for word in words if word in option.secondary_opts]
    if opposites and any(word in option.opts for word in words):
        raise InputError(f"{flag} and {opposites[0]} contradict each other; keep one of them")


class _Commands(TyperGroup):
    """The commands. The built-in studies are slow to import, so each gets its flags when called."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in registry.BUILT_IN:
            study = typer.Typer(add_completion=False, rich_markup_mode=None)
            study.command(args[0], cls=_Command)(shell_command(getattr(hf_synlm, args[0])))
            self.add_command(typer.main.get_command(study))
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    help=(
        "Find out what language models learn easily, on artificial languages whose true grammar "
        "is known."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# A tuple lists the choices of `--format`, with the default first. `to_file` adds the flag `--out`.
_TABLE = ("table", "csv", "markdown", "latex")
_COMMANDS = {
    "report": shell_command(hf_synlm.report),
    "score": shell_command(hf_synlm.score, _TABLE, to_file=True),
    "compare": shell_command(hf_synlm.compare, _TABLE, to_file=True),
    "contrast": shell_command(hf_synlm.contrast, _TABLE, to_file=True),
    "explain": shell_command(hf_synlm.explain, _TABLE, to_file=True),
    "sample": shell_command(hf_synlm.sample, to_file=True),
    "export": shell_command(hf_synlm.export),
    "grammar": shell_command(hf_synlm.describe_grammar, ("text", "json"), to_file=True),
    "surprisal": shell_command(hf_synlm.surprisal, ("tsv", "csv"), to_file=True),
    "suite": shell_command(hf_synlm.suite, _TABLE, to_file=True),
    "parse": shell_command(hf_synlm.parse, to_file=True),
    "check": shell_command(hf_synlm.check),
}
# These studies only stand in the list of commands. `_Commands` replaces the one that is called.
for name in registry.BUILT_IN:
    app.command(name, cls=_Command, help=registry.docstring(name))(lambda: None)
for name, function in _COMMANDS.items():
    app.command(name, cls=_Command)(function)


# This command also takes the flags of the Trainer, so it has a parser of its own.
@app.command(
    help="Train and evaluate one model, with the flags of run_clm.py.",
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "help_option_names": [],
    },
)
def train(context: typer.Context) -> None:
    """Run `synlm train` with the words that typer left unparsed in its `context`."""
    if {"-h", "--help"} & set(context.args):
        from hf_synlm.training.run_clm.options import short_help

        print(short_help("synlm train"))
    else:
        # These import torch, which takes seconds.
        from hf_synlm.training.run_clm import main
        from hf_synlm.training.run_clm.settings import read_command_line

        main.train(read_command_line(context.args, "synlm train"))


def main(arguments: list[str] | None = None) -> None:
    """Run the `synlm` command with these `arguments`, or else with those of the process."""
    if arguments is None:  # the process is ours, and not that of a program which calls this
        collect_garbage_rarely()
    # The helper processes of a pool would import a file such as joblib.py from the working
    # folder, which may be somebody else's run folder.
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    for stream in (sys.stdout, sys.stderr):
        # Windows would give redirected output a code page that lacks letters such as 猫.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        with printed_notes():
            app(arguments, prog_name="synlm")
    except InputError as error:
        print(f"synlm: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(f"synlm: {place}{error.strerror or error}", file=sys.stderr)
        # Status 2 means bad input, such as a folder in place of a file, and 1 means a failure.
        sys.exit(2 if isinstance(error, REFUSALS) else 1)
