"""The YAML form of a grammar: named switches, rule templates, word lists and generated pseudo-words."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import yaml
from pydantic import Field

from hf_synlm.grammar.likely_mistakes import (
    FEATURE_VARIABLE,
    BareWords,
    MistakeLog,
    notation_like,
    refuse_features,
)
from hf_synlm.grammar.pcfg import Agreement, Grammar, Rule, Word
from hf_synlm.grammar.pseudowords import (
    Endings,
    LexiconChanges,
    WholeNumber,
    WordClass,
    generate_lexicon,
)
from hf_synlm.grammar.switches import Switch
from hf_synlm.grammar.yaml_switches import WEIGHT, SwitchEntry, SwitchReader
from hf_synlm.io import limits
from hf_synlm.io.documents import Schema, field_name, read_yaml, validated
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text

_KeyPath = tuple[str | int, ...]
_VARIABLE = re.compile(r"\{(\w+)\}")


class _Document(Schema):
    base: str | None = None
    start: str | None = None
    variables: dict[str, Annotated[list[str], Field(min_length=1)]] = {}  # noqa: RUF012
    switches: dict[str, SwitchEntry] = {}  # noqa: RUF012
    rules: list[str] = []  # noqa: RUF012
    words: dict[str, Any] = {}  # noqa: RUF012
    pseudowords: dict[str, WordClass] = {}  # noqa: RUF012
    endings: list[Endings] = []  # noqa: RUF012
    seed: Annotated[WholeNumber, Field(ge=0, lt=2**32)] | None = None
    agreement: Agreement | None = None


class _RuleText(NamedTuple):
    left: str
    right: list[str]
    weight: float
    switch: str | None
    line: int | None
    roles: tuple[str, ...] = ()


def read_yaml_grammar(
    path: Path,
    source: str,
    load_base: Callable[[str, LexiconChanges], Grammar],
    changes: LexiconChanges,
) -> Grammar:
    content, lines, mistakes = read_yaml(path, as_text=True), _lines(path), MistakeLog(source)
    for place, line in lines.items():
        if len(place) == 3 and place[0] == "rules" and isinstance(place[1], int):
            cause = "YAML did not read this rule as text; write ROLE:Child without a space, or put the rule in quotes"
            raise error_at(source, line, cause)
    document = validated(_Document, content, source)
    file_endings = {name: entry for entry in document.endings for name in entry.classes}
    endings = file_endings | dict(changes.endings)
    seed = document.seed if changes.seed is None else changes.seed
    # A file's seed is for its own pseudo-words, and for its base's if it has none.
    base_seed = changes.seed if document.pseudowords else seed
    base = load_base(document.base, LexiconChanges(base_seed, endings)) if document.base else None
    classes = (*(base.word_classes if base else ()), *document.pseudowords)
    _check_endings(document, classes, source, lines)

    switch_reader = SwitchReader(document.switches, source, lines, mistakes)
    switches, new_names = switch_reader.merged(base.switches if base else ())
    inherited = base.rules if base else ()
    rules = [
        replace(rule, switch=new_names.get(rule.switch or ""), line=None) for rule in inherited
    ]
    rules += _rules(document, {rule.left for rule in rules}, switches, source, lines, mistakes)
    taken = {item.text for rule in rules for item in rule.right if isinstance(item, Word)}
    with _errors_at(source, lines.get(("pseudowords",))):
        lexicon = generate_lexicon(
            document.pseudowords, 1 if seed is None else seed, taken, endings
        )
    rules += [
        Rule(category, (Word(word),), weight)
        for category, words in lexicon.items()
        for word, weight in words
    ]

    switch_reader.check_use(switches, rules)
    for place, example, kind in _ineffective_settings(document, base):
        mistakes.add(lines.get(place), example, kind)
    start = document.start or (base.start if base else rules[0].left if rules else "ROOT")
    agreement = document.agreement or (base.agreement if base else Agreement())
    grammar = Grammar(
        start, mistakes.without_zero_weights(rules), switches, source, agreement, classes
    )
    mistakes.report()
    return grammar


def _lines(path: Path) -> dict[_KeyPath, int]:
    """The line of each key and list item, by the keys and indices that lead to it."""
    lines: dict[_KeyPath, int] = {}
    pending: list[tuple[_KeyPath, yaml.Node | None]] = [
        ((), yaml.compose(read_text(path), Loader=yaml.BaseLoader))
    ]
    while pending:
        place, node = pending.pop()
        for index, item in enumerate(node.value if isinstance(node, yaml.CollectionNode) else ()):
            key, value = item if isinstance(node, yaml.MappingNode) else (item, item)
            step = index if key is value else key.value if place else field_name(key.value)
            lines[*place, step] = key.start_mark.line + 1
            pending.append(((*place, step), value))
    return lines


@contextmanager
def _errors_at(source: str, line: int | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error_at(source, line, str(error)) from error


def _check_endings(
    document: _Document, classes: Sequence[str], source: str, lines: Mapping[_KeyPath, int]
) -> None:
    seen = set()
    for index, entry in enumerate(document.endings):
        for name in entry.classes:
            if name not in classes:
                cause = f"{name} is not a class of pseudo-words; this grammar has {some(classes, 20) or 'none'}"
                raise error_at(source, lines["endings", index], cause)
            if name in seen:
                raise error_at(
                    source, lines["endings", index], f"the class {name} is given endings twice"
                )
            seen.add(name)


def _ineffective_settings(
    document: _Document, base: Grammar | None
) -> Iterator[tuple[_KeyPath, str, str]]:
    """The settings that have no effect, or less than they seem to: each one's place, name and warning."""
    if document.seed is not None and not document.pseudowords and not (base and base.word_classes):
        yield (
            ("seed",),
            "the seed",
            "does nothing, since there are no pseudo-words; --seed chooses the sentences",
        )
    if document.seed is not None and document.pseudowords and base and base.word_classes:
        yield (
            ("seed",),
            "the seed",
            f"draws this file's pseudo-words, and leaves those of {document.base} as they are",
        )
    used = {name for rule in document.rules for name in _VARIABLE.findall(rule)}
    for name in document.variables:
        if name not in used:
            yield (
                ("variables", name),
                f"the variable {name}",
                "is in none of this file's rules, so it does nothing",
            )
    categories = [(("words", name), name) for name in document.words]
    categories += [
        (("pseudowords", key), name)
        for key, entry in document.pseudowords.items()
        for name in entry.forms
    ]
    for place, name in categories:
        if _VARIABLE.search(name):
            yield (
                place,
                f"the category {name}",
                "keeps its braces, since variables are filled in only under `rules`",
            )


