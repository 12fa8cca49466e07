"""The YAML grammar format, with named switches, rule templates, word lists and pseudo-words.

A template such as `S -> NP_{x} VP_{x}` stands for one rule for each value of the variable x. A file
can extend another grammar, its `base`. `builtin/` has examples, and docs/reference/grammar-files.md
describes every key.
"""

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

# The keys and list indices that lead to a place in a YAML document.
_KeyPath = tuple[str | int, ...]
_VARIABLE = re.compile(r"\{(\w+)\}")


class _Document(Schema):
    """The top-level keys of a YAML grammar."""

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
    """A rule whose right side has not yet been sorted into words and nonterminals.

    A role is a label by which a switch orders a child, as S is in `S:Subject`. `roles` has each
    child's role, or "" for a child without one. It is empty if no child has one.
    """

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
    """Read a YAML grammar, and warn of likely mistakes in it.

    Args:
        path: The file.
        source: The file's name, for messages.
        load_base: A function that loads the grammar which the file names as its `base`, with some
            changes to that grammar's pseudo-words.
        changes: What the caller changes in this file's pseudo-words.

    Returns:
        The grammar. The base's rules come first, then the file's rules, words and pseudo-words.
    """
    content = read_yaml(path, as_text=True)  # Numbers stay strings, and so does the word `no`.
    lines = _lines(path)
    mistakes = MistakeLog(source)
    _require_rules_as_text(source, lines)
    document = validated(_Document, content, source)

    # A class of pseudo-words, such as the nouns, may be given endings by which it is recognised.
    file_endings = {name: entry for entry in document.endings for name in entry.classes}
    endings = file_endings | dict(changes.endings)
    seed = document.seed if changes.seed is None else changes.seed
    # A file's seed is for its own pseudo-words, or for its base's if the file has none of its own.
    base_seed = changes.seed if document.pseudowords else seed
    base = load_base(document.base, LexiconChanges(base_seed, endings)) if document.base else None
    classes = (*(base.word_classes if base else ()), *document.pseudowords)
    _check_endings(document, classes, source, lines)

    switch_reader = SwitchReader(document.switches, source, lines, mistakes)
    switches, new_names = switch_reader.merged(base.switches if base else ())
    inherited = base.rules if base else ()
    # The base's rules lose their line numbers, which are those of another file. `new_names` has
    # every switch, renamed or not, by its old name. A rule without a switch stays without one.
    rules = [
        replace(rule, switch=new_names.get(rule.switch or ""), line=None) for rule in inherited
    ]
    rules += _rules(document, {rule.left for rule in rules}, switches, source, lines, mistakes)

    # No pseudo-word may be spelt like a word that the grammar has already.
    taken = {item.text for rule in rules for item in rule.right if isinstance(item, Word)}
    lexicon_seed = 1 if seed is None else seed
    with _errors_at(source, lines.get(("pseudowords",))):
        lexicon = generate_lexicon(document.pseudowords, lexicon_seed, taken, endings)
    for category, words in lexicon.items():
        rules += [Rule(category, (Word(word),), weight) for word, weight in words]

    switch_reader.check_use(switches, rules)
    _log_ineffective_settings(document, base, lines, mistakes)
    start = document.start or _default_start(base, rules)
    agreement = document.agreement or (base.agreement if base else Agreement())
    kept = mistakes.without_zero_weights(rules)
    grammar = Grammar(start, kept, switches, source, agreement, classes)
    mistakes.report()
    return grammar


def _default_start(base: Grammar | None, rules: Sequence[Rule]) -> str:
    if base:
        return base.start
    return rules[0].left if rules else "ROOT"


def _lines(path: Path) -> dict[_KeyPath, int]:
    """Return the line of each key and list item, by the keys and indices that lead to it."""
    lines: dict[_KeyPath, int] = {}
    root = yaml.compose(read_text(path), Loader=yaml.BaseLoader)
    pending: list[tuple[_KeyPath, yaml.Node | None]] = [((), root)]
    while pending:
        place, node = pending.pop()
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                # Top-level keys are spelt as `_Document` spells them, so `Rules` is `rules`.
                name = key.value if place else field_name(key.value)
                lines[*place, name] = key.start_mark.line + 1
                pending.append(((*place, name), value))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                lines[*place, index] = item.start_mark.line + 1
                pending.append(((*place, index), item))
    return lines


def _require_rules_as_text(source: str, lines: Mapping[_KeyPath, int]) -> None:
    """Refuse a rule that YAML took for a mapping or a list, as it does after `ROLE: Child`."""
    for place, line in lines.items():
        # Such a rule has parts of its own, at the place ("rules", its index, the part).
        if len(place) == 3 and place[0] == "rules" and isinstance(place[1], int):
            cause = (
                "YAML did not read this rule as text; "
                "write ROLE:Child without a space, or put the rule in quotes"
            )
            raise error_at(source, line, cause)


