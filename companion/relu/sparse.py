"""The product of ReLU features and a matrix, from a sum over a small share of the neurons.

Fix an axis c, and guess that a neuron w is on at a point x when w.c and x.c have the same sign. Then

    max(w.x, 0) = (w.x if the guess is "on", else 0) + (|w.x| if the guess is wrong, else 0).

The first term is linear in x on each side of the plane x.c = 0, so it is summed over the neurons once for
each side and not for each point. The second is zero but for a share of normal neurons that is t/pi on
average, where t is the acute angle between x and the axis: so at most a half. The identity holds for any
axis. The points' leading principal axis leaves a fifth of the terms under the default spectrum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg import lanes
from companion._linalg.lanes import load, lowest_bit, plus_multiple, positive_bits, store, zeros_for

Reals = NDArray[np.floating[Any]]  # all of one precision

_NEURONS_AT_A_TIME = 128  # a strip of their rows is 32 kB, which the fastest cache holds
_POINTS_AT_A_TIME = 64
_ONE = np.uint64(1)


class FoldedPoints:
    """The points of one trial, each reflected through the origin if need be so that x.c <= 0."""

    def __init__(self, points: Reals) -> None:
        self._axis = np.linalg.eigh(points.T @ points)[1][:, -1]
        reflected = points @ self._axis > 0
        self._points = np.where(reflected[:, None], -points, points)
        self._sides = reflected.astype(np.intp)

    def multiplier(self, weights: Reals, matrix: Reals) -> Callable[[slice, Floats], None]:
        """A function that adds some rows of ``max(points @ weights, 0) @ matrix`` to those of a total."""
        (d, neurons), columns, dtype = weights.shape, matrix.shape[1], self._points.dtype
        width = lanes.lane_count(dtype)
        padded = -(-neurons // _NEURONS_AT_A_TIME) * _NEURONS_AT_A_TIME

        # With the neurons folded so that w.c >= 0, a guess is wrong just where the folded w.x is positive.
        ahead = self._axis @ weights > 0
        folded = lanes.aligned_zeros((d, padded), dtype)
        folded[:, :neurons] = np.where(ahead, weights, -weights)
        # In float64, since every point shares this sum, and so its errors would not average out.
        linear = np.concatenate([weights * ~ahead, -weights * ahead], dtype=float) @ matrix

        strips = lanes.aligned_zeros((-(-columns // width), padded + 2 * d, width), dtype)
        for strip, start in zip(strips, range(0, columns, width), strict=True):
            strip[:neurons, : columns - start] = matrix[:, start : start + width]
            strip[padded:, : columns - start] = linear[:, start : start + width]

        def add_rows(rows: slice, total: Floats) -> None:
            # Rows of a length that is a power of two would all compete for the same places in the cache.
            values = lanes.aligned_zeros((_POINTS_AT_A_TIME, padded + width // 4), dtype)
            wrong = np.empty((_POINTS_AT_A_TIME, padded // width), np.uint64)
            sums = lanes.aligned_zeros((_POINTS_AT_A_TIME, width), dtype)
            _add_product(
                self._points[rows], self._sides[rows], folded, strips, total[rows], values, wrong, sums
            )

        return add_rows


@kernel(allocates=False)
def _add_product(
    points: Reals,
    sides: NDArray[np.intp],
    weights: Reals,
    strips: Reals,
    total: Floats,
    values: Reals,
    wrong: NDArray[np.uint64],
    sums: Reals,
) -> None:
    """Add the product to `total`, for folded points and weights. The last three arrays are working space.

    `strips` holds the matrix in strips of columns, one vector wide. Under the row for each neuron come the d
    rows of the linear term for one side, and then those for the other.
    """
    (d, neurons), width = weights.shape, sums.shape[1]
    for first in range(0, len(points), len(sums)):
        count = min(len(sums), len(points) - first)
        for word in range(wrong.shape[1]):
            for i in range(count):
                vector = zeros_for(weights)
                for k in range(d):
                    vector = plus_multiple(vector, points[first + i, k], load(weights, k, word * width))
                store(values, i, word * width, vector)
                wrong[i, word] = positive_bits(vector)

        for place in range(len(strips)):
            strip = strips[place]
            for i in range(count):
                vector, start = zeros_for(strip), neurons + d * sides[first + i]
                for k in range(d):
                    vector = plus_multiple(vector, points[first + i, k], load(strip, start + k, 0))
                store(sums, i, 0, vector)
            for start in range(0, wrong.shape[1], _NEURONS_AT_A_TIME // width):
                for i in range(count):
                    vector = load(sums, i, 0)
                    for word in range(start, start + _NEURONS_AT_A_TIME // width):
                        bits = wrong[i, word]
                        while bits:
                            neuron = np.uint64(word * width) + lowest_bit(bits)
                            vector = plus_multiple(vector, values[i, neuron], load(strip, neuron, 0))
                            bits &= bits - _ONE
                    store(sums, i, 0, vector)
            for i in range(count):
                row = total[first + i, place * width :]
                for column in range(min(width, len(row))):
                    row[column] += sums[i, column]
