"""The scales of the rows and columns of X, on which its rank is judged."""

import math
from typing import NamedTuple

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.vectors import add_multiple, dot
from companion.solvers.data import SINGLE_EPS, largest_bits, power_of_two_below
from companion.solvers.least_squares.centring import Regression
from companion.solvers.residue import above_cliff, rounding_level

_SQUARABLE = 1e-150  # the least scale whose inverse square is finite


class Balance(NamedTuple):
    """Powers of two that bring X to one scale, and the singular values that rounding could then explain."""

    rows: Floats
    columns: Floats
    largest: float  # the scale of the largest column
    noise: float  # a singular value below this is always zero
    doubt: float  # and one below this is zero if it lies below a cliff
    precision: float | None  # of the data, or None if they are exact

    def rank(self, values: Floats) -> int:
        """The rank that falling singular values, or the diagonal of a pivoted QR factor, stand for."""
        rank = int(np.count_nonzero(values > self.noise))
        if self.precision is None or not rank:
            return rank
        return above_cliff(values[:rank], self.precision, self.doubt / values[0])


@kernel()
def _balance(X: Floats, hidden: Floats) -> tuple[Floats, Floats, float, float, float]:
    """The scales, and once they are applied an estimate from below of the norm, and a typical entry."""
    n, p = X.shape
    rows, columns, largest = np.empty(n), np.zeros(p), 0.0
    for i in range(n):
        for j in range(p):
            size = abs(X[i, j])
            columns[j] = size if size > columns[j] else columns[j]
    for j in range(p):
        largest = max(largest, columns[j] + hidden[j])
        columns[j] = power_of_two_below(columns[j] + hidden[j])
        hidden[j] /= columns[j]

    row, sizes, probe, image = np.empty(p), np.empty(p), np.empty(p), np.zeros(p)
    squares = weights = 0.0
    for j in range(p):
        probe[j] = X[0, j] / columns[j]
    for i in range(n):
        for j in range(p):
            row[j] = X[i, j] / columns[j]
            sizes[j] = abs(row[j]) + hidden[j]
        exponent = largest_bits(sizes) >> 52
        rows[i] = math.ldexp(1.0, exponent - 1023) if exponent else 0.5
        weight = 1 / max(rows[i], _SQUARABLE) ** 2
        squares, weights = squares + weight * dot(row, row, p), weights + weight
        add_multiple(image, weight * dot(row, probe, p), row, p)  # one step of the power method
    reached = math.sqrt(dot(image, image, p) / (dot(probe, probe, p) + _SQUARABLE))
    norm = math.sqrt(max(reached, squares / min(n, p), 1.0))
    entry = math.sqrt((squares + weights * dot(hidden, hidden, p)) / (n * p))
    return rows, columns, power_of_two_below(largest), norm, entry


def balance(problem: Regression, precision: float | None) -> Balance:
    """The scales of a problem. A mean since removed counts towards them, as its rounding errors remain."""
    X, _, centring = problem
    n, p = X.shape
    independent = math.sqrt(n) + math.sqrt(p)  # the norm of a matrix of independent errors of size one
    stored = precision / 2 if precision and precision >= SINGLE_EPS else 0.0  # the error of a shorter type
    hidden = np.zeros(p) if centring is None else abs(centring.X_mean)
    rows, columns, largest, norm, entry = _balance(
        X, hidden if stored else hidden * (independent / max(n, p))
    )
    noise = max(EPS * max(n, p) * norm, stored * independent * entry)  # of factoring X, and of storing it
    doubt = noise if precision is None else max(noise, rounding_level(precision) * norm)
    return Balance(rows, columns, largest, noise, doubt, precision)
