"""Seeded, pronounceable pseudo-words with inflected forms."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError

_ONSETS = [
    *"bdfghjklmnprstvwz",
    "bl",
    "br",
    "ch",
    "dr",
    "fl",
    "fr",
    "gl",
    "gr",
    "pl",
    "pr",
    "sh",
    "sk",
    "st",
    "tr",
]
_INNER_ONSETS = list("bdfgklmnprstv")
_VOWELS = list("aeiou")
_CODAS = [*"bdgklmnprst", "ch", "ft", "lk", "mp", "nd", "nt", "rk", "sh", "st"]
_SYLLABLE_SHARES = [0.2, 0.4, 0.3, 0.1]
_TRIES_PER_STEM = 1_000


def _without_ambiguous_point(written: Any) -> Any:
    if re.fullmatch(r"[1-9]\d{0,2}\.000", str(written)):
        raise ValueError(
            f"the point could mark decimals or thousands; write {written[:-4]} or {written[:-4]}000"
        )
    return written


WholeNumber = Annotated[int, BeforeValidator(_without_ambiguous_point)]


class WordClass(Schema):
    """A class of pseudo-words.

    `forms` gives each category its suffix. `shares` reuses stems of earlier classes. The stem of rank r has the weight
    1 / r ** `zipf`.
    """

    stems: Annotated[WholeNumber, Field(ge=1, le=20_000)]
    forms: Annotated[dict[str, str], Field(min_length=1, max_length=100)]
    shares: dict[str, Annotated[WholeNumber, Field(ge=1)]] = {}  # noqa: RUF012
    short: bool = False
    zipf: Annotated[float, Field(ge=0, le=10)] = 0.0


class Endings(Schema):
    """Endings that mark a class: a `share` of its stems has `one_of` them in place of its last vowel and coda."""

    classes: Annotated[list[str], Field(min_length=1)]
    one_of: Annotated[list[Annotated[str, Field(pattern=r"^\S+$")]], Field(min_length=1)]
    share: Annotated[float, Field(ge=0, le=1)] = 1.0

    def for_stem(self, index: int) -> list[str]:
        """The endings that a stem may take. Marked stems are evenly spaced, since a class may share the first few."""
        return self.one_of if round((index + 1) * self.share) > round(index * self.share) else []


@dataclass(frozen=True)
class LexiconChanges:
    """What a caller, or a file that has this one as its `base`, changes in the pseudo-words."""

    seed: int | None = None
    endings: Mapping[str, Endings] = field(default_factory=dict)


def generate_lexicon(
    classes: Mapping[str, WordClass],
    seed: int,
    taken: Iterable[str],
    endings: Mapping[str, Endings],
) -> dict[str, list[tuple[str, float]]]:
    """Each category's words and weights. Forms of different stems never coincide, nor equal a word in `taken`."""
    random = np.random.RandomState(seed)
    used = set(taken)
    stems_of: dict[str, list[str]] = {}
    lexicon: dict[str, list[tuple[str, float]]] = {}
    for name, word_class in classes.items():
        stems: list[str] = []
        for other, count in word_class.shares.items():
            if count > min(len(stems_of.get(other, ())), word_class.stems - len(stems)):
                raise InputError(
                    f"{name} cannot share {count} stems with {other}, which must come first and have them"
                )
            stems += stems_of[other][:count]
        used.update(
            _inflect(stem, suffix) for stem in stems for suffix in word_class.forms.values()
        )
        while len(stems) < word_class.stems:
            choices = endings[name].for_stem(len(stems)) if name in endings else []
            stems.append(_new_stem(name, word_class, choices, random, used))
        stems_of[name] = stems
        for category, suffix in word_class.forms.items():
            lexicon.setdefault(category, []).extend(
                (_inflect(stem, suffix), 1 / rank**word_class.zipf)
                for rank, stem in enumerate(stems, 1)
            )
    return lexicon


def _new_stem(
    name: str,
    word_class: WordClass,
    endings: list[str],
    random: np.random.RandomState,
    used: set[str],
) -> str:
    def pick(choices: list[str]) -> str:
        return choices[random.randint(len(choices))]

    for _ in range(_TRIES_PER_STEM):
        if word_class.short:
            stem = pick(_INNER_ONSETS) + pick(_VOWELS)
        else:
            later_syllables = random.choice(len(_SYLLABLE_SHARES), p=_SYLLABLE_SHARES)
            stem = pick(_ONSETS) + pick(_VOWELS)
            stem += "".join(
                pick(_INNER_ONSETS) + pick(_VOWELS) for _ in range(later_syllables)
            ) + pick(_CODAS)
        if endings:
            stem = stem[: max(map(stem.rfind, _VOWELS))] + pick(endings)
        forms = {_inflect(stem, suffix) for suffix in word_class.forms.values()}
        if used.isdisjoint(forms):
            used.update(forms)
            return stem
    raise InputError(
        f"there are too few distinct pseudo-words for {word_class.stems} stems of {name}"
    )


def _inflect(stem: str, suffix: str) -> str:
    return stem + ("es" if suffix == "s" and stem.endswith(("s", "sh", "ch")) else suffix)
