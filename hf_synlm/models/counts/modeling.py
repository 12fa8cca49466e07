"""The Hugging Face base class of the models that back off in a trie of n-grams.

These are the n-gram model and the windowed model, which reads memory tokens among its words.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutput, CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.subwords import END
from hf_synlm.io.errors import InputError
from hf_synlm.models.base import SynlmConfig, real_tokens
from hf_synlm.models.counts.trie import NO_CHOICE, BackoffModel, Trie, next_probabilities, walk
from hf_synlm.models.forward import widest_float
from hf_synlm.models.ngram.stepper import NgramStepper
from hf_synlm.models.stepping import StepperCache, SteppingModel
from hf_synlm.search.stepper import Stepper

# A checkpoint stores these arrays of a `BackoffModel`, each with an entry for every node. `key`
# names its parent and last token, `probability` is that token's, and `backoff` is the node's weight
# as a context. `choice` is the memory token that is inserted after it, if any.
_ARRAYS = ("key", "probability", "backoff", "choice")


class CountedConfig(SynlmConfig):
    """The config of a model of counts. Fitting sets these fields.

    A subclass adds `context`, which is the most tokens that a prediction depends on.

    Attributes:
        nodes: The number of nodes in the trie.
        unseen: The probability of a token that has no unigram.
    """

    nodes: int = 0
    unseen: float = 0.0


@dataclass(frozen=True)
class _LoadedCounts:
    """The buffers as NumPy arrays, with the `key` tensor that shows when they are out of date."""

    key: Tensor
    model: BackoffModel


class CountedModel(SteppingModel):
    """A back-off model over a trie, whose sizes are in its `config`.

    The logits are float64 log probabilities, and `</s>` starts a new sentence. Probabilities are
    stored as the bits of float64 in int64 buffers, so that neither `dtype` nor `half()` can round
    them.
    """

    def __init__(self, config: CountedConfig) -> None:
        super().__init__(config)
        for name in _ARRAYS:
            self.register_buffer(name, torch.zeros(config.nodes, dtype=torch.int64))
        self._loaded: _LoadedCounts | None = None
        self.post_init()

    def _init_weights(self, module: torch.nn.Module) -> None:
        """Do nothing, since the model has no random weights."""

    @property
    def device(self) -> torch.device:
        """The device of the buffers. transformers would look for a parameter, and there is none."""
        return self.key.device

    @property
    def dtype(self) -> torch.dtype:
        """The type that transformers asks for. There are no parameters, and logits are float64."""
        return torch.float32

    @classmethod
    def _from_counts(cls, counted: BackoffModel, **settings: Any) -> Self:
        """Make a model that holds the arrays of `counted`. The `settings` go into its config."""
        # The trie lists shorter n-grams first, and may have longer ones than the model uses.
        nodes = counted.trie.nodes_up_to(length=counted.context + 1)
        model = cls(cls.config_class(nodes=nodes, unseen=float(counted.unseen), **settings))
        has_memory_tokens = len(counted.choice) > 0
        choice = counted.choice if has_memory_tokens else np.full(nodes, NO_CHOICE)
        arrays = (
            counted.trie.key,
            counted.probability.view(np.int64),
            counted.backoff.view(np.int64),
            choice,
        )
        for name, array in zip(_ARRAYS, arrays, strict=True):
            getattr(model, name).copy_(torch.from_numpy(array[:nodes]))
        return model.eval()

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        """Load as torch does. It copies into the same tensors, which `_counts` would not notice."""
        super()._load_from_state_dict(*arguments, **options)
        self._loaded = None

    def _counts(self) -> BackoffModel:
        """Return the back-off model in the buffers. It is rebuilt if they have been replaced."""
        if not self.config.nodes:
            raise InputError(
                f"this model has no counts yet: make one with {type(self).__name__}.fit"
            )
        if self._loaded is None or self._loaded.key is not self.key:
            buffers = [getattr(self, name).cpu().numpy() for name in _ARRAYS]
            key, probability, backoff, choice = buffers
            model = BackoffModel(
                trie=Trie.of(key),
                probability=probability.view(np.float64),
                backoff=backoff.view(np.float64),
                unseen=self.config.unseen,
                context=self.config.context,
                choice=choice.astype(np.int32),
            )
            self._loaded = _LoadedCounts(self.key, model)
        return self._loaded.model

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        cache: StepperCache | None = None,
    ) -> CausalLMOutput | CausalLMOutputWithPast:
        """Compute the distribution of the next token after each position.

        Args:
            input_ids: The tokens, as [rows, time].
            attention_mask: 0 for padding, which may be on either side.
            labels: The ids to score, not yet shifted. If given, the output has their mean cost.
            use_cache: Accepted for compatibility. Only `generate` makes a cache.
            cache: The state that `generate` keeps between steps.

        Returns:
            An output whose logits are log probabilities, as [rows, time, vocabulary].
        """
        if cache is not None:
            return self.stepped(input_ids, attention_mask, cache)
        real = real_tokens(input_ids, attention_mask).cpu().numpy()
        logits = np.zeros((*input_ids.shape, self.config.vocab_size))
        ids = input_ids.cpu().numpy().astype(np.int32)
        for row, (tokens, kept) in enumerate(zip(ids, real, strict=True)):
            with np.errstate(divide="ignore"):
                logits[row, kept] = np.log(self._distributions(tokens[kept]))
        on_device = torch.from_numpy(logits).to(input_ids.device, widest_float(input_ids.device))
        return self._output(on_device, labels, attention_mask)

    def stepper(self) -> Stepper:
        return _CountedStepper(self)

    def _distributions(self, tokens: Ints) -> Floats:
        """Return the probabilities of what follows each token, as [tokens, vocabulary]."""
        counted = self._counts()
        contexts = walk(counted, self.read_as(tokens), END).states  # the node after each token
        return self.model_probabilities(
            tokens, next_probabilities(counted, contexts, self.config.vocab_size)
        )

    def read_as(self, tokens: Ints) -> Ints:
        """Return the `tokens`' ids in the trie. A subclass may count one token as another."""
        return tokens

    def model_probabilities(self, tokens: Ints, rows: Floats) -> Floats:
        """Turn the trie's probabilities into the model's. By default they are the same.

        A subclass may, for example, rule out padding.

        Args:
            tokens: The last token that was read, for each row.
            rows: The trie's distributions, as [tokens, vocabulary]. They may be changed in place.
        """
        return rows


class _CountedStepper(Stepper):
    """A stepper whose state is `node * vocabulary + token`.

    The node is that of the trie. The last token is kept because `model_probabilities` may depend on
    it. Such a state holds no memory, so there is nothing to free, whichever states are `in_use`.
    """

    def __init__(self, model: CountedModel) -> None:
        self.model = model
        self.vocabulary = model.config.vocab_size
        self.node_stepper = NgramStepper(model._counts(), self.vocabulary)

    def start(self) -> Ints:
        return self.node_stepper.start() * self.vocabulary + END

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        nodes = states // self.vocabulary
        nodes = self.node_stepper.advance(nodes, self.model.read_as(tokens), in_use)
        return nodes * self.vocabulary + tokens

    def log_probabilities(self, states: Ints) -> Floats:
        nodes, tokens = np.divmod(states, self.vocabulary)
        with np.errstate(divide="ignore"):
            return np.log(
                self.model.model_probabilities(tokens, self.node_stepper.probabilities(nodes))
            )
