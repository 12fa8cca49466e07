"""Support for `generate` in any model that has a stepper, whose states serve as its cache.

A stepper runs a model one token at a time, and names each prefix that it has read by a number, its
state. See `search/stepper.py`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.subwords import END
from hf_synlm.io.notes import note
from hf_synlm.models.base import StatelessModel, real_tokens
from hf_synlm.models.forward import causal_output, widest_float
from hf_synlm.models.registry import architecture_of
from hf_synlm.search.rules import Rules
from hf_synlm.search.stepper import LogProbabilities, Stepper


class StepperCache:
    """The cache of a `SteppingModel`: each row's state. Reading tokens changes it in place.

    Args:
        stepper: The model's stepper.
        rules: The rules of its parser actions, so that only trees are generated. With None, any
            token may follow.
        rows: The number of rows in the batch.

    Attributes:
        states: The stepper's state for each row.
        positions: The parser's state in each row, as [rows, numbers]. Without rules, there are
            no numbers.
        length: The number of columns read so far, padding included.
    """

    is_compileable = is_croppable = False  # `generate` asks this of every cache

    def __init__(self, stepper: Stepper, rules: Rules | None, rows: int) -> None:
        self.stepper = stepper
        self.rules = rules
        self.length = 0
        self.states = stepper.start().repeat(rows)
        self.positions = rules.start(rows) if rules else np.empty((rows, 0), np.int64)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """Return the number of columns read, which is the same for every `layer_idx`."""
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Keep the rows `beam_idx`, in that order, as the beam search of `generate` asks."""
        rows = beam_idx.cpu().numpy()
        self.states, self.positions = self.states[rows], self.positions[rows]

    def read(self, tokens: Ints, real: Bools) -> LogProbabilities:
        """Read one more token in each row.

        Args:
            tokens: Each row's token. `</s>` returns the row to the start of a sentence.
            real: False where the token is padding, which leaves the row's state unchanged.

        Returns:
            The log probabilities of the next token, as [rows, vocabulary].
        """
        steps = real & (tokens != END)
        ends = real & (tokens == END)
        if self.rules:
            # An illegal token makes a row's position invalid. Such a row can only end, so the
            # stepper reads no more of it.
            self.positions[real] = self.rules.after_any(self.positions[real], tokens[real])
            steps &= ~self.rules.are_invalid(self.positions)
        if steps.any():
            # The last argument keeps the stepper from freeing the states of the other rows.
            advanced = self.stepper.advance(self.states[steps], tokens[steps], self.states)
            self.states[steps] = advanced
        self.states[ends] = self.stepper.start()[0]
        self.length += 1
        return self.stepper.log_probabilities(self.states)


def renormalised(log_probabilities: Tensor, legal: Bools) -> Tensor:
    """Renormalise `log_probabilities` over the tokens that are `legal`.

    Both have the shape [..., vocabulary]. If only one token is legal, it becomes certain, even if
    the model gave it no probability.
    """
    mask = torch.from_numpy(legal).to(log_probabilities.device)
    is_forced = mask.sum(-1, keepdim=True) == 1
    logits = log_probabilities.masked_fill(is_forced, 0)
    return logits.masked_fill(~mask, -torch.inf).log_softmax(-1)


class SteppingModel(StatelessModel):
    """A model that generates with its stepper.

    Unlike its base class, it keeps a cache while it generates. When the `forward` of a subclass is
    given a `cache`, it must return the result of `stepped`.
    """

    _is_stateful = True  # the cache cannot take a token back; only some transformers versions ask

    def stepper(self) -> Stepper:
        """Return a new stepper for this model, as its architecture makes one."""
        return architecture_of(self.config.model_type).stepper(self)

    def rules(self) -> Rules | None:
        """Return the rules of the parser actions that generation must follow, if there are any."""
        return None

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """Pass on the `attention_mask`, a cache, and the `input_ids` that it has not read."""
        # `use_cache` is ignored, since a config may have it false without the user's choosing so.
        cache = kwargs.get("cache") or kwargs.get("past_key_values")
        if cache is None:
            cache = StepperCache(self.stepper(), self.rules(), len(input_ids))
        self._require_cache_kind(cache, StepperCache)
        # `generate` may say how many columns are new.
        new_columns = kwargs.get("next_sequence_length") or input_ids.shape[1] - cache.length
        unread = input_ids[:, -new_columns:]
        return {"input_ids": unread, "attention_mask": attention_mask, "cache": cache}

    @torch.no_grad()
    def stepped(
        self, input_ids: Tensor, attention_mask: Tensor | None, cache: StepperCache
    ) -> CausalLMOutputWithPast:
        """Read new tokens one column at a time, and update the cache.

        Args:
            input_ids: The tokens that the cache has not read yet, as [rows, time].
            attention_mask: 0 for padding, or None if there is none.
            cache: The rows' states.

        Returns:
            An output whose logits are log probabilities, as [rows, time, vocabulary].
        """
        self._require_cache_kind(cache, StepperCache)
        is_prompt = not cache.length
        is_real = real_tokens(input_ids, attention_mask)
        columns = []
        for tokens, real in zip(input_ids.T.cpu(), is_real.T.cpu(), strict=True):
            column = torch.from_numpy(cache.read(tokens.numpy(), real.numpy()))
            if cache.rules:
                column = renormalised(column, cache.rules.legal_tokens(cache.positions))
            columns.append(column)
        if is_prompt and cache.rules and cache.rules.are_invalid(cache.positions).any():
            note("a prompt is not the start of any tree's actions, so nothing can follow it")
        logits = torch.stack(columns, 1)
        if logits.dtype == torch.float64:  # which not every device has
            logits = logits.to(widest_float(input_ids.device))
        return causal_output(None, logits.to(input_ids.device), cache)
