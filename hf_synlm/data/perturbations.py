"""The impossible languages of Kallini et al. (2024), each a change made to one sentence at a time."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from hf_synlm.data.hops import Spelling, Verb, hopped
from hf_synlm.io.errors import InputError

ORIGINAL, NO_REVERSE, NO_HOP = "original", "no-reverse", "no-hop"
HOPS = (NO_HOP, "token-hop", "word-hop")
PUBLISHED = (
    ORIGINAL, "shuffle", "fixed-21", "fixed-57", "fixed-84", "local-3", "local-5", "local-10", "even-odd",
    NO_REVERSE, "partial-reverse", "full-reverse", *HOPS,
)  # fmt: skip
REVERSE_MARKER = "🅁"
_LENGTHS_KEPT = 1_024
_NUMBERED = re.compile(r"(fixed|local)-?(\d{1,18})")
_USERS_NAME = re.compile(r"\w[\w-]{0,63}")

Change = Callable[[list[str], Generator], list[str]]


class Line(NamedTuple):
    """A sentence's words, and the verbs that the hop languages mark."""

    words: Sequence[str]
    verbs: Sequence[Verb] = ()


class Perturbation(NamedTuple):
    """A language is compared only with its `control`. The hops have no `change`, as they need more than tokens."""

    name: str
    control: str
    change: Change | None = None
    is_random: bool = False

    def applied(
        self, lines: Iterable[Line], seed: int, spell: Spelling = list
    ) -> Iterator[list[str] | None]:
        """The tokens of each sentence, or None where the language's family leaves it out."""
        if self.change is None:
            return (hopped(self.name, *line, spell) for line in lines)
        if not 0 <= seed < 2**32:
            raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
        random = default_rng(seed)
        return (self.change(spell(line.words), random) for line in lines)


@lru_cache(maxsize=_LENGTHS_KEPT)
def _permutation(length: int, seed: int) -> list[int]:
    places = np.arange(length)
    default_rng(seed).shuffle(places)
    return places.tolist()


def _shuffled(tokens: list[str], random: Generator) -> list[str]:
    random.shuffle(tokens)
    return tokens


def _fixed(seed: int, tokens: list[str], random: Generator) -> list[str]:
    return [tokens[place] for place in _permutation(len(tokens), seed)]


@lru_cache(maxsize=_LENGTHS_KEPT)
def _blockwise(length: int, width: int) -> list[int]:
    def within(size: int) -> Iterable[int]:
        return (
            reversed(range(size)) if width == 2 else _permutation(size, 0)
        )  # seed 0 leaves two as they are

    return [
        start + place
        for start in range(0, length, width)
        for place in within(min(width, length - start))
    ]


def _local(width: int, tokens: list[str], random: Generator) -> list[str]:
    return [tokens[place] for place in _blockwise(len(tokens), width)]


def _marked(tokens: list[str], random: Generator, step: int = 1) -> list[str]:
    """With a marker at a random place, and the tokens after it in the direction of `step`."""
    place = int(random.integers(len(tokens) + 1))
    return [*tokens[:place], REVERSE_MARKER, *tokens[place:][::step]]


_BUILT_IN = {
    perturbation.name: perturbation
    for perturbation in (
        Perturbation(ORIGINAL, ORIGINAL, lambda tokens, random: tokens),
        Perturbation("shuffle", ORIGINAL, _shuffled, True),
        Perturbation("even-odd", ORIGINAL, lambda tokens, random: tokens[::2] + tokens[1::2]),
        Perturbation(NO_REVERSE, NO_REVERSE, _marked, True),
        Perturbation("partial-reverse", NO_REVERSE, partial(_marked, step=-1), True),
        Perturbation(
            "full-reverse", NO_REVERSE, lambda tokens, random: _marked(tokens, random)[::-1], True
        ),
        *(Perturbation(name, NO_HOP) for name in HOPS),
    )
}
registered: dict[str, Perturbation] = {}


def register_perturbation(
    name: str, function: Callable[..., Iterable[str]], control: str = ORIGINAL
) -> None:
    """Add a language. `function(tokens)` or `function(tokens, random)` returns one sentence's new tokens.

    `random` is a NumPy generator, seeded once for the whole text. A study compares the language with `control`,
    which must hold the same tokens in each sentence. A language that adds tokens names a control that does too, and
    that one names itself.

    >>> register_perturbation("rotate", lambda tokens: tokens[1:] + tokens[:1])
    """
    name = _spelt(name)
    if not _USERS_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a language: use letters, digits and dashes")
    if name in _BUILT_IN or _NUMBERED.fullmatch(name):
        raise InputError(f"{name} is a built-in language; choose another name")
    parameters = list(inspect.signature(function).parameters.values())
    is_random = len(parameters) > 1 and (
        parameters[1].default is parameters[1].empty or parameters[1].name == "random"
    )

    def change(tokens: list[str], random: Generator) -> list[str]:
        result = function(tokens, random) if is_random else function(tokens)
        changed = (
            list(result) if isinstance(result, Iterable) and not isinstance(result, str) else []
        )
        if not changed or not all(
            isinstance(token, str) and token.split() == [token] for token in changed
        ):
            raise InputError(
                f"{name} must return a list of tokens without spaces, not {str(changed or result)[:80]!r}"
            )
        return changed

    registered[name] = Perturbation(name, _spelt(control), change, is_random)


@contextmanager
def separate_registrations() -> Iterator[None]:
    """What is registered within, as by one study's plugins, is forgotten afterwards."""
    before = dict(registered)
    try:
        yield
    finally:
        registered.clear()
        registered.update(before)


def registered_names() -> list[str]:
    return list(registered)


def perturbation_named(typed: str) -> Perturbation:
    name = _spelt(typed)
    if match := _NUMBERED.fullmatch(name):
        kind, number = match[1], int(match[2])
        if kind == "local" and number < 2:
            raise InputError(f"{name} would change nothing: a block needs at least 2 tokens")
        return Perturbation(
            f"{kind}-{number}", ORIGINAL, partial(_fixed if kind == "fixed" else _local, number)
        )
    if found := _BUILT_IN.get(name) or registered.get(name):
        return found
    choices = ", ".join([*_BUILT_IN, "fixed-SEED", "local-WIDTH", *registered])
    raise InputError(f"unknown language {typed!r}: choose from {choices}")


def _spelt(name: str) -> str:
    return name.strip().lower().replace("_", "-")
