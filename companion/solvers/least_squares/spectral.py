"""Many ridges, or a negative one, from the singular values of X.

With X = U diag(s) V', the weights are V diag(s / (s^2 + ridge)) U'y. The sum runs over the non-zero singular
values only, so it is the minimiser among the combinations of the points for any ridge above -min(s)^2.
"""

import math

import numpy as np

from companion._checks import Floats
from companion._linalg.inverse_factor import factors_and_inverses
from companion.solvers.errors import PrecisionError
from companion.solvers.least_squares.centring import Regression
from companion.solvers.least_squares.normal_equations import LEAST_EIGENVALUE, refine_against_data
from companion.solvers.least_squares.routes import Solution, solve, solve_again, solve_as_dense
from companion.solvers.least_squares.scaling import Scaled

# Singular values are known to a rounding error of the largest. Where sqrt(s^2 + ridge) is at least this
# share of it, the weights have ten digits.
_ACCURATE = 1e-6
_KNOWN = 1e-13  # the same share, below which a singular value has not three digits
# Rows for each column. From here, and with as many fits as columns, shortening the data saves time.
_SHORTENED_FROM = 32
_PANEL = 2048  # rows at a time, which stay in cache


def _shortened(problem: Regression, vectors: Floats) -> Regression:
    """A tall problem in the coordinates of an orthonormal basis of its columns, which has the same solutions.

    The basis comes from the columns ``X @ vectors``. Those are nearly orthogonal, so their Gram matrix loses
    nothing, however their lengths differ.
    """
    (X, targets, _), (p, rank) = problem, vectors.shape
    gram, along_X, along_targets = (np.zeros((rows, rank)) for rows in (rank, p, len(targets)))
    for start in range(0, len(X), _PANEL):
        rows = slice(start, start + _PANEL)
        columns = X[rows] @ vectors
        gram += columns.T @ columns
        along_X += X[rows].T @ columns
        along_targets += targets[:, rows] @ columns
    _, (inverse,), (definite,) = factors_and_inverses(gram[None])
    to_basis = np.vstack([inverse, np.zeros((p + 1 - rank, rank))])  # rows of zeros keep the problem tall
    return Regression(to_basis @ along_X.T, along_targets @ to_basis.T) if definite else problem


def _by_gram(problem: Regression, values: Floats, vectors: Floats, ridges: Floats) -> Floats | None:
    """The path from the eigenvalues of the smaller Gram matrix, refined for all the ridges at once."""
    (n, p), column = problem.X.shape, np.repeat(ridges, len(problem.targets))[:, None]
    if type(problem.X) is np.ndarray and p <= len(column) and n >= _SHORTENED_FROM * p:
        problem = _shortened(problem, vectors)
    X, targets, _ = problem
    stacked = np.tile(targets, (len(ridges), 1))
    answer = refine_against_data(
        X, stacked, column, lambda rows: rows @ vectors / (values + column) @ vectors.T
    )
    return None if answer is None else answer.coef.reshape(len(ridges), len(targets), -1)


def _limit(data: Scaled, least: float, ridges: Floats) -> float:
    """Minus the `least` squared singular value in the user's units, which every ridge must exceed."""
    with np.errstate(over="ignore"):
        limit = -float(np.ldexp(least * data.heaviest, 2 * data.exponent))
    if (lowest := float(ridges.min())) < 0 and data.ridge(lowest) <= -least:
        raise ValueError(
            f"ridge={lowest:g} leaves the objective without a minimum: it must be above {limit:.6g}, "
            "which is minus the square of the least non-zero singular value of X"
        )
    return limit


def solve_path(data: Scaled, ridges: Floats) -> tuple[Floats, Solution, float]:
    """The scaled weights for each ridge and target, the solution with no ridge, and the limit on a ridge."""
    scaled = np.array([data.ridge(ridge) for ridge in ridges.tolist()])
    solution = solve(data, 0.0)
    if not (rank := solution.answer.rank):
        return np.zeros((len(ridges), *solution.answer.coef.shape)), solution, -math.inf
    values, vectors = np.linalg.eigh(solution.gram)
    values, vectors = values[-rank:], vectors[:, -rank:]
    if values[0] > LEAST_EIGENVALUE * values[-1]:
        limit = _limit(data, values[0], ridges)
        if (path := _by_gram(solution.problem, values, vectors, scaled)) is not None:
            return path, solution, limit

    if type(solution.problem.X) is not np.ndarray:
        solution = solve_as_dense(data, 0.0)
    (X, targets, _), rank = solution.problem, solution.answer.rank
    left, values, right = np.linalg.svd(X, full_matrices=False)
    left, values, right = left[:, :rank], values[:rank], right[:rank]
    if ridges.min() < 0 and values[-1] < _KNOWN * values[0]:
        raise PrecisionError("X is too ill conditioned for float64 to tell how negative a ridge may be")
    limit = _limit(data, values[-1] ** 2, ridges)
    with np.errstate(divide="ignore", invalid="ignore"):  # only where the loop below takes over
        path = targets @ left * (values / (values**2 + scaled[:, None, None])) @ right
    for i in np.flatnonzero((scaled >= 0) & (values[-1] ** 2 + scaled < (_ACCURATE * values[0]) ** 2)):
        path[i] = (solve_again(data, solution, scaled[i]) if scaled[i] else solution.answer).coef
    return path, solution, limit
