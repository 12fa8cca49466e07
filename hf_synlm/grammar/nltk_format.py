"""NLTK's grammar format, as NLTK reads or prints it: `S -> NP VP [0.7] | 'word' [0.3]`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from hf_synlm.grammar.likely_mistakes import FEATURE_VARIABLE, FEATURES, MistakeLog, refuse_features
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.io.errors import error_at

# NLTK lets the probabilities of a left side differ from 1 by this much.
_NLTK_TOLERANCE = 0.01
_NLTK_NONTERMINAL = re.compile(r"[\w/][\w/^<>-]*")
# The start symbol is declared as in a file, or as in the first line of a grammar that NLTK printed.
_START = re.compile(
    r"%\s*start\s*(\S*)(?:\s+#.*)?|Grammar with \d+ productions \(start state = (\S+)\)"
)
_ARROW = r"(?:-?->|→)"
# A left side may itself hold an arrow, as in `S|<NP->`. So an arrow after a space is tried first.
_SPACED_RULE = re.compile(rf"(\S+)\s+{_ARROW}(.*)", re.DOTALL)
_UNSPACED_RULE = re.compile(rf"(\S+?){_ARROW}(.*)", re.DOTALL)
# The Penn Treebank has a tag `#`, whose rule must not be taken for a comment.
_POUND_TAG = re.compile(r"#\s+->\s+'#'")
_PROBABILITY = r"\[\s*(?P<probability>(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\]"
_TOKEN = re.compile(
    rf"""{_PROBABILITY}|(?P<words>"[^"]*"|'[^']*')|(?P<bar>\|)|(?P<label>[^\s'"|\[\]#]+)"""
)
_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")
# A possible label runs up to a space, or to the bracket of a probability.
_POSSIBLE_LABEL = re.compile(r"[^\s\[]+")
# The weight of a rule that has no probability, until `_weighted` settles it.
_UNWEIGHTED = -1.0


def parse_nltk(text: str, source: str) -> Grammar:
    """Read a grammar in NLTK's format, and warn of likely mistakes in it.

    Args:
        text: The contents of the file.
        source: The file's name, for messages.

    Returns:
        The grammar. Unless the text declares a start symbol, that is the first rule's left side.
    """
    mistakes = MistakeLog(source)
    start = None
    written: list[tuple[int, str, str]] = []  # the line number, the left side and the rest
    for number, line in _lines(text):
        _require_no_features(line, source, number)
        declared = _START.fullmatch(line)
        if declared:
            if start:
                mistakes.add(number, f"the start symbol {start}", "is replaced by a second one")
            start = declared[1] or declared[2]
        elif line.startswith("|") and written:  # more alternatives of the rule above
            _, previous_left, _ = written[-1]
            written.append((number, previous_left, line[1:]))
        else:
            written.append((number, *_sides(line, source, number)))
    labels = {left for _, left, _ in written}
    rules: list[Rule] = []
    for number, left, rest in written:
        rules += _alternatives(number, left, rest, labels, source, mistakes)
    start = start or (rules[0].left if rules else "")
    kept = mistakes.without_zero_weights(_weighted(rules, source, mistakes))
    grammar = Grammar(start, kept, source=source)
    mistakes.report()
    return grammar


def _sides(line: str, source: str, number: int) -> tuple[str, str]:
    """Return what stands before the arrow of a rule, and what stands after it."""
    parts = _SPACED_RULE.fullmatch(line) or _UNSPACED_RULE.fullmatch(line)
    if not parts:
        cause = "not a rule like S -> NP 'word' [0.5]; start comments with #"
        raise error_at(source, number, cause)
    left, rest = parts.groups()
    return left, rest


