"""Models of one architecture with their weights stacked on a leading axis."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.subwords import END, IGNORED, PAD
from hf_synlm.devices import usual_precision
from hf_synlm.kernels.grouped import Dropout, Weights, ids_beside
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import Precision
from hf_synlm.models.registry import architecture_of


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

    def block_nats(self, inputs: Ints, targets: Ints, dropout: Dropout) -> Tensor:
        """The cost of each of [members, blocks, time] targets."""
        if not self.stock:
            return self.architecture.grouped_nats(
                self.model, self._working_weights(dropout), inputs, targets, dropout
            )
        input_ids, wanted = (
            ids_beside(self.weights, inputs[0]),
            ids_beside(self.weights, targets[0]),
        )
        with torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.in_bfloat16 and dropout.training
        ):
            return self.architecture.forward_nats(
                self.model.train(dropout.training), input_ids, wanted
            )[None]

    def sentence_nats(self, sentences: Sequence[Sequences], dropout: Dropout) -> Tensor:
        """[members, positions]: the cost of each token and each end, with every sentence read alone."""
        inputs = np.stack([member.started_by(END).tokens for member in sentences])
        targets = np.stack([member.ended_by(END).tokens for member in sentences])
        if self.architecture.whole_sentences and not self.stock:
            return self.block_nats(inputs[:, None], targets[:, None], dropout)[:, 0]
        real = np.arange(sentences[0].lengths.max() + 1) <= sentences[0].lengths[:, None]
        rows, wanted = (
            np.full((self.size, *real.shape), PAD),
            np.full((self.size, *real.shape), IGNORED),
        )
        rows[:, real], wanted[:, real] = inputs, targets
        return self.block_nats(rows, wanted, dropout)[:, torch.from_numpy(real).to(self.device)]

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
