"""The values beside surprisal that a model may give for each token. The commands' help imports this."""

from collections.abc import Sequence
from typing import Literal

from hf_synlm.io.errors import InputError

# What a word or a region takes: its first token's value, its last token's, or their sum.
MEASURES: dict[str, Literal["first", "last", "sum"]] = {
    "entropy": "first",
    "renyi_entropy": "first",
    "beam_entropy": "last",
    "actions": "sum",
    "stack_depth": "last",
}


def measures_named(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Parse and check a list of measures, or a comma list as it is typed."""
    typed = names.split(",") if isinstance(names, str) else names or ()
    measures = tuple(
        dict.fromkeys(name.strip().lower().replace("-", "_") for name in typed if name.strip())
    )
    if unknown := [name for name in measures if name not in MEASURES]:
        raise InputError(f"there is no measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
    return measures
