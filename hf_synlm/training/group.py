"""Models of one architecture with their weights stacked on a leading axis."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.grouped import Dropout, Weights, on_device, widened_type
from hf_synlm.models.recipe import Precision
from hf_synlm.models.recurrent.grouped import recurrent_logits
from hf_synlm.models.rnng import network
from hf_synlm.models.rnng.plan import make_plan
from hf_synlm.models.transformer.grouped import can_group, transformer_logits
from hf_synlm.training.architectures import RNNG_TYPE

_LOGITS = {"xglm": transformer_logits, "synlm_recurrent": recurrent_logits}
_WIDE_LSTM = 256


def can_train_together(config: Any) -> bool:
    if config.model_type == "xglm":
        return can_group(config)
    return config.model_type == RNNG_TYPE or (config.model_type in _LOGITS and config.tie_word_embeddings)


class Group:
    """`size` copies of a model, which train apart. `stock` runs a lone model through its own forward pass."""

    def __init__(
        self, model: Any, size: int = 1, device: str = "cpu", precision: Precision = "auto", stock: bool | None = None
    ) -> None:
        self.model, self.config, self.size, self.device = model, model.config, size, torch.device(device)
        self.reduced = precision == "bfloat16" or (precision == "auto" and self.device.type == "cuda")
        # PyTorch's own kernel is the faster for one wide LSTM.
        is_wide_lstm = self.config.model_type == "synlm_recurrent" and self.config.hidden_size >= _WIDE_LSTM
        prefers_stock = size == 1 and is_wide_lstm and not self.reduced if stock is None else stock
        self.stock = prefers_stock or not can_train_together(self.config)
        if self.stock and size > 1:
            raise ValueError(f"{self.config.model_type} models train one at a time")
        if self.stock:
            self.weights: dict[str, Tensor] = dict(model.to(self.device).named_parameters())
        else:
            self.weights = {
                name: parameter.detach().to(self.device).expand(size, *parameter.shape).clone().requires_grad_()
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

    def tensor(self, array: Ints) -> Tensor:
        return on_device(np.ascontiguousarray(array), self.device).long()

    def block_nats(self, inputs: Ints, targets: Ints, dropout: Dropout) -> Tensor:
        """The cost of each of [members, blocks, time] targets."""
        if self.stock:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.reduced and dropout.training):
                logits = self.model.train(dropout.training)(self.tensor(inputs[0]), use_cache=False).logits
        else:
            logits = _LOGITS[self.config.model_type](self.model, self._working(dropout), self.tensor(inputs), dropout)
        flat = logits.flatten(0, -2).to(widened_type(logits))
        return torch.nn.functional.cross_entropy(flat, self.tensor(targets).flatten(), reduction="none").view(
            targets.shape
        )

    def tree_nats(self, streams: Ints, dropout: Dropout) -> Tensor:
        """The cost of the token after each of an RNNG's [members, positions] tokens; `</s>` starts every tree."""
        tokens, weights = self.tensor(streams), self._working(dropout)
        plan = make_plan(self.config, streams, self.device)
        tops = network.stack_tops(self.config, weights, tokens, plan, dropout)
        targets = torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=END)
        subwords = int(network.is_subword(self.config, streams[0, 1:]).sum())
        return network.target_nats(self.config, weights, tops, targets, plan, subwords)

    def clip_gradients(self, most: float) -> None:
        """Clip each member's gradient by its own norm."""
        gradients = [weight.grad.view(self.size, -1) for weight in self.weights.values() if weight.grad is not None]
        norms = torch.stack([gradient.norm(dim=1) for gradient in gradients]).norm(dim=0)
        scales = (most / (norms + 1e-6)).clamp(max=1)[:, None]
        for gradient in gradients:
            gradient.mul_(scales)

    def _working(self, dropout: Dropout) -> Weights:
        """Training may run in bfloat16 on a copy of the weights. Scoring never does."""
        if self.reduced and dropout.training:
            return {name: weight.bfloat16() for name, weight in self.weights.items()}
        return self.weights
