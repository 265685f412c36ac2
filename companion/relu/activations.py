"""Activations: each is one record of its function, its derivative and, where that is known, its kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from companion._checks import Floats, choice
from companion.relu.devices import CPU, Array, Device
from companion.relu.kernel import ARC_COSINE, Kernel

ActivationLike = str | Callable[[Any], Any]

_LARGEST_VALUE = 1e100  # sums of products of two values stay finite
_DIFFERENCE = 1e-5  # near the cube root of epsilon, where a central difference is most accurate


@dataclass(frozen=True)
class Activation:
    """What the simulations and the training need to know about an activation.

    Attributes
    ----------
    apply
        The function, on an array of a device, which it may overwrite.
    slope
        Its derivative, given the arguments and the function's values at them.
    kernel
        The limit of the features' inner products at infinite width, if it has a closed form.
    homogeneous
        Whether a positive factor on the argument passes through to the value.
    """

    apply: Callable[[Device, Array], Array]
    slope: Callable[[Floats, Floats], Floats]
    kernel: Kernel | None = None
    homogeneous: bool = False


def _softplus(device: Device, a: Array) -> Array:
    xp = device.xp
    values = xp.abs(a)
    values *= -1.0
    values = xp.log1p(xp.exp(values))
    values += device.rectify(a)
    return values


def _sigmoid(device: Device, a: Array) -> Array:
    a *= 0.5
    values = device.xp.tanh(a)
    values *= 0.5
    values += 0.5
    return values


RELU = Activation(
    apply=lambda device, a: device.rectify(a),
    slope=lambda a, value: (value > 0).astype(float),
    kernel=ARC_COSINE,
    homogeneous=True,
)
_NAMED = {
    "relu": RELU,
    "sigmoid": Activation(_sigmoid, slope=lambda a, value: value * (1 - value)),
    "softplus": Activation(_softplus, slope=lambda a, value: -np.expm1(-value)),
    "tanh": Activation(lambda device, a: device.xp.tanh(a), slope=lambda a, value: 1 - value**2),
}


def _checked(function: Callable[[Any], Any], device: Device, a: Array) -> Array:
    """A user's function, which always receives a matrix."""
    xp = device.xp
    matrix = xp.reshape(a, (-1, a.shape[-1]))
    values = function(matrix)
    if getattr(values, "shape", None) != matrix.shape or not xp.isdtype(
        values.dtype, ("bool", "integral", "real floating")
    ):
        raise ValueError("activation must map an array to a real array of the same shape")
    values = xp.astype(values, xp.float64, copy=False)
    if not float(xp.max(xp.abs(values))) < _LARGEST_VALUE:
        raise ValueError(f"activation returned NaN, infinity or a value above {_LARGEST_VALUE:g}")
    return xp.reshape(values, a.shape)


def as_activation(activation: ActivationLike) -> Activation:
    """The record for a name, or for a user's function, which is differentiated by central differences."""
    if not callable(activation):
        return _NAMED[choice("activation, unless it is a function,", activation, _NAMED)]
    apply = partial(_checked, activation)
    return Activation(
        apply,
        lambda a, value: (apply(CPU, a + _DIFFERENCE) - apply(CPU, a - _DIFFERENCE)) / (2 * _DIFFERENCE),
    )