@contextmanager
def _errors_at(source: str, line: int | None) -> Iterator[None]:
    """Put the file and the line in front of any `InputError` that is raised inside."""
    try:
        yield
    except InputError as error:
        raise error_at(source, line, str(error)) from error


def _check_endings(
    document: _Document, classes: Sequence[str], source: str, lines: Mapping[_KeyPath, int]
) -> None:
    """Refuse endings for an unknown class of pseudo-words, and two entries for one class."""
    seen = set()
    for index, entry in enumerate(document.endings):
        for name in entry.classes:
            if name not in classes:
                known = some(classes, 20) or "none"
                cause = f"{name} is not a class of pseudo-words; this grammar has {known}"
                raise error_at(source, lines["endings", index], cause)
            if name in seen:
                cause = f"the class {name} is given endings twice"
                raise error_at(source, lines["endings", index], cause)
            seen.add(name)


def _log_ineffective_settings(
    document: _Document, base: Grammar | None, lines: Mapping[_KeyPath, int], mistakes: MistakeLog
) -> None:
    """Record the settings that have no effect, or less effect than they seem to have."""
    base_has_pseudowords = base is not None and bool(base.word_classes)
    if document.seed is not None and not document.pseudowords and not base_has_pseudowords:
        warning = "does nothing, since there are no pseudo-words; --seed chooses the sentences"
        mistakes.add(lines.get(("seed",)), "the seed", warning)
    if document.seed is not None and document.pseudowords and base_has_pseudowords:
        warning = f"draws this file's pseudo-words, and leaves those of {document.base} as they are"
        mistakes.add(lines.get(("seed",)), "the seed", warning)

    used = {name for rule in document.rules for name in _VARIABLE.findall(rule)}
    for name in document.variables:
        if name not in used:
            warning = "is in none of this file's rules, so it does nothing"
            mistakes.add(lines.get(("variables", name)), f"the variable {name}", warning)

    # The categories of words are the keys under `words`, and under each class's `forms`.
    categories = [(("words", name), name) for name in document.words]
    for key, word_class in document.pseudowords.items():
        categories += [(("pseudowords", key), name) for name in word_class.forms]
    for place, name in categories:
        if _VARIABLE.search(name):
            warning = "keeps its braces, since variables are filled in only under `rules`"
            mistakes.add(lines.get(place), f"the category {name}", warning)


def _check_size(document: _Document, source: str, lines: Mapping[_KeyPath, int]) -> None:
    """Refuse templates and pseudo-words that would make too many rules, before making any."""
    size = sum(entry.stems * len(entry.forms) for entry in document.pseudowords.values())
    for index, template in enumerate(document.rules):
        with _errors_at(source, lines["rules", index]):
            size += math.prod(map(len, _variables(template, document).values()))
    if size > limits.RULES:
        raise error_at(source, None, f"{size:,} rules is past the limit of {limits.RULES:,}")


def _rules(
    document: _Document,
    inherited: set[str],
    switches: Sequence[Switch],
    source: str,
    lines: Mapping[_KeyPath, int],
    mistakes: MistakeLog,
) -> list[Rule]:
    """Return the rules under `rules` and `words`. `inherited` has the base's nonterminals."""
    _check_size(document, source, lines)
    written = [
        _split_rule(text, source, lines["rules", index], mistakes)
        for index, template in enumerate(document.rules)
        for text in _instances(template, document)
    ]
    categories = set(document.words)
    for word_class in document.pseudowords.values():
        categories.update(word_class.forms)
    nonterminals = categories | {rule.left for rule in written} | inherited
    written = [_with_roles(rule, switches, nonterminals) for rule in written]
    bare_words = BareWords(nonterminals, ((rule.left, rule.right) for rule in written))

    def symbol(rule: _RuleText, place: int) -> str | Word:
        text = rule.right[place]
        if len(text) > 2 and text[0] == text[-1] == "'":
            return Word(text[1:-1])
        if text in nonterminals:
            return text
        lookalike = bare_words.looks_like(rule.left, rule.right, place)  # such as "a weight"
        if lookalike:
            warning = (
                f"was read as a word, but looks like {lookalike}. Write `LEFT -> RIGHT [weight] "
                "@Switch`, and put a word in 'single quotes' if it is one"
            )
            mistakes.add(rule.line, text, warning)
        return Word(text)

    rules = []
    for rule in written:
        right = tuple(symbol(rule, place) for place in range(len(rule.right)))
        rules.append(Rule(rule.left, right, rule.weight, rule.switch, rule.line, rule.roles))
    for category, words in document.words.items():
        for word, weight, line in _listed_words(category, words, source, lines):
            rules.append(Rule(category, (Word(word),), weight, line=line))
            lookalike = notation_like(word, alone=True)  # It is its rule's whole right side.
            if lookalike:
                warning = (
                    f"was read as a word, but looks like {lookalike}. Write weights as "
                    "{cat: 3, dog: 1}; under `rules` a word can have 'single quotes'"
                )
                mistakes.add(line, word, warning)
    return rules


