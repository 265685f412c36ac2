"""Single precision is used where it is accurate, and only there."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion import relu
from companion.relu import fits, mixed
from tests.relu.plain import Case
from tests.relu.test_trial import STRICT, wave

SIZE = {"n": 60, "d": 8, "s": [66, 100, 300, 1200], "test_points": 520}
RESULTS = ("variance", "bias", "excess_risk", "paper_bias", "misspecification")


def relative_errors(case, monkeypatch):
    """The largest relative difference from double precision, at each width."""
    results = case.run()
    with monkeypatch.context() as patch:
        patch.setattr(mixed, "pays", lambda *_: False)
        exact = case.run()
    assert np.array_equal(results["rank"], exact["rank"])
    errors = [abs(results[name] - exact[name]) / np.maximum(exact[name], 1e-300) for name in RESULTS]
    return np.nanmax(errors, axis=(0, 2))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"zeta": math.inf},
        {"noisy_test": True},
        {"noisy_test": True, "noisy_labels": True, "ridge": 0.01},
        {"ridge": [0, 1e-3, 10]},
        {"inputs": relu.StudentT(2.1)},
        {"d": 300, "gamma": 0},
        {"target": wave, "reference_points": 1200, "noisy_test": True},
        {"spectrum": relu.Spiked(1e59, 8), "zeta": math.inf},
        {"spectrum": relu.Spiked(1e-59, 8), "zeta": math.inf},
    ],
    ids=lambda options: ",".join(options),
)
def test_every_result_is_within_the_tolerance(arguments, monkeypatch):
    for seed in range(2):
        errors = relative_errors(Case(seed, **SIZE | arguments), monkeypatch)
        assert errors.max() < mixed.TOLERANCE
        assert errors[0] < 1e-7  # near the threshold it is not tried
        assert errors[-1] > 1e-10  # at the widest it is used


def test_the_check_rejects_a_bias_that_single_precision_cannot_resolve(monkeypatch):
    """The labels are a combination of the training features, which one width fits exactly."""
    monkeypatch.setattr(fits, "_SPREAD", 0)  # or the check on double precision would reject it too
    case = Case(**SIZE, zeta=math.inf)

    def in_the_span(X):
        return case.features(X, 300) @ case.features(case.train[:1], 300)[0]

    exactly_fitted = Case(**SIZE, zeta=math.inf, target=in_the_span, reference_points=0)
    assert exactly_fitted.run()["bias"][2, 0] < 1e-20
    monkeypatch.setattr(mixed, "_LARGEST_RATIO", 1e100)
    assert exactly_fitted.run()["bias"][2, 0] > 1e-17


@pytest.mark.parametrize("arguments", [{"d": 3}, {"d": 2}, {"gamma": 7, "zeta": math.inf}], ids=str)
def test_ill_conditioned_features_lose_nothing(arguments, monkeypatch):
    assert relative_errors(Case(**SIZE | arguments | {"n": 120}), monkeypatch).max() < mixed.TOLERANCE


def test_it_runs_on_another_array_library():
    case = Case(**SIZE | {"s": 260, "n": 40})
    expected = case.run()
    for name, values in case.run(STRICT).items():
        assert_allclose(values, expected[name], rtol=mixed.TOLERANCE, err_msg=name)
