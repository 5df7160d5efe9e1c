"""Latitude and longitude as local metres, and commands in the body's frame as commands in the world's."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from staymode.data.arrays import Floats, as_vector
from staymode.errors import InputError

if TYPE_CHECKING:
    from staymode.data.transitions import Schema

HEADING = "heading"
LOCAL = ("east", "north")
WORLD = ("world_x", "world_y")

_EARTH_RADIUS = 6_371_000.0
_SPELLINGS = (("lat", "latitude"), ("lon", "lng", "longitude"))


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


def has_map(schema: "Schema") -> bool:
    """Whether the states hold a place on the Earth."""
    return bool(schema.origin) and set(LOCAL) <= set(schema.state)


def latlon_axis(name: str, schema: "Schema") -> int | None:
    """0 if `name` means latitude for this schema, by the log's own name or a usual one; 1 for longitude."""
    if not has_map(schema) or name in schema.state:
        return None
    for axis, spellings in enumerate(_SPELLINGS):
        if name.strip().casefold() in (*spellings, *map(str.casefold, schema.latlon[axis : axis + 1])):
            return axis
    return None


def localised(place: Mapping[str, float], schema: "Schema") -> dict[str, float]:
    """A place by name, with any latitude and longitude replaced by the states `east` and `north`."""
    axes = {name: axis for name in place if (axis := latlon_axis(str(name), schema)) is not None}
    if not axes:
        return dict(place)
    if sorted(axes.values()) != [0, 1] or set(LOCAL) & set(place):
        raise InputError("A place needs one latitude and one longitude, or else east and north.")
    latlon = as_latlon("A place", [place[name] for name in sorted(axes, key=axes.__getitem__)])
    others = {name: value for name, value in place.items() if name not in axes}
    return others | dict(zip(LOCAL, to_local(latlon, schema.origin).tolist()))


def in_logged_terms(states: Floats, controls: Floats, schema: "Schema") -> dict[str, Floats]:
    """A path's latitudes and longitudes (T + 1) and body-frame commands (T), under the log's own names.

    Each is given only if the logs were converted from it; the commands also need the heading as a state.
    """
    columns: dict[str, Floats] = {}
    if has_map(schema):
        local = states[:, [schema.state.index(name) for name in LOCAL]]
        columns |= zip(schema.latlon, to_latlon(local, schema.origin).T)
    heading = next((name for name in (HEADING, *schema.heading[:1]) if name in schema.state), None)
    if schema.body_frame and heading and set(WORLD) <= set(schema.control):
        column = schema.state.index(heading)
        midway = states[:-1, column] + schema.difference(states[1:], states[:-1])[:, column] / 2
        world = controls[:, [schema.control.index(name) for name in WORLD]]
        columns |= zip(schema.body_frame, rotate(world, -midway).T)
    return {name: values for name, values in columns.items() if name not in schema.inputs}


def rebased(values: Floats, names: Sequence[str], old: Sequence[float], new: Sequence[float]) -> Floats:
    """Rows whose `east` and `north` are measured from the origin `old`, measured from `new`."""
    columns = [names.index(name) for name in LOCAL if name in names]
    if len(columns) == 1:
        raise InputError(f"These transitions have the origin {tuple(old)}; read them with origin={tuple(new)}.")
    values = values.copy()
    if columns:
        values[:, columns] = to_local(to_latlon(values[:, columns], old), new)
    return values
