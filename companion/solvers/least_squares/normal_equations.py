"""The fast route to the minimum-norm fit: the smaller Gram matrix, then refinement against the data.

It is taken only when that matrix is so well conditioned that the result is as accurate as by QR.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.cholesky import extend_factor, lapack_factor, solve_factored
from companion._linalg.gram import blas_gram, is_small, small_gram
from companion._linalg.tiles import combine, multiply
from companion._linalg.vectors import ZERO, add_multiple, dot
from companion.solvers.factor import probe_entry
from companion.solvers.least_squares.centring import Regression

# Of a Gram matrix scaled to a unit diagonal. Each correction then gains about eight digits or more.
LEAST_EIGENVALUE = 1e-8
WORST_FIT = 1e-6  # of the largest target. A larger residual is no interpolation, even if it is rounding
_CLEAR_MISS = 1e-3  # the same share. No last correction makes up for a larger residual
_MOST_SOLVES = 6
_SETTLED = 1e-9  # the relative size of a last correction, which leaves 1e-8 of itself
_ONLY_ROUNDING = 8 * EPS  # a correction of this relative size is not worth a pass over the data
_PROBE_LENGTH = 0.3  # about the part of the probe that lies along any one eigenvector
_LAPACK_FROM = 65  # rows, from which its blocked factorisation makes up for the cost of calling it
_KERNEL_UP_TO = 1024  # rows of X, up to which the calls to BLAS cost more than they save
_UNDERFLOW = 1e-200  # an eigenvalue below this may have lost terms whose squares underflowed
_MEAN_ERRORS = 100  # a singular value must stand this many rounding errors above the mean that was removed


class Answer(NamedTuple):
    """The weights, a row for each target, and what is known about the problem."""

    coef: Floats
    rank: Any  # None if the route factors nothing
    resolution: float = 0.0  # the least singular value as a share of the longest vector, if estimated
    interpolates: bool | None = None  # if the route's own check of the residual has shown it


@kernel()
def least_eigenvalue(diagonal: Floats, factor: Floats) -> float:
    """An estimate, by a step of inverse iteration, for the factored matrix once scaled by this diagonal."""
    vector, growth = np.empty(len(diagonal)), 0.0
    for i in range(len(diagonal)):
        vector[i] = math.sqrt(diagonal[i]) * probe_entry(i)
    solve_factored(factor, len(diagonal), vector)
    for i in range(len(diagonal)):
        growth += diagonal[i] * vector[i] ** 2
    return _PROBE_LENGTH / math.sqrt(growth)


@kernel()
def resolution_of(gram: Floats, factor: Floats, noise: float) -> float:
    """`Answer.resolution`, or zero if the matrix is ill conditioned or has an eigenvalue near the `noise`."""
    diagonal, least, largest = np.empty(len(gram)), math.inf, 0.0
    for i in range(len(gram)):
        diagonal[i], least, largest = gram[i, i], min(least, gram[i, i]), max(largest, gram[i, i])
    eigenvalue = least_eigenvalue(diagonal, factor)
    if not (eigenvalue > LEAST_EIGENVALUE and eigenvalue * least > noise + _UNDERFLOW):
        return 0.0
    return math.sqrt(eigenvalue * least / largest)


@kernel()
def small_factor(gram: Floats, factor: Floats) -> bool:
    order = np.empty(len(gram), np.int64)
    for i in range(len(gram)):
        order[i] = i
    return extend_factor(gram, order, factor, ZERO, len(gram))


@kernel()
def solve_rows(factor: Floats, rows: Floats) -> Floats:
    """Each row times the inverse of the factored matrix."""
    solved = rows.copy()
    for i in range(len(rows)):
        solve_factored(factor, len(factor), solved[i])
    return solved


@kernel()
def refine_one(X: Floats, target: Floats, factor: Floats, ridge: float, coef: Floats, dual: Floats) -> float:
    """`refine_against_data` for one target, adding to `coef` and to `dual`, which is empty for tall data.

    Returns the largest residual before the last correction, or NaN unless that correction is negligible.
    """
    n, p = X.shape
    left, pulled, step, whole = np.empty(n), np.empty(p), np.empty(len(factor)), 0.0
    unknowns, residual = (dual, left) if len(dual) else (coef, pulled)
    for turn in range(_MOST_SOLVES):
        if turn:
            multiply(X, coef, left)
        worst = 0.0
        for i in range(n):
            left[i] = target[i] - left[i] if turn else target[i]
            worst = max(worst, abs(left[i]))
        if not len(dual):
            combine(X, n, left, pulled)
        for i in range(len(step)):
            step[i] = residual[i] = residual[i] - ridge * unknowns[i]
        solve_factored(factor, len(step), step)
        change = abs(dot(step, residual, len(step)))  # the step's squared size, and `whole` the answer's
        if turn and change <= _ONLY_ROUNDING**2 * whole:
            return worst
        add_multiple(unknowns, 1.0, step, len(step))
        if len(dual):
            combine(X, n, step, pulled)
            add_multiple(coef, 1.0, pulled, p)
        if turn and change <= _SETTLED**2 * whole:
            return worst
        whole = max(whole, change)
    return math.nan


def cholesky(gram: Floats) -> Floats | None:
    """The factor in the form of `solve_factored`, or None if the matrix is not positive definite."""
    if len(gram) >= _LAPACK_FROM:
        return lapack_factor(gram)
    factor = np.empty(gram.shape)
    return factor if small_factor(gram, factor) else None


def smaller_gram(X: Floats) -> Floats:
    """The Gram matrix of the rows of a wide X, or of the columns of a tall one."""
    if len(X) > X.shape[1]:
        return blas_gram(X.T)
    return small_gram(X) if is_small(X) else blas_gram(X)


def with_ridge(gram: Floats, ridge: float) -> Floats:
    """A copy with the ridge added to its diagonal."""
    penalised = gram.copy()
    np.fill_diagonal(penalised, gram.diagonal() + ridge)
    return penalised


def _interpolates(residual: float, can: bool) -> bool | None:
    """What the largest residual before the last correction shows, for a fit that `can` reach any target."""
    return True if can and residual <= WORST_FIT else False if residual > _CLEAR_MISS else None


def refine_against_data(
    X: Any, targets: Floats, ridge: Any, solve: Callable[[Floats], Floats]
) -> Answer | None:
    """Solve, and solve again for what the data say is left. None unless the corrections become negligible.

    `solve` multiplies rows by about the inverse of the smaller Gram matrix plus the ridge, which is a number
    or a column with one for each target. The answer's rank is that of an invertible matrix.
    """
    wide, penalised = X.shape[0] <= X.shape[1], np.any(ridge)
    left = targets if wide else np.ascontiguousarray(targets @ X)
    unknowns = solve(left)  # a multiple of each point if the data are wide, and otherwise the weights
    coef = unknowns @ X if wide else unknowns
    negligible = _SETTLED**2 * (np.vecdot(unknowns, left) if wide else np.vecdot(targets, targets))
    for _ in range(_MOST_SOLVES):
        residuals = targets - coef @ X.T
        left = np.ascontiguousarray(residuals if wide else residuals @ X)
        if penalised:
            left -= ridge * unknowns
        step = solve(left)
        unknowns = unknowns + step
        coef = coef + step @ X if wide else unknowns
        if (abs(np.vecdot(step, left)) <= negligible).all():
            known = _interpolates(abs(residuals).max(), wide and not penalised)
            return Answer(np.ascontiguousarray(coef), min(X.shape), interpolates=known)
    return None


def solve_normal_equations(
    problem: Regression, gram: Floats, ridge: float, precision: float | None = None
) -> Answer | None:
    """The answer, if X is of full rank and well conditioned."""
    X, targets, centring = problem
    n, p = X.shape
    noise = 0.0
    if centring is not None:
        noise = n * max(_MEAN_ERRORS * EPS, precision or 0.0) ** 2 * float(centring.X_mean @ centring.X_mean)
    factor = cholesky(gram)
    if factor is None or not (resolution := resolution_of(gram, factor, noise)):
        return None
    if ridge and (factor := cholesky(with_ridge(gram, ridge))) is None:
        return None
    if len(targets) == 1 and n <= _KERNEL_UP_TO:
        coef = np.zeros((1, p))
        residual = refine_one(X, targets[0], factor, ridge, coef[0], np.zeros(n * (n <= p)))
        if not math.isnan(residual):
            return Answer(coef, min(n, p), resolution, _interpolates(residual, n <= p and not ridge))
    answer = refine_against_data(X, targets, ridge, partial(solve_rows, factor))
    return answer and answer._replace(resolution=resolution)
