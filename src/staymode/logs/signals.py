"""A log's columns as signals: values on a clock that only moves forward."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Schema
from staymode.errors import InputError
from staymode.logs.cells import NO_STAMP, SECOND, Stamps
from staymode.logs.sources import Log
from staymode.logs.table import Table

MISSING = "rows with a missing value"
TEXT = "rows with text in place of a number"
NO_TIME = "rows without a time"
NO_EPISODE = "rows without an episode"
REPEATED = "rows that repeat a time"

Dropped = Counter[str]


@dataclass(frozen=True)
class Clock:
    """Strictly increasing stamps, and whether each is in the same episode as the next."""

    stamps: Stamps
    continues: NDArray[np.bool_]

    @cached_property
    def intervals(self) -> Stamps:
        return np.diff(self.stamps)[self.continues]

    @cached_property
    def period(self) -> int:
        """The usual time between samples, or 0 if there are no two."""
        return int(np.quantile(self.intervals, 0.5, method="lower")) if len(self.intervals) else 0

    @cached_property
    def longest_usual(self) -> float:
        """Longer intervals are gaps: one lost row of a steady log, but not the jitter of an unsteady one."""
        if not self.period:
            return 0.0
        return min(1.75 * float(np.quantile(self.intervals, 0.95, method="lower")), 10.0 * self.period)


@dataclass(frozen=True)
class Signal:
    """One column. NaN marks a missing value."""

    name: str
    clock: Clock
    values: Floats


def read_values(table: Table, columns: Sequence[int]) -> tuple[Floats, NDArray[np.bool_]]:
    """The columns of a time series and the rows with text. Stray text is a glitch; a lot is a mistake."""
    numbers = table.numbers(columns)
    for column, values, is_text in zip(columns, numbers.values.T, numbers.is_text.T):
        if np.isnan(values).all() or is_text.sum() > 2 + 0.05 * len(values):
            table.refuse(column, int(is_text.argmax()))
    return numbers.values, np.asarray(numbers.is_text.any(axis=1))


def count_unusable(values: Floats, has_text: NDArray[np.bool_], dropped: Dropped) -> None:
    dropped[TEXT] += int(has_text.sum())
    dropped[MISSING] += int((np.isnan(values).any(axis=1) & ~has_text).sum())


def read_signals(log: Log, schema: Schema, time_unit: str | None, dropped: Dropped) -> list[Signal]:
    """The signals of `schema.inputs`, in that order."""
    if schema.episode:
        log.find_together([*schema.inputs, schema.episode])
    columns = {name: log.find(name) for name in schema.inputs}
    signals: dict[str, Signal] = {}
    for table in dict.fromkeys(column.table for column in columns.values()):
        own = {name: column.position for name, column in columns.items() if column.table is table}
        signals |= {signal.name: signal for signal in _read_table(table, own, schema, time_unit, dropped)}
    return [signals[name] for name in schema.inputs]


def _read_table(
    table: Table, columns: dict[str, int], schema: Schema, time_unit: str | None, dropped: Dropped
) -> list[Signal]:
    alone = Log(table.label, [table])
    stamps = table.clock
    if stamps is None:
        stamps = table.stamps(alone.find(schema.time or "time").position, time_unit)
    values, has_text = read_values(table, list(columns.values()))
    labels = table.labels(alone.find(schema.episode).position) if schema.episode else np.zeros(len(stamps))
    timed, labelled = stamps != NO_STAMP, ~np.isnan(labels)
    dropped[NO_TIME] += int((~timed).sum())
    dropped[NO_EPISODE] += int((timed & ~labelled).sum())
    rows = np.flatnonzero(timed & labelled)
    if not len(rows):
        raise InputError(f"No row of {table.label} has both a time and an episode.")
    episodes = np.zeros(len(stamps), np.int64)
    if schema.episode:
        stamps = stamps.copy()
        stamps[rows], episodes[rows] = end_to_end(stamps[rows], labels[rows])

    def in_order(rows: NDArray[np.intp], values: Floats) -> tuple[NDArray[np.intp], Clock]:
        kept = _time_order(table.label, rows, stamps, episodes, values)
        dropped[REPEATED] += len(rows) - len(kept)
        return kept, Clock(stamps[kept], np.diff(episodes[kept]) == 0)

    if table.clock is None and _holds_streams(values):
        dropped[TEXT] += int(has_text[rows].sum())
        streams = [in_order(rows[~np.isnan(column[rows])], column[:, None]) for column in values.T]
        return [Signal(n, clock, column[kept]) for n, (kept, clock), column in zip(columns, streams, values.T)]
    kept, clock = in_order(rows, values)
    count_unusable(values[kept], has_text[kept], dropped)
    return [Signal(name, clock, column[kept]) for name, column in zip(columns, values.T)]


def _holds_streams(values: Floats) -> bool:
    """Whether some column is filled only now and then, as when streams of several rates share a table."""
    strides = (np.diff(np.flatnonzero(~np.isnan(column))) for column in values.T)
    return any(len(stride) > 2 and np.mean(stride > 1) > 0.5 for stride in strides)


def end_to_end(stamps: Stamps, labels: Floats) -> tuple[Stamps, NDArray[np.intp]]:
    """Stamps moved so that episodes follow one another well apart, and each row's episode number."""
    distinct, episodes = np.unique(labels, return_inverse=True)
    first, last = np.full(len(distinct), stamps.max()), np.full(len(distinct), stamps.min())
    np.minimum.at(first, episodes, stamps)
    np.maximum.at(last, episodes, stamps)
    order = np.argsort(first, kind="stable")
    room = 2 * (last - first)[order] + SECOND
    shift = np.empty_like(first)
    shift[order] = first.min() + np.cumsum(room) - room - first[order]
    return stamps + shift[episodes], episodes


def _time_order(
    label: str, rows: NDArray[np.intp], stamps: Stamps, episodes: NDArray[np.int64], values: Floats
) -> NDArray[np.intp]:
    """`rows` sorted by time, with the latest of those that share a stamp."""
    rows = rows[np.argsort(episodes[rows], kind="stable")]
    steps = np.diff(stamps[rows])
    if (steps > 0).all():
        return rows
    if (steps < 0).sum() > (steps > 0).sum():
        rows = rows[::-1]
    goes_back = np.r_[False, np.diff(stamps[rows]) < 0]
    order = np.argsort(stamps[rows], kind="stable")
    ordered = rows[order]
    repeats = np.r_[np.diff(stamps[ordered]) == 0, False]
    differs = np.r_[np.diff(np.nan_to_num(values[ordered]), axis=0).any(axis=1), False]
    # Sorting would shuffle together two runs whose clocks both start from zero, like a pack of cards.
    switches = np.count_nonzero(np.diff(np.cumsum(goes_back)[order][differs | ~repeats]))
    advice = "if it holds several runs, name the column that tells them apart as the episode"
    if switches > 4 * goes_back.sum() + 4:
        raise InputError(f"Time starts again in data row {rows[goes_back][0] + 1} of {label}; {advice}.")
    if (repeats & differs).sum() > 2 + 0.4 * len(rows):
        raise InputError(f"Many rows of {label} share a time but differ; log finer times or, {advice}.")
    return ordered[~repeats]
