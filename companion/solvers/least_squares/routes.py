"""Choosing a route, and checking its answer against the data."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from companion._checks import EPS, Floats
from companion._linalg.arrays import frozen
from companion._linalg.compensated import residual
from companion._threads import single_blas_thread
from companion.solvers.errors import PrecisionError
from companion.solvers.least_squares.balancing import Balance, balance
from companion.solvers.least_squares.centring import Regression, Weighting, plain_problem
from companion.solvers.least_squares.iteration import ridge_by_iteration
from companion.solvers.least_squares.normal_equations import (
    WORST_FIT,
    Answer,
    smaller_gram,
    solve_normal_equations,
)
from companion.solvers.least_squares.orthogonal import is_best_multiple, solve_orthogonally
from companion.solvers.least_squares.scaling import TOO_UNEVEN, Scaled
from companion.solvers.least_squares.sparse import plain_gram, solve_sparse, sparse_problem
from companion.solvers.least_squares.triangular import solve_triangularly
from companion.solvers.residue import (
    MAGNIFIED_LEVEL,
    Mask,
    may_hold_residue,
    residue_columns,
    residue_rows,
    rounding_level,
    shown_precision,
)
from companion.solvers.sparse import to_dense, used_columns

_TOLERANCE = 1e-10  # for the gradient, as a share of the terms that cancel in it
_LOST = 2  # times the squared error of predicting zero, which no least-squares fit exceeds
# Multiply-adds. NumPy and SciPy each keep a pool of BLAS threads, and in this range they hinder each other.
_ONE_THREAD_FROM, _ONE_THREAD_TO = 2e5, 1e9


class Solution(NamedTuple):
    """An answer, and the problem that it solves: that of the `columns` of X, or of all if None."""

    answer: Answer
    problem: Regression
    gram: Floats  # empty if the route formed none
    columns: Mask | None


def solve(data: Scaled, ridge: float) -> Solution:
    """Take the first route that suits the data."""
    if type(data.X) is not np.ndarray:
        return _solve_sparse(data, ridge) or solve_as_dense(data, ridge)
    problem = plain_problem(data.X, data.targets, data.roots, data.centred)
    gram, precision = smaller_gram(problem.X), data.precision
    answer = solve_normal_equations(problem, gram, ridge, precision)
    if answer is not None and answer.resolution > MAGNIFIED_LEVEL and _is_clear(answer, precision):
        return Solution(answer, problem, gram, None)

    data = data._replace(precision=(precision := _precision(data)))
    scales, columns = balance(problem, precision), None
    if precision is not None and may_hold_residue(scales.rows, scales.columns):
        X, columns = data.X, _real_columns(data)
        X = X if columns is None else _select(X, columns)
        if not data.centred and len(rows := residue_rows(X)):
            X = X.copy()
            X[rows] = 0.0
        if X is not data.X:
            problem = plain_problem(frozen(X), data.targets, data.roots, data.centred)
            gram, scales = smaller_gram(problem.X), balance(problem, precision)
            answer = solve_normal_equations(problem, gram, ridge, precision)
    if answer is None or _is_lost(problem, scales, answer.coef):
        answer = _careful_routes(problem, gram, ridge, scales)
    return Solution(answer, problem, gram, columns)


def _precision(data: Scaled) -> float | None:
    """That of the data's type, unless they show a coarser one."""
    if data.precision is None or type(data.X) is not np.ndarray:
        return data.precision
    return shown_precision(data.given, data.precision)


def _is_lost(problem: Regression, scales: Balance, coef: Floats) -> bool:
    """Whether the predictions are lost in rounding. However exact, the weights are then no answer."""
    X, targets, _ = problem
    left = targets - coef @ X.T
    if EPS * (abs(coef) @ scales.columns).max() > WORST_FIT:  # terms so large may have cancelled by luck
        left = np.maximum(abs(left), abs(residual(targets, coef, np.ascontiguousarray(X.T))))
    return not (np.vecdot(left, left) <= _LOST * np.vecdot(targets, targets)).all()


def solve_again(data: Scaled, solution: Solution, ridge: float) -> Answer:
    """The answer to the same dense problem with another ridge."""
    (_, problem, gram, _), precision = solution, _precision(data)
    answer = solve_normal_equations(problem, gram, ridge, precision)
    return answer or _careful_routes(problem, gram, ridge, balance(problem, precision))


def solve_as_dense(data: Scaled, ridge: float) -> Solution:
    """Solve a sparse problem on an array of the columns that it uses."""
    used = used_columns(data.X)
    used[0] |= not used.any()
    X = frozen(to_dense(data.X[:, used]))
    solution = solve(data._replace(X=X, given=np.ldexp(X, data.exponent) if data.exponent else X), ridge)
    if solution.columns is not None:
        used[used] = solution.columns
    return solution._replace(columns=used)


