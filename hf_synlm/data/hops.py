"""The hop languages of Kallini et al. (2024), which mark a verb's number some way after it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hf_synlm.trees.conllu import EMPTY, Sentence, as_token

MARKERS = {"Number=Sing": "🅂", "Number=Plur": "🄿"}
# How many tokens or words a marker hops.
DISTANCE = 4
_FINITE_THIRD_PRESENT = frozenset({"Person=3", "Tense=Pres", "VerbForm=Fin"})
_CLITIC = re.compile(r"n['’]t|['’](s|ll|re|ve|m|d)", re.IGNORECASE)

Spelling = Callable[[Sequence[str]], list[str]]
"""A function that splits words into the tokens that a language moves about."""


class Verb(NamedTuple):
    """A verb whose number is to be marked.

    Attributes:
        place: Its index among the words of its sentence.
        lemma: What stands in its place once the marker has taken over its inflection.
        marker: The token for singular or for plural.
    """

    place: int
    lemma: str
    marker: str


def marked_verbs(sentence: Sentence) -> tuple[Verb, ...]:
    """Return the finite third-person present verbs of a `sentence` that have a number."""
    verbs = []
    for place, cell in enumerate(sentence.features):  # a cell is like Number=Sing|Person=3
        if "Person=3" not in cell:  # this quick check rules out most words
            continue
        features = set(cell.strip().split("|"))
        markers = [marker for number, marker in MARKERS.items() if number in features]
        if markers and features >= _FINITE_THIRD_PRESENT:
            lemma = sentence.lemmas[place].strip()
            if lemma in ("", EMPTY):  # the file gives no lemma, so the verb stays as it is
                lemma = sentence.forms[place].strip()
            verbs.append(Verb(place, as_token(lemma), markers[0]))
    return tuple(verbs)


def hopped(
    name: str, words: Sequence[str], verbs: Sequence[Verb], spell: Spelling
) -> list[str] | None:
    """Translate a sentence into one of the hop languages.

    The last verb's marker is inserted first. A marker that hops over another counts it as a token
    and as a word.

    Args:
        name: The language. `no-hop` puts the marker just after its verb, `token-hop` puts it
            `DISTANCE` tokens later, and `word-hop` as many words later.
        words: The sentence.
        verbs: Its verbs that are to be marked, from left to right.
        spell: The function that splits words into tokens.

    Returns:
        The tokens, or None if too few words follow the last verb for `word-hop`. All three
        languages then leave the sentence out, so that they have the same sentences.
    """
    if not verbs:
        return spell(words)
    words = list(words)
    for verb in verbs:
        words[verb.place] = verb.lemma
    if sum(map(_is_word, words[verbs[-1].place + 1 :])) < DISTANCE:
        return None
    tokens: list[str] = []
    ends_word: list[bool] = []  # for each token, whether it ends a word that counts towards a hop
    place_after = []  # for each word, the index of the token that follows it
    for word in words:
        *inner, last = spell([word])
        tokens += [*inner, last]
        ends_word += [False] * len(inner) + [_is_word(word)]
        place_after.append(len(tokens))
    for verb in reversed(verbs):
        place = place_after[verb.place]
        if name == "word-hop":
            for _ in range(DISTANCE):
                place = ends_word.index(True, place) + 1
        elif name == "token-hop":
            place += DISTANCE
        tokens.insert(place, verb.marker)
        ends_word.insert(place, True)
    return tokens


def _is_word(token: str) -> bool:
    """Return whether a token counts towards a hop. Punctuation and clitics do not."""
    return any(map(str.isalnum, token)) and not _CLITIC.fullmatch(token)
