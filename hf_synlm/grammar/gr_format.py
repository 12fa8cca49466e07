"""The `.gr` grammar format.

Each line has a weight, a left side, a right side and an optional switch number, separated by tabs.
So `1  S  NP VP  1` rewrites S as NP VP, in an order that switch 1 decides. A symbol is a
nonterminal if it is the left side of some rule, and otherwise a word.
"""

import re
from typing import NamedTuple

from hf_synlm.grammar.likely_mistakes import BareWords, MistakeLog, notation_like
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.grammar.switches import PAPER_SWITCHES, Switch
from hf_synlm.io.errors import error_at

_ARROWS = ("->", "→")
_SWITCH_NUMBER = re.compile(r"[0-9]{1,9}")
_START = re.compile(r"%\s*start\s+(.*)")
# The part of a line before its comment. A # inside a quoted word does not start one.
_BEFORE_COMMENT = re.compile(r"""(?:(?<!\S)(?:'[^\s']+'|"[^\s"]+")(?!\S)|[^#])*""")


class _RuleText(NamedTuple):
    """A rule whose right side has not yet been sorted into words and nonterminals."""

    left: str
    right: list[str]
    weight: float
    switch_number: int | None
    line: int


def parse_gr(text: str, source: str) -> Grammar:
    """Read a grammar in the `.gr` format, and warn of likely mistakes in it.

    Args:
        text: The contents of the file.
        source: The file's name, for messages.

    Returns:
        The grammar. Switches 1 to 7 are those of Kuribayashi et al. (2024), and others are named
        by their number.
    """
    mistakes = MistakeLog(source)
    start, lines = _contents(text, mistakes)
    split_lines = (content.split() for content in lines.values())
    nonterminals = {fields[1] for fields in split_lines if len(fields) > 1}  # the left sides
    written = [
        _split_rule(content, nonterminals, source, line, mistakes)
        for line, content in lines.items()
    ]
    numbers = sorted({rule.switch_number for rule in written if rule.switch_number is not None})
    switches = {number: _numbered_switch(number) for number in numbers}
    bare_words = BareWords(nonterminals, ((rule.left, rule.right) for rule in written))

    def symbol(rule: _RuleText, place: int) -> str | Word:
        text = rule.right[place]
        if text in nonterminals:
            return text
        if _is_quoted(text):
            return Word(text[1:-1])
        # A misspelt nonterminal or a stray weight would silently become a word.
        like = bare_words.looks_like(rule.left, rule.right, place)  # a phrase, such as "a weight"
        if like:
            mistakes.add(rule.line, text, _doubtful_word_warning(text, like))
        return Word(text)

    def finished(rule: _RuleText) -> Rule:
        right = tuple(symbol(rule, place) for place in range(len(rule.right)))
        switch = None if rule.switch_number is None else switches[rule.switch_number].name
        return Rule(rule.left, right, rule.weight, switch, rule.line)

    rules = mistakes.without_zero_weights(map(finished, written))  # it warns of those it drops
    grammar = Grammar(start or "ROOT", rules, tuple(switches.values()), source)
    mistakes.report()
    return grammar


def _contents(text: str, mistakes: MistakeLog) -> tuple[str | None, dict[int, str]]:
    """Return the declared start symbol, and the text of each rule by its line number."""
    start = None
    lines = {}
    for number, line in enumerate(text.split("\n"), 1):
        content = _without_comment(line, number, mistakes).strip()
        declared = _START.fullmatch(content)
        if declared:
            if start:
                mistakes.add(number, f"the start symbol {start}", "is replaced by a second one")
            start = declared[1]
        elif content:
            lines[number] = content
    return start, lines


def _without_comment(line: str, number: int, mistakes: MistakeLog) -> str:
    """Return the line up to its comment, and warn if the comment begins inside a word."""
    kept = _BEFORE_COMMENT.match(line) if "#" in line else None
    if not kept:
        return line
    content, comment = line[: kept.end()], line[kept.end() :]
    if comment and content and not content[-1].isspace():
        word = content.split()[-1] + comment.split()[0]
        warning = "was cut at its #, which starts a comment; if it is a word, put it in quotes"
        mistakes.add(number, word, warning)
    return content


