"""A log's columns as signals: values on a clock that only moves forward."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from staymode.data import HEADING, WORLD, Floats, Indices, Mask, Schema, frames, wrap_angle
from staymode.errors import InputError
from staymode.logs import channels, dropped, validity
from staymode.logs.cells import Stamps
from staymode.logs.channels import Channel
from staymode.logs.conditions import Condition
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.rows import read_condition, read_rows
from staymode.logs.timeline import Timeline, timeline_of

_DIRECTION = re.compile(r"(?!.*(rate|speed|vel|dot|acc)).*(yaw|heading|course|psi|theta)", re.I)


@dataclass(frozen=True)
class Clock:
    """Strictly increasing stamps, and whether each leads to the next, with no new episode or reset between."""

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
    """One column. NaN marks a missing value.

    is_held: whether a value stays in force until the next, as a command does, or is a sample of a smooth curve.
    unit_with: the signals that have length 1 together with this one.
    parts: the signals that this one was worked out from, which must all be known for it to be.
    """

    name: str
    clock: Clock
    values: Floats
    is_held: bool = False
    is_angle: bool = False
    unit_with: tuple[str, ...] = ()
    parts: tuple["Signal", ...] = ()

    def latest(self, times: Stamps) -> Floats:
        """The last value at or before each time, or NaN before the first."""
        before = np.searchsorted(self.clock.stamps, times, side="right") - 1
        return np.where(before < 0, np.nan, self.values[before])

    def interpolated(self, times: Stamps) -> Floats:
        """Values on straight lines between the rows, for times within their range."""
        stamps = self.clock.stamps
        before = np.searchsorted(stamps, times, side="right") - 1
        values = self.values[before]
        between = np.flatnonzero(times > stamps[before])
        before = before[between]
        change = self.values[before + 1] - values[between]
        share = (times[between] - stamps[before]) / (stamps[before + 1] - stamps[before])
        values[between] += share * (wrap_angle(change) if self.is_angle else change)
        return values


def names_to_read(log: Log, schema: Schema) -> list[str]:
    """The inputs; but for a command in the world's frame, the one in the body's and the heading."""
    turned = [name for name in schema.inputs if name in WORLD and channels.is_derived(log, name, schema)]
    parts = (*schema.body_frame, HEADING) if turned else ()
    return list(dict.fromkeys([*(name for name in schema.inputs if name not in turned), *parts]))


def read_signals(log: Log, schema: Schema, left_out: Dropped) -> tuple[list[Signal], list[Signal]]:
    """The signals of `schema.inputs`, in that order; and one for each condition, which is 1 while it holds."""
    found = {name: channels.channel(log, name, schema) for name in names_to_read(log, schema)}
    conditions = {clause: read_condition(log, clause, schema) for clause in schema.where}
    tables = {name: own.table for name, own in found.items()} | {c: table for c, (table, _) in conditions.items()}
    if schema.episode or any(table.episodes is not None for table in tables.values()):
        log.one_table(tables)
    validity.require_one_subject([column for own in found.values() for column in own.columns], schema)
    own_rows = {table: np.ones(table.rows, bool) for table in tables.values()}
    for clause, (table, results) in list(conditions.items()):
        if _picks_a_subject(clause, results):
            own_rows[table] &= conditions.pop(clause)[1] == 1
    timelines = {table: timeline_of(table, rows, schema, left_out) for table, rows in own_rows.items()}
    signals: dict[str, Signal] = {}
    for table, timeline in timelines.items():
        if own := {name: channel for name, channel in found.items() if channel.table is table}:
            signals |= {signal.name: signal for signal in _read_table(timeline, own, schema, left_out)}
    for signal in signals.values():
        if signal.is_angle:
            require_radians(signal.name, np.diff(signal.values)[signal.clock.continues])
    if not set(schema.inputs) <= set(signals):
        signals |= _in_world_frame(*(signals[name] for name in (*schema.body_frame, HEADING)))
    filters = []
    for clause, (table, results) in conditions.items():
        order, continues, _ = timelines[table].in_order(results[:, None], ~np.isnan(results))
        filters.append(Signal(clause, Clock(timelines[table].stamps[order], continues), results[order], is_held=True))
    return [signals[name] for name in schema.inputs], filters


def require_radians(name: str, changes: Floats) -> None:
    if (np.abs(np.abs(changes) - 360) < 45).any():
        raise InputError(f"The angle {name!r} jumps by about 360, so it is in degrees; convert it to radians.")


def _picks_a_subject(clause: str, results: Floats) -> bool:
    """Whether a condition such as `id == 3` picks one of several things that take turns in a table's rows."""
    condition = Condition.parse(clause)
    is_match = condition.relation == "in" and not condition.negated and not np.isnan(results).any()
    return is_match and _holds_streams(np.where(results == 1, 1, np.nan)[:, None])


