"""The card of an exported dataset, which says where its sentences came from."""

import re
from typing import Any

from hf_synlm.data.hub.rows import DatasetRows
from hf_synlm.reporting.cards import dataset_card

# The Hub's identifiers of licences. If a source's licence is not exactly one of them, apart from
# case and spacing, the card's metadata says `other` and its text quotes the licence.
_HUB_LICENCE = re.compile(
    r"cc-by-2\.[05]|cc-by(-sa|-nc|-nc-sa|-nc-nd)?-[34]\.0|cc-by-nd-4\.0"
    r"|cc0-1\.0|mit|apache-2\.0|gpl-[23]\.0|lgpl-lr|unknown"
)


def licence_of(source: dict[str, Any]) -> str:
    """Return the licence in a description of a `source`. A built-in grammar has this package's."""
    return "MIT" if source.get("built_in") else source.get("licence", "unknown")


def export_card(rows: DatasetRows, configs: list[dict[str, Any]], form: str) -> str:
    """Return the text of an export's README.md.

    Args:
        rows: The dataset.
        configs: For each language, its name and its files.
        form: The export's format.
    """
    provenance = rows.provenance  # the description of the grammar or corpus
    is_synthetic = provenance["kind"] == "grammar"
    metadata: dict[str, Any] = {"pretty_name": f"hf_synlm {rows.name}"}
    if not provenance.get("built_in"):
        metadata["pretty_name"] += f" from {provenance['name']}"
    if is_synthetic:
        metadata["language"] = ["art"]  # ISO 639 for artificial languages
    spelt = re.sub(r"[\s_]+", "-", licence_of(provenance).strip().lower())
    metadata["license"] = spelt if _HUB_LICENCE.fullmatch(spelt) else "other"
    metadata |= {
        "task_categories": ["text-generation"],
        "tags": ["hf_synlm", "synthetic"] if is_synthetic else ["hf_synlm"],
    }
    return dataset_card(
        metadata | {"configs": configs},
        name=rows.name,
        source=provenance,
        form=form,
        first_config=configs[0]["config_name"],
        switches=rows.source.orders.named,  # those whose values make up an order's name
        settings=rows.settings,
        columns=rows.column_names,
    )
