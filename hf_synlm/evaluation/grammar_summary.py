"""What `synlm grammar` says of a grammar."""

from contextlib import suppress
from typing import Any

import numpy as np

from hf_synlm.grammar.analysis import analyse, refusal
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note_at
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

_SAMPLED_WORDS = 20_000
_SHORT_SAMPLES, _SPARE_WORDS = 200, 30


def summarise(grammar: Grammar) -> dict[str, Any]:
    """An infinite length or entropy is None. A grammar with a dead end is refused, with all that is wrong with it."""
    analysis = analyse(grammar)
    if analysis.dead_end:
        useless = {"unproductive": analysis.unproductive, "unreachable": analysis.unreachable}
        raise refusal(
            grammar, *(f"{kind}: {some(names)}" for kind, names in useless.items() if names)
        )
    if analysis.fault:
        note_at(grammar.source, None, analysis.fault)
    trees = _examples(grammar)
    return {
        "start": grammar.start,
        "rules": len(grammar.rules),
        "nonterminals": len(grammar.nonterminals),
        "words": len(grammar.words),
        "orders": len(grammar.orders.names),
        "expected_length": None if analysis.fault else analysis.expected_length,
        "drops_words": grammar.orders.differ_in_length,
        "entropy_bits": None if analysis.fault else analysis.entropy_bits,
        "spectral_radius": analysis.spectral_radius,
        "unreachable": list(analysis.unreachable),
        "unproductive": list(analysis.unproductive),
        "digest": grammar.digest,
        "sample": trees.first(1).texts()[0] if trees else None,
        "switches": [switch.name for switch in grammar.switches],
        "samples": {
            switch.name: _samples(grammar, trees, index)
            for index, switch in enumerate(grammar.switches)
        },
    }


def _examples(grammar: Grammar) -> Forest | None:
    """Sampled trees; short ones if others are too large, and none if those are too rare."""
    analysis = analyse(grammar)
    with suppress(InputError):
        return sample_trees(grammar, max(1, int(_SAMPLED_WORDS / analysis.expected_length)))
    with suppress(InputError):
        return sample_trees(
            grammar, _SHORT_SAMPLES, max_length=int(analysis.shortest[0]) + _SPARE_WORDS
        )
    return None


def _samples(grammar: Grammar, trees: Forest | None, index: int) -> dict[str, str | None]:
    """The shortest sampled sentence that uses the switch, with all its roles in different words, under each value."""
    switch = grammar.switches[index]
    if trees is None or not len(rows := trees.rows_with_switch(index)):
        return dict.fromkeys(switch.values)
    roles = np.array(
        [len(pattern.roles) * (pattern.switch == index) for pattern in trees.patterns] + [0]
    )
    most_roles = np.maximum.reduceat(roles[trees.switches], trees.offsets[:-1])[rows]
    repeats = np.array(
        [
            bool(switch.roles) and len(set(words)) < len(words)
            for words in trees.sentences.take(rows)
        ]
    )
    tree = trees.take(rows[np.lexsort((trees.sentences.lengths[rows], repeats, -most_roles))[:1]])
    written = {other.name: other.values[0] for other in grammar.switches}
    return {
        value: tree.reordered(grammar.switches, written | {switch.name: value}).texts()[0]
        for value in switch.values
    }


def summary_text(summary: dict[str, Any]) -> str:
    length, entropy = summary["expected_length"], summary["entropy_bits"]
    lines = [
        "{rules:,} rules, {nonterminals:,} nonterminals, {words:,} words; start symbol {start}".format(
            **summary
        ),
        "expected length   "
        + ("infinite" if length is None else f"{length:.4f} words")
        + ", before any is dropped" * summary["drops_words"],
        "entropy           "
        + ("infinite" if entropy is None else f"{entropy:.4f} bits a derivation"),
        f"spectral radius   {summary['spectral_radius']:.4f}",
        f"unreachable       {some(summary['unreachable'], 20) or 'none'}",
        f"unproductive      {some(summary['unproductive'], 20) or 'none'}",
        f"digest            {summary['digest']}",
        f"sample            {summary['sample'] or '(the sentences are too long)'}",
        f"switches          {', '.join(summary['switches']) or 'none'}"
        + (f" ({summary['orders']} orders)" if summary["switches"] else ""),
    ]
    for switch, samples in summary["samples"].items():
        lines += [
            f"  {f'{switch}={value}':<15} {text or '(too rare to appear in the sample)'}"
            for value, text in samples.items()
        ]
    return "\n".join(lines)
