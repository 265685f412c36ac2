"""Other calls, small and large, on one core."""

import io
import math
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import brentq
from scipy.special import ndtr, stdtrit
from threadpoolctl import threadpool_limits

from companion import gmm, gradient_descent, linear, relu, summarize
from companion.plots import show, slider
from tests.benchmarks.harness import Row, race

SNR = 4
ONE_CORE = {"rng": 0, "workers": 1, "progress": False}


def plain_mixture_trials(n, p, trials, test_points=None):
    """The error of least squares: exact for Gaussian noise, or counted for uniform noise."""
    rng, signal, errors = np.random.default_rng(0), math.sqrt(SNR), []
    draw = partial(rng.uniform, -math.sqrt(3), math.sqrt(3)) if test_points else rng.standard_normal
    for _ in range(trials):
        Z = draw((n, p))
        Z[:, 0] += signal
        w = lapack.dposv(Z @ Z.T, np.ones(n))[1] @ Z if p >= n else lapack.dposv(Z.T @ Z, Z.sum(axis=0))[1]
        if test_points:
            errors.append(np.mean(draw((test_points, p)) @ w + signal * w[0] < 0))
        else:
            errors.append(ndtr(-signal * w[0] / np.linalg.norm(w)))
    return errors


def plain_network_trials(n, d, s, test_points, trials):
    """The variance and the bias, by Cholesky for a wide network and the pseudo-inverse for a narrow one."""
    rng, scales, results = np.random.default_rng(0), np.arange(1, d + 1) ** -1.5, []
    for _ in range(trials):
        X, X_test = rng.standard_normal((n, d)) * scales, rng.standard_normal((test_points, d)) * scales
        X_noisy = X + rng.standard_normal((n, d)) / d
        W, teacher = rng.standard_normal((s, d)) / math.sqrt(s), rng.standard_normal(s)
        Z, Z_noisy, Z_test = (np.maximum(points @ W.T, 0) for points in (X, X_noisy, X_test))
        if s > n:
            A = cho_solve(cho_factor(Z_noisy @ Z_noisy.T), Z_noisy @ Z_test.T).T
        else:
            A = Z_test @ np.linalg.pinv(Z_noisy)
        results.append((np.sum(A**2) / test_points, np.mean((A @ (Z @ teacher) - Z_test @ teacher) ** 2)))
    return results


def plain_kernel(X, Y):
    lengths = np.outer(np.linalg.norm(X, axis=1), np.linalg.norm(Y, axis=1))
    cosine = np.clip(X @ Y.T / lengths, -1, 1)
    return lengths * (np.sqrt(1 - cosine**2) + (np.pi - np.arccos(cosine)) * cosine) / (2 * np.pi)


def plain_sample(n, mean):
    rng = np.random.default_rng(0)
    y, X = np.where(rng.random(n) < 0.5, 1.0, -1.0), rng.standard_normal((n, len(mean)))
    X += y[:, None] * mean
    return X, y


def plain_summary(values):
    trials = values.sizes["trial"]
    mean, error = values.mean("trial"), values.std("trial", ddof=1) / math.sqrt(trials)
    reach = stdtrit(trials - 1, 0.975) * error
    return mean, mean - reach, mean + reach


def mixtures():
    """The simulation also decides whether each draw is separable, which is much of its work when p < n."""
    for workload, size, options in [
        ("n=3, p=10", {"n": 3, "p": 10, "trials": 10_000}, {}),
        ("n=100, p=20", {"n": 100, "p": 20, "trials": 1000}, {}),
        ("n=p=100", {"n": 100, "p": 100, "trials": 500}, {}),
        ("n=50, p=500, uniform noise", {"n": 50, "p": 500, "trials": 50}, {"test_points": 1000}),
        ("n=10, p=30, uniform noise", {"n": 10, "p": 30, "trials": 1000}, {"test_points": 100}),
    ]:
        noise = "uniform" if options else "gaussian"
        ours = partial(gmm.simulate, **size, **options, snr=SNR, classifier="ls", noise=noise, **ONE_CORE)
        plain = partial(plain_mixture_trials, **size, **options)
        yield f"Mixture, least squares, {workload}", "a loop that finds the error alone", ours, plain


def networks():
    for n, d, s, test_points, trials in [
        (10, 5, 30, 100, 500),
        (200, 14, 2000, 2000, 4),
        (100, 10, 500, 100, 20),
        (1000, 30, 500, 2000, 2),
        (100, 1000, 500, 2000, 2),
    ]:
        size = {"n": n, "d": d, "s": s, "test_points": test_points, "trials": trials}
        yield (
            f"ReLU network, n={n:,}, d={d:,}, s={s:,}, {test_points:,} test points",
            "a loop with " + ("Cholesky" if s > n else "the pseudo-inverse"),
            partial(relu.simulate, **size, **ONE_CORE),
            partial(plain_network_trials, **size),
        )


