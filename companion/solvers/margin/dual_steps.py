"""The kernels of the Gram route: pose the dual problem, pivot on it, and refine against the data.

An intercept is removed by holding one point, the anchor, on its margin and measuring the others from it.
That is right if the anchor's own dual, which the others determine, comes out non-negative.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import inner_kernel, kernel
from companion._linalg.cholesky import solve_factored
from companion._linalg.pivoting import FAILED, SOLVED, resume_lcp
from companion._linalg.vectors import ZERO, add_multiple, dot
from companion.solvers.margin.optimality import GOAL, measure

ANCHORS = 3  # to try. Each is chosen from better duals than the last, and the first usually serves
_NO_ANCHOR = -1
_WEAK_ANCHOR = 0.1  # of the mean squared dual. An anchor with less may well not be a support vector
_WORK_PER_CALL = 2e9  # multiply-adds between chances for Ctrl-C
_POINTS_PER_SWEEP = 12  # n / 12 sweeps of coordinate descent cost about as much as one factorisation
_SETTLED = 2e-3  # of the largest dual. Once no dual moves by more, their signs are a good enough guess
_MULTIPLIER, _INCREMENT = 1664525, 1013904223  # the 32-bit linear congruential generator of Numerical Recipes
_PIVOT_ROUNDS = ZERO + 20  # a handful are usual. With more, the other route is the quicker
_CROWDED = 0.88  # with more support vectors a feature than this, pivoting on tall data tends to wander
_MOST_REFINEMENTS = 8  # a float32 Gram matrix needs about three
_PROGRESS = 0.1  # a refinement that leaves more of the error than this has reached rounding
_EARLY_TURNS = 3  # in which a change of the free set excuses a lack of progress
_CLEAR_VIOLATION = 0.01  # of the present error. A smaller one may vanish in the next refinement


class DualProblem(NamedTuple):
    """Minimise x' matrix x / 2 + offset'x over x >= 0. `order` lists the rows of the factor."""

    matrix: Floats
    offset: Floats
    x: Floats
    free: NDArray[np.bool_]
    order: NDArray[np.int64]
    anchor: int


class Refined(NamedTuple):
    """The outcome of the pivoting, and the scalar fields of a `Candidate`."""

    outcome: int
    intercept: float
    error: float
    duality_gap: float
    norm: float


@inner_kernel
def shuffle(order: NDArray[np.int64], seed: int) -> int:
    """Fill `order` with a permutation. Returns the next seed."""
    for i in range(len(order)):
        seed = (seed * _MULTIPLIER + _INCREMENT) & 0xFFFFFFFF
        j = (seed * (i + 1)) >> 32
        order[i] = order[j]
        order[j] = i
    return seed


@inner_kernel
def _coordinate_descent(matrix: Floats, offset: Floats, x: Floats, order: NDArray[np.int64]) -> None:
    """Improve x by a few sweeps over its entries, in shuffled order."""
    n = len(x)
    gradient, seed = np.empty(n), ZERO + 1
    for i in range(n):
        gradient[i] = offset[i] + dot(matrix[i], x, n)
    for _ in range(2 + min(n // _POINTS_PER_SWEEP, int(_WORK_PER_CALL / (2 * n * n)))):
        moved = largest = 0.0
        seed = shuffle(order, seed)
        for position in range(n):
            i = order[position]
            step = max(-gradient[i] / matrix[i, i], -x[i])
            if step != 0.0:
                x[i] += step
                add_multiple(gradient, step, matrix[i], n)
                moved, largest = max(moved, abs(step)), max(largest, x[i])
        if moved <= _SETTLED * largest:
            break


@kernel()
def pose(gram: Floats, y: Floats, ridge: float, fit_intercept: bool, x: Floats) -> DualProblem:
    """The dual problem with a guess at its free set, starting from the duals `x`."""
    n = len(y)
    matrix, offset, shift = np.empty((n, n)), np.empty(n), np.empty(n)
    free, order = np.empty(n, np.bool_), np.empty(n, np.int64)
    anchor = _NO_ANCHOR
    for _ in range(ANCHORS):
        if fit_intercept:  # the likeliest support vector
            anchor = 0
            for i in range(n):
                anchor = i if x[i] > x[anchor] else anchor
        for i in range(n):
            shift[i] = gram[anchor, i] - gram[anchor, anchor] / 2 if fit_intercept else 0.0
        for i in range(n):
            for j in range(n):
                matrix[i, j] = y[i] * y[j] * (gram[i, j] - (shift[i] + shift[j]))
            matrix[i, i] += ridge * (gram[i, i] + (2 * shift[anchor]))
            offset[i] = y[i] * y[anchor] - 1.0 if fit_intercept else -1.0
        if fit_intercept:
            matrix[anchor, anchor], offset[anchor], x[anchor] = 1.0, 1.0, 0.0
        _coordinate_descent(matrix, offset, x, order)
        if not fit_intercept:
            break
        x[anchor] = max(-y[anchor] * dot(x, y, n), 0.0)
        if x[anchor] * x[anchor] > _WEAK_ANCHOR * dot(x, x, n) / n:
            break

    for i in range(n):
        free[i] = x[i] > 0.0 and i != anchor
    return DualProblem(matrix, offset, x, free, order, anchor)


@kernel()
def refine(
    X: Floats, y: Floats, problem: DualProblem, factor: Floats, factored: int, coef: Floats, dual: Floats
) -> Refined:
    """Solve the problem and refine `coef` and `dual`, given the factor's first `factored` rows."""
    matrix, offset, x, free, order, anchor = problem
    n, p = X.shape
    slack, solved = np.empty(n), np.empty(n)
    intercept, error, gap, norm = 0.0, math.inf, math.inf, 0.0
    must_pivot, rank, anchored = True, factored, anchor != _NO_ANCHOR
    for turn in range(_MOST_REFINEMENTS):
        if must_pivot:
            guessed, outcome = 0, FAILED
            for i in range(n):
                guessed += free[i]
            if n <= p + anchored or guessed <= _CROWDED * p:
                outcome, rank = resume_lcp(
                    matrix, offset, free, x, _PIVOT_ROUNDS, _WORK_PER_CALL, factor, order, rank, solved
                )
            if outcome != SOLVED:
                return Refined(outcome, 0.0, math.inf, math.inf, 0.0)
            for i in range(n):
                x[i] -= dual[i]
        if anchored:
            x[anchor] = 0.0
            x[anchor] = -y[anchor] * dot(x, y, n)
        for i in range(n):  # x is now the change in the duals; adding only that avoids cancellation in coef
            if x[i] != 0.0:
                dual[i] += x[i]
                add_multiple(coef, y[i] * x[i], X[i], p)
        if anchored:
            intercept = y[anchor] - dot(coef, X[anchor], p)
        previous = error
        error, gap, norm = measure(X, y, coef, intercept, dual, anchored, slack)
        improving = turn == 0 or error < _PROGRESS * previous
        free_set_is_settling = must_pivot and turn < _EARLY_TURNS
        if error <= GOAL or not (improving or free_set_is_settling):
            break

        # Newton's step on the free set, and whether it would leave every dual and margin feasible.
        for row in range(rank):
            solved[row] = -slack[order[row]]
        solve_factored(factor, rank, solved)
        must_pivot, violation = False, max(GOAL / 2, _CLEAR_VIOLATION * error)
        for i in range(n):
            x[i] = 0.0
        for row in range(rank):
            x[order[row]] = solved[row]
        for i in range(n):
            if free[i]:
                must_pivot |= dual[i] + x[i] < 0.0
            elif i != anchor:
                must_pivot |= slack[i] + dot(matrix[i], x, n) < -violation
        if must_pivot:  # the free set was wrong: pose the problem again, about the present duals
            for i in range(n):
                offset[i] = 1.0 if i == anchor else slack[i] - dot(matrix[i], dual, n)
    return Refined(int(SOLVED), intercept, error, gap, norm)
