"""Bringing the data to a moderate size by powers of two, which loses nothing, and taking the answer back."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats, check_unambiguous, finite_array, flag, precision_of
from companion._jit import kernel
from companion._linalg.arrays import frozen
from companion.solvers.data import read_data, read_weights, rescale
from companion.solvers.errors import PrecisionError
from companion.solvers.factor import rescale_points
from companion.solvers.least_squares.centring import Centring
from companion.solvers.sparse import to_dense

TOO_UNEVEN = "the rows or columns of X differ too much in scale for float64"
_LARGEST_RIDGE_EXPONENT = 900  # leaves room below 2**1024 for the sums that the ridge enters
_LEAST_WEIGHT_EXPONENT = -1040  # below 2**-1040 a weight keeps fewer than ten digits
_DENSE_UP_TO = 2**14  # entries. So small a sparse matrix is quicker to solve as an array


class Scaled(NamedTuple):
    """The user's problem, with X divided by ``2**exponent`` and each target by ``2**target_exponents``."""

    X: Any
    targets: Floats  # a row for each
    roots: Floats | None  # of the sample weights, divided by the largest
    centred: bool
    precision: float | None  # of X as it came, or None if it is exact
    given: Any  # X before it was divided
    exponent: int
    target_exponents: NDArray[np.int64]
    heaviest: float  # the largest sample weight
    one_target: bool

    def ridge(self, ridge: float) -> float:
        """The ridge that has the same effect on the scaled data."""
        ridge /= self.heaviest
        if math.isinf(ridge) or (
            ridge and math.frexp(ridge)[1] - 2 * self.exponent > _LARGEST_RIDGE_EXPONENT
        ):
            raise PrecisionError("ridge is too large, beside the entries of X, for float64")
        return math.ldexp(ridge, -2 * self.exponent)

    def restore(
        self, coef: Floats, centring: Centring | None, columns: NDArray[np.bool_] | None
    ) -> tuple[Floats, Floats]:
        """The weights of every column and the intercepts in the user's units. Overwrites `coef`.

        Its rows go through the targets in turn, once for each ridge.
        """
        intercept = np.zeros(len(coef))
        if centring is not None:
            at_mean = (coef @ centring.X_mean).reshape(-1, len(self.targets))
            intercept = (centring.target_means - at_mean).ravel()
        if not _scale_back(coef, intercept, self.target_exponents, self.exponent):
            raise PrecisionError("the coefficients are beyond the range of float64: rescale X or y")
        if columns is None:
            return coef, intercept
        every = np.zeros((len(coef), len(columns)))
        every[:, columns] = coef
        return every, intercept


def read_problem(X: Any, y: Any, fit_intercept: Any, sample_weight: Any, exact: Any) -> Scaled:
    """Check and scale the arguments of `min_norm`. Points of no weight are left out."""
    centred = fit_intercept is not False and flag("fit_intercept", fit_intercept)
    precision = None if exact is not False and flag("exact", exact) else precision_of(X)
    given, labels = read_data(X, y, several_targets=True, sparse=True)
    roots, heaviest = None, 1.0
    if sample_weight is not None:
        check_unambiguous(X=X, y=y, sample_weight=sample_weight)
        weights = read_weights(sample_weight, len(labels))
        if not weights.all():
            given, labels, weights = given[weights > 0], labels[weights > 0], weights[weights > 0]
            given = frozen(given) if type(given) is np.ndarray else given
        heaviest = float(weights.max())
        roots = None if (weights == heaviest).all() else np.sqrt(weights) / math.sqrt(heaviest)
    if type(given) is not np.ndarray and (len(labels) == 1 or len(labels) * given.shape[1] <= _DENSE_UP_TO):
        given = frozen(to_dense(given))
    X, exponent = rescale("X", given) if type(given) is np.ndarray else rescale_points(given)
    if exponent > 0 and any(((X != 0).sum(axis) < np.sign((given != 0).sum(axis))).any() for axis in (0, 1)):
        raise PrecisionError(TOO_UNEVEN)  # a whole row or column underflowed
    targets = np.array(labels.T, order="C", ndmin=2)
    exponents = np.empty(len(targets), np.int64)
    if not _scale_down(targets, exponents):
        finite_array("y", labels)
    return Scaled(
        X, targets, roots, centred, precision, given, exponent, exponents, heaviest, labels.ndim == 1
    )


@kernel()
def _scale_down(targets: Floats, exponents: NDArray[np.int64]) -> bool:
    """Divide each row by a power of two just above its largest entry. False if an entry is not finite."""
    for i in range(len(targets)):
        row, largest = targets[i], 0.0
        for value in row:
            largest = max(largest, abs(value) if math.isfinite(value) else math.inf)
        if largest == math.inf:
            return False
        exponents[i] = math.frexp(largest)[1]
        _times_power_of_two(row, -exponents[i])
    return True


@kernel()
def _scale_back(coef: Floats, intercept: Floats, exponents: NDArray[np.int64], x_exponent: int) -> bool:
    """Undo the scaling of the targets and of X. False if the answer is out of range."""
    finite = True
    for i in range(len(coef)):
        exponent = exponents[i % len(exponents)]
        finite &= exponent - x_exponent > _LEAST_WEIGHT_EXPONENT
        finite &= _times_power_of_two(coef[i], exponent - x_exponent)
        finite &= _times_power_of_two(intercept[i : i + 1], exponent)
    return finite


@kernel()
def _times_power_of_two(vector: Floats, exponent: int) -> bool:
    """Scale in place, in three parts since the power itself may overflow. False unless all stay finite."""
    part, rest, infinite = math.ldexp(1.0, exponent // 3), math.ldexp(1.0, exponent - 2 * (exponent // 3)), 0
    for j in range(len(vector)):
        vector[j] = vector[j] * part * part * rest
        infinite += not abs(vector[j]) < math.inf
    return not infinite
