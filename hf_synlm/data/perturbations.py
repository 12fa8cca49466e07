"""The impossible languages of Kallini et al. (2024). Each changes one sentence at a time."""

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
# The hop languages replace a verb's inflection with a token for singular or plural. It stands right
# after the verb, four tokens later or four words later. `hops.py` makes them.
HOPS = (NO_HOP, "token-hop", "word-hop")
# The fifteen languages of the paper.
PUBLISHED = (
    ORIGINAL,
    "shuffle",
    "fixed-21",
    "fixed-57",
    "fixed-84",
    "local-3",
    "local-5",
    "local-10",
    "even-odd",
    NO_REVERSE,
    "partial-reverse",
    "full-reverse",
    *HOPS,
)
REVERSE_MARKER = "🅁"  # the token that the three reverse languages add to each sentence
_LENGTHS_KEPT = 1_024  # how many permutations are cached
# In `fixed-21` the number is the shuffle's seed, and in `local-3` the width of a shuffled block.
_NUMBERED = re.compile(r"(fixed|local)-?(\d{1,18})")
_USERS_NAME = re.compile(r"\w[\w-]{0,63}")

# A function from one sentence's tokens, and a random generator, to its new tokens.
Change = Callable[[list[str], Generator], list[str]]


class Line(NamedTuple):
    """A sentence's words, and the place, lemma and number of each verb that hop languages mark."""

    words: Sequence[str]
    verbs: Sequence[Verb] = ()


class Perturbation(NamedTuple):
    """An impossible language, or the control with which some of them are compared.

    Attributes:
        name: The language's name.
        control: The name of the only language with which it is compared. A control names itself.
        change: What it does to a sentence. The hop languages have None, because they need to know
            more than the tokens.
        is_random: Whether it uses the random generator, so that the seed matters.
    """

    name: str
    control: str
    change: Change | None = None
    is_random: bool = False

    def applied(
        self, lines: Iterable[Line], seed: int, spell: Spelling = list
    ) -> Iterator[list[str] | None]:
        """Translate a text into this language.

        Args:
            lines: The sentences.
            seed: The seed of the one random stream that serves the whole text.
            spell: The function that splits words into tokens. By default each word is one token.

        Returns:
            The tokens of each sentence, or None for one that the hop languages leave out.
        """
        if self.change is None:
            return (hopped(self.name, line.words, line.verbs, spell) for line in lines)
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
    """Shuffle the tokens in the same way as those of every other sentence of their length."""
    return [tokens[place] for place in _permutation(len(tokens), seed)]


@lru_cache(maxsize=_LENGTHS_KEPT)
def _blockwise(length: int, width: int) -> list[int]:
    """Return the permutation that shuffles each block of `width` tokens in the same way."""
    places = []
    for start in range(0, length, width):
        size = min(width, length - start)
        # Blocks always have the seed 0. At width 2 it would change nothing, so pairs are swapped.
        within = reversed(range(size)) if width == 2 else _permutation(size, 0)
        places += [start + place for place in within]
    return places


def _local(width: int, tokens: list[str], random: Generator) -> list[str]:
    return [tokens[place] for place in _blockwise(len(tokens), width)]


def _marked(tokens: list[str], random: Generator, step: int = 1) -> list[str]:
    """Insert a marker at a random place. If `step` is -1, also reverse the tokens after it."""
    place = int(random.integers(len(tokens) + 1))
    return [*tokens[:place], REVERSE_MARKER, *tokens[place:][::step]]


def _fully_reversed(tokens: list[str], random: Generator) -> list[str]:
    return _marked(tokens, random)[::-1]


_BUILT_IN = {
    perturbation.name: perturbation
    for perturbation in (
        Perturbation(ORIGINAL, ORIGINAL, lambda tokens, random: tokens),
        Perturbation("shuffle", ORIGINAL, _shuffled, is_random=True),
        Perturbation("even-odd", ORIGINAL, lambda tokens, random: tokens[::2] + tokens[1::2]),
        Perturbation(NO_REVERSE, NO_REVERSE, _marked, is_random=True),
        Perturbation("partial-reverse", NO_REVERSE, partial(_marked, step=-1), is_random=True),
        Perturbation("full-reverse", NO_REVERSE, _fully_reversed, is_random=True),
        *(Perturbation(name, NO_HOP) for name in HOPS),
    )
}
# The languages that the user has added, by name.
registered: dict[str, Perturbation] = {}


