"""One clock for the topics of a bag.

A message has the time at which the recorder got it, and perhaps a stamp of its own. Stamps are nearer the truth,
and a simulator's run at another speed than the recorder's clock. But they may be absent, never updated, or from
another machine. So one stream's stamps set the clock, and arrivals are carried over to it where stamps won't do.
"""

from collections.abc import Callable

import numpy as np

from staymode.logs.cells import SECOND, Stamps
from staymode.logs.formats.ros_messages import Stream

_LATENCY = SECOND // 2
"""Two times of one message that are further apart than this are on different clocks."""

_EARLY = SECOND // 100
"""A message that arrives this long before its stamp was stamped by another clock."""


def keeps_time(stream: Stream) -> bool:
    """Whether a stream's stamps advance at all."""
    return len(_anchors(stream)) > 2


def clock_of(stream: Stream, reference: Stream | None) -> Stamps:
    """Each row's time on the clock of `reference`'s stamps, or the recorder's if there is none."""
    if reference is None:
        return stream.arrived
    estimate = _carrier(reference)(stream.arrived)
    if not keeps_time(stream) or _is_stale(stream):
        return estimate
    stamped, has_stamp = _unwound(stream), stream.stamped != 0
    if np.quantile(np.abs(stamped - estimate)[has_stamp], 0.9) > _LATENCY and stream is not reference:
        return estimate
    # A simulator's first stamp really is 0.
    return np.where(has_stamp | ((np.abs(estimate) < _LATENCY) & (np.cumsum(~has_stamp) == 1)), stamped, estimate)


def _anchors(stream: Stream) -> np.ndarray:
    """The rows that bring a new stamp."""
    rows = np.flatnonzero(stream.stamped)
    return rows[np.diff(stream.stamped[rows], prepend=0) != 0]


def _is_stale(stream: Stream) -> bool:
    """Whether many messages bear an earlier one's stamp, though they are no mere copies of it."""
    repeats = np.r_[False, np.diff(stream.stamped) == 0]
    first = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(repeats))))
    is_new = stream.arrived - stream.arrived[first] > _LATENCY
    for name, values in stream.columns.items():
        if values.dtype.kind == "f" and not name.endswith(".seq"):
            is_new[1:] |= np.abs(np.diff(values)) > 0
    return bool(np.mean(repeats & is_new) > 0.1)


def _unwound(stream: Stream) -> Stamps:
    """The stamps, with those after a restart of the simulator moved to follow the earlier ones, after a gap."""
    rows = np.flatnonzero(stream.stamped)
    steps = np.diff(stream.stamped[rows])
    shifts = np.where(steps < -2 * _LATENCY, 10 * SECOND - steps, 0)
    stamps = stream.stamped.copy()
    stamps[rows[1:]] += np.cumsum(shifts)
    return stamps


def _carrier(reference: Stream) -> Callable[[Stamps], Stamps]:
    """The function from times of arrival to times on the clock of `reference`'s stamps."""
    rows = _anchors(reference)
    arrived, stamped = reference.arrived[rows], _unwound(reference)[rows]
    least, most = np.quantile(arrived - stamped, [0.05, 0.95])
    if least > -_EARLY and most < _LATENCY:
        return lambda times: times
    x, y = (arrived - arrived[0]).astype(float), (stamped - stamped[0]).astype(float)
    half = len(x) // 2
    speed = float(np.median((y[half:] - y[:-half]) / np.maximum(x[half:] - x[:-half], 1)))

    def carried(times: Stamps) -> Stamps:
        since = (times - arrived[0]).astype(float)
        beyond = since - since.clip(x[0], x[-1])
        return stamped[0] + np.rint(np.interp(since, x, y) + speed * beyond).astype(np.int64)

    return carried
