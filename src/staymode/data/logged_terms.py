"""Places and commands in a log's own terms, such as degrees or the body's frame, beside those that a model uses."""

from collections.abc import Mapping

from staymode.data.arrays import Floats
from staymode.data.frames import HEADING, LOCAL, WORLD, as_latlon, rotate, to_latlon, to_local
from staymode.data.transitions import Schema
from staymode.errors import InputError

_SPELLINGS = (("lat", "latitude"), ("lon", "lng", "longitude"))


def has_map(schema: Schema) -> bool:
    """Whether the states hold a place on the Earth."""
    return bool(schema.origin) and set(LOCAL) <= set(schema.state)


def latlon_axis(name: str, schema: Schema) -> int | None:
    """0 if `name` means latitude for this schema, by the log's own name or a usual one; 1 for longitude."""
    if not has_map(schema) or name in schema.state:
        return None
    for axis, spellings in enumerate(_SPELLINGS):
        if name.strip().casefold() in (*spellings, *map(str.casefold, schema.latlon[axis : axis + 1])):
            return axis
    return None


def localised(place: Mapping[str, float], schema: Schema) -> dict[str, float]:
    """A place by name, with any latitude and longitude replaced by the states `east` and `north`."""
    axes = {name: axis for name in place if (axis := latlon_axis(str(name), schema)) is not None}
    if not axes:
        return dict(place)
    if sorted(axes.values()) != [0, 1] or set(LOCAL) & set(place):
        raise InputError("A place needs one latitude and one longitude, or else east and north.")
    latlon = as_latlon("A place", [place[name] for name in sorted(axes, key=axes.__getitem__)])
    others = {name: value for name, value in place.items() if name not in axes}
    return others | dict(zip(LOCAL, to_local(latlon, schema.origin).tolist()))


def in_logged_terms(states: Floats, controls: Floats, schema: Schema) -> dict[str, Floats]:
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
