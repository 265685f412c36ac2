"""The fast route for sparse data, which are never centred or made dense.

Sparse data are usually dependent: one-hot columns add up to a constant, and documents repeat. So the null
space of the smaller Gram matrix is found, confirmed against the data, and projected out.
"""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator

from companion._checks import EPS, Floats
from companion.solvers.data import binary_scale
from companion.solvers.factor import pivoted_factor, probe
from companion.solvers.least_squares.centring import Centring, Regression, Weighting
from companion.solvers.least_squares.normal_equations import (
    LEAST_EIGENVALUE,
    Answer,
    cholesky,
    least_eigenvalue,
    refine_against_data,
    solve_rows,
    with_ridge,
)
from companion.solvers.residue import rounding_level
from companion.solvers.sparse import sparse_gram

_SUSPECT_PIVOT = LEAST_EIGENVALUE / 10  # too small for this route, unless the data show it to be zero


def sparse_problem(X: Any, targets: Floats, weighting: Weighting) -> Regression:
    """The plain problem, whose matrix is only ever multiplied."""
    (n, p), roots, weights, turned = X.shape, weighting.roots[:, None], weighting.roots**2, X.T
    tall = n - weighting.centred > p  # the rows' Gram matrix is then not needed, and nor are contrasts
    centre = weighting.centring_map()

    def times(coef: Floats) -> Floats:
        rows = X @ coef.reshape(p, -1)
        return centre(roots * rows) if tall else weighting.apply(rows)[0]

    def transposed_times(duals: Floats) -> Floats:
        duals = duals.reshape(len(duals), -1)
        return turned @ (roots * centre(duals) if tall else weighting.transpose(duals))

    columns, target_means = weighting.apply(targets.T)
    if tall:
        columns = roots * (targets.T - target_means)
    operator = LinearOperator((len(columns), p), times, transposed_times, times, np.float64, transposed_times)
    centring = Centring(turned @ weights / weights.sum(), target_means) if weighting.centred else None
    return Regression(operator, np.ascontiguousarray(columns.T), centring)


def plain_gram(X: Any, problem: Regression, weighting: Weighting) -> tuple[Floats, Floats]:
    """The smaller Gram matrix of the plain problem, and the diagonal beside which it was rounded."""
    if problem.X.shape[0] <= X.shape[1]:
        return weighting.gram(sparse_gram(X))
    roots = weighting.roots
    gram = sparse_gram((X if (roots == 1).all() else X.multiply(roots[:, None]).tocsr()).T)
    squares = gram.diagonal().copy()
    if problem.centring is not None:
        gram -= np.outer(roots @ roots * problem.centring.X_mean, problem.centring.X_mean)
    return gram, squares


def _null_vectors(gram: Floats, squares: Floats) -> Floats:
    """A column of multiples for each vector that depends on the others, which cancels it."""
    rows, basis, _ = pivoted_factor(gram, squares, _SUSPECT_PIVOT)
    others = np.setdiff1d(np.arange(len(gram)), basis)
    null = np.zeros((len(gram), len(others)))
    null[others, np.arange(len(others))] = 1.0
    if len(basis):
        null[basis] = -solve_triangular(
            rows[basis], rows[others].T, trans="T", lower=True, check_finite=False
        )
    return null


def _clear_factor(gram: Floats, squares: Floats) -> tuple[Floats | None, float]:
    """The Cholesky factor if it is well conditioned, and its least eigenvalue relative to the `squares`."""
    factor = cholesky(gram)
    eigenvalue = 0.0 if factor is None else least_eigenvalue(squares, factor)
    return factor if eigenvalue > LEAST_EIGENVALUE else None, eigenvalue


def solve_sparse(problem: Regression, gram: Floats, squares: Floats, ridge: float) -> Answer | None:
    """The answer, if X is well conditioned but for exact dependences."""
    X, targets, _ = problem
    stored = squares > 0
    if not stored.any():
        return None
    squares = np.where(stored, squares, squares.max())
    null, (factor, eigenvalue) = np.zeros((len(gram), 0)), _clear_factor(gram, squares)
    if factor is None:
        null = np.linalg.qr(_null_vectors(gram, squares))[0]
        # Giving the null space a typical eigenvalue makes the matrix invertible, and changes nothing else.
        gram = gram + null * (squares @ null**2) @ null.T
        factor, eigenvalue = _clear_factor(gram, squares)
        if factor is None or not _cancels(X, null, factor, squares):
            return None
    if ridge and (factor := cholesky(with_ridge(gram, ridge))) is None:
        return None

    def solve(rows: Floats) -> Floats:
        solved = solve_rows(factor, rows - rows @ null @ null.T)
        return solved - solved @ null @ null.T

    answer = refine_against_data(X, targets, ridge, solve)
    resolution = float(np.sqrt(eigenvalue * squares.min() / squares.max()))
    return answer and Answer(answer.coef, len(gram) - null.shape[1], resolution, answer.interpolates)


def _cancels(X: Any, null: Floats, factor: Floats, squares: Floats) -> bool:
    """Whether the data themselves cancel along the `null` space, and not only their rounded Gram matrix."""
    vectors = X if X.shape[0] <= X.shape[1] else X.T
    multiples = null @ (probe(null.shape[1]) / binary_scale(np.sqrt(squares @ null**2)))
    multiples -= solve_rows(factor, (vectors @ (multiples @ vectors))[None])[0]  # the Gram matrix's own error
    return bool(
        np.linalg.norm(multiples @ vectors) <= rounding_level(EPS) * (abs(multiples) @ np.sqrt(squares))
    )
