"""From logs to transitions."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real

import numpy as np

from staymode import limits
from staymode.data import Floats, Schema, Transitions, wrap_angle
from staymode.errors import InputError, require_choice
from staymode.logs import resample, signals
from staymode.logs.cells import NO_STAMP, UNITS
from staymode.logs.names import Names, as_names, key, listed
from staymode.logs.signals import Clock, Dropped, Signal
from staymode.logs.sources import Log, Source, open_logs
from staymode.logs.table import Table


def read_logs(
    source: Source,
    *,
    state: Names,
    control: Names = (),
    next_state: Names = (),
    context: Names = (),
    time: str | None = None,
    dt: float | None = None,
    episode: str | None = None,
    angles: Names = (),
    time_unit: str | None = None,
    max_gap: float | None = None,
) -> Transitions:
    """Read transitions from files, glob patterns, folders or data frames.

    With `next_state`, or with no `time` and a `<name>_next` twin for every state, each row is a transition.
    Otherwise each row leads to the next, and rows with times are resampled to steps of `dt` seconds (by
    default the log's own period). No transition spans two files, two episodes, a missing value or a gap.

    `time_unit` is "days", "s", "ms", "us" or "ns", where a time's size and name don't show it. `max_gap` is
    the longest interval to bridge, in seconds. The result's `dropped` counts what was left out and why.
    """
    states = as_names(state)
    marked = set(map(key, as_names(angles)))
    if not marked <= set(map(key, states)):
        raise InputError(f"angles must be among the states, but they are {listed(as_names(angles))}.")
    schema = Schema(
        state=states,
        control=as_names(control),
        context=as_names(context),
        angles=tuple(name for name in states if key(name) in marked),
        dt=_seconds("dt", dt),
        time=time,
        episode=episode,
        next_state=as_names(next_state),
        time_unit=time_unit,
        max_gap=_seconds("max_gap", max_gap),
        fixed_dt=dt is not None,
    )
    return read_like(source, schema)


def read_like(source: Source, schema: Schema) -> Transitions:
    """Read a later log with the names, step and angles of `schema`, such as a fitted model's."""
    _check(schema)
    time_unit, max_gap = schema.time_unit, schema.max_gap
    require_choice("time_unit", time_unit, [None, *UNITS])
    dropped: Dropped = Counter()
    # Each log gives its inputs and next states, or signals that wait until the step has been chosen.
    parts: list[tuple[str, tuple[Floats, Floats] | list[Signal]]] = []
    clocks: list[Clock] = []
    twins, rows = tuple(f"{name}_next" for name in schema.state), 0
    for log in _recordings(source, schema):
        if not (parts or schema.next_state or schema.time) and all(map(log.matches, twins)):
            schema = dataclasses.replace(schema, next_state=twins)
        table = log.find(schema.state[0]).table
        rows += table.rows
        limits.require_within("rows in the logs", rows, limits.ROWS)
        if schema.next_state:
            parts.append((log.label, _ready_made(log, schema, time_unit, clocks)))
        elif schema.time or table.clock is not None:
            found = signals.read_signals(log, schema, time_unit, dropped)
            for signal in found:
                if signal.name in schema.angles:
                    _require_radians(signal.name, np.diff(signal.values)[signal.clock.continues])
            clocks.append(resample.slowest_clock(found[: len(schema.state)]))
            parts.append((log.label, found))
        else:
            parts.append((log.label, _consecutive(log, schema, dropped)))
    dt = schema.dt or (resample.natural_step(clocks) if clocks else 0.0)
    pairs = (
        resample.resample(label, part, schema, dt, max_gap, dropped) if isinstance(part, list) else part
        for label, part in parts
    )
    return _assemble(pairs, dataclasses.replace(schema, dt=dt or None), dropped)


def read_columns(
    source: Source, names: Names, optional: Names = (), *, allow_empty: bool | Names = False
) -> dict[str, Floats]:
    """Columns by the names given, in row order; those of `optional` only if every log has them.

    An empty cell is an error, except in the columns that `allow_empty` names (True: all), where it is NaN.
    """
    names, optional = as_names(names), as_names(optional)
    if isinstance(allow_empty, bool):
        allow_empty = names + optional if allow_empty else ()
    parts: list[dict[str, Floats]] = []
    rows = 0
    for log in open_logs(source, names + optional):
        present = [*names, *filter(log.matches, optional)]
        if not present:
            return {}
        table, columns = log.find_together(present)
        rows += table.rows
        limits.require_within("rows in the logs", rows, limits.ROWS)
        values = _complete(table, columns, [name in as_names(allow_empty) for name in present])
        parts.append(dict(zip(present, values.T)))
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def _seconds(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value) and value >= 1e-9):
        raise InputError(f"{name} must be a positive number of seconds, but it is {value!r}.")
    return None if value is None else float(value)


