"""Cholesky factors of principal blocks. Each is lower triangular, with its diagonal inverted."""

import math

import numpy as np
from numpy.typing import NDArray

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.vectors import add_multiple, dot

ROUNDING = 4 * EPS


@kernel(vectorize=True, allocates=False)
def extend_factor(matrix: Floats, order: NDArray[np.int64], factor: Floats, kept: int, rank: int) -> bool:
    """Factor the block `order[:rank]`, given its first `kept` rows. False if it is singular to rounding."""
    for column in range(rank):  # by columns, so that successive inner products are independent
        j, pivot_row = order[column], factor[column]
        if column >= kept:
            pivot = matrix[j, j] - dot(pivot_row, pivot_row, column)
            if not pivot > ROUNDING * matrix[j, j]:
                return False
            pivot_row[column] = 1.0 / math.sqrt(pivot)
        inverse = pivot_row[column]
        for a in range(max(column + 1, kept), rank, 4):  # four rows share the loop, which is short
            b, c, d = min(a + 1, rank - 1), min(a + 2, rank - 1), min(a + 3, rank - 1)
            s = t = u = v = 0.0
            for k in range(column):
                entry = factor[column, k]
                s, t = s + factor[a, k] * entry, t + factor[b, k] * entry
                u, v = u + factor[c, k] * entry, v + factor[d, k] * entry
            factor[d, column] = (matrix[j, order[d]] - v) * inverse
            factor[c, column] = (matrix[j, order[c]] - u) * inverse
            factor[b, column] = (matrix[j, order[b]] - t) * inverse
            factor[a, column] = (matrix[j, order[a]] - s) * inverse
    return True


def lapack_factor(matrix: Floats) -> Floats | None:
    """The factor of a whole matrix, or None if it has none. Faster than `extend_factor` when it is large."""
    try:
        factor: Floats = np.linalg.cholesky(matrix).astype(np.float64, copy=False)
    except np.linalg.LinAlgError:
        return None
    np.fill_diagonal(factor, 1 / factor.diagonal())
    return factor


@kernel(allocates=False, inner=True)
def solve_factored(factor: Floats, rank: int, vector: Floats) -> None:
    """Multiply `vector[:rank]` in place by the inverse of the factored block."""
    for row in range(rank):
        vector[row] = (vector[row] - dot(factor[row], vector, row)) * factor[row, row]
    for row in range(rank - 1, -1, -1):
        vector[row] *= factor[row, row]
        add_multiple(vector, -vector[row], factor[row], row)


@kernel(vectorize=True)
def remove_from_factor(factor: Floats, rank: int, position: int) -> None:
    """Take one row and column out of the factored block, and restore the triangle by Givens rotations."""
    cosines, sines = np.empty(rank), np.empty(rank)
    for i in range(position, rank - 1):
        row, source = factor[i], factor[i + 1]
        for j in range(position):
            row[j] = source[j]
        carried = source[position]
        for j in range(position, i):
            row[j] = cosines[j] * carried + sines[j] * source[j + 1]
            carried = cosines[j] * source[j + 1] - sines[j] * carried
        diagonal = 1.0 / source[i + 1]
        row[i] = 1.0 / math.sqrt(carried * carried + diagonal * diagonal)
        cosines[i], sines[i] = carried * row[i], diagonal * row[i]
