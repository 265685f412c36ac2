"""The sparse sum gives the product that it stands for."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from companion import relu
from companion.relu import cross
from companion.relu.sparse import FoldedPoints
from tests.relu.plain import Case, measures
from tests.relu.test_trial import CHOICES

EDGES = st.sampled_from([1, 2, 31, 32, 33, 63, 64, 65, 127, 128, 129, 300])  # of the kernel's blocks


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    size=EDGES,
    d=st.integers(1, 9),
    neurons=EDGES,
    columns=EDGES,
    dtype=st.sampled_from([np.float32, np.float64]),
    reach=st.integers(0, 4),
    seed=st.integers(0, 1000),
)
def test_small_integers_give_the_exact_product(size, d, neurons, columns, dtype, reach, seed):
    """Nothing is rounded, and many points and neurons are zero or lie on a plane that divides the others."""
    rng = np.random.default_rng(seed)
    points = rng.integers(-reach, reach + 1, (size, d))
    weights, matrix = rng.integers(-3, 4, (d, neurons)), rng.integers(-9, 10, (neurons, columns))
    rows, total = slice(size // 3, size), np.ones((size, columns))
    expected = total.copy()
    expected[rows] += np.maximum(points[rows] @ weights, 0) @ matrix
    FoldedPoints(points.astype(dtype)).multiplier(weights.astype(dtype), matrix.astype(dtype))(rows, total)
    assert_array_equal(total, expected)


@pytest.fixture
def sparse_sums(monkeypatch):
    """The precision of each set of sparse sums that the test starts."""
    started, start = [], cross.SparseSums.__init__

    def record(self, device, points, columns):
        started.append(points.dtype)
        start(self, device, points, columns)

    monkeypatch.setattr(cross.SparseSums, "__init__", record)
    return started


@pytest.mark.parametrize(
    "choice",
    [
        *CHOICES,
        {"gamma": 0},
        {"inputs": "rademacher"},
        {"spectrum": relu.Matrix(np.eye(8) + 1), "ridge": 0.1},
        {"spectrum": relu.Spiked(1e-59, 8), "zeta": math.inf},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_trial_keeps_double_precision(choice, sparse_sums):
    widths = [90, 700]
    case = Case(n=32, d=8, s=widths, test_points=260, **choice)
    results = case.run()
    assert sparse_sums == [np.float64]
    for row, s in enumerate(widths):
        assert_allclose(measures(results, row), case.plain(s, choice.get("ridge", 0)), rtol=1e-8)


def test_single_precision_uses_it_and_other_activations_do_not(sparse_sums):
    size = {"n": 60, "d": 8, "s": 600, "test_points": 520}
    Case(**size, activation="tanh").run()
    assert not sparse_sums
    case = Case(**size)
    assert_allclose(measures(case.run()), case.plain(600), rtol=1e-5)
    assert sparse_sums == [np.float32]


def test_each_trial_of_a_batch_has_its_own_sums(sparse_sums, monkeypatch):
    def run():
        return relu.simulate(n=12, d=5, s=300, test_points=256, trials=7, rng=0, workers=1)["excess_risk"]

    sparse = run()
    assert len(sparse_sums) < 7
    monkeypatch.setattr(cross, "_FEWEST_POINTS", math.inf)
    assert_allclose(sparse, run(), rtol=1e-9)
