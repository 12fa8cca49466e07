"""How a model's training text was prepared (case, punctuation, clitics), and preparing a typed word in the same way."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import regex

CLITIC = r"n['’]t|['’](?:s|re|ve|ll|d|m)"
PENN_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_BRACKETS = PENN_ESCAPES | {bracket: escape for escape, bracket in PENN_ESCAPES.items()}
_ESCAPE = regex.compile("|".join(PENN_ESCAPES))
_QUOTES = ('"', "``", "“"), ('"', "''", "”"), ("'", "`", "‘"), ("'", "’")
_ENDS_IN_CLITIC = regex.compile(rf"(.*?\w)({CLITIC})|(can)(not)", regex.IGNORECASE)
_WHOLE = regex.compile(rf"(?i:{CLITIC}|-[LR][RCS]B-)|``|''")
_MARK = regex.compile(
    r"""(\.{2,}|--+|``|''|[][(){}"“”„«»‘`?!;¿¡…—$£€%、。，！？「」『』（）،؟।]|(?<!\d)[,:]|[,:](?!\d))"""
)
ABBREVIATION = regex.compile(
    r"(?:[^\W\d]\.){2,}|[A-HJ-Z]\.|(?i:mrs?|ms|dr|st|prof|jr|sr|mt|vs|etc|inc|co|corp|ltd)\."
)
_PUNCTUATION = regex.compile(r"(?:(?![%&#@])[\p{P}`])+|(?i:-[LR][RCS]B-)")
_WORD_WITH_MARK = regex.compile(r".*\w[,;!?]|.*\p{Ll}{4}\.")
_SENTENCE_MARKS = frozenset(".,!?、。，！？،؟।")


@dataclass(frozen=True)
class Preparation:
    """What is done to text before a model reads it. None leaves it as typed.

    `tokenize` splits off punctuation, and with `clitics` English clitics too. Where it is False the model learnt from
    raw text, so punctuation that has a cell of its own is put back on its word.
    """

    tokenize: bool | None = None
    lowercase: bool | None = None
    drop_punctuation: bool | None = None
    clitics: bool = True

    @classmethod
    def of_training_words(cls, counts: Mapping[str, int]) -> "Preparation":
        """As told from how often each word stands in the training text."""

        def share(test: Callable[[str], object]) -> float:
            return sum(count for word, count in counts.items() if test(word)) / max(
                1, sum(counts.values())
            )

        marks = {word for word in counts if is_punctuation(word)}
        apart, sentence_marks = share(marks.__contains__), share(_SENTENCE_MARKS.__contains__)
        tokenize = share(_WORD_WITH_MARK.fullmatch) <= sentence_marks + 0.002
        # A treebank without its punctuation still has a few marks of many kinds, in other roles: `and / or`.
        only_strays = len(marks) >= 3 and apart < 0.015 and sentence_marks < 0.002
        clitics_apart = share(lambda word: regex.fullmatch(CLITIC, word, regex.IGNORECASE))
        return cls(
            tokenize=tokenize,
            lowercase=not any(map(_has_capital, counts)),
            drop_punctuation=tokenize and (not marks or only_strays),
            clitics=clitics_apart >= share(_ENDS_IN_CLITIC.fullmatch),
        )

    @classmethod
    def of_vocabulary(cls, words: Collection[str], pieces: Collection[str]) -> "Preparation":
        """The same from a tokenizer's `pieces`, of which `words` end a word. What they cannot tell is None."""
        tokenize = sum(bool(_WORD_WITH_MARK.fullmatch(word)) for word in words) <= 0.005 * len(
            words
        )
        lowercase = not any(map(_has_capital, pieces))
        has_marks = any(map(is_punctuation, words))
        # Commas stood only inside words, as in 1,000.
        dropped = tokenize and (
            not has_marks or (lowercase and "," in "".join(pieces) and "," not in words)
        )
        clitics = sum(bool(_ENDS_IN_CLITIC.fullmatch(word)) for word in words) <= 0.002 * len(words)
        return cls(
            tokenize,
            lowercase,
            None if tokenize and lowercase and not dropped else dropped,
            clitics,
        )

    def overridden_by(self, flags: "Preparation") -> "Preparation":
        """With what a user asked for. To turn a step off leaves the text as typed."""
        asked = {
            name: value
            for name, value in vars(flags).items()
            if value is not None and name != "clitics"
        }
        if "tokenize" in asked:
            asked |= {"clitics": True} if flags.tokenize else {"tokenize": None}
        return replace(self, **asked)

    @property
    def description(self) -> str:
        steps = {
            "tokenized": self.tokenize,
            "lower-cased": self.lowercase,
            "no punctuation": self.drop_punctuation,
        }
        return " + ".join(step for step, is_taken in steps.items() if is_taken) or "as typed"


def is_punctuation(word: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(word))


def _has_capital(word: str) -> bool:
    """A bracket's escape is none, even inside a smiley such as `:-RRB-`."""
    bare = _ESCAPE.sub("", word)
    return bare != bare.lower()


def split_word(
    word: str, *, is_last: bool, is_quoted: bool, clitics: bool, full_stops: bool
) -> list[str]:
    """A word's parts as in the Penn Treebank, as long in all as it is. A straight quote becomes a curved one.

    `is_quoted` says that a quotation is open before the word.
    """
    if word.isalnum() and word.lower() != "cannot" or _WHOLE.fullmatch(word):  # noqa: RUF021
        return [word]
    parts: list[str] = []
    for part in filter(None, _MARK.split(word)):
        if part == '"':
            has_begun = not all(map(is_punctuation, parts))
            parts.append(
                "”" if has_begun or ((is_last or is_quoted) and is_punctuation(word)) else "“"
            )
        elif _MARK.fullmatch(part):
            parts.append(part)
        else:
            parts += _split_edges(part, is_last, clitics, full_stops)
    return parts


def _split_edges(part: str, is_last: bool, clitics: bool, full_stops: bool) -> list[str]:
    """Apostrophes, full stops and clitics, which count only at a word's edges."""
    before = ["‘"] if part[0] == "'" and part[1:] and not _WHOLE.fullmatch(part.rstrip(".")) else []
    part, after = part[len(before) :], list[str]()
    while len(part) > 1:
        ends_sentence = (
            part[-1] == "." and full_stops and (is_last or not ABBREVIATION.fullmatch(part))
        )
        if part[-1] in "'’" or ends_sentence:
            part, after = part[:-1], [part[-1], *after]
        elif clitics and not _WHOLE.fullmatch(part) and (match := _ENDS_IN_CLITIC.fullmatch(part)):
            part, clitic = filter(None, match.groups())
            after.insert(0, clitic)
        else:
            break
    return [*before, part, *after]


def spellings(word: str, *, quotes: bool) -> list[str]:
    """The word, and the other ways in which treebanks spell it if it is a bracket or, with `quotes`, has a quote."""
    if word in _BRACKETS:
        return [word, _BRACKETS[word], _BRACKETS[word].lower()]
    if not quotes or word.isalnum():
        return [word]
    alike = [other for kind in _QUOTES if word in kind for other in kind]
    return list(dict.fromkeys([*alike, word, word.replace("’", "'"), word.replace("'", "’")]))
