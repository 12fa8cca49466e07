"""Write docs/reference/commands.md from the commands' flags and the public names. A test checks that the page is current.

python run_scripts/write_reference.py
"""

import inspect
import io
import re
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import typer

import hf_synlm
from hf_synlm.cli.main import app, main

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
TYPE_NAME = re.compile(r" <(str|path|list\[\w+\])>$")  # what typer adds to an argument's name

INTRODUCTION = """\
# Reference

<!-- Written by `python run_scripts/write_reference.py`. Edit the code's help and docstrings, and run it again. -->

These commands, flags and Python names are the whole public interface. The modules inside the package are not.

Results go to standard output or `--out`, and progress and notes to standard error. Wrong input exits with status 2 and
one message. An output that is also one of the command's inputs is refused. A study's flags are also the keys of its
[config file](../guides/runs.md#settings), which has a few more.
"""

PYTHON = """\
## Python

A command is the function of its name, and its flags are that function's keywords, apart from `--format` and `--out`
where those only print. `run_study` takes a study by its name, and `synlm grammar` is `describe_grammar`.
`help(hf_synlm.NAME)` has each function's arguments and an example. `evaluate.load("hf_synlm/typology")` has its own
[metric card](../hf_synlm/typology/metric_card.md).
"""


def summary(text: str | None) -> str:
    """The first paragraph, on one line."""
    return " ".join(inspect.cleandoc(text or "").partition("\n\n")[0].split())


def table(header: list[str], rows: list[list[str]]) -> str:
    """A Markdown table. Outside code, `<` is escaped so that a token such as </s> stays text."""

    def cell(text: str) -> str:
        return re.sub(
            r"`[^`]*`|<", lambda found: r"\<" if found[0] == "<" else found[0], text
        ).replace("|", r"\|")

    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


def command_section(name: str, command: Any) -> str:
    context = typer.Context(command)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [[f"`{TYPE_NAME.sub('', flag)}`", summary(meaning)] for flag, meaning in records]
    return (
        f"### {name}\n\n{summary(command.help)}\n\n{table(['Argument or flag', 'Meaning'], rows)}"
    )


def train_section() -> str:
    """The Trainer's parser reads this command's flags, so its help is quoted."""
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main(["train", "--help"])
    return f"### train\n\n```text\n{printed.getvalue().strip()}\n```\n"


def python_row(name: str) -> list[str]:
    value = getattr(hf_synlm, name)
    if name.endswith("Config"):
        fields = ", ".join(
            f"{field}={getattr(value, field, None)!r}" for field in inspect.get_annotations(value)
        )
        return [
            f"`{name}({fields}, …)`",
            f"The config of `{name.removesuffix('Config')}ForCausalLM`.",
        ]
    if inspect.isclass(value):
        return [f"`{name}`", summary(value.__doc__)]
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
    ]
    return [f"`{name}{inspect.Signature(parameters)}`", summary(value.__doc__)]


def reference() -> str:
    group = typer.main.get_group(app)
    commands = {
        name: group.resolve_command(typer.Context(group), [name])[1]
        for name in list(group.commands)
    }
    overview = [
        [f"[`{name}`](#{name})", summary(command.help)] for name, command in commands.items()
    ]
    sections = [
        train_section() if name == "train" else command_section(name, commands[name])
        for name in commands
    ]
    names = [
        python_row(name)
        for name in sorted(hf_synlm.__all__, key=lambda name: (name[0].isupper(), name))
    ]
    return "\n".join(
        [
            INTRODUCTION,
            "## Commands\n",
            table(["`synlm …`", "Does"], overview),
            *sections,
            PYTHON,
            table(["`hf_synlm.…`", "Is"], names),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
