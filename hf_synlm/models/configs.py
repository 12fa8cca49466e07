"""Reading, making and checking the config of any causal language model in transformers."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_synlm.io.errors import InputError, loading, some
from hf_synlm.io.files import shipped_config
from hf_synlm.io.notes import note_at
from hf_synlm.models.hub_names import locate

# These fields describe how a model was saved, and not its architecture. `synlm` holds what this
# package records of its training.
_STORAGE_FIELDS = {
    "transformers_version",
    "architectures",
    "dtype",
    "_name_or_path",
    "auto_map",
    "synlm",
}
# The fields that choose the code of a layer. A value with a slash names a repository on the Hub.
_IMPLEMENTATION = re.compile(r"_?(attn|experts)_implementation\w*")
# Most configs use the first name, at least as an alias. MPT uses the second, and Whisper the third.
_POSITION_FIELDS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# These model types number their positions from just after the padding token's id.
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
    """Return whether a config `field` is a dropout rate, judging by its name."""
    return field.endswith(("dropout", "pdrop", "dropout_prob", "dropout_rate"))


def without_dropout(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the config fields other than dropout rates, so that training may choose those."""
    return {name: value for name, value in fields.items() if not is_dropout(name)}


def fields_named(name: str, *, papers_dropout: bool = True, **hub: Any) -> dict[str, Any]:
    """Read the fields of a config, except those that say how weights were stored.

    Args:
        name: A config file, a folder, a file that comes with the package, or a Hub model.
        papers_dropout: Whether a file of the package keeps the dropout of Kuribayashi et al.
            (2024). If not, training chooses the dropout. Any other config always keeps its own.
        **hub: Options for the Hub, such as `revision`.
    """
    from huggingface_hub.errors import StrictDataclassError
    from transformers import AutoConfig

    shipped = _shipped_file(name)
    found = locate(str(shipped or name), "config", **hub)
    with loading(f"the config {name}", StrictDataclassError):
        config = AutoConfig.from_pretrained(found.path, **found.keywords)
    defaults = type(config)()
    saved = config.to_diff_dict()  # the fields that a saved config.json would have
    fields = {key: value for key, value in saved.items() if key not in _STORAGE_FIELDS}
    unknown = [key for key in fields if not _has_field(defaults, key)]
    # Published configs are full of fields from older versions of transformers. In a user's own
    # file, an unknown field is more likely a mistake.
    if unknown and Path(name).is_file():
        message = f"left out {some(unknown)}, which {type(config).__name__} does not have"
        note_at(name, None, message)
    known = {key: value for key, value in fields.items() if key not in unknown}
    return without_dropout(known) if shipped and not papers_dropout else known


def _has_field(config: Any, name: str) -> bool:
    """Return whether the models of a `config`'s class read a field of this name."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    if hasattr(config, name):
        return True
    if name != "head_dim" or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return False
    # Some models, such as Qwen2, read `head_dim` although their config class does not declare it.
    module: Any = inspect.getmodule(MODEL_FOR_CAUSAL_LM_MAPPING[type(config)])
    return 'self.head_dim = getattr(config, "head_dim"' in inspect.getsource(module)


def _shipped_file(name: str) -> Path | None:
    """Return the package's config file that a `name` means, or None if it means another config."""
    # Only a name with the suffix can be a file of the package: `gpt2` is the model on the Hub.
    if not name.lower().endswith(".json"):
        return None
    # A checkout has the package's own files in configs/, so that prefix may stand before a name.
    shipped = shipped_config(name) or shipped_config(name.removeprefix("configs/"))
    path = Path(name)
    if path.exists():
        # A file with the same name but other content is the user's.
        is_same = shipped and path.is_file() and path.read_bytes() == shipped.read_bytes()
        return shipped if is_same else None
    if not shipped:
        raise InputError(
            f"there is no config file {name}; gpt2.json and llama.json come with the package"
        )
    return shipped


def make_config(architecture: Mapping[str, Any], **from_data: Any) -> Any:
    """Make the config of a causal language model.

    Args:
        architecture: The config's fields, including `model_type`.
        **from_data: The fields that the corpus decides, which override those.

    Returns:
        The Hugging Face config.

    Raises:
        InputError: A field is invalid or misspelt. transformers alone would accept a misspelling.
    """
    from huggingface_hub.errors import StrictDataclassError
    from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING

    fields = dict(architecture)
    model_type = fields.pop("model_type", None)
    is_known = model_type in CONFIG_MAPPING
    if not is_known or CONFIG_MAPPING[model_type] not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(
            f"model_type {model_type!r} is not a causal language model that transformers knows"
        )
    config_class = CONFIG_MAPPING[model_type]
    require_no_hub_kernels(config_class.__name__, fields)
    defaults = config_class()
    for name, value in fields.items():
        if isinstance(value, str) and re.fullmatch(r"\d+e-?\d+", value):
            fields[name] = float(value)  # YAML reads 1e-5 as text
        if not _has_field(defaults, name):
            raise InputError(f"{config_class.__name__} has no field {name!r}")
        if isinstance(getattr(defaults, name, None), bool) and value not in (True, False, None):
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
        fields: Its fields. A value that is itself a mapping is checked too, and others are skipped.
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
    # Some configs, such as XLNet's, give -1 for no limit.
    positions = next((limit for limit in limits if limit and limit > 0), None)
    if positions and config.model_type in _POSITIONS_AFTER_PADDING:
        return int(positions - (config.pad_token_id or 0) - 1)
    return positions


def context_size(config: Any) -> int | None:
    """Return how many tokens a model with this `config` should read at once.

    That is the length of its training blocks, if it records one, and otherwise its limit of
    positions. It is None for a model without such a limit, such as an LSTM.
    """
    positions = position_limit(config)
    trained_on = getattr(config, "synlm", {}).get("block_size")
    return min(positions, trained_on or positions) if positions else None
