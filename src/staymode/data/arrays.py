"""Users' numbers turned into checked float64 arrays."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from staymode.errors import InputError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def unmasked(values: Any) -> Any:
    """`values` with NaN for whatever a masked array hides, which NumPy's conversions would bring back."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, list | tuple) and any(isinstance(item, np.ma.MaskedArray) for item in values):
        return [unmasked(item) for item in values]
    return values


def _as_floats(name: str, values: ArrayLike) -> Floats:
    try:
        return np.array(unmasked(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a regular array of numbers ({error}).") from None


def as_rows(name: str, values: ArrayLike, width: int | None = None) -> Floats:
    """A finite (rows, width) copy. A flat array is one row if it is `width` long, else one column."""
    array = _as_floats(name, values)
    if array.ndim == 1:
        array = array[None, :] if len(array) == width else array[:, None]
    if array.ndim != 2 or width not in (None, array.shape[1]):
        raise InputError(
            f"{name} must have shape (rows, {'columns' if width is None else width}), "
            f"but its shape is {np.shape(values)}."
        )
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name} holds a NaN, a masked or an infinite value in row {row}, column {column}.")
    return array


def as_vector(name: str, values: ArrayLike, size: int, *, free: bool = False) -> Floats:
    """A (size,) copy: finite, unless `free` lets NaN or None stand for "any value"."""
    array = np.atleast_1d(_as_floats(name, values))
    if array.shape != (size,):
        raise InputError(f"{name} must hold {size} numbers, but its shape is {array.shape}.")
    if np.isinf(array).any() or (np.isnan(array).all() if free else np.isnan(array).any()):
        raise InputError(f"{name} must be finite, but it is {array.tolist()}.")
    return array


def as_count(name: str, value: object, limit: int, *, least: int = 1) -> int:
    """A whole number from `least` to `limit`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= limit:
        raise InputError(f"{name} must be a whole number from {least} to {limit:,}, but it is {value!r}.")
    return int(value)


def as_probability(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, but it is {value!r}.")
    return float(value)


def wrap_angle(radians: Any) -> Any:
    """The same angle in [−π, π). Works on NumPy and JAX arrays."""
    return (radians + np.pi) % (2 * np.pi) - np.pi
