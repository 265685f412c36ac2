"""Many small SVMs for two classes, by block pivoting on one Gram matrix or on its inverse.

On the Gram matrix the unknowns are the support vectors' duals. On its inverse they are the scores of all the
other points, which are far fewer when most rows are drawn and most of those are support vectors. Either way
the answer is checked against the Gram matrix, and a trial that fails is left to `gram_fits.py`.
"""

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import inner_kernel, kernel
from companion._linalg.pivoting import SOLVED, resume_lcp
from companion._linalg.tiles import multiply
from companion._linalg.vectors import ZERO, dot
from companion.empirical.gram_fits import gram_block, rounding_of_scores, score_all
from companion.solvers.margin.active_factors import Indices
from companion.solvers.margin.dual_steps import ANCHORS, pose
from companion.solvers.margin.optimality import TOLERANCE

_PIVOT_ROUNDS = ZERO + 20  # a handful are usual. With more, the active-set method is the quicker
_LOWEST_SCORE = -8.0  # of a held-out point. One that reaches this bound fails the check
_INVERSE_WORK = 1 / 24  # times n³: a quarter of what it costs to factor the training rows' own block


@kernel()
def _verify(
    gram: Floats, rows: Indices, y: Floats, weights: Floats, fit_intercept: bool, scores: Floats
) -> int:
    """Score all points by the weights y * dual. Returns the number of support vectors if optimal, or zero."""
    score_all(gram, rows, weights.reshape(1, -1), np.zeros(1), scores[1:])
    anchor, largest, balance = 0, 0.0, 0.0
    for i in range(len(rows)):
        anchor = i if abs(weights[i]) > abs(weights[anchor]) else anchor
        largest, balance = max(largest, gram[rows[i], rows[i]]), balance + weights[i]
    intercept, support = y[anchor] - scores[1, rows[anchor]] if fit_intercept else 0.0, 0
    for j in range(len(gram)):
        scores[0, j], scores[1, j] = 0.0, scores[1, j] + intercept
    for i in range(len(rows)):
        slack, dual = y[i] * scores[1, rows[i]] - 1.0, y[i] * weights[i]
        if not (dual >= 0.0 and (abs(slack) if dual > 0.0 else -slack) <= TOLERANCE):
            return 0
        support += dual > 0.0
    balanced = not fit_intercept or abs(balance) <= TOLERANCE * dot(y, weights, len(y))
    return support if balanced and rounding_of_scores(weights, largest) <= TOLERANCE else 0


@inner_kernel
def _weights_by_block(block: Floats, y: Floats, fit_intercept: bool, factor: Floats, weights: Floats) -> bool:
    """Solve the dual problem of `dual_steps.py`, with another anchor if the first is no support vector."""
    n = len(y)
    x = np.zeros(n)
    for _ in range(ANCHORS):
        matrix, offset, x, free, order, anchor = pose(block, y, 0.0, fit_intercept, x)
        outcome, _ = resume_lcp(matrix, offset, free, x, _PIVOT_ROUNDS, np.inf, factor, order, ZERO, weights)
        if outcome != SOLVED:
            break
        if fit_intercept:
            x[anchor] = -y[anchor] * dot(x, y, n)
        if not (fit_intercept and x[anchor] < 0.0):
            for i in range(n):
                weights[i] = y[i] * x[i]
            return True
        x[anchor] = 0.0
    return False


@kernel()
def fits_by_blocks(
    gram: Floats,
    training: Indices,
    signs: Floats,
    fit_intercept: bool,
    scores: Floats,
    support: Floats,
    done: NDArray[np.bool_],
) -> None:
    """As `svm_fits`, for the labels -1 and +1."""
    count, n = training.shape
    factor, weights = np.empty((n, n)), np.empty(n)
    for trial in range(count):
        rows, y = training[trial], signs[trial]
        if done[trial] or abs(y.sum()) == n:
            continue
        if _weights_by_block(gram_block(gram, rows), y, fit_intercept, factor, weights):
            support[trial] = _verify(gram, rows, y, weights, fit_intercept, scores[trial])
            done[trial] = support[trial] > 0


@kernel()
def fits_by_inverse(
    inverse: Floats,
    gram: Floats,
    training: Indices,
    signs: Floats,
    fit_intercept: bool,
    scores: Floats,
    support: Floats,
    done: NDArray[np.bool_],
) -> None:
    """The same, until a trial proves too costly or too inexact, as the others then would.

    The shortest classifier with scores t on all the points has the weights `inverse @ t` on them, and the
    squared norm t' inverse t. So the SVM minimises that, with y t >= 1 on the training rows.
    """
    (count, n), size = training.shape, len(gram)
    matrix, factor, weights = np.empty((size, size)), np.empty((size, size)), np.empty(n)
    sign, bound, offset, excess = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    free, order, work = np.empty(size, np.bool_), np.empty(size, np.int64), _INVERSE_WORK * n * n * n
    for trial in range(count):
        rows, y = training[trial], signs[trial]
        if abs(y.sum()) == n:
            continue
        for j in range(size):
            sign[j], bound[j], free[j] = 1.0, _LOWEST_SCORE, True
        for i in range(n):
            sign[rows[i]], bound[rows[i]], free[rows[i]] = y[i], 1.0, False
        for i in range(size):
            for j in range(size):
                matrix[i, j] = sign[i] * sign[j] * inverse[i, j]
        multiply(matrix, bound, offset)
        outcome, _ = resume_lcp(matrix, offset, free, excess, _PIVOT_ROUNDS, work, factor, order, ZERO, sign)
        if outcome != SOLVED:
            return
        for i in range(n):
            row = rows[i]
            weights[i] = 0.0 if free[row] else y[i] * (offset[row] + dot(matrix[row], excess, size))
        support[trial] = _verify(gram, rows, y, weights, fit_intercept, scores[trial])
        if not support[trial]:
            return
        done[trial] = True