def _rules(
    document: _Document,
    inherited: set[str],
    switches: Sequence[Switch],
    source: str,
    lines: Mapping[_KeyPath, int],
    mistakes: MistakeLog,
) -> list[Rule]:
    size = sum(
        word_class.stems * len(word_class.forms) for word_class in document.pseudowords.values()
    )
    for index, template in enumerate(document.rules):
        with _errors_at(source, lines["rules", index]):
            size += math.prod(map(len, _variables(template, document).values()))
    if size > limits.RULES:
        raise error_at(source, None, f"{size:,} rules is past the limit of {limits.RULES:,}")
    written = [
        _split_rule(text, source, lines["rules", index], mistakes)
        for index, template in enumerate(document.rules)
        for text in _instances(template, document)
    ]
    categories = {
        *document.words,
        *(name for entry in document.pseudowords.values() for name in entry.forms),
    }
    nonterminals = categories | {rule.left for rule in written} | inherited
    written = [_with_roles(rule, switches, nonterminals) for rule in written]
    bare_words = BareWords(nonterminals, (rule[:2] for rule in written))

    def symbol(rule: _RuleText, place: int) -> str | Word:
        text = rule.right[place]
        if len(text) > 2 and text[0] == text[-1] == "'":
            return Word(text[1:-1])
        if text in nonterminals:
            return text
        if like := bare_words.looks_like(rule.left, rule.right, place):
            advice = "Write `LEFT -> RIGHT [weight] @Switch`, and put a word in 'single quotes' if it is one"
            mistakes.add(rule.line, text, f"was read as a word, but looks like {like}. {advice}")
        return Word(text)

    rules = [
        Rule(rule.left, tuple(symbol(rule, place) for place in range(len(rule.right))), *rule[2:])
        for rule in written
    ]
    for category, words in document.words.items():
        for word, weight, line in _listed_words(category, words, source, lines):
            rules.append(Rule(category, (Word(word),), weight, line=line))
            if like := notation_like(word, alone=True):
                advice = "Write weights as {cat: 3, dog: 1}; under `rules` a word can have 'single quotes'"
                mistakes.add(line, word, f"was read as a word, but looks like {like}. {advice}")
    return rules


