"""Cholesky factors and their inverses, for a stack of matrices."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg.cholesky import extend_factor
from companion._linalg.tiles import combine
from companion._linalg.vectors import ZERO

_LAPACK_FROM = 200  # rows, from which its blocked methods are the faster


def factors_and_inverses(stack: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The lower factors, their inverses, and which matrices are positive definite. The others get zeros."""
    (lower, inverse), definite = np.zeros((2, *stack.shape)), np.empty(len(stack), bool)
    if stack.shape[1] < _LAPACK_FROM:
        _fill(np.ascontiguousarray(stack), np.arange(stack.shape[1]), lower, inverse, definite)
        return lower, inverse, definite
    for trial, matrix in enumerate(stack):
        upper, failed = lapack.dpotrf(matrix.T)  # LAPACK reads by columns, so it sees every transpose
        definite[trial] = not failed
        if not failed:
            lower[trial] = upper.T
            inverse[trial] = lapack.dtrtri(upper, overwrite_c=True)[0].T
    return lower, inverse, definite


@kernel(allocates=False)
def _fill(
    stack: Floats, order: NDArray[np.int64], lowers: Floats, inverses: Floats, definite: NDArray[np.bool_]
) -> None:
    for trial in range(len(stack)):
        lower, inverse = lowers[trial], inverses[trial]
        definite[trial] = extend_factor(stack[trial], order, lower, ZERO, len(order))
        for i in range(len(order)):
            if definite[trial]:
                combine(inverse, i, lower[i], inverse[i, :i])
                for j in range(i):
                    inverse[i, j] *= -lower[i, i]
                inverse[i, i], lower[i, i] = lower[i, i], 1.0 / lower[i, i]
            else:
                for j in range(i + 1):
                    lower[i, j] = 0.0
