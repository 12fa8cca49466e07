"""Write docs/reference/commands.md from the commands' flags and the public names.

Run it as `python run_scripts/write_reference.py`. A test checks that the page is current.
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
CODE_SPAN = re.compile(r"(`[^`]*`)")

INTRODUCTION = """\
# Commands

<!-- run_scripts/write_reference.py writes this page. To change it, edit the help in the code. -->

This page lists every command and flag of `synlm`, and every public name in Python. The modules
inside the package are not public, and may change.

A command prints its results to standard output, or writes them to the place that `--out` names.
Progress and notes go to standard error. If the input is wrong, the command prints one message and
exits with status 2. No command writes over a file that it also reads.

You can also write a study's flags in a [config file](../guides/runs.md#settings), which has a few
more settings.
"""

PYTHON = """\
## Python

Each command is also a Python function with the same name, and its flags are the function's
keywords. For example, `--lexicon-seed 2` becomes `lexicon_seed=2`. There are two exceptions.
`synlm grammar` is called `describe_grammar`. And a function returns its result, so it has no
`format` or `out` if those flags only say how to print.

In the table, `…` stands for the remaining keywords. The [Python reference](python.md) explains
them, and so does `help(hf_synlm.NAME)`. The metric `evaluate.load("hf_synlm/typology")` has its own
[metric card](../../hf_synlm/typology/metric_card.md).
"""


def summary(text: str | None) -> str:
    """Return a text's first paragraph on one line."""
    paragraph, _, _ = inspect.cleandoc(text or "").partition("\n\n")
    return " ".join(paragraph.split())


def escaped(text: str) -> str:
    """Return a text as the cell of a Markdown table, in which a token such as </s> stays text."""
    parts = CODE_SPAN.split(text)
    # The pattern has a group, so the parts at even places are those outside code.
    parts[::2] = [part.replace("<", r"\<") for part in parts[::2]]
    return "".join(parts).replace("|", r"\|")


def table(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table with this header and these rows."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(escaped, line))} |\n" for line in lines)


def command_section(name: str, command: Any) -> str:
    """Return the section that lists the flags of one of typer's commands."""
    context = typer.Context(command)
    rows = []
    for parameter in command.params:
        record = parameter.get_help_record(context)
        if record:  # a hidden flag has none
            flag, meaning = record
            rows.append([f"`{TYPE_NAME.sub('', flag)}`", summary(meaning)])
    flags = table(["Argument or flag", "Meaning"], rows)
    return f"### {name}\n\n{summary(command.help)}\n\n{flags}"


def train_section() -> str:
    """Return the section of `synlm train`. It quotes the help, as typer does not know its flags."""
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        main(["train", "--help"])
    return f"### train\n\n```text\n{printed.getvalue().strip()}\n```\n"


def config_fields(config: type) -> list[str]:
    """Return the fields that a model's config class adds, each with its default."""
    fields = inspect.get_annotations(config)
    return [f"{field}={getattr(config, field, None)!r}" for field in fields]


def positional_parameters(function: Any) -> list[str]:
    """Return the parameters that need no keyword, and then `…` if the function has others."""
    parameters = inspect.signature(function).parameters.values()
    shown = [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in parameters
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    return shown if len(shown) == len(parameters) else [*shown, "…"]


def python_row(name: str) -> list[str]:
    """Return the two cells that describe one public name."""
    value = getattr(hf_synlm, name)
    if name.endswith("Config"):
        fields = ", ".join([*config_fields(value), "…"])
        model = name.removesuffix("Config") + "ForCausalLM"
        return [f"`{name}({fields})`", f"The config of `{model}`."]
    if inspect.isclass(value):
        return [f"`{name}`", summary(value.__doc__)]
    parameters = ", ".join(positional_parameters(value))
    return [f"`{name}({parameters})`", summary(value.__doc__)]


def reference() -> str:
    """Return the whole page."""
    group = typer.main.get_group(app)
    overview, sections = [], []
    for name in list(group.commands):
        _, command, _ = group.resolve_command(typer.Context(group), [name])
        overview.append([f"[`synlm {name}`](#{name})", summary(command.help)])
        sections.append(train_section() if name == "train" else command_section(name, command))

    functions_first = sorted(hf_synlm.__all__, key=lambda name: (name[0].isupper(), name))
    names = [python_row(name) for name in functions_first]
    parts = [
        INTRODUCTION,
        "## In the shell\n",
        table(["Command", "What it does"], overview),
        *sections,
        PYTHON,
        table(["Name in `hf_synlm`", "What it does"], names),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
