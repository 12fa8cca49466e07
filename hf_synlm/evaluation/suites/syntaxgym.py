"""SyntaxGym's JSON format (Gauthier et al. 2020).

A suite has items and predictions. An item has one sentence in each of several conditions, cut into
numbered regions. A prediction is a formula that compares the surprisals of regions.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.evaluation.suites.items import METRICS, Item, Suite, checked_regions
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at


def syntaxgym_suite(document: Any, path: str | Path, default_name: str) -> Suite:
    """Check a SyntaxGym document, and make a suite of it.

    Args:
        document: The parsed JSON.
        path: Its file, for messages.
        default_name: The suite's name if the document gives none.

    Raises:
        InputError: If the document is faulty. The message names the prediction or the item.
    """
    meta = _section(document, "meta")
    name = str(meta.get("name") or default_name).strip()
    predictions = []
    items = []
    place = ""  # the part of the suite that is being read, for the message of any error
    try:
        metric = _metric(meta)
        for number, prediction in enumerate(_field(document, "predictions", list), 1):
            place = f", prediction {number}"
            text = prediction if isinstance(prediction, str) else _field(prediction, "formula", str)
            place += f", {text[:200]!r}"
            predictions.append(Formula.parse(text))
        place = ""
        for number, item in enumerate(_field(document, "items", list), 1):
            own_number = item.get("item_number", number) if isinstance(item, dict) else number
            label = str(own_number).strip()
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
        cause = f"suite {name} has item {some(repeated)} more than once"
        note_at(path, None, f"{cause}; each was counted")
    regions = _section(document, "region_meta")
    region_names = {int(key): str(text) for key, text in regions.items() if _is_number(key)}
    return Suite(name, items, predictions, region_names, metric=metric)


def _metric(meta: dict[str, Any]) -> str:
    """Return how the surprisals of a region's tokens make its value, such as by their `sum`."""
    # It may be a list of one, which prints as ['sum'], so brackets and quotes are stripped.
    metric = str(meta.get("metric") or "sum").lower().strip(" []'")
    if metric not in METRICS:
        cause = f"its metric is {meta['metric']!r}"
        raise InputError(f"{cause}; predictions need one of {some(METRICS)}")
    return metric


def _section(document: Any, key: str) -> dict[str, Any]:
    """Return an optional part of the document, which is empty if the document lacks it."""
    section = document.get(key) if isinstance(document, dict) else None
    return section if isinstance(section, dict) else {}


def _field(record: Any, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), kind):
        raise InputError(f"{key} is missing, or is not {'a list' if kind is list else 'text'}")
    return record[key]


def _is_number(value: object) -> bool:
    """Return whether a `value` is a whole number, and short enough to be that of a region."""
    return str(value).strip().isdecimal() and len(str(value)) < 10


def _conditions(item: Any) -> dict[str, dict[int, str]]:
    """Return the text of each region of an item, by its condition's name and its number."""
    conditions = {}
    for condition in _field(item, "conditions", list):
        name = _field(condition, "condition_name", str).strip()
        regions = {}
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
    """Refuse an item that lacks a condition or a region that some prediction names."""
    for number, formula in enumerate(predictions, 1):
        for region, condition in formula.references:
            if condition not in item.conditions:
                cause = f"the condition {condition}, which it lacks; it has {some(item.conditions)}"
                raise InputError(f"prediction {number} names {cause}")
            is_whole_sentence = region is None
            if not is_whole_sentence and region not in item.conditions[condition]:
                cause = f"region {region}, which its condition {condition} lacks"
                raise InputError(f"prediction {number} names {cause}")
