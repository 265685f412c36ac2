"""Gradient descent on the square and logistic losses."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from companion._checks import Floats, choice, count, finite_array, flag, positive
from companion._jit import kernel
from companion._linalg.arrays import frozen
from companion._linalg.tiles import multiply, multiply_symmetric
from companion._linalg.vectors import add_multiple
from companion._memory import room_for
from companion.solvers.data import check_labels, read_data
from companion.solvers.sparse import sparse_gram, to_dense

_WORK_PER_CALL = 1e8  # multiply-adds between chances for Ctrl-C
_TAIL = 37.0  # beyond this margin the logistic loss is exp(-margin) to rounding
_WORK_PER_POINT = 50  # multiply-adds that take as long as a point's exponential
_LEAST_EXPONENT = -500.0  # a smaller weight changes nothing, and subnormal numbers are slow
_LARGEST_SQUARE = 1e290  # leaves room in float64 for the sums and the inverses of squared lengths
_HALF_FROM = 128  # rows of a Gram matrix, from which reading it is the cost, and half of it is enough
_LANCZOS_FROM = 300  # rows, from which the largest eigenvalue alone is found sooner than all of them
_ROWS_PER_RESTART = 25  # of that search, which then gives up at about the cost of finding them all
_LOSS_ROUNDING = 1e-9  # a relative rise in the log of the loss that is not yet divergence


@dataclass(frozen=True, eq=False)
class DescentPath:
    """The result of `gradient_descent`.

    Attributes
    ----------
    steps : numpy.ndarray
        The step counts at which the path was recorded, log-spaced from one to the last.
    path : numpy.ndarray
        The weights after each of those steps, one a row.
    losses : numpy.ndarray
        The mean training loss there.
    log_losses : numpy.ndarray
        Its natural logarithm, which stays finite when the logistic loss underflows.
    coef : numpy.ndarray
        The final weights.
    step_size : float
        The step size used.
    """

    steps: NDArray[np.int64]
    path: Floats
    losses: Floats
    log_losses: Floats
    coef: Floats
    step_size: float


@kernel()
def _pulls(scores: Floats, y: Floats, logistic: bool, normalize: bool) -> float:
    """Overwrite the scores with minus the loss's derivatives, and return what to divide them by."""
    n = len(y)
    if not logistic:
        for i in range(n):
            scores[i] = y[i] - scores[i]
        return n
    least = math.inf
    for i in range(n):
        scores[i] *= y[i]
        least = min(least, scores[i])
    total = 0.0
    if normalize and least > _TAIL:  # exp(-least) cancels between the gradient and the loss
        for i in range(n):
            weight = math.exp(max(least - scores[i], _LEAST_EXPONENT))
            scores[i] = y[i] * weight
            total += weight
        return total
    for i in range(n):
        small = math.exp(max(-abs(scores[i]), _LEAST_EXPONENT))
        if normalize:
            total += math.log1p(small) + max(-scores[i], 0.0)
        scores[i] = y[i] * (small if scores[i] > 0 else 1.0) / (1.0 + small)
    return total if normalize else n


@kernel()
def _descend(
    matrix: Floats,
    in_dual: bool,
    offset: Floats,
    y: Floats,
    logistic: bool,
    normalize: bool,
    step_size: float,
    steps: int,
    state: Floats,
) -> None:
    """Take steps, where the scores are `offset + matrix @ state`."""
    n, width = matrix.shape
    scores = np.empty(n)
    for _ in range(steps):
        if in_dual and n >= _HALF_FROM:
            multiply_symmetric(matrix, state, scores)
        else:
            multiply(matrix, state, scores)
        add_multiple(scores, 1.0, offset, n)
        rate = step_size / _pulls(scores, y, logistic, normalize)
        if in_dual:
            add_multiple(state, rate, scores, n)
        else:
            for i in range(n):
                add_multiple(state, rate * scores[i], matrix[i], width)


