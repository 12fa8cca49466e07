"""Model and dataset cards."""

import math
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
import yaml

MODEL_TAG = "hf_synlm"
# A card takes the second name where the user has a README of their own.
CARD_NAMES = ("README.md", "model_card.md")
_HUB_DATASET = re.compile(r"(?:[\w-]+/)?[\w.-]+", re.ASCII)
_ORDERS = {"td": "top-down", "lc": "arc-standard left-corner", "bu": "bottom-up"}


def markdown_code(value: object) -> str:
    """A code span that keeps any text as text, in a table cell too."""
    text = " ".join(str(value).split()).replace("|", r"\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _render(template: str, metadata: Mapping[str, Any], **values: Any) -> str:
    loader = jinja2.PackageLoader("hf_synlm.reporting")
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["code"] = markdown_code
    body = environment.get_template(template).render(**values)
    return (
        f"---\n{yaml.safe_dump(dict(metadata), sort_keys=False, allow_unicode=True)}---\n\n{body}\n"
    )


def model_card(model: Any, provenance: Mapping[str, Any], citation: str) -> str:
    """The README.md of a trained model, with its results as Hub metadata."""
    config, source = model.config, provenance["source"]
    metadata: dict[str, Any] = {
        "library_name": "transformers",
        "pipeline_tag": "text-generation",
        "tags": [MODEL_TAG],
    }
    kind = source.get("kind", "grammar" if provenance["grammar_digest"] else None)
    if kind == "grammar":
        metadata["language"] = ["art"]  # ISO 639 for artificial languages
    # Results on a user's own grammar or treebank must not be filed with those on the built-in one.
    data = (
        provenance["dataset"]
        if source.get("built_in")
        else source.get("name", provenance["dataset"])
    )
    results = {
        name: float(value) for name, value in provenance["results"].items() if math.isfinite(value)
    }
    if results:
        evaluated_on = source.get("evaluated_on", data)
        dataset = {"type": _slug(evaluated_on), "name": evaluated_on, "split": provenance["split"]}
        result = {
            "task": {"type": "text-generation"},
            "dataset": dataset
            | ({"config": provenance["language"]} if provenance["language"] else {}),
            "metrics": [{"type": name, "value": value} for name, value in results.items()],
        }
        metadata["model-index"] = [{"name": config.model_type, "results": [result]}]
    values = {"model_type": config.model_type, "data": data, "kind": kind, "citation": citation}
    home = type(model).__module__.partition(".")[0]
    is_known_class = home in ("transformers", "transformers_modules", "hf_synlm")
    reads = _reads(getattr(config, "synlm", {}).get("strategy", "words"))
    return _render(
        "model_card.md",
        metadata,
        reads=reads,
        samples=hasattr(model, "sample"),
        users_class=None if is_known_class else type(model).__name__,
        **{**provenance, **values},
    )


def _slug(name: str) -> str:
    """Return a dataset's name in the only form that the Hub accepts in a card's metadata."""
    if _HUB_DATASET.fullmatch(name):
        return name
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "dataset"


def citations(dataset: str = "wordorder") -> str:
    """BibTeX for the papers behind a dataset."""
    name = "kallini.md" if dataset == "impossible" else "citations.md"
    return (
        (resources.files(__package__) / "templates" / name)
        .read_text(encoding="utf-8")
        .removeprefix("## Citations")
        .strip()
    )


def _reads(strategy: str) -> str:
    """What a model of this strategy reads, in words."""
    if strategy == "words":
        return "plain sentences"
    if memory := re.fullmatch(r"mem(\d+)", strategy):
        return f"words and gold memory tokens, one after word {memory[1]} and then after every {int(memory[1]) - 1}"
    return f"words and {_ORDERS.get(strategy.rpartition('-')[2], markdown_code(strategy))} parser actions"


def dataset_card(metadata: Mapping[str, Any], **values: Any) -> str:
    """The README.md of an exported dataset."""
    return _render("dataset_card.md", metadata, **values)
