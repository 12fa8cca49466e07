"""The configs of any causal language model that transformers knows."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_synlm.io.errors import InputError, loading, some
from hf_synlm.io.files import shipped_config
from hf_synlm.io.notes import note_at
from hf_synlm.models.hub_names import locate

_OF_STORAGE = {
    "transformers_version",
    "architectures",
    "dtype",
    "_name_or_path",
    "auto_map",
    "synlm",
}
_IMPLEMENTATION = re.compile(r"_?(attn|experts)_implementation\w*")
# Most configs have the first name, perhaps as an alias. MPT has the second, and Whisper the third.
_POSITION_FIELDS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# These number their positions from after the padding token's id.
_POSITIONS_AFTER_PADDING = (
    "camembert",
    "data2vec-text",
    "roberta",
    "roberta-prelayernorm",
    "xlm-roberta",
    "xlm-roberta-xl",
    "xmod",
)


def is_dropout(field: str) -> bool:
    """Return whether a config field of this name is a dropout rate, as transformers names them."""
    return field.endswith(("dropout", "pdrop", "dropout_prob", "dropout_rate"))


def without_dropout(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the config fields other than dropout rates, so that the recipe may choose those."""
    return {name: value for name, value in fields.items() if not is_dropout(name)}


def fields_named(name: str, *, papers_dropout: bool = True, **hub: Any) -> dict[str, Any]:
    """Read the fields of a config, except those that say how weights were stored.

    Args:
        name: A config file, a folder, a file that comes with the package, or a Hub model.
        papers_dropout: Whether a file of the package keeps the paper's dropout. If not, it leaves
            dropout to the converging recipe. Any other config always keeps its own.
        **hub: Options for the Hub, such as `revision`.
    """
    from huggingface_hub.errors import StrictDataclassError
    from transformers import AutoConfig

    # Without its suffix, `gpt2` is the model on the Hub.
    place = name.lower().endswith(".json") and (
        shipped_config(name) or shipped_config(name.removeprefix("configs/"))
    )
    if name.lower().endswith(".json") and not place and not Path(name).exists():
        raise InputError(
            f"there is no config file {name}; gpt2.json and llama.json come with the package"
        )
    found = locate(name if Path(name).exists() else str(place or name), "config", **hub)
    with loading(f"the config {name}", StrictDataclassError):
        config = AutoConfig.from_pretrained(found.path, **found.keywords)
    defaults = type(config)()
    fields = {key: value for key, value in config.to_diff_dict().items() if key not in _OF_STORAGE}
    # Published configs are full of fields from older versions, but in a user's file such a field is a slip.
    if (unknown := [key for key in fields if not hasattr(defaults, key)]) and Path(name).is_file():
        note_at(
            name, None, f"left out {some(unknown)}, which {type(config).__name__} does not have"
        )
    known = {key: value for key, value in fields.items() if key not in unknown}
    return without_dropout(known) if place and not papers_dropout else known


def make_config(architecture: Mapping[str, Any], **from_data: Any) -> Any:
    """The config of any causal LM type, refusing the misspelt fields that transformers lets pass."""
    from huggingface_hub.errors import StrictDataclassError
    from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

    fields = dict(architecture)
    model_type = fields.pop("model_type", None)
    if (
        model_type not in CONFIG_MAPPING
        or CONFIG_MAPPING[model_type] not in MODEL_FOR_CAUSAL_LM_MAPPING
    ):
        raise InputError(
            f"model_type {model_type!r} is not a causal language model that transformers knows"
        )
    config_class = CONFIG_MAPPING[model_type]
    require_no_hub_kernels(config_class.__name__, fields)
    defaults = config_class()
    for name, value in fields.items():
        if isinstance(value, str) and re.fullmatch(r"\d+e-?\d+", value):
            fields[name] = float(value)  # YAML reads 1e-5 as text
        if not hasattr(defaults, name):
            raise InputError(f"{config_class.__name__} has no field {name!r}")
        if isinstance(getattr(defaults, name), bool) and value not in (True, False, None):
            raise InputError(
                f"{config_class.__name__}: {name} must be true or false, not {value!r}"
            )
    try:
        return config_class(**(fields | from_data))
    except (StrictDataclassError, ValueError, AttributeError) as error:
        raise InputError(f"{config_class.__name__}: {' '.join(str(error).split())}") from error


def require_no_hub_kernels(name: str, fields: Any) -> None:
    """Refuse a config that names a kernel on the Hub, which transformers would download and run.

    Args:
        name: The config's name, for the message.
        fields: Its fields, with those of any config inside it.
    """
    if not isinstance(fields, Mapping):
        return
    for key, value in fields.items():
        if _IMPLEMENTATION.fullmatch(str(key)) and "/" in str(value):
            raise InputError(
                f"{name}: {key} names code to download and run ({value}), which a config may not "
                "do; take that field out"
            )
        require_no_hub_kernels(name, value)


def position_limit(config: Any) -> int | None:
    """Return the most tokens that a model of this `config` can read, or None if it has no limit."""
    config = config.get_text_config()
    limits = (getattr(config, name, None) for name in _POSITION_FIELDS)
    positions = next((limit for limit in limits if limit and limit > 0), None)
    if positions and config.model_type in _POSITIONS_AFTER_PADDING:
        return int(positions - (config.pad_token_id or 0) - 1)
    return positions


def context_size(config: Any) -> int | None:
    """Return the tokens that a model reads at once: its training block, if it has positions."""
    positions = position_limit(config)
    trained_on = getattr(config, "synlm", {}).get("block_size")
    return min(positions, trained_on or positions) if positions else None
