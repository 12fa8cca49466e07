"""The YAML form of a grammar: named switches, rule templates, word lists and generated pseudo-words."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hf_synlm.grammar.pcfg import Agreement, Grammar, Rule, Word
from hf_synlm.grammar.pseudowords import WordClass, generate_lexicon
from hf_synlm.grammar.switches import Switch
from hf_synlm.inputs import limits
from hf_synlm.inputs.documents import Schema, read_yaml, validated
from hf_synlm.inputs.errors import InputError, error_at

_VARIABLE = re.compile(r"\{(\w+)\}")


class _SwitchEntry(Schema):
    values: list[str] | dict[str, list[int]] | None = None
    in_name: bool | None = None
    follows: str | None = None
    database: dict[str, dict[str, str | list[str]]] | None = None
    renames: str | None = None


class _Document(Schema):
    base: str | None = None
    start: str | None = None
    variables: dict[str, Annotated[list[str], Field(min_length=1)]] = {}  # noqa: RUF012
    switches: dict[str, _SwitchEntry] = {}  # noqa: RUF012
    rules: list[str] = []  # noqa: RUF012
    words: dict[str, list[str]] = {}  # noqa: RUF012
    pseudowords: dict[str, WordClass] = {}  # noqa: RUF012
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    agreement: Agreement | None = None


def read_yaml_grammar(path: Path, source: str, load_base: Callable[[str], Grammar]) -> Grammar:
    document = validated(_Document, read_yaml(path, as_text=True), source)
    base = load_base(document.base) if document.base else None
    try:
        switches, new_names = _switches(document, base.switches if base else ())
        rules = (
            [replace(rule, switch=new_names.get(rule.switch or ""), line=None) for rule in base.rules] if base else []
        )
        rules += _rules(document, rules)
    except InputError as error:
        raise error_at(source, None, str(error)) from error
    start = document.start or (base.start if base else rules[0].left if rules else "ROOT")
    agreement = document.agreement or (base.agreement if base else Agreement())
    return Grammar(start, tuple(rules), switches, source, agreement)


def _switches(document: _Document, inherited: tuple[Switch, ...]) -> tuple[tuple[Switch, ...], dict[str, str]]:
    """The switches, and the new name of each inherited one."""
    switches = {switch.name: switch for switch in inherited}
    for name, entry in document.switches.items():
        if entry.renames and entry.renames not in switches:
            raise InputError(f"the switch {name} renames {entry.renames}, which the base grammar lacks")
        key = entry.renames or name
        # A renamed switch means something else, so it inherits neither codes nor role.
        switches[key] = _updated(Switch(name=name) if entry.renames else switches.get(key, Switch(name=name)), entry)
    names = [switch.name for switch in switches.values()]
    if len(set(names)) < len(names):
        raise InputError(f"two switches are named {max(names, key=names.count)}")
    for name, entry in document.switches.items():
        if entry.follows and entry.follows not in names:
            raise InputError(f"the switch {name} follows {entry.follows}, which is not declared")
    return tuple(switches.values()), {key: switch.name for key, switch in switches.items()}


def _updated(switch: Switch, entry: _SwitchEntry) -> Switch:
    fields = switch.model_dump() | entry.model_dump(include={"in_name", "follows"}, exclude_none=True)
    if entry.values is not None:
        fields |= {"values": tuple(entry.values), "permutations": None, "database": {}}
    if isinstance(entry.values, dict):
        fields["permutations"] = [[place - 1 for place in places] for places in entry.values.values()]
        if any(sorted(places) != list(range(len(fields["permutations"][0]))) for places in fields["permutations"]):
            raise InputError(f"each value of the switch {switch.name} must list the same children 1, 2, … once each")
    values = fields["values"]
    if len({value.casefold() for value in values}) < max(len(values), 2) or not all(map(str.isalnum, values)):
        raise InputError(f"the switch {switch.name} needs two or more different values, of letters and digits")
    if len(values) > 2 and fields["permutations"] is None:
        raise InputError(f"the switch {switch.name} has over two values, so each needs an order, as in SVO: [1, 3, 2]")
    if entry.database is not None:
        if entry.database and (set(entry.database) != set(values) or not all(entry.database.values())):
            raise InputError(f"the database of the switch {switch.name} needs codes for each of {', '.join(values)}")
        fields["database"] = {
            value: {feature: [codes] if isinstance(codes, str) else codes for feature, codes in features.items()}
            for value, features in entry.database.items()
        }
    return Switch(**fields)


def _rules(document: _Document, inherited: list[Rule]) -> list[Rule]:
    size = sum(math.prod(map(len, _variables(rule, document).values())) for rule in document.rules)
    size += sum(word_class.stems * len(word_class.forms) for word_class in document.pseudowords.values())
    if size > limits.RULES:
        raise InputError(f"{size:,} rules is past the limit of {limits.RULES:,}")
    written = [_split_rule(text) for template in document.rules for text in _instances(template, document)]
    categories = {*document.words, *(name for entry in document.pseudowords.values() for name in entry.forms)}
    nonterminals = categories | {left for left, *_ in written} | {rule.left for rule in inherited}

    def symbol(text: str) -> str | Word:
        if len(text) > 2 and text[0] == text[-1] == "'":
            return Word(text[1:-1])
        return text if text in nonterminals else Word(text)

    rules = [Rule(left, tuple(map(symbol, right)), weight, switch) for left, right, weight, switch in written]
    rules += [Rule(category, (Word(word),)) for category, words in document.words.items() for word in words]
    taken = {item.text for rule in inherited + rules for item in rule.right if isinstance(item, Word)}
    lexicon = generate_lexicon(document.pseudowords, document.seed, taken)
    return rules + [Rule(category, (Word(word),)) for category, words in lexicon.items() for word in words]


def _variables(template: str, document: _Document) -> dict[str, list[str]]:
    names = _VARIABLE.findall(template)
    if unknown := [name for name in names if name not in document.variables]:
        raise InputError(f"the rule {template!r} uses {{{unknown[0]}}}, which is not under `variables`")
    return {name: document.variables[name] for name in names}


def _instances(template: str, document: _Document) -> Iterator[str]:
    variables = _variables(template, document)
    for values in product(*variables.values()):
        text = template
        for name, value in zip(variables, values, strict=True):
            text = text.replace(f"{{{name}}}", value)
        yield text


def _split_rule(text: str) -> tuple[str, list[str], float, str | None]:
    parts = text.split()
    if len(parts) < 2 or parts[1] not in ("->", "→") or "|" in parts:
        raise InputError(f"{text!r} is not one rule of the form `LEFT -> RIGHT ... [weight] @Switch`")
    right, weight, switch = [], 1.0, None
    for part in parts[2:]:
        if part.startswith("@") and len(part) > 1:
            switch = part[1:]
        elif part.startswith("["):
            if not re.fullmatch(r"\[(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\]", part):
                raise InputError(f"the weight {part} in the rule {text!r} is not a number like [0.2]")
            weight = float(part[1:-1])
        else:
            right.append(part)
    return parts[0], right, weight, switch
