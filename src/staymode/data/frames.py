"""Latitude and longitude as local metres, and commands in the body's frame as commands in the world's."""

from collections.abc import Sequence

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from staymode.data.arrays import Floats, as_vector
from staymode.errors import InputError

HEADING = "heading"
LOCAL = ("east", "north")
WORLD = ("world_x", "world_y")

_EARTH_RADIUS = 6_371_000.0


def as_latlon(name: str, place: ArrayLike) -> tuple[float, float]:
    """A checked latitude and longitude, in degrees."""
    latitude, longitude = as_vector(name, place, 2).tolist()
    if abs(latitude) > 90 or abs(longitude) > 360:
        raise InputError(f"{name} must be a latitude and a longitude in degrees, but it is {latitude}, {longitude}.")
    return latitude, longitude


def to_local(latlon: ArrayLike, origin: Sequence[float]) -> Floats:
    """(..., 2) degrees as metres east and north of `origin`, on the plane that touches WGS 84 there."""
    latitude, longitude = np.moveaxis(np.asarray(latlon, dtype=float), -1, 0)
    east, north, _ = pymap3d.geodetic2enu(latitude, longitude, 0.0, origin[0], origin[1], 0.0)
    return np.stack([east, north], axis=-1)


def to_latlon(local: ArrayLike, origin: Sequence[float]) -> Floats:
    """The inverse of `to_local`."""
    east, north = np.moveaxis(np.asarray(local, dtype=float), -1, 0)
    up = -(east**2 + north**2) / (2 * _EARTH_RADIUS)  # The ground falls away from the plane.
    latitude, longitude, _ = pymap3d.enu2geodetic(east, north, up, origin[0], origin[1], 0.0)
    return np.stack([latitude, longitude], axis=-1)


def rotate(vectors: ArrayLike, angles: ArrayLike) -> Floats:
    """(..., 2) vectors turned from the first axis towards the second. A heading turns body into world."""
    x, y = np.moveaxis(np.asarray(vectors, dtype=float), -1, 0)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def rebased(values: Floats, names: Sequence[str], old: Sequence[float], new: Sequence[float]) -> Floats:
    """Rows whose `east` and `north` are measured from the origin `old`, measured from `new`."""
    columns = [names.index(name) for name in LOCAL if name in names]
    if len(columns) == 1:
        raise InputError(f"These transitions have the origin {tuple(old)}; read them with origin={tuple(new)}.")
    values = values.copy()
    if columns:
        values[:, columns] = to_local(to_latlon(values[:, columns], old), new)
    return values
