"""The command that checks a grammar."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option


def grammar(
    file: Annotated[str, typer.Argument(metavar="FILE", help=options.GRAMMAR_HELP + " FILE:ORDER sets the switches.")],
    summary_format: Annotated[Literal["text", "json"], option("How to print the summary.", None, "--format")] = "text",
    save: Annotated[Path | None, option("Also write one order's grammar, as .gr or .pcfg.", "FILE")] = None,
    out: options.OutFile = None,
) -> None:
    """Check a grammar and describe it."""
    from hf_synlm.corpora.grammar_summary import summarise, summary_text
    from hf_synlm.grammar.loading import load_grammar, save_grammar

    loaded = load_grammar(file)
    summary = summarise(loaded)
    if save:
        save_grammar(loaded, save)
    emit(json.dumps(summary, indent=1, ensure_ascii=False) if summary_format == "json" else summary_text(summary), out)


COMMANDS = (grammar,)
