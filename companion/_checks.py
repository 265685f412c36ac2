"""Argument checks. Every error names the argument at fault."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EPS = float(np.finfo(np.float64).eps)
_WHOLE_TOLERANCE = 1e-14  # relative: a power taken through logarithms is off by some ten roundings


def number(name: str, value: Any, *, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite real number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        result = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for float64") from None
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, not {value}")
    if result < low:
        raise ValueError(f"{name} must be at least {low:g}, not {value}")
    if result > high:
        raise ValueError(f"{name} must be at most {high:g}, not {value}")
    return result


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    result = number(name, value)
    if result <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return result


def nearly_whole(value: float) -> bool:
    """Whether only rounding parts a number from a whole one, as in ``np.geomspace(16, 1024, 7)``."""
    return math.isfinite(value) and abs(value - round(value)) <= _WHOLE_TOLERANCE * abs(value)


def count(name: str, value: Any, *, low: int = 1, high: float = 2**62) -> int:
    """A whole number in [low, high]. Whole floats such as 1e9 pass."""
    if not nearly_whole(number(name, value, low=low, high=high)):
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(round(value))  # noqa: RUF046  # NumPy's integers round to themselves


def counts(name: str, values: Any, *, low: int = 1) -> NDArray[np.int64]:
    """A flat sequence, of which each entry is a `count`."""
    array = np.asarray(values)
    if array.dtype.kind not in "iu" or not array.size:
        return np.array([count(name, each, low=low) for each in values], np.int64)
    count(name, array.min(), low=low)
    count(name, array.max(), low=low)
    return array.astype(np.int64)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of the named options."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def random_generator(rng: Any) -> np.random.Generator:
    """The Generator for a seed, as NumPy reads it."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a non-negative integer, a Generator or None, not {rng!r}") from None


def real_array(name: str, value: Any, *, ndim: int | None = None) -> Floats:
    """A non-empty float64 array, which may be the caller's own: never write to it."""
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, and only dense input is supported: pass {name}.toarray()")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimension(s), but its shape is {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array


def finite_array(name: str, value: Any, *, ndim: int | None = None) -> Floats:
    """A `real_array` without NaN or infinity."""
    array = real_array(name, value, ndim=ndim)
    finite = np.isfinite(array)
    if not finite.all():
        where = tuple(int(i) for i in np.unravel_index(np.argmin(finite), array.shape))
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array[where]) else 'infinity'} at {where}")
    return array


def check_unambiguous(**arguments: Any) -> None:
    """Refuse masked entries, and pandas objects whose indexes list the same rows in different orders."""
    first_name, first = "", None
    for name, value in arguments.items():
        if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
            raise ValueError(f"{name} has masked entries: drop those rows, or fill them in")
        if not hasattr(value, "iloc"):
            continue
        if first is None:
            first_name, first = name, value.index
        elif len(first) == len(value) and not first.equals(value.index) and set(first) == set(value.index):
            raise ValueError(
                f"{first_name} and {name} have the same index in a different order: pass "
                f"{name}.loc[{first_name}.index] to match rows by label, or {name}.to_numpy() by position"
            )


def precision_of(X: Any) -> float:
    """The relative spacing of the numbers in X as the user holds it: for a frame, in its coarsest column."""
    dtype = getattr(X, "dtype", None)
    if dtype is np.dtype(np.float64):
        return EPS
    types = set(getattr(X, "dtypes", ())) if dtype is None else {dtype}
    names = " ".join(map(str, types)).lower()  # NumPy, pandas and Arrow agree on little but the name
    short = np.float16 if "float16" in names else np.float32 if "float32" in names else np.float64
    return float(np.finfo(short).eps)
