"""The models that a command names. They are opened one at a time, so that only one takes memory."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hf_synlm.models.hub_names import locate
from hf_synlm.models.language_model import LanguageModel
from hf_synlm.models.loading import grammar_model, load_model

Opener = Callable[[], LanguageModel]


def model_openers(models: Any, grammars: Any, **loading: Any) -> list[Opener]:
    """Return a function that opens each model, and then one for each grammar.

    Args:
        models: One model as `load_model` takes it, a list or comma list of them, or None.
        grammars: The same for grammars.
        loading: The keywords of `load_model`.

    Raises:
        InputError: If a later model or revision does not exist. It is better to learn that now
            than after the earlier ones have been scored.
    """
    named = _each_once(models)
    for model in named[1:]:  # the first is opened before any scoring anyway
        if isinstance(model, str | os.PathLike):
            locate(os.fspath(model))  # only to raise an error if it does not exist
    openers: list[Opener] = [partial(load_model, model, **loading) for model in named]
    return openers + [partial(grammar_model, grammar) for grammar in _each_once(grammars)]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names of some models or suites, with a number after each repeated one."""
    distinct = []
    for place, name in enumerate(names):
        earlier = names[:place].count(name)
        distinct.append(f"{name} ({earlier + 1})" if earlier else name)
    return distinct


def _each_once(given: Any) -> list[Any]:
    """Return the arguments as a list without duplicates. A (model, tokenizer) pair is one."""
    if given is None:
        return []
    is_pair = isinstance(given, tuple) and len(given) == 2 and hasattr(given[0], "config")
    is_list = isinstance(given, list | tuple) and not is_pair
    found: list[Any] = []
    for item in given if is_list else [given]:
        is_comma_list = isinstance(item, str) and not _is_path(item)
        for part in item.split(",") if is_comma_list else [item]:
            if part not in found:
                found.append(part)
    return found


def _is_path(name: str) -> bool:
    """Return whether `name` exists as a path. It may end with a word order, as in `g.yaml:LR`."""
    without_order = re.sub(r":[^,:]*$", "", name)
    # Path.exists raises on a name that is too long for a file, as a comma list may be.
    return os.path.exists(without_order)  # noqa: PTH110
