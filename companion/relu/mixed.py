"""The test features in single precision, with a check on the error that this adds to each result.

Most of a wide network's cost is `Z_test @ Z.T`. Rounding errors in it would be magnified by the condition
number of `Z @ Z.T`. So Z is first whitened in double precision, by the Cholesky factor L of the kernel that
`Z @ Z.T` tends to, and the stream accumulates `Z_test @ (L^-1 Z).T`. That leaves the square root of it.

Every result is the mean square |v|^2 of something linear in the test features, so an error e in v changes it
by a fraction of at most 2r + r^2, where r = |e| / |v|. A few test points, the controls, are followed in both
precisions, and their differences measure |e|.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from companion.relu.activations import Activation
from companion.relu.cross import Job, cross_sums
from companion.relu.devices import Array, Device, Mask
from companion.relu.fits import TOLERANCE, Fit, inverse_norm
from companion.relu.panels import Cholesky, gram, product
from companion.relu.sample import TEST, TRAIN, Setting
from companion.relu.streaming import GramStream

_CONTROLS = 32
_MARGIN = 2.0  # on |e|: the root mean square of 32 normal errors is below half its size 5 times in a million
_LARGEST_RATIO = (math.sqrt(1 + TOLERANCE) - 1) / _MARGIN

# Whitening, the controls and the check cost more than single precision saves on anything smaller.
_FEWEST_TEST_POINTS, _TEST_POINTS_PER_POINT, _FEWEST_NEURONS, _FEWEST_COLUMNS = 512, 4, 256, 48
NEURONS_PER_POINT = 1.5  # narrower networks usually fail the check
_PROMISING_INVERSE = 1e7  # with a kernel's inverse above this, the check usually fails and the pass is wasted


def pays(setting: Setting, activation: Activation) -> bool:
    """Whether single precision applies, and would be faster."""
    widest = max((width for width in setting.widths if width < math.inf), default=0)
    return (
        activation.homogeneous
        and activation.kernel is not None
        and setting.test_points >= max(_FEWEST_TEST_POINTS, _TEST_POINTS_PER_POINT * setting.n)
        and widest >= max(_FEWEST_NEURONS, NEURONS_PER_POINT * setting.n)
        and setting.n + setting.model.d >= _FEWEST_COLUMNS
    )


def within_tolerance(device: Device, results: Array, errors: Array) -> Mask:
    """The trials in which every result |v|^2 is accurate, given its |e|^2. A NaN result is not asked for."""
    xp = device.xp
    return device.to_host(xp.all((errors <= _LARGEST_RATIO**2 * results) | xp.isnan(results), axis=(0, 2)))


@dataclass(frozen=True)
class RoundedFit(Fit):
    """A fit whose loadings are `whitened_cross @ loadings`, a product that is never formed.

    `errors` is a fit whose loadings are the errors that single precision made at the controls. It and
    `teacher_errors` are scaled to stand for all the test points.
    """

    whitened_cross: Array
    errors: Fit
    teacher_errors: Array

    def _predict(self, coordinates: Array) -> Array:
        return super()._predict(coordinates) @ self.whitened_cross.mT

    def _mean_squares(self) -> Array:
        # This squares the factor by which the loadings magnify errors. Where the check passes, that factor
        # is harmless to single precision, and so its square is to double.
        moments = gram(self.device, self.whitened_cross.mT) / self.whitened_cross.shape[1]
        terms = self.loadings * product(self.device, moments, self.loadings)
        return self.device.xp.sum(terms, axis=1, keepdims=True)


def _root_or_one(device: Device, squares: Array) -> Array:
    xp = device.xp
    return xp.sqrt(xp.where(squares > 0, squares, xp.ones_like(squares)))


class MixedStream(GramStream):
    """A `GramStream` on the controls, which also follows every test point in single precision.

    It divides them by their typical length, so that no choice of units can leave that precision's range.
    """

    def __init__(self, device: Device, activation: Activation, points: Sequence[Array], widest: int) -> None:
        assert activation.kernel is not None
        xp = device.xp
        squares = xp.vecdot(points[TEST], points[TEST])[:, :, None]
        self._unit = _root_or_one(device, xp.mean(squares, axis=1, keepdims=True))
        # A point's errors are proportional to its length, so this converts them to those of a typical point.
        self._to_typical = self._unit / _root_or_one(device, squares[:, :_CONTROLS, :])
        super().__init__(
            device, activation, [points[TRAIN], points[TEST][:, :_CONTROLS, :], *points[2:]], widest
        )
        limit = activation.kernel.matrix(device, points[TRAIN])
        factor = Cholesky(device, limit)
        self.promising = inverse_norm(device, limit, factor) < _PROMISING_INVERSE
        self._colour = factor.lower.mT
        self._whiten = device.only(self.promising, factor.whiten(device.identity(self.trials, self.n)).mT)
        rounded = xp.astype(points[TEST] / self._unit, xp.float32)
        self._single = cross_sums(device, activation, rounded, self.n, self.widest)

    def _jobs(self, weights: Array, coefficients: Array, train: Array) -> list[Job]:
        device, xp = self.device, self.device.xp
        whitened = xp.empty(train.shape, dtype=xp.float32)

        def whiten(rows: slice) -> None:
            exact = self._whiten[:, rows, : rows.stop] @ train[:, : rows.stop, :]
            whitened[:, rows, :] = xp.astype(exact, xp.float32)

        device.share(whiten, reversed(device.panels(self.n, device.panel // 4)))
        rounded = xp.astype(weights, xp.float32), xp.astype(coefficients, xp.float32)
        return super()._jobs(weights, coefficients, train) + self._single.jobs(*rounded, whitened)

    def teacher_values(self) -> list[Array]:
        return [self.teacher[TRAIN], self._single.teacher * self._unit[:, :, 0], *self.teacher[2:]]

    def fits(self, ridges: tuple[float, ...]) -> Iterator[Fit]:
        fit = self._fit(self.device.xp.concat([self._colour * self._unit, self._cross], axis=1), ridges)
        if fit is None:
            return
        loadings, exact = fit.loadings[:, : self.n, :], fit.loadings[:, self.n :, :]
        loading_errors = self._single.cross[:, :_CONTROLS, :] @ loadings - exact
        teacher_errors = self.teacher_values()[TEST][:, :_CONTROLS] - self.teacher[TEST]
        yield RoundedFit(
            **vars(replace(fit, loadings=loadings, serves=fit.serves & self.promising)),
            whitened_cross=self._single.cross,
            errors=replace(fit, loadings=loading_errors * self._to_typical),
            teacher_errors=teacher_errors * self._to_typical[:, :, 0],
        )
