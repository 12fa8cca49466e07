"""The optimiser of the default training recipe: Muon for matrices, and AdamW for the rest.

Muon is from Keller Jordan and others (2024), "Muon: An optimizer for hidden layers in neural
networks". It is gradient descent with momentum, in which each matrix's update is orthogonalised, so
that the matrix moves about equally far in every direction.

`torch.optim.Muon` takes only one model's matrices, so it cannot train a group of models whose
weights are stacked. It also computes in bfloat16, which most CPUs do slowly.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from hf_synlm.devices import whole_float32
from hf_synlm.models.converging import ConvergingRecipe

MOMENTUM = 0.95
# Each Newton-Schulz step maps a singular value s to a s + b s^3 + c s^5. These are torch's values.
_A, _B, _C = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_STEPS = 5
_SMALLEST_NORM = 1e-7
# The cost of orthogonalising grows as the cube of a matrix's shorter side. Above this size it
# would take longer than the rest of an update, so the matrix is cut into strips.
_WIDEST_WHOLE = 256
_STRIP = 128  # a strip's rows or columns


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near to 1, and keep its singular vectors.

    Each Newton-Schulz step multiplies X by a polynomial of X Xᵀ. So the steps can all work on that
    small square matrix, and a wide X is itself multiplied only once.

    Args:
        matrices: [count, rows, columns].

    Returns:
        Matrices of the same shape.
    """
    is_tall = matrices.shape[1] > matrices.shape[2]
    norms = matrices.norm(dim=(1, 2), keepdim=True).clamp(min=_SMALLEST_NORM)
    scaled = matrices / norms  # no singular value is now above 1, as the steps require
    gram = scaled.mT @ scaled if is_tall else scaled @ scaled.mT
    product = None  # of all the steps' polynomials so far
    for step in range(_NEWTON_SCHULZ_STEPS):
        # factor = a I + b gram + c gram^2
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        product = factor if product is None else factor @ product
        if step < _NEWTON_SCHULZ_STEPS - 1:
            gram = factor @ gram @ factor  # that of X after this step
    assert product is not None
    return scaled @ product.mT if is_tall else product @ scaled


def orthogonalised_in_strips(matrices: Tensor) -> Tensor:
    """Orthogonalise [count, rows, columns] `matrices`: small ones whole, and large ones in strips.

    A strip has the whole of the longer side, and a part of the shorter one.
    """
    _, rows, columns = matrices.shape
    if min(rows, columns) <= _WIDEST_WHOLE:
        return orthogonalised(matrices)
    shorter_axis = 1 if rows < columns else 2
    strips = matrices.split(_STRIP, shorter_axis)
    return torch.cat([orthogonalised(strip.contiguous()) for strip in strips], shorter_axis)


class Muon(torch.optim.Optimizer):
    """Muon for the matrices inside a model, and AdamW for its tables and vectors.

    The tables are the embeddings and the output heads.

    Args:
        model: The model, which tells what each weight is for.
        weights: The tensors to train, under the names of the model's parameters. They are those
            parameters, or a group's copies of them with a leading axis of members.
        recipe: The learning rates, and the weight decay with which training starts.
        members: The number of models in the group.

    Attributes:
        weight_decay: [members]: the weight decay of each member's matrices. It may be changed
            between updates.
    """

    def __init__(
        self, model: Any, weights: Mapping[str, Tensor], recipe: ConvergingRecipe, members: int = 1
    ) -> None:
        kinds = _kinds_of_weight(model)
        groups: list[dict[str, Any]] = [
            {"kind": "matrix", "lr": recipe.learning_rate},
            {
                "kind": "table",
                "lr": recipe.adam_learning_rate,
                "weight_decay": recipe.table_decay,
                "added_eps": recipe.table_epsilon,  # `_adam_step` adds it to the shared "eps"
            },
            {"kind": "vector", "lr": recipe.adam_learning_rate, "weight_decay": 0},
        ]
        for group in groups:
            group["params"] = [weights[name] for name in weights if kinds[name] == group["kind"]]
        # "fused" is only for `load_state_dict`, which then puts Adam's step counts on the weights'
        # device. `_adam_step` needs them there.
        super().__init__(groups, {"betas": (0.9, recipe.adam_beta2), "eps": 1e-8, "fused": True})
        device = next(iter(weights.values())).device
        self.weight_decay = torch.full((members,), recipe.weight_decay, device=device)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        """Update the weights from their gradients. A `closure` is accepted, and never called."""
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            if group["kind"] == "matrix":
                self._decay(weights, group["lr"])
                self._muon_step(weights, group["lr"])
            else:
                self._adam_step(weights, group)

    def _decay(self, weights: list[Tensor], rate: float) -> None:
        kept = (1 - rate * self.weight_decay.to(weights[0].device))[:, None]  # [members, 1]
        for weight in weights:
            weight.view(len(kept), -1).mul_(kept)

    def _muon_step(self, weights: list[Tensor], rate: float) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        for shape, alike in by_shape.items():
            rows, columns = shape[-2:]
            # [weights, rows, columns], or [weights, members, rows, columns] in a group.
            directions = torch.stack([self._nesterov_direction(weight) for weight in alike])
            # A GPU's TF32 products would be too coarse for steps on the Gram matrix.
            with whole_float32():
                updates = orthogonalised_in_strips(directions.float().view(-1, rows, columns))
            # As in torch, a tall matrix gets a longer step, since its entries come out smaller.
            scale = rate * math.sqrt(max(1, rows / columns))
            for weight, update in zip(alike, updates.view(directions.shape), strict=True):
                weight.add_(update, alpha=-scale)

    def _nesterov_direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
        return weight.grad.lerp(state["momentum"], MOMENTUM)

    def _adam_step(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if not state:
                state["step"] = torch.zeros((), device=weight.device)
                state["exp_avg"] = torch.zeros_like(weight)
                state["exp_avg_sq"] = torch.zeros_like(weight)
        adamw(
            weights,
            [weight.grad for weight in weights if weight.grad is not None],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],  # the running maxima, which only AMSGrad has
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"] + group.get("added_eps", 0),
            maximize=False,
        )


def _kinds_of_weight(model: Any) -> dict[str, str]:
    """Say of each parameter whether it is a `matrix` of the body, a `table`, or a `vector`.

    A table has a row for each token, action or position. Rare rows should not move as far as
    common ones, so Muon does not suit it. Whatever has other than two axes counts as a vector.
    """
    main_head = model.get_output_embeddings()
    tables = set()
    for name, module in model.named_modules():
        # A parser has a second head, for its actions.
        is_head = isinstance(module, nn.Linear) and (module is main_head or name.endswith("head"))
        if is_head or isinstance(module, nn.Embedding):
            tables.add(id(module.weight))
    kinds = {}
    for name, parameter in model.named_parameters():
        if id(parameter) in tables:
            kinds[name] = "table"
        else:
            kinds[name] = "matrix" if parameter.ndim == 2 else "vector"
    return kinds
