import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from companion._linalg import pivoting
from companion._linalg.pivoting import PAUSED, SOLVED


@numba.njit
def resume_lcp(*arguments):
    return pivoting.resume_lcp(*arguments)


def solve(matrix, offset, guess=None, max_rounds=10_000):
    free = np.zeros(len(offset), bool) if guess is None else guess.copy()
    x = np.full(len(offset), np.nan)
    posed = np.array(matrix, float), np.array(offset, float)
    factor, order = np.empty((len(x), len(x))), np.empty(len(x), np.int64)
    return resume_lcp(*posed, free, x, max_rounds, np.inf, factor, order, 0, x.copy())[0] == SOLVED, x, free


def problem(rng, size, spare=1):
    root = rng.standard_normal((size, size + spare))
    return root @ root.T, rng.standard_normal(size)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(0, 40), st.floats(0, 1), st.integers(-40, 40))
def test_optimality_conditions_hold_from_any_guess(seed, size, spare, share, exponent):
    rng = np.random.default_rng(seed)
    matrix, offset = problem(rng, size, spare)
    matrix *= 10.0**exponent
    solved, x, free = solve(matrix, offset, rng.random(size) < share)
    slack = (matrix @ x + offset) / (abs(matrix) @ x + abs(offset))
    assert solved
    assert (x >= 0).all()
    assert (x[~free] == 0).all()
    assert (slack > -1e-12).all()
    assert_allclose(slack[free], 0, atol=1e-12)


def block_exchanges_cycle(matrix, offset):
    free, seen = np.zeros(len(offset), bool), set()
    while free.tobytes() not in seen:
        seen.add(free.tobytes())
        x = np.zeros(len(offset))
        x[free] = np.linalg.solve(matrix[np.ix_(free, free)], -offset[free])
        infeasible = np.where(free, x, matrix @ x + offset) < 0
        if not infeasible.any():
            return False
        free = free ^ infeasible
    return True


def test_single_pivots_end_a_cycle_of_block_exchanges():
    rng = np.random.default_rng(0)
    cycling = [each for each in (problem(rng, 6, 0) for _ in range(1500)) if block_exchanges_cycle(*each)]
    assert cycling
    for matrix, offset in cycling:
        solved, x, _ = solve(matrix, offset)
        assert solved
        assert_allclose(np.minimum(x, matrix @ x + offset), 0, atol=1e-8)


def test_degenerate_solution_is_found():
    rng = np.random.default_rng(1)
    for _ in range(50):
        matrix, x = problem(rng, 12, 12)
        x = np.maximum(x, 0)
        solved, found, _ = solve(matrix, -matrix @ x)  # every slack is zero
        assert solved
        assert_allclose(found, x, atol=1e-12)


def test_only_the_leading_block_is_read():
    matrix = np.full((3, 3), np.nan)
    matrix[:2, :2] = [[2, 1], [1, 2]]
    solved, x, _ = solve(matrix, [-2, 1])
    assert solved
    assert_allclose(x, [1, 0])


def test_failure_is_reported():
    assert not solve([[1, -1], [-1, 1]], [-1, -1])[0]
    assert not solve([[2, 1], [1, 2]], [-1, -1], max_rounds=1)[0]


def test_a_paused_solve_resumes_to_the_same_answer():
    matrix, offset = problem(np.random.default_rng(2), 40, 40)
    free, x, factor, order = np.ones(40, bool), np.empty(40), np.empty((40, 40)), np.empty(40, np.int64)
    outcome, rank, calls = PAUSED, 0, 0
    while outcome == PAUSED:  # enough work for one whole factorisation
        outcome, rank = resume_lcp(matrix, offset, free, x, 100, 40**3 / 6, factor, order, rank, np.empty(40))
        calls += 1
    assert outcome == SOLVED
    assert calls > 1
    assert_allclose(x, solve(matrix, offset)[1], atol=1e-13)
