"""Models of one architecture with their weights stacked on a leading axis."""

import copy
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Floats, Ints, Sequences, offsets_of, select_rows
from hf_synlm.data.subwords import END, IGNORED
from hf_synlm.devices import usual_precision
from hf_synlm.kernels.grouped import Dropout, Weights, ids_beside
from hf_synlm.models.architecture import Neural
from hf_synlm.models.batches import blocks, in_even_parts
from hf_synlm.models.configs import context_size
from hf_synlm.models.recipe import Precision
from hf_synlm.models.registry import architecture_of

_TOKENS_AT_ONCE = 4_096


class Group:
    """`size` copies of a model that train in step, each on its corpus. Each copy is a member.

    With `stock`, a lone model runs through its `forward` instead of the grouped layers.
    """

    def __init__(
        self,
        model: Any,
        size: int = 1,
        device: str = "cpu",
        precision: Precision = "auto",
        *,
        stock: bool | None = None,
        architecture: Neural | None = None,
    ) -> None:
        self.model, self.config, self.size, self.device = (
            model,
            model.config,
            size,
            torch.device(device),
        )
        self.architecture = architecture or cast(Neural, architecture_of(self.config.model_type))
        self.in_bfloat16 = (
            usual_precision(device) if precision == "auto" else precision
        ) == "bfloat16"
        if stock is None:
            stock = (
                size == 1
                and not self.in_bfloat16
                and self.architecture.is_faster_alone(self.config)
            )
        self.stock = stock or not self.architecture.can_group(self.config)
        if self.stock and size > 1:
            raise ValueError(f"{self.config.model_type} models train one at a time")
        if self.stock:
            self.weights: dict[str, Tensor] = dict(model.to(self.device).named_parameters())
        else:
            self.weights = {
                name: parameter.detach()
                .to(self.device)
                .expand(size, *parameter.shape)
                .clone()
                .requires_grad_()
                for name, parameter in model.named_parameters()
            }

    def member(self, index: int) -> Any:
        """One member as an ordinary model, on the CPU."""
        model = copy.deepcopy(self.model).cpu().eval()
        if not self.stock:
            with torch.no_grad():
                for name, parameter in model.named_parameters():
                    parameter.copy_(self.weights[name][index])
        return model

    def replace_member(self, index: int, model: Any) -> None:
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                self.weights[name][index].copy_(parameter)

    def alone(self, index: int) -> "Group":
        """One member as a group of one, for scoring."""
        if self.size == 1:
            return self
        return Group(
            self.member(index), device=str(self.device), stock=False, architecture=self.architecture
        )

    def nats(self, inputs: Ints, targets: Ints, lengths: Ints, dropout: Dropout) -> Tensor:
        """Compute the cost of each target.

        Args:
            inputs: [members, tokens]: sequences that stand end to end, and are each read alone.
            targets: [members, tokens]: the id that follows each input. A negative one costs 0.
            lengths: The sequences' lengths, which are the same for all members.
            dropout: What draws the dropout masks. It also says whether this is training.

        Returns:
            The costs in nats, as [members, tokens].
        """
        if not self.stock:
            weights = self._working_weights(dropout)
            return self.architecture.grouped_nats(
                self.model, weights, inputs, targets, lengths, dropout
            )
        is_real = np.arange(lengths.max()) < lengths[:, None]
        # No real token sees the padding after it. With `<pad>`, transformers would ask for a mask.
        padded_inputs, padded_targets = np.full(is_real.shape, END), np.full(is_real.shape, IGNORED)
        padded_inputs[is_real], padded_targets[is_real] = inputs[0], targets[0]
        is_reduced = self.in_bfloat16 and dropout.training
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_reduced):
            nats = self.architecture.forward_nats(
                self.model.train(dropout.training),
                ids_beside(self.weights, padded_inputs),
                ids_beside(self.weights, padded_targets),
            )
        return nats.flatten().index_select(0, ids_beside(self.weights, np.flatnonzero(is_real)))[
            None
        ]

    def block_nats(self, inputs: Ints, targets: Ints, dropout: Dropout) -> Tensor:
        """Compute the cost of each of [members, blocks, time] targets, in that shape."""
        members, blocks, time = inputs.shape
        flat_inputs, flat_targets = inputs.reshape(members, -1), targets.reshape(members, -1)
        nats = self.nats(flat_inputs, flat_targets, np.full(blocks, time), dropout)
        return nats.view(inputs.shape)

    def sentence_nats(self, sentences: Sequence[Sequences], dropout: Dropout) -> Tensor:
        """Compute the cost of each token and each end, with every sentence read alone.

        Args:
            sentences: Each member's sentences. All members' sentences have the same lengths.
            dropout: What draws the dropout masks.

        Returns:
            The costs in nats, as [members, tokens and ends].
        """
        inputs = np.stack([member.started_by(END).tokens for member in sentences])
        targets = np.stack([member.ended_by(END).tokens for member in sentences])
        return self.nats(inputs, targets, self._within_context(sentences[0].lengths + 1), dropout)

    @torch.no_grad()
    def scored_nats(self, sentences: Sequence[Sequences], block_size: int | None = None) -> Floats:
        """Compute the cost of each token and each end of any number of sentences, without dropout.

        Args:
            sentences: Each member's sentences. All members' sentences have the same lengths.
            block_size: The size of blocks that cross sentences, or None to read each alone.

        Returns:
            The costs in nats, as [members, tokens and ends].
        """
        if block_size:
            cut = [blocks(member, block_size) for member in sentences]
            inputs, targets = (np.stack(side) for side in zip(*cut, strict=True))
            starts = range(0, inputs.shape[1], max(1, _TOKENS_AT_ONCE // block_size))
            batches = [slice(start, start + starts.step) for start in starts]
            parts = [
                self.block_nats(inputs[:, rows], targets[:, rows], Dropout(False))
                for rows in batches
            ]
            return torch.cat(parts, 1).cpu().double().numpy()[:, targets[0] >= 0]

        # Sentences of similar length go together, in case the model needs padding.
        tokens = sentences[0].lengths + 1
        by_length = np.argsort(tokens, kind="stable")
        count = math.ceil(tokens.sum() / _TOKENS_AT_ONCE)
        parts = [
            self.sentence_nats([member.take(rows) for member in sentences], Dropout(False))
            for rows in in_even_parts(by_length, tokens, count)
        ]
        nats = np.empty((self.size, tokens.sum()))
        places, _ = select_rows(offsets_of(tokens), by_length)
        nats[:, places] = torch.cat(parts, 1).cpu().numpy()
        return nats

    def _within_context(self, lengths: Ints) -> Ints:
        """Cut the sequences that are longer than the model has positions for."""
        most = context_size(self.config)
        if most is None or lengths.max() <= most:
            return lengths
        return np.array(
            [min(most, length - start) for length in lengths for start in range(0, length, most)]
        )

    def clip_gradients(self, max_norm: float) -> None:
        """Clip the norm of each member's gradient separately."""
        gradients = [
            weight.grad.view(self.size, -1)
            for weight in self.weights.values()
            if weight.grad is not None
        ]
        norms = torch.stack([gradient.norm(dim=1) for gradient in gradients]).norm(dim=0)
        scales = (max_norm / (norms + 1e-6)).clamp(max=1)[:, None]
        for gradient in gradients:
            gradient.mul_(scales)

    def _working_weights(self, dropout: Dropout) -> Weights:
        """The weights to compute with: a copy in bfloat16 if training asks for it, but never for scoring."""
        if self.in_bfloat16 and dropout.training:
            return {name: weight.bfloat16() for name, weight in self.weights.items()}
        return self.weights
