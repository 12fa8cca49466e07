"""How a model's training text was prepared, and how to prepare a typed word in the same way.

To prepare a text is to split off its punctuation and clitics, to put it in lower case, or to drop
its punctuation. A model gives misleading surprisals for text that was prepared in another way.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import regex

CLITIC = r"n['’]t|['’](?:s|re|ve|ll|d|m)"
PENN_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
# Each bracket with its escape, and each escape with its bracket.
_BRACKETS = PENN_ESCAPES | {bracket: escape for escape, bracket in PENN_ESCAPES.items()}
_ESCAPE = regex.compile("|".join(PENN_ESCAPES))
# The spellings of each kind of quotation mark: double opening and closing, then single ones.
_QUOTES = ('"', "``", "“"), ('"', "''", "”"), ("'", "`", "‘"), ("'", "’")
_ENDS_IN_CLITIC = regex.compile(rf"(.*?\w)({CLITIC})|(can)(not)", regex.IGNORECASE)
_CLITIC_ALONE = regex.compile(CLITIC, regex.IGNORECASE)
# A token that is never split further.
_WHOLE = regex.compile(rf"(?i:{CLITIC}|-[LR][RCS]B-)|``|''")
# Punctuation that is split off wherever it stands. A comma or a colon between digits is not.
_MARK = regex.compile(
    r"""(\.{2,}|--+|``|''|[][(){}"“”„«»‘`?!;¿¡…—$£€%、。，！？「」『』（）،؟।]|(?<!\d)[,:]|[,:](?!\d))"""
)
ABBREVIATION = regex.compile(
    r"(?:[^\W\d]\.){2,}|[A-HJ-Z]\.|(?i:mrs?|ms|dr|st|prof|jr|sr|mt|vs|etc|inc|co|corp|ltd)\."
)
# Unicode's punctuation but not signs that are read aloud, and the treebank's quotes and escapes.
_PUNCTUATION = regex.compile(r"(?:(?![%&#@])[\p{P}`])+|(?i:-[LR][RCS]B-)")
# A full stop counts only after four small letters, since abbreviations end in one too.
_WORD_WITH_MARK = regex.compile(r".*\w(?!\.)\p{Terminal_Punctuation}|.*\p{Ll}{4}\.")
_SENTENCE_MARK = regex.compile(r"\p{Terminal_Punctuation}")
# Running text has a comma or a full stop every ten words or so. With fewer than this share, the
# marks may be strays in a text whose punctuation was dropped, and the user has to say.
_MARKS_IN_PUNCTUATED_TEXT = 0.02
# If more than these shares of a vocabulary have a mark or a clitic on them, it was not split off.
_STRAY_WORDS_WITH_MARK = 0.005
_STRAY_WORDS_WITH_CLITIC = 0.002


@dataclass(frozen=True)
class Preparation:
    """What is done to a text before a model reads it. A step is None if it is not known.

    Attributes:
        tokenize: True splits punctuation off. False is for a model that learnt from raw text, and
            joins a mark that stands alone in a table's cell to its word. None does neither, so
            the words stay as they were typed.
        lowercase: Whether capitals become small letters.
        drop_punctuation: Whether punctuation is left out.
        clitics: Whether tokenizing splits off English clitics too.
    """

    tokenize: bool | None = None
    lowercase: bool | None = None
    drop_punctuation: bool | None = None
    clitics: bool = True

    def completed_by(self, counts: Mapping[str, int]) -> "Preparation":
        """Fill in the steps that are None, and `clitics`, from what the training text shows.

        Where the text spells something in two ways, the model knows the commoner one best.

        Args:
            counts: How often each word stands in the training text.

        Returns:
            The preparation. Its `drop_punctuation` stays None if the text does not show that.
        """

        def count_of(test: Callable[[str], object]) -> int:
            return sum(count for word, count in counts.items() if test(word))

        marks_apart = count_of(_SENTENCE_MARK.fullmatch)
        marks_on_words = count_of(_WORD_WITH_MARK.fullmatch)
        drops = self.drop_punctuation
        if drops is None and not has_punctuation(counts):
            drops = True
        if drops is None:
            share_of_marks = (marks_apart + marks_on_words) / sum(counts.values())
            drops = False if share_of_marks >= _MARKS_IN_PUNCTUATED_TEXT else None
        tokenize = self.tokenize
        if tokenize is None:
            # Punctuation that may have to be dropped must first be split off.
            tokenize = drops is not False or marks_apart >= marks_on_words
        lowercase = self.lowercase
        if lowercase is None:
            lowercase = not any(map(_has_capital, counts))
        clitics = count_of(_CLITIC_ALONE.fullmatch) >= count_of(_ENDS_IN_CLITIC.fullmatch)
        return Preparation(tokenize, lowercase, drops, clitics)

    @classmethod
    def of_vocabulary(cls, words: Collection[str], pieces: Collection[str]) -> "Preparation":
        """Judge the preparation of a model that records none, such as one made from an ARPA file.

        Args:
            words: Those of its tokenizer's pieces that end a word.
            pieces: All the pieces.

        Returns:
            The preparation. Its `drop_punctuation` is None if the pieces do not show that.
        """
        with_mark = sum(bool(_WORD_WITH_MARK.fullmatch(word)) for word in words)
        with_clitic = sum(bool(_ENDS_IN_CLITIC.fullmatch(word)) for word in words)
        tokenize = with_mark <= _STRAY_WORDS_WITH_MARK * len(words)
        clitics = with_clitic <= _STRAY_WORDS_WITH_CLITIC * len(words)
        lowercase = not any(map(_has_capital, pieces))
        drops: bool | None = False
        if tokenize and not any(map(is_punctuation, words)):
            drops = True
        elif tokenize and lowercase:
            # The marks may be strays that were left when the rest were dropped. They are taken
            # for that if the comma occurs within words, as in 1,000, but is no word itself.
            has_commas_only_in_words = "," in "".join(pieces) and "," not in words
            drops = True if has_commas_only_in_words else None
        return cls(tokenize, lowercase, drops, clitics)

    def overridden_by(self, flags: "Preparation") -> "Preparation":
        """Return this with what a user's `flags` ask for. A flag that is None changes nothing."""
        result = self
        if flags.drop_punctuation and self.tokenize is False:
            result = replace(result, tokenize=True)  # marks must be split off to be dropped
        if flags.tokenize:
            result = replace(result, tokenize=True, clitics=True)
        elif flags.tokenize is False:
            result = replace(result, tokenize=None)  # --no-tokenize means "as typed"
        if flags.lowercase is not None:
            result = replace(result, lowercase=flags.lowercase)
        if flags.drop_punctuation is not None:
            result = replace(result, drop_punctuation=flags.drop_punctuation)
        return result

    @property
    def description(self) -> str:
        """The steps that are taken, in a few words for a message or a table."""
        steps = {
            "tokenized": self.tokenize,
            "lower-cased": self.lowercase,
            "no punctuation": self.drop_punctuation,
        }
        return " + ".join(step for step, is_taken in steps.items() if is_taken) or "as typed"


def is_punctuation(word: str) -> bool:
    """Return whether a `word` is all punctuation. Signs that are read aloud, such as %, are not."""
    return bool(_PUNCTUATION.fullmatch(word))


def has_punctuation(words: Iterable[str]) -> bool:
    """Return whether any of `words` is a punctuation mark, or has a comma or the like on it."""
    return any(is_punctuation(word) or _WORD_WITH_MARK.fullmatch(word) for word in words)


def _has_capital(word: str) -> bool:
    """Return whether a word has a capital. An escape, as in the smiley `:-RRB-`, has none."""
    bare = _ESCAPE.sub("", word)
    return bare != bare.lower()


def split_word(
    word: str, *, is_last: bool, is_quoted: bool, clitics: bool, full_stops: bool
) -> list[str]:
    """Split a word into tokens, as the Penn Treebank does.

    Args:
        word: The word, with any punctuation that touches it.
        is_last: Whether it is the last word of its text, where even an abbreviation gives up its
            full stop.
        is_quoted: Whether a quotation is open before it.
        clitics: Whether to split off English clitics, such as `n't`.
        full_stops: Whether to split off a full stop at its end.

    Returns:
        The tokens, which together have as many characters as the word. A straight double quote
        becomes a curved one, which shows whether it opens or closes. So does a single one that
        opens.
    """
    if (word.isalnum() and word.lower() != "cannot") or _WHOLE.fullmatch(word):
        return [word]
    tokens: list[str] = []
    pieces = list(filter(None, _MARK.split(word)))
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        if piece == '"':
            if is_punctuation(word):  # the quote touches no word
                closes = is_last or is_quoted
            elif all(map(is_punctuation, tokens)):  # it stands before the word
                closes = False
            else:
                # Between a mark and a letter, as in said,"Hi, it closes only what is open.
                is_before_word = is_punctuation(tokens[-1]) and following[:1].isalnum()
                quotes_so_far = is_quoted + tokens.count("“") + tokens.count("”")
                closes = not is_before_word or quotes_so_far % 2 == 1
            tokens.append("”" if closes else "“")
        elif _MARK.fullmatch(piece):
            tokens.append(piece)
        else:
            tokens += _split_edges(piece, is_last, clitics, full_stops)
    return tokens


def _split_edges(part: str, is_last: bool, clitics: bool, full_stops: bool) -> list[str]:
    """Split off apostrophes, full stops and clitics, which count only at the edges of a word."""
    before = []
    # An apostrophe at the start opens a quotation, unless it belongs to a clitic such as 's.
    if part[0] == "'" and len(part) > 1 and not _WHOLE.fullmatch(part.rstrip(".")):
        before = ["‘"]
        part = part[1:]
    after: list[str] = []
    while len(part) > 1:
        has_full_stop = full_stops and part[-1] == "."
        if part[-1] in "'’" or (has_full_stop and (is_last or not ABBREVIATION.fullmatch(part))):
            after.insert(0, part[-1])
            part = part[:-1]
            continue
        if not clitics or _WHOLE.fullmatch(part):
            break
        with_clitic = _ENDS_IN_CLITIC.fullmatch(part)
        if not with_clitic:
            break
        # The pattern has two alternatives, and only the two groups of one of them are filled.
        part, clitic = filter(None, with_clitic.groups())
        after.insert(0, clitic)
    return [*before, part, *after]


def spellings(word: str, *, quotes: bool) -> list[str]:
    """Return a `word` together with the other ways in which treebanks spell it.

    A bracket has its Penn Treebank escape. If `quotes` is set, a quotation mark or an apostrophe
    has its straight and curved forms too.
    """
    if word in _BRACKETS:
        return [word, _BRACKETS[word], _BRACKETS[word].lower()]
    if not quotes or word.isalnum():
        return [word]
    alike = [other for kind in _QUOTES if word in kind for other in kind]
    return list(dict.fromkeys([*alike, word, word.replace("’", "'"), word.replace("'", "’")]))
