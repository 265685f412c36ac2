"""Least squares on a stack of problems of one shape, as simulations make them.

A small fit costs less than a call from Python, so one kernel takes the route of the normal equations for all
of them. Any problem that is too ill conditioned for it goes to `min_norm`.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg.cholesky import lapack_factor
from companion._linalg.gram import is_small, small_gram
from companion._threads import checkpoint
from companion.solvers.least_squares.normal_equations import refine_one, resolution_of, small_factor
from companion.solvers.least_squares.solve import min_norm

_BATCHED_GRAM_UP_TO = 100_000  # multiplications, beyond which `small_gram` gains more than a call costs
_CLEAR_RESIDUAL = 1e-6  # of the targets. Whether a smaller one is rounding is for `min_norm` to say
_LAPACK_FROM = 128  # rows of the Gram matrix, from which its factor outweighs the calls from Python


class StackFit(NamedTuple):
    """The fits of a stack. Each array has a row for each problem."""

    coef: Floats  # without a ridge
    intercept: Floats
    dual: Floats  # dual @ X is a positive multiple of `coef`. NaN if the points are dependent
    interpolates: NDArray[np.bool_]
    ridge_coef: Floats  # NaN where a negative ridge leaves no minimum
    ridge_intercept: Floats


def min_norm_stack(X: Floats, y: Floats, *, ridge: float = 0.0, fit_intercept: bool = False) -> StackFit:
    """`min_norm` with and without the ridge, for exact, finite X of shape (count, n, p), and its targets."""
    count, n, p = X.shape
    points, targets = X, y
    if fit_intercept:
        points, targets = X - X.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
    wide = n - fit_intercept <= p
    if wide and n * n * p > _BATCHED_GRAM_UP_TO and is_small(points[0]):
        grams = np.array([small_gram(each) for each in points])
    else:
        grams = points @ points.mT if wide else points.mT @ points
    if wide and fit_intercept:  # centring left no variance along the ones, where the targets have none either
        grams += np.trace(grams, axis1=1, axis2=2)[:, None, None] / n**2

    solve = _solve_small if grams.shape[1] < _LAPACK_FROM else _solve_large
    coef, dual, solved = np.zeros((count, p)), np.zeros((count, n * wide)), np.ones(count, bool)
    solve(points, targets, grams, 0.0, coef, dual, solved)
    ridge_coef = coef
    if ridge:
        ridge_coef = np.zeros((count, p))
        grams += ridge * np.eye(grams.shape[1])
        solve(points, targets, grams, ridge, ridge_coef, np.zeros(dual.shape), solved)

    interpolates = np.full(count, wide)
    if not wide:
        dual = np.full((count, n), math.nan)
        residuals = targets - (points @ coef[..., None])[..., 0]
        solved &= np.vecdot(residuals, residuals) > _CLEAR_RESIDUAL**2 * np.vecdot(targets, targets)
    careful = partial(min_norm, fit_intercept=fit_intercept, exact=True)
    for i in np.flatnonzero(~solved):
        checkpoint()
        plain = careful(X[i], y[i])
        coef[i], dual[i], interpolates[i] = plain.coef, math.nan, plain.interpolates
        if plain.rank == n - fit_intercept:
            direction = plain.coef / (abs(plain.coef).max() or 1)  # the duals' own size may overflow
            dual[i] = direction @ careful(X[i], np.eye(n)).coef
        if ridge:
            try:
                ridge_coef[i] = careful(X[i], y[i], ridge=ridge).coef
            except ValueError:  # the data have just passed the same checks, so the ridge is too negative
                ridge_coef[i] = math.nan

    intercept = ridge_intercept = np.zeros(count)
    if fit_intercept:
        intercept, ridge_intercept = y.mean(axis=1) - np.vecdot([coef, ridge_coef], X.mean(axis=1))
    return StackFit(coef, intercept, dual, interpolates, ridge_coef, ridge_intercept)


@kernel()
def _solve_small(
    X: Floats, y: Floats, grams: Floats, ridge: float, coef: Floats, dual: Floats, solved: NDArray[np.bool_]
) -> None:
    factor = np.empty(grams.shape[1:])
    for i in range(len(X)):
        solved[i] &= (
            small_factor(grams[i], factor)
            and resolution_of(grams[i], factor, 0.0) > 0
            and not math.isnan(refine_one(X[i], y[i], factor, ridge, coef[i], dual[i]))
        )


def _solve_large(
    X: Floats, y: Floats, grams: Floats, ridge: float, coef: Floats, dual: Floats, solved: NDArray[np.bool_]
) -> None:
    for i in range(len(X)):
        solved[i] &= (
            (factor := lapack_factor(grams[i])) is not None
            and resolution_of(grams[i], factor, 0.0) > 0
            and not math.isnan(refine_one(X[i], y[i], factor, ridge, coef[i], dual[i]))
        )
