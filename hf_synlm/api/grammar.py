"""`synlm grammar`"""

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
        File | None, Option("Also write one order's grammar, as .gr or .pcfg.", "FILE", shell=Path)
    ] = None,
) -> Result[dict[str, Any]]:
    """Check a grammar and describe it.

    Returns what `--format json` prints: its sizes, expected length, entropy, digest, and a sample for each switch.

    >>> describe_grammar("wordorder")["expected_length"]
    """
    from hf_synlm.evaluation.grammar_summary import summarise, summary_text
    from hf_synlm.grammar.loading import load_grammar, save_grammar

    loaded = load_grammar(grammar) if isinstance(grammar, str | Path) else grammar
    summary = summarise(loaded)
    if save:
        save_grammar(loaded, Path(save))
    return Result(
        lambda: summary,
        lambda style: (
            json.dumps(summary, indent=1, ensure_ascii=False)
            if style == "json"
            else summary_text(summary)
        ),
    )
