"""From what the user names (files, patterns, folders, frames) to logs, and from names to their columns."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from staymode import limits
from staymode.errors import InputError
from staymode.logs.formats import arrays, delimited, parquet, ros, ulog
from staymode.logs.names import is_field, key, listed, suggestion
from staymode.logs.table import Table

Source = Any
"""A path, a glob pattern, a folder, a data frame, a dictionary of arrays, or a list of those."""

_READERS = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".parquet": parquet.read,
    ".pq": parquet.read,
    ".npz": arrays.read,
    ".ulg": ulog.read,
    ".ulog": ulog.read,
    ".bag": ros.read,
    ".mcap": ros.read,
    ".db3": ros.read,
}
_TO_EXPORT = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".mat", ".h5", ".hdf5", ".npy", ".pkl", ".zip")


class Column(NamedTuple):
    table: Table
    position: int


@dataclass(frozen=True)
class Log:
    """One recording: a table, or several that were recorded side by side."""

    label: str
    tables: Sequence[Table]

    def matches(self, name: str) -> list[Column]:
        """The columns called exactly `name`; failing that, loosely; failing that, fields ending in it."""
        named = [(Column(table, i), own) for table in self.tables for i, own in enumerate(table.names) if own]
        return (
            [column for column, own in named if own == name]
            or [column for column, own in named if key(own) == key(name)]
            or [column for column, own in named if column.table.clock is not None and is_field(name, own)]
        )

    def find(self, name: str) -> Column:
        found = self.matches(name)
        if not found:
            names = [own for table in self.tables for own in table.names]
            raise InputError(f"{self.label} has no column {name!r}; {suggestion(name, names)}.")
        if len(found) > 1:
            names = [table.names[position] for table, position in found]
            raise InputError(f"{name!r} could be any of {len(found)} columns of {self.label}: {listed(names)}.")
        return found[0]

    def find_together(self, names: Sequence[str]) -> tuple[Table, list[int]]:
        """The one table that holds all these columns, and their positions."""
        columns = [self.find(name) for name in names]
        for name, column in zip(names, columns):
            if column.table is not columns[0].table:
                raise InputError(f"{names[0]!r} and {name!r} don't share their rows in {self.label}.")
        return columns[0].table, [column.position for column in columns]


def open_logs(source: Source, wanted: Sequence[str] = ()) -> Iterator[Log]:
    """Each log in `source`, opened when its turn comes. `wanted` helps to find headers and topics."""
    items = source if isinstance(source, list | tuple) else [source]
    if not items:
        raise InputError("No logs were given.")
    seen = set()
    for number, item in enumerate(items, 1):
        label = "the data" if len(items) == 1 else f"log {number}"
        if isinstance(item, str | os.PathLike):
            for path in _paths(Path(item).expanduser()):
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    yield _open(path, wanted)
        elif isinstance(item, Mapping):
            yield Log(label, arrays.from_mapping(label, item))
        elif hasattr(item, "columns"):
            yield Log(label, arrays.from_frame(label, item))
        else:
            raise InputError(f"A log must be a path or a data frame, but one is a {type(item).__name__}.")


def _is_ros2_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() and any(f.suffix in (".db3", ".mcap") for f in path.iterdir())


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _paths(path: Path) -> list[Path]:
    try:
        if not path.exists():
            matched = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path.glob refuses absolute patterns)
            found = [Path(match) for match in matched if Path(match).is_file() or _is_ros2_bag(Path(match))]
            if not found:
                raise InputError(f"No file matches {path}.")
        elif path.is_dir() and not _is_ros2_bag(path):
            visible = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
            found = [entry for entry in visible if _suffix(entry) in _READERS or _is_ros2_bag(entry)]
            if not found:
                raise InputError(f"The folder {path} holds no logs ({', '.join(_READERS)}).")
        else:
            found = [path]
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    return sorted(found, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(entry)))


def _open(path: Path, wanted: Sequence[str]) -> Log:
    if _suffix(path) in _TO_EXPORT:
        raise InputError(f"{path} is in a format that isn't read; export it as CSV or Parquet.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device; save the log to a file first.")
    try:
        files = list(path.iterdir()) if path.is_dir() else [path]
        limits.require_within(f"bytes in {path}", sum(f.stat().st_size for f in files), limits.LOG_BYTES)
        read = ros.read if path.is_dir() else _READERS.get(_suffix(path), delimited.read)
        return Log(str(path), read(path, wanted))
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
