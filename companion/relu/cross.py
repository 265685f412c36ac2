"""Running sums over neurons of each point's features, times the training features and times the teacher."""

from collections.abc import Callable
from functools import partial

import numpy as np

from companion.relu.activations import RELU, Activation
from companion.relu.devices import Array, Device
from companion.relu.panels import times_vector
from companion.relu.sparse import FoldedPoints

Job = Callable[[], object]

# On fewer points or neurons, arranging a tile for the sparse sum costs more than the sum saves.
_FEWEST_POINTS = _FEWEST_NEURONS = 256
# Its dense part grows with the dimension, and BLAS does dense products faster.
_MOST_DIMENSIONS, _COLUMNS_PER_DIMENSION = 48, 2


class DenseSums:
    """`cross` is `Z @ Y.T` and `teacher` is `Z @ coefficients`, for the features Z of `points`.

    The terms of a tile are formed in the precision of the points, and the sums are kept in float64.
    """

    def __init__(self, device: Device, activation: Activation, points: Array, columns: int) -> None:
        self._device, self._activation, self._points = device, activation, points
        self.cross, self.teacher = device.zeros(*points.shape[:2], columns), device.zeros(*points.shape[:2])

    def jobs(self, weights: Array, coefficients: Array, Y: Array) -> list[Job]:
        """The work of taking in a tile of neurons, each of which has a column of `weights` and of Y."""

        def add(rows: slice) -> None:
            features = self._activation.apply(self._device, self._points[:, rows, :] @ weights)
            self.teacher[:, rows] += times_vector(features, coefficients)
            self.cross[:, rows, :] += features @ Y.mT

        return [
            partial(add, rows) for rows in self._device.row_panels(self._points.shape[1], weights.shape[2])
        ]


class SparseSums:
    """The same sums for the ReLU on the CPU, by the method of `sparse`."""

    def __init__(self, device: Device, points: Array, columns: int) -> None:
        self._trials = [FoldedPoints(each) for each in points]
        self._panels = device.panels(points.shape[1], 2 * device.panel)
        self._both = device.zeros(*points.shape[:2], columns + 1)
        self.cross, self.teacher = self._both[:, :, :-1], self._both[:, :, -1]

    def jobs(self, weights: Array, coefficients: Array, Y: Array) -> list[Job]:
        matrices = np.concatenate([Y, coefficients[:, None, :]], axis=1).mT
        adders = map(FoldedPoints.multiplier, self._trials, weights, matrices)
        return [
            partial(add, rows, total)
            for add, total in zip(adders, self._both, strict=True)
            for rows in self._panels
        ]


def cross_sums(
    device: Device, activation: Activation, points: Array, columns: int, neurons: int
) -> DenseSums | SparseSums:
    """Empty sums, of the kind that is faster for that many neurons in all."""
    _, size, d = points.shape
    if (
        activation is RELU
        and device.xp is np
        and size >= _FEWEST_POINTS
        and neurons >= _FEWEST_NEURONS
        and d <= min(_MOST_DIMENSIONS, columns / _COLUMNS_PER_DIMENSION)
    ):
        return SparseSums(device, points, columns)
    return DenseSums(device, activation, points, columns)
