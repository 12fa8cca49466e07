"""Matrix products inside Numba kernels, for matrices that fit the cache.

A BLAS call first copies its operands into another layout, which at these sizes costs a third of the
time, and it cannot be fused with the work on either side. Here a tile of the result stays in
registers, and nothing is copied.

A tile is a block of 4 or 6 rows and up to `COLUMNS` columns. To keep it in registers, `_tile`
writes its code directly in LLVM's instructions. `multiply` covers the result with tiles.

Numba runs an `@intrinsic` function while it compiles, on the types of the arguments. The function
returns a signature, and a function `generate` that writes the instructions. Callers leave out the
first argument, `typing`.
"""

from functools import partial
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from hf_synlm.arrays import Array, subroutine, vectorised

# A product is fastest with a multiple of this many columns.
COLUMNS = 64
# A product's columns must be a multiple of this.
NARROWEST = 16
# For wider matrices BLAS is faster, in spite of its copying.
_WIDEST = 128
# The right operand is taken this many rows at a time, so that they stay in the L1 cache.
_DEPTH = 128


def suits_tiles(like: Tensor, *widths: int) -> bool:
    """Say whether the tiled kernels can take tensors such as `like`, with these widths.

    The kernels use float32, one thread, and the vector registers of x86.
    """
    if not like.is_cpu or like.dtype != torch.float32 or torch.compiler.is_compiling():
        return False
    if torch.get_num_threads() > 1:
        return False
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    return all(0 < width <= _WIDEST and width % NARROWEST == 0 for width in widths)


def packed(tensor: Tensor) -> Array:
    """Return a tensor as a contiguous array. If it is contiguous already, they share memory."""
    return tensor.detach().contiguous().numpy()


def scratch(*shape: int) -> Array:
    """Return working memory of this shape, in float32, that starts on a cache line.

    NumPy's own may not start on one, which slows a product by a fifth.
    """
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


@subroutine
def transpose(result: Array, source: Array) -> None:
    """Copy the first columns of `source` to the rows of `result`, and pad those rows with zeros."""
    for column in range(len(result)):
        for row in range(len(source)):
            result[column, row] = source[row, column]
        for row in range(len(source), result.shape[1]):
            result[column, row] = 0


def _lanes(context: Any) -> int:
    """Return the number of floats in a register: 16 with AVX-512, and 8 with AVX2."""
    _, _, features = context.codegen().magic_tuple()
    return 16 if "+avx512f" in features.split(",") else 8


