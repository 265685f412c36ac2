import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from companion import gradient_descent, max_margin, min_norm
from tests.solvers.problems import mixture

every_rule = pytest.mark.parametrize(
    ("loss", "normalize"), [("square", False), ("logistic", False), ("logistic", True)]
)


def plain_loss(X, y, w, loss):
    return np.mean((X @ w - y) ** 2 / 2 if loss == "square" else np.logaddexp(0, -y * (X @ w)))


def angle(first, second):
    return np.arccos(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


@every_rule
@pytest.mark.parametrize("shape", [(12, 40), (40, 6), (130, 150), (131, 129)])
def test_against_a_plain_loop(shape, loss, normalize):
    X, y = mixture(*shape, 1)
    w = np.linspace(-0.3, 0.3, shape[1])
    run = gradient_descent(X, y, loss=loss, normalize=normalize, steps=1500, start=w, records=20)
    path = []
    for _ in range(1500):
        pull = y - X @ w if loss == "square" else y / (1 + np.exp(y * (X @ w)))
        w = w + run.step_size * pull @ X / len(y) / (plain_loss(X, y, w, loss) if normalize else 1)
        path.append(w)
    assert_allclose(run.path, np.array(path)[run.steps - 1], atol=1e-10)
    assert_allclose(run.losses, [plain_loss(X, y, w, loss) for w in run.path], rtol=1e-8, atol=1e-20)
    assert_array_equal(run.coef, run.path[-1])


@every_rule
@pytest.mark.parametrize("factor", [0, 1e-100, 1, 1e100])
@pytest.mark.parametrize(("n", "p", "signal"), [(1, 1, 0), (10, 50, 30), (60, 3, 0.3)])
def test_the_default_step_never_raises_the_loss(n, p, signal, factor, loss, normalize):
    X, y = mixture(n, p, signal)
    run = gradient_descent(X * factor, y, loss=loss, normalize=normalize, steps=200, records=10**4)
    losses = np.r_[plain_loss(X, y, np.zeros(p), loss), run.losses]
    assert (np.diff(losses) < 1e-13).all()
    assert factor == 0 or losses[-1] < 0.999 * losses[0]


def test_the_square_loss_leads_to_the_interpolator_nearest_the_start():
    X, y = mixture(20, 60, 1)
    start = np.ones(60)
    assert_allclose(gradient_descent(X, y).coef, min_norm(X, y).coef, atol=1e-12)
    assert_allclose(
        gradient_descent(X, y, start=start).coef - start, min_norm(X, y - X @ start).coef, atol=1e-12
    )


def test_normalised_steps_reach_the_largest_margin_after_the_loss_underflows():
    X, y = mixture(20, 30, 2)
    svm = max_margin(X, y).coef
    plain, normalised = (
        gradient_descent(X, y, loss="logistic", steps=10**6, normalize=each) for each in (False, True)
    )
    assert angle(normalised.coef, svm) < 1e-3 < angle(plain.coef, svm) < angle(plain.path[50], svm)
    assert normalised.losses[-1] == 0
    exact = mpmath.log(sum(mpmath.log1p(mpmath.exp(-margin)) for margin in y * (X @ normalised.coef)) / 20)
    assert normalised.log_losses[-1] == pytest.approx(float(exact), rel=1e-10)


@pytest.mark.parametrize(
    ("steps", "records", "expected"),
    [(1000, 4, [1, 10, 100, 1000]), (7, 1, [7]), (1, 9, [1]), (2, 9, [1, 2])],
)
def test_recorded_steps(steps, records, expected):
    assert gradient_descent([[1]], [1], steps=steps, records=records).steps.tolist() == expected


def test_the_square_loss_takes_any_stable_step_and_no_other():
    X, y = np.diag([2.0, 1.0]), [2, 1]  # the curvature is 2
    assert_allclose(gradient_descent(X, y, step_size=0.98).coef, 1)
    with pytest.raises(ValueError, match=r"step_size=1\.01 diverges.* below 1$"):
        gradient_descent(X, y, step_size=1.01)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("step_size", [1e3, 1e308])
def test_a_diverging_logistic_step_is_reported(step_size, normalize):
    with pytest.raises(ValueError, match="lower step_size"):
        gradient_descent(*mixture(50, 2, 0.2), loss="logistic", step_size=step_size, normalize=normalize)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"normalize": True}, "needs loss='logistic'"),
        ({"steps": 0}, "steps must be at least"),
        ({"records": 2.5}, "records must be a whole"),
        ({"step_size": -1}, "step_size must be positive"),
        ({"start": [0]}, "start has length 1"),
        ({"start": [0, np.nan]}, "start contains NaN"),
        ({"loss": "logistic", "y": [0]}, "labels -1 and"),
        ({"X": [[1e200, 0]]}, "rescale X"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        gradient_descent(**{"X": [[1, 2]], "y": [1]} | options)


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_tall_data_follow_the_plain_loop_in_any_units(unit):
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((60, 4)), rng.standard_normal(60), rng.standard_normal(4)
    X[:, 3] = X[:, 0]
    run = gradient_descent(unit * X, unit**2 * y, steps=7, start=unit * weights, step_size=0.3 / unit**2)
    for _ in range(7):
        weights += 0.3 * (y - X @ weights) @ X / 60
    np.testing.assert_allclose(run.coef / unit, weights, rtol=1e-12)
    assert run.log_losses[-1] == pytest.approx(np.log(np.mean((y - X @ weights) ** 2) / 2) + 4 * np.log(unit))


@pytest.mark.parametrize("unit", [0, 1e-140, 1, 1e140])
@pytest.mark.parametrize(
    "X",
    [
        pytest.param(mixture(301, 340, 0)[0], id="wide"),
        pytest.param(mixture(400, 303, 5)[0], id="tall"),
        pytest.param(np.eye(300), id="equal values"),
        pytest.param(np.diag(1 + 1e-9 * np.arange(300)), id="nearly equal values"),
        pytest.param(np.diag(np.tanh(np.linspace(0, 10, 300))), id="values that crowd towards the largest"),
    ],
)
def test_the_default_step_of_a_large_problem_follows_its_largest_singular_value(X, unit):
    expected = len(X) / np.linalg.norm(X * unit, 2) ** 2 if unit else 1
    step = gradient_descent(X * unit, np.ones(len(X)), steps=1).step_size
    assert step == pytest.approx(expected, rel=1e-8, abs=0)