def _split_rule(
    content: str, nonterminals: set[str], source: str, line: int, mistakes: MistakeLog
) -> _RuleText:
    """Take one line apart, whether tabs or spaces separate its fields."""
    written_weight, *symbols = content.split()
    weight = _weight(written_weight, source, line)
    if not symbols:
        raise error_at(source, line, "expected a weight, a left side and a right side")
    left, *right = symbols
    if right and right[0] in _ARROWS:
        cause = "a .gr rule has no arrow; write the weight, the left side, the right side"
        raise error_at(source, line, cause)

    switch_number = None
    # On a line with tabs, these are the weight, the left side, the right side and the switch.
    fields = [field.strip() for field in content.split("\t") if field.strip()]
    if _ends_in_switch(fields, right, nonterminals, source, line):
        switch_number = int(right.pop())
    elif len(fields) > 3 and " " in fields[2]:
        # Spaces separate this rule's children, so a further field is hardly one more child.
        warning = "stands where a switch number would, but was read as part of the right side"
        mistakes.add(line, fields[3], warning)
    if len(fields) > 2 and " " in fields[1]:
        warning = "was cut at its space, and the rest put on the right"
        mistakes.add(line, f"the left side {fields[1]!r}", warning)
    return _RuleText(left, right, weight, switch_number, line)


def _numbered_switch(number: int) -> Switch:
    if 1 <= number <= len(PAPER_SWITCHES):
        return PAPER_SWITCHES[number - 1]
    return Switch(name=str(number))


def _doubtful_word_warning(word: str, like: str) -> str:
    warning = f"was read as a word, but looks like {like}"
    if "quot" in like:  # if it looks like a quotation, advice to quote it would only confuse
        return warning
    cure = "put it in quotes" if _needs_quotes(word) else "give it a category of its own"
    return (
        f"{warning}. A line is a weight, a left side, a right side and a switch number; "
        f"if it is a word, {cure}"
    )


def _needs_quotes(word: str) -> bool:
    """Return whether a word among other children could pass for a comment, a weight or the like."""
    return "#" in word or notation_like(word, alone=False) is not None


def _is_quoted(text: str) -> bool:
    """Return whether the text has quotes around it that are not part of the word.

    A word such as `'n'` keeps its quotes. They are dropped only around a word that needs them, as
    in `'#'`, or around quotes that would themselves be dropped, as in `"'#'"`.
    """
    has_quotes = len(text) > 2 and text[0] == text[-1] and text[0] in "'\""
    return has_quotes and (_needs_quotes(text[1:-1]) or _is_quoted(text[1:-1]))


def _weight(written: str, source: str, line: int) -> float:
    """Read a weight, which may have a decimal comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        cause = f"the comma in the weight {written!r} could mark decimals or thousands"
        raise error_at(source, line, cause)
    try:
        return float(written.replace(",", "."))
    except ValueError:
        cause = (
            f"expected a weight, found {written[:40]!r}; "
            "separate fields by tabs or spaces, start comments with #"
        )
        raise error_at(source, line, cause) from None


def _ends_in_switch(
    fields: list[str], right: list[str], nonterminals: set[str], source: str, line: int
) -> bool:
    """Return whether the last item of `right` is a switch number. `fields` are split at tabs."""
    if len(right) < 2 or not _SWITCH_NUMBER.fullmatch(right[-1]) or right[-1] in nonterminals:
        return False
    if len(fields) > 2:  # with tabs, a switch is a field of its own after the right side
        return len(fields) > 3 and fields[-1] == right[-1]
    # The line has spaces in place of tabs. A switch needs at least two children to reorder, and
    # the number is clearly a switch only if all of them are nonterminals.
    if len(right) == 2:
        return False
    if nonterminals.issuperset(right[:-1]):
        return True
    cause = f"the final {right[-1]} could be a word or a switch; separate the fields by tabs"
    raise error_at(source, line, cause)


def format_gr(grammar: Grammar) -> str:
    """Return the text of a `.gr` file for a `grammar` that has no switches."""
    # Quotes protect a # in a word, unless the word has a quote of its own.
    unquotable_words = [word for word in grammar.words if "'" in word]
    for name in (*grammar.nonterminals, *unquotable_words):
        if "#" in name:
            cause = f"{name!r} cannot be written in a .gr file, where # starts a comment"
            raise grammar.error(cause)
    clash = set(grammar.nonterminals) & set(grammar.words)
    if clash:
        cause = f"{min(clash)!r} is both a word and a nonterminal, which a .gr file cannot express"
        raise grammar.error(cause)
    lines = [] if grammar.start == "ROOT" else [f"%start {grammar.start}"]
    for rule in grammar.rules:
        right = " ".join(_written(symbol, alone=len(rule.right) == 1) for symbol in rule.right)
        lines.append(f"{rule.weight!r}\t{rule.left}\t{right}")
    return "\n".join(lines) + "\n"


def _written(symbol: str | Word, *, alone: bool) -> str:
    """Return a symbol as it is written.

    It is `alone` if it is its rule's only child. A number or a single sign then needs no quotes.
    """
    if isinstance(symbol, str):
        return symbol
    text = symbol.text
    if "#" in text or text in _ARROWS or _is_quoted(text) or notation_like(text, alone=alone):
        return f"'{text}'"
    return text