@intrinsic
def _has_wide_registers(typing: Any) -> Any:
    """Return whether the processor has the registers for a tile of `COLUMNS` columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, _lanes(context) == 16)

    return types.boolean(), generate


@intrinsic
def _tile(
    typing: Any, result: Any, left: Any, right: Any, place: Any, adds: Any, height: Any, width: Any
) -> Any:
    """Compute `height` rows and `width` columns of a product, with all their sums in registers.

    `place` holds the tile's first row, its first column, and the range of the inner index.
    `height` and `width` must be literal numbers, because they decide which code is generated.
    """
    if not isinstance(height, types.IntegerLiteral) or not isinstance(width, types.IntegerLiteral):
        return None  # Numba then tries again, with the arguments as literals

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _lanes(context)
        vectors_in_row = width.literal_value // lanes
        vector = ir.VectorType(ir.FloatType(), lanes)
        fused_type = ir.FunctionType(vector, [vector] * 3)
        fused_name = f"llvm.fmuladd.v{lanes}f32"  # a * b + c, in every lane
        fused = cgutils.get_or_insert_function(builder.module, fused_type, fused_name)
        # These are `result`, `left` and `right`, which `which` numbers 0, 1 and 2 below.
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        ]
        row, column, start, stop = cgutils.unpack_tuple(builder, arguments[3])
        constant = row.type  # this makes an LLVM integer of a Python one

        def address(which: int, *index: Any) -> Any:
            kind = signature.args[which]
            return cgutils.get_item_pointer(context, builder, kind, arrays[which], index)

        def vectors(which: int, array_row: Any) -> list[Any]:
            """Return pointers to the vectors that cover the tile's columns in an array's row."""
            first = builder.bitcast(address(which, array_row, column), vector.as_pointer())
            return [builder.gep(first, [constant(step)]) for step in range(vectors_in_row)]

        # Past the end, the last row is computed again and stored again.
        last = builder.sub(builder.extract_value(arrays[0].shape, 0), constant(1))
        rows = [builder.add(row, constant(step)) for step in range(height.literal_value)]
        rows = [
            builder.select(builder.icmp_signed("<", tile_row, last), tile_row, last)
            for tile_row in rows
        ]
        targets = [target for tile_row in rows for target in vectors(0, tile_row)]
        # Each target has a running sum. It starts as `vector(None)`, which is a vector of zeros.
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in targets]
        with builder.if_then(arguments[4]):  # `adds`
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(target, align=4), total)
        # This loop runs along the inner index.
        with cgutils.for_range(builder, stop, start) as loop:
            factors = [builder.load(pointer, align=4) for pointer in vectors(2, loop.index)]
            for step, tile_row in enumerate(rows):
                # One number of `left` is copied to every lane, and multiplies a row of `right`.
                number = builder.load(address(1, tile_row, loop.index))
                one = builder.insert_element(vector(None), number, constant(0))
                always_first = ir.VectorType(ir.IntType(32), lanes)(None)
                spread = builder.shuffle_vector(one, one, always_first)
                row_sums = sums[step * vectors_in_row : (step + 1) * vectors_in_row]
                for total, factor in zip(row_sums, factors, strict=True):
                    builder.store(builder.call(fused, [spread, factor, builder.load(total)]), total)
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    place_type = types.UniTuple(types.intp, 4)
    return types.none(result, left, right, place_type, types.boolean, height, width), generate


@partial(vectorised, signature="(float32[:, :], float32[:, :], float32[:, :], boolean)")
def multiply(result: Array, left: Array, right: Array, adds: bool) -> None:
    """Compute the matrix product of `left` and `right`.

    Args:
        result: [rows, columns], with contiguous rows. The columns are a multiple of `NARROWEST`.
        left: [rows, inner].
        right: [inner, columns], with contiguous rows.
        adds: Whether to add the product to `result`, and not to replace what it holds.
    """
    rows, depth = left.shape
    full_width = COLUMNS if _has_wide_registers() else NARROWEST
    # With a depth of 0 the loop still runs once, so that the result gets its zeros.
    for start in range(0, max(depth, 1), _DEPTH):
        stop = min(start + _DEPTH, depth)
        adding = adds or start > 0  # later parts of the inner index add to the first
        for column in range(0, result.shape[1], full_width):
            width = min(full_width, result.shape[1] - column)
            row = 0
            while row < rows:
                place = (row, column, start, stop)
                # Six rows use the registers best, but two tiles of four waste less on seven rows.
                is_short = rows - row <= 4 or 6 < rows - row <= 8
                height = 6
                # A tile's size must be literal, so each has its own call. `_has_wide_registers()`
                # is a constant, so the compiler drops the tiles that a processor cannot hold.
                if _has_wide_registers() and width == 64 and is_short:
                    _tile(result, left, right, place, adding, 4, 64)
                    height = 4
                elif _has_wide_registers() and width == 64:
                    _tile(result, left, right, place, adding, 6, 64)
                elif _has_wide_registers() and width == 48:
                    _tile(result, left, right, place, adding, 6, 48)
                elif _has_wide_registers() and width == 32:
                    _tile(result, left, right, place, adding, 6, 32)
                elif is_short:
                    _tile(result, left, right, place, adding, 4, 16)
                    height = 4
                else:
                    _tile(result, left, right, place, adding, 6, 16)
                row += height
