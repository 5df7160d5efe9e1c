"""What a name stands for: a column as it was logged, or one worked out from others, such as a heading."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from staymode.data import HEADING, LOCAL, WORLD, Floats, Schema, frames
from staymode.errors import InputError
from staymode.logs import quaternions
from staymode.logs.conditions import Condition
from staymode.logs.log import Column, Log
from staymode.logs.names import as_names, key, listed
from staymode.logs.table import Table

NEXT = "_next"


@dataclass(frozen=True)
class Channel:
    """`convert` takes the values of `columns` side by side. Without it, the one column is used as it is."""

    columns: Sequence[Column]
    convert: Callable[[Floats], Floats] | None = None

    @property
    def table(self) -> Table:
        return self.columns[0].table


def sources(name: str, schema: Schema) -> tuple[str, ...]:
    """The logged names that `name` is worked out from, or nothing if it is logged itself."""
    if name in LOCAL:
        return schema.latlon
    if name in WORLD:
        return schema.body_frame and schema.body_frame + schema.heading
    return schema.heading if name == HEADING else ()


def used(schema: Schema) -> list[str]:
    """The inputs, and the columns that the filter tests."""
    return [*schema.inputs, *(Condition.parse(clause).name for clause in schema.where)]


def needed(schema: Schema) -> list[str]:
    """The logged names without which there are no transitions."""
    return list(dict.fromkeys(own for name in used(schema) for own in sources(name, schema) or (name,)))


def optional(schema: Schema) -> list[str]:
    """The other names that a reader may look for."""
    derived = [name for name in schema.inputs if sources(name, schema)]
    return [*schema.next_state, *as_names(schema.time), *filter(None, [schema.episode]), *derived]


def is_derived(log: Log, name: str, schema: Schema) -> bool:
    """A table that staymode wrote has `east` itself, and not the latitude that it came from."""
    own = sources(name, schema)
    return bool(own) and (all(map(log.holds, own)) or not log.matches(name))


def channel(log: Log, name: str, schema: Schema) -> Channel:
    base = name.removesuffix(NEXT)
    if base in WORLD or not is_derived(log, base, schema):
        found = Channel([log.find(name)])
    elif base in LOCAL:
        columns = _latlon(log, [own + name.removeprefix(base) for own in schema.latlon])
        return Channel(columns, lambda values: frames.to_local(degrees(values), schema.origin)[:, LOCAL.index(base)])
    else:
        names = [own + name.removeprefix(base) for own in schema.heading]
        if len(names) > 1 or not log.matches(names[0]):
            return Channel(quaternions.find(log, names), lambda parts: _heading(names, parts))
        found = Channel([log.find(names[0])])
    if base in schema.angles or (base == HEADING and schema.heading):
        _refuse_degrees(found.columns[0])
    return found


def twin(log: Log, name: str, schema: Schema) -> str | None:
    """The name of a state's next value, if the log has it: `x_next`, or `s_next[0]` for `s[0]`."""
    if is_derived(log, name, schema):
        return name + NEXT if all(log.holds(own + NEXT) for own in sources(name, schema)) else None
    return next(filter(log.matches, (name + NEXT, re.sub(r"(\[\d+\])?$", rf"{NEXT}\1", name, count=1))), None)


def time_column(table: Table, schema: Schema) -> int | None:
    """The position of the column of times. Files that call it differently are each given their own name."""
    alone = Log.of(table)
    names = (schema.time, *as_names(schema.time)) if schema.time else ()
    return next((alone.find(name).position for name in names if alone.matches(name)), None)


def is_timed(table: Table, schema: Schema) -> bool:
    return table.clock is not None or time_column(table, schema) is not None


def fitted_to(log: Log, schema: Schema) -> Schema:
    """`schema` with what the first log decides: the items of whole vectors, and the origin."""
    lists = ("state", "control", "context", "next_state", "angles", "body_frame")
    items = {
        part: tuple(
            item for name in getattr(schema, part) for item in ([name] if sources(name, schema) else log.items(name))
        )
        for part in lists
    }
    schema = replace(schema, **items)  # type: ignore[arg-type]
    if schema.origin or not schema.latlon:
        return schema
    columns = _latlon(log, schema.latlon)
    fixes = degrees(columns[0].table.numbers([column.position for column in columns]).values)
    fixes = fixes[~np.isnan(fixes).any(axis=1)]
    if not len(fixes):
        raise InputError(f"{listed(schema.latlon)} of {log.label} hold no latitude and longitude in degrees.")
    # A receiver's first fixes can be far off, and a median of longitudes fails at the date line.
    return replace(schema, origin=tuple(fixes[np.argsort(fixes[:, 0])[len(fixes) // 2]].tolist()))


def degrees(latlon: Floats) -> Floats:
    """Latitudes and longitudes, from degrees or MAVLink's whole 10⁻⁷ degrees. (0, 0) means that there is no fix."""
    fixes = latlon[np.abs(latlon).sum(axis=1) > 0]
    if len(fixes) and np.median(np.abs(fixes).max(axis=1)) > 1e5 and (fixes == np.round(fixes)).all():
        latlon = latlon / 1e7
    sound = (np.abs(latlon) <= [90, 360]).all(axis=1) & (latlon != 0).any(axis=1)
    return np.where(sound[:, None], latlon, np.nan)


def _latlon(log: Log, names: Sequence[str]) -> list[Column]:
    table, positions = log.find_together(names)
    columns = [Column(table, position) for position in positions]
    if re.search(r"\b(lon|lng)", key(columns[0].name)) and re.search(r"\blat", key(columns[1].name)):
        raise InputError(f"latlon must name the latitude first, but it is {listed(names)}.")
    return columns


def _heading(names: Sequence[str], parts: Floats) -> Floats:
    if not quaternions.is_unit(parts):
        raise InputError(f"heading names {listed(names)}, which is no quaternion, since its length isn't 1.")
    return quaternions.heading(parts)


def _refuse_degrees(column: Column) -> None:
    if re.search(r"(\b|_)deg(rees?)?\b|°", f"{column.name} {column.table.units.get(column.position, '')}", re.I):
        twin = f"{column.name}_rad"
        advice = f"use {twin!r}" if twin in column.table.names else "convert it to radians"
        raise InputError(f"The angle {column.name!r} is in degrees; {advice}.")
