"""Opening a PEFT adapter, such as a LoRA, on top of its base model."""

import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.io.errors import InputError, loading
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_model_not_output
from hf_synlm.models.hub_names import ModelPlace, locate

_VIRTUAL_TOKENS = (
    "puts virtual tokens in front of the text, as prompt tuning and prefix tuning do, so its "
    "scores would not be those of the text's own tokens; use an adapter of weights, such as a LoRA"
)


class Adapter(NamedTuple):
    """A PEFT adapter that has been found, but not yet loaded.

    Attributes:
        name: The adapter's name, as the user typed it.
        place: Where the adapter's files are.
        base: Where its base model is.
    """

    name: str
    place: ModelPlace
    base: ModelPlace

    @property
    def tokenizer_place(self) -> ModelPlace:
        """The place of the tokenizer, which is the base model's unless the adapter has one."""
        return self.place if _file_of(self.place, "tokenizer_config.json") else self.base

    def merged_into(self, model: Any) -> Any:
        """Return the base `model` with the adapter's changes made to its weights."""
        from peft import PeftModel

        access = _hub_access(self.place)
        # `loading` turns a failure, here of any type, into an InputError that names the adapter.
        with loading(f"the adapter {self.name}", Exception), warnings.catch_warnings():
            # PEFT only warns of missing weights, and would leave the base model unchanged.
            warnings.filterwarnings("error", ".*missing adapter keys")
            adapted = PeftModel.from_pretrained(model, self.place.path, **access)
            merged = adapted.merge_and_unload()
        return merged.requires_grad_()  # PEFT froze the weights, and the caller may train them


def adapter_at(name: str, place: ModelPlace, **hub: Any) -> Adapter | None:
    """Return the adapter at a place, or None if that holds an ordinary model.

    Args:
        name: What the user called it.
        place: Where it is.
        hub: The keywords that say how to download its base model.

    Raises:
        InputError: The adapter cannot be used for scoring, or names code to import.
    """
    file = _file_of(place, "adapter_config.json")
    if file is None:
        return None
    with loading(f"the adapter {name}", TypeError):
        config = dict(json.loads(file.read_bytes()))
    if config.get("num_virtual_tokens"):
        raise InputError(f"{name} {_VIRTUAL_TOKENS}")
    if config.get("megatron_config"):  # PEFT would import the module that `megatron_core` names
        raise InputError(f"{name} is an adapter for Megatron, which is not supported")
    if _file_of(place, "config.json") and _has_own_weights(place):
        note(f"{name} holds a model and an adapter, so the adapter was applied to that model")
        return None  # transformers loads the two together
    base_name = config.get("base_model_name_or_path")
    if not isinstance(base_name, str) or not base_name:
        raise InputError(f"{file}: it names no base model; fill in base_model_name_or_path")
    require_model_not_output(base_name)  # the command must not write over the base's files
    # A message then says "cannot load the base of NAME, BASE_NAME".
    base = locate(base_name, f"base of {name},", **hub | {"revision": config.get("revision")})
    if _file_of(base, "adapter_config.json"):
        raise InputError(f"the base of {name}, {base_name}, is an adapter too; merge that first")
    return Adapter(name, place, base)


def require_no_virtual_tokens(name: str, model: Any) -> None:
    """Refuse an open PEFT `model`, called `name`, that reads more than the tokens it is given."""
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise InputError(f"{name} {_VIRTUAL_TOKENS}")


def _hub_access(place: ModelPlace) -> dict[str, Any]:
    """Return the keywords that a download from this place needs."""
    return {key: place.keywords.get(key) for key in ("revision", "cache_dir", "token")}


def _has_own_weights(place: ModelPlace) -> bool:
    """Say whether a folder holds a whole model's weights.

    On the Hub the answer is no, since transformers then always loads the base that is named.
    """
    folder = Path(place.path)
    return any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin"))


def _file_of(place: ModelPlace, name: str) -> Path | None:
    """Return one of a model's small files, which is downloaded if need be, or None."""
    if place.commit is None:  # a folder, and not a repository on the Hub
        path = Path(place.path, name)
        return path if path.is_file() else None
    from transformers.utils import cached_file

    try:
        return Path(cached_file(place.path, name, **_hub_access(place)))
    except OSError:
        return None