def gradient_descent(
    X: Any,
    y: ArrayLike,
    *,
    loss: str = "square",
    steps: int = 1000,
    step_size: float | None = None,
    normalize: bool = False,
    start: ArrayLike | None = None,
    records: int = 100,
) -> DescentPath:
    r"""Run full-batch gradient descent on a linear model, and record its path.

    Each step is :math:`w \leftarrow w - \eta \nabla L(w)`, where :math:`L` is the mean over the points of
    :math:`(y_i - x_i^\top w)^2 / 2` or of :math:`\log(1 + e^{-y_i x_i^\top w})`.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, p)
        One point a row.
    y : array_like of shape (n,)
        The targets. For the logistic loss, each is -1 or +1.
    loss : {"square", "logistic"}, default "square"
        The loss.
    steps : int, default 1000
        The number of steps.
    step_size : float, optional
        The step :math:`\eta`. With the default the loss never rises: it is :math:`n / \|X\|_2^2` for the
        square loss, four times that for the logistic loss, and :math:`1 / \max_i \|x_i\|^2` for
        normalised steps.
    normalize : bool, default False
        Divide each logistic step by the current loss, which is gradient descent on :math:`\log L`.
    start : array_like of shape (p,), optional
        The first weights. Zero by default.
    records : int, default 100
        The most points of the path to keep. They are log-spaced and include the last step.

    Returns
    -------
    DescentPath
        The recorded steps, weights and losses, and the final weights.

    Raises
    ------
    ValueError
        If `step_size` makes the descent diverge.

    Examples
    --------
    >>> from companion import gradient_descent
    >>> run = gradient_descent([[1, 1, 0], [0, 1, 1]], [3, 3], steps=100, records=3)
    >>> run.steps, run.coef.round(9)
    (array([  1,  10, 100]), array([1., 2., 1.]))
    """
    logistic = choice("loss", loss, ("square", "logistic")) == "logistic"
    steps, records = count("steps", steps, high=2**53), count("records", records)
    normalize = flag("normalize", normalize)
    if normalize and not logistic:
        raise ValueError("normalize=True needs loss='logistic'")
    X, y = read_data(X, y, sparse=True)
    if not issparse(X) or X.shape[0] > X.shape[1]:  # a step on tall data visits every entry
        X = frozen(to_dense(X)) if issparse(X) else finite_array("X", X)
    finite_array("y", y)
    if logistic:
        check_labels(y)
    n, p = X.shape
    first = np.zeros(p) if start is None else finite_array("start", start, ndim=1)
    if len(first) != p:
        raise ValueError(f"start has length {len(first)}, but X has {p} columns")
    records = min(records, steps)
    room_for(1, 8.0 * records * (2 * p + 5 * n), f"records={records}")

    in_dual = n <= p  # then the weights are start + X' state
    with np.errstate(over="ignore", invalid="ignore"):
        gram = sparse_gram(X) if issparse(X) else X @ X.T if in_dual else X.T @ X
    if not 1 / _LARGEST_SQUARE < gram.diagonal().max() < _LARGEST_SQUARE and (X != 0).sum():
        raise ValueError("the squares of the entries of X are beyond the range of float64: rescale X")
    step_size = _step_size(step_size, X, gram, logistic, normalize)
    matrix, offset = frozen(gram) if in_dual else X, X @ first
    descend = partial(_descend, matrix, in_dual, offset, y, logistic, normalize, step_size)
    if not (in_dual or logistic):  # the gradient is affine, so a step needs only the p x p Gram matrix
        rate = step_size / n  # applied first, so that nothing overflows. The kernel then divides by p
        pull = frozen(rate * (y - offset) @ X)
        descend = partial(_descend, frozen(rate * gram), True, np.zeros(p), pull, False, False, float(p))

    times = np.unique(np.geomspace(steps, 1, records).round().astype(np.int64))
    states, state = np.empty((len(times), matrix.shape[1])), np.zeros(matrix.shape[1])
    done, stride = 0, 1 + int(_WORK_PER_CALL / (matrix.size + _WORK_PER_POINT * n))
    for record, time in enumerate(times.tolist()):
        while done < time:
            batch = min(stride, time - done)
            descend(batch, state)
            done += batch
            if not math.isfinite(state.sum()):
                raise ValueError(f"the descent overflowed by step {done}: lower step_size={step_size:g}")
        states[record] = state

    log_losses = _log_losses(np.vstack([offset, offset + states @ matrix.T]), y, logistic)
    if logistic and not log_losses[-1] <= log_losses[0] + _LOSS_ROUNDING * (1 + abs(log_losses[0])):
        raise ValueError(f"the descent diverged, ending above its first loss: lower step_size={step_size:g}")
    path = first + (states @ X if in_dual else states)
    with np.errstate(over="ignore"):  # the logarithms stay exact
        losses = np.exp(log_losses[1:])
    return DescentPath(times, path, losses, log_losses[1:], path[-1].copy(), step_size)


def _largest_eigenvalue(gram: Floats) -> float:
    """By Lanczos's method if that is soon done, which it is unless the largest eigenvalues nearly tie."""
    size, unit = len(gram), float(gram.diagonal().max())
    if size >= _LANCZOS_FROM and unit:
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh  # here, since it is slow to import

        def times(vector: Floats) -> Floats:
            multiply_symmetric(frozen(gram), vector.ravel() / unit, product := np.empty(size))
            return product

        operator = LinearOperator(gram.shape, times, dtype=float)
        start, restarts = np.random.default_rng(0).standard_normal(size), size // _ROWS_PER_RESTART
        with suppress(ArpackError):
            return unit * eigsh(operator, 1, which="LA", v0=start, maxiter=restarts, tol=1e-8)[0].item()
    return float(np.linalg.eigvalsh(gram)[-1])


def _step_size(given: float | None, X: Floats, gram: Floats, logistic: bool, normalize: bool) -> float:
    """The given step if it can converge, or else the inverse of a bound on the loss's curvature."""
    if given is not None and logistic:
        return positive("step_size", given)
    if normalize:
        curvature = float((gram.diagonal() if len(gram) == X.shape[0] else np.vecdot(X, X)).max())
    else:
        curvature = _largest_eigenvalue(gram) / X.shape[0] / (4 if logistic else 1)
    if given is None:
        return 1 / (curvature or 1.0)
    if positive("step_size", given) * curvature >= 2:
        raise ValueError(
            f"step_size={given:g} diverges on the square loss: keep it below {2 / curvature:.6g}"
        )
    return float(given)


def _log_losses(scores: Floats, y: Floats, logistic: bool) -> Floats:
    """The logarithm of the mean loss, for each row of scores."""
    if logistic:
        margins = scores * y
        # Beyond the tail a loss is exp(-margin), so a common shift keeps them all from underflowing.
        shift = np.maximum(margins.min(axis=1) - _TAIL, 0.0)
        margins -= shift[:, None]
        losses = np.log1p(np.exp(np.maximum(-abs(margins), _LEAST_EXPONENT))) - np.minimum(margins, 0.0)
        return np.log((losses / len(y)).sum(axis=1)) - shift
    residuals = scores - y
    largest = np.maximum(residuals.max(axis=1), -residuals.min(axis=1))
    residuals /= np.where(largest > 0, largest, 1.0)[:, None]  # or their squares might leave float64's range
    with np.errstate(divide="ignore"):
        return 2 * np.log(largest) + np.log(np.vecdot(residuals, residuals) / (2 * len(y)))
