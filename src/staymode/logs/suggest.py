"""A first guess at how to read a log, from its columns' names and ranges."""

import re
from collections.abc import Sequence
from typing import Any

from staymode.data import HEADING, LOCAL, WORLD
from staymode.logs.cells import named_unit

_MOST = 6
_UNIT = r"( ?[(\[]\w+[)\]])?"
# Each is the name of a position's first axis, with that axis as the group. The likeliest comes first.
_POSITIONS = (
    r"vehicle_local_position\.(x)",
    r"[XN]KF1\.P(N)",
    r".*pose\.pose\.position\.(x)",
    r".*base\w*\.translation\.(x)",
    rf"(?:(?:.*[._ ])?(?:position|pos|point|translation|p)[._ ]?)?(x){_UNIT}",
    r"(?:.*[._ ])?(?:position|pos)\[(0)\]",
    rf"(?!.*(?:vel|acc|gyro|mag|ang|rot|ori|lin|q))(?:.*[._ ])(x){_UNIT}",
)
_SECOND_AXIS = {"x": "y", "X": "Y", "N": "E", "0": "1"}
_STATES = r"(observations?|obs|states?|[xsq])(\[\d+\]|_?\d+)|.*joint_states\..*\.position"
_CONTROLS = (
    r"trajectory_setpoint\.(velocity\[[01]\]|v[xy])",
    r"vehicle_local_position_setpoint\.v[xy]",
    r"PSC[NE]\.TV[NE]",
    r".*cmd.*\.(linear\.[xy]|angular\.z)",
    rf"(u|actions?|act|controls?)(\[\d+\]|_\w+|[xyz]|\d+)?{_UNIT}",
    r"[^.]*(cmd|command|setpoint|thrust|throttle|steer)[^.]*",
    rf"v[xy]{_UNIT}",
)
_EPISODES = r"(episode|ep|run|flight|trial|trajectory|traj)([ _]?(id|index|number))?"
_BOOKKEEPING = rf"{_EPISODES}|.*(time|stamp).*|t|step|frame|index|.*\.seq|surprise|true_mode|unnamed.*"
_FILTERS = {r"(actuator_armed\.)?armed": "{}", r"vehicle_land_detected\.landed": "not {}"}


def suggest_reading(tables: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Arguments of `read_logs` for the logs that `describe_log` gave these tables for, or None without numbers."""
    columns = {column["name"]: column for table in reversed(tables) for column in table["columns"]}
    names = list(dict.fromkeys(column["name"] for table in tables for column in table["columns"]))
    clocks = [table for table in tables if table["time"]]
    varying = [name for name in names if columns[name]["min"] != columns[name]["max"]]
    free = [name for name in varying if not _named(_BOOKKEEPING, [name]) and name not in {t["time"] for t in clocks}]

    reading: dict[str, Any] = {}
    if state := [name for name in free if f"{name}_next" in names]:
        return {"state": state, "control": [name for name in free if name.removesuffix("_next") not in state]}
    state = _position(names, varying) or _named(_STATES, free)
    latlon = [found[0] for part in ("lat(itude)?", "(lon(gitude)?|lng)") if (found := _named(rf"(.*\.)?{part}", free))]
    if not state and len(latlon) == 2:
        state, reading["latlon"] = list(LOCAL), latlon
    rest = [name for name in free if name not in state]
    control = next((found for pattern in _CONTROLS if (found := _named(pattern, rest))), [])
    state = state or [name for name in rest if name not in control][:_MOST]
    if not state:
        return None
    quaternion = re.sub(r"position\.x$", "orientation", re.sub(r"translation\.x$", "rotation", state[0]))
    if any("cmd" in name and ".linear." in name for name in control) and f"{quaternion}.w" in varying:
        reading["heading"] = [quaternion]  # ROS gives a Twist in the body's frame.
        if len(sideways := _named(r".*\.linear\.[xy]", control)) == 2:
            control, reading["body_frame"] = list(WORLD), sideways
        else:
            state = [*state, HEADING]
    reading = {"state": state, "control": control} | reading
    used = [table for table in clocks if {*state, *latlon, *control} & {own["name"] for own in table["columns"]}]
    if used:
        reading["time"] = ",".join(dict.fromkeys(table["time"] for table in used))
        if used[0]["rate"] and used[0]["rate"] <= 0.1 and not named_unit(used[0]["time"]):
            reading["time_unit"] = "ms" if used[0]["rate"] > 1e-3 else "us" if used[0]["rate"] > 1e-6 else "ns"
    reading["episode"] = next(iter(_named(_EPISODES, names)), None)
    reading["where"] = " and ".join(form.format(n) for own, form in _FILTERS.items() for n in _named(own, varying))
    return {name: value for name, value in reading.items() if value}


def _named(pattern: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name, re.I)]


def _position(names: Sequence[str], varying: Sequence[str]) -> list[str]:
    """Those of the likeliest position's first two axes along which it moves."""
    for pattern in _POSITIONS:
        for found in filter(None, (re.fullmatch(pattern, name, re.I) for name in names)):
            name, axis = found[0], found.start(1)
            second = name[:axis] + _SECOND_AXIS.get(found[1], found[1]) + name[axis + 1 :]
            if not re.search("cmd|setpoint|target", name) and (moving := [n for n in (name, second) if n in varying]):
                return list(dict.fromkeys(moving))
    return []
