"""A ROS topic's messages as columns.

One topic often carries several things: `/tf` has every frame, and `/joint_states` any publisher's joints, in any
order. Whatever has a name of its own therefore gets a stream of its own, and its place in a list is only an alias.
"""

import dataclasses
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from staymode import limits
from staymode.logs.cells import SECOND, UNITS, Stamps

_NAME_LISTS = ("name", "names", "joint_names")
_IDENTITIES = ("name", "rigid_body_name", "subject_name", "marker_name", "ns", "id")
_FRAMES = ("frame_id", "child_frame_id")
_MOST_NAMED = 256


@dataclass(frozen=True)
class Stream:
    """Columns by name, their other names, and each row's two times. A missing stamp is 0."""

    name: str
    columns: dict[str, Any]
    aliases: list[tuple[str, int]]
    arrived: Stamps
    stamped: Stamps


@dataclass
class _Row:
    """The part of a message that is about one thing. `[]` in a field's path stands for its `place` in a list."""

    stamp: int
    place: int = 0
    numbers: dict[str, float] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)


class _Series:
    """Rows about one thing. Those with the same fields share a block, since a message may leave a list empty."""

    def __init__(self) -> None:
        self.blocks: dict[tuple[str, ...], tuple[array[float], array[int]]] = {}
        self.texts: dict[str, dict[int, str]] = defaultdict(dict)
        self.places: set[int] = set()
        self.arrived, self.stamped = array("q"), array("q")

    def add(self, row: _Row, arrived: int) -> None:
        paths = tuple(row.numbers)
        values, rows = self.blocks.get(paths) or self.blocks.setdefault(paths, (array("d"), array("q")))
        values.extend(row.numbers.values())
        rows.append(len(self.arrived))
        for path, text in row.texts.items():
            self.texts[path][rows[-1]] = text
        self.places.add(row.place)
        self.arrived.append(arrived)
        self.stamped.append(row.stamp)

    def columns(self) -> dict[str, Any]:
        count = len(self.arrived)
        columns: dict[str, Any] = defaultdict(lambda: np.full(count, np.nan))
        for paths, (values, rows) in self.blocks.items():
            for path, column in zip(paths, np.reshape(values, (len(rows), len(paths))).T):
                columns[path][rows] = column
        texts = {path: np.array([cells.get(row, "") for row in range(count)]) for path, cells in self.texts.items()}
        return {**columns, **texts}


class Topic:
    """Collects a topic's messages."""

    def __init__(self, name: str) -> None:
        self.name, self.messages = name, 0
        self._own = _Series()
        self._named: dict[str, _Series] = defaultdict(_Series)
        self._frames: dict[str, array[int]] = defaultdict(lambda: array("q"))

    def add(self, message: Any, arrived: int) -> None:
        own = _Row(_stamp(message))
        named: list[tuple[str, _Row]] = []
        _walk(message, "", own, named)
        self._frames[_frame(message)].append(self.messages)
        self._own.add(own, arrived)
        for label, row in named:
            if label in self._named or len(self._named) < _MOST_NAMED:
                self._named[label].add(row, arrived)
        self.messages += 1

    def streams(self) -> Iterator[Stream]:
        columns = self._own.columns()
        frames = {frame: np.array(rows) for frame, rows in self._frames.items()}
        if not self._named or any(not path.startswith(".header.") for path in columns):
            # Some publishers leave the frame empty, and some put a counter in it.
            if 1 < len(set(frames) - {""}) <= min(self.messages / 2, _MOST_NAMED):
                for frame, rows in frames.items():
                    yield self._stream(frame or "no_frame", self._own, columns, rows)
            elif columns:
                yield self._stream("", self._own, columns, slice(None))
        for label, series in self._named.items():
            if columns := series.columns():
                yield self._stream(label, series, columns, slice(None))

    def _stream(self, label: str, series: _Series, columns: dict[str, Any], rows: Any) -> Stream:
        name = f"{self.name}.{label}" if label else self.name
        aliases = []
        for position, path in enumerate(columns if label else ()):
            aliases += [(self.name + path.replace("[]", f"[{place}]"), position) for place in series.places]
            aliases.append((name + path.rpartition("[*]")[2].replace("[]", ""), position))
        aliases = [(alias.replace("[*]", ""), position) for alias, position in aliases]
        named = {name + _short(path): values[rows] for path, values in columns.items()}
        return Stream(name, named, aliases, np.array(series.arrived)[rows], np.array(series.stamped)[rows])


