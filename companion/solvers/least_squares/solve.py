"""The minimum-norm least-squares fit, for one ridge or for many."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from companion._checks import Floats, finite_array, number
from companion.solvers.data import read_numbers
from companion.solvers.least_squares.normal_equations import Answer
from companion.solvers.least_squares.routes import interpolates, solve
from companion.solvers.least_squares.scaling import read_problem
from companion.solvers.least_squares.spectral import solve_path


@dataclass(frozen=True, eq=False)
class MinNormFit:
    """The result of `min_norm`. Its predictions are ``X @ coef + intercept``.

    Attributes
    ----------
    coef : numpy.ndarray
        The weights, of shape (p,), or (p, k) for k targets.
    intercept : float or numpy.ndarray
        Zero unless one was fitted. Of shape (k,) for k targets.
    rank : int or None
        The rank of X, after centring if there is an intercept. None only for large sparse data with a ridge,
        which are solved without the factorisation that would show it.
    interpolates : bool
        Whether the predictions were found to equal every target, to rounding.
    """

    coef: Floats
    intercept: Any
    rank: int | None
    interpolates: bool


@dataclass(frozen=True, eq=False)
class RidgePath:
    """The result of `ridge_path`. With ``ridges[i]``, the predictions are ``X @ coef[i] + intercept[i]``.

    Attributes
    ----------
    ridges : numpy.ndarray
        The m penalties, in the order given.
    coef : numpy.ndarray
        The weights, of shape (m, p), or (m, p, k) for k targets.
    intercept : numpy.ndarray
        Zero unless they were fitted. Of shape (m,), or (m, k) for k targets.
    rank : int
        The rank of X, after centring if there is an intercept.
    ridge_limit : float
        Minus the square of the least non-zero singular value. Every ridge must lie above it.
    """

    ridges: Floats
    coef: Floats
    intercept: Floats
    rank: int
    ridge_limit: float


def min_norm(
    X: Any,
    y: ArrayLike,
    *,
    ridge: float = 0.0,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    exact: bool = False,
) -> MinNormFit:
    r"""Find the least-squares fit of least norm, for data of any shape and rank.

    Among the minimisers of :math:`\sum_i s_i (y_i - x_i^\top w - b)^2 + \lambda \|w\|^2`, this is the one
    with the smallest :math:`\|w\|`. Small singular values are kept: a direction is dropped only if rounding
    could explain it. An answer is returned only once it has been checked against the data.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, p)
        One point a row.
    y : array_like of shape (n,) or (n, k)
        The targets. Each column is fitted separately.
    ridge : float, default 0
        The penalty :math:`\lambda`. It may be negative, down to minus the square of the least non-zero
        singular value of X. The weights are then sought among the combinations of the points.
    fit_intercept : bool, default False
        Whether to fit :math:`b`, which stays outside both the norm and the penalty.
    sample_weight : array_like of shape (n,), optional
        The weights :math:`s_i`, one by default. A weight of two acts as the point given twice.
    exact : bool, default False
        Whether X is free of rounding residue, as simulated data are. Every column then counts, however small.

    Returns
    -------
    MinNormFit
        The weights, the intercept, the rank, and whether the fit interpolates.

    Raises
    ------
    PrecisionError
        If the answer, or the ratio between the scales in X, is beyond the range of float64.

    Examples
    --------
    >>> from companion import min_norm
    >>> fit = min_norm([[1, 0], [0, 1]], [1, 3], fit_intercept=True)
    >>> fit.coef.round(9), round(fit.intercept, 9), fit.interpolates
    (array([-1.,  1.]), 2.0, True)
    """
    if type(ridge) is not float or not math.isfinite(ridge):  # the full check would slow a small fit
        ridge = number("ridge", ridge)
    data = read_problem(X, y, fit_intercept, sample_weight, exact)
    if ridge < 0:
        path, solution, _ = solve_path(data, np.array([ridge]))
        solution = solution._replace(answer=Answer(path[0], solution.answer.rank))
    else:
        solution = solve(data, ridge and data.ridge(ridge))
    (answer, problem, _, columns), fitted = solution, interpolates(data, solution)
    coef, intercept = data.restore(answer.coef, problem.centring, columns)
    if data.one_target:
        return MinNormFit(coef[0], intercept.item(), answer.rank, fitted)
    return MinNormFit(coef.T, intercept, answer.rank, fitted)


def ridge_path(
    X: Any,
    y: ArrayLike,
    ridges: ArrayLike,
    *,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    exact: bool = False,
) -> RidgePath:
    """Find `min_norm` for each of several ridges, from one factorisation of X.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, p)
        One point a row.
    y : array_like of shape (n,) or (n, k)
        The targets.
    ridges : array_like of shape (m,)
        The penalties, in any order. They may be zero or negative.
    fit_intercept, sample_weight, exact
        As in `min_norm`.

    Returns
    -------
    RidgePath
        The weights and the intercept for each ridge, the rank, and how negative a ridge may be.

    Examples
    --------
    >>> from companion import ridge_path
    >>> path = ridge_path([[2, 0]], [4], [-2, 0, 4])
    >>> path.coef[:, 0].round(9), round(path.ridge_limit, 9)
    (array([4., 2., 1.]), -4.0)
    """
    ridges = finite_array("ridges", read_numbers("ridges", ridges), ndim=1).copy()
    data = read_problem(X, y, fit_intercept, sample_weight, exact)
    path, (answer, problem, _, columns), limit = solve_path(data, ridges)
    coef, intercept = data.restore(path.reshape(-1, path.shape[2]).copy(), problem.centring, columns)
    coef, intercept = coef.reshape(*path.shape[:2], -1).mT.copy(), intercept.reshape(path.shape[:2])
    if data.one_target:
        coef, intercept = coef[..., 0], intercept[:, 0]
    return RidgePath(ridges, coef, intercept, answer.rank, limit)
