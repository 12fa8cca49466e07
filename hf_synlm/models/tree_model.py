"""The base class of the RNNG and the Transformer Grammar."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import CausalLMOutput, CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, IGNORED
from hf_synlm.io.errors import InputError
from hf_synlm.kernels.grouped import Weights
from hf_synlm.models.base import real_tokens
from hf_synlm.models.forward import scored_labels
from hf_synlm.models.stepping import StepperCache, SteppingModel, renormalised
from hf_synlm.search.rules import Rules, bracketed_derivation
from hf_synlm.search.tensor_stepper import group_of_one

_SAMPLES_AT_ONCE = 64


class TreeModel(SteppingModel):
    """A model that generates only trees. Its network reads one stream, in which `</s>` starts each sentence."""

    def rules(self) -> Rules:
        raise NotImplementedError("a model of trees must give the rules of its actions")

    def _stream_nats(self, weights: Weights, tokens: Tensor, targets: Tensor) -> Tensor:
        """The cost of each of [1, positions] targets. Ignored ones cost 0."""
        raise NotImplementedError("a model of trees must give the costs of a stream")

    def _stream_outputs(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """After each of [1, positions] tokens, the log probabilities and what they are read from: [positions, ...]."""
        raise NotImplementedError("a model of trees must give the outputs of a stream")

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        loss_only: bool = False,
        legal_only: bool = False,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
        cache: StepperCache | None = None,
    ) -> CausalLMOutput | CausalLMOutputWithPast:
        """`loss_only` skips the logits. `legal_only` renormalises over what can continue a tree.

        The one hidden state is what the output layer sees.
        """
        if cache is not None:
            return self.stepped(input_ids, attention_mask, cache)
        weights, real = group_of_one(self), real_tokens(input_ids, attention_mask)
        if labels is not None:
            self._require_derivations(input_ids, real, labels)
        # A row that does not open with </s> gets one, so that it starts on an empty stack.
        first = input_ids.gather(1, real.byte().argmax(1, keepdim=True))
        kept = torch.cat([first != END, real], 1)
        tokens = nn.functional.pad(input_ids, (1, 0), value=END)[kept][None]
        # The kernels choose their types, so a Trainer's autocast is applied to the weights instead.
        device = tokens.device.type
        if torch.is_autocast_enabled(device):
            weights = {
                name: weight.to(torch.get_autocast_dtype(device))
                for name, weight in weights.items()
            }
        with torch.autocast(device, enabled=False):
            if loss_only and labels is not None:
                targets = nn.functional.pad(
                    scored_labels(labels, attention_mask), (1, 0), value=IGNORED
                )[kept][None]
                return CausalLMOutput(
                    loss=self._stream_nats(weights, tokens, targets).sum() / (targets >= 0).sum()
                )
            flat, hidden = self._stream_outputs(weights, tokens)

        def in_rows(values: Tensor) -> Tensor:
            return values.new_zeros(*kept.shape, values.shape[-1]).masked_scatter(
                kept[..., None], values
            )[:, 1:]

        logits = self._only_legal(in_rows(flat), input_ids, real) if legal_only else in_rows(flat)
        output = self._output(logits, labels, attention_mask)
        output.hidden_states = (in_rows(hidden),) if output_hidden_states else None
        return output

    def sample(self, tokenizer: Any, count: int = 1, max_tokens: int = 1_000) -> list[str]:
        """Draw trees from the model, with torch's global generator.

        Args:
            tokenizer: The model's tokenizer.
            count: How many trees to draw.
            max_tokens: A draw that is longer than this is replaced by another.

        Returns:
            The trees, each as one line of brackets.

        Example:
            >>> model.sample(tokenizer, count=3)  # doctest: +SKIP
        """
        encoding = Encoding.of_tokenizer(tokenizer, self.rules().system.name)
        trees: list[str] = []
        for _ in range(10 + 10 * count // _SAMPLES_AT_ONCE):
            start = torch.full(
                (min(count - len(trees), _SAMPLES_AT_ONCE), 1), END, device=self.device
            )
            drawn = self.generate(
                start,
                attention_mask=torch.ones_like(start),
                do_sample=True,
                top_k=0,
                max_new_tokens=max_tokens,
            )
            whole = (row[: row.index(END)] for row in drawn[:, 1:].tolist() if END in row)
            trees += [bracketed_derivation(encoding, ids) for ids in whole]
            if len(trees) == count:
                return trees
        raise InputError(
            f"the model rarely finishes a tree within {max_tokens} tokens; train it or raise max_tokens"
        )

    def _require_derivations(self, input_ids: Tensor, real: Tensor, labels: Tensor) -> None:
        """Refuse ids that are no derivation. Their loss is infinite, which the Trainer would log as 0."""
        rules = self.rules()
        positions, has_begun = rules.start(len(input_ids)), np.zeros(len(input_ids), bool)
        columns = (values.T.cpu().numpy() for values in (input_ids, real, labels != IGNORED))
        for place, (tokens, kept, is_scored) in enumerate(zip(*columns, strict=True)):
            is_legal = rules.legal_tokens(positions)[
                np.arange(len(tokens)), tokens
            ] & ~rules.are_invalid(positions)
            if len(
                rows := np.flatnonzero(kept & is_scored & ~is_legal & (has_begun | (tokens != END)))
            ):
                raise InputError(
                    f"row {rows[0]} of input_ids is no derivation: no tree goes on with the id {tokens[rows[0]]} at "
                    f"position {place}. Each row must be sentences' words and {rules.system.name} actions from their "
                    "start, under this model's own tokenizer"
                )
            positions[kept] = rules.after_any(positions[kept], tokens[kept])
            has_begun |= kept

    def _only_legal(self, log_probabilities: Tensor, input_ids: Tensor, real: Tensor) -> Tensor:
        """[rows, time, vocabulary], renormalised over what can continue a tree."""
        rules, legal = self.rules(), []
        positions = rules.start(len(input_ids))
        for tokens, kept in zip(input_ids.T.cpu().numpy(), real.T.cpu().numpy(), strict=True):
            positions[kept] = rules.after_any(positions[kept], tokens[kept])
            legal.append(rules.legal_tokens(positions))
        return renormalised(log_probabilities, np.stack(legal, 1))
