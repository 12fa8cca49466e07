"""What `synlm grammar` says of a grammar."""

from typing import Any

import numpy as np

from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.inputs.errors import some
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

_SAMPLED_WORDS = 20_000


def summarise(grammar: Grammar) -> dict[str, Any]:
    """A grammar that cannot be sampled is refused, with all that is wrong with it."""
    analysis = analyse(grammar)
    if analysis.fault:
        useless = {"unproductive": analysis.unproductive, "unreachable": analysis.unreachable}
        raise grammar.error(
            "; ".join([analysis.fault, *(f"{kind}: {some(names)}" for kind, names in useless.items() if names)])
        )
    trees = sample_trees(grammar, max(1, int(_SAMPLED_WORDS / analysis.expected_length)))
    return {
        "start": grammar.start,
        "rules": len(grammar.rules),
        "nonterminals": len(grammar.nonterminals),
        "words": len(grammar.words),
        "orders": len(grammar.orders.names),
        "expected_length": analysis.expected_length,
        "entropy_bits": analysis.entropy_bits,
        "spectral_radius": analysis.spectral_radius,
        "unreachable": list(analysis.unreachable),
        "unproductive": list(analysis.unproductive),
        "digest": grammar.digest,
        "sample": trees.first(1).texts()[0],
        "switches": [switch.name for switch in grammar.switches],
        "samples": {switch.name: _samples(grammar, trees, index) for index, switch in enumerate(grammar.switches)},
    }


def _samples(grammar: Grammar, trees: Forest, index: int) -> dict[str, str | None]:
    """The shortest sampled sentence that uses the switch, under each of its values."""
    switch, rows = grammar.switches[index], trees.rows_with_switch(index)
    if not len(rows):
        return dict.fromkeys(switch.values)
    tree = trees.take(rows[[np.argmin(trees.sentences.lengths[rows])]])
    written = {other.name: other.values[0] for other in grammar.switches}
    return {
        value: tree.reordered(grammar.switches, written | {switch.name: value}).texts()[0] for value in switch.values
    }


def summary_text(summary: dict[str, Any]) -> str:
    lines = [
        "{rules:,} rules, {nonterminals:,} nonterminals, {words:,} words; start symbol {start}".format(**summary),
        f"expected length   {summary['expected_length']:.4f} words",
        f"entropy           {summary['entropy_bits']:.4f} bits a derivation",
        f"spectral radius   {summary['spectral_radius']:.4f}",
        f"unreachable       {some(summary['unreachable'], 20) or 'none'}",
        f"unproductive      {some(summary['unproductive'], 20) or 'none'}",
        f"digest            {summary['digest']}",
        f"sample            {summary['sample']}",
        f"switches          {', '.join(summary['switches']) or 'none'}"
        + f" ({summary['orders']} orders)" * bool(summary["switches"]),
    ]
    for switch, samples in summary["samples"].items():
        lines += [
            f"  {f'{switch}={value}':<15} {text or '(too rare to appear in the sample)'}"
            for value, text in samples.items()
        ]
    return "\n".join(lines)
