"""NLTK's grammar text, as NLTK reads it or prints it: `S -> NP VP [0.7] | 'word' [0.3]`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from hf_synlm.grammar.likely_mistakes import FEATURE_VARIABLE, FEATURES, MistakeLog, refuse_features
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.io.errors import error_at

_NLTK_TOLERANCE = 0.01
_NLTK_NONTERMINAL = re.compile(r"[\w/][\w/^<>-]*")
_START = re.compile(
    r"%\s*start\s*(\S*)(?:\s+#.*)?|Grammar with \d+ productions \(start state = (\S+)\)"
)
_ARROW = r"(?:-?->|→)"
_RULE = re.compile(rf"(\S+)\s+{_ARROW}(.*)|(\S+?){_ARROW}(.*)")
_POUND_TAG = re.compile(r"#\s+->\s+'#'.*")
_PROBABILITY = r"\[\s*(?P<probability>(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\]"
_TOKEN = re.compile(
    rf"""{_PROBABILITY}|(?P<words>"[^"]*"|'[^']*')|(?P<bar>\|)|(?P<label>[^\s'"|\[\]#]+)"""
)
_WORDS_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")
_UNSPACED = re.compile(r"[^\s\[]+")
_UNWEIGHTED = -1.0


def parse_nltk(text: str, source: str) -> Grammar:
    mistakes, start = MistakeLog(source), None
    written: list[tuple[int, str, str]] = []
    for number, line in _lines(text):
        _require_no_features(line, source, number)
        if declared := _START.fullmatch(line):
            if start:
                mistakes.add(number, f"the start symbol {start}", "is replaced by a second one")
            start = declared[1] or declared[2]
        elif line.startswith("|") and written:
            written.append((number, written[-1][1], line[1:]))
        elif parts := _RULE.fullmatch(line):
            written.append((number, parts[1] or parts[3], parts[2] or parts[4] or ""))
        else:
            raise error_at(
                source, number, "not a rule like S -> NP 'word' [0.5]; start comments with #"
            )
    labels = {left for _, left, _ in written}
    rules = [rule for line in written for rule in _alternatives(*line, labels, source, mistakes)]
    start = start or (rules[0].left if rules else "")
    grammar = Grammar(
        start, mistakes.without_zero_weights(_weighted(rules, source, mistakes)), source=source
    )
    mistakes.report()
    return grammar


def _require_no_features(line: str, source: str, number: int) -> None:
    symbols = _WORDS_OR_COMMENT.sub(" ", line)
    found = FEATURES.search(symbols) or FEATURE_VARIABLE.search(symbols)
    if found:
        refuse_features(source, number, found[0])


def _lines(text: str) -> Iterator[tuple[int, str]]:
    continued = ""
    for number, raw_line in enumerate([*text.split("\n"), ""], 1):
        line, continued = (continued + raw_line.strip()).strip(), ""
        if line.startswith("#") and not _POUND_TAG.fullmatch(line):
            continue
        if line.endswith("\\"):
            continued = line[:-1] + " "
        elif line:
            yield number, line


def _alternatives(
    line: int, left: str, text: str, labels: Collection[str], source: str, mistakes: MistakeLog
) -> Iterator[Rule]:
    """A treebank's labels hold any character, as in `''`, `#` and `S|<NP-VP>`, so those with rules are tried first."""
    right: list[str | Word] = []
    weight = _UNWEIGHTED
    while text := text.lstrip():
        if (token := _UNSPACED.match(text)) and token[0] in labels:
            right.append(token[0])
        elif text.startswith("#"):
            break
        elif not (token := _TOKEN.match(text)) or re.fullmatch(_ARROW, token[0]):
            raise error_at(source, line, f"not a rule like S -> NP 'word' [0.5] (at {text[:40]!r})")
        elif token["bar"]:
            yield Rule(left, tuple(right), weight, line=line)
            right, weight = [], _UNWEIGHTED
        elif token["probability"]:
            if weight != _UNWEIGHTED:
                mistakes.add(
                    line,
                    f"a rule for {left}",
                    "has two probabilities, and took the last; is a | missing?",
                )
            weight = float(token["probability"].replace(",", "."))
        elif token["words"]:
            words = token[0][1:-1].split()
            if len(words) > 1:
                mistakes.add(line, token[0], "was split at its spaces, since no word can hold one")
            right += map(Word, words or [""])
        elif token[0][0] in "‘“" or re.fullmatch(r"\(?\d*[.,]\d+\)?", token[0]):
            cause = "put words in straight quotes and probabilities in square brackets, as in S -> NP 'word' [0.5]"
            raise error_at(source, line, f"no rule rewrites {token[0]}; {cause}")
        else:
            right.append(token[0])
        text = text[token.end() :]
    yield Rule(left, tuple(right), weight, line=line)


def _weighted(rules: list[Rule], source: str, mistakes: MistakeLog) -> Iterator[Rule]:
    totals: dict[str, float] = defaultdict(float)
    for rule in rules:
        if rule.weight != _UNWEIGHTED:
            totals[rule.left] += rule.weight
    for rule in rules:
        if rule.left not in totals:
            mistakes.add(
                rule.line, rule.left, "has no probabilities, so its rules are equally likely"
            )
            yield replace(rule, weight=1.0)
        elif rule.weight == _UNWEIGHTED:
            cause = f"some rules for {rule.left} have a probability, so each needs one, as in [0.5]"
            raise error_at(source, rule.line, cause)
        elif abs(totals[rule.left] - 1) > _NLTK_TOLERANCE:
            raise error_at(
                source,
                rule.line,
                f"the probabilities of {rule.left} sum to {totals[rule.left]:g}, not 1",
            )
        else:
            yield rule


def format_nltk(grammar: Grammar) -> str:
    """The text of a grammar with no switches."""
    for name in grammar.nonterminals:
        if not _NLTK_NONTERMINAL.fullmatch(name):
            raise grammar.error(f"NLTK's format cannot express the nonterminal {name!r}")

    def written(symbol: str | Word) -> str:
        if isinstance(symbol, str):
            return symbol
        if "'" in symbol.text and '"' in symbol.text:
            raise grammar.error(f"NLTK's format cannot express the word {symbol.text}")
        return f'"{symbol.text}"' if "'" in symbol.text else f"'{symbol.text}'"

    lines = [f"%start {grammar.start}"]
    for rule, probability in zip(grammar.rules, grammar.arrays.probability, strict=True):
        right = " ".join(written(symbol) for symbol in rule.right)
        lines.append(
            f"{rule.left} -> {right} [{np.format_float_positional(probability, trim='0')}]"
        )
    return "\n".join(lines) + "\n"
