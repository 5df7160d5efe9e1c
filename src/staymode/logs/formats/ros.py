"""ROS 1 bags and ROS 2 bags (SQLite or MCAP), through rosbags."""

import dataclasses
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.errors import InputError
from staymode.logs.cells import SECOND
from staymode.logs.names import is_field
from staymode.logs.table import Table


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A table for each topic, with columns such as `/odom.pose.pose.position.x`."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise InputError(f"Reading {path} needs rosbags: pip install 'staymode[ros]'.") from None
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            topics = [_read_topic(bag, name, wanted) for name in bag.topics]
    except InputError:
        raise
    except Exception as error:  # Each storage and compression library has errors of its own.
        raise InputError(f"{path} isn't a readable ROS bag ({str(error).rstrip('.')}).") from None
    # Header stamps are nearer the truth, but may be on another clock than the times of arrival.
    stamped = all(all(topic.stamped) for topic in topics if topic.used)
    return [
        Table.from_arrays(
            f"{topic.name} in {path}", topic.columns, np.array(topic.stamped if stamped else topic.arrived)
        )
        for topic in topics
        if topic.columns
    ]


@dataclasses.dataclass
class _Topic:
    name: str
    used: bool = False
    columns: dict[str, "array[float]"] = dataclasses.field(default_factory=dict)
    arrived: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    stamped: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))


def _read_topic(bag: Any, name: str, wanted: Sequence[str]) -> _Topic:
    """Every message of a wanted topic. Of any other only the first, for its names."""
    topic, info = _Topic(name), bag.topics[name]
    if info.msgtype not in bag.typestore.fielddefs:
        return topic
    with closing(bag.messages(info.connections)) as messages:
        for connection, arrived, raw in messages:
            message = bag.deserialize(raw, connection.msgtype)
            fields = dict(_flatten(name, message))
            if not topic.arrived:
                topic.columns = {field: array("d") for field in fields}
                topic.used = not wanted or any(is_field(typed, field) for typed in wanted for field in fields)
            for field, column in topic.columns.items():
                column.append(fields.get(field, np.nan))
            stamp = getattr(getattr(message, "header", None), "stamp", None)
            topic.stamped.append(stamp.sec * SECOND + stamp.nanosec if stamp else 0)
            topic.arrived.append(arrived)
            if not topic.used:
                break
            limits.require_within(f"messages on {name}", info.msgcount, limits.ROWS)
    return topic


def _flatten(name: str, value: Any) -> Iterator[tuple[str, float]]:
    """The numbers in a message. Long arrays, such as images and scans, are left out."""
    if isinstance(value, int | float | np.number | np.bool_):
        yield name, float(value)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _flatten(f"{name}.{field.name}", getattr(value, field.name))
    elif isinstance(value, list | np.ndarray) and len(value) <= limits.DIMENSIONS:
        for index, item in enumerate(value):
            yield from _flatten(f"{name}[{index}]", item)
