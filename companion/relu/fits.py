"""The linear map from training labels to test predictions, for each of several trials and ridges.

The fastest method suits only well-conditioned trials. So each function here yields fits in turn, each marked
with the trials that it serves.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from companion._checks import EPS, Floats
from companion.relu.devices import Array, Device, Mask
from companion.relu.panels import Cholesky, attempt, product

TOLERANCE = 1e-4  # on the relative error of every result
# Limits on the inverse of a Gram matrix scaled to a unit diagonal. Times epsilon, that is the relative error.
_PRECISE_INVERSE = 1e7
_ACCURATE_INVERSE = 1e9
_USABLE_INVERSE = 1e13
_ACCURATE_CONDITION = 1e10  # the same for an eigendecomposition, whose error follows the largest eigenvalue
_KERNEL_ROUNDING = 16 * EPS  # of the largest eigenvalue: what rounding in a kernel's entries can leave
_SAFE_SQUARE = 1e100  # a row's squared length within this factor of one is far from overflow and underflow
_PROBES = 4
_SPREAD = 8  # times its estimate. Under very heavy tails, the rounding of predictions reaches five times


@dataclass(frozen=True)
class Fit:
    """A trial's labels y give the predictions `loadings @ (gains[:, r] * (basis.T @ y))` at ridge r.

    `basis` has orthonormal columns. None stands for the identity as `basis`, and for one column of ones as
    `gains`. Only the trials marked in `serves` have meaningful numbers. `condition` estimates by how much
    the use of a Gram matrix magnifies rounding errors in each trial's predictions.
    """

    device: Device
    basis: Array | None
    gains: Array | None
    loadings: Array
    rank: NDArray[np.int64]
    serves: Mask
    condition: Floats | None = field(default=None, kw_only=True)

    def variance(self) -> Array:
        """The mean variance of a prediction under unit label noise, for each trial and ridge."""
        squares = self._mean_squares()
        if self.gains is None:
            return self.device.xp.sum(squares, axis=2)
        return (squares @ self.gains**2)[:, 0, :]

    def error(self, labels: Array, truth: Array) -> Array:
        """The mean squared distance from `truth` of the predictions that `labels` give."""
        coordinates = self.in_basis(labels[:, None, :])
        if self.gains is not None:
            coordinates = self.gains.mT * coordinates
        errors = self._predict(coordinates) - truth[:, None, :]
        return self.device.xp.vecdot(errors, errors) / truth.shape[1]

    def resolves(self, errors: Array, size: Array) -> Mask:
        """The trials whose `errors`, by kind, trial and ridge, stand clear of the rounding of predictions.

        That rounding follows the true function's mean square, `size`, which may be far above the errors.
        """
        if self.condition is None:
            return self.serves
        share = _SPREAD * EPS * np.where(self.serves, self.condition, 0)
        rounding, errors = share**2 * self.device.to_host(size), self.device.to_host(errors)
        return self.serves & ~(rounding[:, None] > (TOLERANCE / 2) ** 2 * errors).any(axis=(0, 2))

    def in_basis(self, rows: Array) -> Array:
        """Rows with one entry for each training point, in the coordinates of the loadings."""
        return rows if self.basis is None else product(self.device, rows, self.basis)

    def _predict(self, coordinates: Array) -> Array:
        return coordinates @ self.loadings.mT

    def _mean_squares(self) -> Array:
        """Of each column of the loadings, as a row. Without gains, only their sum is needed."""
        xp, (trials, points, _) = self.device.xp, self.loadings.shape
        if self.gains is None:
            entries = xp.reshape(self.loadings, (trials, 1, 1, -1))
            return xp.vecdot(entries, entries) / points
        return xp.sum(self.loadings**2, axis=1, keepdims=True) / points


@lru_cache(maxsize=8)
def _probes(size: int) -> Floats:
    """Fixed normal vectors: the size of a matrix's solutions for them estimates the norm of its inverse."""
    return np.random.default_rng(0).standard_normal((_PROBES, size))


def inverse_norm(device: Device, gram: Array, solver: Cholesky) -> Floats:
    """An estimate of the inverse's Frobenius norm, once `gram` is scaled to a unit diagonal."""
    xp = device.xp
    lengths = xp.sqrt(xp.linalg.diagonal(gram))[:, None, :]
    solutions = solver.solve(xp.asarray(_probes(gram.shape[1])) * lengths) * lengths
    norms = device.to_host(xp.linalg.matrix_norm(solutions)) / math.sqrt(_PROBES)
    return np.where(solver.definite, norms, math.inf)


def _by_cholesky(device: Device, gram: Array, cross: Array, ridge: float, limit: float) -> Fit | None:
    solver = Cholesky(device, gram)
    condition = inverse_norm(device, gram, solver)
    serves = condition < limit
    if not serves.any():
        return None
    if ridge:
        solver = Cholesky(device, gram, ridge)
    rank = np.full(len(serves), gram.shape[1])
    return Fit(device, None, None, solver.solve(cross), rank, serves, condition=condition)


