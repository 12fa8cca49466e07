"""The base class of the recurrent neural network grammar (RNNG) and the Transformer Grammar."""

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
    """A model that generates only well-formed trees, as sequences of subwords and actions.

    Its network reads a whole batch as one stream of tokens without padding, in which `</s>` starts
    each sentence. A subclass implements `rules`, `_stream_nats` and `_stream_outputs`. The last
    two take `weights` with a leading axis of size 1, as for a group of one model.
    """

    def rules(self) -> Rules:
        """Return the rules that say which tokens can continue a tree."""
        raise NotImplementedError("a model of trees must give the rules of its actions")

    def _stream_nats(self, weights: Weights, tokens: Tensor, targets: Tensor) -> Tensor:
        """Return the cost of each of the `targets`, which are the ids that follow the `tokens`.

        All three are [1, positions]. A target that is `IGNORED` costs 0.
        """
        raise NotImplementedError("a model of trees must give the costs of a stream")

    def _stream_outputs(self, weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log probabilities and the hidden state after each of [1, positions] tokens.

        Their shapes are [positions, vocabulary] and [positions, width].
        """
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
        """Score derivations, which are sequences of subwords and parser actions.

        Args:
            input_ids: The derivations, as [rows, time].
            attention_mask: 0 for padding, which may be on either side.
            labels: The ids to score, not yet shifted. If given, the output has their mean cost.
            loss_only: Whether to return only that loss, which saves computing all the logits.
            legal_only: Whether to renormalise over the tokens that can continue a tree.
            use_cache: Accepted for compatibility. Only `generate` makes a cache.
            output_hidden_states: Whether to return the one hidden state, which is the input of the
                output layer.
            cache: The state that `generate` keeps between steps.

        Returns:
            An output whose logits are log probabilities, as [rows, time, vocabulary].
        """
        if cache is not None:
            return self.stepped(input_ids, attention_mask, cache)
        weights = group_of_one(self)
        real = real_tokens(input_ids, attention_mask)
        if labels is not None:
            self._require_derivations(input_ids, real, labels)
        # A row that does not open with </s> gets one, so that it starts a new sentence.
        # For that, a column of </s> goes in front, and only such rows keep it.
        first_real_column = real.byte().argmax(1, keepdim=True)
        lacks_opening = input_ids.gather(1, first_real_column) != END
        kept = torch.cat([lacks_opening, real], 1)  # [rows, 1 + time]
        tokens = nn.functional.pad(input_ids, (1, 0), value=END)[kept][None]  # [1, positions]
        # The kernels choose their own types, so the Trainer's autocast is applied to the weights.
        device = tokens.device.type
        if torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            weights = {name: weight.to(dtype) for name, weight in weights.items()}
        with torch.autocast(device, enabled=False):
            if loss_only and labels is not None:
                following = scored_labels(labels, attention_mask)  # each token's next label
                targets = nn.functional.pad(following, (1, 0), value=IGNORED)[kept][None]
                nats = self._stream_nats(weights, tokens, targets)
                return CausalLMOutput(loss=nats.sum() / (targets >= 0).sum())
            flat, hidden = self._stream_outputs(weights, tokens)

        def in_rows(values: Tensor) -> Tensor:
            """Put the stream's values back in [rows, time, ...], without the added column."""
            padded = values.new_zeros(*kept.shape, values.shape[-1])
            return padded.masked_scatter(kept[..., None], values)[:, 1:]

        logits = in_rows(flat)
        if legal_only:
            logits = self._only_legal(logits, input_ids, real)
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
        # About ten times the batches that should be needed are tried before giving up.
        for _ in range(10 + 10 * count // _SAMPLES_AT_ONCE):
            rows = min(count - len(trees), _SAMPLES_AT_ONCE)
            start = torch.full((rows, 1), END, device=self.device)
            drawn = self.generate(
                start,
                attention_mask=torch.ones_like(start),
                do_sample=True,
                top_k=0,  # by default, transformers draws from only the 50 likeliest tokens
                max_new_tokens=max_tokens,
            )
            whole = (row[: row.index(END)] for row in drawn[:, 1:].tolist() if END in row)
            trees += [bracketed_derivation(encoding, ids) for ids in whole]
            if len(trees) == count:
                return trees
        raise InputError(
            f"the model rarely finishes a tree within {max_tokens} tokens; train it or raise "
            "max_tokens"
        )

    def _require_derivations(self, input_ids: Tensor, real: Tensor, labels: Tensor) -> None:
        """Refuse ids that do not form a derivation.

        Their loss would be infinite, which the Trainer would log as 0.
        """
        rules = self.rules()
        parser_states = rules.start(len(input_ids))
        has_begun = np.zeros(len(input_ids), bool)
        columns = (values.T.cpu().numpy() for values in (input_ids, real, labels != IGNORED))
        for place, (tokens, is_real, is_scored) in enumerate(zip(*columns, strict=True)):
            is_legal = rules.legal_tokens(parser_states)[np.arange(len(tokens)), tokens]
            # After an illegal token that was not scored, the rules still allow </s>.
            is_legal &= ~rules.are_invalid(parser_states)
            is_opening = ~has_begun & (tokens == END)  # this </s> need not end a tree
            rows = np.flatnonzero(is_real & is_scored & ~is_legal & ~is_opening)
            if len(rows):
                raise InputError(
                    f"row {rows[0]} of input_ids is no derivation: no tree goes on with the id "
                    f"{tokens[rows[0]]} at position {place}. Each row must hold the words and "
                    f"{rules.system.name} actions of sentences from their start, encoded by this "
                    "model's own tokenizer"
                )
            # Unlike `after`, this also takes </s> and tokens that are not legal.
            parser_states[is_real] = rules.after_any(parser_states[is_real], tokens[is_real])
            has_begun |= is_real

    def _only_legal(self, log_probabilities: Tensor, input_ids: Tensor, real: Tensor) -> Tensor:
        """Renormalise [rows, time, vocabulary] over the tokens that can continue a tree."""
        rules = self.rules()
        legal = []
        parser_states = rules.start(len(input_ids))
        for tokens, is_real in zip(input_ids.T.cpu().numpy(), real.T.cpu().numpy(), strict=True):
            parser_states[is_real] = rules.after_any(parser_states[is_real], tokens[is_real])
            legal.append(rules.legal_tokens(parser_states))
        return renormalised(log_probabilities, np.stack(legal, 1))
