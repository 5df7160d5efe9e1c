"""One table of any format, and its columns as arrays."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from staymode import limits
from staymode.data import Floats
from staymode.errors import InputError
from staymode.logs import cells
from staymode.logs.cells import NO_STAMP, Stamps
from staymode.logs.database import cursor_on, query, scannable
from staymode.logs.names import label_key

SAMPLE_ROWS = 500
_WHOLE_NUMBERS = ("bigint", "integer", "ubigint", "uinteger")


_serial_numbers = itertools.count()


@dataclass(frozen=True)
class Numbers:
    """Columns side by side. Missing values and text are NaN in `values`, and `is_text` tells them apart."""

    values: Floats
    is_text: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length, read on demand.

    `sql` selects the columns in the order of `names`, from a file or from the frames in `data`. Queries refer
    to columns by position, so no name ever enters SQL.

    clock, episodes: each row's time and episode, in a format that records them.
    units: what the file says a column's unit is, by position.
    nested: whether names are paths, such as `odom.pose.x`, whose end is enough to find them.
    aliases: further names for columns, with their positions.
    stem: its file's name, by which its columns can be told from another file's.
    dropped: the rows that the format's reader left out, by reason.
    problem: why nothing could be read of this part of a file, which then has no names.
    counted: the number of rows, if the reader knows it already.
    scratch: whatever must stay alive for `sql` to work.
    """

    label: str
    names: tuple[str, ...]
    sql: str = ""
    data: Mapping[str, object] = field(default_factory=dict, repr=False)
    clock: Stamps | None = field(default=None, repr=False)
    episodes: Floats | None = field(default=None, repr=False)
    units: Mapping[int, str] = field(default_factory=dict)
    nested: bool = False
    aliases: tuple[tuple[str, int], ...] = ()
    stem: str = ""
    commas_are_decimal: bool = False
    dropped: Mapping[str, int] = field(default_factory=dict)
    problem: str | None = None
    counted: int | None = None
    scratch: object = field(default=None, repr=False)

    @classmethod
    def over(cls, label: str, names: Sequence[str], frame: object) -> "Table":
        """A table of anything that DuckDB can scan."""
        name = f"data{next(_serial_numbers)}"
        return cls(label, tuple(names), f"FROM {name}", {name: frame})

    @classmethod
    def from_arrays(cls, label: str, columns: Mapping[str, Any], clock: Stamps | None = None) -> "Table":
        table = cls.over(label, tuple(columns), scannable(columns))
        units = {i: "s" for i, values in enumerate(columns.values()) if values.dtype.kind == "m"}
        return replace(table, clock=clock, nested=clock is not None, units=units)

    def selection(self, expressions: Sequence[str], rows: str = "") -> str:
        """SQL for `expressions` of the columns `c0`, `c1`, …, over the `rows` that a LIMIT clause picks."""
        aliases = ", ".join(f"c{index}" for index in range(len(self.names)))
        outputs = ", ".join(f"{expression} AS r{index}" for index, expression in enumerate(expressions))
        return f"SELECT {outputs} FROM (FROM ({self.sql}) {rows}) AS source({aliases})"

    def select(self, expressions: Sequence[str], rows: str = "", tail: str = "") -> list[Any]:
        return list(query(self.label, f"{self.selection(expressions, rows)} {tail}", **self.data).values())

    @cached_property
    def rows(self) -> int:
        """The number of rows, refused if it is over the limit. Counting takes no memory."""
        rows = int(self.select(["count(*)"])[0][0]) if self.counted is None else self.counted
        limits.require_within(f"rows in {self.label}", rows, limits.ROWS)
        if not rows:
            raise InputError(f"{self.label} has no rows of data.")
        return rows

    @cached_property
    def types(self) -> list[Any]:
        """DuckDB's type of each column."""
        with cursor_on(self.label, self.data) as cursor:
            return list(cursor.sql(self.sql).types)

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first cells of each column of text, and none of other columns."""
        texts = [index for index, kind in enumerate(self.types) if kind.id in ("varchar", "enum")]
        found = self.select([cells.trimmed(f"c{index}") for index in texts], f"LIMIT {SAMPLE_ROWS}") if texts else []
        by_position = dict(zip(texts, found))
        return [list(by_position.get(index, ())) for index in range(len(self.names))]

    @cached_property
    def _mark(self) -> str | None:
        return cells.decimal_mark(cell for column in self.sample for cell in column)

    def _plain(self, column: int) -> str:
        return cells.plain_number(f"c{column}", self._mark, commas_are_decimal=self.commas_are_decimal)

    def numbers(self, columns: Sequence[int]) -> Numbers:
        shape = (self.rows, len(columns))
        values, is_text = np.empty(shape, order="F"), np.empty(shape, bool, order="F")
        found = self.select([self._number(column) for column in columns])
        for index, column in enumerate(found):
            is_text[:, index] = np.ma.getmaskarray(column)
            values[:, index] = np.ma.filled(column, np.nan)
        values[np.isinf(values)] = np.nan
        return Numbers(values, is_text)

    def _number(self, column: int) -> str:
        """NaN for a missing value, and NULL for text."""
        cell = f"c{column}"
        if self.types[column].id in ("double", "float", *_WHOLE_NUMBERS):
            return f"coalesce({cell}::DOUBLE, 'NaN'::DOUBLE)"
        direct = f"try_cast({cell} AS DOUBLE)"
        if self._mark == ",":
            direct = f"if(typeof({cell}) = 'VARCHAR', NULL, {direct})"
        written = f"try_cast({self._plain(column)} AS DOUBLE)"
        missing = f"if({cells.is_missing(cell)}, 'NaN'::DOUBLE, NULL)"
        # Not `cells.trimmed` again: DuckDB would work out the shared expression for every cell, numbers too.
        truth = f"try_cast(trim({cell}::VARCHAR) AS BOOLEAN)::DOUBLE"
        return f"coalesce({direct}, {written}, {missing}, {truth})"

    def labels(self, column: int) -> Floats:
        """Each row's label as its rank among the distinct ones, so `run2` precedes `run10`. NaN if none."""
        text = f"lower({cells.trimmed(f'c{column}')})"
        missing = f"{cells.is_missing(f'c{column}')} OR {text} = 'nan'"
        (hashes,) = self.select([f"if({missing}, NULL, hash({text}))"], f"LIMIT {self.rows}")
        distinct, texts = self.select([f"hash({text})", text], tail=f"GROUP BY {text}")
        keys = list(map(label_key, texts))
        rank_of = {own: rank for rank, own in enumerate(sorted(set(keys)))}
        order = np.argsort(distinct)
        ranks = np.array([rank_of[own] for own in keys])[order]
        found = ranks[np.searchsorted(distinct[order], np.ma.filled(hashes, 0))]
        return np.where(np.ma.getmaskarray(hashes), np.nan, found)

    def is_among(self, column: int, texts: Sequence[str]) -> Floats:
        """1 where a cell is one of `texts`, whatever its letter case; 0 where it isn't; NaN where it is empty."""
        text = f"lower({cells.trimmed(f'c{column}')})"
        among = f"{text} IN ({', '.join(f'lower({cells.literal(own)})' for own in texts)})"
        return np.ma.filled(self.select([f"if({text} = '', NULL, ({among})::DOUBLE)"])[0], np.nan)

    def stamps(self, column: int, unit: str | None = None, *, trust_seconds: bool = True) -> Stamps:
        """Numbers or dates as nanoseconds, with NO_STAMP where a cell is neither. See `cells.time_unit`."""
        number, head = f"try_cast({self._plain(column)} AS BIGINT)", f"LIMIT {min(SAMPLE_ROWS, self.rows)}"
        numbers, filled = np.ravel(self.select([f"count({number})", f"count(c{column})"], head))
        readings = cells.date_readings(f"c{column}") if 2 * numbers <= filled else []
        counts = np.ravel(self.select([f"count({reading})" for reading in readings], head) if readings else [0])
        if numbers and numbers >= counts.max():
            return self._counted_stamps(column, unit, trust_seconds)
        if not counts.any():
            self.refuse(column, 0, "a number or a date such as 2024-01-31 12:00:00")
        fitting = [reading for reading, count in zip(readings, counts) if count == counts.max()]
        found = [np.ma.filled(stamps, NO_STAMP) for stamps in self.select(fitting, f"LIMIT {self.rows}")]
        best, *others = sorted(found, key=lambda stamps: np.count_nonzero(stamps == NO_STAMP))
        known = best != NO_STAMP
        for other in others:  # Day first or month first matters only if the date changes.
            if np.array_equal(known, other != NO_STAMP) and np.ptp((best - other)[known]):
                raise InputError(
                    f"The dates in column {self.names[column]!r} of {self.label} could be day first or "
                    f"month first; write them year first, as in 2024-01-31."
                )
        return best

    def _counted_stamps(self, column: int, unit: str | None, trust_seconds: bool) -> Stamps:
        parts = cells.whole_and_fraction(self._plain(column))
        if self.types[column].id in _WHOLE_NUMBERS:
            parts = f"try_cast(c{column} AS BIGINT)", "0::DOUBLE"
        whole, fraction = self.select(parts, f"LIMIT {self.rows}")
        known = ~np.ma.getmaskarray(whole)
        whole, fraction = np.ma.filled(whole, 0), np.ma.filled(fraction, 0.0)
        times, name = whole + fraction, self.names[column]
        is_px4 = "timestamp_sample" in self.names and name.startswith("timestamp")
        stated = self.units.get(column, "us" if is_px4 else None)
        scale = cells.UNITS[unit or cells.time_unit(name, times[known], stated=stated, trust_seconds=trust_seconds)]
        too_large = np.abs(times) * scale > 9e18
        if too_large.mean() > 0.05:
            self.refuse(column, int(too_large.argmax()), "a time (is its unit right? See time_unit)")
        known &= ~too_large
        return np.where(known, whole * scale + np.rint(fraction * scale).astype(np.int64), NO_STAMP)

    def refuse(self, column: int, row: int, expected: str = "a finite number") -> NoReturn:
        """Raise the error that names a cell which can't be used."""
        cell = self.select([cells.trimmed(f"c{column}")], f"LIMIT 1 OFFSET {row}")[0][0]
        if cells.is_ambiguous(cell):
            expected = "clearly a decimal or a number of thousands; write it without the comma"
        found = f"holds {cell[:60]!r}, which is not {expected}" if cell else "is empty or NaN"
        raise InputError(f"Column {self.names[column]!r} of {self.label}, in data row {row + 1}, {found}.")


def chained(tables: Sequence[Table]) -> Table:
    """Tables with the same names, one after the other."""
    first = tables[0]
    if len(tables) == 1:
        return first
    left_out = {reason: sum(table.dropped.get(reason, 0) for table in tables) for reason in first.dropped}
    return replace(
        first,
        label=" and ".join(table.label for table in tables),
        sql=" UNION ALL ".join(f"(FROM ({table.sql}))" for table in tables),
        data={name: frame for table in tables for name, frame in table.data.items()},
        clock=None if first.clock is None else np.concatenate([table.clock for table in tables]),
        dropped=left_out,
        counted=None,
        scratch=[table.scratch for table in tables],
    )
