"""From logs to transitions."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import HEADING, LOCAL, WORLD, Floats, Schema, Transitions, as_latlon, wrap_angle
from staymode.errors import InputError, require_choice
from staymode.logs import channels, conditions, resample, runs, signals, untimed, validity
from staymode.logs.cells import UNITS
from staymode.logs.dropped import Dropped
from staymode.logs.log import Log
from staymode.logs.names import Names, as_names, key, listed
from staymode.logs.signals import Clock
from staymode.logs.sources import Source, open_logs

Pairs = tuple[Floats, Floats]
"""Rows of inputs, and their next states."""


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
    where: str | Sequence[str] | None = None,
    heading: Names = (),
    latlon: Names = (),
    origin: ArrayLike | None = None,
    body_frame: Names = (),
    unsafe: str | None = None,
) -> Transitions:
    """Read transitions from files, glob patterns, folders or data frames. A list within a list is one run.

    With `next_state`, or with no `time` and a `<name>_next` twin for every state, each row is a transition.
    Otherwise each row leads to the next, and rows with times are resampled to steps of `dt` seconds (by
    default the log's own period). No transition spans two runs, a missing value, a reset or a gap.
    The result's `dropped` counts what was left out and why.

    time_unit: "days", "s", "ms", "us" or "ns", where a time's size and name don't show it.
    max_gap: the longest interval to bridge, in seconds.
    where: the rows to keep, such as "armed and z < -0.5".
    heading: a quaternion or an angle in radians, which gives the column `heading`.
    latlon: the latitude and longitude, which give the columns `east` and `north`, in metres from `origin`
        (by default a place in the middle of the first log).
    body_frame: a command's forward and sideways parts, which `heading` turns into `world_x` and `world_y`.
    unsafe: a column that is true or above zero where something went wrong, such as a crash or a slip.

    >>> log = {"t": np.arange(12) / 10, "x": np.arange(12.0) ** 2, "u": np.arange(12.0)}
    >>> data = sm.read_logs(log, state="x", control="u", time="t")
    >>> len(data), data.schema.dt
    (11, 0.1)
    """
    states = as_names(state)
    marked = set(map(key, as_names(angles)))
    if not marked <= set(map(key, states)):
        raise InputError(f"angles must be among the states, but they are {listed(as_names(angles))}.")
    if as_names(heading):
        marked |= {HEADING, *map(key, as_names(heading) if len(as_names(heading)) == 1 else ())}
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
        heading=as_names(heading),
        latlon=as_names(latlon),
        origin=() if origin is None else as_latlon("origin", origin),
        body_frame=as_names(body_frame),
        where=conditions.clauses(where),
        unsafe=unsafe,
    )
    _check_conversions(schema)
    return _read(source, schema, is_first=True)


def read_like(source: Source, schema: Schema) -> Transitions:
    """Read a later log with the names, step, filter and origin of `schema`, such as a fitted model's."""
    return _read(source, schema, is_first=False)


def _read(source: Source, schema: Schema, *, is_first: bool) -> Transitions:
    """Logs that are the `is_first` of their kind may settle parts of `schema`, and must have its time."""
    if schema.unsafe:
        return _with_flags(source, schema, schema.unsafe, is_first)
    _check(schema, is_settled=not is_first)
    left_out: Dropped = Counter()
    # Each run gives its pairs, or a function of the step, which is chosen once all the clocks are known.
    parts: list[Pairs | Callable[[float, float | None, Dropped], Pairs]] = []
    clocks: list[Clock] = []
    spans: list[runs.Span] = []
    rows, has_time, first = 0, False, None
    for log in runs.runs(source, schema, left_out, is_first=is_first):
        if first is None:
            first, schema = log, _settled(log, schema, is_first)
        log = log if schema.episode or schema.next_state else validity.with_episodes(log)
        table = channels.channel(log, schema.state[0], schema).table
        rows += table.rows
        limits.require_within("rows in the logs", rows, limits.ROWS)
        has_time |= any(channels.time_column(own, schema) is not None for own in log.tables)
        if schema.next_state:
            inputs, next_states, clock = untimed.ready_made(log, schema, left_out)
            parts.append((inputs, next_states))
            clocks += [clock] if clock else []
        elif schema.time or table.clock is not None:
            found, filters = signals.read_signals(log, schema, left_out)
            states, others = found[: len(schema.state)], found[len(schema.state) :]
            clocks.append(resample.slowest_clock(states))
            parts.append(partial(resample.resample, log.label, states, others, filters))
            if len(log.paths) == len(log.tables) == 1:
                spans.append(runs.Span.of(log, clocks[-1]))
                runs.require_separate(spans[-1], spans[:-1], schema.state[0])
        else:
            parts.append(untimed.consecutive(log, schema, left_out))
    if is_first and first and schema.time and not has_time:
        first.find(schema.time)  # Raises, with the nearest names.
    dt = schema.dt or (resample.natural_step(clocks) if clocks else 0.0)
    pairs = (part(dt, schema.max_gap, left_out) if callable(part) else part for part in parts)
    return _assemble(pairs, replace(schema, dt=dt or None), left_out)


def _with_flags(source: Source, schema: Schema, column: str, is_first: bool) -> Transitions:
    """The flag is read as a control is, over the whole of each step, so that a brief one isn't missed."""
    read = _read(source, replace(schema, control=(*schema.control, column), unsafe=None), is_first=is_first)
    assert read.controls is not None
    schema, flags = replace(read.schema, control=read.schema.control[:-1], unsafe=column), read.controls[:, -1] > 1e-9
    if not schema.next_state:
        # A run's last row begins no step, and a crash is often just there. Read as a state, its flag is kept.
        ends = _read(source, replace(schema, state=(*schema.state, column), unsafe=None), is_first=False).next_states
        flagged = {end[:-1].tobytes() for end in ends[ends[:, -1] > 1e-9]}
        for row in np.flatnonzero(np.append(~read.continues, True)):
            flags[row] |= read.next_states[row].tobytes() in flagged
    rows = read.states, read.controls[:, :-1], read.next_states
    return Transitions(*rows, context=read.context, schema=schema, dropped=read.dropped, unsafe=flags)


def _settled(log: Log, schema: Schema, is_first: bool) -> Schema:
    schema = channels.fitted_to(log, schema) if is_first else schema
    if not (schema.next_state or schema.time):
        twins = tuple(filter(None, (channels.twin(log, name, schema) for name in schema.state)))
        schema = replace(schema, next_state=twins) if len(twins) == len(schema.state) else schema
    _check(schema, is_settled=True)
    return schema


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
        for reason in (reason for reason, count in table.dropped.items() if count):
            raise InputError(f"{table.label} has {reason}; complete or delete them.")
        numbers = table.numbers(columns)
        may_be_empty = np.array([name in as_names(allow_empty) for name in present])
        for row, index in np.argwhere(numbers.is_text | (np.isnan(numbers.values) & ~may_be_empty))[:1]:
            table.refuse(columns[index], int(row))
        parts.append(dict(zip(present, numbers.values.T)))
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def _seconds(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, Real) and math.isfinite(value) and value >= 1e-9):
        raise InputError(f"{name} must be a positive number of seconds, but it is {value!r}.")
    return None if value is None else float(value)


