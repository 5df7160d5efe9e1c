"""Fly a plan in a simulator or in a model, or sample a log from a simulator.

The built-in simulators are room1, room2, randomroom, threemoderoom, quadcopter, car and linearsystem.

examples:
  staymode simulate --env room1 --rows 4000 -o log.csv    sample a log
  staymode simulate plan.csv --env room1                  fly in the true simulator
  staymode simulate model.npz plan.csv                    fly in the learned model
"""

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from staymode import limits
from staymode.cli import options
from staymode.cli.output import Result, notice
from staymode.errors import InputError

if TYPE_CHECKING:
    from staymode.data import Schema


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="a plan or table of controls, and a model")
    add("--env", metavar="NAME", help="a built-in simulator or a Gymnasium id (default: the model)")
    add("--flights", type=int, default=1000, metavar="N", help="how many times to fly (default 1000)")
    add("--rows", type=int, metavar="N", help="with no plan, how many transitions to sample (default 4000)")
    options.add_output(parser, "a table of the flights' states, or of the sampled transitions")
    options.add_start(parser)
    options.add_setting(parser, state_limits=False)
    add("--state", metavar="NAMES", help="your names for the simulator's states, in its order")
    add("--control", metavar="NAMES", help="your names for the simulator's controls, in its order")
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.catalogue import schema_of
    from staymode.cli.flying import fly
    from staymode.cli.simulators import simulator
    from staymode.data import as_count

    as_count("--seed", args.seed, 2**63, least=0)
    if args.files and args.rows is not None:
        raise InputError("--rows samples a log, so it can't go with a plan.")
    if not (args.files or args.env):
        raise InputError("Give a plan to fly, or --env to sample a log from.")
    if not args.env:
        return fly(args, None, None)
    env = simulator(args.env)
    if not args.files:
        return _sample(args, env, _renamed(schema_of(env), args))
    result = fly(args, env, _renamed(schema_of(env), args))
    if cut_short := getattr(env, "cut_short", 0):
        notice(f"{args.env} ended {cut_short:,} flights before the plan's last step; they don't count as staying.")
    return replace(result, data=result.data | {"cut_short": cut_short})


def _renamed(schema: "Schema", args: Namespace) -> "Schema":
    from staymode.logs import as_names

    state, control = as_names(args.state) or schema.state, as_names(args.control) or schema.control
    if (len(state), len(control), len({*state, *control})) != (
        len(schema.state),
        len(schema.control),
        len(schema.inputs),
    ):
        raise InputError(f"--state and --control need distinct names for each of {', '.join(schema.inputs)}.")
    angles = tuple(name for name, wraps in zip(state, schema.is_angle) if wraps)
    return replace(schema, state=state, control=control, angles=angles)


def _sample(args: Namespace, env: Any, schema: "Schema") -> Result:
    import numpy as np

    from staymode.data import as_count
    from staymode.logs import write_table

    rows = as_count("--rows", 4000 if args.rows is None else args.rows, limits.ROWS)
    names = [*schema.inputs, *(f"{name}_next" for name in schema.state)]
    table = dict(zip(names, np.hstack(env.sample(rows, args.seed)).T))
    data = {
        "rows": rows,
        "state": schema.state,
        "control": schema.control,
        "angles": schema.angles,
        "dt": schema.dt,
    }
    if not args.output:
        return Result(data | {"columns": table}, table)
    write_table(args.output, table)
    flags = options.as_flags({name: data[name] for name in ("state", "control", "angles", "dt")})
    return Result(data, f"Wrote {rows:,} transitions to {args.output}. Fit them with: {shlex.join(flags)}")
