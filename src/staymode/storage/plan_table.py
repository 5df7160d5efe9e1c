"""A plan as a timed table under the user's names, and any table of controls read back."""

import os
import re
from dataclasses import dataclass

import numpy as np

from staymode import limits
from staymode.data import Floats, Schema, logged_terms
from staymode.errors import InputError
from staymode.logs import key, listed, open_logs, read_columns, time_unit, write_table
from staymode.planning import Plan
from staymode.rollout import Controller, TrackingLaw


@dataclass(frozen=True)
class Schedule:
    """What there is to fly: (T, U) controls and, if known, the start, the context, a feedback law and its limits.

    The `gains`, as in `Plan.full_gains`, act around the `reference` states.
    """

    schema: Schema
    controls: Floats
    start: Floats | None
    context: Floats | None
    gains: Floats | None
    reference: Floats | None
    control_limits: Floats | None
    rate_limits: Floats | None

    @classmethod
    def of(cls, plan: Plan) -> "Schedule":
        context = plan.context if plan.schema.context else None
        law = plan.full_gains, plan.states, plan.control_limits, plan.rate_limits
        return cls(plan.schema, plan.controls, plan.states[0], context, *law)

    def controller(self, limits: Floats) -> Controller:
        """The law that the table describes, within (2, U) `limits`."""
        law = self.controls, self.reference, self.gains, limits, self.controls[-1], self.rate_limits
        return Controller(self.schema, TrackingLaw.of(self.schema, *law))


def own_names(schema: Schema, *names: str) -> list[str]:
    """Names for a table's added columns, changed where they would be taken for the user's or each other."""
    taken, chosen = set(map(key, schema.inputs)), []
    for name in names:
        while key(name) in taken:
            name += "_2"
        taken.add(key(name))
        chosen.append(name)
    return chosen


def clock_name(schema: Schema) -> str:
    """The user's name for time, unless it stands for another unit than the seconds that tables are in."""
    if schema.dt is None:
        return own_names(schema, "step")[0]
    in_seconds = schema.time and (schema.time_unit or time_unit(schema.time, np.zeros(1))) == "s"
    return own_names(schema, schema.time if schema.time and in_seconds else "time")[0]


def _gain_names(schema: Schema, history: int) -> list[str]:
    """For each control, its gains on the states, and then on each past step's increments and controls."""
    moves = [*(f"d{name}" for name in schema.state), *schema.control]
    full = [*schema.state, *(f"{name}_{lag}_ago" for lag in range(1, history + 1) for name in moves)]
    return own_names(schema, *(f"gain_{control}_{name}" for control in schema.control for name in full))


def _limit_names(schema: Schema) -> list[str]:
    return own_names(schema, *(f"{side}_{control}" for side in ("min", "max") for control in schema.control))


def _rate_names(schema: Schema) -> list[str]:
    return own_names(schema, *(f"max_change_{control}" for control in schema.control))


def write_plan_table(path: str | os.PathLike[str] | None, plan: Plan) -> None:
    """One row for each state. The last has no controls. None means standard output."""
    schema, certificate = plan.schema, plan.certificate

    def ended(rows: Floats) -> Floats:
        return np.pad(rows.reshape(len(rows), -1), [(0, 1), (0, 0)], constant_values=np.nan).T

    gains = plan.full_gains
    history = 0 if gains is None else gains.shape[2] // len(schema.state + schema.control)
    risks = 1 - certificate.step_probabilities, 1 - certificate.survival
    bounds = [*plan.control_limits.flat, *(() if plan.rate_limits is None else plan.rate_limits)]
    columns = {
        clock_name(schema): plan.times.round(12) if schema.dt else np.arange(len(plan.states)),
        **dict(zip(schema.state, plan.states.T)),
        **dict(zip(schema.control, ended(plan.controls))),
        **dict(zip(schema.context, np.outer(plan.context, np.ones(len(plan.states))))),
        **dict(zip(own_names(schema, "step_risk", "path_risk"), risks)),
        **({} if gains is None else dict(zip(_gain_names(schema, history), ended(gains)))),
        **{
            name: np.full(len(plan.states), limit)
            for name, limit in zip(_limit_names(schema) + _rate_names(schema), bounds)
        },
        own_names(schema, "verdict")[0]: np.full(
            len(plan.states), f"not certified: {plan.reason}" if plan.failure else "certified"
        ),
    }
    for name, values in logged_terms.in_logged_terms(plan.states, plan.controls, schema).items():
        columns.setdefault(name, values if len(values) == len(plan.states) else ended(values)[0])
    write_table(path, columns)


