"""The values besides surprisal that a model may give for each token.

A measure of the next token is a function of `probabilities`, which are [predictions, vocabulary],
and returns one value for each prediction. The end of the sentence counts as a token. Probabilities
may be 0, and all have rounding errors, so compare them only with a tolerance. A grammar's
vocabulary is only what can come next, so it may have a single word.

The same function serves grammars, which use NumPy, and all other models, which use torch. So it
gets that `library` as an argument, and calls only what both have in the same form, such as
`library.amax(values, -1)`. The methods `max` and `sort` differ between the two.

The commands' help imports this module, so it must import neither library itself.
"""

from collections.abc import Sequence
from typing import Any, Literal

from hf_synlm.io.errors import InputError


def _entropy(probabilities: Any, library: Any) -> Any:
    """Return Shannon's entropy, in bits."""
    # Without a floor, an impossible token would give 0 times minus infinity, which is NaN.
    bits = (probabilities * library.log2(probabilities.clip(min=1e-37))).sum(-1)
    return abs(bits)  # negating would give -0 for a token that is certain


def _renyi_entropy(probabilities: Any, library: Any) -> Any:
    """Return Rényi's entropy of order 1/2, in bits."""
    bits = 2 * library.log2(library.sqrt(probabilities).sum(-1))
    return bits.clip(min=0)  # rounding can give just under 0


# The measures of the next token. Grammars, pretrained models and trained models of words give them.
OF_NEXT_TOKEN = {"entropy": _entropy, "renyi_entropy": _renyi_entropy}
# How a word or a region gets its value: from its first token, from its last, or as their sum.
MEASURES: dict[str, Literal["first", "last", "sum"]] = {
    **dict.fromkeys(OF_NEXT_TOKEN, "first"),
    # These come from a parser's beam search.
    "beam_entropy": "last",
    "actions": "sum",
    "stack_depth": "last",
}


def measures_named(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Check the `names` of measures, and return their usual spellings without duplicates.

    They are given as a list, or as one string with commas.
    """
    typed = names.split(",") if isinstance(names, str) else names or ()
    spelt = [name.strip().lower().replace("-", "_") for name in typed if name.strip()]
    for name in spelt:
        if name not in MEASURES:
            raise InputError(f"there is no measure {name!r}; choose from {', '.join(MEASURES)}")
    return tuple(dict.fromkeys(spelt))
