"""NumPy's npz files, dictionaries of arrays and data frames."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.errors import InputError
from staymode.logs.table import Table


def read(path: Path, wanted: Sequence[str]) -> list[Table]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_within(f"bytes in {path} once unpacked", unpacked, limits.LOG_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            return from_mapping(str(path), arrays)
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} isn't a whole npz file of plain arrays ({error}).") from None


def from_mapping(label: str, arrays: Mapping[Any, Any]) -> list[Table]:
    """One table for each length of array. The columns of a matrix `q` are called `q[0]`, `q[1]`, …"""
    by_length: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, values in arrays.items():
        try:
            array = np.asarray(values)
        except ValueError:
            raise InputError(f"{name!r} in {label} isn't a regular array.") from None
        if array.dtype.names and array.ndim == 1:
            by_length[len(array)] |= {field: array[field] for field in array.dtype.names if array[field].ndim == 1}
        elif array.ndim == 1:
            by_length[len(array)][str(name)] = array
        elif array.ndim == 2 and 0 < array.shape[1] <= limits.DIMENSIONS:
            by_length[len(array)] |= {f"{name}[{index}]": column for index, column in enumerate(array.T)}
    return [Table.from_arrays(label, columns) for columns in by_length.values()]


def from_frame(label: str, frame: Any) -> list[Table]:
    """A pandas, Polars or Arrow table. A pandas index that has a name counts as a column."""
    if not hasattr(frame, "reset_index"):
        return [Table(label, tuple(getattr(frame, "column_names", frame.columns)), data=frame)]
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    names = tuple(map(str, frame.columns))
    frame = frame.set_axis([f"c{index}" for index in range(len(names))], axis="columns")
    return [Table(label, names, data=frame)] if names else []
