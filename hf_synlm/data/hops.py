"""Languages that mark a verb's number some way after it (Kallini et al. 2024)."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hf_synlm.trees.conllu import EMPTY, Sentence, as_token

MARKERS = {"Number=Sing": "🅂", "Number=Plur": "🄿"}
DISTANCE = 4
_FINITE_THIRD_PRESENT = frozenset({"Person=3", "Tense=Pres", "VerbForm=Fin"})
_CLITIC = re.compile(r"n['’]t|['’](s|ll|re|ve|m|d)", re.IGNORECASE)

Spelling = Callable[[Sequence[str]], list[str]]
"""From words to the tokens that a language moves."""


class Verb(NamedTuple):
    place: int
    lemma: str
    marker: str


def marked_verbs(sentence: Sentence) -> tuple[Verb, ...]:
    """The finite third-person present verbs that are singular or plural."""
    verbs = []
    for place, typed in enumerate(sentence.features):
        if (
            "Person=3" in typed
            and (features := set(typed.strip().split("|"))) >= _FINITE_THIRD_PRESENT
        ):
            lemma = sentence.lemmas[place].strip()
            stem = as_token(sentence.forms[place].strip() if lemma in ("", EMPTY) else lemma)
            verbs += [
                Verb(place, stem, marker)
                for number, marker in MARKERS.items()
                if number in features
            ][:1]
    return tuple(verbs)


def hopped(
    name: str, words: Sequence[str], verbs: Sequence[Verb], spell: Spelling
) -> list[str] | None:
    """The sentence in `no-hop`, `token-hop` or `word-hop`; None if a marker could not go far enough in the last.

    Verbs are taken from the right, and a marker that is in place counts as a token and as a word.
    """
    if not verbs:
        return spell(words)
    words = list(words)
    for verb in verbs:
        words[verb.place] = verb.lemma
    if sum(map(_is_word, words[verbs[-1].place + 1 :])) < DISTANCE:
        return None
    tokens: list[str] = []
    ends_word: list[bool] = []
    after = []
    for word in words:
        *inner, last = spell([word])
        tokens += [*inner, last]
        ends_word += [*[False] * len(inner), _is_word(word)]
        after.append(len(tokens))
    for verb in reversed(verbs):
        place = after[verb.place]
        for _ in range(0 if name == "no-hop" else DISTANCE):
            place = (ends_word.index(True, place) if name == "word-hop" else place) + 1
        tokens.insert(place, verb.marker)
        ends_word.insert(place, True)
    return tokens


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token)) and not _CLITIC.fullmatch(token)
