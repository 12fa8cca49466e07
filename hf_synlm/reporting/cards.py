"""The README.md of a saved model or an exported dataset, which the Hub shows as its card."""

import math
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import yaml

from hf_synlm.reporting.templating import markdown_code, template

MODEL_TAG = "hf_synlm"
# A card takes the second name where the user has a README of their own.
CARD_NAMES = ("README.md", "model_card.md")
_HUB_DATASET = re.compile(r"(?:[\w-]+/)?[\w.-]+", re.ASCII)
_TRAVERSALS = {"td": "top-down", "lc": "arc-standard left-corner", "bu": "bottom-up"}


def _render(template_name: str, metadata: Mapping[str, Any], **values: Any) -> str:
    body = template(template_name).render(**values)
    header = yaml.safe_dump(dict(metadata), sort_keys=False, allow_unicode=True)
    return f"---\n{header}---\n\n{body}\n"


def model_card(model: Any, provenance: Mapping[str, Any], citation: str) -> str:
    """Return the README.md of a model, with its results as Hub metadata.

    Args:
        model: The model, which gives its config and its class.
        provenance: Its data, recipe and results, by the names in templates/model_card.md. Its
            `source` describes the data, and may be empty. Its `language` is the variety of the
            data, such as a word order.
        citation: The paper behind the architecture, or an empty string.
    """
    config, source = model.config, provenance["source"]
    metadata: dict[str, Any] = {
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "tags": [MODEL_TAG],
    }
    # The kind is "grammar", "treebank", "text" or the like. If unstated, a digest shows a grammar.
    kind = source.get("kind", "grammar" if provenance["grammar_digest"] else None)
    if kind == "grammar":
        metadata["language"] = ["art"]  # ISO 639 for artificial languages
    # Results on a user's own grammar or treebank must not be filed with those on the built-in one.
    data = provenance["dataset"]
    if not source.get("built_in"):
        data = source.get("name", data)
    result = _hub_result(provenance, source.get("evaluated_on", data))
    if result["metrics"]:
        metadata["model-index"] = [{"name": config.model_type, "results": [result]}]
    # Any other class comes from a plugin, which the card must tell its reader to import.
    package = type(model).__module__.partition(".")[0]
    is_known_class = package in ("transformers", "transformers_modules", "hf_synlm")
    recorded = getattr(config, "synlm", {})  # what hf_synlm noted about the training
    values = {
        **provenance,
        "model_type": config.model_type,
        "data": data,
        "kind": kind,
        "citation": citation,
        "reads": _reads(recorded.get("strategy", "words")),
        "samples": hasattr(model, "sample"),  # whether the card can show that method
        "users_class": None if is_known_class else type(model).__name__,
    }
    return _render("model_card.md", metadata, **values)


def _hub_result(provenance: Mapping[str, Any], evaluated_on: str) -> dict[str, Any]:
    """Return a model's finite results as an entry of the Hub's `model-index`."""
    dataset = {"type": _slug(evaluated_on), "name": evaluated_on, "split": provenance["split"]}
    if provenance["language"]:
        dataset["config"] = provenance["language"]
    metrics = [
        {"type": name, "value": float(value)}
        for name, value in provenance["results"].items()
        if math.isfinite(value)
    ]
    return {"task": {"type": "text-generation"}, "dataset": dataset, "metrics": metrics}


def _slug(name: str) -> str:
    """Return a dataset's name in the only form that the Hub accepts in a card's metadata."""
    if _HUB_DATASET.fullmatch(name):
        return name
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "dataset"


def citations(dataset: str = "wordorder") -> str:
    """Return the papers behind a `dataset`, as a Markdown list.

    The dataset of impossible languages has its own paper, and the others share one list.
    """
    name = "kallini.md" if dataset == "impossible" else "citations.md"
    text = (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")
    return text.removeprefix("## Citations").strip()


def _reads(strategy: str) -> str:
    """Say what a model reads, by a `strategy` such as `words`, `rnng-td` or `mem3`.

    A memory token names the finished subtrees so far, for a model that sees only a short window.
    """
    if strategy == "words":
        return "plain sentences"
    memory = re.fullmatch(r"mem(\d+)", strategy)
    if memory:
        places = f"one after word {memory[1]} and then after every {int(memory[1]) - 1}"
        return f"words and gold memory tokens, {places}"
    traversal = _TRAVERSALS.get(strategy.rpartition("-")[2], markdown_code(strategy))
    return f"words and {traversal} parser actions"


def dataset_card(metadata: Mapping[str, Any], **values: Any) -> str:
    """Return the README.md of an exported dataset.

    Args:
        metadata: The card's YAML header.
        **values: The variables of templates/dataset_card.md.
    """
    return _render("dataset_card.md", metadata, **values)