def building_blocks():
    rng, model = np.random.default_rng(0), gmm.Mixture.from_snr(p=5000, snr=SNR)
    weights, X, Y = (rng.standard_normal(shape) for shape in [(1000, 5000), (2000, 20), (3000, 20)])
    values = xr.DataArray(rng.random((200, 20_000)), dims=("p", "trial"))
    for workload, ours, plain in [
        (
            "Mixture.sample, 1,000 × 5,000",
            lambda: model.sample(1000, 0),
            lambda: plain_sample(1000, model.mean),
        ),
        (
            "Mixture.error, 1,000 classifiers",
            lambda: model.error(weights),
            lambda: ndtr(-(weights @ model.mean) / np.linalg.norm(weights, axis=1)),
        ),
        ("arccos_kernel, 2,000 × 3,000", lambda: relu.arccos_kernel(X, Y), lambda: plain_kernel(X, Y)),
        ("summarize, 200 × 20,000", lambda: summarize(values), lambda: plain_summary(values)),
    ]:
        yield workload, "the formula, written out", ours, plain


def plain_ranks(p):
    values = 1 / np.arange(float(p), 0, -1)
    sums, squares = np.cumsum(values), np.cumsum(values**2)
    return xr.Dataset({"r": ("k", (sums / values)[::-1]), "R": ("k", (sums**2 / squares)[::-1])})


def plain_implicit_ridge(n, p):
    values = 1 / np.arange(1.0, p + 1)
    return brentq(lambda kappa: np.sum(values / (values + kappa)) - n, 0, values.sum() / n, xtol=1e-16)


def plain_regression_trials(n, p, trials):
    """The exact bias and variance, for uniform inputs and the first feature as the signal."""
    rng, results = np.random.default_rng(0), []
    for _ in range(trials):
        X = rng.uniform(-math.sqrt(3), math.sqrt(3), (n, p))
        responses = np.linalg.inv(X @ X.T) @ X
        errors = X[:, 0] @ responses
        errors[0] -= 1
        results.append((errors @ errors, np.vdot(responses, responses)))
    return results


def plain_descent(X, y, steps):
    short = min(X, X.T, key=len)
    weights, rate = np.zeros(X.shape[1]), 1 / np.linalg.eigvalsh(short @ short.T)[-1]
    for _ in range(steps):
        weights += rate * ((y - X @ weights) @ X)
    return weights


def plain_split(Z, Z_test, teacher):
    responses = cho_solve(cho_factor(Z @ Z.T), Z @ Z_test.T)
    return np.sum(responses**2) / len(Z_test), np.mean((Z @ teacher @ responses - Z_test @ teacher) ** 2)


def other_calls():
    rng, decay = np.random.default_rng(0), linear.Spectrum.power_law(1)
    Z, Z_test, teacher = (rng.standard_normal(shape) for shape in [(70, 900), (300, 900), 900])
    for p in (3000, 300_000):
        ranks = partial(linear.theory.effective_ranks, p, np.arange(p), covariance=decay)
        yield f"effective_ranks, every k of {p:,}", "cumulative sums", ranks, partial(plain_ranks, p)
    yield (
        "implicit_ridge, p=100,000",
        "SciPy's brentq",
        partial(linear.theory.implicit_ridge, 100, 100_000, covariance=decay),
        partial(plain_implicit_ridge, 100, 100_000),
    )
    for n, p, trials in [(10, 30, 1000), (100, 100, 50), (100, 1500, 30)]:
        yield (
            f"Regression, n={n}, p={p:,}, uniform inputs",
            "a loop with the inverse",
            partial(linear.simulate, n=n, p=p, direction="first", noise="uniform", trials=trials, **ONE_CORE),
            partial(plain_regression_trials, n, p, trials),
        )
    for n, p in [(9000, 12), (700, 900)]:
        X, y = rng.standard_normal((n, p)), rng.standard_normal(n)
        yield (
            f"gradient_descent, {n:,} × {p}, 1,000 steps",
            "a loop that records nothing",
            partial(gradient_descent, X, y),
            partial(plain_descent, X, y, 1000),
        )
    yield (
        "decompose_risk, n=70, s=900",
        "Cholesky, for two of its results",
        lambda: relu.decompose_risk(Z, Z_test, Z @ teacher, Z_test @ teacher, best_coef=teacher),
        partial(plain_split, Z, Z_test, teacher),
    )


def curve(points):
    figure = Figure()
    figure.subplots().plot(np.sin(np.linspace(0, 9, points)))
    return figure


def figures():
    """The baseline makes the same pixels, but no outline of the data and a file over twice the size."""
    words = {"name": "curve", "caption": "A curve.", "alt": "A curve."}

    def save(*sizes):
        for points in sizes:
            curve(points).savefig(io.BytesIO(), dpi=160)

    def quietly(call):
        with redirect_stdout(io.StringIO()):
            call()

    for workload, ours, sizes in [
        ("show, 30 points", lambda: show(curve(30), **words), [30]),
        ("show, a million points", lambda: show(curve(10**6), **words), [10**6]),
        ("slider, 6 frames", lambda: slider(curve, range(30, 36), label="points", **words), range(30, 36)),
    ]:
        yield workload, "Matplotlib's savefig", partial(quietly, ours), partial(save, *sizes)


def rows():
    with threadpool_limits(1):
        for group in (mixtures, networks, building_blocks, other_calls, figures):
            for workload, baseline, ours, plain in group():
                yield Row(workload, baseline, *race(ours, plain, budget=2.0), "2×")
