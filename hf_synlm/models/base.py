"""What the package's Hugging Face models share."""

from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    GenerationMixin,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import CausalLMOutput

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, PAD
from hf_synlm.io.errors import InputError
from hf_synlm.io.files import write_atomically
from hf_synlm.models.forward import headless, scored_labels, taking_stock_keywords

CHECKPOINT_FORMAT = 1
LOADER = "import_hf_synlm"
_LOADER_CODE = """# This model's classes are in the package hf_synlm. After `import hf_synlm` this file is not needed.
import hf_synlm
from transformers import CONFIG_MAPPING

Config = CONFIG_MAPPING[{model_type!r}]
"""
ModelT = TypeVar("ModelT", bound=PreTrainedModel)


def registered(model_class: type[ModelT]) -> type[ModelT]:
    """Make the Auto classes find a model, and let its `forward` take the keywords that stock models take.

    Its module must also be listed in `registration.MODELS`.
    """
    model_class.forward = taking_stock_keywords(model_class.forward)
    AutoConfig.register(
        model_class.config_class.model_type, model_class.config_class, exist_ok=True
    )
    AutoModelForCausalLM.register(model_class.config_class, model_class, exist_ok=True)
    AutoModel.register(model_class.config_class, headless(model_class), exist_ok=True)
    return model_class


class SynlmConfig(PreTrainedConfig):
    """The base class of the package's configs. `</s>` both starts and ends a sentence."""

    vocab_size: int = 512
    pad_token_id: int | None = PAD
    bos_token_id: int | None = END
    eos_token_id: int | list[int] | None = END
    use_cache: bool = False
    format_version: int = CHECKPOINT_FORMAT

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.format_version > CHECKPOINT_FORMAT:
            raise InputError(
                f"this checkpoint has format {self.format_version}; upgrade hf_synlm to read it"
            )
        self._require_positive("vocab_size")
        if not (isinstance(rate := getattr(self, "dropout", 0), int | float) and 0 <= rate < 1):
            raise InputError(f"dropout must be at least 0 and under 1, not {rate!r}")

    def save_pretrained(
        self, save_directory: Any, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """Also save a file that imports the package. Without it, a user who forgets is told to upgrade transformers."""
        self.auto_map = {"AutoConfig": f"{LOADER}.Config"}
        write_atomically(
            Path(save_directory) / f"{LOADER}.py", _LOADER_CODE.format(model_type=self.model_type)
        )
        super().save_pretrained(save_directory, push_to_hub, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing. Loading through that file calls this, after which saving would copy the package's source."""

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise InputError(f"{name} must be a positive whole number, not {value!r}")

    def _require_one_of(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in choices:
            raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")


class SynlmModel(PreTrainedModel, GenerationMixin):
    """The base class of the package's models. `forward` makes the `cache`, such as a `forward.StateCache`."""

    _is_stateful = True

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def named_weights(self) -> dict[str, Tensor]:
        """The parameters by name, even in the replicas of DataParallel, where `named_parameters` is empty."""
        if not getattr(self, "_is_replica", False):
            return dict(self.named_parameters())
        return {
            f"{place}.{name}".lstrip("."): weight
            for place, module in self.named_modules()
            for name, weight in module._former_parameters.items()
        }

    def _cache(self, cache: Any, use_cache: bool | None, labels: Tensor | None, kind: type) -> Any:
        """The caller's cache, a new one of this kind if one is wanted, or None."""
        if cache is not None and not isinstance(cache, kind):
            raise InputError(
                f"{type(self).__name__} takes only the cache that it returns, not {type(cache).__name__}"
            )
        is_wanted = self.config.use_cache and labels is None if use_cache is None else use_cache
        return kind() if cache is None and is_wanted else cache


class StatelessModel(SynlmModel):
    """A model that reads its whole input at every step of generation."""

    _is_stateful = False

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        # The default would cut the input to its last token whenever a caller asks for a cache.
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    def _output(
        self, logits: Tensor, labels: Tensor | None, attention_mask: Tensor | None
    ) -> CausalLMOutput:
        return CausalLMOutput(
            loss=None if labels is None else causal_loss(logits, labels, attention_mask),
            logits=logits,
        )


def label_model(model: Any, encoding: Encoding, block_size: int | None) -> None:
    """Note in the config, of any class, what the model reads. One that is trained further keeps its preparation."""
    notes: dict[str, Any] = {
        "format_version": CHECKPOINT_FORMAT,
        "strategy": encoding.strategy,
        "block_size": block_size,
    }
    if encoding.subwords.counts is not None:
        notes["preparation"] = vars(encoding.subwords.preparation)
    model.config.synlm = getattr(model.config, "synlm", {}) | notes


def causal_loss(logits: Tensor, labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Mean nats a scored token."""
    targets = scored_labels(labels, attention_mask)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def real_tokens(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Which of the input's positions are not padding."""
    if attention_mask is None:
        return torch.ones_like(input_ids, dtype=torch.bool)
    return attention_mask[:, -input_ids.shape[1] :].bool()