def _require_no_features(line: str, source: str, number: int) -> None:
    """Refuse a line of one of NLTK's feature grammars, which has a symbol like `NP[NUM=sg]`."""
    symbols = _QUOTED_OR_COMMENT.sub(" ", line)
    found = FEATURES.search(symbols) or FEATURE_VARIABLE.search(symbols)
    if found:
        refuse_features(source, number, found[0])


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line but the comments, with its number. A final backslash joins two lines.

    The line break between them is kept, so that a comment in the first does not hide the second.
    """
    continued = ""
    # The added empty line ends a last line that has a backslash.
    for number, raw_line in enumerate([*text.split("\n"), ""], 1):
        line = (continued + raw_line.strip()).strip()
        continued = ""
        if line.startswith("#") and not _POUND_TAG.match(line):
            continue
        if line.endswith("\\"):
            continued = line[:-1] + "\n"
        elif line:
            yield number, line


def _alternatives(
    number: int, left: str, text: str, labels: Collection[str], source: str, mistakes: MistakeLog
) -> Iterator[Rule]:
    """Yield a rule for each alternative in `text`, which follows the arrow on line `number`.

    A treebank's labels can hold any character, as in `''`, `#` and `S|<NP-VP>`. So the `labels`,
    which are the symbols that have rules, are tried before any notation.
    """
    right: list[str | Word] = []
    weight = _UNWEIGHTED
    text = text.lstrip()
    while text:
        label = _POSSIBLE_LABEL.match(text)
        if label and label[0] in labels:
            right.append(label[0])
            text = text[label.end() :].lstrip()
            continue
        if text.startswith("#"):
            text = text.partition("\n")[2].lstrip()  # a comment ends with its line
            continue
        token = _TOKEN.match(text)
        if not token or re.fullmatch(_ARROW, token[0]):
            cause = f"not a rule like S -> NP 'word' [0.5] (at {text[:40]!r})"
            raise error_at(source, number, cause)
        if token["bar"]:
            yield Rule(left, tuple(right), weight, line=number)
            right, weight = [], _UNWEIGHTED
        elif token["probability"]:
            if weight != _UNWEIGHTED:
                warning = "has two probabilities, and the last was used; is a | missing?"
                mistakes.add(number, f"a rule for {left}", warning)
            weight = float(token["probability"].replace(",", "."))
        elif token["words"]:
            words = token[0][1:-1].split()
            if len(words) > 1:
                warning = "was split at its spaces, since no word can hold one"
                mistakes.add(number, token[0], warning)
            right += map(Word, words or [""])  # the grammar will refuse the empty word
        elif token[0][0] in "‘“" or re.fullmatch(r"\(?\d*[.,]\d+\)?", token[0]):
            # This is a word in curly quotes, or a probability written as 0.5 or (0.5).
            cause = (
                f"no rule rewrites {token[0]}; put words in straight quotes and probabilities in "
                "square brackets, as in S -> NP 'word' [0.5]"
            )
            raise error_at(source, number, cause)
        else:
            right.append(token[0])
        text = text[token.end() :].lstrip()
    yield Rule(left, tuple(right), weight, line=number)


def _weighted(rules: list[Rule], source: str, mistakes: MistakeLog) -> Iterator[Rule]:
    """Yield the rules, and check that a left side's probabilities sum to 1 or are all absent."""
    totals: dict[str, float] = defaultdict(float)
    for rule in rules:
        if rule.weight != _UNWEIGHTED:
            totals[rule.left] += rule.weight
    for rule in rules:
        if rule.left not in totals:
            warning = "has no probabilities, so its rules are equally likely"
            mistakes.add(rule.line, rule.left, warning)
            yield replace(rule, weight=1.0)
        elif rule.weight == _UNWEIGHTED:
            cause = f"some rules for {rule.left} have a probability, so each needs one, as in [0.5]"
            raise error_at(source, rule.line, cause)
        elif abs(totals[rule.left] - 1) > _NLTK_TOLERANCE:
            cause = f"the probabilities of {rule.left} sum to {totals[rule.left]:g}, not 1"
            raise error_at(source, rule.line, cause)
        else:
            yield rule


def format_nltk(grammar: Grammar) -> str:
    """Return the text, in NLTK's format, of a `grammar` that has no switches."""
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
        decimal = np.format_float_positional(probability, trim="0")  # NLTK reads no exponents
        lines.append(f"{rule.left} -> {right} [{decimal}]")
    return "\n".join(lines) + "\n"
