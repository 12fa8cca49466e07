"""Pronounceable pseudo-words with inflected forms, for the `pseudowords` of a YAML grammar.

A class, such as the nouns, has a number of stems. Each stem gives one word to each of the class's
categories, which are preterminals such as `Noun_S` and `Noun_P`.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError

# A stem is an onset and a vowel, then an inner onset and a vowel for each later syllable, and a
# coda. A short stem is just an inner onset and a vowel. The order of these lists decides which
# words a seed gives.
_ONSETS = list("bdfghjklmnprstvwz")
_ONSETS += ["bl", "br", "ch", "dr", "fl", "fr", "gl", "gr", "pl", "pr", "sh", "sk", "st", "tr"]
_INNER_ONSETS = list("bdfgklmnprstv")
_VOWELS = list("aeiou")
_CODAS = [*"bdgklmnprst", "ch", "ft", "lk", "mp", "nd", "nt", "rk", "sh", "st"]
# The shares of stems with one, two, three and four syllables.
_SYLLABLE_SHARES = [0.2, 0.4, 0.3, 0.1]
_TRIES_PER_STEM = 1_000


def _without_ambiguous_point(written: Any) -> Any:
    """Refuse a number such as 1.000, which is one in English and a thousand in German.

    A YAML grammar's values are all read as text, so the number is still as it was `written`.
    """
    if re.fullmatch(r"[1-9]\d{0,2}\.000", str(written)):
        raise ValueError(
            f"the point could mark decimals or thousands; write {written[:-4]} or {written[:-4]}000"
        )
    return written


WholeNumber = Annotated[int, BeforeValidator(_without_ambiguous_point)]


class WordClass(Schema):
    """A class of pseudo-words, such as the nouns, as a YAML grammar describes it.

    Attributes:
        stems: How many stems the class has.
        forms: The suffix that each of its categories adds to a stem, as in `{Noun_P: s}`.
        shares: How many stems it has in common with each earlier class, as in `{intransitive: 26}`.
        short: Whether a stem is just a consonant and a vowel, as suits function words.
        zipf: The exponent of Zipf's law. The stem of rank r has the weight 1 / r ** `zipf`.
    """

    stems: Annotated[WholeNumber, Field(ge=1, le=20_000)]
    forms: Annotated[dict[str, str], Field(min_length=1, max_length=100)]
    shares: dict[str, Annotated[WholeNumber, Field(ge=1)]] = {}  # noqa: RUF012
    short: bool = False
    zipf: Annotated[float, Field(ge=0, le=10)] = 0.0


class Endings(Schema):
    """Endings by which the class of a pseudo-word can be recognised.

    Attributes:
        classes: The classes that take these endings.
        one_of: The endings. One of them replaces a stem's last vowel and all that follows it.
        share: The share of a class's stems that have an ending.
    """

    classes: Annotated[list[str], Field(min_length=1)]
    one_of: Annotated[list[Annotated[str, Field(pattern=r"^\S+$")]], Field(min_length=1)]
    share: Annotated[float, Field(ge=0, le=1)] = 1.0

    def for_stem(self, index: int) -> list[str]:
        """Return the endings that the stem at `index` may take, or none if it is left unmarked.

        Marked stems are evenly spaced, so that the first few stems, which another class may share,
        are marked in the same proportion as the rest.
        """
        is_marked = round((index + 1) * self.share) > round(index * self.share)
        return self.one_of if is_marked else []


@dataclass(frozen=True)
class LexiconChanges:
    """What a caller, or a file that has this one as its `base`, changes in a file's pseudo-words.

    Attributes:
        seed: A seed that replaces the file's own.
        endings: Endings, by class, that replace the file's own.
    """

    seed: int | None = None
    endings: Mapping[str, Endings] = field(default_factory=dict)


def generate_lexicon(
    classes: Mapping[str, WordClass],
    seed: int,
    taken: Iterable[str],
    endings: Mapping[str, Endings],
) -> dict[str, list[tuple[str, float]]]:
    """Draw the pseudo-words of a grammar.

    A newly drawn stem has no form in common with any earlier one. A stem that is shared from an
    earlier class is not checked again, so one of its new forms may by chance equal another word.

    Args:
        classes: The classes of words, by name, in the order in which they are drawn.
        seed: The seed of the random draws.
        taken: Words that the grammar already has, and that no drawn stem's form may equal.
        endings: The endings of the classes that have any, by class.

    Returns:
        For each category, its words with their weights.
    """
    random = np.random.RandomState(seed)
    used = set(taken)
    stems_of: dict[str, list[str]] = {}
    lexicon: dict[str, list[tuple[str, float]]] = {}
    for name, word_class in classes.items():
        stems: list[str] = []
        for other, count in word_class.shares.items():
            if count > min(len(stems_of.get(other, ())), word_class.stems - len(stems)):
                raise InputError(
                    f"{name} cannot share {count} stems with {other}, "
                    "which must come first and have them"
                )
            shared = stems_of[other][:count]
            if not set(stems).isdisjoint(shared):
                raise InputError(
                    f"{name} would have a stem twice, since it shares that stem with {other} and "
                    "with another class; share with only one of them"
                )
            stems += shared
        for suffix in word_class.forms.values():
            used.update(_inflect(stem, suffix) for stem in stems)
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
    """Draw a stem none of whose forms is in `used`, and add its forms to that set.

    The stem takes one of the `endings`, if there are any. `name` is its class's, for messages.
    """

    def pick(choices: list[str]) -> str:
        return choices[random.randint(len(choices))]

    for _ in range(_TRIES_PER_STEM):
        if word_class.short:
            stem = pick(_INNER_ONSETS) + pick(_VOWELS)
        else:
            later_syllables = random.choice(len(_SYLLABLE_SHARES), p=_SYLLABLE_SHARES)
            stem = pick(_ONSETS) + pick(_VOWELS)
            for _ in range(later_syllables):
                stem += pick(_INNER_ONSETS) + pick(_VOWELS)
            stem += pick(_CODAS)
        if endings:
            last_vowel = max(stem.rfind(vowel) for vowel in _VOWELS)
            stem = stem[:last_vowel] + pick(endings)
        forms = {_inflect(stem, suffix) for suffix in word_class.forms.values()}
        if used.isdisjoint(forms):
            used.update(forms)
            return stem
    raise InputError(
        f"there are too few distinct pseudo-words for {word_class.stems} stems of {name}"
    )


def _inflect(stem: str, suffix: str) -> str:
    """Add a `suffix` to a `stem`. As in English, `s` becomes `es` after s, sh and ch."""
    if suffix == "s" and stem.endswith(("s", "sh", "ch")):
        return stem + "es"
    return stem + suffix
