"""The paper's neural architectures by name, and building one for a corpus."""

import re
from collections.abc import Mapping
from typing import Any

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END, PAD
from hf_synlm.inputs.errors import InputError, loading
from hf_synlm.trees.forest import Forest

RNNG_TYPE = "synlm_rnng"
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "transformer": {
        "model_type": "xglm", "num_layers": 2, "d_model": 128, "ffn_dim": 512, "attention_heads": 2,
        "dropout": 0.3, "attention_dropout": 0.1, "max_position_embeddings": 1024,
    },
    "lstm": {"model_type": "synlm_recurrent"},
    "srn": {"model_type": "synlm_recurrent", "cell": "tanh", "embedding_size": 64, "hidden_size": 64},
    "rnng": {"model_type": RNNG_TYPE},
    "srnng": {"model_type": RNNG_TYPE, "cell": "tanh", "hidden_size": 64},
}  # fmt: skip


def architecture_named(name: str, **hub: Any) -> dict[str, Any]:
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


def build_model(architecture: Mapping[str, Any], encoding: Encoding, train: Forest) -> Any:
    """A new model, initialised from torch's global generator."""
    from transformers import AutoModelForCausalLM

    from hf_synlm.models.rnng.configuration import data_settings
    from hf_synlm.models.transformer.grouped import initialise_like_fairseq

    from_data = {"vocab_size": len(encoding.tokens), "pad_token_id": PAD, "bos_token_id": END, "eos_token_id": END}
    if architecture.get("model_type") == RNNG_TYPE:
        from_data |= data_settings(encoding, train)
    model = AutoModelForCausalLM.from_config(make_config(architecture, **from_data))
    if model.config.model_type == "xglm":
        initialise_like_fairseq(model)
    return model
