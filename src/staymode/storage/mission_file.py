"""A mission file: obstacles, waypoints, the vehicle's radius and rate limits, in TOML."""

import inspect
import os
import tomllib
from pathlib import Path
from typing import Any

from staymode.data import user_path
from staymode.errors import InputError, require_choice
from staymode.limits import require_within
from staymode.obstacles import Ball, Box, Obstacle, OccupancyMap, Polygon

_SHAPES: dict[str, Any] = {"ball": Ball, "box": Box, "polygon": Polygon, "map": OccupancyMap}
_SETTINGS = ("via", "vehicle_radius", "rate_limits")
_MOST_BYTES = 2**22


def read_mission(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `plan` that the file gives: `avoid`, `via`, `vehicle_radius` and `rate_limits`.

    Each [[ball]], [[box]], [[polygon]] or [[map]] table holds that obstacle's arguments. A map's `grid` is a path from
    the mission file's folder.

    >>> from pathlib import Path
    >>> _ = Path("mission.toml").write_text("rate_limits = 0.3")
    >>> sm.read_mission("mission.toml")["rate_limits"]
    0.3
    """
    file = user_path(path)
    try:
        require_within("bytes in it", file.stat().st_size, _MOST_BYTES)
        stated = tomllib.loads(file.read_text("utf-8-sig"))
        if not stated:
            raise InputError("it is empty")
        for name in stated:
            require_choice("each key", name, [*_SETTINGS, *_SHAPES])
        avoid = [
            _obstacle(kind, table, file.parent)
            for kind, tables in stated.items()
            if kind in _SHAPES
            for table in (tables if isinstance(tables, list) else [tables])
        ]
    except (OSError, ValueError, RecursionError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"The mission {path} can't be read: {cause[:1].lower()}{cause[1:]}.") from None
    return {name: stated[name] for name in _SETTINGS if name in stated} | ({"avoid": avoid} if avoid else {})


def _obstacle(kind: str, table: Any, folder: Path) -> Obstacle:
    signature = inspect.signature(_SHAPES[kind])
    try:
        signature.bind(**table)
    except TypeError:
        raise InputError(f"a [[{kind}]] takes {', '.join(signature.parameters)}, but one has {table!r:.80}") from None
    if isinstance(table.get("grid"), str):
        table = table | {"grid": folder / user_path(table["grid"])}
    return _SHAPES[kind](**table)
