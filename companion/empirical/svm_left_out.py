"""The SVM's exact leave-one-out predictions.

Without a point that is no support vector the SVM is the same, and so classifies it correctly. Without a
support vector it changes little, so the solver resumes from the full fit with that point taken out. In high
dimensions even that is seldom needed, because the SVM of the other points is their least-squares fit.
"""

import math

import numpy as np
from numpy.typing import NDArray

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.vectors import dot
from companion.empirical.fits import classify, coded
from companion.empirical.ridge_left_out import Directions
from companion.empirical.sample import Sample
from companion.solvers.margin.active_factors import Indices
from companion.solvers.margin.joint_dual import (
    SPARE,
    JointProblem,
    JointState,
    Progress,
    leave_out,
    pose,
    resume,
    start,
)
from companion.solvers.margin.joint_run import run_rounds
from companion.solvers.margin.optimality import TOLERANCE

_UNDECIDED = -1
_WELL_CONDITIONED = 1e-7  # of the largest eigenvalue: the inverse Gram matrix then has nine digits
_CLEAR_LEAD = 1e-6  # of a margin. A closer contest may be a tie, which only the public solver breaks its way


def svm_mistakes(
    sample: Sample, rows: Floats, support: NDArray[np.intp], directions: Directions, ls_mistakes: Floats
) -> Floats:
    """One for each point that the SVM of the others gets wrong. `rows` has the points' inner products."""
    classes, (n, width) = sample.labels, rows.shape
    alone = np.bincount(classes)[classes] == 1  # a class of one point cannot be learnt from the others
    settled = alone | _is_least_squares_without(classes, directions)
    wrong, refits = settled * ls_mistakes, support[~settled[support]]
    if not len(refits):
        return wrong
    on_gram = 2 * width > n  # its rows are then hardly longer, and spare a product for each constraint
    problem = pose(
        rows @ rows.T if on_gram else rows.copy(), on_gram, classes.copy(), sample.fit_intercept, TOLERANCE
    )
    state, progress = run_rounds(problem, sample.outputs)
    for point in refits:
        predicted = _UNDECIDED
        if progress.error <= TOLERANCE:
            predicted = _predict_without(problem, state, progress.size, point)
        if predicted == _UNDECIDED:
            others = np.arange(n) != point
            fit = classify(
                sample.points[others], classes[others], sample.outputs, "svm", 0, sample.fit_intercept
            )
            predicted = int(fit.scores(sample.points[[point]]).argmax()) if fit else _UNDECIDED
        wrong[point] = predicted != classes[point]
    return wrong


def _is_least_squares_without(classes: Indices, directions: Directions) -> NDArray[np.bool_]:
    """For each point, whether the interpolator of the others has the duals of an SVM, and so is their SVM.

    In the terms of `ridge_left_out.py`, its weights on the points are e - G_i e_i / G_ii, where e = Gy. Each
    point must count against every class but its own.
    """
    (vectors, squares, reach), n = directions, len(classes)
    if reach.shape[1] < n or squares.min() < _WELL_CONDITIONED:
        return np.zeros(n, np.bool_)
    inverse, codes = (vectors / squares) @ vectors.T, coded(classes, classes.max() + 1)
    weights = inverse @ (codes - codes.mean(axis=1, keepdims=True))
    inverse /= inverse.diagonal().copy()
    same = np.ones(n, np.bool_)
    for which, column in enumerate(weights.T):
        rivals = np.flatnonzero(classes != which)
        against = column[rivals, None] < inverse[rivals] * column
        against[np.arange(len(rivals)), rivals] = True  # the point left out has no weight
        same &= against.all(axis=0)
    return same


@kernel()
def _predict_without(problem: JointProblem, full: JointState, size: int, point: int) -> int:
    """The class that the SVM of the other points gives this one, or `_UNDECIDED` if rounding could matter."""
    class_count, width = full.weights.shape
    state = start(class_count, width, size + SPARE)
    for which in range(class_count):
        state.intercepts[which], state.imbalance[which] = full.intercepts[which], full.imbalance[which]
        for j in range(width):
            state.weights[which, j] = full.weights[which, j]
    for i in range(size):
        state.points[i], state.rivals[i], state.dual[i] = full.points[i], full.rivals[i], full.dual[i]
        for j in range(i + 1):
            state.factor[i, j] = full.factor[i, j]

    own = problem.classes[point]
    size, error, _ = resume(problem, state, Progress(leave_out(problem, state, size, point), math.inf, False))
    problem.classes[point] = own
    if not max(error, EPS * state.dual[:size].sum() * problem.largest) <= TOLERANCE:
        return _UNDECIDED
    winner, best, second = _UNDECIDED, -math.inf, -math.inf
    for which in range(class_count):
        score = dot(state.weights[which], problem.data[point], width) + state.intercepts[which]
        if score > best:
            winner, best, second = which, score, best
        else:
            second = max(second, score)
    return winner if best - second > _CLEAR_LEAD else _UNDECIDED
