"""The hard-margin support vector machine for several classes at once."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from companion._checks import Floats, finite_array, flag, precision_of
from companion._memory import room_for
from companion.solvers.data import binary_scale, read_data
from companion.solvers.errors import NotSeparableError, PrecisionError
from companion.solvers.margin.inputs import EXACT, Form, solve_any
from companion.solvers.margin.joint_dual import BATCH, Indices, pose
from companion.solvers.margin.joint_run import active_duals, run_rounds
from companion.solvers.margin.optimality import GOAL, ROUNDING, TOLERANCE, WORST_ROUNDING
from companion.solvers.margin.scaling import Scaled
from companion.solvers.margin.solve import max_margin

# Constant features to try, over the largest |x|. One of size c unbalances the duals by up to |x| margin / c²,
# so a wide margin needs the first. A thin one is found more surely with the others.
_CONSTANTS = (2.0**21, 2.0**10, 1.0)


@dataclass(frozen=True, eq=False)
class JointMarginFit:
    """The result of `joint_max_margin`. Its scores are ``X @ coef.T + intercept``, and the largest wins.

    Attributes
    ----------
    coef : numpy.ndarray
        The weights, a row for each of the k classes. The rows sum to zero.
    intercept : numpy.ndarray
        One for each class, summing to zero. All are zero unless they were fitted.
    dual : numpy.ndarray
        Of shape (n, k): the non-negative multiplier of each point's constraint against each other class, and
        zero under its own.
    dual_coef : numpy.ndarray
        The multipliers as signed weights of shape (k, n), for which ``coef`` is ``dual_coef @ X``.
    support : numpy.ndarray
        Indices of the points with a positive multiplier.
    margin : float
        One over the Frobenius norm of ``coef``.
    duality_gap : float
        The gap between the primal and dual objectives, relative to the primal.
    """

    coef: Floats
    intercept: Floats
    dual: Floats
    dual_coef: Floats
    support: NDArray[np.intp]
    margin: float
    duality_gap: float


class _Candidate(NamedTuple):
    coef: Floats
    intercept: Floats
    dual: Floats


def joint_max_margin(
    X: Any, y: ArrayLike, *, fit_intercept: bool = False, exact: bool = False
) -> JointMarginFit:
    r"""Solve the multiclass hard-margin support vector machine exactly.

    The problem is to minimise :math:`\sum_c \|w_c\|^2` subject to
    :math:`(w_{y_i} - w_c)^\top x_i + b_{y_i} - b_c \ge 1` for every point and every class :math:`c` but its
    own. It has an answer whenever any linear scores classify all the points, even if some class cannot be
    separated from the rest. The answer is checked against the data as that of `max_margin` is.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, p)
        One point a row.
    y : array_like of shape (n,)
        The classes, numbered 0 to k - 1. Each must occur.
    fit_intercept : bool, default False
        Whether the :math:`b_c` are free and unpenalised. Otherwise they are zero.
    exact : bool, default False
        Whether X is free of rounding residue, as simulated data are. Every column then counts, however small.

    Raises
    ------
    NotSeparableError
        If no linear scores classify all the points. Its ``witness`` has the shape of ``dual``, and weights
        the constraints so that their left-hand sides sum to zero for every classifier.
    PrecisionError
        If float64 can verify neither an answer nor a witness.

    Examples
    --------
    >>> from companion.solvers import joint_max_margin
    >>> fit = joint_max_margin([[0], [1], [3], [4], [6], [7]], [0, 0, 1, 1, 2, 2], fit_intercept=True)
    >>> (-np.diff(fit.intercept) / np.diff(fit.coef[:, 0])).round(6)  # where neighbouring classes tie
    array([2., 5.])
    """
    fit_intercept = flag("fit_intercept", fit_intercept)
    precision = EXACT if flag("exact", exact) else precision_of(X)
    X, y = read_data(X, y, sparse=True)
    return solve_any(Form(_fit, _slack, _signed), X, _read_classes(y), fit_intercept, precision)


def _fit(scaled: Scaled, classes: Indices, fit_intercept: bool) -> JointMarginFit:
    """The verified answer on dense data, in the caller's units."""
    candidate, gap = _solve(scaled.points, classes, fit_intercept)
    coef, intercept, dual = candidate
    if scaled.offset is not None:
        intercept = intercept - scaled.score_of_offset(coef)
    support = np.flatnonzero(dual.any(axis=1))
    coef, dual, margin = scaled.in_units_of_x(coef, dual, 1 / float(np.linalg.norm(coef)))
    return JointMarginFit(coef, intercept, dual, _signed(dual, classes), support, margin, gap)


def _read_classes(y: Floats) -> Indices:
    present = np.unique(finite_array("y", y))
    if len(present) < 2 or not np.array_equal(present, np.arange(len(present))):
        raise ValueError(
            f"y must number two or more classes from 0 without gaps, but it holds {present}: "
            "companion.estimators takes any labels"
        )
    return y.astype(np.int64)


def _signed(dual: Floats, classes: Indices) -> Floats:
    """The weight of each point in each class's score: its duals count for its own class, against a rival."""
    signed = 0.0 - dual.T
    signed[classes, np.arange(len(classes))] = dual.sum(axis=1)
    return signed


