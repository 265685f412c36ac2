"""Matrix products and triangular solves in fixed panels, which idle cores can share.

Every matrix is a stack, with one member for each trial along its first axis.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from companion._linalg.inverse_factor import factors_and_inverses
from companion.relu.devices import Array, Device, Mask

# Multiplying by a triangular block's inverse loses about this factor of accuracy over solving with the block.
_HARMLESS_CONDITION = 10.0


def by_rows(device: Device, function: Callable[[Array], Array], matrix: Array, columns: int) -> Array:
    """`function` applied to each panel of rows, where it gives `columns` columns."""
    trials, size, width = matrix.shape
    height = 2 * device.strip // max(width, columns, 1)  # many, if they are short
    panels = device.panels(size, max(2 * device.panel, height))
    if len(panels) == 1:
        return function(matrix)
    result = device.zeros(trials, size, columns)

    def fill(rows: slice) -> None:
        result[:, rows, :] = function(matrix[:, rows, :])

    device.share(fill, panels)
    return result


def product(device: Device, left: Array, right: Array) -> Array:
    return by_rows(device, lambda rows: rows @ right, left, right.shape[2])


def times_vector(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector[:, :, None])[:, :, 0]


def add_lower_gram(total: Array, factor: Array, rows: slice) -> None:
    """Add these rows of `factor @ factor.mT` to `total`, as far as the end of their diagonal block."""
    panel = factor[:, rows, :]
    total[:, rows, rows] += panel @ panel.mT
    if rows.start:
        total[:, rows, : rows.start] += panel @ factor[:, : rows.start, :].mT


def mirror(device: Device, matrix: Array) -> Array:
    """Copy the panels below the diagonal blocks to their places above, in place."""
    for rows in device.panels(matrix.shape[1])[1:]:
        matrix[:, : rows.start, rows] = matrix[:, rows, : rows.start].mT
    return matrix


def gram(device: Device, factor: Array) -> Array:
    """`factor @ factor.mT`, in half the arithmetic of a general product."""
    trials, size, _ = factor.shape
    total = device.zeros(trials, size, size)
    device.share(partial(add_lower_gram, total, factor), reversed(device.panels(size)))
    return mirror(device, total)


def congruent(device: Device, matrix: Array, basis: Array) -> Array:
    """`basis.mT @ matrix @ basis` for a symmetric matrix, in three quarters of the arithmetic."""
    image, (trials, _, size) = product(device, matrix, basis), basis.shape
    total = device.zeros(trials, size, size)

    def fill(rows: slice) -> None:
        total[:, rows, : rows.stop] = basis[:, :, rows].mT @ image[:, :, : rows.stop]

    device.share(fill, reversed(device.panels(size)))
    return mirror(device, total)


def attempt(device: Device, operation: Callable[[Array], Array], stack: Array) -> tuple[Array, Mask]:
    """`operation` on square matrices, and the trials in which it worked. The others get the identity."""
    trials, size, _ = stack.shape
    try:
        return operation(stack), np.ones(trials, dtype=bool)
    except np.linalg.LinAlgError:  # which does not say whose matrix was at fault
        if trials == 1:
            return device.identity(1, size), np.zeros(1, dtype=bool)
    halves = [attempt(device, operation, stack[half, ...]) for half in device.panels(trials, -(-trials // 2))]
    results, worked = zip(*halves, strict=True)
    return device.xp.concat(results), np.concatenate(worked)


def _factor_block(device: Device, stack: Array) -> tuple[Array, Array, Mask]:
    """`factors_and_inverses` on any device. The standard's general inverse takes three times as long."""
    if device.xp is np:
        return factors_and_inverses(stack)
    lower, definite = attempt(device, device.xp.linalg.cholesky, stack)
    return lower, device.xp.linalg.inv(lower), definite


class Cholesky:
    """The factor `lower` of `matrix + shift * I`.

    `definite` marks the trials whose matrix is positive definite. In the others, solutions mean nothing.
    """

    def __init__(self, device: Device, matrix: Array, shift: Array | float = 0.0) -> None:
        xp, (trials, size, _) = device.xp, matrix.shape
        panels = device.panels(size, min(device.panel, max(device.panel // 4, size // 8)))
        self.lower, self.definite = device.zeros(*matrix.shape), np.ones(trials, dtype=bool)
        self._device = device
        self._blocks: list[tuple[slice, Array]] = []  # each diagonal block of the factor, inverted
        for done, block in enumerate(panels, start=1):
            pivot = matrix[:, block, block] + shift * device.identity(1, block.stop - block.start)
            if block.start:
                left = self.lower[:, block, : block.start]
                pivot -= left @ left.mT
            diagonal, inverse, worked = _factor_block(device, pivot)
            self.definite &= worked
            self.lower[:, block, block] = diagonal
            inverse = device.only(self.definite, inverse)
            self._blocks.append((block, inverse))
            if not self.definite.any():
                break
            if below := panels[done:]:
                condition = xp.linalg.matrix_norm(diagonal) * xp.linalg.matrix_norm(inverse) / pivot.shape[1]
                rough = device.to_host(condition > _HARMLESS_CONDITION)
                device.share(partial(self._eliminate, matrix, rough), below)

    def _eliminate(self, matrix: Array, rough: Mask, rows: slice) -> None:
        """Fill these rows of the factor below its newest diagonal block."""
        lower, (block, inverse) = self.lower, self._blocks[-1]
        rest = matrix[:, rows, block] - lower[:, rows, : block.start] @ lower[:, block, : block.start].mT
        solution = rest @ inverse.mT
        if rough.any():  # one step of refinement makes the explicit inverse as stable as a triangular solve
            solution += self._device.only(rough, (rest - solution @ lower[:, block, block].mT) @ inverse.mT)
        lower[:, rows, block] = solution

    def solve(self, rows: Array) -> Array:
        """`rows` times the inverse of the matrix."""
        return by_rows(self._device, lambda part: self._backward(self.whiten(part)), rows, rows.shape[2])

    def whiten(self, rows: Array) -> Array:
        """`rows` times the inverse of `lower.mT`."""
        if rows.shape[2] == self._blocks[0][0].stop:
            return rows @ self._blocks[0][1].mT
        work = self._device.zeros(*rows.shape)
        for block, inverse in self._blocks:
            known = work[:, :, : block.start] @ self.lower[:, block, : block.start].mT
            work[:, :, block] = (rows[:, :, block] - known) @ inverse.mT
        return work

    def _backward(self, work: Array) -> Array:
        """`work`, which is overwritten, times the inverse of `lower`."""
        if work.shape[2] == self._blocks[0][0].stop:
            return work @ self._blocks[0][1]
        for block, inverse in reversed(self._blocks):
            if block.stop < work.shape[2]:
                work[:, :, block] -= work[:, :, block.stop :] @ self.lower[:, block.stop :, block]
            work[:, :, block] = work[:, :, block] @ inverse
        return work
