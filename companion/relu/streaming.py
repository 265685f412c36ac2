"""Sums over neurons, a tile at a time, so that memory does not grow with the width."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import call

from companion.relu.activations import Activation
from companion.relu.cross import Job, cross_sums
from companion.relu.devices import Array, Device
from companion.relu.fits import Fit, fit_from_gram, fits_from_factor
from companion.relu.panels import add_lower_gram, mirror, product, times_vector
from companion.relu.sample import TEST, TRAIN

_TEST_POINTS_TO_INVERT = 4  # for each training point: from here, one product with the inverse beats solving


class Stream(ABC):
    """What a fit needs from the neurons seen so far, without the factor `1/sqrt(width)` of the features.

    `points` holds the training inputs, the test inputs, and any others at which only the teacher is wanted.
    Every array has one member for each trial along its first axis. There will be `widest` neurons in the end.
    """

    def __init__(self, device: Device, activation: Activation, points: Sequence[Array], widest: int) -> None:
        self.device, self.activation, self.points = device, activation, points
        self.teacher = [device.zeros(*each.shape[:2]) for each in points]
        (self.trials, self.n, _), self.m = points[TRAIN].shape, points[TEST].shape[1]
        self.width, self.widest = 0, widest
        self.tile = device.tile

    def absorb(self, weights: Array, coefficients: Array) -> None:
        """Take in more neurons: their weights, one in each column, and the teacher's coefficients on them."""
        device, features = self.device, partial(self._features, weights, coefficients)
        parts = device.share(partial(features, TRAIN), device.panels(self.n))
        jobs = self._jobs(
            weights, coefficients, device.xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]
        )
        for which, others in enumerate(self.points[TEST + 1 :], start=TEST + 1):
            panels = device.row_panels(others.shape[1], weights.shape[2])
            jobs += [partial(features, which, rows) for rows in panels]
        device.share(call, jobs)
        self.width += weights.shape[2]

    def teacher_values(self) -> list[Array]:
        """The teacher's sum at each set of points."""
        return self.teacher

    def _features(self, weights: Array, coefficients: Array, which: int, rows: slice) -> Array:
        """A tile's features at some points, whose teacher's sums it adds to."""
        values = self.activation.apply(self.device, self.points[which][:, rows, :] @ weights)
        self.teacher[which][:, rows] += times_vector(values, coefficients)
        return values

    @abstractmethod
    def _jobs(self, weights: Array, coefficients: Array, train: Array) -> list[Job]:
        """The rest of a tile's work at the training and test points, given the features of the former."""

    @abstractmethod
    def fits(self, ridges: tuple[float, ...]) -> Iterator[Fit]:
        """Fits on the neurons so far, for the trials that this kind of stream can give accurately."""


class GramStream(Stream):
    """Accumulates `Z @ Z.T` and `Z_test @ Z.T`: the least arithmetic, but it squares the condition number."""

    def __init__(self, device: Device, activation: Activation, points: Sequence[Array], widest: int) -> None:
        super().__init__(device, activation, points, widest)
        self._gram = device.zeros(self.trials, self.n, self.n)
        self._sums = cross_sums(device, activation, points[TEST], self.n, self.widest)
        self._cross, self.teacher[TEST] = self._sums.cross, self._sums.teacher

    def _jobs(self, weights: Array, coefficients: Array, train: Array) -> list[Job]:
        gram = [partial(add_lower_gram, self._gram, train, rows) for rows in self.device.panels(self.n)[::-1]]
        return [*gram, *self._sums.jobs(weights, coefficients, train)]

    def _fit(self, cross: Array, ridges: tuple[float, ...]) -> Fit | None:
        return fit_from_gram(self.device, mirror(self.device, self._gram), cross, ridges)

    def fits(self, ridges: tuple[float, ...]) -> Iterator[Fit]:
        if self.m < _TEST_POINTS_TO_INVERT * self.n or len(ridges) > 1:
            if fit := self._fit(self._cross, ridges):
                yield fit
        elif fit := self._fit(self.device.identity(self.trials, self.n), ridges):
            yield replace(fit, loadings=product(self.device, self._cross, fit.loadings))


class OrthogonalStream(Stream):
    """Updates `Z.T = Q @ R` and `Z_test @ Q` without keeping Q. Q is the identity up to width n."""

    def __init__(self, device: Device, activation: Activation, points: Sequence[Array], widest: int) -> None:
        super().__init__(device, activation, points, widest)
        self.tile = max(device.tile, 4 * self.n)  # each update also pays for the n rows of R
        self._factor = device.zeros(self.trials, 0, self.n)
        self._panels = device.row_panels(self.m, self.n)
        self._cross = [device.zeros(self.trials, rows.stop - rows.start, 0) for rows in self._panels]

    def _jobs(self, weights: Array, coefficients: Array, train: Array) -> list[Job]:
        xp = self.device.xp
        rotation, self._factor = None, xp.concat([self._factor, train.mT], axis=1)
        if self._factor.shape[1] > self.n:
            rotation, self._factor = xp.linalg.qr(self._factor)

        def add_test(panel: int) -> None:
            features = self._features(weights, coefficients, TEST, self._panels[panel])
            joined = xp.concat([self._cross[panel], features], axis=2)
            self._cross[panel] = joined if rotation is None else joined @ rotation

        return [partial(add_test, panel) for panel in range(len(self._panels))]

    def fits(self, ridges: tuple[float, ...]) -> Iterator[Fit]:
        cross = self.device.xp.concat(self._cross, axis=1)
        return fits_from_factor(self.device, self._factor, cross, ridges, self.width)
