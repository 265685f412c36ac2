"""Checks, against the data themselves, that a hard-margin answer is right."""

import math
from dataclasses import dataclass

import numpy as np

from companion._checks import EPS, Floats
from companion._jit import kernel
from companion._linalg.compensated import residual
from companion._linalg.tiles import multiply
from companion._linalg.vectors import add_multiple, dot

TOLERANCE = 1e-9  # the relative error in the optimality conditions that an answer may have
GOAL = 1e-13  # an answer is refined until it is this good, or stops improving
GOOD_ENOUGH = 1e-11  # an error that is not worth a slower route or a further refinement
WORST_ROUNDING = 1e-3  # of a margin; beyond this an answer is not vouched for
ROUNDING = 4 * EPS  # of a computed sum, relative to the total size of its terms


@dataclass(slots=True)
class Candidate:
    """A classifier and its duals, with the worst relative error in their optimality conditions."""

    coef: Floats
    intercept: float
    dual: Floats
    error: float
    duality_gap: float  # relative to the objective
    norm: float  # of coef


@kernel()
def measure(
    X: Floats, y: Floats, coef: Floats, intercept: float, dual: Floats, fit_intercept: bool, slack: Floats
) -> tuple[float, float, float]:
    """A `Candidate`'s `error`, `duality_gap` and `norm`. Also fills `slack` with each margin less one."""
    n, p = X.shape
    force = np.empty(p)  # the weights that the duals imply, less the actual ones
    for j in range(p):
        force[j] = -coef[j]
    error = gap = mass = balance = 0.0
    multiply(X, coef, slack)
    for i in range(n):
        slack[i] = y[i] * (slack[i] + intercept) - 1.0
        if dual[i] != 0.0:
            add_multiple(force, y[i] * dual[i], X[i], p)
            gap, mass, balance = gap + dual[i] * abs(slack[i]), mass + dual[i], balance + y[i] * dual[i]
            error = max(error, slack[i] if dual[i] > 0.0 else math.inf)
        error = max(error, -slack[i])
    squared_norm = dot(coef, coef, p)
    drift = dot(force, force, p) / squared_norm
    error = max(error, math.sqrt(drift), abs(balance) / mass if fit_intercept else 0.0)
    gap = 2 * gap / squared_norm + drift
    return error if math.isfinite(gap) else math.inf, gap, math.sqrt(squared_norm)


def is_optimal_to_rounding(X: Floats, y: Floats, candidate: Candidate, fit_intercept: bool) -> bool:
    """Whether the conditions hold as well as rounding the answer allows, which matters for tiny margins."""
    if not math.isfinite(candidate.error):
        return False
    coef, intercept, dual = candidate.coef, candidate.intercept, candidate.dual
    support = np.flatnonzero(dual)
    slack = y * (X @ coef + intercept) - 1
    rounding = ROUNDING * (abs(X) @ abs(coef) + abs(intercept))
    drift = abs(residual(coef, (y * dual)[support], X[support]))
    drift -= ROUNDING * (dual[support] @ abs(X[support]))
    return bool(
        (slack >= -TOLERANCE - rounding).all()
        and (slack[support] <= TOLERANCE + rounding[support]).all()
        and (rounding <= WORST_ROUNDING * (1 + slack)).all()
        and np.linalg.norm(drift.clip(0)) <= TOLERANCE * candidate.norm
        and (not fit_intercept or abs(dual @ y) <= TOLERANCE * dual.sum())
    )