def _spectral(
    device: Device, basis: Array, loadings: Array, kept: Array, tops: Array | float, bottoms: Array
) -> Fit:
    """The fit whose gains are `tops / bottoms` along the `kept` directions, and zero along the others."""
    xp, rank = device.xp, device.to_host(kept).sum(axis=1)
    gains = tops / xp.where(kept[:, :, None], bottoms, xp.full_like(bottoms, math.inf))
    return Fit(device, basis, gains, loadings, rank, np.ones(len(rank), dtype=bool))


def _by_eigenvalues(
    device: Device, values: Array, vectors: Array, cross: Array, ridges: tuple[float, ...]
) -> Fit:
    kept, shifted = values > _KERNEL_ROUNDING * values[:, -1:], values[:, :, None] + device.xp.asarray(ridges)
    return _spectral(device, vectors, product(device, cross, vectors), kept, 1.0, shifted)


def fit_from_gram(device: Device, gram: Array, cross: Array, ridges: tuple[float, ...]) -> Fit | None:
    """The fit from `Z @ Z.T` and `Z_test @ Z.T`, for the trials that lost little accuracy in them."""
    if len(ridges) == 1:
        return _by_cholesky(device, gram, cross, ridges[0], _ACCURATE_INVERSE)
    values, vectors = device.xp.linalg.eigh(gram)
    serves = device.to_host(values[:, 0] * _ACCURATE_CONDITION > values[:, -1])
    if not serves.any():
        return None
    spectrum = device.to_host(values)
    condition = spectrum.mean(axis=1) / np.where(serves, spectrum[:, 0] + min(ridges), 1)  # as `inverse_norm`
    return replace(
        _by_eigenvalues(device, values, vectors, cross, ridges), serves=serves, condition=condition
    )


def fit_from_features(device: Device, train: Array, test: Array, ridge: float) -> Fit:
    """The fit to the features of one trial: through their Gram matrix if that keeps nine digits."""
    xp, (_, n, width) = device.xp, train.shape
    if width > n:
        with np.errstate(over="ignore", invalid="ignore"):
            gram = train @ train.mT
        squares = xp.linalg.diagonal(gram)
        least, most = float(xp.min(squares)), float(xp.max(squares))
        if 1 / _SAFE_SQUARE < most < min(_SAFE_SQUARE, least * _PRECISE_INVERSE) and (
            fit := _by_cholesky(device, gram, test @ train.mT, ridge, _PRECISE_INVERSE)
        ):
            return fit
    return next(fits_from_factor(device, train.mT, test, (ridge,), width))


def fits_from_kernel(device: Device, gram: Array, cross: Array, ridges: tuple[float, ...]) -> Iterator[Fit]:
    """The fit from kernel matrices that have no factor to turn to. Rounding-level eigenvalues count as 0."""
    waiting = np.ones(gram.shape[0], dtype=bool)
    if len(ridges) == 1 and (fit := _by_cholesky(device, gram, cross, ridges[0], _USABLE_INVERSE)):
        waiting = ~fit.serves
        yield fit
    if waiting.any():
        values, vectors = device.xp.linalg.eigh(gram)
        yield replace(_by_eigenvalues(device, values, vectors, cross, ridges), serves=waiting)


def _by_elimination(device: Device, factor: Array, cross: Array, cutoff: float) -> Fit | None:
    """The fit without a ridge, far faster than by an SVD, where the factor is clearly of full rank."""
    xp, basis, rotation, size = device.xp, None, None, min(factor.shape[1:])
    if factor.shape[2] > size:
        basis, triangle = xp.linalg.qr(factor.mT)
        factor = triangle.mT
    elif factor.shape[1] > size:
        rotation, factor = xp.linalg.qr(factor)
    inverse, invertible = attempt(device, xp.linalg.inv, factor.mT)
    condition = xp.max(xp.abs(inverse), axis=(1, 2)) * size * xp.linalg.matrix_norm(factor)  # at most
    serves = invertible & device.to_host(condition * size * cutoff < 1)
    if not serves.any():
        return None
    rotated = cross if rotation is None else product(device, cross, rotation)
    loadings = product(device, rotated, device.only(serves, inverse))
    return Fit(device, basis, None, loadings, np.full(len(serves), size), serves)


def fits_from_factor(
    device: Device, factor: Array, cross: Array, ridges: tuple[float, ...], width: int
) -> Iterator[Fit]:
    """The fit from `factor = Q.T @ Z.T` and `cross = Z_test @ Q`, for any orthonormal Q that spans Z's rows.

    `width` is the number of columns of Z, which sets the rounding level below which a singular value is 0.
    """
    xp, waiting = device.xp, np.ones(factor.shape[0], dtype=bool)
    cutoff = 4 * EPS * max(factor.shape[2], math.sqrt(width))
    if ridges == (0,) and (fit := _by_elimination(device, factor, cross, cutoff)):
        waiting = ~fit.serves
        yield fit
    if waiting.any():
        left, values, right = xp.linalg.svd(factor, full_matrices=False)
        kept, column = values > cutoff * values[:, :1], values[:, :, None]
        loadings = product(device, cross, left)
        fit = _spectral(device, right.mT, loadings, kept, column, column**2 + xp.asarray(ridges))
        yield replace(fit, serves=waiting)
