"""Columns that say when others can't be trusted: flags of validity, counts of resets, ends of episodes.

They are known by their names in PX4's and ROS's messages and ArduPilot's logs, so they count in any format, in an
export as in the log itself.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from staymode.data import Schema
from staymode.errors import InputError
from staymode.logs.conditions import Condition
from staymode.logs.log import Column, Log


class Flag(NamedTuple):
    """The column at `position` is at least `least` in a valid row."""

    position: int
    least: float


# The fields, each flag with its least valid value, and the counts that change when the estimate jumps.
_GUARDS: tuple[tuple[str, dict[str, float], tuple[str, ...]], ...] = (
    ("x|y", {"xy_valid": 1}, ("xy_reset_counter", "reset_counter")),
    ("z", {"z_valid": 1}, ("z_reset_counter", "reset_counter")),
    ("vx|vy", {"v_xy_valid": 1}, ("vxy_reset_counter", "reset_counter")),
    ("vz|z_deriv", {"v_z_valid": 1}, ("vz_reset_counter", "reset_counter")),
    ("heading|yaw", {}, ("heading_reset_counter",)),
    ("dist_bottom", {"dist_bottom_valid": 1}, ("dist_bottom_reset_counter",)),
    (r"(q|position|velocity)\[\d\]", {}, ("quat_reset_counter", "reset_counter")),
    ("lat|lon|l(at|ong)itude_deg", {"lat_lon_valid": 1, "fix_type": 2}, ("lat_lon_reset_counter",)),
    ("alt|alt_ellipsoid|altitude_(msl|ellipsoid)_m", {"alt_valid": 1, "fix_type": 3}, ("alt_reset_counter",)),
    ("terrain_alt", {"terrain_alt_valid": 1}, ("terrain_reset_counter",)),
    ("vel_([ned]_)?m_s", {"vel_ned_valid": 1}, ()),
    ("latitude|longitude|altitude", {"status.status": 0}, ()),
    ("Lat|Lng|Alt|Spd|GCrs|VZ", {"GPS.Status": 2}, ()),
    ("PN|PE", {}, ("position_resets",)),
)
# A column's name, and that of the column which says what each of its rows is about.
_SUBJECTS = (
    (r"(.*?)transform[._](translation|rotation)[._]\w", r"\1child_frame_id"),
    (r"(.*?)(?:position|velocity|effort)(_?\d+|\[\d+\])", r"\1name\2"),
)
_ENDS = re.compile("dones?|terminals?|timeouts?|terminat(ed|ions)|truncat(ed|ions)", re.I)


def guards(column: Column) -> tuple[list[Flag], list[int]]:
    """The flags that a column has beside it, and the positions of its counts of resets."""
    names = column.table.names
    group, field = re.fullmatch(r"(.*[./])?(.*)", column.name, re.S).groups("")  # type: ignore[union-attr]

    def beside(name: str) -> list[int]:
        owner, _, own = name.rpartition(".")
        # `GPS.Status` stands for the field of that message alone, in any of its instances.
        full = group + own if owner and re.fullmatch(rf"{owner}(_\d)?\.", group) else group + name
        return [names.index(full)] if full in names else []

    for fields, flags, counts in _GUARDS:
        if re.fullmatch(fields, field):
            found = [Flag(position, least) for name, least in flags.items() for position in beside(name)]
            return found, [position for name in counts for position in beside(name)]
    return [], []


def with_episodes(log: Log) -> Log:
    """A table whose flags mark the last row of each episode, as in reinforcement learning, with those episodes."""
    table = log.tables[0]
    flags = [position for position, name in enumerate(table.names) if _ENDS.fullmatch(name)]
    if len(log.tables) > 1 or not flags or table.clock is not None or table.episodes is not None:
        return log
    ends = (table.numbers(flags).values == 1).any(axis=1)
    return replace(log, tables=[replace(table, episodes=np.cumsum(np.r_[0.0, ends[:-1]]))])


def require_one_subject(columns: Sequence[Column], schema: Schema) -> None:
    """Refuse an export of `/tf` or `/joint_states` in which one column is about now one thing and now another."""
    chosen = [*filter(None, [schema.episode]), *(Condition.parse(clause).name for clause in schema.where)]
    for column in columns:
        table, alone = column.table, Log.of(column.table)
        for pattern, subject in _SUBJECTS:
            if not (found := re.fullmatch(pattern, column.name)) or (name := found.expand(subject)) not in table.names:
                continue
            is_chosen = any(alone.matches(own) == alone.matches(name) for own in chosen)
            if not is_chosen and len(np.unique(np.nan_to_num(table.labels(table.names.index(name)), nan=-1))) > 1:
                raise InputError(
                    f"{column.name!r} of {table.label} mixes several things, which {name!r} tells apart; "
                    f"choose one with where, as in '{name} == NAME'."
                )