def read_plan_table(path: str | os.PathLike[str], schema: Schema) -> Schedule:
    """A table with `schema`'s controls, and perhaps times, states, context and gains, in any order."""
    if not schema.control:
        raise InputError("This model has no controls, so there is no plan to read for it.")
    stated = _stated_gains(path, schema)
    # Any gain on a past step calls for them all, so that none is left out in silence.
    lags = (re.search(r" (\d+) ago$", key(name)) for name in stated)
    history = max((int(lag[1]) for lag in lags if lag), default=0)
    limits.require_within(f"past steps with gains in {path}", history, limits.HISTORY)
    gain_names, (step,) = _gain_names(schema, history), own_names(schema, "step")
    clocks = list(dict.fromkeys([clock_name(schema), step, *own_names(schema, "time", "t")]))
    optional = [*clocks, *schema.state, *schema.context, *gain_names, *_limit_names(schema), *_rate_names(schema)]
    may_be_empty = [*schema.inputs, *gain_names, *_limit_names(schema), *_rate_names(schema)]
    found = read_columns(path, schema.control, optional, allow_empty=may_be_empty)
    rows = np.arange(len(found[schema.control[0]]))
    if clock := next((name for name in clocks if name in found), None):
        rows = _time_order(path, clock, found[clock], None if clock == step else schema.dt)

    def block(names: tuple[str, ...] | list[str], count: int, *, needed: bool = False) -> Floats | None:
        """The first `count` rows of columns that go together, or None if there are none of them."""
        missing = [name for name in names if name not in found]
        if len(missing) == len(names) and not needed:
            return None
        if missing:
            raise InputError(f"{path} needs all of {listed(names)}, but it lacks {listed(missing)}.")
        values = np.column_stack([found[name] for name in names])[rows[:count]]
        for row, column in np.argwhere(np.isnan(values))[:1]:
            raise InputError(f"Column {names[column]!r} of {path}, in data row {rows[row] + 1}, is empty or NaN.")
        return values

    steps = len(rows) - all(np.isnan(found[name][rows[-1]]) for name in schema.control)
    limits.require_within(f"steps in {path}", steps, limits.HORIZON)
    controls = block(schema.control, steps)
    if controls is None or not steps:
        raise InputError(f"{path} holds no controls.")
    start, context, gains = block(schema.state, 1), block(schema.context, steps), block(gain_names, steps)
    if gains is None and stated:
        raise InputError(f"{path} has the gains {listed(stated)}, but the states are {listed(schema.state)}.")
    if context is not None and np.ptp(context, axis=0).any():
        raise InputError(f"The context in {path} changes, but a plan holds it at one value.")
    bounds, rates = block(_limit_names(schema), 1), block(_rate_names(schema), 1)
    return Schedule(
        schema,
        controls,
        None if start is None else start[0],
        None if context is None else context[0],
        None if gains is None else gains.reshape(steps, len(schema.control), -1),
        None if gains is None else block(schema.state, steps, needed=True),
        None if bounds is None else bounds.reshape(2, -1),
        None if rates is None else rates[0],
    )


def _stated_gains(path: str | os.PathLike[str], schema: Schema) -> list[str]:
    """The table's columns that are named as gains on these controls, whatever they act on."""
    names = (name for log in open_logs(path, schema.control) for table in log.tables for name in table.names)
    starts = tuple(f"{key(f'gain_{control}')} " for control in schema.control)
    return [name for name in names if key(name).startswith(starts) and name not in schema.inputs]


def _time_order(path: object, clock: str, times: Floats, dt: float | None) -> np.ndarray:
    """The rows by time. With a lost, repeated or mistimed row, what is certified isn't what is flown."""
    order = np.argsort(times, kind="stable")
    if len(intervals := np.diff(times[order])):
        usual = np.median(intervals)
        if (uneven := np.abs(intervals - usual) >= 0.4 * usual).any():
            row = order[uneven.argmax() + 1] + 1
            raise InputError(f"Column {clock!r} of {path} doesn't advance by one even step at data row {row}.")
        if dt and abs(intervals.mean() / dt - 1) > 0.02:
            raise InputError(
                f"The rows of {path} are {intervals.mean():g} s apart by {clock!r}, but a step is {dt:g} s."
            )
    return order