def _with_roles(rule: _RuleText, switches: Sequence[Switch], nonterminals: set[str]) -> _RuleText:
    """Return the rule with each `ROLE:Child` split into its role and its child.

    In a grammar without roles, a colon is just part of a symbol.
    """
    if not any(switch.roles for switch in switches):
        return rule
    needs_roles = any(switch.name == rule.switch and switch.roles for switch in switches)
    roles, right = [], []
    for text in rule.right:
        role, _, child = text.partition(":")
        # A role on a rule that needs none is split off too, so that the grammar can refuse it.
        meant_as_role = needs_roles or (child in nonterminals and text not in nonterminals)
        has_role = child and role.isidentifier() and meant_as_role
        roles.append(role if has_role else "")
        right.append(child if has_role else text)
    return rule._replace(right=right, roles=tuple(roles)) if any(roles) else rule


def _listed_words(
    category: str, words: Any, source: str, lines: Mapping[_KeyPath, int]
) -> Iterator[tuple[str, float, int]]:
    """Yield each word of a category, with its weight and its line.

    `words` is a list of words, or a mapping from words to weights.
    """
    wrong_shape = (
        f"the words of {category} must be a list like [cat, dog], "
        "or have weights like {cat: 3, dog: 1}"
    )
    if isinstance(words, str):
        raise error_at(source, lines["words", category], wrong_shape)
    entries = words.items() if isinstance(words, dict) else enumerate(words)
    for key, item in entries:
        line = lines["words", category, key]
        if not isinstance(item, str):
            raise error_at(source, line, wrong_shape)
        if isinstance(words, list):
            yield item, 1.0, line
        elif re.fullmatch(WEIGHT, item):
            yield str(key), float(item), line
        else:
            cause = f"the weight of the word {key} is {item!r}, and must be a number like 0.2"
            raise error_at(source, line, cause)


def _variables(template: str, document: _Document) -> dict[str, list[str]]:
    """Return the values of each variable that a rule template uses."""
    names = _VARIABLE.findall(template)
    unknown = [name for name in names if name not in document.variables]
    if unknown:
        cause = f"the rule {template!r} uses {{{unknown[0]}}}, which is not under `variables`"
        raise InputError(cause)
    return {name: document.variables[name] for name in names}


def _instances(template: str, document: _Document) -> Iterator[str]:
    """Yield the text of one rule for each combination of the values of a template's variables."""
    variables = _variables(template, document)
    for values in product(*variables.values()):
        text = template
        for name, value in zip(variables, values, strict=True):
            text = text.replace(f"{{{name}}}", value)
        yield text


def _split_rule(text: str, source: str, line: int, mistakes: MistakeLog) -> _RuleText:
    """Take apart a rule of the form `LEFT -> RIGHT ... [weight] @Switch`."""
    # A feature grammar's symbols, such as NP[num=?n], are not supported.
    with_variable = FEATURE_VARIABLE.search(text)
    if with_variable:
        refuse_features(source, line, with_variable[0])
    parts = text.split()
    if len(parts) < 2 or parts[1] not in ("->", "→") or "|" in parts:
        cause = f"{text!r} is not one rule of the form `LEFT -> RIGHT ... [weight] @Switch`"
        raise error_at(source, line, cause)
    right, weights, switches = [], [], []
    for part in parts[2:]:
        if part.startswith("@") and len(part) > 1:
            switches.append(part[1:])
        elif part.startswith("["):
            if not re.fullmatch(rf"\[{WEIGHT}\]", part):
                cause = f"the weight {part} in the rule {text!r} is not a number like [0.2]"
                raise error_at(source, line, cause)
            weights.append(float(part[1:-1]))
        else:
            right.append(part)
    if len(weights) > 1 or len(switches) > 1:
        warning = "has several weights or switches, and only the last was used"
        mistakes.add(line, f"the rule {text!r}", warning)
    weight = weights[-1] if weights else 1.0
    switch = switches[-1] if switches else None
    return _RuleText(parts[0], right, weight, switch, line)
