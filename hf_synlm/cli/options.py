"""Options that several commands share, and where results go."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import write_atomically


def option(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, case_sensitive=False)


GRAMMAR_HELP = "A .gr, NLTK or YAML file, or a built-in name: wordorder, unmarked, sixorders, memory."
Config = Annotated[Path | None, option("A YAML file of settings, or a name such as paper; flags win.", "FILE")]
Settings = Annotated[
    list[str] | None, option("Any setting of the YAML file, as in beam.size=50.", "KEY=VALUE", "--set")
]
OutFolder = Annotated[Path, option("The folder to write.", "DIR")]
OutFile = Annotated[Path | None, option("Write here instead of to standard output.", "FILE")]
GrammarName = Annotated[str | None, option(GRAMMAR_HELP, "FILE")]
Seed = Annotated[int | None, option("The seed of the sampled trees.  [default: 1]")]
Jobs = Annotated[int | None, option("Processes at once.  [default: one a core, or one a GPU]")]
Scheduler = Annotated[str | None, option("Run the jobs on this Dask scheduler.", "ADDRESS")]
DryRun = Annotated[bool, option("List the missing jobs and estimate their time; write nothing.", None, "--dry-run")]
Frequencies = Annotated[str | None, option("A CLDF folder, a WALS table, or a table of order and frequency.", "PATH")]
Weighting = Annotated[Literal["language", "genus", "family"] | None, option("Who has one vote.  [default: language]")]
KeepDiverged = Annotated[
    bool | None,
    option("Score diverged runs too, as the paper does.  [default: no]", None, "--keep-diverged/--exclude-diverged"),
]
MaxTrainLength = Annotated[int | None, option("Train on sentences of at most N words, and test on longer ones.", "N")]
Tags = Annotated[
    bool | None,
    option("Whether the trees have part-of-speech tags to drop.  [default: a guess]", None, "--tags/--no-tags"),
]
Memory = Annotated[int | None, option("Insert a memory token after word M and then after every M - 1.", "M")]


def given_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """A study command's flags, and those of --set, by the names of its settings."""
    from hf_synlm.inputs.documents import parse_value

    others = ("out", "config", "dry_run", "settings")
    flags = {name: value for name, value in arguments.items() if name not in others and value is not None}
    for setting in arguments["settings"] or ():
        name, equals, value = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE with a YAML value, not {setting!r}")
        flags[name] = parse_value(value)
    return flags


def emit(text: str, out: Path | None = None) -> None:
    text = text.removesuffix("\n") + "\n"
    if out is None:
        typer.echo(text, nl=False)
    else:
        write_atomically(out, text)
