"""The names of the values besides surprisal that a model may give for each token.

The commands' help imports this module, so it must stay quick to import.
"""

from collections.abc import Sequence
from typing import Literal

from hf_synlm.io.errors import InputError

# How a word or a region gets its value: from its first token, from its last, or as their sum.
MEASURES: dict[str, Literal["first", "last", "sum"]] = {
    "entropy": "first",
    "renyi_entropy": "first",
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
