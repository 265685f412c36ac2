"""Each simulation's revision is tied to a few seeded numbers.

A store trusts the revision to say which sampler drew its trials. If a change alters these numbers, and the
present revision has been released, raise the simulation's `identity`, and enter the new revision and numbers
here. A simulation needs a row for each of its routes.
"""

import json
import math
from functools import partial

import numpy as np
import pytest

from companion import gmm, learning_curve, linear, relu

POINTS = np.random.default_rng(0).standard_normal((40, 30))
GMM = partial(gmm.simulate, n=12, p=40, snr=3)
LINEAR = partial(linear.simulate, n=12, p=40, snr=1, label_noise=0.5)
RELU = partial(relu.simulate, n=12, d=3, test_points=10)

# name: (call, variable)
CALLS = {
    "gmm svm": (GMM, "q_argument"),
    "gmm ls": (partial(GMM, classifier="ls", label_noise=0.1), "q_argument"),
    "gmm spiked": (partial(GMM, covariance=gmm.Spiked(9), classifier="ls", ridge=1), "q_argument"),
    "gmm decaying": (partial(GMM, covariance=gmm.Spectrum.power_law(1), classifier="ls"), "q_argument"),
    "gmm laplace": (partial(GMM, noise="laplace", test_points=5, classifier="ls"), "q_argument"),
    "linear wide": (LINEAR, "excess_risk"),
    "linear tall": (partial(LINEAR, p=5), "excess_risk"),
    "linear decaying": (partial(LINEAR, covariance=linear.Spectrum.power_law(1).grouped(1)), "excess_risk"),
    "linear laplace": (partial(LINEAR, noise="laplace"), "excess_risk"),
    "linear signs": (partial(LINEAR, labels="sign", classifier="ls", label_noise=0), "error"),
    "relu finite": (partial(RELU, s=60), "variance"),
    "relu kernel": (partial(RELU, s=math.inf), "variance"),
    "learning_curve": (partial(learning_curve, POINTS, POINTS[:, 0] ** 2, n=10, classifier="ls"), "error"),
}
# name: (revision, the variable in the first two trials with rng=0)
SEEDED = {
    "gmm svm": (4, [1.00715, 0.941611]),
    "gmm ls": (4, [0.98894, 0.572726]),
    "gmm spiked": (4, [1.32217, 0.802159]),
    "gmm decaying": (4, [6.19172, 5.22673]),
    "gmm laplace": (4, [1.14048, 0.956926]),
    "linear wide": (2, [0.87062, 0.848428]),
    "linear tall": (2, [0.556441, 0.170152]),
    "linear decaying": (2, [0.236017, 0.260834]),
    "linear laplace": (2, [0.947829, 1.00724]),
    "linear signs": (2, [0.335001, 0.387436]),
    "relu finite": (2, [48.3605, 7.01843]),
    "relu kernel": (2, [19.3995, 4.15629]),
    "learning_curve": (1, [3.68121, 3.96213]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_revision_always_gives_the_same_numbers(name, tmp_path):
    call, variable = CALLS[name]
    found = call(trials=2, rng=0, store=tmp_path)[variable].values.tolist()
    revision = json.loads((tmp_path / "manifest.json").read_bytes())["revision"]
    assert (revision, found) == (SEEDED[name][0], pytest.approx(SEEDED[name][1], rel=2e-4))


@pytest.mark.parametrize("name", CALLS)
def test_the_first_trial_does_not_depend_on_how_many_follow_so_a_store_can_replay_it(name):
    call, variable = CALLS[name]
    one, many = (call(trials=trials, rng=0)[variable][0].item() for trials in (1, 40))
    assert one == pytest.approx(many, rel=1e-6)
