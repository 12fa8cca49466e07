"""From the words that a user typed to the tokens that a model was trained on, and from their scores back."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.scorers.base import Scorer, TokenBits, Words
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_BRACKETS = _ESCAPES | {bracket: escape for escape, bracket in _ESCAPES.items()}
_QUOTES = ("``", '"', "“"), ("''", '"', "”"), ("`", "'", "‘"), ("'", "’")
_CLITIC = r"n['’]t|['’](?:s|re|ve|ll|d|m)"
_ENDS_IN_CLITIC = re.compile(rf"(.*?\w)({_CLITIC})|(can)(not)", re.IGNORECASE)
_WHOLE = re.compile(rf"(?i:{_CLITIC}|-[LR][RCS]B-)|``|''")
_MARK = re.compile(r"""(\.{2,}|--+|``|''|[][(){}"“”„«»‘`?!;¿¡…—$£€%]|(?<!\d)[,:]|[,:](?!\d))""")
_ABBREVIATION = re.compile(r"(?:[^\W\d]\.){2,}|[A-HJ-Z]\.|(?i:mrs?|ms|dr|st|prof|jr|sr|mt|vs|etc|inc|co|corp|ltd)\.")


@dataclass(frozen=True)
class Preparation:
    tokenize: bool = False
    lowercase: bool = False
    drop_punctuation: bool = False

    @property
    def description(self) -> str:
        steps = zip(("tokenized", "lower-cased", "no punctuation"), vars(self).values(), strict=True)
        return " + ".join(step for step, is_taken in steps if is_taken) or "as typed"


@dataclass(frozen=True)
class Prepared:
    """What the model reads of each sentence, the typed word that owns each token, and which words it does not know."""

    words: Sequence[Words]
    tokens: list[list[str]]
    owners: list[Sequence[int]]
    unknown: list[list[bool]]

    def by_word(self, bits: Sequence[Floats], name: str) -> list[Floats]:
        """From the bits of each sentence's tokens and end. A word that was dropped costs nothing."""
        _require_numbers((sentence[:-1] for sentence in bits), name)
        return [
            np.bincount([*owners, len(words)], own, len(words) + 1).astype(float)
            for words, owners, own in zip(self.words, self.owners, bits, strict=True)
        ]

    def tokens_by_word(self, scored: Sequence[TokenBits], name: str) -> list[TokenBits]:
        """With each of the model's tokens under the typed word that it is part of."""
        _require_numbers((sentence.bits for sentence in scored), name)
        pairs = zip(scored, self.owners, strict=True)
        return [TokenBits(bits, np.array(owners, int)[words]) for (bits, words), owners in pairs]

    def unknown_words(self) -> list[str]:
        return [word for word, is_unknown in zip(chain(*self.words), chain(*self.unknown), strict=True) if is_unknown]


def _require_numbers(bits: Iterable[Floats], name: str) -> None:
    if any(np.isnan(sentence).any() for sentence in bits):
        raise InputError(f"{name} gives no numbers: its weights are damaged, or overflow in this --dtype")


def prepared(scorer: Scorer, sentences: Sequence[Words], how: Preparation, from_trees: bool = False) -> Prepared:
    split = [_tokens(words, how) for words in sentences]
    spelling = _spellings(scorer, {token for own in split for _, token in own}, how.tokenize or from_trees)
    unknown = scorer.unknown(list(set(spelling.values())))
    tokens, owners, marks = [], [], []
    for words, own in zip(sentences, split, strict=True):
        tokens.append([spelling[token] for _, token in own])
        owners.append([owner for owner, _ in own])
        unknown_at = {owner for owner, token in own if spelling[token] in unknown}
        marks.append([place in unknown_at for place in range(len(words))])
    return Prepared(sentences, tokens, list(owners), marks)


def note_unknown(scorer: Scorer, unknown: Sequence[str], total: int, how: Preparation, advice: str = "") -> None:
    if not unknown:
        return
    kinds = list(dict.fromkeys(unknown))
    helped = Preparation(tokenize=True, lowercase=True)
    if (how.tokenize, how.lowercase) != (True, True):
        left = set(prepared(scorer, [[word] for word in kinds], helped).unknown_words())
        if count := sum(word not in left for word in unknown):
            advice = f"; with --tokenize and --lowercase it would know {count:,} of them{advice}"
    note(f"{scorer.name} does not know {len(unknown):,} of {total:,} words: {some(map(repr, kinds))}{advice}")


def _tokens(words: Words, how: Preparation) -> list[tuple[int, str]]:
    tokens = list(enumerate(words))
    if how.tokenize or how.drop_punctuation:
        tokens = [(place, token) for place, word in tokens for token in _split(word, place == len(words) - 1)]
    if how.drop_punctuation:
        tokens = [(place, token) for place, token in tokens if not _is_punctuation(token)] or tokens
    if how.lowercase:
        tokens = [(place, token if token in _ESCAPES else token.lower()) for place, token in tokens]
    return tokens


def _split(word: str, is_last: bool) -> list[str]:
    """As in the Penn Treebank. A straight double quote becomes an opening or a closing one."""
    if _WHOLE.fullmatch(word):
        return [word]
    tokens: list[str] = []
    for part in filter(None, _MARK.split(word)):
        if part == '"':
            has_begun = any(not _is_punctuation(token) for token in tokens)
            tokens.append("”" if has_begun or (is_last and _is_punctuation(word)) else "“")
        elif _MARK.fullmatch(part):
            tokens.append(part)
        else:
            tokens += _split_edges(part, is_last)
    return tokens


def _split_edges(part: str, is_last: bool) -> list[str]:
    """Apostrophes, full stops and clitics, which count only at a word's edges."""
    before = ["‘"] if part[0] == "'" and part[1:] and not _WHOLE.fullmatch(part.rstrip(".")) else []
    part, after = part[len(before) :], list[str]()
    while len(part) > 1:
        if part[-1] in "'’" or (part[-1] == "." and (is_last or not _ABBREVIATION.fullmatch(part))):
            part, after = part[:-1], [part[-1], *after]
        elif not _WHOLE.fullmatch(part) and (match := _ENDS_IN_CLITIC.fullmatch(part)):
            part, clitic = filter(None, match.groups())
            after.insert(0, clitic)
        else:
            break
    return [*before, part, *after]


def _is_punctuation(token: str) -> bool:
    is_mark = all(
        (unicodedata.category(letter)[0] == "P" and letter not in "%&#@") or letter == "`" for letter in token
    )
    return is_mark or token in _ESCAPES


def _spellings(scorer: Scorer, tokens: set[str], with_quotes: bool) -> dict[str, str]:
    """Treebanks spell brackets and quotes in their own ways. Each gets the first spelling that the model knows."""
    if scorer.is_pretrained:
        plain = _ESCAPES | (dict.fromkeys(("``", "''"), '"') if with_quotes else {})
        return {token: plain.get(token, token.replace("\\/", "/") if with_quotes else token) for token in tokens}
    others = {token: [_BRACKETS[token], _BRACKETS[token].lower()] for token in tokens & _BRACKETS.keys()}
    for token in tokens if with_quotes else ():
        alike = [*chain(*(kind for kind in _QUOTES if token in kind)), token.replace("’", "'"), token.replace("'", "’")]
        if set(alike) != {token}:
            others[token] = alike
    unknown = scorer.unknown([*others, *chain(*others.values())])
    return {
        token: next((other for other in (token, *others.get(token, ())) if other not in unknown), token)
        for token in tokens
    }
