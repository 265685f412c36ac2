"""What counts as rounding residue, for every solver.

A column that should be zero, such as sin(k pi) or a principal component of no variance, holds rounding
errors instead. An exact solver would give it a weight of 1e16, and predict nonsense. Yet a column in small
units is a feature, and so are columns whose scales fall smoothly over many decades. Size alone cannot tell
them apart, so the rule is that residue lies at the rounding level of the rest *and below a cliff*.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr
from scipy.sparse import issparse

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.arrays import frozen
from companion.solvers.data import largest_bits

Mask = NDArray[np.bool_]

# Of the largest size. It allows for a long calculation, such as the sine of a large angle, and is still
# twenty times below a column in units of 1e-11.
_FLOAT64_LEVEL = 2048 * EPS
_SHORT_TYPE_ERRORS = 32  # float32 has too few digits to allow for more than a short calculation
_STEEPER = 10  # how much steeper a cliff is than every step above it, so that even steps never are one
# In rounding errors of the largest column, what a rotation leaves in a column that should be zero. Principal
# components of scikit-learn's data sets leave 0.02 to 2; in float32, a column in units of 1e-6 is 8.
_ROTATION_LEAST, _ROTATION_MOST = 1e-3, 5
_SMALL = 1e-2  # of the largest column. A column above this shows its own rounding, and needs no rule here
_WOBBLE = 4  # rounding errors by which a constant column may vary
_COARSEST_SHOWN = 1e-8  # the precision that an earlier step can be blamed for: half of the digits
MAGNIFIED_LEVEL = _SHORT_TYPE_ERRORS * _COARSEST_SHOWN  # the highest `rounding_level` of float64 data
_NEARLY = 1e-5  # of a column's size. A mean this near to zero, or a range to one, was meant to be just that
_FEWEST_SHIFTED = 2  # columns, since a dependence takes as many
_SHIFTED_SHARE = 0.1  # of the columns. Among very many, chance alone brings a few means that near
_TINY = float(np.finfo(np.float64).tiny)
_LARGEST_COUNT = 2**31  # whole numbers up to here are counts or codes. Far larger floats are all whole


def rounding_level(precision: float) -> float:
    """The share of the largest size, or singular value, above which nothing is residue."""
    return max(_FLOAT64_LEVEL, _SHORT_TYPE_ERRORS * precision)


def above_cliff(sizes: Floats, precision: float, level: float | None = None) -> int:
    """How many of the falling, positive `sizes` come before a cliff that ends at the rounding level."""
    low = sizes[1:] <= (level or rounding_level(precision)) * sizes[:1]
    if not low.any():
        return len(sizes)
    steps = -np.diff(np.log(sizes))
    steepest_above = np.maximum.accumulate(np.r_[0.0, steps[:-1]])
    least_height = -np.log(precision) / 3  # a third of the type's digits
    cliffs = low & (steps >= np.maximum(least_height, steepest_above + np.log(_STEEPER)))
    return int(cliffs.argmax()) + 1 if cliffs.any() else len(sizes)


@kernel()
def _dense_ranges(X: Floats) -> tuple[Floats, Floats]:
    low, high = X[0].copy(), X[0].copy()
    for row in X:
        for j in range(len(row)):
            low[j] = row[j] if row[j] < low[j] else low[j]
            high[j] = row[j] if row[j] > high[j] else high[j]
    return low, high


def _ranges(X: Any) -> tuple[Floats, Floats]:
    """The least and the greatest entry of each column."""
    if not issparse(X):
        return _dense_ranges(frozen(X))
    full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]  # the other columns hold a zero
    low, high = np.where(full, np.inf, 0.0), np.where(full, -np.inf, 0.0)
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    return low, high


def shown_precision(X: Floats, precision: float) -> float:
    """The precision of dense data that an earlier step has moved to the origin, which may be the coarser.

    Numbers near 1e6 are rounded to 1e-10, and stay so once their mean is removed. That leaves a trace: the
    means of centred columns miss zero by about as much, and columns brought into [0, 1] lack their last bits.
    """
    if precision > EPS:  # in a short type, so coarse an error cannot be told from a weak feature
        return precision
    (low, high), means = _ranges(X), abs(np.full(len(X), 1 / len(X)) @ X)
    sizes = np.maximum(high, -low)
    centred, in_unit_range = means < _NEARLY * sizes, (low == 0) & (abs(high - 1) < _NEARLY)
    if np.count_nonzero(centred | in_unit_range) < max(_FEWEST_SHIFTED, _SHIFTED_SHARE * len(sizes)):
        return precision
    bits = np.bitwise_or.reduce((X[:, in_unit_range] / EPS).astype(np.int64), axis=0)
    grains = (bits & -bits) * EPS  # a far coarser one is that of counts or codes, which are exact
    error = max(means[centred].max(initial=0.0), grains[grains < _NEARLY].max(initial=0.0)) / sizes.max()
    return min(error, _COARSEST_SHOWN) if _SHORT_TYPE_ERRORS * error > _FLOAT64_LEVEL else precision


def _holds_counts(columns: Any) -> bool:
    """Whether one of these columns holds whole numbers only, which rounding does not leave behind."""
    strays = columns.copy()
    entries = strays.data if issparse(strays) else strays
    entries[...] = (entries != np.rint(entries)) | (abs(entries) > _LARGEST_COUNT)
    return not strays.sum(axis=0).all()


def _is_centred(column: Any, precision: float) -> bool:
    return bool(abs(column.sum()) <= np.sqrt(precision) * abs(column).sum())


def _below_cliff(X: Any, order: NDArray[np.intp], sizes: Floats, precision: float, level: float) -> int:
    """Where the residue starts among the columns of X that `order` lists, whose `sizes` fall."""
    start = above_cliff(sizes, precision, level)
    if start == len(order):
        return start
    # One column far above several others is a time in nanoseconds or the like, unless it is centred, as a
    # principal component is. In a short type even one other column is given the benefit of that doubt.
    lone = start == 1 and (len(order) > 2 or precision > EPS) and not _is_centred(X[:, order[:1]], precision)
    if lone or _holds_counts(X[:, order[start:]]):
        return start + _below_cliff(X, order[start:], sizes[start:], precision, level)
    return start


def _tiny_columns(X: Any, sizes: Floats) -> NDArray[np.intp]:
    """The columns whose every entry is float64 residue."""
    order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    return order[_below_cliff(X, order, sizes[order], EPS, _FLOAT64_LEVEL) :]


def _rotated_residue(X: Floats, listed: Mask, precision: float, centred: bool) -> NDArray[np.intp]:
    """The small columns that add nothing to the larger ones but the rounding errors of the largest.

    A computed eigenvector leans towards its neighbours, so a principal component of no variance can be
    thousands of rounding errors in size. All but about one of them is a combination of the other components.
    """
    columns = X[:, listed] / abs(X[:, listed]).max()
    columns -= columns.mean(axis=0) * centred
    triangle, pivots = qr(np.linalg.qr(columns, mode="r"), mode="r", pivoting=True, check_finite=False)
    added, lengths = abs(triangle.diagonal()), np.linalg.norm(triangle, axis=0)
    new = added > rounding_level(precision) * lengths  # any other is a plain dependence, and shares a weight
    order, added, lengths = np.flatnonzero(listed)[pivots[new]], added[new], lengths[new]
    start = _below_cliff(X, order, added, precision, max(_FLOAT64_LEVEL, _ROTATION_MOST * precision))
    if start == len(order) or added[start] < _ROTATION_LEAST * precision * added[0]:
        return order[:0]
    return order[start:][lengths[start:] < _SMALL * lengths[0]]


def may_hold_residue(row_scales: Floats, column_scales: Floats) -> bool:
    """Whether the search is worth its cost, given sizes that are right to a factor of two."""
    return bool(
        column_scales.min() < 2 * _SMALL * column_scales.max() or row_scales.min() < 2 * _FLOAT64_LEVEL
    )


def residue_columns(X: Any, precision: float, centred: bool = False) -> Mask | None:
    """Which columns of a finite array or CSR matrix are residue, or None if none is.

    `precision` is `precision_of` the user's data. If `centred`, the fit has an intercept, and only the
    variation of a column matters. Columns that are exactly zero or constant do no harm, and are not listed.
    """
    low, high = _ranges(X)
    magnitudes = np.maximum(high, -low)
    sizes = high / 2 - low / 2 if centred else magnitudes
    residue = (sizes > 0) & (sizes <= _WOBBLE / 2 * precision * magnitudes)
    sizes = np.where(residue, 0.0, sizes)
    if ((sizes > 0) & (sizes < _SMALL * sizes.max())).any():
        residue[_tiny_columns(X, sizes)] = True
        listed = (sizes > 0) & ~residue
        if not issparse(X) and listed.sum() <= len(X):
            residue[_rotated_residue(X, listed, precision, centred)] = True
    return residue if residue.any() else None


def residue_rows(X: Floats) -> NDArray[np.intp]:
    """The points that are the origin but for rounding, in every column. To fit one takes huge weights."""
    return _tiny_columns(X.T, _row_sizes(frozen(X)))


@kernel()
def _row_sizes(X: Floats) -> Floats:
    """The largest entry of each row, with each column on its own scale."""
    (low, high), bits, row = _dense_ranges(X), np.empty(len(X), np.int64), np.empty(X.shape[1])
    for j in range(len(row)):
        high[j] = 1 / max(high[j], -low[j], _TINY)
    for i in range(len(X)):
        for j in range(len(row)):
            row[j] = X[i, j] * high[j]
        bits[i] = largest_bits(row)
    return bits.view(np.float64)
