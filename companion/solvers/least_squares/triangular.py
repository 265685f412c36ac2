"""Minimum-norm least squares for ill-conditioned or dependent data whose rank is clear.

Call the rows of a wide X, or the columns of a tall one, its vectors. A triangular factor picks a basis among
them, the others are shown to be combinations of it, and refinement on the basis gives the answer.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.arrays import frozen
from companion._linalg.cholesky import solve_factored
from companion._linalg.vectors import dot
from companion.solvers.factor import probe_entry
from companion.solvers.least_squares.balancing import Balance
from companion.solvers.least_squares.centring import Regression
from companion.solvers.least_squares.normal_equations import Answer, with_ridge
from companion.solvers.least_squares.refinement import refine

_RESOLVED = 1e-13  # of its trace, the least eigenvalue that a Gram matrix gives well enough to refine
_ONE_CORRECTION = 1e-9  # the same, above which one correction makes coordinates as good as by QR
_BLOCKED_FROM = 10_000  # entries, from which LAPACK's blocked QR is the faster
_BLOCK = 32  # columns
_SAFETY = 4.0  # for an estimated singular value
_PIVOT_SLACK = 8.0  # how far the last pivot of QR may lie above the singular value that it stands for
_REMAINDER_SLACK = 32.0  # how far above the noise, once balanced, the vectors after that pivot may reach
_SQUARABLE = 1e-100  # a smaller scale may have underflowed in the Gram matrix
_CLEAR_RIDGE = 1e-7  # of the trace. A smaller ridge would magnify the directions that were judged rounding


class _Basis(NamedTuple):
    """The scaled vectors `order[:rank]` have the Gram matrix R'R, for the leading block R of `upper`."""

    upper: Floats
    factor: Floats  # R' in the form of `solve_factored`
    order: NDArray[np.int64]
    rank: int
    corrections: int  # how often coordinates in this basis must be corrected to be as good as by QR


@kernel()
def _read_factor(lower: Floats, rank: int) -> tuple[Floats, float]:
    """The leading block in the form of `solve_factored`, and an estimate of its least singular value."""
    factor, probe, growth = np.empty((rank, rank)), np.empty(rank), 0.0
    for i in range(rank):
        for j in range(i):
            factor[i, j] = lower[i, j]
        factor[i, i] = 1 / lower[i, i]
        probe[i] = probe_entry(i)
    for _ in range(2):  # inverse iteration, from a start unrelated to any data
        solve_factored(factor, rank, probe)
        growth = math.sqrt(dot(probe, probe, rank))
        for i in range(rank):
            probe[i] /= growth
    return factor, 1 / math.sqrt(growth) if rank else 0.0


@kernel()
def _scaled_gram(gram: Floats, scales: Floats) -> tuple[Floats, float]:
    """The Gram matrix of the scaled vectors, and its trace."""
    scaled, trace = np.empty(gram.shape), 0.0
    for i in range(len(gram)):
        for j in range(len(gram)):
            scaled[i, j] = gram[i, j] / (scales[i] * scales[j])
        trace += scaled[i, i]
    return scaled, trace


@kernel()
def _gather(vectors: Floats, order: NDArray[np.int64], scales: Floats) -> Floats:
    """The scaled vectors in this order."""
    gathered = np.empty(vectors.shape)
    for i in range(len(order)):
        vector, inverse = vectors[order[i]], 1 / scales[order[i]]
        for j in range(len(vector)):
            gathered[i, j] = vector[j] * inverse
    return gathered


def _triangle(upright: Floats) -> Floats:
    """The R of a QR factorisation, above the diagonal of the result. Overwrites its argument."""
    if upright.size <= _BLOCKED_FROM:
        return lapack.dgeqrf(upright, overwrite_a=True)[0]
    return lapack.dgeqrt(min(upright.shape[1], _BLOCK), upright, overwrite_a=True)[0]


def _bases(vectors: Floats, gram: Floats, scales: Floats, levels: Balance) -> Iterator[_Basis]:
    """Sets of vectors that are independent above the noise, found by ever dearer means."""
    count, clear = len(vectors), max(_SAFETY * levels.noise, levels.doubt)
    scaled, trace = _scaled_gram(gram, scales)
    upper, pivots, rank, _ = lapack.dpstrf(scaled.T, max(_RESOLVED / 10 * trace, clear**2), overwrite_a=True)
    order, (factor, least) = pivots.astype(np.int64) - 1, _read_factor(upper.T, rank)
    if least**2 > _RESOLVED * trace and least > clear:
        yield _Basis(upper, factor, order, rank, 1 if least**2 > _ONE_CORRECTION * trace else 2)

    upper = _triangle(_gather(frozen(vectors), order, scales).T)
    factor, least = _read_factor(upper.T, count)
    if least > clear:
        yield _Basis(upper, factor, order, count, 0)
        return

    # Cholesky's pivots are those that QR would choose, so only the vectors after them are still to be sorted.
    upper, start = upper[:count], min(rank, count - 1)
    tail, pivots, *_ = lapack.dgeqp3(np.triu(upper[start:, start:]), (_BLOCK + 4) * (count + 1))
    upper[:start, start:], upper[start:, start:] = upper[:start, start:][:, pivots - 1], tail
    order = np.concatenate([order[:start], order[start:][pivots - 1]])
    rank = levels.rank(np.minimum.accumulate(abs(upper.diagonal())))
    factor, least = _read_factor(upper.T, rank)
    if least > levels.noise / _PIVOT_SLACK:
        yield _Basis(upper, factor, order, rank, 0)


