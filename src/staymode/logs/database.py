"""The DuckDB database that runs every query, offline and in memory."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb
import numpy as np

from staymode.errors import InputError


@cache
def _database() -> Any:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


if hasattr(os, "register_at_fork"):  # A child would inherit the database without the threads that serve it.
    os.register_at_fork(before=_database.cache_clear)


@contextmanager
def cursor_on(label: str, data: Mapping[str, object]) -> Iterator[Any]:
    try:
        with _database().cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            for name, columns in data.items():
                cursor.register(name, columns)
            yield cursor
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.Error as error:
        raise InputError(f"{label} can't be read ({str(error).splitlines()[0].rstrip('.')}).") from None


def query(label: str, sql: str, **data: object) -> dict[str, Any]:
    """The result's columns as arrays. The SQL knows each frame or dictionary of arrays in `data` by its name."""
    with cursor_on(label, data) as cursor:
        return dict(cursor.execute(sql).fetchnumpy())


def scannable(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays as DuckDB takes them, called `c0`, `c1`, … A masked value is a missing one."""
    return {f"c{index}": _scannable(values) for index, values in enumerate(columns.values())}


def _scannable(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind in "SUMOc":
        array = array.astype(str)
    elif array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    else:
        array = np.ascontiguousarray(array, np.int64 if array.dtype.kind in "iu" else np.float64)
    if np.ma.is_masked(values):
        return np.where(values.mask, "" if array.dtype.kind == "U" else np.nan, array)
    return array
