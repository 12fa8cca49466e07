"""The `.gr` format: a weight, a left side, a right side and an optional switch number on each line."""

import re

from hf_synlm.grammar.likely_mistakes import BareWords, MistakeLog, notation_like
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.grammar.switches import PAPER_SWITCHES, Switch
from hf_synlm.io.errors import error_at

_SWITCH_NUMBER = re.compile(r"[0-9]{1,9}")
_START = re.compile(r"%\s*start\s+(.*)")
_BEFORE_COMMENT = re.compile(r"""(?:(?<!\S)(?:'[^\s']+'|"[^\s"]+")(?!\S)|[^#])*""")


def parse_gr(text: str, source: str) -> Grammar:
    mistakes = MistakeLog(source)
    start, lines = _contents(text, mistakes)
    nonterminals = {fields[1] for content in lines.values() if len(fields := content.split()) > 1}

    written = []
    switches: dict[int, Switch] = {}
    for number, content in lines.items():
        written_weight, *symbols = content.split()
        weight = _weight(written_weight, source, number)
        if not symbols:
            raise error_at(source, number, "expected a weight, a left side and a right side")
        left, *right = symbols
        if right[:1] in (["->"], ["→"]):
            raise error_at(
                source,
                number,
                "a .gr rule has no arrow; write the weight, the left side, the right side",
            )
        switch = None
        fields = [field.strip() for field in content.split("\t") if field.strip()]
        if _ends_in_switch(fields, right, nonterminals, source, number):
            index = int(right.pop())
            default = (
                PAPER_SWITCHES[index - 1]
                if 1 <= index <= len(PAPER_SWITCHES)
                else Switch(name=str(index))
            )
            switch = switches.setdefault(index, default).name
        elif len(fields) > 3 and " " in fields[2]:
            mistakes.add(
                number,
                fields[3],
                "stands where a switch number would, but was read as part of the right side",
            )
        if len(fields) > 2 and " " in fields[1]:
            mistakes.add(
                number,
                f"the left side {fields[1]!r}",
                "was cut at its space, and the rest put on the right",
            )
        written.append((left, right, weight, switch, number))

    bare_words = BareWords(nonterminals, (rule[:2] for rule in written))

    def symbol(left: str, right: list[str], place: int, line: int) -> str | Word:
        if (text := right[place]) in nonterminals:
            return text
        if _is_quoted(text):
            return Word(text[1:-1])
        if like := bare_words.looks_like(left, right, place):
            way = "put it in quotes" if _needs_quotes(text) else "give it a category of its own"
            advice = f"A line is a weight, a left side, a right side and a switch number; if it is a word, {way}"
            mistakes.add(
                line,
                text,
                f"was read as a word, but looks like {like}" + f". {advice}" * ("quot" not in like),
            )
        return Word(text)

    rules = mistakes.without_zero_weights(
        Rule(
            left,
            tuple(symbol(left, right, place, line) for place in range(len(right))),
            weight,
            switch,
            line,
        )
        for left, right, weight, switch, line in written
    )
    grammar = Grammar(
        start or "ROOT", rules, tuple(switches[index] for index in sorted(switches)), source
    )
    mistakes.report()
    return grammar


def _contents(text: str, mistakes: MistakeLog) -> tuple[str | None, dict[int, str]]:
    """The declared start symbol, and each line that holds a rule, without its comment."""
    start, lines = None, {}
    for number, line in enumerate(text.split("\n"), 1):
        content = line
        if "#" in line and (kept := _BEFORE_COMMENT.match(line)):
            content = kept[0]
            if content != line and content[-1:].strip():
                cut = content.split()[-1] + line[len(content) :].split()[0]
                mistakes.add(
                    number,
                    cut,
                    "was cut at its #, which starts a comment; if it is a word, put it in quotes",
                )
        if declared := _START.fullmatch(content := content.strip()):
            if start:
                mistakes.add(number, f"the start symbol {start}", "is replaced by a second one")
            start = declared[1]
        elif content:
            lines[number] = content
    return start, lines


def _needs_quotes(word: str) -> bool:
    return "#" in word or notation_like(word, alone=False) is not None


def _is_quoted(text: str) -> bool:
    """Whether the quotes are no part of the word. `'n'` is a word, so they count only around notation."""
    return (
        len(text) > 2
        and text[0] == text[-1] in "'\""
        and (_needs_quotes(text[1:-1]) or _is_quoted(text[1:-1]))
    )


def _weight(written: str, source: str, line: int) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        raise error_at(
            source, line, f"the comma in the weight {written!r} could mark decimals or thousands"
        )
    try:
        return float(written.replace(",", "."))
    except ValueError:
        cause = f"expected a weight, found {written[:40]!r}; separate fields by tabs or spaces, start comments with #"
        raise error_at(source, line, cause) from None


def _ends_in_switch(
    fields: list[str], right: list[str], nonterminals: set[str], source: str, line: int
) -> bool:
    if len(right) < 2 or not _SWITCH_NUMBER.fullmatch(right[-1]) or right[-1] in nonterminals:
        return False
    if len(fields) > 2:
        return len(fields) > 3 and fields[-1] == right[-1]
    # Spaces in place of tabs: only several nonterminals before the number make its role plain.
    if len(right) == 2:
        return False
    if nonterminals.issuperset(right[:-1]):
        return True
    raise error_at(
        source,
        line,
        f"the final {right[-1]} could be a word or a switch; separate the fields by tabs",
    )


def format_gr(grammar: Grammar) -> str:
    """The text of a grammar with no switches."""
    for name in (*grammar.nonterminals, *(word for word in grammar.words if "'" in word)):
        if "#" in name:
            raise grammar.error(
                f"{name!r} cannot be written in a .gr file, where # starts a comment"
            )
    if clash := set(grammar.nonterminals) & set(grammar.words):
        raise grammar.error(
            f"{min(clash)!r} is both a word and a nonterminal, which a .gr file cannot express"
        )
    lines = [] if grammar.start == "ROOT" else [f"%start {grammar.start}"]
    for rule in grammar.rules:
        right = " ".join(_written(symbol, alone=len(rule.right) == 1) for symbol in rule.right)
        lines.append(f"{rule.weight!r}\t{rule.left}\t{right}")
    return "\n".join(lines) + "\n"


def _written(symbol: str | Word, *, alone: bool) -> str:
    if isinstance(symbol, str):
        return symbol
    text = symbol.text
    return (
        f"'{text}'" if "#" in text or _is_quoted(text) or notation_like(text, alone=alone) else text
    )
