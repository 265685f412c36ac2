"""Sparse data and rounding residue, for two classes or several: both come down to smaller dense problems."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import EPS, Floats
from companion._linalg.arrays import frozen
from companion.solvers.data import binary_scale
from companion.solvers.errors import NotSeparableError, PrecisionError
from companion.solvers.factor import factor_rows
from companion.solvers.margin.optimality import TOLERANCE
from companion.solvers.margin.scaling import Scaled, scale
from companion.solvers.residue import (
    MAGNIFIED_LEVEL,
    above_cliff,
    residue_columns,
    rounding_level,
    shown_precision,
)
from companion.solvers.sparse import to_dense, used_columns

EXACT = 0.0  # the precision of data that hold no residue
_SUSPECT = 2**16  # rounding errors of the largest entry: the margin of 1,000 columns of the worst residue
_FIRST_ROWS = 2  # a column: twice the most support vectors that tall data need
_FEW_ENTRIES = 2**20  # sparse rows that come to no more are made dense all at once


class Form(NamedTuple):
    """What differs between the problems with two classes and with several."""

    solve: Callable[[Scaled, Any, bool], Any]  # dense points, labels, fit_intercept -> a fit
    slack: Callable[[Any, Any, Floats, Any], Floats]  # X, labels, coef, intercept -> each margin less one
    signed: Callable[[Floats, Any], Floats]  # duals, labels -> the points' weights in coef


def solve_any(form: Form, X: Any, y: Any, fit_intercept: bool, precision: float) -> Any:
    """The fit to checked data, dense or sparse, less whatever rounding to `precision` could have made."""
    if type(X) is not np.ndarray:
        return _solve_sparse(form, X, y, fit_intercept, precision)
    scaled = scale(X, fit_intercept)
    try:
        fit = form.solve(scaled, y, fit_intercept)
    except PrecisionError:
        if precision == EXACT or (fit := _without_residue(form, X, y, fit_intercept, precision)) is None:
            raise
        return fit
    # Residue gets a weight that matters only where nothing else separates, and then the margin is as small.
    if precision == EXACT or fit.margin > max(_SUSPECT * precision, MAGNIFIED_LEVEL) * scaled.size:
        return fit
    return _without_residue(form, X, y, fit_intercept, precision) or fit


def _without_residue(form: Form, X: Floats, y: Any, fit_intercept: bool, precision: float) -> Any:
    """The fit to the real features, or None if there is no residue."""
    precision = shown_precision(X, precision)
    residue = residue_columns(X, precision, centred=fit_intercept)
    points = X if residue is None else np.where(residue, 0.0, X)
    basis = _real_directions(points, fit_intercept, precision) if precision > EPS else None
    if residue is None and basis is None:
        return None
    try:
        fit = form.solve(
            scale(frozen(points if basis is None else points @ basis), fit_intercept), y, fit_intercept
        )
    except NotSeparableError as error:
        message = f"{error}. Rounding residue in X was ignored: pass exact=True if it is data"
        raise NotSeparableError(message, error.witness) from None
    return fit if basis is None else replace(fit, coef=fit.coef @ basis.T)


def _real_directions(X: Floats, centred: bool, precision: float) -> Floats | None:
    """An orthonormal basis of the weights, less any dependence that holds to `precision`, if one does."""
    scales = binary_scale(abs(X).max(axis=0))
    _, values, directions = np.linalg.svd((X - centred * X.mean(axis=0)) / scales, full_matrices=False)
    values = values[values > rounding_level(EPS) * values[0]]  # the solver itself sees exact dependences
    rank = above_cliff(values, precision)
    return np.linalg.qr((directions[:rank] * scales).T).Q if rank < len(values) else None


def _solve_sparse(form: Form, X: Any, y: Any, fit_intercept: bool, precision: float) -> Any:
    """Solve on some of the rows, which are all of them unless X is tall, and add any left violated."""
    n, columns = X.shape[0], max(1, int(used_columns(X).sum()))
    batch = max(_FIRST_ROWS * columns, _FEW_ENTRIES // columns)
    rows = _with_every_class(np.arange(0, n, math.ceil(n / batch)), y)
    while True:
        fit = _solve_rows(form, X, y, rows, fit_intercept, precision)
        worst = form.slack(X, y, fit.coef, fit.intercept).reshape(n, -1).min(axis=1)
        worst[rows] = 0.0
        if not (violated := np.count_nonzero(worst < -TOLERANCE)):
            return fit
        rows = np.union1d(rows, np.argsort(worst)[: min(violated, batch)])


def _with_every_class(rows: NDArray[np.intp], y: Any) -> NDArray[np.intp]:
    return np.union1d(rows, np.unique(y, return_index=True)[1])


def _solve_rows(
    form: Form, X: Any, y: Any, rows: NDArray[np.intp], fit_intercept: bool, precision: float
) -> Any:
    """The fit to some rows of a sparse X: by the factor of their Gram matrix, if X bears its answer out."""
    part, labels = X if len(rows) == len(y) else X[rows], y[rows]
    if len(rows) < np.count_nonzero(used_columns(part)):
        try:
            short = frozen(factor_rows(part, exact=precision == EXACT).rows)
            fit = form.solve(scale(short, fit_intercept), frozen(labels), fit_intercept)
        except NotSeparableError as error:  # only the data themselves can confirm it
            suspects = rows[error.witness.reshape(len(rows), -1).any(axis=1)]
            _solve_as_dense(form, X, y, _with_every_class(suspects, y), fit_intercept, precision)
        except PrecisionError:
            pass  # the data themselves may still be clear
        else:
            with np.errstate(all="ignore"):  # overflow and NaN fail the check
                coef = form.signed(fit.dual, labels) @ part
                slack = form.slack(part, labels, coef, fit.intercept)
            if (np.where(fit.dual > 0, abs(slack), -slack) <= TOLERANCE).all():
                return _on_all_rows(form, fit, coef, y, rows)
    return _solve_as_dense(form, X, y, rows, fit_intercept, precision)


def _solve_as_dense(
    form: Form, X: Any, y: Any, rows: NDArray[np.intp], fit_intercept: bool, precision: float
) -> Any:
    """The fit to some rows of a sparse X, from a dense copy of the columns that they use."""
    used = used_columns(part := X[rows])
    used[0] = True  # so that there is a column
    try:
        fit = solve_any(form, frozen(to_dense(part[:, used])), frozen(y[rows]), fit_intercept, precision)
    except NotSeparableError as error:
        raise NotSeparableError(str(error), _spread(error.witness, rows, len(y))) from None
    return _on_all_rows(form, fit, np.ascontiguousarray(_spread(fit.coef.T, used, len(used)).T), y, rows)


def _spread(values: Floats, where: NDArray[Any], length: int) -> Floats:
    spread = np.zeros((length, *values.shape[1:]))
    spread[where] = values
    return spread


def _on_all_rows(form: Form, fit: Any, coef: Floats, y: Any, rows: NDArray[np.intp]) -> Any:
    dual = _spread(fit.dual, rows, len(y))
    signed = {"dual_coef": form.signed(dual, y)} if hasattr(fit, "dual_coef") else {}
    return replace(fit, coef=coef, dual=dual, support=rows[fit.support], **signed)