def _check(schema: Schema, *, is_settled: bool) -> None:
    """Until a log has settled them, one name may stand for a whole vector."""
    require_choice("time_unit", schema.time_unit, [None, *UNITS])
    if not schema.state:
        raise InputError("state must name at least one column.")
    limits.require_within("state, control and context columns", len(schema.inputs), limits.DIMENSIONS)
    if is_settled and schema.body_frame and len(schema.body_frame) != 2:
        raise InputError(f"body_frame must name a forward and a sideways command, not {listed(schema.body_frame)}.")
    if is_settled and len(schema.next_state) not in (0, len(schema.state)):
        raise InputError(
            f"next_state must name one column for each of the {len(schema.state)} states, but it names "
            f"{len(schema.next_state)}."
        )
    name, uses = Counter(schema.inputs + schema.next_state).most_common(1)[0]
    if uses > 1:
        raise InputError(f"The column {name!r} is named {uses} times, but it can play only one part.")


def _check_conversions(schema: Schema) -> None:
    """An option whose columns nobody uses is a misunderstanding, and the result would not be what was meant."""
    if len(schema.latlon) != 2 and (schema.latlon or schema.origin):
        raise InputError("latlon must name two columns, the latitude and the longitude, and origin needs it.")
    if schema.body_frame and not schema.heading:
        raise InputError("body_frame needs heading, to turn the commands by.")
    used = set(channels.used(schema))
    for option, names in (("latlon", LOCAL), ("body_frame", WORLD), ("heading", (HEADING,))):
        if getattr(schema, option) and not used & set(names) and not (option == "heading" and schema.body_frame):
            raise InputError(f"{option} gives {listed(names)}, but no state, control or context is called so.")
    if schema.body_frame and set(WORLD) & set(schema.state):
        raise InputError(f"{listed(WORLD)} are commands, so they can't be states.")


def _assemble(pairs: Iterable[Pairs], schema: Schema, left_out: Dropped) -> Transitions:
    kept, rows = [], 0
    for pair in pairs:
        kept.append(pair)
        rows += len(pair[0])
        limits.require_within("transitions", rows, limits.ROWS)
    if not rows:
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in (+left_out).items())
        step = f"lasts a whole step of {schema.dt:g} s" if schema.dt else "has two usable rows"
        raise InputError(f"The logs give no transitions, since no unbroken run {step}{reasons}.")
    inputs, next_states = map(np.concatenate, zip(*kept))
    for index in np.flatnonzero(schema.is_angle):
        signals.require_radians(schema.state[index], next_states[:, index] - inputs[:, index])
        for angle in (inputs[:, index], next_states[:, index]):
            angle[:] = np.where(np.abs(angle) > np.pi, wrap_angle(angle), angle)
    states, controls, context = np.split(inputs, np.cumsum([len(schema.state), len(schema.control)]), axis=1)
    return Transitions(states, controls, next_states, context=context, schema=schema, dropped=+left_out)
