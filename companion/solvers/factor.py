"""Short rows with the same inner products as the given points.

Least squares of least norm and the hard-margin SVM see the data only through their Gram matrix K. So any F
with FF' = K has the same scores, margins and duals as the data, on every subset of the rows. A Cholesky
factor has at most n columns, which turns a kernel, or very wide data, into a small dense problem.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, qr, solve_triangular
from scipy.sparse import issparse

from companion._checks import EPS, Floats, finite_array, precision_of
from companion._jit import kernel as compiled
from companion._linalg.arrays import frozen
from companion._linalg.gram import blas_gram, is_small, small_gram
from companion.solvers.data import SINGLE_EPS, binary_scale, read_numbers, read_points, rescale
from companion.solvers.residue import residue_columns, rounding_level
from companion.solvers.sparse import sparse_gram, to_dense, used_columns

Kernel = str | Callable[[Any, Any], Any]

# Squaring the data squares their condition number. With pivots above this share of the diagonal, the factor
# still has about ten digits. Otherwise it is taken from the data by QR.
_CLEAR_PIVOT = 1e-6
_IRRATIONAL = 0.7548776662466927  # one over the plastic number, whose multiples fall into no short pattern


class Factor(NamedTuple):
    """`rows` has the Gram matrix of the points. For a kernel, ``rows[basis]`` is lower triangular."""

    rows: Floats
    basis: NDArray[np.intp] | None = None

    def point_weights(self, coef: Floats) -> Floats:
        """For a kernel, weights a on the points with ``rows.T @ a == coef``. New scores are then K a."""
        assert self.basis is not None
        weights = np.zeros((len(self.rows), *coef.shape[1:]))
        if len(self.basis):
            weights[self.basis] = solve_triangular(self.rows[self.basis], coef, trans="T", lower=True)
        return weights


@compiled(inline=True)
def probe_entry(index: Any) -> Any:
    """An entry of a fixed vector unrelated to any data, spread evenly between -1/2 and 1/2."""
    return _IRRATIONAL * (index + 1.0) * (index + 1.0) % 1.0 - 0.5


def probe(size: int) -> Floats:
    """That vector. One product with it tests an identity between matrices."""
    return cast(Any, probe_entry).py_func(np.arange(size))


def gram_noise(size: int, precision: float) -> float:
    """The pivot that rounding could explain, in a Gram matrix with a unit diagonal."""
    return 4 * max(size * EPS, math.sqrt(size) * precision)


def pivoted_factor(gram: Floats, squares: Floats, noise: float) -> tuple[Floats, NDArray[np.intp], float]:
    """The Cholesky factor of a semidefinite matrix, the rows that were pivots, and the least pivot.

    Each row is measured against its entry of `squares`, and pivots that are then below `noise` are left out.
    """
    scales = binary_scale(np.sqrt(squares))
    scaled = gram / scales
    scaled /= scales[:, None]
    upper, order, rank, _ = lapack.dpstrf(scaled.T, noise, overwrite_a=True)
    rank = rank if upper[0, 0] ** 2 > noise else 0  # LAPACK takes the first pivot untested
    lower, order = np.tril(upper.T[:, :rank]), order.astype(np.intp) - 1
    pivots = lower.diagonal().copy()
    # Dividing by a small pivot magnifies rounding, which would set a repeated point apart from its twin.
    repeats = lower[rank:]
    repeats[abs(repeats) * pivots <= noise / 4] = 0.0
    rows = lower[np.argsort(order)]
    rows *= scales[:, None]
    return rows, order[:rank], float(pivots.min(initial=1.0)) ** 2


def is_linear(kernel: Kernel) -> bool:
    """Whether X holds features to be used as they are. Refuses an unknown kernel."""
    if not callable(kernel) and not (isinstance(kernel, str) and kernel in ("linear", "precomputed")):
        raise ValueError(
            f"kernel must be 'linear', 'precomputed' or a function such as "
            f"sklearn.metrics.pairwise.rbf_kernel, not {kernel!r}"
        )
    return kernel == "linear"


def kernel_matrix(X: Any, kernel: Kernel) -> tuple[Floats, float]:
    """The checked kernel matrix of the points, and the precision in which it came."""
    name = "kernel(X, X)" if callable(kernel) else "a precomputed kernel X"
    given = kernel(X, X) if callable(kernel) else X
    matrix = read_numbers(name, given.toarray() if issparse(given) else given)
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    if matrix.shape != (n, n):
        raise ValueError(f"{name} must be square, with a row for each of {n} points, not {matrix.shape}")
    vector, precision = probe(n), precision_of(given)
    with np.errstate(invalid="ignore", over="ignore"):
        asymmetry = abs(matrix @ vector - vector @ matrix).max()
    if not asymmetry <= math.sqrt(precision) * abs(matrix.diagonal()).max():
        finite_array(name, matrix)
        raise ValueError(f"{name} must be symmetric")
    return np.ascontiguousarray(matrix), precision


def factor_kernel(matrix: Floats, precision: float, squares: Floats | None = None) -> Factor:
    """The factor of a symmetric matrix, which must be positive semidefinite to its `precision`.

    If the matrix is a difference of larger ones, `squares` is the diagonal beside which it was rounded.
    """
    n, squares = len(matrix), abs(matrix.diagonal() if squares is None else squares)
    noise = gram_noise(n, precision)
    rows, basis, _ = pivoted_factor(matrix, squares, noise)
    if len(basis) < n:
        vector = probe(n)
        missed = abs(matrix @ vector - rows @ (vector @ rows)).max()
        if precision < SINGLE_EPS and missed > n * noise * squares.max():  # perhaps computed in float32
            return factor_kernel(matrix, SINGLE_EPS, squares)
        if missed > math.sqrt(noise) * squares.max():
            raise ValueError("the kernel matrix is not positive semidefinite, so it defines no norm")
    return Factor(rows if len(basis) else np.zeros((n, 1)), basis)


def row_gram(X: Any) -> Floats:
    """X @ X.T, for a frozen array or a sparse matrix."""
    if issparse(X):
        return sparse_gram(X)
    return small_gram(X) if is_small(X) else blas_gram(X)


def rescale_points(X: Any) -> tuple[Any, int]:
    """`rescale`, for a sparse matrix too."""
    if not issparse(X):
        return rescale("X", X)
    entries, exponent = rescale("X", frozen(X.data[None]))
    return type(X)((entries[0].copy(), X.indices, X.indptr), X.shape) if exponent else X, exponent


def _factor_by_gram(X: Any, precision: float) -> Floats | None:
    """The factor of wide data from their Gram matrix, or None if that has lost something."""
    gram = row_gram(X)
    squares = gram.diagonal()
    rows, basis, least = pivoted_factor(
        gram, squares, gram_noise(max(len(gram), math.isqrt(X.shape[1])), EPS)
    )
    level = rounding_level(precision)
    if least < _CLEAR_PIVOT or not len(basis) or least * squares[basis].min() < level**2 * squares.max():
        return None
    if len(basis) < len(gram):  # the other points must be combinations of the basis in the data too
        weights = probe(len(gram)) / binary_scale(np.sqrt(squares))
        weights -= Factor(rows, basis).point_weights(weights @ rows)
        if np.linalg.norm(weights @ X) > rounding_level(EPS) * (abs(weights) @ np.sqrt(squares)):
            return None
    return rows


def _factor_by_qr(X: Floats) -> Floats:
    """The factor of wide data. Sorting the columns and pivoting keep it accurate whatever their scales."""
    by_size = np.argsort(-abs(X).max(axis=0))
    _, upper, order = qr(X.T[by_size], mode="raw", pivoting=True, overwrite_a=True, check_finite=False)
    return upper.T[np.argsort(order)]


def factor_rows(X: Any, *, kernel: Kernel = "linear", exact: bool = False) -> Factor:
    """Dense rows, no longer than their number, with the Gram matrix of the points.

    X is an array or a sparse matrix, or with ``kernel="precomputed"`` the Gram matrix itself. A callable
    `kernel` takes two sets of points and returns their matrix. Unless `exact`, columns of rounding residue
    are left out.
    """
    if not is_linear(kernel):
        return factor_kernel(*kernel_matrix(X, kernel))
    precision, given = precision_of(X), read_points(X, sparse=True)
    (X, exponent), (n, p) = rescale_points(given), given.shape
    rows = _factor_by_gram(X, precision) if n < p else None
    if rows is None:
        kept = used_columns(X) if issparse(X) else np.ones(p, np.bool_)
        if not exact and (residue := residue_columns(given, precision)) is not None:
            kept &= ~residue
        rows = to_dense(X[:, kept]) if issparse(X) else X[:, kept]
        if not kept.any():
            rows = np.zeros((n, 1))
        elif n < kept.sum():
            rows = _factor_by_qr(rows)
    return Factor(np.ldexp(rows, exponent) if exponent else rows)
