"""Tables written for people, spreadsheets and flight stacks."""

import csv
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from staymode.data import atomic_path
from staymode.errors import InputError
from staymode.logs.cells import literal
from staymode.logs.database import query, scannable
from staymode.logs.names import as_spreadsheet_text

_ROWS_AT_ONCE = 250_000


def write_table(path: str | os.PathLike[str] | None, columns: Mapping[str, ArrayLike]) -> None:
    """Write columns as CSV, or as TSV or Parquet if `path` ends so. None means standard output.

    Floats keep every digit and NaN is an empty cell. Text that a spreadsheet would run as a formula gets
    a leading apostrophe, which the readers take off again. A failure leaves an existing file whole.
    """
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(min(shapes)) != 1:
        raise InputError(f"A table needs flat columns of one length, but the shapes are {sorted(shapes)}.")
    if path is None:
        _write_text(sys.stdout, arrays, ",")
        return
    suffix = Path(path).suffix.lower()
    with atomic_path(path) as scratch:
        if suffix in (".parquet", ".pq"):
            scratch.touch()
            _write_parquet(scratch, arrays)
        else:
            with scratch.open("w", encoding="utf-8", newline="") as file:
                _write_text(file, arrays, "\t" if suffix == ".tsv" else ",")


def _write_text(file: TextIO, arrays: Mapping[str, Any], delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    # A spreadsheet set to another delimiter would split a bare name into cells, one of them a formula.
    quoting: Any = csv.QUOTE_ALL if any(set(name) & set(",;\t|") for name in arrays) else csv.QUOTE_MINIMAL
    csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerow(map(_cell, arrays))
    for start in range(0, len(next(iter(arrays.values()))), _ROWS_AT_ONCE):
        block = {name: array[start : start + _ROWS_AT_ONCE] for name, array in arrays.items()}
        if len(block) > 1 and all(array.dtype.kind in "fi" for array in block.values()):
            file.write(_lines_of_numbers(block, delimiter))
        else:
            writer.writerows(zip(*(map(_cell, array.tolist()) for array in block.values())))


def _lines_of_numbers(arrays: Mapping[str, Any], delimiter: str) -> str:
    """DuckDB spells floats as Python does, several times sooner. It takes NumPy's NaN for a missing value."""
    cells = f", {literal(delimiter)}, ".join(f"c{index}" for index in range(len(arrays)))
    return "".join(
        query("The table", f"SELECT concat({cells}, chr(10)) AS line FROM data", data=scannable(arrays))["line"]
    )


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    return None if value != value else value


def _write_parquet(path: Path, arrays: Mapping[str, Any]) -> None:
    quoted = ['"' + name.replace('"', '""') + '"' for name in arrays]
    columns = ", ".join(
        f"c{index}{'::VARCHAR' if array.dtype.kind in 'SUO' else ''} AS {name}"
        for index, (name, array) in enumerate(zip(quoted, arrays.values()))
    )
    sql = f"COPY (SELECT {columns} FROM data) TO {literal(path.absolute())} (FORMAT parquet)"
    try:
        query("The table", sql, data=scannable(arrays))
    except InputError as error:  # `atomic_path` words it as a failure to write, under the file's own name.
        raise OSError(re.findall(r"(?:^|: )([A-Za-z ]+)", str(error))[-1]) from None
