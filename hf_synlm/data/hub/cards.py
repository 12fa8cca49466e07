"""The card of an exported dataset, which says where its sentences came from."""

import re
from typing import Any

from hf_synlm.data.hub.rows import DatasetRows
from hf_synlm.reporting.cards import dataset_card

# Only a plain statement of one of these becomes the Hub's identifier. The card quotes any other.
_HUB_LICENCE = re.compile(
    r"cc-by-2\.[05]|cc-by(-sa|-nc|-nc-sa|-nc-nd)?-[34]\.0|cc-by-nd-4\.0"
    r"|cc0-1\.0|mit|apache-2\.0|gpl-[23]\.0|lgpl-lr|unknown"
)


def licence_of(source: dict[str, Any]) -> str:
    """Return the licence of a dataset's `source`. A built-in grammar has this package's."""
    return "MIT" if source.get("built_in") else source.get("licence", "unknown")


def export_card(rows: DatasetRows, configs: list[dict[str, Any]], form: str) -> str:
    """Return the text of an export's README.md.

    Args:
        rows: The dataset.
        configs: For each language, its name and its files.
        form: The export's format.
    """
    source = rows.provenance
    is_synthetic = source["kind"] == "grammar"
    metadata: dict[str, Any] = {"pretty_name": f"hf_synlm {rows.name}"}
    if not source.get("built_in"):
        metadata["pretty_name"] += f" from {source['name']}"
    if is_synthetic:
        metadata["language"] = ["art"]  # ISO 639 for artificial languages
    spelt = re.sub(r"[\s_]+", "-", licence_of(source).strip().lower())
    metadata["license"] = spelt if _HUB_LICENCE.fullmatch(spelt) else "other"
    metadata |= {
        "task_categories": ["text-generation"],
        "tags": ["hf_synlm", "synthetic"] if is_synthetic else ["hf_synlm"],
    }
    return dataset_card(
        metadata | {"configs": configs},
        name=rows.name,
        source=source,
        form=form,
        first_config=configs[0]["config_name"],
        switches=rows.source.orders.named,
        settings=rows.settings,
        columns=rows.column_names,
    )
