"""Runs: rows in which each starts where the last one ended. They have a past, and can take longer steps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Indices, Transitions

# The share of the steps that are shorter than a brisk one.
_BRISK = 0.9


def depths(data: Transitions) -> Indices:
    """For each row, how many rows of its run came before it."""
    rows = np.arange(len(data))
    return rows - np.maximum.accumulate(rows * np.append(True, ~data.continues)[: len(rows)])


def stretch_numbers(data: Transitions, longest: int) -> Indices:
    """For each row, the number of its stretch: a whole run, or a piece of one with over `longest` rows."""
    return np.cumsum(depths(data) % longest == 0) - 1


def aftermath(jolted: NDArray[np.bool_], repeats: NDArray[np.bool_], history: int) -> NDArray[np.bool_]:
    """The rows that a jolt spoils after its own: the next, and any that remember it. `repeats` follow on."""
    rows = np.arange(len(jolted))
    since = rows - np.maximum.accumulate(np.where(np.roll(jolted, 1) & (rows > 0), rows, -len(rows) - history - 1))
    return repeats & (since <= history)


def brisk_increments(data: Transitions) -> Floats:
    """For each state, the size of increment that one in ten of the steps beat."""
    return np.quantile(np.abs(data.increments), _BRISK, axis=0)


def moves(data: Transitions) -> Floats:
    """What is remembered of each row: its increment, then its control."""
    return data.increments if data.controls is None else np.hstack([data.increments, data.controls])


def memories(data: Transitions, history: int, rows: Indices | None = None) -> Floats:
    """For each of `rows`, the `moves` of the `history` rows before it, latest first. NaN is before the run began."""
    rows, lags = np.arange(len(data)) if rows is None else rows, np.arange(1, history + 1)
    past = moves(data)[(rows[:, None] - lags).clip(0)]
    past[depths(data)[rows, None] < lags] = np.nan
    return past.reshape(len(rows), history * past.shape[2])


def lengthened(data: Transitions, stride: int) -> tuple[Transitions, Indices]:
    """Steps of `stride` rows under the mean of their controls, and the first row of each."""
    firsts = np.flatnonzero(depths(data) % stride == stride - 1) - stride + 1
    if stride == 1:
        return data, firsts
    assert data.schema.dt is not None
    controls = None if data.controls is None else data.controls[firsts[:, None] + np.arange(stride)].mean(axis=1)
    longer = Transitions(
        data.states[firsts],
        controls,
        data.next_states[firsts + stride - 1],
        context=None if data.context is None else data.context[firsts],
        schema=replace(data.schema, dt=float(f"{stride * data.schema.dt:.12g}")),
        dropped=data.dropped,
    )
    return longer, firsts
