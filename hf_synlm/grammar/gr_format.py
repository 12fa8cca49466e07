"""The `.gr` format: a weight, a left side, a right side and an optional switch number on each line."""

import re

from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.grammar.switches import PAPER_SWITCHES, Switch
from hf_synlm.inputs.errors import error_at

_SWITCH_NUMBER = re.compile(r"[0-9]{1,9}")


def parse_gr(text: str, source: str) -> Grammar:
    start = "ROOT"
    lines = {}
    for number, line in enumerate(text.split("\n"), 1):
        content = line.partition("#")[0].strip()
        if content.split()[:1] == ["%start"]:
            start = content.removeprefix("%start").strip()
        elif content:
            lines[number] = content
    nonterminals = {fields[1] for content in lines.values() if len(fields := content.split()) > 1}

    rules = []
    switches: dict[int, Switch] = {}
    for number, content in lines.items():
        written_weight, *symbols = content.split()
        weight = _weight(written_weight, source, number)
        if not symbols:
            raise error_at(source, number, "expected a weight, a left side and a right side")
        left, *right = symbols
        if right[:1] in (["->"], ["→"]):
            raise error_at(source, number, "a .gr rule has no arrow; write the weight, the left side, the right side")
        switch = None
        if _ends_in_switch(content, right, nonterminals, source, number):
            index = int(right.pop())
            default = PAPER_SWITCHES[index - 1] if 1 <= index <= len(PAPER_SWITCHES) else Switch(name=str(index))
            switch = switches.setdefault(index, default).name
        children = tuple(symbol if symbol in nonterminals else Word(symbol) for symbol in right)
        rules.append(Rule(left, children, weight, switch, number))
    return Grammar(start, tuple(rules), tuple(switches[index] for index in sorted(switches)), source)


def _weight(written: str, source: str, line: int) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        raise error_at(source, line, f"the comma in the weight {written!r} could mark decimals or thousands")
    try:
        return float(written.replace(",", "."))
    except ValueError:
        cause = f"expected a weight, found {written[:40]!r}; separate fields by tabs or spaces, start comments with #"
        raise error_at(source, line, cause) from None


def _ends_in_switch(content: str, right: list[str], nonterminals: set[str], source: str, line: int) -> bool:
    if len(right) < 2 or not _SWITCH_NUMBER.fullmatch(right[-1]) or right[-1] in nonterminals:
        return False
    fields = [field for field in content.split("\t") if field.strip()]
    if len(fields) > 2:
        return len(fields) > 3 and fields[-1].strip() == right[-1]
    # Spaces in place of tabs: only several nonterminals before the number make its role plain.
    if len(right) == 2:
        return False
    if nonterminals.issuperset(right[:-1]):
        return True
    raise error_at(source, line, f"the final {right[-1]} could be a word or a switch; separate the fields by tabs")


def format_gr(grammar: Grammar) -> str:
    """The text of a grammar with no switches."""
    for name in (*grammar.nonterminals, *grammar.words):
        if "#" in name:
            raise grammar.error(f"{name!r} cannot be written in a .gr file, where # starts a comment")
    if clash := set(grammar.nonterminals) & set(grammar.words):
        raise grammar.error(f"{min(clash)!r} is both a word and a nonterminal, which a .gr file cannot express")
    lines = [] if grammar.start == "ROOT" else [f"%start {grammar.start}"]
    for rule in grammar.rules:
        right = " ".join(symbol.text if isinstance(symbol, Word) else symbol for symbol in rule.right)
        lines.append(f"{rule.weight!r}\t{rule.left}\t{right}")
    return "\n".join(lines) + "\n"