def _solve(X: Floats, classes: Indices, fit_intercept: bool) -> tuple[_Candidate, float]:
    """The first candidate that passes the checks, and its duality gap."""
    for on_gram in (True, False) if len(X) <= X.shape[1] else (False,):
        candidate = _solve_dual(X, classes, fit_intercept, on_gram)
        if (gap := _verified_gap(X, classes, candidate, fit_intercept, rounding=0.0)) is not None:
            return candidate, gap
    hard, largest = candidate.dual > 0, float(binary_scale(np.linalg.norm(X, axis=1).max()))
    for constant in _CONSTANTS if fit_intercept else (0.0,):
        with suppress(PrecisionError):
            candidate = _solve_lifted(X, classes, constant * largest, hard)
            if (gap := _verified_gap(X, classes, candidate, fit_intercept, rounding=ROUNDING)) is not None:
                return candidate, gap
    raise PrecisionError(
        "float64 can verify neither a largest margin nor that there is none: any margin is close to "
        "rounding error, or the columns of X differ too much in scale"
    )


def _solve_dual(X: Floats, classes: Indices, fit_intercept: bool, on_gram: bool) -> _Candidate:
    """The best that the fast route finds. Even if it is poor, its duals point to the hard constraints."""
    class_count, data = int(classes.max()) + 1, X @ X.T if on_gram else X.copy()
    state, progress = run_rounds(pose(data, on_gram, classes.copy(), fit_intercept, GOAL), class_count)
    dual = active_duals(state, progress.size, len(X))
    return _Candidate(state.weights @ X if on_gram else state.weights, state.intercepts, dual)


def _slack(X: Any, classes: Indices, coef: Floats, intercept: Floats) -> Floats:
    return slack_of_scores(X @ coef.T + intercept, classes)


def slack_of_scores(scores: Floats, classes: Indices) -> Floats:
    """By how much each point beats each rival class, less one. It is zero under the point's own class."""
    own = np.arange(len(classes)), classes
    slack = scores[own][:, None] - scores - 1
    slack[own] = 0.0
    return slack


def _solve_lifted(X: Floats, classes: Indices, constant: float, chosen: NDArray[np.bool_]) -> _Candidate:
    """Write the chosen constraints out as rows for `max_margin`, and add those that it leaves violated.

    The intercepts are the weights of a feature that is `constant`.
    """
    (n, p), class_count = X.shape, chosen.shape[1]
    chosen[0, classes[0] - 1] = True  # so that there is at least one
    while True:
        points, rivals = np.nonzero(chosen)
        size = len(points)
        room_for(1, 24.0 * size * class_count * (p + 1), f"a joint margin with {size:,} hard constraints")
        features = np.column_stack([X[points], np.full(size, constant)])
        rows, dual = np.zeros((size, class_count, p + 1)), np.zeros((n, class_count))
        rows[np.arange(size), classes[points]], rows[np.arange(size), rivals] = features, -features
        try:
            fit = max_margin(rows.reshape(size, -1), np.ones(size), exact=True)
        except NotSeparableError as error:
            dual[chosen] = error.witness
            reason = f"a weighted mean of {np.count_nonzero(dual)} margin(s) is always zero, to rounding"
            kind = "linear classifier" if constant else "linear classifier without intercepts"
            raise NotSeparableError(
                f"no {kind} separates the classes: {reason} (see .witness)", dual
            ) from None
        dual[chosen], weights = fit.dual, fit.coef.reshape(class_count, p + 1)
        intercept = constant * weights[:, p]
        candidate = _Candidate(weights[:, :p].copy(), intercept - intercept.mean(), dual)
        slack = np.where(chosen, 0.0, _slack(X, classes, candidate.coef, candidate.intercept)).ravel()
        if not (violated := np.count_nonzero(slack < -GOAL)):
            return candidate
        chosen.flat[np.argsort(slack)[: min(violated, size + BATCH)]] = True


def _verified_gap(
    X: Floats, classes: Indices, candidate: _Candidate, fit_intercept: bool, rounding: float
) -> float | None:
    """The relative duality gap, or None unless the optimality conditions hold on the data.

    Beyond the tolerance, each sum may be out by `rounding` times the size of its terms.
    """
    coef, intercept, dual = candidate
    if not (np.isfinite(coef).all() and coef.any() and (dual >= 0).all()):
        return None
    slack, signed, norm = _slack(X, classes, coef, intercept), _signed(dual, classes), np.linalg.norm(coef)
    drift = abs(coef - signed @ X)
    in_slack: Any = 0.0
    if rounding:
        terms = abs(X) @ abs(coef.T) + abs(intercept)
        in_slack = rounding * (terms + terms[np.arange(len(X)), classes, None])
        in_slack[np.arange(len(X)), classes] = 0.0
        drift = (drift - rounding * (abs(signed) @ abs(X))).clip(0)
    holds = (
        (np.where(dual > 0, abs(slack), -slack) <= TOLERANCE + in_slack).all()
        and (in_slack <= WORST_ROUNDING * (1 + slack)).all()
        and np.linalg.norm(drift) <= TOLERANCE * norm
        and (not fit_intercept or abs(signed.sum(axis=1)).max() <= TOLERANCE * dual.sum())
    )
    return float((2 * np.vdot(dual, abs(slack)) + np.vdot(drift, drift)) / norm**2) if holds else None
