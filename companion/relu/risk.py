"""The parts of the excess risk: Lemma 1 of the paper."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import companion
from companion._checks import Floats, finite_array, number
from companion._memory import room_for
from companion.relu.checks import LARGEST_RIDGE, matching_rows, scale, vector
from companion.relu.devices import CPU
from companion.relu.fits import fit_from_features


@dataclass(frozen=True)
class Risk:
    """The parts of the excess risk of one fit, averaged exactly over the label noise.

    Attributes
    ----------
    variance
        The mean, over test points, of the variance of the prediction.
    bias
        The mean squared distance of the mean prediction from the truth.
    excess_risk
        ``bias + variance``.
    paper_bias
        The paper's ``B_R``: the error in recovering the best network from its own values on the features
        that were fitted.
    misspecification
        The paper's ``M_R``: the best network's error, plus the mean square of the fit to its training errors.
    rank
        The rank of the training features.
    interpolates
        Whether the fit reproduces every set of labels: the rank is n and the ridge is 0.
    """

    variance: float
    bias: float
    excess_risk: float
    paper_bias: float
    misspecification: float
    rank: int
    interpolates: bool


def decompose_risk(
    Z: ArrayLike,
    Z_test: ArrayLike,
    f: ArrayLike,
    f_test: ArrayLike,
    *,
    best_coef: ArrayLike | None = None,
    Z_clean: ArrayLike | None = None,
    label_noise: float = 1.0,
    ridge: float = 0.0,
) -> Risk:
    """Split the risk of the minimum-norm fit of ``f + noise`` on the features ``Z``, as Lemma 1 does.

    Without ``Z_clean``, ``excess_risk <= 3 * (misspecification + paper_bias + variance)`` always holds.

    Parameters
    ----------
    Z, Z_test
        Training and test features, of shapes (n, s) and (m, s).
    f, f_test
        The true function's values: the training labels without their noise, and the test labels.
    best_coef
        The coefficients of the best network, the paper's ``beta_H``. By default they are fitted to
        ``f_test`` by least squares, which is sound only with many more test points than features.
    Z_clean
        The features of the inputs that gave ``f``, if ``Z`` comes from corrupted ones. The effect of the
        corruption then counts in ``bias`` alone, and not as misspecification.
    label_noise
        The standard deviation of the label noise.
    ridge
        The fit minimises ``|y - Z @ coef|**2 + ridge * |coef|**2``.

    Examples
    --------
    >>> from companion import relu
    >>> risk = relu.decompose_risk([[2, 0]], [[1, 0], [0, 1]], f=[2], f_test=[1, 1])
    >>> round(risk.variance, 6), round(risk.bias, 6), risk.interpolates
    (0.125, 0.5, True)
    """
    train, test = matching_rows("Z", Z, "Z_test", Z_test)
    (n, s), m = train.shape, len(test)
    labels, truth = vector("f", f, n, "row of Z"), vector("f_test", f_test, m, "row of Z_test")
    clean = train if Z_clean is None else finite_array("Z_clean", Z_clean, ndim=2)
    if clean.shape != train.shape:
        raise ValueError(f"Z_clean must have the shape of Z, {train.shape}, but it has {clean.shape}")
    noise, ridge = scale("label_noise", label_noise), number("ridge", ridge, low=0, high=LARGEST_RIDGE)
    room_for(1, 8.0 * (4 * n * s + 2 * m * min(n, s)), f"Z of shape {train.shape} with {m} rows of Z_test")
    if best_coef is None:
        coef = companion.min_norm(test, truth, exact=True).coef
    else:
        coef = vector("best_coef", best_coef, s, "column of Z")

    fit = fit_from_features(CPU, train[None], test[None], ridge)

    def error(labels: Floats, truth: Floats) -> float:
        return float(fit.error(labels[None], truth[None]).item())

    best, fitted, rank = test @ coef, train @ coef, int(fit.rank[0])
    missed = labels - (fitted if Z_clean is None else clean @ coef)
    variance, bias = noise**2 * fit.variance().item(), error(labels, truth)
    return Risk(
        variance=variance,
        bias=bias,
        excess_risk=bias + variance,
        paper_bias=error(fitted, best),
        misspecification=error(missed, np.zeros(m)) + float(np.mean((truth - best) ** 2)),
        rank=rank,
        interpolates=rank == n and ridge == 0,
    )
