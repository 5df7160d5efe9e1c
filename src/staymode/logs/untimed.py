"""Transitions that need no resampling: rows that hold their own next state, and rows that lead to the next."""

import numpy as np

from staymode.data import HEADING, WORLD, Floats, Mask, Schema, frames
from staymode.logs import channels, dropped, signals, validity
from staymode.logs.cells import NO_STAMP
from staymode.logs.conditions import held
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.rows import Rows, episodes_of, read_condition, read_rows
from staymode.logs.signals import Clock
from staymode.logs.table import Table
from staymode.logs.timeline import end_to_end, stamps_of


def ready_made(log: Log, schema: Schema, left_out: Dropped) -> tuple[Floats, Floats, Clock | None]:
    """The inputs and next states, and their clock if they have times, which then give the order."""
    table, rows, passes = _read(log, schema, schema.next_state, left_out)
    order, clock = np.arange(table.rows), None
    labels = episodes_of(table, schema)
    if schema.time:
        stamps = stamps_of(table, schema)
        if (stamps == NO_STAMP).any():
            table.refuse(channels.time_column(table, schema) or 0, int(stamps.argmin()), "a time")
        stamps, episodes = end_to_end(stamps, labels)
        distinct, firsts = np.unique(stamps, return_index=True)
        clock = Clock(distinct, np.diff(episodes[firsts]) == 0)
        order = np.argsort(stamps, kind="stable")
    usable = ~np.isnan(rows.values).any(axis=1)
    left_out[dropped.INVALID] += int((~usable).sum())
    left_out[dropped.FILTERED] += int((usable & ~passes).sum())
    columns = dict(zip(rows.names, rows.values[order[(usable & passes)[order]]].T))
    next_states = np.column_stack([columns[name] for name in schema.next_state])
    return _inputs(columns, schema), next_states, clock if clock and clock.period else None


def consecutive(log: Log, schema: Schema, left_out: Dropped) -> tuple[Floats, Floats]:
    """Each row with the one after it."""
    table, rows, passes = _read(log, schema, (), left_out)
    labels = episodes_of(table, schema)
    left_out[dropped.NO_EPISODE] += int(np.isnan(labels).sum())
    order, continues = np.arange(table.rows), labels[:-1] == labels[1:]
    rows.count_unusable(order, continues, np.isin(rows.names, schema.state), left_out)
    inputs = _inputs({name: rows.column(index, order) for index, name in enumerate(rows.names)}, schema)
    states = inputs[:, : len(schema.state)]
    can_start, can_end = (~np.isnan(values).any(axis=1) for values in (inputs, states))
    left_out[dropped.FILTERED] += int((can_end & ~passes).sum())
    can_start, can_end = can_start & passes, can_end & passes
    usable = can_start[:-1] & can_end[1:] & continues
    kept = rows.unbroken(order, usable)
    left_out[dropped.RESETS] += int((usable & ~kept).sum())
    is_used = np.r_[kept, False] | np.r_[False, kept]
    left_out[dropped.TOO_SHORT] += int((can_start & ~is_used & ~np.isnan(labels)).sum())
    return inputs[:-1][kept], states[1:][kept]


def _read(log: Log, schema: Schema, next_state: tuple[str, ...], left_out: Dropped) -> tuple[Table, Rows, Mask]:
    """The one table that holds everything, its rows, and which of them pass the filter."""
    found = {name: channels.channel(log, name, schema) for name in (*signals.names_to_read(log, schema), *next_state)}
    conditions = {clause: read_condition(log, clause, schema) for clause in schema.where}
    tables = {name: own.table for name, own in found.items()} | {c: table for c, (table, _) in conditions.items()}
    table = log.one_table(tables)
    left_out.update(table.dropped)
    if not next_state:
        validity.require_one_subject([column for own in found.values() for column in own.columns], schema)
    rows = read_rows(table, found, complete=bool(next_state))
    passes = np.ones(table.rows, bool)
    for _, results in conditions.values():
        passes &= held(results) == 1
    return table, rows, passes


def _inputs(columns: dict[str, Floats], schema: Schema) -> Floats:
    if not set(schema.inputs) <= set(columns):
        body = np.column_stack([columns[name] for name in schema.body_frame])
        columns = columns | dict(zip(WORLD, frames.rotate(body, columns[HEADING]).T))
    return np.column_stack([columns[name] for name in schema.inputs])