def _check(schema: Schema) -> None:
    if not schema.state:
        raise InputError("state must name at least one column.")
    limits.require_within("state, control and context columns", len(schema.inputs), limits.DIMENSIONS)
    if len(schema.next_state) not in (0, len(schema.state)):
        raise InputError(
            f"next_state must name one column for each of the {len(schema.state)} states, but it names "
            f"{len(schema.next_state)}."
        )
    name, uses = Counter(schema.inputs + schema.next_state).most_common(1)[0]
    if uses > 1:
        raise InputError(f"The column {name!r} is named {uses} times, but it can play only one part.")


def _recordings(source: Source, schema: Schema) -> Iterator[Log]:
    """The logs one by one; or as one, if they are timed streams that each hold some of the columns."""
    wanted = [*schema.inputs, *schema.next_state, *filter(None, (schema.time, schema.episode))]
    logs = open_logs(source, wanted)
    first = next(logs)
    if schema.time and not all(map(first.matches, schema.inputs)):
        every = [first, *logs]
        joined = Log(" with ".join(log.label for log in every), [t for log in every for t in log.tables])
        if all(len(joined.matches(name)) == 1 for name in schema.inputs):
            first = joined
    yield first
    yield from logs


def _complete(table: Table, columns: Sequence[int], may_be_empty: Sequence[bool] | bool = False) -> Floats:
    numbers = table.numbers(columns)
    unusable = numbers.is_text | (np.isnan(numbers.values) & ~np.array(may_be_empty))
    if unusable.any():
        row, index = np.argwhere(unusable)[0]
        table.refuse(columns[index], int(row))
    return numbers.values


def _ready_made(log: Log, schema: Schema, time_unit: str | None, clocks: list[Clock]) -> tuple[Floats, Floats]:
    """Rows that hold their own next state. Their times, if any, give the order and join `clocks`."""
    table, columns = log.find_together(schema.inputs + schema.next_state)
    values = _complete(table, columns)
    alone = Log(table.label, [table])
    labels = table.labels(alone.find(schema.episode).position) if schema.episode else np.zeros(len(values))
    if schema.time:
        column = alone.find(schema.time).position
        stamps = table.stamps(column, time_unit)
        if (stamps == NO_STAMP).any():
            table.refuse(column, int(stamps.argmin()), "a time")
        stamps, episodes = signals.end_to_end(stamps, labels)
        distinct, firsts = np.unique(stamps, return_index=True)
        clock = Clock(distinct, np.diff(episodes[firsts]) == 0)
        clocks += [clock] if clock.period else []
        values = values[np.argsort(stamps, kind="stable")]
    return values[:, : len(schema.inputs)], values[:, len(schema.inputs) :]


def _consecutive(log: Log, schema: Schema, dropped: Dropped) -> tuple[Floats, Floats]:
    """Each row with the one after it."""
    table, columns = log.find_together([*schema.inputs, *filter(None, [schema.episode])])
    values, has_text = signals.read_values(table, columns[: len(schema.inputs)])
    signals.count_unusable(values, has_text, dropped)
    states = values[:, : len(schema.state)]
    usable = ~np.isnan(values[:-1]).any(axis=1) & ~np.isnan(states[1:]).any(axis=1)
    if schema.episode:
        labels = table.labels(columns[-1])
        dropped[signals.NO_EPISODE] += int(np.isnan(labels).sum())
        usable &= labels[:-1] == labels[1:]
    return values[:-1][usable], states[1:][usable]


def _require_radians(name: str, changes: Floats) -> None:
    if (np.abs(np.abs(changes) - 360) < 45).any():
        raise InputError(f"The angle {name!r} jumps by about 360, so it is in degrees; convert it to radians.")


def _assemble(pairs: Iterable[tuple[Floats, Floats]], schema: Schema, dropped: Dropped) -> Transitions:
    kept, rows = [], 0
    for pair in pairs:
        kept.append(pair)
        rows += len(pair[0])
        limits.require_within("transitions", rows, limits.ROWS)
    if not rows:
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in (+dropped).items())
        step = f"lasts a whole step of {schema.dt:g} s" if schema.dt else "has two usable rows"
        raise InputError(f"The logs give no transitions, since no unbroken run {step}{reasons}.")
    inputs, next_states = map(np.concatenate, zip(*kept))
    for index in np.flatnonzero(schema.is_angle):
        _require_radians(schema.state[index], next_states[:, index] - inputs[:, index])
        for angle in (inputs[:, index], next_states[:, index]):
            angle[:] = np.where(np.abs(angle) > np.pi, wrap_angle(angle), angle)
    states, controls, context = np.split(inputs, np.cumsum([len(schema.state), len(schema.control)]), axis=1)
    return Transitions(states, controls, next_states, context=context, schema=schema, dropped=+dropped)
