"""Many small fits, each on a block of one Gram matrix. Any that rounding could spoil is left to `fits.py`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from companion._checks import EPS, Floats
from companion._jit import inner_kernel, kernel
from companion._linalg.arrays import frozen
from companion._linalg.cholesky import extend_factor, solve_factored
from companion._linalg.tiles import add_outer
from companion._linalg.vectors import ZERO, dot
from companion.solvers.margin.active_factors import Indices
from companion.solvers.margin.joint_dual import JointProblem, pose
from companion.solvers.margin.joint_run import solve_small
from companion.solvers.margin.optimality import TOLERANCE

_CLEAR_PIVOT = 1e-6  # of the largest squared norm. Below it the rank is in doubt, which `min_norm` decides
# Times the usual constant feature, squared. It saves a round on the intercepts, but gives up on thin margins.
_STIFFER = 64.0


@dataclass(frozen=True, eq=False)
class Gram:
    """The inner products of all the points."""

    matrix: Floats
    fit_intercept: bool

    @cached_property
    def inverse(self) -> Floats | None:
        """What turns scores of all the points into the weights that give them. None if the rank is in doubt.

        With an intercept the weights sum to zero, as in `least_squares_fits`.
        """
        largest = self.matrix.diagonal().max()
        factor, failed = lapack.dpotrf(self.matrix + largest * self.fit_intercept, overwrite_a=True)
        if failed or not factor.diagonal().min() ** 2 > _CLEAR_PIVOT * largest:
            return None
        upper = lapack.dpotri(factor, overwrite_c=True)[0]
        inverse = upper + np.triu(upper, 1).T
        if self.fit_intercept:
            of_ones = inverse.sum(axis=1)
            inverse -= np.outer(of_ones, of_ones / of_ones.sum())
        return frozen(inverse)


@inner_kernel
def gram_block(gram: Floats, rows: Indices) -> Floats:
    """The inner products among these rows."""
    block = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(len(rows)):
            block[i, j] = gram[np.uint64(rows[i]), np.uint64(rows[j])]  # unsigned, so never wrapped
    return block


@kernel(vectorize=True, allocates=False)
def score_all(gram: Floats, rows: Indices, weights: Floats, intercepts: Floats, scores: Floats) -> None:
    """Score all the points by weights on some of them. `weights` and `scores` have a row for each output."""
    for output in range(len(scores)):
        for j in range(len(gram)):
            scores[output, j] = intercepts[output]
    for i in range(len(rows)):
        add_outer(scores, weights[:, i], gram[rows[i]])


@kernel(vectorize=True, allocates=False)
def rounding_of_scores(weights: Floats, largest: float) -> float:
    """How far one output's scores may be out, on points whose largest squared norm is `largest`."""
    total = 0.0
    for i in range(len(weights)):
        total += abs(weights[i])
    return EPS * total * largest


@kernel()
def least_squares_fits(
    gram: Floats, training: Indices, targets: Floats, ridge: float, fit_intercept: bool, scores: Floats
) -> NDArray[np.bool_]:
    """Fill `scores[trial, target]` from the rows `training[trial]`, and say which trials that was done for.

    The weights a on the points solve (K + ridge) a + b = y with sum(a) = 0. That sum lets any constant be
    added to K, which makes it definite although the points may be centred.
    """
    count, n = training.shape
    done, order, factor = np.zeros(count, np.bool_), np.arange(n), np.empty((n, n))
    all_weights, intercepts, of_ones = np.empty((scores.shape[1], n)), np.empty(scores.shape[1]), np.empty(n)
    for trial in range(count):
        block, largest = gram_block(gram, training[trial]), 0.0
        for i in range(n):
            largest = max(largest, block[i, i])
        for i in range(n):
            for j in range(n):
                block[i, j] += largest * fit_intercept
            block[i, i], of_ones[i] = block[i, i] + ridge, 1.0
        sound = extend_factor(block, order, factor, ZERO, n)
        for i in range(n):
            sound = sound and 1 / factor[i, i] ** 2 > _CLEAR_PIVOT * largest
        if not sound:
            continue
        solve_factored(factor, n, of_ones)
        for target in range(targets.shape[2]):
            weights, size, intercept = all_weights[target], 0.0, 0.0
            for i in range(n):
                weights[i] = targets[trial, i, target]
                size = max(size, abs(weights[i]))
            if fit_intercept:
                intercept = dot(of_ones, weights, n) / of_ones.sum()
            for i in range(n):
                weights[i] -= intercept
            solve_factored(factor, n, weights)
            intercepts[target] = intercept
            sound = sound and rounding_of_scores(weights, largest) <= TOLERANCE * size
        score_all(gram, training[trial], all_weights, intercepts, scores[trial])
        done[trial] = sound
    return done


@kernel()
def svm_fits(
    gram: Floats,
    training: Indices,
    classes: Indices,
    fit_intercept: bool,
    scores: Floats,
    support: Floats,
    done: NDArray[np.bool_],
) -> None:
    """Fill `scores[trial, class]` and count the support vectors of each trial not yet `done`, and mark it."""
    count, n = training.shape
    renumbered = np.empty(n, np.int64)
    weights, intercepts = np.empty((scores.shape[1], n)), np.empty(scores.shape[1])
    for trial in range(count):
        if done[trial]:
            continue
        number, seen = np.full(scores.shape[1], -1), ZERO  # the classes that occur, numbered anew
        for i in range(n):
            if number[classes[trial, i]] < 0:
                number[classes[trial, i]], seen = seen, seen + 1
            renumbered[i] = number[classes[trial, i]]
        if seen < 2:
            continue
        problem = pose(gram_block(gram, training[trial]), True, renumbered, fit_intercept, TOLERANCE)
        for constant in (_STIFFER * problem.constant, problem.constant):
            state, progress = solve_small(
                JointProblem(problem.data, True, renumbered, problem.largest, constant, TOLERANCE), seen
            )
            if progress.error <= TOLERANCE or not fit_intercept:
                break
        error = progress.error
        for which in range(len(number)):
            own = number[which]
            intercepts[which] = -math.inf if own < 0 else state.intercepts[own]
            for i in range(n):
                weights[which, i] = 0.0 if own < 0 else state.weights[own, i]
            error = max(error, rounding_of_scores(weights[which], problem.largest))
        score_all(gram, training[trial], weights, intercepts, scores[trial])
        supports = np.zeros(n)
        for i in range(progress.size):
            supports[state.points[i]] = 1.0
        support[trial] = supports.sum()
        done[trial] = error <= TOLERANCE
