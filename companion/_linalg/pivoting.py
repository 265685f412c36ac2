"""Block principal pivoting for the positive definite linear complementarity problem.

The method is that of Júdice and Pires (Computers & Operations Research, 1994): exchange every infeasible
index at once, and fall back on Murty's single pivots, which cannot cycle, while that makes no progress.
"""

import math

import numpy as np
from numpy.typing import NDArray

from companion._checks import Floats
from companion._jit import kernel
from companion._linalg.cholesky import ROUNDING, extend_factor, solve_factored
from companion._linalg.vectors import ZERO, dot

SOLVED, FAILED, PAUSED = 0, 1, 2
_PATIENCE = 3  # block exchanges allowed without progress


@kernel(allocates=False, inner=True)
def resume_lcp(
    matrix: Floats,
    offset: Floats,
    free: NDArray[np.bool_],
    x: Floats,
    max_rounds: int,
    max_work: float,
    factor: Floats,
    order: NDArray[np.int64],
    rank: int,
    work: Floats,
) -> tuple[int, int]:
    """Find x >= 0 with w = matrix @ x + offset >= 0 and x'w = 0, which minimises x'Mx / 2 + offset'x there.

    The size is `len(offset)`, and only that leading part of the other arrays is used. `free` holds a guess of
    where x is positive, and receives the answer, as does `x`. `factor` is that of the block `order[:rank]`,
    which may be empty, and is kept up to date. The vector `work` is overwritten.

    Returns the outcome and the new rank. It fails if a principal block is not positive definite to rounding,
    or after `max_rounds` rounds. Rather than spend over `max_work` multiply-adds on factors, it pauses, with
    its next guess in `free`.
    """
    size = len(offset)
    fewest, patience = size + 1, _PATIENCE
    for _ in range(max_rounds):
        for i in range(size):
            work[i] = free[i]  # until it has a place in `order`
        kept = ZERO  # rows of the factor stay valid up to the first index that has left
        while kept < rank and free[order[kept]]:
            kept += 1
        listed, rank = rank, ZERO
        for row in range(listed):
            if free[order[row]]:
                order[rank], work[order[row]] = order[row], 0.0
                rank += 1
        for i in range(size):
            if work[i]:
                order[rank] = i
                rank += 1
        max_work -= (rank * rank * rank - kept * kept * kept) / 6
        if max_work < 0:
            return PAUSED, kept
        if not extend_factor(matrix, order, factor, kept, rank):
            return FAILED, kept

        for row in range(rank):
            work[row] = -offset[order[row]]
        solve_factored(factor, rank, work)
        for i in range(size):
            x[i] = 0.0
        magnitude = 0.0
        for row in range(rank):
            j = order[row]
            x[j] = work[row]
            magnitude += abs(x[j]) * math.sqrt(matrix[j, j])

        count = last = 0
        for i in range(size):
            if free[i]:
                feasible = x[i] >= 0.0
            else:
                rounding = ROUNDING * (abs(offset[i]) + magnitude * math.sqrt(matrix[i, i]))
                feasible = offset[i] + dot(matrix[i], x, size) >= -rounding
            if not feasible:
                free[i], count, last = not free[i], count + 1, i
        if count == 0:
            return SOLVED, rank
        if count < fewest:
            fewest, patience = count, _PATIENCE
        else:
            patience -= 1
        if patience < 0:  # take back every exchange but the last
            for i in range(last):
                free[i] = False
            for row in range(rank):
                free[order[row]] |= order[row] < last
    return FAILED, rank
