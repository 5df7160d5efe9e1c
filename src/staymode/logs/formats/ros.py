"""ROS 1 bags and ROS 2 bags (SQLite or MCAP), through rosbags."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from staymode import limits
from staymode.errors import InputError
from staymode.logs import dropped
from staymode.logs.formats.libraries import library, reading_as
from staymode.logs.formats.ros_clocks import clock_of, keeps_time
from staymode.logs.formats.ros_messages import Stream, Topic
from staymode.logs.log import Log
from staymode.logs.names import key
from staymode.logs.table import Table

_MCAP_MAGIC = b"\x89MCAP0\r\n"
# Bags hold their types' definitions since Iron, so one without them is most likely from Humble.
_RELEASES = ("ROS2_HUMBLE", "LATEST", "ROS2_FOXY")
_FIRST_MESSAGES = 3


def is_bag(path: Path) -> bool:
    """Whether `path` is the folder of a ROS 2 bag."""
    return (path / "metadata.yaml").is_file() and any(f.suffix in (".db3", ".mcap", ".zstd") for f in path.iterdir())


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    """A table for each topic, with columns such as `/odom.pose.pose.position.x`; and for each frame or joint."""
    highlevel, typesys = (library(f"rosbags.{part}", "ros", path) for part in ("highlevel", "typesys"))
    for file in path.iterdir() if path.is_dir() else [path]:
        _require_finished(file)
    empty = typesys.get_typestore(typesys.Stores.EMPTY)
    with reading_as(path, "ROS bag"), highlevel.AnyReader([path], default_typestore=empty) as reader:
        return _Bag(path, reader, typesys).tables(wanted)


def _require_finished(path: Path) -> None:
    """A recorder that loses power leaves no index, or leaves its last messages in SQLite's side file."""
    name, repair = shlex.quote(str(path)), None
    if path.suffix in (".mcap", ".bag", ".active") and path.is_file():
        with path.open("rb") as file:
            start = file.read(4096)
            file.seek(max(path.stat().st_size - len(_MCAP_MAGIC), 0))
            end = file.read()
        index = re.search(rb"index_pos=(.{8})", start, re.S) if start.startswith(b"#ROSBAG") else None
        if start.startswith(_MCAP_MAGIC) and end != _MCAP_MAGIC:
            repair = f"mcap recover {name} -o recovered.mcap"
        elif index and not 0 < int.from_bytes(index[1], "little") <= path.stat().st_size:
            repair = f"rosbag reindex {name}"
    elif path.suffix == ".db3" and (side := path.with_suffix(".db3-wal")).is_file() and side.stat().st_size:
        repair = f"sqlite3 {name} 'PRAGMA wal_checkpoint(TRUNCATE)'"
    if repair:
        raise InputError(f"{path} was cut short, as when a recorder loses power; recover it with `{repair}`.")