def register_perturbation(
    name: str, function: Callable[..., Iterable[str]], control: str = ORIGINAL
) -> None:
    """Add an impossible language of your own, which studies and datasets can then use by name.

    Args:
        name: The language's name, made of letters, digits and dashes.
        function: A function that takes the list of one sentence's tokens, and returns its new
            tokens. It may take a second argument, `random`, which is a NumPy generator that is
            seeded once for the whole text.
        control: The language with which a study compares this one. It must have the same tokens in
            each sentence. So a language that adds tokens needs a control that adds them too, and
            that control names itself here.

    Example:
        >>> register_perturbation("rotate", lambda tokens: tokens[1:] + tokens[:1])
    """
    name = _spelt(name)
    if not _USERS_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a language: use letters, digits and dashes")
    if name in _BUILT_IN or _NUMBERED.fullmatch(name):
        raise InputError(f"{name} is a built-in language; choose another name")
    by_keyword = _takes_generator_by_keyword(function)
    is_random = by_keyword or _takes_generator_second(function)

    def change(tokens: list[str], random: Generator) -> list[str]:
        if by_keyword:
            result = function(tokens, random=random)
        else:
            result = function(tokens, random) if is_random else function(tokens)
        is_collection = isinstance(result, Iterable) and not isinstance(result, str)
        changed = list(result) if is_collection else []
        are_tokens = all(isinstance(token, str) and token.split() == [token] for token in changed)
        if not changed or not are_tokens:
            shown = str(changed or result)[:80]
            raise InputError(f"{name} must return a list of tokens without spaces, not {shown!r}")
        return changed

    registered[name] = Perturbation(name, _spelt(control), change, is_random)


def _takes_generator_by_keyword(function: Callable[..., Iterable[str]]) -> bool:
    """Return whether a function has a keyword-only parameter that is called `random`."""
    parameter = inspect.signature(function).parameters.get("random")
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY


def _takes_generator_second(function: Callable[..., Iterable[str]]) -> bool:
    """Return whether a function has a second parameter that is required, or is called `random`."""
    parameters = list(inspect.signature(function).parameters.values())
    if len(parameters) < 2:
        return False
    second = parameters[1]
    if second.kind is second.VAR_KEYWORD:  # `**options` has no default, and yet is not required
        return False
    return second.default is second.empty or second.name == "random"


@contextmanager
def separate_registrations() -> Iterator[None]:
    """Forget, at the end of the block, the languages that were registered inside it."""
    before = dict(registered)
    try:
        yield
    finally:
        registered.clear()
        registered.update(before)


def registered_names() -> list[str]:
    """Return the names of the languages that the user has added."""
    return list(registered)


def perturbation_named(typed: str) -> Perturbation:
    """Return the language whose name the user `typed`, or refuse an unknown name.

    Besides the built-in and the registered names, there are `fixed-SEED` and `local-WIDTH`.
    """
    name = _spelt(typed)
    numbered = _NUMBERED.fullmatch(name)
    if numbered:
        kind, number = numbered[1], int(numbered[2])
        if kind == "local" and number < 2:
            raise InputError(f"{name} would change nothing: a block needs at least 2 tokens")
        change = partial(_fixed if kind == "fixed" else _local, number)
        return Perturbation(f"{kind}-{number}", ORIGINAL, change)
    found = _BUILT_IN.get(name) or registered.get(name)
    if found:
        return found
    choices = ", ".join([*_BUILT_IN, "fixed-SEED", "local-WIDTH", *registered])
    raise InputError(f"unknown language {typed!r}: choose from {choices}")


def _spelt(name: str) -> str:
    """Return a language's name as it is stored: `Even_Odd` becomes `even-odd`."""
    return name.strip().lower().replace("_", "-")
