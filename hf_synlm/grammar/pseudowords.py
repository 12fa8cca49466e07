"""Seeded, pronounceable pseudo-words with inflected forms."""

from collections.abc import Iterable, Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from hf_synlm.inputs.documents import Schema
from hf_synlm.inputs.errors import InputError

_ONSETS = [*"bdfghjklmnprstvwz", "bl", "br", "ch", "dr", "fl", "fr", "gl", "gr", "pl", "pr", "sh", "sk", "st", "tr"]
_INNER_ONSETS = list("bdfgklmnprstv")
_VOWELS = list("aeiou")
_CODAS = [*"bdgklmnprst", "ch", "ft", "lk", "mp", "nd", "nt", "rk", "sh", "st"]
_SYLLABLE_SHARES = [0.2, 0.4, 0.3, 0.1]
_TRIES_PER_STEM = 1_000


class WordClass(Schema):
    """`forms` gives each category its suffix. `shares` reuses that many stems of earlier classes."""

    stems: Annotated[int, Field(ge=1, le=20_000)]
    forms: Annotated[dict[str, str], Field(min_length=1, max_length=100)]
    shares: dict[str, Annotated[int, Field(ge=1)]] = {}  # noqa: RUF012
    short: bool = False


def generate_lexicon(classes: Mapping[str, WordClass], seed: int, taken: Iterable[str]) -> dict[str, list[str]]:
    """The words of each category. Forms of different stems never coincide, nor equal a word in `taken`."""
    random = np.random.RandomState(seed)
    used = set(taken)
    stems_of: dict[str, list[str]] = {}
    lexicon: dict[str, list[str]] = {}
    for name, word_class in classes.items():
        stems: list[str] = []
        for other, count in word_class.shares.items():
            if count > min(len(stems_of.get(other, ())), word_class.stems - len(stems)):
                raise InputError(f"{name} cannot share {count} stems with {other}, which must come first and have them")
            stems += stems_of[other][:count]
        used.update(_inflect(stem, suffix) for stem in stems for suffix in word_class.forms.values())
        while len(stems) < word_class.stems:
            stems.append(_new_stem(name, word_class, random, used))
        stems_of[name] = stems
        for category, suffix in word_class.forms.items():
            lexicon.setdefault(category, []).extend(_inflect(stem, suffix) for stem in stems)
    return lexicon


def _new_stem(name: str, word_class: WordClass, random: np.random.RandomState, used: set[str]) -> str:
    def pick(choices: list[str]) -> str:
        return choices[random.randint(len(choices))]

    for _ in range(_TRIES_PER_STEM):
        if word_class.short:
            stem = pick(_INNER_ONSETS) + pick(_VOWELS)
        else:
            later_syllables = random.choice(len(_SYLLABLE_SHARES), p=_SYLLABLE_SHARES)
            stem = pick(_ONSETS) + pick(_VOWELS)
            stem += "".join(pick(_INNER_ONSETS) + pick(_VOWELS) for _ in range(later_syllables)) + pick(_CODAS)
        forms = {_inflect(stem, suffix) for suffix in word_class.forms.values()}
        if used.isdisjoint(forms):
            used.update(forms)
            return stem
    raise InputError(f"there are too few distinct pseudo-words for {word_class.stems} stems of {name}")


def _inflect(stem: str, suffix: str) -> str:
    return stem + ("es" if suffix == "s" and stem.endswith(("s", "sh", "ch")) else suffix)
