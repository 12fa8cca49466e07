"""The command `synlm grammar`, which checks a grammar and describes it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hf_synlm.api.command import Argument, Option, Result, command
from hf_synlm.api.options import ORDERED_GRAMMAR_HELP, File

if TYPE_CHECKING:
    from hf_synlm.grammar.pcfg import Grammar


@command
def describe_grammar(
    grammar: Annotated["File | Grammar", Argument(ORDERED_GRAMMAR_HELP, "FILE", shell=str)],
    *,
    save: Annotated[
        File | None,
        Option("Also write the grammar of one order to a .gr or .pcfg file.", "FILE", shell=Path),
    ] = None,
) -> Result[dict[str, Any]]:
    """Check a grammar and describe it.

    >>> describe_grammar("wordorder")["expected_length"]

    Args:
        grammar: A grammar's file, the name of a built-in grammar, or what `load_grammar` returns.
            `FILE:ORDER` chooses one of its word orders.
        save: A .gr or .pcfg file to which the grammar of that one order is written.

    Returns:
        What `synlm grammar --format json` prints: the grammar's sizes, the expected length of a
        sentence, its entropy, a hash of its content (`digest`), and a sample for each switch.
    """
    from hf_synlm.evaluation.grammar_summary import summarise, summary_text
    from hf_synlm.grammar.loading import load_grammar, save_grammar

    loaded = load_grammar(grammar) if isinstance(grammar, str | Path) else grammar
    summary = summarise(loaded)
    if save:
        save_grammar(loaded, Path(save))

    def text(style: str) -> str:
        """Return what the shell prints, where `style` is the value of `--format`."""
        if style == "json":
            return json.dumps(summary, indent=1, ensure_ascii=False)
        return summary_text(summary)

    return Result(value=lambda: summary, text=text)