class _Bag:
    """An open bag. Topics that may hold a wanted name are read whole; of others, only enough for their names."""

    def __init__(self, path: Path, reader: Any, typesys: Any) -> None:
        self._path, self._reader, self._typesys = path, reader, typesys
        self._topics = {name: info for name, info in reader.topics.items() if info.msgcount}
        self._stores: dict[str, Any] = {}

    def tables(self, wanted: Sequence[str]) -> list[Table]:
        found: dict[Table, Stream] = {}
        stores = {name: self._store_for(name) for name in self._topics}
        fields = {name: _field_names(store, self._topics[name].msgtype) for name, store in stores.items() if store}
        for name in fields:
            first = self._read(name, stores[name], _FIRST_MESSAGES)
            log = Log(name, list(first))
            is_used = not wanted or any(log.holds(typed) or _may_hold(name, typed, fields) for typed in wanted)
            found |= self._read(name, stores[name]) if is_used else first
        used = [stream for typed in wanted for table, stream in found.items() if Log.of(table).holds(typed)]
        candidates = used if wanted else sorted(found.values(), key=lambda stream: -len(stream.arrived))
        reference = next(filter(keeps_time, candidates), None)
        if reference is None and "/clock" in fields:
            reference = next(filter(keeps_time, self._read("/clock", stores["/clock"]).values()), None)
        tables = [replace(table, clock=clock_of(stream, reference)) for table, stream in found.items()]
        unread = [name for name, store in stores.items() if store is None]
        return tables + [Table(f"{name} in {self._path}", (), problem=self._problem(name)) for name in unread]

    def _raw(self, name: str, most: int | None) -> Iterator[tuple[int, Any]]:
        with closing(self._reader.messages(self._topics[name].connections)) as messages:
            for _, arrived, raw in islice(messages, most):
                yield arrived, raw

    def _decoded(self, name: str, store: Any, most: int | None) -> Iterator[tuple[Any, int]]:
        decode, kind = store.deserialize_cdr if self._reader.is2 else store.deserialize_ros1, self._topics[name].msgtype
        for arrived, raw in self._raw(name, most):
            try:
                message = decode(raw, kind)
            except MemoryError:
                raise
            except Exception:  # The decoders are generated code, and fail in many ways. The caller counts these.
                continue
            yield message, arrived

    def _read(self, name: str, store: Any, most: int | None = None) -> dict[Table, Stream]:
        topic, count = Topic(name), self._topics[name].msgcount
        limits.require_within(f"messages on {name}", most or count, limits.ROWS)
        for message, arrived in self._decoded(name, store, most):
            topic.add(message, arrived)
        lost = {dropped.DAMAGED: 0 if most else max(count - topic.messages, 0)}
        return {
            replace(
                Table.from_arrays(f"{stream.name} in {self._path}", stream.columns, stream.arrived),
                aliases=tuple(stream.aliases),
                dropped=lost,
            ): stream
            for stream in topic.streams()
        }

    def _store_for(self, name: str) -> Any:
        """The definitions that fit the topic's messages: the bag's own, or else those of a release of ROS."""
        kind = self._topics[name].msgtype
        for release in (None, *_RELEASES) if self._reader.is2 else (None,):
            store = self._release(release) if release else self._reader.typestore
            if kind in store.fielddefs and list(self._decoded(name, store, _FIRST_MESSAGES)):
                return store
        return None

    def _release(self, release: str) -> Any:
        if release not in self._stores:
            self._stores[release] = self._typesys.get_typestore(self._typesys.Stores[release])
            self._stores[release].register(self._own_types)
        return self._stores[release]

    @cached_property
    def _own_types(self) -> dict[str, Any]:
        """The definitions that the user has put in the bag's folder, as `package/msg/Type.msg`."""
        types: dict[str, Any] = {}
        for file in sorted((self._path if self._path.is_dir() else self._path.parent).glob("*/msg/*.msg")):
            kind = f"{file.parents[1].name}/msg/{file.stem}"
            types |= self._typesys.get_types_from_msg(file.read_text(encoding="utf-8"), kind)
        return types

    def _problem(self, name: str) -> str:
        kind = self._topics[name].msgtype
        if kind is None:
            return "its messages are of several types"
        if any(kind in store.fielddefs for store in (self._reader.typestore, *self._stores.values())):
            return f"its messages don't fit the definition of {kind}, or of a type within it"
        return f"its type {kind} has no definition in the bag; copy {kind}.msg to that path in the bag's folder"


def _field_names(store: Any, kind: str) -> set[str]:
    """Every name of a field at any depth of a type."""
    names = set()
    for name, (_, details) in store.fielddefs.get(kind, ((), ()))[1]:
        while isinstance(details, tuple) and isinstance(details[0], tuple):  # The items of a list.
            details = details[0][1]
        names |= {key(name)} | (_field_names(store, details) if isinstance(details, str) else set())
    return names


def _may_hold(topic: str, typed: str, fields: dict[str, set[str]]) -> bool:
    """Whether a later message may bring `typed`, by a frame or a joint that the first ones didn't mention."""
    typed = re.sub(r"\[\d+\]", "", key(typed))
    if addressed := [name for name in fields if typed.startswith(f"{key(name)}.")]:
        return topic in addressed
    ending = set(typed.split(".")[-2:])
    if any(ending <= names for names in fields.values()):
        return ending <= fields[topic]
    return typed.rpartition(".")[2] in fields[topic]