def _read_table(timeline: Timeline, found: dict[str, Channel], schema: Schema, left_out: Dropped) -> list[Signal]:
    rows = read_rows(timeline.table, found)

    def clocked(values: Floats, only: Mask | None = None) -> tuple[Indices, Mask, Clock]:
        order, continues, repeats = timeline.in_order(values, only)
        left_out[dropped.REPEATED] += repeats
        return order, continues, Clock(timeline.stamps[order], rows.unbroken(order, continues))

    if timeline.table.clock is None and _holds_streams(rows.values[timeline.rows[~rows.is_invalid[timeline.rows]]]):
        left_out[dropped.TEXT] += int(rows.has_text[timeline.rows].sum())
        left_out[dropped.INVALID] += int(rows.is_invalid[timeline.rows].sum())
        clocks = [clocked(column[:, None], ~np.isnan(column)) for column in rows.values.T]
    else:
        clocks = [clocked(rows.values)] * len(found)
        rows.count_unusable(*clocks[0][:2], ~np.isin(rows.names, schema.control), left_out)
    left_out[dropped.RESETS] += max(int((continues & ~clock.continues).sum()) for _, continues, clock in clocks)
    signals = []
    for index, (name, (order, _, clock)) in enumerate(zip(found, clocks)):
        values = rows.column(index, order)
        is_held = name in schema.control or (name in schema.body_frame and name not in schema.inputs)
        is_angle = name in schema.angles or (name == HEADING and bool(schema.heading))
        is_angle |= name not in schema.state and _wraps(name, values)
        signals.append(Signal(name, clock, values, is_held, is_angle, rows.unit_with(index)))
    return signals


def _wraps(name: str, values: Floats) -> bool:
    """Whether a command or a context is a direction that goes round, whose mean across ±π mustn't be 0."""
    if not _DIRECTION.match(name) or (np.abs(values) > 2 * np.pi + 0.01).any():
        return False
    return bool((np.abs(np.abs(np.diff(values)) - 2 * np.pi) < 0.25).any())


def _in_world_frame(forward: Signal, sideways: Signal, heading: Signal) -> dict[str, Signal]:
    """A command that is held in the body's frame turns with the body, so it is cut wherever any part has a row."""
    parts = forward, sideways, heading
    stamps = np.unique(np.concatenate([part.clock.stamps for part in parts]))
    midway = stamps + np.r_[np.diff(stamps) // 2, 0]
    angles = heading.interpolated(midway.clip(*heading.clock.stamps[[0, -1]]))
    world = frames.rotate(np.column_stack([forward.latest(stamps), sideways.latest(stamps)]), angles)
    clock = Clock(stamps, np.ones(len(stamps) - 1, bool))
    return {name: Signal(name, clock, values, is_held=True, parts=parts) for name, values in zip(WORLD, world.T)}


def _holds_streams(values: Floats) -> bool:
    """Whether some column is filled only now and then, as when streams of several rates share a table."""
    strides = (np.diff(np.flatnonzero(~np.isnan(column))) for column in values.T)
    return any(len(stride) > 2 and np.mean(stride > 1) > 0.5 for stride in strides)