def _solve_sparse(data: Scaled, ridge: float) -> Solution | None:
    weighting = Weighting(np.ones(data.X.shape[0]) if data.roots is None else data.roots, data.centred)

    def attempt(columns: Mask | None) -> Solution | None:
        X = data.X if columns is None else data.X[:, columns]
        problem = sparse_problem(X, data.targets, weighting)
        gram, squares = plain_gram(X, problem, weighting)
        answer = solve_sparse(problem, gram, squares, ridge)
        return answer and Solution(answer, problem, gram, columns)

    if ridge and (coef := ridge_by_iteration(data.X, data.targets, weighting, ridge)) is not None:
        return Solution(
            Answer(coef, None), sparse_problem(data.X, data.targets, weighting), np.empty(0), None
        )
    solution = attempt(None)
    if solution and _is_clear(solution.answer, data.precision):
        return solution
    if (columns := _real_columns(data)) is not None:
        return attempt(columns) if columns.any() else None
    return solution if data.X.shape[0] > data.X.shape[1] else None  # wide data may hold a row of residue


def _is_clear(answer: Answer, precision: float | None) -> bool:
    """Whether every singular value is so large that residue, if there is any, has no say in the fit."""
    return precision is None or answer.resolution > rounding_level(precision)


def _real_columns(data: Scaled) -> Mask | None:
    """The columns that are not residue, or None for all."""
    residue = None if data.precision is None else residue_columns(data.given, data.precision, data.centred)
    return None if residue is None else ~residue


def _select(X: Any, columns: Mask) -> Any:
    """These columns of X, or one of zeros in place of none."""
    return X[:, columns] if columns.any() else np.zeros((X.shape[0], 1))


def _careful_routes(problem: Regression, gram: Floats, ridge: float, scales: Balance) -> Answer:
    one_thread = _ONE_THREAD_FROM < len(gram) * problem.X.size < _ONE_THREAD_TO
    try:
        with single_blas_thread if one_thread else nullcontext(), np.errstate(all="raise", under="ignore"):
            answer = _checked(problem, ridge, scales, solve_triangularly(problem, gram, ridge, scales))
            answer = answer or _checked(problem, ridge, scales, solve_orthogonally(problem, ridge, scales))
    except (FloatingPointError, np.linalg.LinAlgError):
        answer = None
    if answer is None:
        raise PrecisionError(TOO_UNEVEN)
    return answer


def _checked(problem: Regression, ridge: float, scales: Balance, answer: Answer | None) -> Answer | None:
    """The answer if it fits every point that it should, and the gradient of the objective vanishes there.

    Each column is judged on its own scale, so that a huge weight on a tiny column excuses nothing.
    """
    if answer is None or not np.isfinite(answer.coef).all():
        return None
    (X, targets, _), coef = problem, np.ascontiguousarray(answer.coef)
    left = targets - coef @ X.T
    terms = 1 + (abs(coef) @ scales.columns)[:, None]
    if should_fit := answer.rank == len(X) and not ridge:
        wrong = abs(left) > _rounding(X) * terms
    else:
        tolerance = _TOLERANCE + scales.doubt * (answer.rank != min(X.shape))  # for what was dropped
        terms = len(X) * terms * scales.columns + ridge * abs(coef).max(axis=1, keepdims=True)
        wrong = abs(left @ X - ridge * coef) > tolerance * terms
        wrong |= answer.rank != min(X.shape) and not is_best_multiple(problem, ridge, coef, left)
    fits = False if abs(left).max() > WORST_FIT else True if should_fit else None
    return (
        None
        if wrong.any() or _is_lost(problem, scales, coef)
        else Answer(coef, answer.rank, interpolates=fits)
    )


def _rounding(X: Any) -> float:
    """The relative error of a prediction, with room for that of centring the data."""
    return 8 * max(X.shape) * EPS


def interpolates(data: Scaled, solution: Solution) -> bool:
    """Whether the residuals are no more than rounding. The targets were at most one in size."""
    (coef, _, _, known), (X, targets, _), _, columns = solution
    if known is not None:
        return known
    worst, rounding = abs(targets - coef @ X.T).max(axis=1), _rounding(X)
    if not rounding < worst.max() <= WORST_FIT:
        return bool(worst.max() <= rounding)
    terms = abs(data.X if columns is None else _select(data.X, columns)) @ abs(coef).T
    return bool((worst <= rounding * (1 + terms.max(axis=0))).all())
