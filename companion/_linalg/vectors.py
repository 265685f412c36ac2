"""The vector operations from which the kernels are built."""

from typing import Any

import numpy as np

from companion._checks import Floats
from companion._jit import kernel

# A count that starts from a literal 0 makes numba compile a second copy of each kernel it is passed to.
ZERO: Any = np.int64(0)


@kernel(vectorize=True, allocates=False, inner=True)
def dot(first: Floats, second: Floats, length: int) -> float:
    """The inner product of the first `length` entries."""
    total = 0.0
    for i in range(length):
        total += first[i] * second[i]
    return total


@kernel(vectorize=True, allocates=False, inner=True)
def set_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Set `target` to `factor` times the start of `source`, which may be the same array."""
    for i in range(len(target)):
        target[i] = factor * source[i]


@kernel(vectorize=True, allocates=False, inner=True)
def add_multiple(target: Floats, factor: float, source: Floats, length: int) -> None:
    """Add `factor * source` to the first `length` entries of `target`."""
    for i in range(length):
        target[i] += factor * source[i]
