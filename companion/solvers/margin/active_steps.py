"""The steps of Goldfarb and Idnani's dual active-set method (Mathematical Programming, 1983).

Each step makes one violated constraint hold with equality, and drops any active one whose dual reaches zero
on the way. The active constraints stay linearly independent, and one that can be neither satisfied nor
exchanged proves that the data are not separable.
"""

import math
from typing import NamedTuple

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import inner_kernel, kernel
from companion._linalg.tiles import multiply
from companion._linalg.vectors import add_multiple, dot
from companion.solvers.margin.active_factors import Factors, Indices, complete_step, drop, project_out
from companion.solvers.margin.optimality import GOAL

SATISFIED, UNFINISHED = -1, -2
_DEPENDENT = 8 * EPS  # a row this close, entry by entry, to the span of the others lies in it
_CARRIED = 1e-4  # of a row. A larger rest is updated after a drop, but a smaller one would lose digits
_PRODUCT_ROUNDING = 2 * EPS  # of each term of a margin: one rounding in the weight, and one in the product


class Advance(NamedTuple):
    """An outcome of zero or more is a row that cancels the active rows weighted by `Factors.dual`."""

    outcome: int  # or SATISFIED, or UNFINISHED
    size: int  # active rows
    steps: int


@inner_kernel
def _most_violated(
    pool: Floats, norms: Floats, active: Indices, size: int, w: Floats, margins: Floats
) -> int:
    """The row whose half-space is furthest from w, among those violated by more than rounding."""
    multiply(pool, w, margins)
    for i in range(size):
        margins[active[i]] = 1.0
    best, furthest, length = SATISFIED, 0.0, math.sqrt(dot(w, w, len(w)))
    for i in range(len(pool)):
        shortfall = 1.0 - margins[i]
        if shortfall > GOAL and shortfall > furthest * norms[i]:
            rounding = 0.0
            if shortfall < GOAL + _PRODUCT_ROUNDING * length * norms[i]:
                for j in range(len(w)):
                    rounding += _PRODUCT_ROUNDING * abs(pool[i, j] * w[j])
            if shortfall > GOAL + rounding:
                best, furthest = i, shortfall / norms[i]
    return best


@inner_kernel
def _is_rounding(
    rest: Floats,
    pool: Floats,
    norms: Floats,
    active: Indices,
    size: int,
    entering: int,
    terms: float,
) -> bool:
    """Whether `rest` is rounding error in every column, each judged on its own scale."""
    for j in range(len(rest)):
        scale = abs(pool[entering, j]) / norms[entering]
        for i in range(size):
            scale = max(scale, abs(pool[active[i], j]) / norms[active[i]])
        if abs(rest[j]) > _DEPENDENT * terms * scale:
            return False
    return True


@kernel(inline=True)  # as a kernel of its own, it would be optimised twice
def advance(pool: Floats, norms: Floats, factors: Factors, size: int, w: Floats, steps: int) -> Advance:
    """Add up to `steps` rows of the pool to the active set."""
    basis, triangle, active, dual, free_last, _ = factors
    width = len(w)
    vectors, margins = np.empty((5, width)), np.empty(len(pool))
    rest, step, coordinates, weights, no_shift = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    for i in range(len(dual)):
        no_shift[i] = 0.0
    for taken in range(steps):
        entering = _most_violated(pool, norms, active, size, w, margins)
        if entering == SATISFIED:
            return Advance(SATISFIED, size, taken)
        row, gained = pool[entering], 0.0
        distance = 0.0  # of the row from the span of the active ones
        while True:  # each turn but the last drops a row
            if distance <= _CARRIED * norms[entering]:
                for j in range(width):
                    rest[j] = row[j]
                distance = project_out(basis, size, rest, coordinates)
            if free_last and size == 0:  # the intercept alone meets the first constraint
                w[width - 1] = 1.0 / row[width - 1]
                break
            # For each unit of the entering dual, w moves by `step` and the active duals fall by `weights`.
            for j in range(width):
                step[j] = rest[j]
            for i in range(size):
                weights[i] = coordinates[i]
            complete_step(factors, size, no_shift, step, weights)

            terms = norms[entering]  # the total size of the rows that `rest` is left over from
            for i in range(size):
                terms += abs(weights[i]) * norms[active[i]]
            dependent = distance == 0.0
            if not dependent and distance <= _DEPENDENT * terms * width:
                dependent = _is_rounding(rest, pool, norms, active, size, entering, terms)

            # Go until the entering constraint holds, or an active dual reaches zero.
            curvature = dot(step, step, width - free_last)
            length = math.inf if dependent else max(1.0 - dot(row, w, width), 0.0) / curvature
            leaving, noise = size, EPS * terms if dependent else 0.0
            for i in range(size):
                if dual[i] < length * weights[i] and weights[i] * norms[active[i]] > noise:
                    leaving, length = i, dual[i] / weights[i]
            if not length < math.inf:
                for i in range(size):
                    dual[i] = -weights[i]
                return Advance(entering, size, taken)
            if not dependent:
                add_multiple(w, length, step, width)
            for i in range(size):
                dual[i] = max(dual[i] - length * weights[i], 0.0)
            gained += length
            if leaving == size:
                break
            drop(factors, size, leaving, coordinates)
            size -= 1
            add_multiple(rest, coordinates[size], basis[size], width)
            distance = math.sqrt(dot(rest, rest, width))

        for j in range(width):
            basis[size, j] = rest[j] / distance
        for i in range(size):
            triangle[size, i] = coordinates[i]
        triangle[size, size], active[size], dual[size] = distance, entering, gained
        size += 1
    return Advance(UNFINISHED, size, steps)
