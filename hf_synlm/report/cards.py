"""Model and dataset cards."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jinja2
import yaml

_READS = {
    "words": "plain sentences",
    "td": "words and top-down parser actions",
    "lc": "words and arc-standard left-corner parser actions",
    "bu": "words and bottom-up parser actions",
    "rnng-td": "top-down derivations, and plain sentences by beam search",
    "rnng-lc": "left-corner derivations, and plain sentences by beam search",
}


def markdown_code(value: object) -> str:
    """A code span that keeps any text as text, in a table cell too."""
    text = " ".join(str(value).split()).replace("|", r"\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _render(template: str, metadata: Mapping[str, Any], **values: Any) -> str:
    loader = jinja2.PackageLoader("hf_synlm.report")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["code"] = markdown_code
    body = environment.get_template(template).render(**values)
    return f"---\n{yaml.safe_dump(dict(metadata), sort_keys=False, allow_unicode=True)}---\n\n{body}\n"


def model_card(config: Any, provenance: Mapping[str, Any]) -> str:
    metadata: dict[str, Any] = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": ["hf_synlm"]}
    if provenance["grammar_digest"]:
        metadata["language"] = ["art"]  # ISO 639 for artificial languages
    results = {name: float(value) for name, value in provenance["results"].items() if math.isfinite(value)}
    if results:
        dataset = {"type": provenance["dataset"], "name": provenance["dataset"], "split": provenance["split"]}
        result = {
            "task": {"type": "text-generation"},
            "dataset": dataset | ({"config": provenance["language"]} if provenance["language"] else {}),
            "metrics": [{"type": name, "value": value} for name, value in results.items()],
        }
        metadata["model-index"] = [{"name": config.model_type, "results": [result]}]
    reads = _READS[getattr(config, "synlm", {}).get("strategy", "words")]
    return _render("model_card.md", metadata, model_type=config.model_type, reads=reads, **provenance)


def dataset_card(metadata: Mapping[str, Any], **values: Any) -> str:
    return _render("dataset_card.md", metadata, **values)