def _short(path: str) -> str:
    """A field's path after the name of its thing. `[*]` marks where a list's named item starts."""
    _, is_item, within = path.rpartition("[*]")
    return within.removeprefix(".transform") or within if is_item else path.replace("[]", "")


@cache
def _fields(kind: type) -> tuple[str, ...] | None:
    if not dataclasses.is_dataclass(kind):
        return None
    return tuple(own.name for own in dataclasses.fields(kind) if own.name not in (*_FRAMES, "__msgtype__"))


@cache
def _indexed(path: str, length: int) -> tuple[str, ...]:
    return tuple(f"{path}[{index}]" for index in range(length))


def _stamp(message: Any) -> int:
    kind = getattr(message, "__msgtype__", "")
    if kind.startswith("px4_msgs/"):
        return min(getattr(message, "timestamp", 0) * UNITS["us"], 2**62)
    time = message.clock if kind == "rosgraph_msgs/msg/Clock" else getattr(getattr(message, "header", 0), "stamp", 0)
    return getattr(time, "sec", 0) * SECOND + getattr(time, "nanosec", 0)


def _frame(message: Any) -> str:
    frames = getattr(getattr(message, "header", None), "frame_id", ""), getattr(message, "child_frame_id", "")
    return ".".join(str(frame).strip("/") for frame in frames if frame)


def _labels(items: Any) -> list[str] | None:
    """The names that a list's items give themselves, if they tell them apart."""
    if not len(items) or len(items) > _MOST_NAMED or _fields(items[0].__class__) is None:
        return None
    if hasattr(items[0], "child_frame_id"):
        return [_frame(item) or "no_frame" for item in items]
    own = [name for name in _IDENTITIES if isinstance(getattr(items[0], name, None), str | int)]
    labels = [".".join(filter(None, (str(getattr(item, name)) for name in own))) for item in items]
    return labels if all(labels) and len(set(labels)) == len(labels) else None


def _walk(value: Any, path: str, row: _Row, named: list[tuple[str, _Row]], beside: tuple[_Row, ...] = ()) -> None:
    """Put the values in `row`. A list with an item for each of the named things `beside` goes to their rows.

    Long arrays, such as images and scans, are left out.
    """
    if isinstance(value, float | int | np.number | np.bool_):
        row.numbers[path] = float(value)
    elif (fields := _fields(value.__class__)) is not None:
        for own in _NAME_LISTS:
            names = getattr(value, own, None) if own in fields else None
            if isinstance(names, list) and 0 < len(set(map(str, names))) == len(names) and isinstance(names[0], str):
                beside = tuple(_Row(row.stamp, place) for place in range(len(names)))
                named += zip(names, beside)
        for own in fields:
            _walk(getattr(value, own), f"{path}.{own}", row, named, beside)
    elif isinstance(value, str):
        if len(value) <= 64:
            row.texts[path] = value
    elif not isinstance(value, list | np.ndarray) or not len(value) or isinstance(value[0], str):
        return
    elif len(value) == len(beside):
        for item, own_row in zip(value, beside):
            _walk(item, f"{path}[]", own_row, named)
    elif labels := _labels(value):
        for place, (label, item) in enumerate(zip(labels, value)):
            named.append((label, own_row := _Row(_stamp(item) or row.stamp, place)))
            _walk(item, f"{path}[][*]", own_row, named)
    elif len(value) <= limits.DIMENSIONS:
        if isinstance(value, np.ndarray):
            row.numbers.update(zip(_indexed(path, len(value)), value.tolist()))
        else:
            for own, item in zip(_indexed(path, len(value)), value):
                _walk(item, own, row, named)
