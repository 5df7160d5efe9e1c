"""Flying a plan many times, and saying how it went."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from staymode import limits
from staymode.cli.inputs import Inputs
from staymode.cli.output import Result, notice, progress
from staymode.cli.simulators import Learned
from staymode.data import Schema, as_count, as_vector, numbers
from staymode.envs import Flights
from staymode.errors import InputError
from staymode.logs import write_table
from staymode.rollout import Setting
from staymode.storage import clock_name, own_names

_MOST_FLIGHTS = 100_000


def fly(args: Namespace, env: Any, own: Schema | None) -> Result:
    """`own` has the names of `env`. Without an `env`, the flights are in the model."""
    inputs = Inputs.of(args.files)
    model = inputs.model
    names = model.schema if model else own
    if names is None:
        raise InputError("Give --env or a model to fly the plan in.")
    if env is not None and args.desired is not None:
        raise InputError("--desired numbers a model's modes, so it can't go with --env.")
    schedule, given = inputs.flight(args, names)
    schema, steps = schedule.schema, len(schedule.controls)
    start = as_vector("--start", given["start"], len(schema.state))
    count = as_count("--flights", args.flights, _MOST_FLIGHTS)
    limits.require_within("states to simulate", count * (steps + 1), limits.ROWS)
    bounds = np.broadcast_to(given.get("control_limits", [[np.nan]]), (2, len(schema.control)))
    if model:
        kept: dict[str, Any] = {
            name: given.get(name) for name in ("desired", "control_limits", "context", "past", "rate_limits")
        }
        setting = Setting.of(model, start, **kept)
        bounds, env = setting.control_limits, env or Learned(setting)
    # As in the certificate, limits bound what feedback adds, and the planned controls are flown as they are.
    low = np.minimum(bounds[0], schedule.controls.min(axis=0))
    high = np.maximum(bounds[1], schedule.controls.max(axis=0))
    states, controls = _orders(schema, own or schema)
    back = np.argsort(states)
    controller = schedule.controller(np.where(np.isnan([low, high]), [[-np.inf], [np.inf]], [low, high]))
    with progress(steps) as stage:

        def policy(step: int, at: Any) -> Any:
            if len(at) == count:
                stage("flying")
            if not step:
                controller.reset()
            return controller.act(at[:, back]).control[..., controls]

        flights = env.fly(start[states], policy, steps=steps, flights=count, seed=args.seed)
    flights = replace(flights, states=flights.states[..., back])
    if not np.allclose(flights.states[:, 0], start, rtol=1e-5, atol=1e-6):
        notice(f"{args.env} chooses its own start, so these flights didn't begin at the plan's.")
    if args.output:
        _write_flights(args.output, flights, schema)
    data, text = describe(flights, schema, args.env or "the model", getattr(env, "tells_mode", True))
    return Result(data, text)


def _orders(plan: Schema, env: Schema) -> tuple[list[int], list[int]]:
    """The plan's states and controls in the simulator's order: by name if the names agree, else by place."""
    if (len(plan.state), len(plan.control)) != (len(env.state), len(env.control)):
        raise InputError(
            f"The plan is for ({', '.join(plan.inputs)}), but the simulator has ({', '.join(env.inputs)})."
        )
    if plan.dt and env.dt and abs(plan.dt / env.dt - 1) > 0.02:
        raise InputError(f"The plan's step is {plan.dt:g} s, but the simulator's is {env.dt:g} s.")
    states, controls = (
        [have.index(name) for name in want] if set(have) == set(want) else list(range(len(have)))
        for have, want in ((plan.state, env.state), (plan.control, env.control))
    )
    return states, controls


def describe(flights: Flights, schema: Schema, place: str, tells_mode: bool = True) -> tuple[dict[str, Any], str]:
    """The share that stayed and where they ended, as data and in words."""
    ends, count = flights.states[:, -1], len(flights.states)
    spread = schema.difference(ends, ends[0])
    mean, sd = schema.difference(ends[0], -spread.mean(axis=0)), spread.std(axis=0)
    rate = flights.stay_rate if tells_mode else None
    outcome = "; it doesn't tell its mode" if rate is None else f": {rate:.1%} stayed in the mode"
    data = {"flights": count, "stay_rate": rate, "state_names": schema.state, "mean_end": mean, "end_sd": sd}
    return data, f"{count:,} flights in {place}{outcome}.\nThey ended at {numbers(mean)} ± {numbers(sd, 2)}."


def _write_flights(path: Path, flights: Flights, schema: Schema) -> None:
    flight, step = np.indices(flights.states.shape[:2]).reshape(2, -1)
    added = own_names(schema, "flight", clock_name(schema))
    columns = [flight, step * (schema.dt or 1), *flights.states.reshape(len(step), -1).T]
    write_table(path, dict(zip([*added, *schema.state], columns)))
    notice(f"Wrote {path}.")
