"""The user's data, checked, in the one form that the rest of the folder reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from companion._checks import EPS, Floats, check_unambiguous, choice, finite_array, flag, precision_of
from companion._linalg.arrays import frozen
from companion.solvers.data import read_numbers, read_points
from companion.solvers.factor import Kernel, factor_kernel, kernel_matrix, rescale_points, row_gram

_FEWEST_ROWS = 3  # a ridge is tuned on two rows while a third is left out
# Whole numbers are classes if they take few values, and measurements if most values are rare.
_FEW_CLASSES, _RARE = 20, 4
_PANEL = 512  # columns centred at a time, which stay in cache and spare a copy of X


@dataclass(frozen=True, eq=False)
class Sample:
    """Points and their labels. Exactly one of `classes` and `targets` is given."""

    points: Any  # dense or sparse, in the user's precision. For a kernel, rows with its inner products
    kernel: Floats | None
    classes: NDArray[np.int64] | None  # numbered from zero
    targets: Floats | None  # a column for each
    fit_intercept: bool

    @property
    def size(self) -> int:
        return int(self.points.shape[0])

    @property
    def labels(self) -> NDArray[Any]:
        labels = self.targets if self.classes is None else self.classes
        assert labels is not None
        return labels

    @cached_property
    def outputs(self) -> int:
        """The scores of a point: one for each class, or for each target."""
        return self.labels.shape[1] if self.classes is None else int(self.classes.max()) + 1

    def gram(self) -> Floats | None:
        """The points' inner products, or None if those are beyond the range of float64."""
        if self.kernel is not None:
            return frozen(self.kernel)
        points, exponent = rescale_points(read_points(self.points, sparse=True))
        if exponent:
            return None
        if issparse(points) or not self.fit_intercept:
            return frozen(row_gram(points))
        # Centring changes no fit, and far less is then lost to rounding.
        gram, width = np.zeros((self.size, self.size)), max(_PANEL, self.size)
        for start in range(0, points.shape[1], width):
            panel = points[:, start : start + width]
            gram += row_gram(frozen(panel - panel.mean(axis=0)))
        return frozen(gram)


def read_sample(X: Any, y: Any, labels: str, kernel: Kernel, fit_intercept: bool) -> Sample:
    """Check everything that `learning_curve` and `diagnose` take alike."""
    check_unambiguous(X=X, y=y)
    matrix = None
    if callable(kernel) or choice("kernel", kernel, ("linear", "precomputed")) == "precomputed":
        matrix, precision = kernel_matrix(X, kernel)
        points = frozen(factor_kernel(matrix, precision).rows)
    else:
        points = read_points(X, sparse=True)
        rescale_points(points)  # refuses NaN and infinity
        if precision_of(X) > EPS and (points.astype(np.float32) != points).sum() == 0:
            points = points.astype(np.float32)  # from which the solvers know what rounding can explain

    values = y.toarray() if issparse(y) else np.asarray(y)
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have 1 or 2 dimensions, but its shape is {values.shape}")
    if len(values) != points.shape[0]:
        raise ValueError(f"X has {points.shape[0]} rows, but y has length {len(values)}")
    if len(values) < _FEWEST_ROWS:
        raise ValueError(f"X has {len(values)} row(s), and resampling needs at least {_FEWEST_ROWS}")
    values, fit_intercept = values.reshape(len(values), -1), flag("fit_intercept", fit_intercept)
    if choice("labels", labels, ("auto", "classes", "real")) == "auto":
        labels = "classes" if str(getattr(y, "dtype", "")) == "category" else _kind_of(values)
    if labels == "real":
        return Sample(points, matrix, None, finite_array("y", read_numbers("y", values)), fit_intercept)
    return Sample(points, matrix, _number_classes(values), None, fit_intercept)


def _kind_of(values: NDArray[Any]) -> str:
    if values.shape[1] > 1:
        return "real"
    try:
        distinct = np.unique(read_numbers("y", values))
    except (TypeError, ValueError):
        return "classes"
    if len(distinct) <= 2:
        return "classes"
    if (distinct != distinct.round()).any():
        return "real"
    if len(distinct) <= _FEW_CLASSES and len(distinct) <= len(values) / 2:
        return "classes"
    if len(distinct) > _FEW_CLASSES and len(distinct) > len(values) / _RARE:
        return "real"
    raise ValueError(
        f"y holds {len(distinct)} different whole numbers in {len(values)} rows, which could be classes or "
        "measurements: pass labels='classes' or labels='real'"
    )


def _number_classes(values: NDArray[Any]) -> NDArray[np.int64]:
    import pandas as pd  # here, so that worker processes start without it

    if values.shape[1] > 1:
        raise ValueError(f"classes must be one column, but y has {values.shape[1]}: pass labels='real'")
    classes, names = pd.factorize(values[:, 0], sort=True)
    if classes.min() < 0:
        raise ValueError(f"y has a missing label, in row {classes.argmin()}")
    if len(names) < 2:
        raise ValueError(f"y holds only one class ({names[0]}), and a classifier needs at least two")
    if len(names) == len(values):
        raise ValueError(f"all {len(names)} labels in y differ, so no class can be learnt from other rows")
    return classes.astype(np.int64)
