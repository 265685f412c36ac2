"""The exact bias and variance of the fit to a drawn data set, for any spectrum.

Turning the n points by an orthogonal matrix changes neither the fit nor the law of the label noise. With the
features in falling order of variance, they are turned so that the first features form an upper triangle. Row
i is then no larger than the deviation of feature i, and Cholesky's factorisation of the Gram matrix stays
accurate even if the variances span a hundred decades. If p < n the other rows are zero, and are dropped.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from companion._checks import Floats
from companion._linalg.inverse_factor import factors_and_inverses

DEPENDENT = 1e-10  # as a pivot among entries of size one, this is a discrete law's zero, rounded
_WELL_CONDITIONED = 1e6  # a bound on a Gram matrix's condition number, up to which ten digits are left
_WEAK_PER_POINT = 2  # from here, what a symmetric product saves pays for one more n x n product


class Turned(NamedTuple):
    """Data sets after turning, with each feature divided by its deviation. The first axis counts them."""

    rows: Floats
    pivots: NDArray[np.intp]  # the columns that form the triangle, in all of them
    omitted: Floats  # the part of the noiseless labels that the features miss


class Pooled(NamedTuple):
    """Further features without signal, known only by X X' and X Sigma X' / `unit` for each data set."""

    gram: Floats
    weighted: Floats
    unit: float  # a variance, which keeps the squares of small ones from underflowing


def _times(rows: Floats, matrices: Floats) -> Floats:
    """Each row times its own matrix."""
    return (rows[:, None, :] @ matrices)[:, 0, :]


def _inner(first: Floats, second: Floats) -> Floats:
    """For each pair of matrices, the sum of the products of their entries."""
    return np.asarray(np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1)))


def _well_conditioned(grams: Floats, inverse_factors: Floats) -> NDArray[np.bool_]:
    largest = abs(grams).sum(axis=2).max(axis=1)  # no eigenvalue exceeds it
    return np.asarray(largest * _inner(inverse_factors, inverse_factors) < _WELL_CONDITIONED)


def _pooled_variance(inverse: Floats, weighted: Floats, unit: float) -> Floats:
    return _inner(unit * inverse @ weighted, inverse)


def _variance(inverse: Floats, X: Floats, deviations: Floats, strong: int) -> Floats:
    """The squared responses, to each label, of the weights times the deviations. Overwrites X.

    Many features after the `strong` ones, which hold the triangle, cost half as much through X Sigma X'.
    """
    variance = np.zeros(len(X))
    if len(deviations) - strong > _WEAK_PER_POINT * X.shape[1]:
        X, weak, unit = X[:, :, :strong], X[:, :, strong:], deviations[strong]
        weak *= deviations[strong:] / unit
        variance = _pooled_variance(inverse, weak @ weak.mT, unit**2)
    responses = inverse @ (X * deviations[: X.shape[2]])
    return variance + _inner(responses, responses)


def _determined_risks(inverse: Floats, omitted: Floats) -> Floats:
    """`risks` where no other weights fit as well, from the inverse of each triangle's transpose."""
    errors = _times(omitted, inverse)
    return np.array([np.vecdot(errors, errors), _inner(inverse, inverse)])


def risks(
    data: Turned, deviations: Floats, signals: Floats, ridge: float, pooled: Pooled | None = None
) -> Floats:
    """A row of biases on the observed features, and one of variances for unit label noise.

    Both are NaN if there is no minimum. `signals` are the best coefficients times the `deviations`. Data
    without pivots have not been turned, and give NaN also where they should have been.
    """
    rows, pivots, omitted = data
    count, rank, _ = rows.shape
    if not rank:  # a discrete law put every point at the origin
        return np.array([np.full(count, signals @ signals), np.zeros(count)])
    if len(pivots) == len(deviations) and not ridge and not pooled:
        return _determined_risks(np.array([lapack.dtrtri(each.T, lower=True)[0] for each in rows]), omitted)
    X = rows * deviations
    gram = X @ X.mT + pooled.gram if pooled else X @ X.mT
    np.einsum("tii->ti", gram)[:] += ridge
    _, half, usable = factors_and_inverses(gram)  # the inverse of the Gram matrix is half' half
    if not len(pivots):
        usable &= _well_conditioned(gram, half)
        half[~usable] = 0
    dual = _times(_times(rows @ signals + omitted, half.mT), half)
    errors = _times(dual, X) * deviations - signals

    bias, spill = np.zeros(count), ridge * dual
    if deviations[0] == deviations[-1] and not ridge and not pooled:  # X Sigma X' is a multiple of X X'
        half *= deviations[0]
        variance = _inner(half, half)
    else:
        inverse = half.mT @ half
        variance = _variance(inverse, X, deviations, pivots.max(initial=-1) + 1)
        if pooled:
            spill += _times(dual, pooled.gram)
            bias = np.vecdot(_times(pooled.unit * dual, pooled.weighted), dual)
            variance += _pooled_variance(inverse, pooled.weighted, pooled.unit)
    if len(pivots):  # subtracting the truth cancels on strong features, so the residuals give their errors
        errors[:, pivots] = 0
        residuals = omitted - spill - _times(errors, rows.mT)
        errors[:, pivots] = [
            lapack.dtrtrs(triangle, residual)[0]
            for triangle, residual in zip(rows[:, :, pivots], residuals, strict=True)
        ]
    return np.where(usable, [bias + np.vecdot(errors, errors), variance], math.nan)


def turn(features: Floats, omitted: Floats) -> Turned:
    """Turn one data set into echelon form. A column that depends on the earlier ones is no pivot."""
    n, width = features.shape
    candidates = np.arange(width)
    if width <= n:  # if every column is a pivot, the triangle is all that is needed
        turned = np.triu(lapack.dgeqrf(np.column_stack([features, omitted]))[0][:width])
        if abs(np.diag(turned)).min() >= DEPENDENT:
            return Turned(turned[None, :, :-1], candidates, turned[None, :, -1])
    while True:
        basis, triangle = np.linalg.qr(features[:, candidates[:n]])
        dependent = abs(np.diag(triangle)) < DEPENDENT
        if not dependent.any():
            break
        candidates = np.delete(candidates, dependent.argmax())
    rows, pivots = basis.T @ features, candidates[:n]
    last = pivots.max(initial=0)
    rows[:, :last][np.arange(last) < pivots[:, None]] = 0
    return Turned(rows[None], pivots, (omitted @ basis)[None])


def tall_risks(
    features: Floats, omitted: Floats, deviations: Floats, signals: Floats, ridge: float
) -> Floats:
    """`risks` with Cholesky's factor as the triangle, or NaN where that would lose too many digits."""
    grams = features.mT @ features
    lower, inverse, usable = factors_and_inverses(grams)
    usable &= _well_conditioned(grams, inverse) & (lower[:, 0, 0] >= DEPENDENT)
    turned = _times(_times(omitted, features), inverse.mT)
    if not ridge:
        return np.where(usable, _determined_risks(inverse, turned), math.nan)
    found = np.full((2, len(features)), math.nan)
    if usable.any():
        data = Turned(lower[usable].mT, np.arange(len(deviations)), turned[usable])
        found[:, usable] = risks(data, deviations, signals, ridge)
    return found
