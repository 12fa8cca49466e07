"""What a checkpoint records of its training, so that it can be resumed as it was started."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import read_text

RECORD_FILE = "training_record.json"
RECORD_FORMAT = 1


@dataclass(frozen=True)
class TrainingRecord:
    """How a training was started.

    Attributes:
        recipe_name: The set of defaults, such as the learning rate, that a new model was given.
            It is None for a model that was opened and trained further.
        recipe: The values that the training used, by the names of their flags, and
            `world_size`, the number of processes that trained together.
        tokens_digest: The SHA-256 of the training examples, if it is known.
        data: The settings of the data. They explain a difference between two digests.
    """

    recipe_name: str | None
    recipe: dict[str, Any]
    tokens_digest: str | None
    data: dict[str, Any]

    def text(self) -> str:
        """Return the content of the record's file."""
        fields = {"format_version": RECORD_FORMAT} | asdict(self)
        return json.dumps(fields, indent=1, ensure_ascii=False, default=str) + "\n"


def read_record(folder: Path) -> TrainingRecord | None:
    """Return the record in the checkpoint `folder`, or None if it has none."""
    path = folder / RECORD_FILE
    if not path.is_file():
        return None
    fields = parse_json(path, None, read_text(path), required="format_version")
    version = fields.pop("format_version")
    if isinstance(version, int) and version > RECORD_FORMAT:
        raise error_at(path, None, f"format {version} needs a newer hf_synlm")
    has_dicts = all(isinstance(fields.get(name), dict) for name in ("recipe", "data"))
    has_all_fields = fields.keys() == TrainingRecord.__dataclass_fields__.keys()
    if not (version == RECORD_FORMAT and has_dicts and has_all_fields):
        cause = "damaged: its fields are not those of a training record; name an earlier checkpoint"
        raise error_at(path, None, cause)
    return TrainingRecord(**fields)
