"""Minimum-norm least squares by orthogonal factorisations: the last resort, for any rank and scaling."""

import math

import numpy as np
from scipy.linalg import qr, solve_triangular

from companion._checks import EPS, Floats
from companion._linalg.arrays import frozen
from companion._linalg.compensated import residual
from companion.solvers.data import binary_scale
from companion.solvers.least_squares.balancing import Balance
from companion.solvers.least_squares.centring import Regression
from companion.solvers.least_squares.normal_equations import Answer, smaller_gram, solve_normal_equations

_MOST_STEPS = 10
_SETTLED = 1e-12  # the relative size of a last correction; the error that it leaves is far smaller
_FIRST_CORRECTION = 0.5  # of the answer. A larger one is rounding error, since QR alone does better
_LEVEL = 0.02  # of the objective at zero. Rounding at the rank's cut-off can alone tilt it by about half this


def _solve_augmented(A: Floats, f: Floats, g: Floats, shortest: bool) -> Floats:
    """Solve r + Ax = f and A'r = g for A of full column rank. Each row of f and g is one problem.

    If `shortest`, f is zero, and this returns r, the shortest solution of A'r = g. Otherwise g is zero, and
    it returns x, the least-squares solution. Sorted rows and pivoted columns make Householder's QR accurate
    however either is scaled, and Björck's refinement (BIT, 1967) with accurate residuals then removes nearly
    all the error that is left.
    """
    scale = binary_scale(abs(A).max(axis=0))
    A, g = A / scale, g / scale
    rows = np.argsort(-abs(A).max(axis=1))
    Q, R, columns = qr(A[rows], mode="economic", pivoting=True, check_finite=False)
    Q, A, g = Q[np.argsort(rows)], A[:, columns], g[:, columns]
    transposed = np.ascontiguousarray(A.T)

    def solve(f: Floats, g: Floats) -> tuple[Floats, Floats]:
        inside = f @ Q - solve_triangular(R, g.T, trans="T", check_finite=False).T
        return f - inside @ Q.T, solve_triangular(R, inside.T, check_finite=False).T

    with np.errstate(over="ignore", invalid="ignore"):  # x grows as the square of r, and may overflow alone
        r, x = solve(f, g)
        previous = _FIRST_CORRECTION * abs(r if shortest else x).max(axis=1)
        for _ in range(_MOST_STEPS):
            r_step, x_step = solve(residual(f, x, transposed) - r, residual(g, r, A))
            size = abs(r_step if shortest else x_step).max(axis=1)
            better = size < previous
            r[better] += r_step[better]
            x[better] += x_step[better]
            previous = np.where(better, size, 0.0)
            if (previous <= _SETTLED * abs(r if shortest else x).max(axis=1)).all():
                break
    if not shortest:
        return x[:, np.argsort(columns)] / scale
    # Those steps are accurate beside the largest entry of r. If the rows of A are graded, that swamps the
    # small entries, which multiply the large rows. Correcting A'r = g alone restores them.
    for _ in range(_MOST_STEPS):
        left = residual(g, r, A)
        if (abs(left) <= EPS * (abs(r) @ abs(A))).all():
            break
        r += solve_triangular(R, left.T, trans="T", check_finite=False).T @ Q.T
    return r


def _full_rank(X: Floats, targets: Floats, ridge: float, fit_intercept: bool = False) -> Floats:
    """The coefficients for X of full row or column rank. A ridge is a block of extra columns or rows."""
    (n, p), count = X.shape, len(targets)
    if n >= p + fit_intercept:
        X = np.hstack([X, np.ones((n, int(fit_intercept)))])
        if ridge:
            X = np.vstack([X, math.sqrt(ridge) * np.eye(p, X.shape[1])])
            targets = np.pad(targets, [(0, 0), (0, p)])
        return _solve_augmented(X, targets, np.zeros((count, X.shape[1])), shortest=False)[:, :p]
    anchor = abs(X).max(axis=1).argmin()
    if ridge:
        X = np.hstack([X, math.sqrt(ridge) * np.eye(n)])
    if fit_intercept:  # measuring from the smallest row rounds least
        X, targets = np.delete(X - X[anchor], anchor, 0), np.delete(targets - targets[:, [anchor]], anchor, 1)
    return _solve_augmented(X.T, np.zeros((count, X.shape[1])), targets, shortest=True)[:, :p]


def _solve_factor(X: Floats, targets: Floats, ridge: float = 0.0) -> Floats:
    """`_full_rank`, by the faster route where that is as accurate."""
    problem = Regression(frozen(X), np.ascontiguousarray(targets))
    answer = solve_normal_equations(problem, smaller_gram(problem.X), ridge)
    return _full_rank(X, targets, ridge) if answer is None else answer.coef


def is_best_multiple(problem: Regression, ridge: float, coef: Floats, left: Floats) -> bool:
    """Whether the objective is about level along the weights, given the residuals that they leave.

    That fails if the predictions are lost in rounding, which a test relative to the weights would excuse.
    """
    targets = problem.targets
    slope = np.vecdot(left, targets - left) - ridge * np.vecdot(coef, coef)
    return bool((abs(slope) <= _LEVEL * np.vecdot(targets, targets)).all())


def solve_orthogonally(problem: Regression, ridge: float, scales: Balance) -> Answer:
    """The answer for any X.

    The rank is decided with rows and columns brought to one scale, so a direction counts as absent only
    if rounding the entries could explain it. That includes the rounding of a mean since removed.
    """
    X, targets, centring = problem
    n, p = X.shape
    row_scale, column_scale = scales.rows[:, None], scales.columns
    balanced = X / column_scale / row_scale
    upright = balanced if n >= p else balanced.T
    triangle = np.linalg.qr(upright, mode="r")
    rank = scales.rank(np.linalg.svd(triangle, compute_uv=False))
    if rank == 0:
        return Answer(np.zeros((len(targets), p)), 0)
    if rank == min(n, p):
        if (
            centring is not None and centring.before is not None
        ):  # centring rounded the data, so go back to them
            return Answer(_full_rank(*centring.before.exactly_shifted(), ridge, fit_intercept=True), rank)
        return Answer(_full_rank(X, targets, ridge), rank)

    # X is the product of two factors of full rank, whose pseudo-inverses multiply in the reverse order.
    directions = np.linalg.svd(triangle)[2][:rank].T
    left, right = (balanced @ directions, directions.T) if n >= p else (directions, directions.T @ balanced)
    left, right = row_scale * left, right * X.any(axis=0)
    with np.errstate(all="ignore"):
        if ridge:
            Q, R = np.linalg.qr(left)
            coef = _solve_factor(R @ (right * column_scale), targets @ Q, ridge)
        else:
            coef = _solve_factor(right * column_scale, _solve_factor(left, targets))
        if is_best_multiple(problem, ridge, coef, targets - coef @ X.T):
            return Answer(coef, rank)

    # The shortest weights lean on the largest columns, where the dependences do not hold closely enough for
    # them to cancel. Weights that are shortest on the balanced scale fit as well, and can be evaluated.
    span = np.linalg.qr(right.T)[0] / column_scale[:, None]
    stacked = np.vstack([X @ span, math.sqrt(ridge) * span])
    return Answer(_full_rank(stacked, np.pad(targets, [(0, 0), (0, p)]), 0.0) @ span.T, rank)
