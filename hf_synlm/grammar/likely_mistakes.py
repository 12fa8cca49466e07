"""Warnings about likely mistakes in a grammar file, which is still read literally."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NoReturn

from hf_synlm.grammar.pcfg import Rule
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at

_NUMBER = r"(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?"
_WEIGHT = re.compile(rf"(p=|w=|[:=*(\[{{<])?{_NUMBER}(/\d+|%)?[)\]}}>]?")
_NOTHING = {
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
# As in NP[NUM=sg] or S[-INV]. A weight that is written [p=0.5] is no feature.
FEATURES = re.compile(
    r"(?<!\S)[^\s\[]+\[\s*(?![pw]=\d)(?:[+-][^\W\d]|[^\s\[\]=]+\s*=|\?\w)[^\]]*\]?"
)
# As in NP[num=?n] or VP/?x. Without a variable, such a symbol can be an ordinary name.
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
    """The likely mistakes in one file. Each kind gets one warning, with its first example and all its lines."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: dict[str, tuple[str, list[int | None]]] = {}

    def add(self, line: int | None, example: str, kind: str) -> None:
        self._found.setdefault(kind, (example, []))[1].append(line)

    def report(self) -> None:
        for kind, (example, lines) in self._found.items():
            first, *others = dict.fromkeys(lines)
            likewise = (
                f" (likewise on line{'s' * (len(others) > 1)} {some(others)})" if others else ""
            )
            note_at(self._source, first, f"{example} {kind}{likewise}")

    def without_zero_weights(self, rules: Iterable[Rule]) -> tuple[Rule, ...]:
        """The rules whose weight is not 0. Logs the others, and switches that have nothing to reorder."""
        kept = []
        for rule in rules:
            if rule.weight == 0:
                self.add(rule.line, f"a rule for {rule.left}", "has the weight 0, and was left out")
                continue
            if rule.switch and len(rule.right) == 1 and not rule.roles:
                self.add(
                    rule.line,
                    f"the switch {rule.switch}",
                    "has nothing to reorder in a rule with one child",
                )
            kept.append(rule)
        return tuple(kept)


class BareWords:
    """A check of unquoted words. In `.gr` and YAML rules a symbol without rules is a word, so a typo becomes one."""

    def __init__(
        self, nonterminals: Collection[str], rules: Iterable[tuple[str, Sequence[str]]]
    ) -> None:
        self._nonterminals = nonterminals
        self._folded = {name.casefold() for name in nonterminals}
        self._phrases = {
            left
            for left, right in rules
            if len(right) > 1 or any(item in nonterminals for item in right)
        }

    def looks_like(self, left: str, right: Sequence[str], place: int) -> str | None:
        """What the word `right[place]` was probably meant to be, or None if it looks like a word."""
        text, later = right[place], right[place + 1 :]
        if text.casefold() in _NOTHING and not later and not place:
            return "the empty string, which is not supported"
        if text.isalpha() and text.islower():
            return None
        if notation := notation_like(text, alone=len(right) == 1):
            return notation
        if (
            text in (";", "%", "--")
            and later
            and not any(item in self._nonterminals for item in later)
        ):
            return "the start of a comment"
        if text[0] in "'\"‘“" and any(item[-1] in "'\"’”" for item in [text[1:] or " ", *later]):
            return "part of a quotation, and keeps its quotation marks"
        if text.partition(":")[0].isidentifier() and text.partition(":")[2] in self._nonterminals:
            return "a child with a role, which needs a switch whose values list roles"
        if text.strip(_PUNCTUATION) in self._nonterminals:
            return "a nonterminal with punctuation on it"
        if left in self._phrases and text[0].isupper() and text != "I":
            beside_nonterminal = any(item in self._nonterminals for item in right)
            if (
                beside_nonterminal
                or text.isupper()
                or "_" in text
                or text.casefold() in self._folded
            ):
                return "a nonterminal that is misspelt or has no rules"
        return None


def notation_like(text: str, *, alone: bool) -> str | None:
    """The piece of grammar notation that a word resembles, if any. `alone` says that it is a whole right side."""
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
    return "the start of a comment" if not alone and text.startswith(("#", "//", "/*")) else None
