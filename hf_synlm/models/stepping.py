"""`generate` for any model that has a stepper, whose states are its cache."""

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
    """Each row's state after the tokens read so far. It is changed in place. With rules, only trees can follow."""

    is_compileable = is_croppable = False

    def __init__(self, stepper: Stepper, rules: Rules | None, rows: int) -> None:
        self.stepper, self.rules, self.length = stepper, rules, 0
        self.states = stepper.start().repeat(rows)
        self.positions = rules.start(rows) if rules else np.empty((rows, 0), np.int64)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def reorder_cache(self, beam_idx: Tensor) -> None:
        rows = beam_idx.cpu().numpy()
        self.states, self.positions = self.states[rows], self.positions[rows]

    def read(self, tokens: Ints, real: Bools) -> LogProbabilities:
        """Read one token in each row. Padding leaves a state alone, and `</s>` starts it afresh."""
        steps, ends = real & (tokens != END), real & (tokens == END)
        if self.rules:
            self.positions[real] = self.rules.after_any(self.positions[real], tokens[real])
            steps &= ~self.rules.are_invalid(self.positions)
        if steps.any():
            self.states[steps] = self.stepper.advance(
                self.states[steps], tokens[steps], self.states
            )
        self.states[ends] = self.stepper.start()[0]
        self.length += 1
        return self.stepper.log_probabilities(self.states)


def renormalised(log_probabilities: Tensor, legal: Bools) -> Tensor:
    """The log probabilities, renormalised over the legal tokens. The only legal token is always certain."""
    mask = torch.from_numpy(legal).to(log_probabilities.device)
    free = log_probabilities.masked_fill(mask.sum(-1, keepdim=True) == 1, 0)
    return free.masked_fill(~mask, -torch.inf).log_softmax(-1)


class SteppingModel(StatelessModel):
    """A model that generates from its stepper. Given a `cache`, its `forward` must return `stepped(...)`."""

    _is_stateful = True

    def stepper(self) -> Stepper:
        return architecture_of(self.config.model_type).stepper(self)

    def rules(self) -> Rules | None:
        """The rules that generation must follow, if any."""
        return None

    def prepare_inputs_for_generation(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        # Checkpoints of format 1 say `use_cache: false`, which no user chose, so the state is always kept.
        cache = kwargs.get("cache") or kwargs.get("past_key_values")
        if cache is None:
            cache = StepperCache(self.stepper(), self.rules(), len(input_ids))
        self._cache(cache, True, None, StepperCache)
        new = kwargs.get("next_sequence_length") or input_ids.shape[1] - cache.length
        return {"input_ids": input_ids[:, -new:], "attention_mask": attention_mask, "cache": cache}

    @torch.no_grad()
    def stepped(
        self, input_ids: Tensor, attention_mask: Tensor | None, cache: StepperCache
    ) -> CausalLMOutputWithPast:
        """The log probabilities of what follows each of the tokens that the cache has not read yet."""
        self._cache(cache, True, None, StepperCache)
        is_prompt, columns = not cache.length, []
        for tokens, real in zip(
            input_ids.T.cpu(), real_tokens(input_ids, attention_mask).T.cpu(), strict=True
        ):
            column = torch.from_numpy(cache.read(tokens.numpy(), real.numpy()))
            columns.append(
                renormalised(column, cache.rules.legal_tokens(cache.positions))
                if cache.rules
                else column
            )
        if is_prompt and cache.rules and cache.rules.are_invalid(cache.positions).any():
            note("a prompt is not the start of any tree's actions, so nothing can follow it")
        logits = torch.stack(columns, 1)
        if logits.dtype == torch.float64:
            logits = logits.to(widest_float(input_ids.device))
        return causal_output(None, logits.to(input_ids.device), cache)
