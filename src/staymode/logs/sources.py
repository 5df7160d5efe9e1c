"""From what the user names (files, patterns, folders, frames) to logs."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from staymode import limits
from staymode.data import joined_paths
from staymode.errors import InputError
from staymode.logs.formats import ardupilot, arrays, delimited, matlab, minari, parquet, px4, ros
from staymode.logs.log import Log
from staymode.logs.table import Table, chained

Source = object
"""A path, a glob pattern, a folder, a data frame, a dictionary of arrays, a Minari data set, or a list of those.

A list within the list is one run, and so are paths joined by `+`.
"""

Reader = Callable[[Path, Sequence[str]], list[Table]]

_READERS: dict[str, Reader] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".parquet": parquet.read,
    ".pq": parquet.read,
    ".npz": arrays.read,
    ".mat": matlab.read,
    ".ulg": px4.read,
    ".ulog": px4.read,
    ".bag": ros.read,
    ".active": ros.read,
    ".mcap": ros.read,
    ".db3": ros.read,
}
_TO_EXPORT = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".h5", ".hdf5", ".npy", ".pkl", ".zip", ".tlog")


def open_logs(source: Source, wanted: Sequence[str] = ()) -> Iterator[Log]:
    """Each log in `source`, opened when its turn comes. `wanted` helps to find headers and topics."""
    given = source if isinstance(source, list | tuple) else [source]
    if not given:
        raise InputError("No logs were given.")
    items: list[tuple[str, Any]] = []
    for number, item in enumerate(given, 1):
        label = "the data" if len(given) == 1 else f"log {number}"
        if isinstance(item, str | os.PathLike):
            item = parts if len(parts := joined_paths(item)) > 1 else parts[0]
        items += [(label, path) for path in _paths(item)] if isinstance(item, Path) else [(label, item)]
    files = list({item.resolve(): item for _, item in reversed(items) if isinstance(item, Path)}.values())[::-1]
    exported, waiting = px4.exports(files), set(files)
    for label, item in items:
        if not isinstance(item, Path):
            yield _from_object(label, item, wanted)
        elif item in waiting and item in exported:
            log = exported[item]
            topics = [path for path in files if exported.get(path) == log]
            waiting -= set(topics)
            yield Log(str(log), px4.read_exports(log, topics, wanted), tuple(map(str, topics)))
        elif item in waiting:
            waiting.remove(item)
            yield _open(item, wanted)


def one_run(logs: Sequence[Log], wanted: Sequence[str]) -> Log:
    """Logs as one. Tables with the same columns follow one another, unless a wanted name tells them apart."""
    whole = Log("", [table for log in logs for table in log.tables])
    named = {column.table for name in wanted for column in whole.matches_by_file(name)}
    parts: dict[object, list[Table]] = defaultdict(list)
    for table in whole.tables:
        stands_alone = table in named or not table.sql or table.episodes is not None or not wanted
        parts[table if stands_alone else table.names].append(table)
    paths = tuple(path for log in logs for path in log.paths)
    return Log(" with ".join(log.label for log in logs), [chained(tables) for tables in parts.values()], paths)


def _from_object(label: str, item: Any, wanted: Sequence[str]) -> Log:
    if isinstance(item, list | tuple):
        return one_run(list(open_logs(item, wanted)), wanted)
    if isinstance(item, Mapping):
        return Log(label, arrays.from_mapping(label, item, wanted))
    if hasattr(item, "iterate_episodes"):
        return Log(label, minari.from_dataset(label, item))
    if hasattr(item, "columns"):
        return Log(label, arrays.from_frame(label, item))
    raise InputError(f"A log must be a path or a data frame, but one is a {type(item).__name__}.")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _reader(path: Path) -> Reader | None:
    """The reader of a file or a folder that is known to be one log."""
    if path.is_dir():
        return ros.read if ros.is_bag(path) else minari.read if minari.data_folder(path) else None
    return ardupilot.read if path.is_file() and ardupilot.is_log(path) else _READERS.get(_suffix(path))


def _within(folder: Path) -> list[Path]:
    """The logs in a folder or, if it has none, in the folders that it holds."""
    visible = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    below = (entry for inner in filter(Path.is_dir, visible) for entry in inner.glob("[!.]*"))
    return list(filter(_reader, visible)) or list(filter(_reader, below))


def _paths(path: Path) -> list[Path]:
    try:
        if not path.exists():
            matched = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path.glob refuses absolute patterns)
            found = [match for match in map(Path, matched) if match.is_file() or _reader(match)]
            if not found:
                raise InputError(f"No file matches {path}.")
        elif path.is_dir() and not _reader(path):
            if not (found := _within(path)):
                raise InputError(f"The folder {path} holds no logs ({', '.join(_READERS)}, or ArduPilot's .bin).")
        else:
            found = [path]
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    return sorted(found, key=lambda entry: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(entry)))


def _open(path: Path, wanted: Sequence[str]) -> Log:
    if _suffix(path) in _TO_EXPORT:
        raise InputError(f"{path} is in a format that isn't read; export it as CSV or Parquet.")
    if _suffix(path) == ".zstd":
        raise InputError(f"{path} is a compressed part of a ROS bag; give the bag's folder, or run `zstd -d` on it.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device; save the log to a file first.")
    try:
        files = list(path.iterdir()) if path.is_dir() else [path]
        limits.require_within(f"bytes in {path}", sum(f.stat().st_size for f in files), limits.LOG_BYTES)
        tables = (_reader(path) or delimited.read)(path, wanted)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    stem = Path(path.name.removesuffix(".gz")).stem
    return Log(str(path), [replace(table, stem=stem) for table in tables], (str(path),))
