"""PX4's flight logs, through pyulog, and the CSV files that its `ulog2csv` makes of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from staymode.logs import dropped
from staymode.logs.cells import NO_STAMP, SECOND, Stamps, as_stamps
from staymode.logs.formats import delimited, text
from staymode.logs.formats.libraries import library, reading_as
from staymode.logs.log import Log
from staymode.logs.table import Table

_TIMES = ("timestamp", "timestamp_sample")
_COMMANDS = re.compile("actuator|setpoint|manual")
_EXPORT = re.compile(r"(.+?)_(?:vehicle|estimator|sensor|actuator|trajectory)_[a-z0-9_]+_\d\.csv")


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A table for each topic, with columns `topic.field`; `topic_1.field` for a second instance."""
    pyulog = library("pyulog", "px4", path)
    with reading_as(path, "ULog file"), path.open("rb") as file:
        log = pyulog.ULog(file)
    tables, damage = [], {dropped.DAMAGED: int(log.file_corruption)}  # pyulog doesn't say how many.
    for topic in log.data_list:
        times = [as_stamps(topic.data[name], "us") for name in _TIMES if name in topic.data]
        if times:
            name = _instance(topic.name, topic.multi_id)
            table = replace(Table.from_arrays(f"{name} in {path}", topic.data), dropped=damage)
            tables.append(_as_topic(table, name, _clock(name, *times)))
    return tables


def exports(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each file called `<log>_<topic>_<instance>.csv` that starts as an export does, its `<log>`."""
    named = [path for path in paths if re.search(r"_\d\.csv$", path.name)]
    logs = {path.with_name(found[1]) for path in named if (found := _EXPORT.fullmatch(path.name))}
    owners = {
        path: log
        for log in sorted(logs, key=lambda log: len(log.name))
        for path in named
        if path.parent == log.parent and re.match(f"{re.escape(log.name)}_[a-z]", path.name)
    }
    return {path: log for path, log in owners.items() if _fields(path)[0] == "timestamp"}


def read_exports(log: Path, paths: Sequence[Path], wanted: Sequence[str]) -> list[Table]:
    """The same tables as the log itself gives. Of a topic that isn't wanted, only the names are read."""
    tables = []
    for path in paths:
        topic, _, instance = path.stem.removeprefix(f"{log.name}_").rpartition("_")
        name = _instance(topic, int(instance))
        table = _as_topic(Table(f"{name} in {log}", _fields(path)), name, np.empty(0, np.int64))
        if not wanted or any(map(Log.of(table).holds, wanted)):
            (whole,) = delimited.read(path, _TIMES)
            times = [whole.stamps(whole.names.index(time), "us") for time in _TIMES if time in whole.names]
            table = _as_topic(replace(whole, label=table.label), name, _clock(name, *times))
        tables.append(table)
    return tables


def _fields(path: Path) -> tuple[str, ...]:
    with text.opened(path) as file:
        return tuple(re.split(r"[,;\t]", file.readline().strip()))


def _instance(topic: str, number: int) -> str:
    return f"{topic}_{number}" if number else topic


def _as_topic(table: Table, topic: str, clock: Stamps) -> Table:
    units = {position: "us" for position, name in enumerate(table.names) if name in _TIMES}
    return replace(table, names=tuple(f"{topic}.{name}" for name in table.names), units=units, clock=clock, nested=True)


def _clock(topic: str, published: Stamps, sampled: Stamps | None = None) -> Stamps:
    """A measurement holds for the time of its sample, and a command from when it was published."""
    if sampled is None or _COMMANDS.search(topic):
        return published
    agree = (sampled > 0) & (np.abs(published.astype(float) - sampled) < SECOND)
    return np.where(agree, sampled, NO_STAMP) if agree.mean() > 0.9 else published
