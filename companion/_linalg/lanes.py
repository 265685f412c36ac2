"""Short vectors that stay in the processor's registers, for loops that LLVM cannot vectorise unaided.

A vector holds `BYTES` bytes of float32 or float64, whatever the processor: LLVM splits it into as many
registers as that takes. These functions can be called only from kernels, and they check no bounds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numpy.typing import DTypeLike, NDArray

BYTES = 256  # half the registers of AVX2 or NEON, and few enough entries for one bit each in a word
_CACHE_LINE = 64

intrinsic: Any = extending.intrinsic  # whose annotations forget that callers leave out the first argument


def lane_count(dtype: DTypeLike) -> int:
    """The number of entries in a vector."""
    return BYTES // np.dtype(dtype).itemsize


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line. A load that straddles two lines takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@extending.register_model(_Vector)
class _InRegisters(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        entry = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(entry, lane_count(vector.dtype.name)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `matrix[row, column]`, which are the first three arguments, as a pointer to a vector."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    entry = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(entry, context.get_value_type(_Vector(kind.dtype)).as_pointer())


@intrinsic
def zeros_for(typing: Any, matrix: Any) -> Any:
    """A vector of zeros, of the type of the matrix's entries."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Vector(matrix.dtype)(matrix), build


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The entries of a row of a C-ordered matrix, from that column on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Vector(matrix.dtype)(matrix, types.intp, types.intp), build


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, _Vector(matrix.dtype)), build


@intrinsic
def plus_multiple(typing: Any, total: Any, factor: Any, vector: Any) -> Any:
    """``total + factor * vector``, for two vectors and a number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, vector = arguments
        index, fused = ir.IntType(32), ["contract"]
        first = builder.insert_element(vector.type(None), factor, index(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(index, vector.type.count)(None))
        return builder.fadd(total, builder.fmul(everywhere, vector, flags=fused), flags=fused)

    return total(total, total.dtype, total), build


@intrinsic
def positive_bits(typing: Any, vector: Any) -> Any:
    """A word whose bit i is set if entry i is above zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        bits = builder.bitcast(builder.fcmp_ordered(">", arguments[0], kind(None)), ir.IntType(kind.count))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(vector), build


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.uint64(types.uint64), build
