"""Models of one architecture with their weights stacked on a leading axis.

One small model leaves a processor mostly idle. So a study trains the models of several languages as
one group, in which each matrix product serves them all. A token's cost is its surprisal in nats.
"""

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

_TOKENS_AT_ONCE = 4_096  # for each member, in one batch of scoring


class Group:
    """Copies of one model that train in step, each on its own corpus. Each copy is a member.

    Args:
        model: The model whose weights every member starts with.
        size: The number of members.
        device: Where they run.
        precision: That of the training. Scoring always uses the weights' own type.
        stock: Whether a group of one runs through the model's own Hugging Face `forward`, and not
            through its family's code for stacked weights. With None, the faster way is chosen. A
            family without such code is always `stock`.
        architecture: The model's family, if its config's model type does not tell it.

    Attributes:
        weights: The tensors to train, by name. Unless the group is `stock`, each has a leading axis
            of members.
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
        self.model = model
        self.config = model.config
        self.size = size
        self.device = torch.device(device)
        self.architecture = architecture or cast(Neural, architecture_of(self.config.model_type))
        chosen_precision = usual_precision(device) if precision == "auto" else precision
        self.in_bfloat16 = chosen_precision == "bfloat16"
        if stock is None:
            may_be_stock = size == 1 and not self.in_bfloat16
            stock = may_be_stock and self.architecture.is_faster_alone(self.config)
        self.stock = stock or not self.architecture.can_group(self.config)
        if self.stock and size > 1:
            raise ValueError(f"{self.config.model_type} models train one at a time")
        if self.stock:
            self.weights: dict[str, Tensor] = dict(model.to(self.device).named_parameters())
        else:
            self.weights = {}
            for name, parameter in model.named_parameters():
                copies = parameter.detach().to(self.device).expand(size, *parameter.shape)
                self.weights[name] = copies.clone().requires_grad_()

    def member(self, index: int) -> Any:
        """Return a copy of the member with this index as an ordinary model, on the CPU."""
        model = copy.deepcopy(self.model).cpu().eval()
        if not self.stock:
            with torch.no_grad():
                for name, parameter in model.named_parameters():
                    parameter.copy_(self.weights[name][index])
        return model

    def replace_member(self, index: int, model: Any) -> None:
        """Give the member with this index the weights of a model. The group must not be `stock`."""
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                self.weights[name][index].copy_(parameter)

    def alone(self, index: int) -> "Group":
        """Return the member with this index as a group of one, for scoring."""
        if self.size == 1:
            return self
        model = self.member(index)
        return Group(model, device=str(self.device), stock=False, architecture=self.architecture)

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
        is_real = np.arange(lengths.max()) < lengths[:, None]  # [sequences, time]
        # No real token sees the padding after it, so the end token will do. With `<pad>`,
        # transformers would ask for a mask.
        padded_inputs = np.full(is_real.shape, END)
        padded_inputs[is_real] = inputs[0]
        padded_targets = np.full(is_real.shape, IGNORED)
        padded_targets[is_real] = targets[0]
        is_reduced = self.in_bfloat16 and dropout.training
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_reduced):
            # `ids_beside` makes a tensor on the weights' device.
            nats = self.architecture.forward_nats(
                self.model.train(dropout.training),
                ids_beside(self.weights, padded_inputs),
                ids_beside(self.weights, padded_targets),
            )
        real_places = ids_beside(self.weights, np.flatnonzero(is_real))
        return nats.flatten().index_select(0, real_places)[None]

    def block_nats(self, inputs: Ints, targets: Ints, dropout: Dropout) -> Tensor:
        """Compute the cost of each target, for blocks of text of one length, each read alone.

        Args:
            inputs: [members, blocks, time] token ids.
            targets: The id that follows each input, in the same shape. A negative one costs 0.
            dropout: What draws the dropout masks.

        Returns:
            The costs in nats, in the same shape.
        """
        members, count, time = inputs.shape
        flat_inputs, flat_targets = inputs.reshape(members, -1), targets.reshape(members, -1)
        nats = self.nats(flat_inputs, flat_targets, np.full(count, time), dropout)
        return nats.view(inputs.shape)

    def sentence_nats(self, sentences: Sequence[Sequences], dropout: Dropout) -> Tensor:
        """Compute the cost of each token and each end, with every sentence read alone.

        Args:
            sentences: Each member's sentences. All members' sentences have the same lengths.
            dropout: What draws the dropout masks.

        Returns:
            The costs in nats, as [members, tokens and ends].
        """
        # The end token also stands for the start of a sentence.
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
        no_dropout = Dropout(training=False)
        if block_size:
            pairs = [blocks(member, block_size) for member in sentences]
            inputs, targets = map(np.stack, zip(*pairs, strict=True))  # [members, blocks, time]
            step = max(1, _TOKENS_AT_ONCE // block_size)
            batches = [slice(start, start + step) for start in range(0, inputs.shape[1], step)]
            parts = [
                self.block_nats(inputs[:, rows], targets[:, rows], no_dropout) for rows in batches
            ]
            is_real = targets[0] >= 0  # the last block is padded
            return torch.cat(parts, 1).cpu().double().numpy()[:, is_real]

        # Sentences of similar length go together, in case the model needs padding.
        tokens = sentences[0].lengths + 1
        by_length = np.argsort(tokens, kind="stable")
        count = math.ceil(tokens.sum() / _TOKENS_AT_ONCE)
        parts = [
            self.sentence_nats([member.take(rows) for member in sentences], no_dropout)
            for rows in in_even_parts(by_length, tokens, count)
        ]
        nats = np.empty((self.size, tokens.sum()))
        # `places` says where each token of the sorted sentences stood before the sorting.
        places, _ = select_rows(offsets_of(tokens), by_length)
        nats[:, places] = torch.cat(parts, 1).cpu().numpy()
        return nats

    def _within_context(self, lengths: Ints) -> Ints:
        """Return the lengths, with each that outgrows the model's context cut into several."""
        most = context_size(self.config)
        if most is None or lengths.max() <= most:
            return lengths
        return np.array(
            [min(most, length - start) for length in lengths for start in range(0, length, most)]
        )

    def clip_gradients(self, max_norm: float) -> None:
        """Scale down each member's gradient separately, so that its norm is at most `max_norm`."""
        gradients = [
            weight.grad.view(self.size, -1)  # a row for each member, also if `stock`
            for weight in self.weights.values()
            if weight.grad is not None
        ]
        norms = torch.stack([gradient.norm(dim=1) for gradient in gradients]).norm(dim=0)
        scales = (max_norm / (norms + 1e-6)).clamp(max=1)[:, None]
        for gradient in gradients:
            gradient.mul_(scales)

    def _working_weights(self, dropout: Dropout) -> Weights:
        """Return the weights to compute with. Training may use a copy in bfloat16."""
        if self.in_bfloat16 and dropout.training:
            return {name: weight.bfloat16() for name, weight in self.weights.items()}
        return self.weights
