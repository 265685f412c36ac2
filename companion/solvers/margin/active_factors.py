"""An orthogonal factorisation of the active constraints, and the linear systems that it solves."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg.tiles import remove_along
from companion._linalg.vectors import add_multiple, dot

Indices = NDArray[np.int64]

# A pass that keeps this share of the squared norm leaves the rest orthogonal to rounding. Later passes are
# held to more, since they occur where the columns differ in scale.
_KEPT_AT_FIRST, _KEPT_LATER = 0.1, 0.5
_MOST_PASSES = 10  # each removes up to sixteen digits, so these cover columns of very different scales
_SAFE_SQUARES = 1e-280  # well above the numbers at which float64 starts to lose digits


class Factors(NamedTuple):
    """Active row i is `triangle[i, : i + 1] @ basis[: i + 1]`, and the basis is orthonormal."""

    basis: Floats
    triangle: Floats
    active: Indices  # positions in the pool, or between calls the points themselves
    dual: Floats
    free_last: bool  # whether the last entry is an intercept
    spare: Floats  # two rows as long as the basis's, in which to work


@kernel(allocates=False, inner=True)
def project_out(basis: Floats, size: int, vector: Floats, coordinates: Floats) -> float:
    """Move the part of `vector` along the basis into `coordinates`. Returns the norm of the rest."""
    width = len(vector)
    for i in range(size):
        coordinates[i] = 0.0
    after = dot(vector, vector, width)
    for done in range(_MOST_PASSES):
        before = after
        remove_along(basis, size, vector, coordinates)
        if size == width:  # the basis spans everything, so the rest is only rounding
            for j in range(width):
                vector[j] = 0.0
            return 0.0
        after = dot(vector, vector, width)
        if after >= (_KEPT_LATER if done else _KEPT_AT_FIRST) * before:
            break
    return math.sqrt(after)


@kernel(allocates=False, inner=True)
def complete_step(factors: Factors, size: int, shift: Floats, step: Floats, weights: Floats) -> None:
    """Finish solving H step + N' weights = f and N step = g, for the active rows N and the Hessian H.

    On entry `step` and `weights` hold the two parts of f from `project_out`, and `shift` is the
    coordinates of the shortest solution of N step = g.
    """
    basis, triangle, width = factors.basis, factors.triangle, len(step)
    intercept = 0.0
    if factors.free_last and size:
        reach, intercept = 0.0, step[width - 1]
        for i in range(size):
            reach += basis[i, width - 1] * basis[i, width - 1]
            intercept += basis[i, width - 1] * shift[i]
        intercept /= reach
        unit, along = factors.spare[0], factors.spare[1]
        for j in range(width):
            unit[j] = j == width - 1
        project_out(basis, size, unit, along)
        add_multiple(step, intercept, unit, width)
        add_multiple(weights, intercept, along, size)
    for i in range(size - 1, -1, -1):
        if shift[i] != 0.0:
            add_multiple(step, shift[i], basis[i], width)
        weights[i] = weight = (weights[i] - shift[i]) * (
            1.0 / triangle[i, i]
        )  # so the division need not wait
        for j in range(i):
            weights[j] -= weight * triangle[i, j]


@kernel()
def correction(factors: Factors, size: int, force: Floats, shortfall: Floats, weights: Floats) -> None:
    """Overwrite `force` (f) with the step of `complete_step`, where g is `shortfall`."""
    for i in range(size):
        shortfall[i] = (shortfall[i] - dot(factors.triangle[i], shortfall, i)) / factors.triangle[i, i]
    project_out(factors.basis, size, force, weights)
    complete_step(factors, size, shortfall, force, weights)


@kernel(inline=True)
def _hypotenuse(first: float, second: float) -> float:
    """`math.hypot`, which is slow, only where the squares may underflow."""
    squares = first * first + second * second
    return math.sqrt(squares) if squares > _SAFE_SQUARES else math.hypot(first, second)


@kernel(vectorize=True, allocates=False)
def drop(factors: Factors, size: int, position: int, coordinates: Floats) -> None:
    """Remove one active row, and restore the triangle by Givens rotations.

    The direction that it frees is left in the basis's last row, and `coordinates` turn with the basis.
    """
    basis, triangle = factors.basis, factors.triangle
    cosines, sines = factors.spare[0], factors.spare[1]
    for i in range(position, size - 1):
        factors.active[i], factors.dual[i] = factors.active[i + 1], factors.dual[i + 1]
        for j in range(position):
            triangle[i, j] = triangle[i + 1, j]
        carried = triangle[i + 1, position]
        for j in range(position, i):
            entry = triangle[i + 1, j + 1]
            triangle[i, j] = cosines[j] * carried + sines[j] * entry
            carried = cosines[j] * entry - sines[j] * carried
        triangle[i, i] = _hypotenuse(carried, triangle[i + 1, i + 1])
        cosine, sine = carried / triangle[i, i], triangle[i + 1, i + 1] / triangle[i, i]
        cosines[i], sines[i] = cosine, sine
        upper, lower = coordinates[i], coordinates[i + 1]
        coordinates[i], coordinates[i + 1] = cosine * upper + sine * lower, cosine * lower - sine * upper
        for j in range(basis.shape[1]):
            upper, lower = basis[i, j], basis[i + 1, j]
            basis[i, j], basis[i + 1, j] = cosine * upper + sine * lower, cosine * lower - sine * upper
