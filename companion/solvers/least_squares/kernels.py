"""Least squares of least norm when the points are known only through a kernel matrix K.

The fit is f(x) = sum_i a_i k(x, x_i) + b. With weights s, it solves (K + ridge / s) a + b = y, and with an
intercept also sum_i a_i = 0. If that matrix is near singular, a factor of K goes to `min_norm` instead.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from companion._checks import EPS, Floats, finite_array, flag, number
from companion.solvers.data import read_weights
from companion.solvers.factor import Kernel, factor_kernel, gram_noise, kernel_matrix
from companion.solvers.least_squares.centring import Weighting
from companion.solvers.least_squares.normal_equations import LEAST_EIGENVALUE, WORST_FIT, least_eigenvalue
from companion.solvers.least_squares.solve import min_norm

_CLEAR = 10  # how far above the noise of a kernel matrix an estimated eigenvalue must be to count as positive


class KernelFit(NamedTuple):
    """The predictions are ``K @ dual + intercept``. With a ridge, the costly rank is left as None."""

    dual: Floats
    intercept: Any
    rank: int | None
    interpolates: bool


def _by_cholesky(matrix: Floats, Y: Floats, penalties: Floats, centred: bool, least: float) -> Floats | None:
    """The duals, or None if the system, scaled to a unit diagonal, has an eigenvalue below `least`."""
    penalised, diagonal = matrix.copy(), matrix.diagonal() + penalties
    np.fill_diagonal(penalised, diagonal)
    upper, failed = lapack.dpotrf(penalised.T, clean=False, overwrite_a=True)
    if failed:
        return None
    level = Y[0] * centred  # the intercept takes it up, and a constant target then has duals of exactly zero
    solved = lapack.dpotrs(upper, np.column_stack([Y - level, np.ones(len(Y))]))[0]
    np.fill_diagonal(upper, 1 / upper.diagonal())
    if not least_eigenvalue(diagonal, upper.T) > least:
        return None
    dual, for_ones = solved[:, :-1], solved[:, -1]
    return dual - np.outer(for_ones, dual.sum(axis=0) / for_ones.sum()) if centred else dual


def _by_factor(
    matrix: Floats, Y: Floats, ridge: float, weighting: Weighting, precision: float
) -> tuple[Floats, int | None]:
    """The duals and the rank. Centring comes first, since many kernels have a constant feature."""
    gram, squares = weighting.gram(matrix)
    factor = factor_kernel(gram, precision, squares)
    fit = min_norm(factor.rows, weighting.apply(Y)[0], ridge=ridge, exact=True)
    return weighting.transpose(factor.point_weights(fit.coef)), fit.rank


def kernel_min_norm(
    X: Any, y: Floats, *, kernel: Kernel, ridge: float, fit_intercept: bool, sample_weight: Any
) -> KernelFit:
    """`min_norm` in the kernel's feature space, for a y of shape (n,) or (n, k)."""
    ridge, centred = number("ridge", ridge), flag("fit_intercept", fit_intercept)
    matrix, precision = kernel_matrix(X, kernel)
    Y = finite_array("y", y).reshape(len(matrix), -1)
    weights = read_weights(1.0 if sample_weight is None else sample_weight, len(Y))
    every, kept = np.zeros(Y.shape), weights > 0
    if not kept.all():
        matrix, Y, weights = matrix[np.ix_(kept, kept)], Y[kept], weights[kept]

    # A ridge lifts the null space of K without removing it, and the duals then grow along it as 1 / ridge.
    least = LEAST_EIGENVALUE if ridge else _CLEAR * gram_noise(len(Y), precision)
    rank: int | None = len(Y) - centred
    dual = _by_cholesky(matrix, Y, ridge / weights, centred, least)
    if dual is None:
        dual, rank = _by_factor(matrix, Y, ridge, Weighting(np.sqrt(weights), centred), precision)
    left = Y - matrix @ dual
    intercept = weights @ left / weights.sum() if centred else np.zeros(Y.shape[1])
    worst, sizes = abs(left - intercept).max(axis=0), abs(Y).max(axis=0)
    rounding = len(Y) * EPS * (sizes + abs(matrix.diagonal()).max() * abs(dual).sum(axis=0))
    fits = bool((worst <= np.minimum(rounding, WORST_FIT * sizes)).all())
    every[kept] = dual
    return KernelFit(
        every.reshape(y.shape), intercept if y.ndim == 2 else intercept.item(), None if ridge else rank, fits
    )
