"""What `synlm grammar` says of a grammar, and of the switches that reorder its rules."""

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
_SHORT_SAMPLES = 200
_SPARE_WORDS = 30  # how much longer than the grammar's shortest sentence a short sample may be


def summarise(grammar: Grammar) -> dict[str, Any]:
    """Describe a grammar: its size, its expected length and entropy, and some of its sentences.

    Returns:
        The facts by name, ready for JSON. An infinite length or entropy is None. The spectral
        radius is the factor by which the expected number of nonterminals grows with each level of
        a deep tree. The expected length is finite only if it is under 1.

    Raises:
        InputError: If a derivation can reach a symbol that yields no sentence. The message also
            lists the unproductive and unreachable symbols.
    """
    analysis = analyse(grammar)
    if analysis.dead_end:
        useless = {"unproductive": analysis.unproductive, "unreachable": analysis.unreachable}
        details = [f"{kind}: {some(names)}" for kind, names in useless.items() if names]
        raise refusal(grammar, *details)
    why_infinite = analysis.fault  # None if the expected length is finite
    if why_infinite:
        note_at(grammar.source, None, why_infinite)
    trees = _examples(grammar)
    return {
        "start": grammar.start,
        "rules": len(grammar.rules),
        "nonterminals": len(grammar.nonterminals),
        "words": len(grammar.words),
        "orders": len(grammar.orders.names),
        "expected_length": None if why_infinite else analysis.expected_length,
        "drops_words": grammar.orders.differ_in_length,
        "entropy_bits": None if why_infinite else analysis.entropy_bits,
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
    """Sample some trees. If the sampler refuses their size, try short ones, or return None."""
    analysis = analyse(grammar)
    with suppress(InputError):
        return sample_trees(grammar, max(1, int(_SAMPLED_WORDS / analysis.expected_length)))
    with suppress(InputError):
        max_length = int(analysis.shortest[0]) + _SPARE_WORDS  # symbol 0 is the start symbol
        return sample_trees(grammar, _SHORT_SAMPLES, max_length=max_length)
    return None


def _samples(grammar: Grammar, trees: Forest | None, index: int) -> dict[str, str | None]:
    """Return one sentence under each value of a switch, or None for each if no tree uses it."""
    switch = grammar.switches[index]
    tree = None if trees is None else _clearest_tree(trees, index, bool(switch.roles))
    if tree is None:
        return dict.fromkeys(switch.values)
    first_values = {other.name: other.values[0] for other in grammar.switches}
    return {
        value: tree.reordered(grammar.switches, first_values | {switch.name: value}).texts()[0]
        for value in switch.values
    }


def _clearest_tree(trees: Forest, index: int, has_roles: bool) -> Forest | None:
    """Choose the tree that best shows what the switch with this index does.

    A switch may order roles, such as subject, object and verb. A tree that has more of them under
    one node then comes first, and next one that repeats no word. Among equals, the shortest wins.
    """
    rows = trees.rows_with_switch(index)
    if not len(rows):
        return None
    # A pattern is a switch with the roles that it orders at a node. `trees.switches` has the index
    # of each node's pattern, or -1 if it has none.
    role_counts = [len(each.roles) if each.switch == index else 0 for each in trees.patterns]
    node_patterns = trees.switches
    roles_of_nodes = np.where(node_patterns >= 0, np.take(role_counts, node_patterns), 0)
    first_nodes = trees.offsets[:-1]
    most_roles = np.maximum.reduceat(roles_of_nodes, first_nodes)[rows]  # the most in each tree
    sentences = trees.sentences.take(rows)
    repeats = np.array([has_roles and len(set(words)) < len(words) for words in sentences])
    # `lexsort` sorts by its last key first.
    best_first = np.lexsort((trees.sentences.lengths[rows], repeats, -most_roles))
    return trees.take(rows[best_first[:1]])


def summary_text(summary: dict[str, Any]) -> str:
    """Return the text that `synlm grammar` prints for a `summary` from `summarise`."""
    size = "{rules:,} rules, {nonterminals:,} nonterminals, {words:,} words; start symbol {start}"
    length = entropy = "infinite"
    if summary["expected_length"] is not None:
        length = f"{summary['expected_length']:.4f} words"
    if summary["drops_words"]:
        length += ", and fewer in a language whose switches drop words"
    if summary["entropy_bits"] is not None:
        entropy = f"{summary['entropy_bits']:.4f} bits per derivation"
    switches = "none"
    if summary["switches"]:
        switches = f"{', '.join(summary['switches'])} ({summary['orders']} orders)"
    lines = [
        size.format(**summary),
        f"expected length   {length}",
        f"entropy           {entropy}",
        f"spectral radius   {summary['spectral_radius']:.4f}",
        f"unreachable       {some(summary['unreachable'], 20) or 'none'}",
        f"unproductive      {some(summary['unproductive'], 20) or 'none'}",
        f"digest            {summary['digest']}",
        f"sample            {summary['sample'] or '(the sentences are too long)'}",
        f"switches          {switches}",
    ]
    for switch, samples in summary["samples"].items():
        for value, text in samples.items():
            setting = f"{switch}={value}"
            lines.append(f"  {setting:<15} {text or '(too rare to appear in the sample)'}")
    return "\n".join(lines)
