"""ArduPilot's onboard logs, binary or text, through pymavlink."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.errors import InputError
from staymode.logs import dropped
from staymode.logs.cells import as_stamps
from staymode.logs.formats.libraries import library, reading_as
from staymode.logs.log import Log
from staymode.logs.table import Table

_BINARY_START, _TEXT_START = b"\xa3\x95\x80", b"FMT,"
_NOT_NUMBERS = "nNZa"
_TIMES = {"TimeUS": "us", "TimeMS": "ms"}
_INSTANCES = ("I", "C", "Instance", "Inst", "IMU")
_PADDING = 528
_ANGLES = re.compile("(Des|Nav)?(Roll|Pitch|Yaw)")


def is_log(path: Path) -> bool:
    """Other programs write `.bin` and `.log` files too."""
    return path.suffix.lower() in (".bin", ".log") and _start(path).startswith((_BINARY_START, _TEXT_START))


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A table for each message, with columns `XKF1.PN`; `XKF1_1.PN` for a second instance."""
    readers = library("pymavlink.DFReader", "ardupilot", path)
    opener = readers.DFReader_text if _start(path).startswith(_TEXT_START) else readers.DFReader_binary
    with reading_as(path, "ArduPilot log"), opener(str(path)) as log:
        formats = {own.name: own for own in log.formats.values() if set(_TIMES) & set(own.columns)}
        outlines = {
            name: _table(path, name, {field: np.empty(0) for field in _fields(own)}) for name, own in formats.items()
        }
        asked = [re.sub(r"_\d+\.", ".", name) for name in wanted]
        used = {name for name, table in outlines.items() if not wanted or any(map(Log.of(table).holds, asked))}
        found = _messages(log, {name: formats[name] for name in used | {_health(name) for name in used} & set(formats)})
        damage = {dropped.DAMAGED: int(_is_damaged(log))}
    if not outlines:
        raise InputError(f"{path} holds no messages with a time.")
    for name, columns in found.items():
        if (health := _health(name)) != name and "OFN" in found.get(health, ()):
            columns["position_resets"] = _resets(columns["TimeUS"], found[health])
    unused = [table for name, table in outlines.items() if name not in used and name not in found]
    return [replace(_table(path, name, columns), dropped=damage) for name, columns in found.items()] + unused


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_TEXT_START))


def _fields(layout: Any) -> list[str]:
    return [name for name, kind in zip(layout.columns, layout.format) if kind not in _NOT_NUMBERS]


def _health(name: str) -> str:
    """The message in which the filter that writes `name` reports its latest reset."""
    return re.sub(r"^([XN]KF)1", r"\g<1>4", name)


def _is_damaged(log: Any) -> bool:
    """Whether a binary log has more bytes outside its indexed messages than a flash page's padding explains."""
    if isinstance(log.counts, dict):
        return False
    return log.data_len - sum(log.counts[number] * own.len for number, own in log.formats.items()) > _PADDING


def _messages(log: Any, formats: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The columns of each instance of these messages."""
    fields = {name: _fields(layout) for name, layout in formats.items()}
    values: dict[tuple[str, Any], array[float]] = defaultdict(lambda: array("d"))
    rows = 0
    # FMTU says which field numbers the instances. pymavlink forgets that for a text log unless it is read again.
    # Its index, by which it skips other messages, may end at the first damage.
    receive = log.recv_msg if _is_damaged(log) else partial(log.recv_match, type={*formats, "FMTU"})
    while formats and (message := receive()) is not None:
        if (name := message.get_type()) not in formats:
            continue
        numbered_by = message.fmt.instance_field or next((own for own in fields[name][1:2] if own in _INSTANCES), None)
        instance = getattr(message, numbered_by) if numbered_by else 0
        values[name, instance].extend(_number(message, field) for field in fields[name])
        rows += 1
        limits.require_within("messages in the log", rows, limits.ROWS)
    return {
        f"{name}_{instance}" if instance else name: dict(zip(fields[name], np.reshape(flat, (-1, len(fields[name]))).T))
        for (name, instance), flat in values.items()
    }


def _number(message: Any, field: str) -> float:
    try:
        return float(getattr(message, field))
    except ValueError:  # A text log spells out flight modes.
        return np.nan


def _resets(times: np.ndarray, health: dict[str, Any]) -> np.ndarray:
    """How many resets of position have been reported by each of `times`."""
    changed = (np.diff(health["OFN"]) != 0) | (np.diff(health["OFE"]) != 0)
    return np.searchsorted(health["TimeUS"][1:][changed], times, side="right")


def _table(path: Path, name: str, columns: dict[str, Any]) -> Table:
    """ArduPilot logs its attitude in degrees, so `Yaw` gets a twin, `Yaw_rad`."""
    columns = columns | {f"{own}_rad": np.radians(v) for own, v in columns.items() if _ANGLES.fullmatch(own)}
    time = next(own for own in _TIMES if own in columns)
    clock = as_stamps(columns[time], _TIMES[time])
    table = Table.from_arrays(f"{name} in {path}", {f"{name}.{own}": v for own, v in columns.items()}, clock)
    degrees = {position: "deg" for position, own in enumerate(columns) if _ANGLES.fullmatch(own)}
    return replace(table, units=degrees | {list(columns).index(time): _TIMES[time]})
