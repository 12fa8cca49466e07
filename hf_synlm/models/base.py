"""The base classes and shared functions of the package's Hugging Face models."""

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

# The version of the format in which models are saved. A checkpoint of a later one is refused.
CHECKPOINT_FORMAT = 1
# The name of the Python file that `SynlmConfig.save_pretrained` puts in each checkpoint.
LOADER = "import_hf_synlm"
_LOADER_CODE = (
    "# This model's classes are in the package hf_synlm. "
    "After `import hf_synlm` this file is not needed.\n"
    "import hf_synlm\n"
    "from transformers import CONFIG_MAPPING\n"
    "\n"
    "Config = CONFIG_MAPPING[{model_type!r}]\n"
)
ModelT = TypeVar("ModelT", bound=PreTrainedModel)


def registered(model_class: type[ModelT]) -> type[ModelT]:
    """Register a model class with transformers' Auto classes. Use this as a decorator.

    The class's `forward` is also made to accept the keywords that transformers' own models take.
    Its module must be listed in `registration.MODELS`.

    Args:
        model_class: A causal language model with a `config_class`.

    Returns:
        The same class.
    """
    config_class = model_class.config_class
    model_class.forward = taking_stock_keywords(model_class.forward)
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModelForCausalLM.register(config_class, model_class, exist_ok=True)
    returning_hidden_states = headless(model_class)
    AutoModel.register(config_class, returning_hidden_states, exist_ok=True)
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
        rate = getattr(self, "dropout", 0)
        if not (isinstance(rate, int | float) and 0 <= rate < 1):
            raise InputError(f"dropout must be at least 0 and under 1, not {rate!r}")

    def save_pretrained(
        self, save_directory: Any, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """Save the config, and beside it a small Python file that imports this package.

        Without that file, a user who forgets `import hf_synlm` is wrongly told to upgrade
        transformers. `save_directory` and `push_to_hub` are as in transformers.
        """
        self.auto_map = {"AutoConfig": f"{LOADER}.Config"}
        code = _LOADER_CODE.format(model_type=self.model_type)
        write_atomically(Path(save_directory) / f"{LOADER}.py", code)
        super().save_pretrained(save_directory, push_to_hub, **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing, whatever the `auto_class`.

        Loading through the file that `save_pretrained` writes calls this. If it had its usual
        effect, the next save would copy this package's source into the checkpoint.
        """

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise InputError(f"{name} must be a positive whole number, not {value!r}")

    def _require_one_of(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in choices:
            raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")


class SynlmModel(PreTrainedModel, GenerationMixin):
    """The base class of the package's models.

    `generate` does not make a cache for them. Their `forward` makes its own, such as a
    `forward.StateCache`.
    """

    _is_stateful = True  # the cache cannot take a token back; only some transformers versions ask

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        """Tell `generate` not to make its usual cache of keys and values."""
        return False

    def named_weights(self) -> dict[str, Tensor]:
        """Return the parameters by name.

        Unlike `named_parameters`, this also works in the replicas that DataParallel makes. They
        have no parameters, and keep their copies of the weights in `_former_parameters`.
        """
        if not getattr(self, "_is_replica", False):
            return dict(self.named_parameters())
        return {
            f"{place}.{name}".lstrip("."): weight
            for place, module in self.named_modules()
            for name, weight in module._former_parameters.items()
        }

    def _cache(self, cache: Any, use_cache: bool | None, labels: Tensor | None, kind: type) -> Any:
        """Return the caller's cache, or a new one of this `kind` if one is wanted, or None.

        A call with `labels` is for a loss, so it gets a new cache only if `use_cache` asks for one.
        """
        self._require_cache_kind(cache, kind)
        if use_cache is None:
            use_cache = self.config.use_cache and labels is None
        return kind() if cache is None and use_cache else cache

    def _require_cache_kind(self, cache: Any, kind: type) -> None:
        if cache is not None and not isinstance(cache, kind):
            raise InputError(
                f"{type(self).__name__} takes only the cache that it returns, not "
                f"{type(cache).__name__}"
            )


class StatelessModel(SynlmModel):
    """A model that reads its whole input at every step of generation."""

    _is_stateful = False

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Pass all of `input_ids` and `attention_mask` on to the next step of generation.

        transformers would keep only the last token whenever a caller asks for a cache.
        """
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    def _output(
        self, logits: Tensor, labels: Tensor | None, attention_mask: Tensor | None
    ) -> CausalLMOutput:
        loss = None if labels is None else causal_loss(logits, labels, attention_mask)
        return CausalLMOutput(loss=loss, logits=logits)


def record_reading(model: Any, encoding: Encoding, block_size: int | None) -> None:
    """Record what a model reads, in the field `synlm` of its config.

    The record's `strategy` says what the model reads besides words, such as parser actions. Its
    `preparation` says what was done to the training text, such as lowercasing. A model that is
    trained further keeps the `preparation` of its first text. Its `encoding` then comes from a
    saved tokenizer, which shows in that it has no counts of words.

    Args:
        model: A Hugging Face model of any class.
        encoding: What turned its training trees into ids.
        block_size: The tokens in a training block, or None if it read whole sentences.
    """
    recorded: dict[str, Any] = {
        "format_version": CHECKPOINT_FORMAT,
        "strategy": encoding.strategy,
        "block_size": block_size,
    }
    if encoding.subwords.counts is not None:  # the words of its training text are known
        recorded["preparation"] = vars(encoding.subwords.preparation)
    model.config.synlm = getattr(model.config, "synlm", {}) | recorded


def causal_loss(logits: Tensor, labels: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Compute the mean cost in nats of predicting each label from the position before it.

    A label is left out if it is -100, or if it or the token before it is padding.

    Args:
        logits: The model's output, as [rows, time, vocabulary].
        labels: The ids as [rows, time], not yet shifted by one position.
        attention_mask: 0 for padding, or None if there is none.
    """
    targets = scored_labels(labels, attention_mask)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())


def real_tokens(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Return a mask of [rows, time] that is true where `input_ids` is not padding.

    The `attention_mask` may also cover earlier tokens, which are already in a cache.
    """
    if attention_mask is None:
        return torch.ones_like(input_ids, dtype=torch.bool)
    return attention_mask[:, -input_ids.shape[1] :].bool()
