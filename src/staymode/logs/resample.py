"""Signals on any clocks turned into transitions of one step."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from staymode import limits
from staymode.data import Floats, Schema, wrap_angle
from staymode.errors import InputError
from staymode.logs.cells import SECOND, Stamps
from staymode.logs.signals import Clock, Dropped, Signal

GAPS = "steps across a gap in time"
UNCOVERED = "steps outside the time that all streams cover"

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
    label: str, signals: Sequence[Signal], schema: Schema, dt: float, max_gap: float | None, dropped: Dropped
) -> tuple[Floats, Floats]:
    """The inputs and next states of every whole step that all the signals cover."""
    step, width = dt * SECOND, len(schema.state)
    clock = slowest_clock(signals[:width])
    if step * _FINEST * (1 + _JITTER) < clock.period:
        raise InputError(
            f"dt is {dt:g} s, but the states in {label} are {clock.period / SECOND:g} s apart; choose a "
            f"longer dt or, if its times aren't in seconds, give time_unit."
        )
    spans, lost = [], 0
    for signal in signals:
        longest = max_gap * SECOND if max_gap else max(signal.clock.longest_usual, step)
        spans.append(_spans(signal, longest, held=signal.name in schema.control))
        gaps = signal.clock.intervals[signal.clock.intervals > longest]
        lost = max(lost, int(np.rint(gaps / step).sum()))
    dropped[GAPS] += lost
    dropped[UNCOVERED] += int(_uncovered(label, signals, clock, schema) / step)
    times, has_next = _grid(*_shared(spans), step, clock.stamps)
    states = np.column_stack([_interpolate(s, times, s.name in schema.angles) for s in signals[:width]])
    starts = np.flatnonzero(has_next)
    others = [
        _mean_held(s, times[starts], times[starts + 1], step)
        if s.name in schema.control
        else _interpolate(s, times[starts], False)
        for s in signals[width:]
    ]
    return np.column_stack([states[starts], *others]), states[starts + 1]


def _spans(signal: Signal, longest: float, *, held: bool) -> tuple[Stamps, Stamps]:
    """The starts and ends of the stretches of time in which a signal is known."""
    stamps, known = signal.clock.stamps, ~np.isnan(signal.values)
    near = signal.clock.continues & (np.diff(stamps) <= longest)
    joined = near & known[:-1] & known[1:]
    ends = stamps
    if held:  # A control stays in force until the next row, or for one period after its last.
        following = np.r_[stamps[1:], np.iinfo(np.int64).max]
        lapses = np.minimum(stamps + signal.clock.period, following - 1)
        ends = np.where(np.r_[near, False], following, lapses)
    return stamps[known & np.r_[True, ~joined]], ends[known & np.r_[~joined, True]]


def _shared(spans: Sequence[tuple[Stamps, Stamps]]) -> tuple[Stamps, Stamps]:
    """The stretches that lie within one of every signal's."""
    starts, ends = (np.concatenate(edges) for edges in zip(*spans))
    edges = np.r_[starts, ends]
    order = np.argsort(edges, kind="stable")
    opened = np.flatnonzero(np.cumsum(np.where(order < len(starts), 1, -1)) == len(spans))
    return edges[order[opened]], edges[order[opened + 1]]


def _uncovered(label: str, signals: Sequence[Signal], clock: Clock, schema: Schema) -> int:
    """The time on `clock` before every stream has begun or after one has ended."""

    def end(signal: Signal) -> int:
        return int(signal.clock.stamps[-1]) + signal.clock.period * (signal.name in schema.control)

    late, early = max(signals, key=lambda signal: signal.clock.stamps[0]), min(signals, key=end)
    shared = end(early) - int(late.clock.stamps[0])
    if shared <= 0 and early.clock is not late.clock:
        first, second = (
            f"{s.name!r} runs from {s.clock.stamps[0] / SECOND:.3f} to {s.clock.stamps[-1] / SECOND:.3f} s"
            for s in (early, late)
        )
        raise InputError(f"The streams of {label} don't overlap in time: {first} and {second}.")
    return max(int(np.ptp(clock.stamps)) - shared, 0)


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
        counts = last - first
        own = np.repeat(np.arange(len(counts)), counts)
        rows = np.arange(len(own)) + (first - np.cumsum(counts) + counts)[own]
        in_force = (ends[own] - stamps[rows + 1]) / (ends - starts)[own]
        means[changing] += np.bincount(own, changes[rows] * in_force)
    return means


def _interpolate(signal: Signal, times: Stamps, is_angle: bool) -> Floats:
    stamps = signal.clock.stamps
    before = np.searchsorted(stamps, times, side="right") - 1
    values = signal.values[before]
    between = np.flatnonzero(times > stamps[before])
    before = before[between]
    change = signal.values[before + 1] - values[between]
    share = (times[between] - stamps[before]) / (stamps[before + 1] - stamps[before])
    values[between] += share * (wrap_angle(change) if is_angle else change)
    return values
