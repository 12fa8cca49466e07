"""SyntaxGym's JSON format (Gauthier et al. 2020)."""

from collections import Counter
from pathlib import Path
from typing import Any

from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.evaluation.suites.items import METRICS, Item, Suite, checked_regions
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at


def syntaxgym_suite(document: Any, path: str | Path, default_name: str) -> Suite:
    meta = _section(document, "meta")
    name = str(meta.get("name") or default_name).strip()
    place, predictions, items = "", [], []
    try:
        metric = str(meta.get("metric") or "sum").lower().strip(" []'")  # it may be a list of one
        if metric not in METRICS:
            raise InputError(
                f"its metric is {meta['metric']!r}; predictions need one of {some(METRICS)}"
            )
        for number, prediction in enumerate(_field(document, "predictions", list), 1):
            place = f", prediction {number}"
            text = prediction if isinstance(prediction, str) else _field(prediction, "formula", str)
            place += f", {text[:200]!r}"
            predictions.append(Formula.parse(text))
        place = ""
        for number, item in enumerate(_field(document, "items", list), 1):
            label = str(
                item.get("item_number", number) if isinstance(item, dict) else number
            ).strip()
            place = f", item {label}"
            items.append(Item(label, _conditions(item)))
            _require_references(items[-1], predictions)
        place = ""
        if not (items and predictions):
            raise InputError(f"it has no {'predictions' if items else 'items'}")
    except InputError as error:
        raise error_at(path, None, f"suite {name}{place}: {error}") from error
    counts = Counter(item.name for item in items)
    repeated = [label for label, count in counts.items() if count > 1]
    if repeated:
        note_at(
            path, None, f"suite {name} has item {some(repeated)} more than once; each was counted"
        )
    region_names = {
        int(key): str(text)
        for key, text in _section(document, "region_meta").items()
        if _is_number(key)
    }
    return Suite(name, items, predictions, region_names, metric=metric)


def _section(document: Any, key: str) -> dict[str, Any]:
    """An optional part of the file, or an empty one."""
    section = document.get(key) if isinstance(document, dict) else None
    return section if isinstance(section, dict) else {}


def _field(record: Any, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), kind):
        raise InputError(f"{key} is missing, or is not {'a list' if kind is list else 'text'}")
    return record[key]


def _is_number(value: object) -> bool:
    return str(value).strip().isdecimal() and len(str(value)) < 10


def _conditions(item: Any) -> dict[str, dict[int, str]]:
    conditions = {}
    for condition in _field(item, "conditions", list):
        name, regions = _field(condition, "condition_name", str).strip(), {}
        for region in _field(condition, "regions", list):
            content = _field(region, "content", str)
            number = region.get("region_number")
            if not _is_number(number):
                raise InputError(
                    f"condition {name} has the region_number {number!r}, which is no whole number"
                )
            if int(number) in regions:
                raise InputError(f"condition {name} has region {number} twice")
            regions[int(number)] = content
        if name in conditions:
            raise InputError(f"it has the condition {name} twice")
        conditions[name] = checked_regions(f"condition {name}", regions)
    return conditions


def _require_references(item: Item, predictions: list[Formula]) -> None:
    for number, formula in enumerate(predictions, 1):
        for region, condition in formula.references:
            if condition not in item.conditions:
                cause = f"the condition {condition}, which it lacks; it has {some(item.conditions)}"
                raise InputError(f"prediction {number} names {cause}")
            if region is not None and region not in item.conditions[condition]:
                cause = f"region {region}, which its condition {condition} lacks"
                raise InputError(f"prediction {number} names {cause}")
