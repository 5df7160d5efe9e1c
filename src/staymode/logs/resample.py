"""Signals on any clocks turned into transitions of one step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from staymode import limits
from staymode.data import Floats, wrap_angle
from staymode.errors import InputError
from staymode.logs import dropped
from staymode.logs.cells import SECOND, Stamps
from staymode.logs.dropped import Dropped
from staymode.logs.signals import Clock, Signal

Spans = tuple[Stamps, Stamps]
"""The starts and the ends of stretches of time."""

_JITTER = 0.05
"""Rows this close to one step apart are used as they are, since interpolation would smooth their noise."""

_FINEST = 10
"""The most steps that may be interpolated between two rows."""


def natural_step(clocks: Sequence[Clock]) -> float:
    """The period in seconds at which most of the time was logged, as round as its jitter allows."""
    clocks = sorted((clock for clock in clocks if clock.period), key=lambda clock: -clock.period)
    if not clocks:
        raise InputError("The logs hold no two rows of one episode at different times.")
    logged = np.cumsum([float(clock.period) * len(clock.intervals) for clock in clocks])
    clock = clocks[np.searchsorted(logged, logged[-1] / 2)]
    usual = clock.intervals[np.abs(clock.intervals / clock.period - 1) < 0.3] / SECOND
    mean, slack = usual.mean(), usual.std() / 4
    roundings = (float(f"{mean:.{digits}g}") for digits in range(1, 10))
    return next(step for step in roundings if abs(step - mean) <= slack + 1e-6 * mean)


def slowest_clock(states: Sequence[Signal]) -> Clock:
    return max((signal.clock for signal in states), key=lambda clock: clock.period)


def resample(
    label: str,
    states: Sequence[Signal],
    others: Sequence[Signal],
    filters: Sequence[Signal],
    dt: float,
    max_gap: float | None,
    left_out: Dropped,
) -> tuple[Floats, Floats]:
    """The inputs and next states of every whole step that all the signals cover and all the filters let pass."""
    step, clock = dt * SECOND, slowest_clock(states)
    if step * _FINEST * (1 + _JITTER) < clock.period:
        raise InputError(
            f"dt is {dt:g} s, but the states in {label} are {clock.period / SECOND:g} s apart; choose a "
            f"longer dt or, if its times aren't in seconds, give time_unit."
        )
    states = _filtered(states, filters, left_out)
    required = [part for signal in (*states, *others) for part in signal.parts or (signal,)]
    longest = [max_gap * SECOND if max_gap else max(signal.clock.longest_usual, step) for signal in required]
    left_out[dropped.GAPS] += max(_steps_in_gaps(s.clock, most, step) for s, most in zip(required, longest))
    left_out[dropped.UNCOVERED] += int(_uncovered(label, required, clock) / step)
    spans = _shared([*map(_spans, required, longest), *map(_passing, filters)])
    times, has_next = _grid(*spans, step, clock.stamps)
    alone = np.flatnonzero(~(has_next | np.roll(has_next, 1)))
    unused = np.searchsorted(spans[0], times[alone], side="right") - 1
    rows = np.searchsorted(clock.stamps, spans[1][unused], side="right") - np.searchsorted(
        clock.stamps, spans[0][unused]
    )
    left_out[dropped.TOO_SHORT] += int(rows.sum())
    starts = np.flatnonzero(has_next)
    sampled = _normalised(states, [signal.interpolated(times) for signal in states], times)
    rest = [
        _mean_held(s, times[starts], times[starts + 1], step) if s.is_held else s.interpolated(times[starts])
        for s in others
    ]
    at_times = np.column_stack(sampled)
    return np.column_stack([at_times[starts], *_normalised(others, rest, times[starts])]), at_times[starts + 1]


def _filtered(states: Sequence[Signal], filters: Sequence[Signal], left_out: Dropped) -> Sequence[Signal]:
    """The states without the rows that a filter refuses, so that nothing is interpolated from those."""
    if not filters:
        return states
    kept, refused = [], 0
    for signal in states:
        passes = np.all([own.latest(signal.clock.stamps) == 1 for own in filters], axis=0)
        refused = max(refused, int((~passes & ~np.isnan(signal.values)).sum()))
        kept.append(replace(signal, values=np.where(passes, signal.values, np.nan)))
    left_out[dropped.FILTERED] += refused
    return kept


def _passing(condition: Signal) -> Spans:
    """A status holds until it is logged again, however long that takes."""
    changes = np.diff(condition.values, prepend=0, append=0)
    edges = np.r_[condition.clock.stamps, np.iinfo(np.int64).max]
    return edges[changes > 0], edges[changes < 0] - 1


def _steps_in_gaps(clock: Clock, longest: float, step: float) -> int:
    """A pause far longer than all the logged time parts two recordings, and loses one step."""
    is_gap = clock.intervals > longest
    gaps = clock.intervals[is_gap]
    return int(np.where(gaps > 10 * clock.intervals[~is_gap].sum(dtype=float), 1, np.rint(gaps / step).clip(1)).sum())


def _normalised(signals: Sequence[Signal], columns: list[Floats], times: Stamps) -> list[Floats]:
    """A straight line between two quaternions is shorter than 1. Rows that are used as logged stay as they are."""
    by_name = {signal.name: column for signal, column in zip(signals, columns)}
    scaled = []
    for signal, column in zip(signals, columns):
        if signal.unit_with and set(signal.unit_with) <= set(by_name):
            as_logged = np.all([by_name[s.name] == s.latest(times) for s in signals if s.name in signal.unit_with], 0)
            column = column / np.where(as_logged, 1, np.linalg.norm([by_name[n] for n in signal.unit_with], axis=0))
        scaled.append(column)
    return scaled


def _spans(signal: Signal, longest: float) -> Spans:
    """The stretches of time in which a signal is known."""
    stamps, known = signal.clock.stamps, ~np.isnan(signal.values)
    near = signal.clock.continues & (np.diff(stamps) <= longest)
    joined = near & known[:-1] & known[1:]
    ends = stamps
    if signal.is_held:  # A control stays in force until the next row, or for one period after its last.
        following = np.r_[stamps[1:], np.iinfo(np.int64).max]
        lapses = np.minimum(stamps + signal.clock.period, following - 1)
        ends = np.where(np.r_[near, False], following, lapses)
    return stamps[known & np.r_[True, ~joined]], ends[known & np.r_[~joined, True]]


def _shared(spans: Sequence[Spans]) -> Spans:
    """The stretches that lie within one of every signal's."""
    starts, ends = (np.concatenate(edges) for edges in zip(*spans))
    edges = np.r_[starts, ends]
    order = np.argsort(edges, kind="stable")
    opened = np.flatnonzero(np.cumsum(np.where(order < len(starts), 1, -1)) == len(spans))
    return edges[order[opened]], edges[order[opened + 1]]


