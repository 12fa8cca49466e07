"""NLTK's PCFG text: `S -> NP VP [0.7] | 'word' [0.3]`."""

from collections import defaultdict

import numpy as np

from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.inputs.errors import error_at

_NLTK_TOLERANCE = 0.01


def parse_nltk(text: str, source: str) -> Grammar:
    from nltk.grammar import read_grammar, standard_nonterm_parser  # takes a second to import

    start = None
    rules: list[Rule] = []
    continued = ""
    # NLTK reads one line at a time here, so that each rule keeps its line for later messages.
    for number, raw_line in enumerate([*text.split("\n"), ""], 1):
        line, continued = (continued + raw_line.strip()).strip(), ""
        if not line or line.startswith("#"):
            continue
        if line.endswith("\\"):
            continued = line[:-1] + " "
        elif line.startswith("%start"):
            start = line.removeprefix("%start").strip()
        else:
            try:
                _, productions = read_grammar([line], standard_nonterm_parser, probabilistic=True)
            except ValueError as error:
                cause = str(error).splitlines()[-1]
                raise error_at(source, number, f"not a rule like S -> NP 'word' [0.5] ({cause[:100]})") from error
            for production in productions:
                if not production.prob():
                    raise error_at(source, number, "each alternative needs a probability above 0, as in [0.5]")
                right = tuple(Word(item) if isinstance(item, str) else item.symbol() for item in production.rhs())
                rules.append(Rule(production.lhs().symbol(), right, production.prob(), line=number))

    grammar = Grammar(start or (rules[0].left if rules else ""), tuple(rules), source=source)
    totals: dict[str, float] = defaultdict(float)
    for rule in rules:
        totals[rule.left] += rule.weight
    for rule in rules:
        if abs(totals[rule.left] - 1) > _NLTK_TOLERANCE:
            raise grammar.error(f"the probabilities of {rule.left} sum to {totals[rule.left]:g}, not 1", rule.line)
    return grammar


def format_nltk(grammar: Grammar) -> str:
    """The text of a grammar with no switches."""
    from nltk.grammar import standard_nonterm_parser

    for name in grammar.nonterminals:
        try:
            whole = standard_nonterm_parser(name, 0)[1] == len(name)
        except ValueError:
            whole = False
        if not whole:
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
        lines.append(f"{rule.left} -> {right} [{np.format_float_positional(probability, trim='0')}]")
    return "\n".join(lines) + "\n"
