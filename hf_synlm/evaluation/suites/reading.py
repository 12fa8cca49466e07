"""SyntaxGym's JSON and BLiMP's JSON lines, as one kind of suite."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at

# What a region's value is, of the surprisals of the model's tokens in it.
METRICS: dict[str, Callable[[Floats], Any]] = {
    "sum": np.sum, "mean": np.mean, "median": np.median, "range": np.ptp, "min": np.min, "max": np.max,
}  # fmt: skip
_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
_PAIR = {"good": "sentence_good", "bad": "sentence_bad"}
_GOOD_IS_LIKELIER = Formula.parse("(*;%good%) < (*;%bad%)")


class Item(NamedTuple):
    """The text of each region, by condition and then in order of number."""

    name: str
    conditions: dict[str, dict[int, str]]


@dataclass(frozen=True)
class Suite:
    """The first prediction is the suite's own. `is_pairs` marks BLiMP's kind, which always has the start token."""

    name: str
    items: list[Item]
    predictions: list[Formula]
    region_names: dict[int, str]
    is_pairs: bool = False
    metric: str = "sum"


def read_suites(paths: Sequence[str | Path]) -> list[Suite]:
    """Those of the files, and of all suite files under the folders."""
    files: dict[Path, tuple[str | Path, Path | None]] = {}
    for path in paths:
        is_folder = Path(path).is_dir()
        inside = (file for file in sorted(Path(path).rglob("*")) if _is_visible_json(file.relative_to(path)))
        for file in inside if is_folder else [path]:
            files.setdefault(Path(file).resolve(), (file, Path(path) if is_folder else None))
    found = [(file, suite) for file, folder in files.values() for suite in _read(file, folder is not None)]
    if not found:
        raise InputError(f"{some(paths)}: found no SyntaxGym or BLiMP file, whose name ends in .json or .jsonl")
    counts = Counter(suite.name for _, suite in found)
    return [
        suite if counts[suite.name] == 1 else replace(suite, name=f"{suite.name} ({file})") for file, suite in found
    ]


def _is_visible_json(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not any(part.startswith(".") for part in path.parts)


def _read(path: str | Path, may_be_other: bool) -> list[Suite]:
    values = list(_values(path, read_text(path, composed=False)))
    if len(values) == 1 and isinstance(values[0][1], list):
        values = [(None, value) for value in values[0][1]]
    keys = {key for _, value in values if isinstance(value, dict) for key in value}
    if keys & {"items", "predictions"}:
        return [_syntaxgym(path, value) for _, value in values]
    if keys & set(_PAIR.values()):
        return _blimp(path, values)
    cause = "it has neither SyntaxGym's items and predictions nor BLiMP's sentence_good and sentence_bad"
    if not may_be_other:
        raise error_at(path, None, f"this is no test suite: {cause}")
    note_at(path, None, f"skipped, as {cause}")
    return []


def _values(path: str | Path, text: str) -> Iterator[tuple[int | None, Any]]:
    """One JSON value after another, each with its line."""
    decoder, line, start = json.JSONDecoder(object_pairs_hook=_record, parse_float=_number), 1, 0
    while True:
        while text[start : start + 1].isspace():
            line, start = line + (text[start] == "\n"), start + 1
        if start == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise error_at(path, error.lineno, f"not valid JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            cause = "its nesting is too deep" if isinstance(error, RecursionError) else str(error)
            raise error_at(path, line, f"not a valid suite: {cause}") from error
        yield line, value
        line, start = line + text.count("\n", start, end), end


def _number(text: str) -> float:
    """pandas and R write region 5 as 5.0."""
    return int(float(text)) if float(text).is_integer() else float(text)


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip().lower(): value for key, value in pairs}
    if len(record) < len(pairs):
        raise ValueError(
            f"the key {Counter(key.strip().lower() for key, _ in pairs).most_common()[0][0]!r} is repeated"
        )
    return record


def _field(record: Any, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), kind):
        raise InputError(f"{key} is missing, or is not {'a list' if kind is list else 'text'}")
    return record[key]


def _stem(path: str | Path) -> str:
    return Path(str(path).removesuffix(".gz")).stem


def _blimp(path: str | Path, values: list[tuple[int | None, Any]]) -> list[Suite]:
    paradigms: dict[str, list[Item]] = {}
    for place, (line, pair) in enumerate(values):
        try:
            conditions = {name: _sentence(key, {1: _field(pair, key, str)}) for name, key in _PAIR.items()}
        except InputError as error:
            raise error_at(path, line, f"pair {place + 1}: {error}") from error
        item = Item(str(pair.get("pairid", pair.get("pair_id", place))), conditions)
        paradigms.setdefault(str(pair.get("uid") or _stem(path)).strip(), []).append(item)
    return [Suite(name, items, [_GOOD_IS_LIKELIER], {1: "sentence"}, True) for name, items in paradigms.items()]


def _sentence(name: str, regions: dict[int, str]) -> dict[int, str]:
    words = sum(len(text.split()) for text in regions.values())
    if not 0 < words <= limits.SENTENCE_WORDS:
        raise InputError(
            f"{name} is past the limit of {limits.SENTENCE_WORDS:,} words" if words else f"{name} is empty"
        )
    if any("\ud800" <= letter <= "\udfff" for text in regions.values() if not text.isascii() for letter in text):
        raise InputError(f"{name} has half of an escaped character")
    return {number: regions[number].strip() for number in sorted(regions)}


def _syntaxgym(path: str | Path, document: Any) -> Suite:
    meta, names = (document.get(key) if isinstance(document, dict) else None for key in ("meta", "region_meta"))
    meta, names = (found if isinstance(found, dict) else {} for found in (meta, names))
    name = str(meta.get("name") or _stem(path)).strip()
    place, predictions, items = "", [], []
    try:
        metric = str(meta.get("metric") or "sum").lower().strip(" []'")  # it may be a list of one
        if metric not in METRICS:
            raise InputError(f"its metric is {meta['metric']!r}; predictions need one of {some(METRICS)}")
        for number, given in enumerate(_field(document, "predictions", list), 1):
            place = f", prediction {number}"
            text = given if isinstance(given, str) else _field(given, "formula", str)
            place += f", {text[:200]!r}"
            predictions.append(Formula.parse(text))
        place = ""
        for number, given in enumerate(_field(document, "items", list), 1):
            label = str(given.get("item_number", number) if isinstance(given, dict) else number).strip()
            place = f", item {label}"
            items.append(Item(label, _conditions(given)))
            _require_references(items[-1], predictions)
        place = ""
        if not (items and predictions):
            raise InputError(f"it has no {'predictions' if items else 'items'}")
    except InputError as error:
        raise error_at(path, None, f"suite {name}{place}: {error}") from error
    if repeated := [label for label, count in Counter(item.name for item in items).items() if count > 1]:
        note_at(path, None, f"suite {name} has item {some(repeated)} more than once; each was counted")
    region_names = {int(key): str(text) for key, text in names.items() if _is_number(key)}
    return Suite(name, items, predictions, region_names, metric=metric)


def _is_number(value: object) -> bool:
    return str(value).strip().isdecimal() and len(str(value)) < 10


def _conditions(item: Any) -> dict[str, dict[int, str]]:
    conditions = {}
    for condition in _field(item, "conditions", list):
        name, regions = _field(condition, "condition_name", str).strip(), {}
        for region in _field(condition, "regions", list):
            content = _field(region, "content", str)
            if not _is_number(number := region.get("region_number")):
                raise InputError(f"condition {name} has the region_number {number!r}, which is no whole number")
            if int(number) in regions:
                raise InputError(f"condition {name} has region {number} twice")
            regions[int(number)] = content
        if name in conditions:
            raise InputError(f"it has the condition {name} twice")
        conditions[name] = _sentence(f"condition {name}", regions)
    return conditions


def _require_references(item: Item, predictions: list[Formula]) -> None:
    for number, formula in enumerate(predictions, 1):
        for region, condition in formula.references:
            if condition not in item.conditions:
                cause = f"the condition {condition}, which it lacks; it has {some(item.conditions)}"
                raise InputError(f"prediction {number} names {cause}")
            if region is not None and region not in item.conditions[condition]:
                raise InputError(f"prediction {number} names region {region}, which its condition {condition} lacks")
