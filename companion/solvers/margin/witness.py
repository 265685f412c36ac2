"""Weights under which the constraints cancel, which show that the data are not separable."""

import math

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.compensated import accurate_sum, subtract_rows
from companion._linalg.vectors import add_multiple, dot
from companion.solvers.data import power_of_two_below
from companion.solvers.margin.active_factors import Factors, Indices, correction
from companion.solvers.margin.pool import constraint_rows

_CANCELLED = 32 * EPS  # of a column's largest entry: what rounding the weights can leave of the sum
_SMALL_TERMS = 0.25  # weighted points below this share of their columns' scales are judged on their own size
_NEGLIGIBLE = EPS**1.5  # of all the terms. Refinement leaves weights this small where the true ones are zero
_REFINEMENTS = 2  # each gains nearly the working precision, unless the active rows are dependent to rounding


@kernel()
def is_witness(X: Floats, y: Floats, weights: Floats, fit_intercept: bool) -> bool:
    """Whether the weighted points cancel to rounding, each column judged on its own scale.

    The sum must also be small beside its terms, or a large point of little weight could set the scale.
    """
    n, p = X.shape
    signed, scales, zeros = np.empty(n), np.zeros(p), np.zeros(n)
    for i in range(n):
        if not 0.0 <= weights[i] < math.inf:
            return False
        signed[i] = y[i] * weights[i]
        if weights[i]:
            for j in range(p):
                scales[j] = max(scales[j], abs(X[i, j]))
    for j in range(p):
        scales[j] = power_of_two_below(scales[j])
    left, lost, row, worst, terms = np.zeros(p), np.zeros(p), np.empty((1, p)), 0.0, 0.0
    for i in range(n):
        if weights[i]:
            largest = 1.0 if fit_intercept else 0.0
            for j in range(p):
                row[0, j] = X[i, j] / scales[j]
                largest = max(largest, abs(row[0, j]))
            subtract_rows(left, lost, signed[i:], zeros, row)
            terms += weights[i] * largest
    for j in range(p):
        worst = max(worst, abs(left[j] + lost[j]))
    if fit_intercept:
        worst = max(worst, abs(accurate_sum(signed, zeros)))
    return worst <= _CANCELLED * min(1.0, terms / _SMALL_TERMS)


@kernel()
def find_witness(
    X: Floats,
    y: Floats,
    height: float,
    basis: Floats,
    triangle: Floats,
    active: Indices,
    dual: Floats,
    size: int,
    entering: int,
    witness: Floats,
) -> bool:
    """Fill in weights that sum to one and make the active points cancel the entering one, and check them."""
    width, points, change = basis.shape[1], np.empty(size + 1, np.int64), np.empty(size)
    for i in range(size):
        points[i] = active[i]
    points[size] = entering
    for i in range(len(witness)):
        witness[i] = 0.0
    rows, norms = constraint_rows(X, y, height, points, width)
    factors, weights = Factors(basis, triangle, active, dual, False, np.empty((2, width))), np.empty(size + 1)
    for refinements in (_REFINEMENTS, 0):
        for i in range(size):
            weights[i] = dual[i]
        weights[size] = 1.0
        for _ in range(refinements):
            left, lost, zeros = np.zeros(width), np.zeros(width), np.zeros(size + 1)
            subtract_rows(left, lost, weights, zeros, rows)
            add_multiple(left, 1.0, lost, width)
            correction(factors, size, left, zeros, change)
            add_multiple(weights, 1.0, change, size)
        negligible, total = _NEGLIGIBLE * dot(weights, norms, size + 1), 0.0
        for i in range(size + 1):
            weights[i] = 0.0 if weights[i] * norms[i] < negligible else weights[i]
            total += weights[i]
        for i in range(size + 1):
            witness[points[i]] = weights[i] / total
        if is_witness(X, y, witness, height != 0.0):
            return True
    return False
