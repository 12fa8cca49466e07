"""The configs of any causal language model that transformers knows."""

import re
from collections.abc import Mapping
from typing import Any

from hf_synlm.inputs.errors import InputError, loading


def fields_named(name: str, **hub: Any) -> dict[str, Any]:
    """The fields of a config file, folder or Hub model, less those that say how its weights were stored."""
    from transformers import AutoConfig

    with loading(f"the config {name}"):
        config = AutoConfig.from_pretrained(name, **hub)
    defaults, stored = type(config)(), ("transformers_version", "architectures", "dtype", "_name_or_path")
    return {key: value for key, value in config.to_diff_dict().items() if hasattr(defaults, key) and key not in stored}


def make_config(architecture: Mapping[str, Any], **from_data: Any) -> Any:
    """The config of any causal LM type, refusing the misspelt fields that transformers lets pass."""
    from huggingface_hub.errors import StrictDataclassError
    from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

    fields = dict(architecture)
    model_type = fields.pop("model_type", None)
    if model_type not in CONFIG_MAPPING or CONFIG_MAPPING[model_type] not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(f"model_type {model_type!r} is not a causal language model that transformers knows")
    config_class = CONFIG_MAPPING[model_type]
    defaults = config_class()
    for name, value in fields.items():
        if isinstance(value, str) and re.fullmatch(r"\d+e-?\d+", value):
            fields[name] = float(value)  # YAML reads 1e-5 as text
        if not hasattr(defaults, name):
            raise InputError(f"{config_class.__name__} has no field {name!r}")
    try:
        return config_class(**(fields | from_data))
    except (StrictDataclassError, ValueError) as error:
        raise InputError(f"{config_class.__name__}: {' '.join(str(error).split())}") from error


def context_size(config: Any) -> int | None:
    """How many tokens the model can read: the block it was trained on, if it has positions at all."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    trained_on = getattr(config, "synlm", {}).get("block_size")
    return min(positions, trained_on or positions) if positions else None
