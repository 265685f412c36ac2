"""The hard-margin support vector machine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from companion._checks import Floats, flag, precision_of
from companion._linalg.arrays import frozen
from companion.solvers.data import binary_scale, check_labels, read_data
from companion.solvers.errors import NotSeparableError, PrecisionError
from companion.solvers.margin.active_set import solve_active_set
from companion.solvers.margin.dual import solve_dual
from companion.solvers.margin.inputs import EXACT, Form, solve_any
from companion.solvers.margin.optimality import (
    GOOD_ENOUGH,
    TOLERANCE,
    Candidate,
    is_optimal_to_rounding,
)
from companion.solvers.margin.pool import FIRST_POOL
from companion.solvers.margin.scaling import Scaled
from companion.solvers.margin.witness import is_witness

_SMALL = 100  # points. Fewer are cheap to solve again
_FEW = 200  # points. So few gain little from the Gram matrix, and lose much if they prove inseparable
# Points a feature, up to which the Gram route is the quicker. At two, random labels stop being separable.
_TALLEST, _TALLEST_FEW = 2.0, 1.6


@dataclass(frozen=True, eq=False, init=False)
class MaxMarginFit:
    """The result of `max_margin`. Its scores are ``X @ coef + intercept``.

    Attributes
    ----------
    coef : numpy.ndarray
        The weights, scaled so that the nearest points have a score of -1 or +1.
    intercept : float
        Zero unless one was fitted.
    dual : numpy.ndarray
        A non-negative multiplier for each point, with ``coef`` equal to ``(dual * y) @ X``. If points are
        repeated or otherwise dependent, this is one valid choice among several.
    support : numpy.ndarray
        Indices of the points with a positive multiplier.
    margin : float
        The distance from the hyperplane to the nearest point, which is one over the norm of ``coef``.
    duality_gap : float
        The gap between the primal and dual objectives, relative to the primal.
    """

    coef: Floats
    intercept: float
    dual: Floats
    support: NDArray[np.intp]
    margin: float
    duality_gap: float

    def __init__(
        self,
        coef: Floats,
        intercept: float,
        dual: Floats,
        support: NDArray[np.intp],
        margin: float,
        duality_gap: float,
    ) -> None:
        fields = vars(self)  # a frozen dataclass's own way to set them would add a tenth to a small fit
        fields["coef"], fields["intercept"], fields["dual"] = coef, intercept, dual
        fields["support"], fields["margin"], fields["duality_gap"] = support, margin, duality_gap


def max_margin(X: Any, y: ArrayLike, *, fit_intercept: bool = False, exact: bool = False) -> MaxMarginFit:
    r"""Solve the hard-margin support vector machine exactly, for data of any shape and rank.

    The problem is to minimise :math:`\|w\|^2` subject to :math:`y_i (x_i^\top w + b) \ge 1` for every point.
    An answer is returned only once its optimality conditions have been checked against the data: to
    :math:`10^{-9}` or, when the margin is too small for that, to rounding error.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, p)
        One point a row.
    y : array_like of shape (n,)
        The labels, each -1 or +1.
    fit_intercept : bool, default False
        Whether :math:`b` is free and unpenalised. Otherwise the hyperplane passes through the origin.
    exact : bool, default False
        Whether X is free of rounding residue, as simulated data are. Every column then counts, however small.

    Returns
    -------
    MaxMarginFit
        The weights, intercept, duals, support vectors, margin and duality gap.

    Raises
    ------
    NotSeparableError
        If no hyperplane separates the classes. Its ``witness`` shows why.
    PrecisionError
        If float64 can verify neither an answer nor a witness.

    Examples
    --------
    >>> from companion import max_margin
    >>> fit = max_margin([[2, 1], [-1, 1], [5, 0]], [1, -1, 1])
    >>> fit.coef.round(6), fit.support, round(fit.margin, 6)
    (array([ 0.666667, -0.333333]), array([0, 1]), 1.341641)
    """
    fit_intercept = fit_intercept is not False and flag("fit_intercept", fit_intercept)
    precision = EXACT if exact is not False and flag("exact", exact) else precision_of(X)
    X, y = read_data(X, y, sparse=True)
    check_labels(y, both_classes=fit_intercept)
    return solve_any(_BINARY, X, y, fit_intercept, precision)


def _fit(scaled: Scaled, y: Floats, fit_intercept: bool) -> MaxMarginFit:
    """The verified answer on dense data, in the caller's units."""
    answer = _solve(scaled.points, y, fit_intercept)
    if not isinstance(answer, Candidate):
        X, points = scaled.X, scaled.points
        if answer is None or not (points is X or is_witness(X, y, answer, fit_intercept)):
            answer = _witness_after_balancing(X, points, y, fit_intercept)
        kind = "hyperplane" if fit_intercept else "hyperplane through the origin"
        reason = f"a weighted mean of {np.count_nonzero(answer)} margin(s) is always zero, to rounding"
        raise NotSeparableError(f"no {kind} separates the classes: {reason} (see .witness)", answer)

    coef, intercept, dual = answer.coef, answer.intercept, answer.dual
    if scaled.offset is not None:
        intercept -= float(scaled.score_of_offset(coef))
    support, margin = dual.nonzero()[0], 1 / answer.norm
    if scaled.exponent:
        coef, dual, margin = scaled.in_units_of_x(coef, dual, margin)
    return MaxMarginFit(coef, intercept, dual, support, margin, answer.duality_gap)


_BINARY = Form(_fit, slack=lambda X, y, coef, b: y * (X @ coef + b) - 1, signed=np.multiply)


def _solve(X: Floats, y: Floats, fit_intercept: bool) -> Candidate | Floats | None:
    """A verified classifier, the weights of a verified witness, or neither."""
    n, p = X.shape
    hardness = None
    if n <= p or (n > FIRST_POOL and n <= (_TALLEST_FEW if n <= _FEW else _TALLEST) * p):
        candidate = solve_dual(X, y, fit_intercept)
        if candidate.error <= (GOOD_ENOUGH if n < _SMALL else TOLERANCE):
            return candidate
        hardness = candidate.dual if candidate.dual.any() else None
    answer = solve_active_set(X, y, fit_intercept, hardness)
    if not isinstance(answer, Candidate) or answer.error <= TOLERANCE:
        return answer
    if is_optimal_to_rounding(X, y, answer, fit_intercept):
        return answer
    with np.errstate(all="ignore"):  # if only rounding separates the classes, the duals are a witness
        weights = answer.dual / answer.dual.sum()
    return weights if is_witness(X, y, weights, fit_intercept) else None


def _witness_after_balancing(X: Floats, points: Floats, y: Floats, fit_intercept: bool) -> Floats:
    """Try for a witness with all columns on one scale. That changes the margin, but not separability."""
    answer = _solve(frozen(points / binary_scale(abs(points).max(axis=0))), y, fit_intercept)
    if isinstance(answer, Candidate):
        raise PrecisionError(
            "the data are separable, but float64 cannot verify their largest margin: "
            "the columns of X differ too much in scale"
        )
    if answer is None or not is_witness(X, y, answer, fit_intercept):
        raise PrecisionError(
            "float64 cannot decide whether the data are separable: any margin is close to rounding error"
        )
    return answer