def _uncovered(label: str, signals: Sequence[Signal], clock: Clock) -> int:
    """The time on `clock` before every stream has begun or after one has ended."""

    def end(signal: Signal) -> int:
        return int(signal.clock.stamps[-1]) + signal.clock.period * signal.is_held

    late, early = max(signals, key=lambda signal: signal.clock.stamps[0]), min(signals, key=end)
    shared = end(early) - int(late.clock.stamps[0])
    if shared <= 0 and early.clock is not late.clock:
        first, second = (
            f"{s.name!r} runs from {s.clock.stamps[0] / SECOND:.3f} to {s.clock.stamps[-1] / SECOND:.3f} s"
            for s in (early, late)
        )
        raise InputError(f"The streams of {label} don't overlap in time: {first} and {second}.")
    outside = np.diff(clock.stamps) - np.diff(clock.stamps.clip(late.clock.stamps[0], end(early)))
    return int(outside[clock.continues & (np.diff(clock.stamps) <= clock.longest_usual)].sum())


def _slack(step: float) -> int:
    """How far apart, in nanoseconds, two times may be from rounding alone."""
    return int(min(1000, step / 1000))


def _grid(starts: Stamps, ends: Stamps, step: float, stamps: Stamps) -> tuple[Stamps, NDArray[np.bool_]]:
    """The times at which to sample each stretch, and which of them have a successor in it."""
    first, last = np.searchsorted(stamps, starts), np.searchsorted(stamps, ends, side="right") - 1
    unsteady = np.r_[0, np.cumsum(np.abs(np.diff(stamps) / step - 1) > _JITTER)]
    steady = (last > first) & (unsteady[last] == unsteady[np.minimum(first, last)])
    steps = np.where(steady, last - first, (ends - starts + _slack(step)) // step)
    limits.require_within("steps after resampling", steps.sum(), limits.ROWS)
    steps = steps.astype(np.int64)
    run = np.repeat(np.arange(len(steps)), steps + 1)
    index = np.arange(len(run)) - (np.cumsum(steps + 1) - steps - 1)[run]
    times = np.minimum(starts[run] + np.rint(index * step).astype(np.int64), ends[run])
    times[steady[run]] = stamps[(first[run] + index)[steady[run]]]
    return times, index < steps[run]


def _mean_held(signal: Signal, starts: Stamps, ends: Stamps, step: float) -> Floats:
    """The mean over each step of a control that stays in force from one row until the next."""
    stamps = signal.clock.stamps
    first = np.searchsorted(stamps, starts + _slack(step), side="right") - 1
    last = np.searchsorted(stamps, ends - _slack(step), side="left") - 1
    means = signal.values[first]
    if len(changing := np.flatnonzero(last > first)):
        first, last, starts, ends = first[changing], last[changing], starts[changing], ends[changing]
        # Summing changes, and not values, keeps a constant control exact.
        changes = np.nan_to_num(np.diff(signal.values))
        changes = wrap_angle(changes) if signal.is_angle else changes
        counts = last - first
        own = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(own)) + (first - np.cumsum(counts) + counts)[own]
        in_force = (ends[own] - stamps[rows + 1]) / (ends - starts)[own]
        means[changing] += np.bincount(own, changes[rows] * in_force)
    return means
