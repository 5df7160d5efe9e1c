"""One table of any format, and its columns as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NoReturn

import duckdb
import numpy as np
from numpy.typing import NDArray

from staymode import limits
from staymode.data import Floats
from staymode.errors import InputError
from staymode.logs import cells
from staymode.logs.cells import NO_STAMP, Stamps

SAMPLE_ROWS = 500


@cache
def _database() -> Any:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


def query(label: str, sql: str, data: object = None) -> dict[str, Any]:
    """The result's columns as arrays. The SQL knows `data`, a frame or a dictionary of arrays, as `data`."""
    try:
        with _database().cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            if data is not None:
                cursor.register("data", data)
            return dict(cursor.execute(sql).fetchnumpy())
    except duckdb.Error as error:
        if "unicode" in str(error).lower():
            raise InputError(f"{label} isn't UTF-8 text; save it as CSV in UTF-8.") from None
        raise InputError(f"{label} can't be read ({str(error).splitlines()[0].rstrip('.')}).") from None


@dataclass(frozen=True)
class Numbers:
    """Columns side by side. Missing values and text are NaN in `values`, and `is_text` tells them apart."""

    values: Floats
    is_text: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length, read on demand.

    `sql` selects the columns in the order of `names`. Queries refer to them by position, so no name ever
    enters SQL. A topic of a flight log carries its own `clock`.
    """

    label: str
    names: tuple[str, ...]
    sql: str = "FROM data"
    data: object = field(default=None, repr=False)
    clock: Stamps | None = field(default=None, repr=False)
    commas_are_decimal: bool = False

    @classmethod
    def from_arrays(cls, label: str, columns: Mapping[str, Any], clock: Stamps | None = None) -> "Table":
        data = {f"c{index}": _scannable(values) for index, values in enumerate(columns.values())}
        return cls(label, tuple(columns), data=data, clock=clock)

    def _select(self, expressions: Sequence[str], rows: str = "", tail: str = "") -> list[Any]:
        aliases = ", ".join(f"c{index}" for index in range(len(self.names)))
        outputs = ", ".join(f"{expression} AS r{index}" for index, expression in enumerate(expressions))
        sql = f"SELECT {outputs} FROM (FROM ({self.sql}) {rows}) AS source({aliases}) {tail}"
        return list(query(self.label, sql, self.data).values())

    @cached_property
    def rows(self) -> int:
        """The number of rows, refused if it is over the limit. Counting takes no memory."""
        rows = int(self._select(["count(*)"])[0][0])
        limits.require_within(f"rows in {self.label}", rows, limits.ROWS)
        if not rows:
            raise InputError(f"{self.label} has no rows of data.")
        return rows

    @cached_property
    def _mark(self) -> str | None:
        sample = self._select([cells.trimmed(f"c{i}") for i in range(len(self.names))], f"LIMIT {SAMPLE_ROWS}")
        return cells.decimal_mark(cell for column in sample for cell in column)

    def _plain(self, column: int) -> str:
        return cells.plain_number(f"c{column}", self._mark, commas_are_decimal=self.commas_are_decimal)

    def numbers(self, columns: Sequence[int]) -> Numbers:
        shape = (self.rows, len(columns))
        values, is_text = np.empty(shape, order="F"), np.empty(shape, bool, order="F")
        found = self._select([self._number(column) for column in columns])
        for index, column in enumerate(found):
            is_text[:, index] = np.ma.getmaskarray(column)
            values[:, index] = np.ma.filled(column, np.nan)
        values[np.isinf(values)] = np.nan
        return Numbers(values, is_text)

    def _number(self, column: int) -> str:
        """NaN for a missing value, and NULL for text."""
        cell = f"c{column}"
        direct = f"try_cast({cell} AS DOUBLE)"
        if self._mark == ",":
            direct = f"if(typeof({cell}) = 'VARCHAR', NULL, {direct})"
        written = f"try_cast({self._plain(column)} AS DOUBLE)"
        missing = f"if({cells.is_missing(cell)}, 'NaN'::DOUBLE, NULL)"
        return f"coalesce({direct}, {written}, {missing}, try_cast({cell} AS BOOLEAN)::DOUBLE)"

    def labels(self, column: int) -> Floats:
        """Each row's label as its rank among the distinct ones, so `run2` precedes `run10`. NaN if none."""
        text = f"lower({cells.trimmed(f'c{column}')})"
        missing = f"{cells.is_missing(f'c{column}')} OR {text} = 'nan'"
        (hashes,) = self._select([f"if({missing}, NULL, hash({text}))"], f"LIMIT {self.rows}")
        order = f"GROUP BY {text} ORDER BY try_cast({text} AS DOUBLE), length({text}), {text}"
        (ranked,) = self._select([f"hash({text})"], tail=order)
        ranks = np.argsort(ranked)
        found = ranks[np.searchsorted(ranked, np.ma.filled(hashes, 0), sorter=ranks)]
        return np.where(np.ma.getmaskarray(hashes), np.nan, found)

    def stamps(self, column: int, unit: str | None = None) -> Stamps:
        """Numbers or dates as nanoseconds, with NO_STAMP where a cell is neither."""
        readings = [f"try_cast({self._plain(column)} AS BIGINT)", *cells.date_readings(f"c{column}")]
        counts = np.ravel(self._select([f"count({r})" for r in readings], f"LIMIT {SAMPLE_ROWS}"))
        if counts[0] and counts[0] == counts.max():
            return self._counted_stamps(column, unit)
        if not counts.any():
            self.refuse(column, 0, "a number or a date such as 2024-01-31 12:00:00")
        fitting = [reading for reading, count in zip(readings, counts) if count == counts.max()]
        found = [np.ma.filled(stamps, NO_STAMP) for stamps in self._select(fitting, f"LIMIT {self.rows}")]
        best, *others = sorted(found, key=lambda stamps: np.count_nonzero(stamps == NO_STAMP))
        known = best != NO_STAMP
        for other in others:  # Day first or month first matters only if the date changes.
            if np.array_equal(known, other != NO_STAMP) and np.ptp((best - other)[known]):
                raise InputError(
                    f"The dates in column {self.names[column]!r} of {self.label} could be day first or "
                    f"month first; write them year first, as in 2024-01-31."
                )
        return best

    def _counted_stamps(self, column: int, unit: str | None) -> Stamps:
        whole, fraction = self._select(cells.whole_and_fraction(self._plain(column)), f"LIMIT {self.rows}")
        known = ~np.ma.getmaskarray(whole)
        whole, fraction = np.ma.filled(whole, 0), np.ma.filled(fraction, 0.0)
        sizes = np.abs(whole + fraction)
        scale = cells.UNITS[unit or cells.time_unit(self.names[column], sizes[known])]
        if sizes.max() * scale > 9e18:
            self.refuse(column, int(sizes.argmax()), "a time (is its unit right? See time_unit)")
        return np.where(known, whole * scale + np.rint(fraction * scale).astype(np.int64), NO_STAMP)

    def refuse(self, column: int, row: int, expected: str = "a finite number") -> NoReturn:
        """Raise the error that names a cell which can't be used."""
        cell = self._select([cells.trimmed(f"c{column}")], f"LIMIT 1 OFFSET {row}")[0][0]
        if cells.is_ambiguous(cell):
            expected = "clearly a decimal or a number of thousands; write it without the comma"
        found = f"holds {cell[:60]!r}, which is not {expected}" if cell else "is empty or NaN"
        raise InputError(f"Column {self.names[column]!r} of {self.label}, in data row {row + 1}, {found}.")


def _scannable(values: Any) -> Any:
    array = np.asarray(values)
    if array.dtype.kind in "SUMO":
        return array.astype(str)
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return np.ascontiguousarray(array, np.int64 if array.dtype.kind in "iu" else np.float64)
