"""Many products of a few rows each with one large matrix, as a wide recurrent layer needs.

BLAS copies the matrix into its own layout at every call, and with few rows that takes longer than
the product. Here the matrix is cut once into panels of `COLUMNS` columns, each of which lies in one
piece of memory, so a product only reads it from start to end.
"""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from hf_synlm.arrays import Array, vectorised
from hf_synlm.kernels.products import product
from hf_synlm.kernels.tiles import COLUMNS, multiply, packed, suits_tiles


def multiplier(right: Tensor) -> Callable[[Tensor], Tensor]:
    """Prepare a matrix of each member for many products, which have no gradients.

    A member is one of the models that run together as a group.

    Args:
        right: [members, inner, columns].

    Returns:
        A function that takes [members, rows, inner] `left`, and returns `left @ right`.
    """
    # `multiply` needs float32 and one thread of an x86 CPU, which `suits_tiles` checks.
    if suits_tiles(right) and right.shape[2] % COLUMNS == 0:
        panels = right.unflatten(2, (-1, COLUMNS)).transpose(1, 2)  # `packed` makes it contiguous
        return partial(_product_with_panels, panels=packed(panels))
    if right.is_cpu:  # a product with few rows takes twice as long on a transposed view
        right = right.contiguous()
    return partial(product, right=right)


def _product_with_panels(left: Tensor, panels: Array) -> Tensor:
    """Multiply `left` with the matrices in the [members, panels, inner, COLUMNS] `panels`."""
    result = left.new_empty(*left.shape[:2], panels.shape[1] * COLUMNS)
    for arrays in zip(result.numpy(), packed(left), panels, strict=True):
        _multiply_each_panel(*arrays)
    return result


@vectorised
def _multiply_each_panel(result: Array, left: Array, panels: Array) -> None:
    for index in range(len(panels)):
        start = index * COLUMNS
        # False replaces what the result holds, and does not add to it.
        multiply(result[:, start : start + COLUMNS], left, panels[index], False)
