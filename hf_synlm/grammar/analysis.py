"""What can be known of a grammar without sampling from it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_synlm.arrays import Bools, Floats
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.inputs.errors import some

# Rounding cannot tell a radius this close to 1 from 1 itself.
_CRITICAL_RADIUS = 1 - 1e-9


@dataclass(frozen=True)
class Analysis:
    """`entropy_bits` is that of derivations, a sentence. `fault` says why the expected length is infinite."""

    expected_length: float
    entropy_bits: float
    spectral_radius: float
    unreachable: tuple[str, ...]
    unproductive: tuple[str, ...]
    fault: str | None


@lru_cache(maxsize=8)
def analyse(grammar: Grammar) -> Analysis:
    left, right, probability, _ = grammar.arrays
    names = np.array(grammar.nonterminals, dtype=object)
    rule_of = np.repeat(np.arange(len(left)), right.lengths)
    is_word = right.tokens < 0
    children = sparse.csr_array(
        (probability[rule_of[~is_word]], (left[rule_of[~is_word]], right.tokens[~is_word])), (len(names), len(names))
    )
    reachable = np.zeros(len(names), bool)
    reachable[csgraph.breadth_first_order(children, 0, return_predecessors=False)] = True
    productive = _productive(grammar)
    children = children[reachable][:, reachable]
    radius, culprit = _spectral_radius(children)

    fault = None
    if (reachable & ~productive).any():
        stuck = np.flatnonzero(reachable & ~productive)
        without_rules = stuck[~np.isin(stuck, left)]
        fault = (
            f"no rule rewrites {some(names[without_rules])}"
            if len(without_rules)
            else f"the expected length of {some(names[stuck])} is infinite: no derivation of theirs ends in words"
        )
    elif radius >= _CRITICAL_RADIUS:
        fault = (
            f"the expected length of {names[reachable][culprit]} is infinite (spectral radius {radius:.4f}, "
            "which must be under 1); lower the weights of its recursive rules"
        )
    length = entropy = float("inf")
    if fault is None:
        size = children.shape[0]
        visits = np.zeros(len(names))
        visits[reachable] = np.linalg.solve(np.eye(size) - children.toarray().T, np.eye(size)[0])
        uses = visits[left] * probability
        length = float(uses[rule_of[is_word]].sum())
        entropy = float(uses @ -np.log2(_with_repeats_summed(grammar))) + 0.0
    return Analysis(length, entropy, radius, tuple(names[~reachable]), tuple(names[~productive]), fault)


def require_finite(grammar: Grammar) -> None:
    if fault := analyse(grammar).fault:
        raise grammar.error(fault)


def _with_repeats_summed(grammar: Grammar) -> Floats:
    """Each rule's probability plus that of its copies, since they all give the same tree."""
    first_copy: dict[object, int] = {}
    copies = [first_copy.setdefault((rule.left, rule.right), index) for index, rule in enumerate(grammar.rules)]
    return np.bincount(copies, grammar.arrays.probability).astype(float)[copies]


def _productive(grammar: Grammar) -> Bools:
    left, right, _, _ = grammar.arrays
    count = len(grammar.nonterminals)
    productive = np.zeros(count + 1, bool)
    productive[count] = True  # stands for every word
    symbols = np.where(right.tokens < 0, count, right.tokens)
    while True:
        found = left[np.logical_and.reduceat(productive[symbols], right.offsets[:-1])]
        if productive[found].all():
            return productive[:count]
        productive[found] = True


def _spectral_radius(children: sparse.csr_array) -> tuple[float, int]:
    """The largest eigenvalue and a symbol that causes it.

    Each strong component is solved alone: repeated eigenvalues of the whole matrix are ill-conditioned.
    """
    _, component = csgraph.connected_components(children, connection="strong")
    radii: Floats = children.diagonal()
    for label in np.flatnonzero(np.bincount(component) > 1):
        members = np.flatnonzero(component == label)
        radii[members] = np.abs(np.linalg.eigvals(children[members][:, members].toarray())).max()
    return float(radii.max()), int(radii.argmax())