def _dependences(vectors: Floats, scales: Floats, basis: _Basis) -> tuple[Floats, Floats]:
    """A row of weights for each vector outside the basis that cancels it, and what each row leaves."""
    upper, _, order, rank, corrections = basis
    inside, outside = order[:rank], order[rank:]
    triangle, sizes = np.asfortranarray(upper[:rank, :rank]), scales[inside]
    weights = np.zeros((len(outside), len(order)))
    weights[np.arange(len(outside)), outside] = 1 / scales[outside]
    coordinates = blas.dtrsm(-1.0, triangle, upper[:rank, rank:]).T
    while True:
        weights[:, inside] = coordinates / sizes
        left = weights @ vectors
        if not corrections:
            return weights, left
        coordinates -= lapack.dpotrs(triangle, ((left @ vectors.T)[:, inside] / sizes).T)[0].T
        corrections -= 1


def _project_off(weights: Floats, points: Floats) -> Floats | None:
    """The part of each point that is orthogonal to the independent rows of `weights`."""
    count, gram = len(weights), weights @ weights.T
    scales = np.sqrt(gram.diagonal())
    upper, failed = lapack.dpotrf(_scaled_gram(gram, scales)[0].T, overwrite_a=True)
    factor, least = _read_factor(upper.T, count)
    if failed or not least**2 > _RESOLVED * count:
        return None
    system = frozen(weights), frozen(weights.T), factor, np.arange(count), scales, 0.0, True, False
    points, zero = points.copy(), np.zeros(count)
    return points if all(refine(*system, zero.copy(), point, zero) for point in points) else None


def _solve_on_basis(
    X: Floats, turned: Floats, targets: Floats, basis: _Basis, scales: Floats, ridge: float, centred: bool
) -> Floats | None:
    """The coefficients from the vectors of the basis alone."""
    n, p = X.shape
    wide = n - centred <= p
    sides = (X, turned) if wide else (turned, X)
    system = *sides, basis.factor, basis.order[: basis.rank], scales, ridge, wide, centred
    coef = np.zeros((len(targets), p))
    for row, target in zip(coef, targets, strict=True):
        parts = (np.zeros(n), row, target) if wide else (row, target.copy(), np.zeros(p))
        if not refine(*system, *parts):
            return None
    return coef


def solve_triangularly(problem: Regression, gram: Floats, ridge: float, levels: Balance) -> Answer | None:
    """The answer, or None if the rank or the weights are in doubt."""
    X, targets, centring = problem
    wide = len(X) <= X.shape[1]
    rows, columns, largest = levels.rows, levels.columns, levels.largest
    # Scaling across the vectors would change the problem. Without it their singular values are only smaller.
    turned = frozen(X.T)
    vectors, scales, across = (X, rows * largest, columns / largest) if wide else (turned, columns, rows)
    if not min(scales.min(), across.min()) > _SQUARABLE:
        return None
    for basis in _bases(vectors, gram, scales, levels):
        if basis.rank == len(vectors):
            weights = None
            break
        weights, left = _dependences(vectors, scales, basis)
        left /= across
        allowed = levels.noise * (1.0 if basis.corrections else _REMAINDER_SLACK)
        if np.vecdot(left, left).max() <= allowed**2:
            break
    else:
        return None

    rank, coef = basis.rank, None
    if ridge:
        if weights is not None and ridge < _CLEAR_RIDGE * gram.trace():
            return None
        gram = with_ridge(gram, ridge)
        vectors = np.hstack([vectors, math.sqrt(ridge) * np.eye(len(gram))])
        scales, weights = np.sqrt(gram.diagonal()), None
        rounding = levels._replace(noise=EPS * len(gram), doubt=0.0, precision=None)
        for basis in _bases(vectors, gram, scales, rounding):
            if basis.rank == len(gram):
                break
        else:
            return None
    if wide and weights is not None:  # the fitted values obey the dependences among the points
        if (fitted := _project_off(weights, targets)) is not None:
            coef = _solve_on_basis(X, turned, fitted, basis, scales, 0.0, False)
    else:
        before = None if centring is None else centring.before  # centring rounded the data
        if before is not None:
            X, targets, turned = before.X, before.targets, frozen(before.X.T)
        coef = _solve_on_basis(X, turned, targets, basis, scales, ridge, before is not None)
        if coef is not None and weights is not None:
            coef = _project_off(weights, coef)
    return None if coef is None else Answer(coef, rank)
