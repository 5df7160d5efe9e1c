"""NumPy's npz files, dictionaries of arrays and data frames."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.errors import InputError
from staymode.logs.log import Log
from staymode.logs.nesting import unpacked
from staymode.logs.table import Table

Columns = dict[str, Any]


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.require_within(f"bytes in {path} once unpacked", size, limits.LOG_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            return from_mapping(str(path), dict(arrays), wanted)
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} isn't a whole npz file of plain arrays ({error}).") from None


def from_mapping(label: str, arrays: Mapping[Any, Any], wanted: Sequence[str]) -> list[Table]:
    """One table for each length of array. The columns of a matrix `q` are called `q[0]`, `q[1]`, …

    Arrays of (episodes, steps, columns), or lists of matrices, make one table of episodes.
    """
    values = dict(_leaves(arrays))
    batched = {name for name, value in values.items() if _is_batch(value)}
    by_length = _by_length(label, {name: value for name, value in values.items() if name not in batched}, batched)
    tables = [_table(label, columns) for columns in by_length.values()]

    def held(tables: Iterable[Table]) -> int:
        return sum(map(Log(label, list(tables)).holds, wanted))

    if batched:
        count = len(values[min(batched)])
        each = {name: value for name, value in values.items() if _length(value) == count}
        if not wanted or held(tables) < len(wanted):
            episodes = from_episodes(label, ({name: value[i] for name, value in each.items()} for i in range(count)))
            if not wanted or held(episodes) > held(tables):
                return episodes if wanted else episodes + tables
    used = [length for length, table in zip(by_length, tables) if held([table])]
    if len(used) == 2 and abs(used[0] - used[1]) == 1:
        return from_episodes(label, [by_length[max(used)] | by_length[min(used)]])
    return tables


def from_episodes(label: str, episodes: Iterable[Mapping[str, Any]]) -> list[Table]:
    """One table of all the episodes. Where there is one more observation than actions, the last has none."""
    parts: list[Columns] = []
    for episode in episodes:
        by_length = _by_length(label, dict(_leaves(episode)))
        longest = max(by_length, default=0)
        short = {name: np.ma.append(v, np.ma.masked_all(1, v.dtype)) for name, v in by_length[longest - 1].items()}
        parts += [by_length[longest] | short] if longest else []
    shared = [name for name in (parts[0] if parts else ()) if all(name in part for part in parts)]
    if not shared:
        return []
    table = _table(label, {name: np.ma.concatenate([part[name] for part in parts]) for name in shared})
    return [replace(table, episodes=np.repeat(np.arange(len(parts), dtype=float), [len(p[shared[0]]) for p in parts]))]


def from_frame(label: str, frame: Any) -> list[Table]:
    """A pandas, Polars or Arrow table. A pandas index that has a name counts as a column."""
    if not hasattr(frame, "reset_index"):
        return [unpacked(Table.over(label, tuple(getattr(frame, "column_names", frame.columns)), frame))]
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    names = tuple(".".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n) for n in frame.columns)
    stacked = frame.columns.nlevels > 1
    frame = frame.set_axis([f"c{index}" for index in range(len(names))], axis="columns")
    return [unpacked(replace(Table.over(label, names, frame), nested=stacked))] if names else []


def _table(label: str, columns: Columns) -> Table:
    table = replace(Table.from_arrays(label, columns), nested=any("." in name for name in columns))
    return unpacked(table) if any(values.dtype.kind in "SUO" for values in columns.values()) else table


def _leaves(arrays: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else 0


def _is_batch(value: Any) -> bool:
    if not _length(value) or hasattr(value, "iloc"):
        return False
    return getattr(value[0], "ndim", 0) == 2 and value[0].shape[1] <= limits.DIMENSIONS


def _by_length(label: str, arrays: Mapping[str, Any], batched: Iterable[str] = ()) -> dict[int, Columns]:
    by_length: dict[int, Columns] = defaultdict(dict)
    for name, values in arrays.items():
        try:
            array = values if np.ma.isMaskedArray(values) else np.asarray(values)
            if array.dtype.kind == "O" and array.ndim == 1 and len(array) and np.ndim(array[0]):
                array = np.stack(list(array))
        except ValueError:
            if batched:  # Episodes differ in length.
                continue
            raise InputError(f"{name!r} in {label} isn't a regular array.") from None
        if array.dtype.names and array.ndim == 1:
            by_length[len(array)] |= _by_length(label, {f: array[f] for f in array.dtype.names})[len(array)]
        elif array.ndim == 1:
            by_length[len(array)][name] = array
        elif array.ndim == 2 and 0 < array.shape[1] <= limits.DIMENSIONS:
            by_length[len(array)] |= {f"{name}[{index}]": column for index, column in enumerate(array.T)}
    return by_length
