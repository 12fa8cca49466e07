"""What the package's Hugging Face models share."""

from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END, IGNORED, PAD
from hf_synlm.inputs.errors import InputError

CHECKPOINT_FORMAT = 1
ModelT = TypeVar("ModelT", bound=PreTrainedModel)


def registered(model_class: type[ModelT]) -> type[ModelT]:
    """Make the Auto classes find a model. Its module must also be listed in `registration.MODELS`."""
    AutoConfig.register(model_class.config_class.model_type, model_class.config_class, exist_ok=True)
    AutoModelForCausalLM.register(model_class.config_class, model_class, exist_ok=True)
    return model_class


class SynlmConfig(PreTrainedConfig):
    """`</s>` both starts and ends a sentence."""

    vocab_size: int = 512
    pad_token_id: int | None = PAD
    bos_token_id: int | None = END
    eos_token_id: int | list[int] | None = END
    use_cache: bool = False
    format_version: int = CHECKPOINT_FORMAT

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.format_version > CHECKPOINT_FORMAT:
            raise InputError(f"this checkpoint has format {self.format_version}; upgrade hf_synlm to read it")
        self._require_positive("vocab_size")
        if not (isinstance(rate := getattr(self, "dropout", 0), int | float) and 0 <= rate < 1):
            raise InputError(f"dropout must be at least 0 and under 1, not {rate!r}")

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise InputError(f"{name} must be a positive whole number, not {value!r}")

    def _require_one_of(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in choices:
            raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")


class StatelessModel(PreTrainedModel, GenerationMixin):
    """A model that reads its whole input at every step of generation."""

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        # The default would cut the input to its last token whenever a caller asks for a cache.
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    def _output(self, logits: Tensor, labels: Tensor | None, attention_mask: Tensor | None) -> CausalLMOutput:
        return CausalLMOutput(
            loss=None if labels is None else causal_loss(logits, labels, attention_mask), logits=logits
        )


def label_model(model: Any, encoding: Encoding, block_size: int | None) -> None:
    """Note in the config, of any class, what the model reads."""
    model.config.synlm = {"format_version": CHECKPOINT_FORMAT, "strategy": encoding.strategy, "block_size": block_size}


def scored_labels(labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Each position's next label, ignoring padding and a first token that only padding precedes."""
    following = labels[:, 1:]
    if attention_mask is not None:
        real = attention_mask[:, -labels.shape[1] :].bool()
        following = following.masked_fill(~(real[:, 1:] & real[:, :-1]), IGNORED)
    return torch.nn.functional.pad(following, (0, 1), value=IGNORED)


def causal_loss(logits: Tensor, labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Mean nats a scored token."""
    targets = scored_labels(labels, attention_mask)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def real_tokens(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Which of the input's positions are not padding."""
    if attention_mask is None:
        return torch.ones_like(input_ids, dtype=torch.bool)
    return attention_mask[:, -input_ids.shape[1] :].bool()
