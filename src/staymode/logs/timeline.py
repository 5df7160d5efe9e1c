"""A table's rows in the order of their times and episodes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Indices, Mask, Schema
from staymode.errors import InputError
from staymode.logs import channels, dropped
from staymode.logs.cells import NO_STAMP, SECOND, Stamps
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.rows import episodes_of
from staymode.logs.table import Table


@dataclass(frozen=True)
class Timeline:
    """The `rows` of a table that have a time and an episode, and both of those for every row."""

    table: Table
    rows: Indices
    stamps: Stamps
    episodes: NDArray[np.int64]

    def in_order(self, values: Floats, only: Mask | None = None) -> tuple[Indices, Mask, int]:
        """The rows by time, whether each is in the next one's episode, and how many repeated a time."""
        rows = self.rows if only is None else self.rows[only[self.rows]]
        if not len(rows):
            raise InputError(f"No row of {self.table.label} has both a time and a value.")
        order = _time_order(self.table.label, rows, self.stamps, self.episodes, values)
        return order, np.diff(self.episodes[order]) == 0, len(rows) - len(order)


def stamps_of(table: Table, schema: Schema) -> Stamps:
    """The times in the column that `schema` names or, failing that, those of the table's own clock."""
    column = channels.time_column(table, schema)
    if column is None:
        if table.clock is not None:
            return table.clock
        column = Log.of(table).find(schema.time or "time").position
    return table.stamps(column, schema.time_unit, trust_seconds=schema.dt is not None)


def timeline_of(table: Table, own_rows: Mask, schema: Schema, left_out: Dropped) -> Timeline:
    stamps, labels = stamps_of(table, schema), episodes_of(table, schema)
    timed, labelled = own_rows & (stamps != NO_STAMP), ~np.isnan(labels)
    left_out.update(table.dropped)
    left_out[dropped.FILTERED] += int((~own_rows).sum())
    left_out[dropped.NO_TIME] += int((own_rows & ~timed).sum())
    left_out[dropped.NO_EPISODE] += int((timed & ~labelled).sum())
    rows = np.flatnonzero(timed & labelled)
    if not len(rows):
        raise InputError(f"No row of {table.label} has both a time and an episode.")
    is_stray = strays(stamps[rows])
    left_out[dropped.STRAY_TIME] += int(is_stray.sum())
    rows, episodes = rows[~is_stray], np.zeros(len(stamps), np.int64)
    if schema.episode or table.episodes is not None:
        stamps = stamps.copy()
        stamps[rows], episodes[rows] = end_to_end(stamps[rows], labels[rows])
    return Timeline(table, rows, stamps, episodes)


def strays(stamps: Stamps) -> Mask:
    """The stamps that can't be right."""
    return _far_from_all(stamps) | _out_of_place(stamps)


def _out_of_place(stamps: Stamps) -> Mask:
    """Stamps far from those of the rows around them, which leave a hole there that no other row fills."""
    is_stray = np.zeros(len(stamps), bool)
    steps = np.diff(stamps)
    if not 0 < (steps < 0).sum() < 0.05 * len(steps):
        return is_stray
    before, own, after = stamps[:-2], stamps[1:-1], stamps[2:]
    rows = np.flatnonzero((after - before > 1.5 * np.median(steps)) & (abs(own - before) / 3 > after - before))
    ordered = np.sort(stamps)
    is_stray[rows + 1] = np.searchsorted(ordered, before[rows], side="right") == np.searchsorted(ordered, after[rows])
    return is_stray


def _far_from_all(stamps: Stamps) -> Mask:
    """Stamps that are further from any other than the log is long, such as a garbled one or a first 0."""
    low, high = np.quantile(stamps, [0.1, 0.9], method="nearest").astype(float)
    reach = 2 * (high - low)
    if not reach or (stamps.min() >= low - reach and stamps.max() <= high + reach):
        return np.zeros(len(stamps), bool)
    distinct, index = np.unique(stamps, return_inverse=True)
    apart = np.r_[True, np.diff(distinct.astype(float)) > reach, True]
    return (apart[:-1] & apart[1:])[index]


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
