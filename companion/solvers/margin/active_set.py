"""The hard margin for data of any shape and rank, by an orthogonal active-set method with no Gram matrix.

A constraint is a row y_i x_i. With an intercept it gains a last entry, y_i times `height`, and the matching
last entry of the weight vector is left out of the norm.
"""

import math

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.compensated import residual
from companion.solvers.margin.active_factors import Factors, Indices, correction, drop
from companion.solvers.margin.active_steps import SATISFIED, UNFINISHED, advance
from companion.solvers.margin.optimality import GOAL, GOOD_ENOUGH, ROUNDING, Candidate, measure
from companion.solvers.margin.pool import (
    FIRST_POOL,
    WHOLE_POOL,
    choose_pool,
    constraint_rows,
    guess_slack,
    typical_norm,
)
from companion.solvers.margin.witness import find_witness

_WORK_PER_CALL = 2e8  # multiply-adds between chances for Ctrl-C
_STEP_PASSES, _STEP_OVERHEAD = 4, 400  # a step costs about so many passes over the pool, plus multiply-adds
_MOST_STEPS, _MOST_STEPS_PER_ROW = 1000, 100  # about two a row are usual, so these only end a cycle
_MOST_REFINEMENTS = 8  # one or two are enough, unless the active rows are nearly dependent
_SETTLED = 1e-12  # after a relative change this small, the next would be lost to rounding


@kernel()
def _search(
    X: Floats,
    y: Floats,
    height: float,
    basis: Floats,
    triangle: Floats,
    active: Indices,
    active_dual: Floats,
    size: int,
    w: Floats,
    dual: Floats,
    slack: Floats,
    whole_pool: bool,
) -> tuple[int, int, int, float, float, float]:
    """Satisfy pools of the points with least `slack` until none is violated, or it is time to pause.

    Returns an `Advance`, with a point in place of a row, and then the result of `measure`. Named tuples
    would take longer to pass to and from Python than a small problem takes to solve.
    """
    factors = Factors(basis, triangle, active, active_dual, height != 0.0, np.empty((2, len(w))))
    (n, p), width = X.shape, len(w)
    steps, work = 0, 0.0
    while True:
        members = choose_pool(slack, active, size, n if whole_pool else FIRST_POOL)
        pool, norms = constraint_rows(X, y, height, members, width)
        for i in range(size):
            dual[active[i]], active[i] = 0.0, i
        step_work = _STEP_PASSES * len(pool) * width + _STEP_OVERHEAD
        batch = 1 + min(len(pool), int(_WORK_PER_CALL / step_work))
        outcome, size, taken = advance(pool, norms, factors, size, w, batch)
        steps, work = steps + taken, work + n * p + (taken + 1) * step_work
        for i in range(size):
            active[i] = members[active[i]]
            dual[active[i]] = active_dual[i]
        if outcome >= 0:
            return members[outcome], size, steps, math.inf, math.inf, 0.0
        if outcome == UNFINISHED and len(pool) == n and work < _WORK_PER_CALL:
            continue  # the pool has all the points, so there is nothing new to measure
        error, gap, norm = measure(X, y, w[:p], height * w[width - 1], dual, factors.free_last, slack)
        if error <= GOAL or not taken:
            return SATISFIED, size, steps, error, gap, norm
        if work > _WORK_PER_CALL:
            return UNFINISHED, size, steps, error, gap, norm


def solve_active_set(
    X: Floats, y: Floats, fit_intercept: bool, hardness: Floats | None
) -> Candidate | Floats | None:
    """The best classifier found, the weights of a checked witness, or None if rounding allows neither.

    `hardness` ranks the points to try first.
    """
    n, p = X.shape
    width = p + fit_intercept
    capacity = min(n, width)
    basis, triangle = np.empty((capacity, width)), np.empty((capacity, capacity))
    active, active_dual = np.empty(capacity, np.int64), np.empty(capacity)
    height = typical_norm(X) if fit_intercept else 0.0
    w, dual = np.zeros(width), np.zeros(n)
    slack = np.zeros(n) if hardness is None else np.fmin(-hardness, 0.0)
    whole_pool = n <= FIRST_POOL or (hardness is None and n <= WHOLE_POOL * p)
    if hardness is None and not whole_pool:
        guess_slack(X, y, fit_intercept, slack)
    size, polished, steps_left = 0, False, _MOST_STEPS + _MOST_STEPS_PER_ROW * capacity
    while steps_left > 0:
        outcome, size, steps, error, gap, norm = _search(
            X, y, height, basis, triangle, active, active_dual, size, w, dual, slack, whole_pool
        )
        steps_left -= steps + 1
        if outcome == UNFINISHED:
            continue
        if outcome != SATISFIED:
            found = find_witness(X, y, height, basis, triangle, active, active_dual, size, outcome, dual)
            return dual if found else None
        if error <= GOAL or (polished and not steps) or _is_all_rounding(X, error, norm, steps):
            if fit_intercept:
                return Candidate(w[:p], height * w.item(-1) + 0.0, dual, error, gap, norm)
            return Candidate(w, 0.0, dual, error, gap, norm)
        factors, dual[:] = (
            Factors(basis, triangle, active, active_dual, fit_intercept, np.empty((2, width))),
            0.0,
        )
        rows, _ = constraint_rows(X, y, height, active[:size], width)
        with np.errstate(all="ignore"):  # overflow and NaN fail the caller's checks
            size, polished = _polish(rows, factors, w), True
        dual[active[:size]] = active_dual[:size]
        measure(X, y, w[:p], height * w.item(-1), dual, fit_intercept, slack)
    return None


def _is_all_rounding(X: Floats, error: float, norm: float, steps: int) -> bool:
    """Whether a small error is no more than the rounding of these steps, which a thin margin magnifies."""
    return error <= min(GOOD_ENOUGH, ROUNDING * math.sqrt(steps) * norm * typical_norm(X))


def _polish(rows: Floats, factors: Factors, w: Floats) -> int:
    """Refine w and the duals of the active `rows`, dropping any that turn negative. Returns how many stay."""
    penalised = np.arange(len(w)) < len(w) - factors.free_last
    while size := len(rows):
        dual, change, columns = factors.dual[:size], np.empty(size), np.ascontiguousarray(rows.T)
        for _ in range(_MOST_REFINEMENTS):
            step = -residual(w * penalised, dual, rows)
            correction(factors, size, step, residual(np.ones(size), w, columns), change)
            w += step
            dual -= change
            if step @ step <= _SETTLED**2 * (w @ w) and change @ change <= _SETTLED**2 * (dual @ dual):
                break
        pull = dual * np.linalg.norm(rows, axis=1)  # each row's contribution to w
        dual[abs(pull) <= EPS * min(float(np.linalg.norm(w * penalised)), pull.max())] = 0.0
        if not dual.min() < 0:
            break
        drop(factors, size, int(pull.argmin()), change)
        rows = np.delete(rows, pull.argmin(), axis=0)
    return size
