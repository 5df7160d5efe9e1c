"""Writers of robots' log formats, and plain computations to check the readers against."""

import dataclasses
import sqlite3
import struct
from contextlib import closing
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

EPOCH = 1_700_000_000 * 10**9
TENTH = 10**8
RAMP = np.arange(100) / 10


def held_means(times, values, grid):
    """The mean between neighbours on `grid` of values that each last until the next, from their integral."""
    times = np.r_[times, max(times[-1], grid[-1]) + 1].astype(float)
    integral = np.r_[0, np.cumsum(np.diff(times) * values)]
    return np.diff(np.interp(grid, times, integral)) / np.diff(grid)


def assert_ramp(data, steps=99, dropped=None):
    """The log was of a first state that rises by 0.1 in each step of 0.1 s."""
    assert (len(data), data.schema.dt, data.dropped) == (steps, 0.1, dropped or {})
    np.testing.assert_allclose(data.increments[:, 0], 0.1, atol=1e-5)


store_of = cache(get_typestore)


def message(kind, fields, store):
    """A ROS message from nested dictionaries. What isn't given is zero or empty, and a stamp is nanoseconds."""
    if kind == "builtin_interfaces/msg/Time":
        return store.types[kind](*divmod(int(fields or 0), 10**9))

    def value(node, details, given):
        if node == Nodetype.NAME:
            return message(details, given, store)
        if node == Nodetype.BASE:
            return given if given is not None else "" if details[0] == "string" else 0
        (inner, own), length = details
        items = [value(inner, own, item) for item in given or [None] * length * (node == Nodetype.ARRAY)]
        return np.array(items, own[0]) if inner == Nodetype.BASE and own[0] != "string" else items

    given = fields or {}
    assert set(given) <= {own.name for own in dataclasses.fields(store.types[kind])}
    return store.types[kind](**{name: value(*what, given.get(name)) for name, what in store.fielddefs[kind][1]})


def write_bag(path, entries, *, store=None, mcap=False, compression=None, definitions=True):
    """`entries` are (topic, type, time of arrival, fields). A path that ends in .bag gives a ROS 1 bag."""
    is_ros1 = path.suffix == ".bag"
    store = store or store_of(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    plugin = rosbag2.StoragePlugin.MCAP if mcap else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if compression:
        writer.set_compression(compression, rosbag2.CompressionFormat.ZSTD)
    serialize, connections = store.serialize_ros1 if is_ros1 else store.serialize_cdr, {}
    with writer:
        for topic, kind, arrived, fields in sorted(entries, key=lambda entry: entry[2]):
            kind = kind.replace("/", "/msg/")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            raw = fields if isinstance(fields, bytes) else serialize(message(kind, fields, store), kind)
            writer.write(connections[topic], int(arrived), raw)
    if not definitions:  # As Humble and earlier releases record.
        with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
            database.execute("DELETE FROM message_definitions")
    return path


def write_ulog(path, topics):
    """From the ULog specification. `topics` maps names to columns, whose dtypes become the fields' types."""

    def record(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    types = {"u8": "uint64_t", "i8": "uint64_t", "f8": "double", "f4": "float", "u1": "uint8_t", "b1": "bool"}
    formats, subscriptions, rows = [], [], []
    for number, (topic, columns) in enumerate(topics.items()):
        columns = {name: np.asarray(values) for name, values in columns.items()}
        fields = "".join(
            f"{types[v.dtype.str[1:]]}{f'[{v.shape[1]}]' if v.ndim > 1 else ''} {name};" for name, v in columns.items()
        )
        formats.append(record(b"F", f"{topic}:{fields}".encode()))
        subscriptions.append(record(b"A", struct.pack("<BH", 0, number) + topic.encode()))
        for row in zip(*columns.values()):
            rows.append(record(b"D", struct.pack("<H", number) + b"".join(value.tobytes() for value in row)))
    path.write_bytes(b"".join([b"ULog\x01\x12\x35\x01", bytes(8), *formats, *subscriptions, *rows]))
    return path


def write_dataflash(path, layouts, rows):
    """ArduPilot's log, as text if `path` ends in .log. `layouts` maps names to (format, columns, units)."""
    layouts = {"FMT": ("BBnNZ", "Type,Length,Name,Format,Columns", ""), **layouts}
    layouts["FMTU"] = "QBNN", "TimeUS,FmtType,UnitIds,MultIds", ""
    numbers = {name: 128 + index for index, name in enumerate(layouts)}
    codes, scales = {"n": "4s", "N": "16s", "Z": "64s", "C": "H", "L": "i"}, {"C": 100, "L": 10**7}
    packers = {name: struct.Struct("<" + "".join(codes.get(c, c) for c in own[0])) for name, own in layouts.items()}
    head = [("FMT", numbers[name], packers[name].size + 3, name, *own[:2]) for name, own in layouts.items()]
    head += [("FMTU", 0, numbers[name], units, "-" * len(units)) for name, (*_, units) in layouts.items() if units]
    if path.suffix == ".log":
        path.write_text("".join(", ".join(map(str, row)) + "\n" for row in [*head, *rows]))
        return path
    with path.open("wb") as file:
        for name, *values in [*head, *rows]:
            values = [v.encode() if isinstance(v, str) else v for v in values]
            values = [round(v * scales[c]) if c in scales else v for c, v in zip(layouts[name][0], values)]
            file.write(bytes([0xA3, 0x95, numbers[name]]) + packers[name].pack(*values))
    return path