def _with_roles(rule: _RuleText, switches: Sequence[Switch], nonterminals: set[str]) -> _RuleText:
    """The rule with each `ROLE:Child` split. In a grammar without roles, a colon is part of its symbol."""
    if not any(switch.roles for switch in switches):
        return rule
    needs_roles = any(switch.name == rule.switch and switch.roles for switch in switches)
    roles, right = [], []
    for text in rule.right:
        role, _, child = text.partition(":")
        has_role = (
            child
            and role.isidentifier()
            and (needs_roles or (child in nonterminals and text not in nonterminals))
        )
        roles.append(role if has_role else "")
        right.append(child if has_role else text)
    return rule._replace(right=right, roles=tuple(roles)) if any(roles) else rule


def _listed_words(
    category: str, words: Any, source: str, lines: Mapping[_KeyPath, int]
) -> Iterator[tuple[str, float, int]]:
    """Each word of a list or of a mapping to weights, with its weight and line."""
    shape = f"the words of {category} must be a list like [cat, dog], or have weights like {{cat: 3, dog: 1}}"
    if isinstance(words, str):
        raise error_at(source, lines["words", category], shape)
    for key, item in words.items() if isinstance(words, dict) else enumerate(words):
        line = lines["words", category, key]
        if not isinstance(item, str):
            raise error_at(source, line, shape)
        if isinstance(words, list):
            yield item, 1.0, line
        elif re.fullmatch(WEIGHT, item):
            yield str(key), float(item), line
        else:
            raise error_at(
                source,
                line,
                f"the weight of the word {key} is {item!r}, and must be a number like 0.2",
            )


def _variables(template: str, document: _Document) -> dict[str, list[str]]:
    names = _VARIABLE.findall(template)
    if unknown := [name for name in names if name not in document.variables]:
        raise InputError(
            f"the rule {template!r} uses {{{unknown[0]}}}, which is not under `variables`"
        )
    return {name: document.variables[name] for name in names}


def _instances(template: str, document: _Document) -> Iterator[str]:
    variables = _variables(template, document)
    for values in product(*variables.values()):
        text = template
        for name, value in zip(variables, values, strict=True):
            text = text.replace(f"{{{name}}}", value)
        yield text


def _split_rule(text: str, source: str, line: int, mistakes: MistakeLog) -> _RuleText:
    with_variable = FEATURE_VARIABLE.search(text)
    if with_variable:
        refuse_features(source, line, with_variable[0])
    parts = text.split()
    if len(parts) < 2 or parts[1] not in ("->", "→") or "|" in parts:
        raise error_at(
            source,
            line,
            f"{text!r} is not one rule of the form `LEFT -> RIGHT ... [weight] @Switch`",
        )
    right, weights, switches = [], [], []
    for part in parts[2:]:
        if part.startswith("@") and len(part) > 1:
            switches.append(part[1:])
        elif part.startswith("["):
            if not re.fullmatch(rf"\[{WEIGHT}\]", part):
                raise error_at(
                    source,
                    line,
                    f"the weight {part} in the rule {text!r} is not a number like [0.2]",
                )
            weights.append(float(part[1:-1]))
        else:
            right.append(part)
    if len(weights) > 1 or len(switches) > 1:
        mistakes.add(
            line, f"the rule {text!r}", "has several weights or switches, and took only the last"
        )
    return _RuleText(
        parts[0], right, weights[-1] if weights else 1.0, switches[-1] if switches else None, line
    )
