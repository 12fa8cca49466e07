"""Warnings about likely mistakes in a grammar file, which the readers of all formats share.

The file is still read as it is written. Only a grammar with features is refused.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NoReturn

from hf_synlm.grammar.pcfg import Rule
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at

_NUMBER = r"(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?"
# A weight as people might write it, such as 0.5, 1/3, 50%, p=0.5 or (0.5).
_WEIGHT = re.compile(rf"(p=|w=|[:=*(\[{{<])?{_NUMBER}(/\d+|%)?[)\]}}>]?")
_EMPTY_STRING_NAMES = {
    "ε",
    "ϵ",
    "λ",
    "∅",
    "eps",
    "epsilon",
    "<eps>",
    "<epsilon>",
    "<empty>",
    "*empty*",
    "''",
    '""',
}
_PUNCTUATION = "()[]{}<>,.;:?*+"
_OPENING_QUOTES = "'\"‘“"
_CLOSING_QUOTES = "'\"’”"
# A symbol with features, as in NP[NUM=sg] or S[-INV]. A weight written [p=0.5] does not match.
FEATURES = re.compile(
    r"(?<!\S)[^\s\[]+\[\s*(?![pw]=\d)(?:[+-][^\W\d]|[^\s\[\]=]+\s*=|\?\w)[^\]]*\]?"
)
# A symbol with a feature variable, as in NP[num=?n] or VP/?x. Without the variable, such a symbol
# could be an ordinary name.
FEATURE_VARIABLE = re.compile(r"(?<!\S)[^\s\[]+ ?\[(?:[^\]]*[=,\s])?\?\w[^\]]*\]?|\b\w+/\?\w+")


def refuse_features(source: str, line: int, symbol: str) -> NoReturn:
    """Refuse a `symbol` of a feature grammar, such as NLTK's .fcfg, on that `line` of `source`."""
    raise error_at(
        source,
        line,
        f"{symbol[:40]} has features, which are not supported. Use `variables` in a YAML grammar: "
        "with `variables: {n: [sg, pl]}`, `S -> NP_{n} VP_{n}` gives one rule for each value",
    )


class MistakeLog:
    """The likely mistakes in one file, whose name in messages is `source`.

    Each kind of mistake gets one warning, which shows its first example and lists its other lines.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        # For each kind of mistake, this has its first example and all its lines.
        self._found: dict[str, tuple[str, list[int | None]]] = {}

    def add(self, line: int | None, example: str, kind: str) -> None:
        """Record a mistake on a `line`, which is None if it is not known.

        Its warning will be `example` followed by `kind`, as in "a rule for S" "has the weight 0".
        """
        _, lines = self._found.setdefault(kind, (example, []))
        lines.append(line)

    def report(self) -> None:
        """Give the user one warning for each kind of mistake that was recorded."""
        for kind, (example, lines) in self._found.items():
            first, *others = dict.fromkeys(lines)
            warning = f"{example} {kind}"
            if others:
                noun = "lines" if len(others) > 1 else "line"
                warning += f" (likewise on {noun} {some(others)})"
            note_at(self._source, first, warning)

    def without_zero_weights(self, rules: Iterable[Rule]) -> tuple[Rule, ...]:
        """Return the `rules` whose weight is not 0, and record the others as mistakes.

        A switch on a rule with only one child is recorded as a mistake too, but that rule is kept.
        It is no mistake if the child has a role, such as S or V, by which the switch orders it.
        """
        kept = []
        for rule in rules:
            if rule.weight == 0:
                self.add(rule.line, f"a rule for {rule.left}", "has the weight 0, and was left out")
                continue
            if rule.switch and len(rule.right) == 1 and not rule.roles:
                warning = "has nothing to reorder in a rule with one child"
                self.add(rule.line, f"the switch {rule.switch}", warning)
            kept.append(rule)
        return tuple(kept)


class BareWords:
    """A check of the unquoted words in rules.

    In `.gr` and YAML files a symbol without rules is a word, so a misspelt nonterminal would
    silently become one.

    Args:
        nonterminals: The symbols that have rules.
        rules: The left side and the right side of each rule, as written.
    """

    def __init__(
        self, nonterminals: Collection[str], rules: Iterable[tuple[str, Sequence[str]]]
    ) -> None:
        self._nonterminals = nonterminals
        self._folded = {name.casefold() for name in nonterminals}
        # These symbols do more than list words, so in their rules a capital suggests a nonterminal.
        self._phrases = {
            left
            for left, right in rules
            if len(right) > 1 or any(item in nonterminals for item in right)
        }

    def looks_like(self, left: str, right: Sequence[str], place: int) -> str | None:
        """Guess what the word at `place` in `right`, in a rule for `left`, was meant to be.

        Returns:
            A phrase that completes "it looks like", or None if it does look like a word.
        """
        text, later = right[place], right[place + 1 :]
        if text.casefold() in _EMPTY_STRING_NAMES and len(right) == 1:
            return "the empty string, which is not supported"
        if text.isalpha() and text.islower():  # a plain word
            return None
        notation = notation_like(text, alone=len(right) == 1)
        if notation:
            return notation
        if text in (";", "%", "--") and later and not self._has_nonterminal(later):
            return "the start of a comment"
        if _opens_quotation(text, later):
            return "part of a quotation, and keeps its quotation marks"
        role, _, child = text.partition(":")
        if role.isidentifier() and child in self._nonterminals:
            return "a child with a role, which needs a switch whose values list roles"
        if text.strip(_PUNCTUATION) in self._nonterminals:
            return "a nonterminal with punctuation on it"
        if left in self._phrases and text[0].isupper() and text != "I":  # the English pronoun
            spelt_like_one = text.isupper() or "_" in text or text.casefold() in self._folded
            if spelt_like_one or self._has_nonterminal(right):
                return "a nonterminal that is misspelt or has no rules"
        return None

    def _has_nonterminal(self, symbols: Sequence[str]) -> bool:
        return any(symbol in self._nonterminals for symbol in symbols)


def _opens_quotation(text: str, later: Sequence[str]) -> bool:
    """Return whether the text opens a quotation that it, or one of the later items, closes."""
    if text[0] not in _OPENING_QUOTES:
        return False
    closes_itself = len(text) > 1 and text[-1] in _CLOSING_QUOTES
    return closes_itself or any(item[-1] in _CLOSING_QUOTES for item in later)


def notation_like(text: str, *, alone: bool) -> str | None:
    """Name the piece of grammar notation that a word resembles.

    Args:
        text: The word.
        alone: Whether it is the whole right side of its rule, where a number or a single sign is
            most likely a real word.

    Returns:
        A phrase such as "a weight", or None if the word resembles no notation.
    """
    if re.search(rf"\[{_NUMBER}\]", text) or (not alone and _WEIGHT.fullmatch(text)):
        return "a weight or a switch number" if text.isdigit() else "a weight"
    if FEATURES.match(text):
        return "a symbol with features, which are not supported (see `variables` in YAML grammars)"
    if re.search(r"@\w", text):
        return "a switch"
    if alone and len(text) == 1:
        return None
    if "|" in text:
        return "a choice, which needs one rule for each alternative"
    if text in ("->", "→", "-->", "=>", "::="):
        return "the arrow of a rule"
    if not alone and text.startswith(("#", "//", "/*")):
        return "the start of a comment"
    return None
