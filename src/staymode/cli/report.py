"""Write one HTML page about a model, a plan or an exploration.

A plan table needs its model beside it, and is certified afresh under the options given.

examples:
  staymode report model.npz --logs later/*.csv -o report.html
  staymode report model.npz plan.csv -o report.html
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import staymode as sm
from staymode.cli import options
from staymode.cli.output import Result, progress
from staymode.errors import InputError

if TYPE_CHECKING:
    from staymode.cli.inputs import Inputs
    from staymode.model import Model
    from staymode.planning import Plan


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a saved model, plan or exploration; a plan table")
    add("--logs", nargs="+", type=Path, metavar="LOG", help="logs to test the model on, read as in its fit")
    options.add_output(parser, "the page (default %(default)s)", "report.html")
    options.add_start(parser)
    options.add_delta(parser)
    options.add_past(parser)
    options.add_setting(parser)
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.cli.inputs import Inputs
    from staymode.logs import read_like
    from staymode.report import write_report

    inputs = Inputs.of(args.files)
    model, plan, data = inputs.model, inputs.plan, None
    if model is None and (inputs.table or args.logs):
        raise InputError(f"{inputs.table or '--logs'} needs a saved model beside it.")
    if not inputs.table and (saved := model or plan) and options.setting(args, saved.schema):
        raise InputError("A start, delta, modes, limits and context apply only to a plan table.")
    with progress(3) as stage:
        if model and args.logs:
            stage("reading the logs")
            data = read_like(args.logs, model.schema)
        if model and inputs.table:
            stage("certifying")
            plan = _as_plan(model, inputs, args)
        stage("writing the report")
        write_report(args.output, model=model, plan=plan, exploration=inputs.exploration, data=data)
    return Result({"report": str(args.output)}, f"Wrote {args.output}.")


def _as_plan(model: "Model", inputs: "Inputs", args: Namespace) -> "Plan":
    """A table has no target, so the plan's is where the controls are expected to end."""
    import numpy as np

    from staymode.cli.inputs import certified
    from staymode.rollout import Setting

    schedule, given = inputs.flight(args, model.schema)
    certificate = certified(model, schedule, given, args.seed)
    setting = Setting.of(model, **{name: value for name, value in given.items() if name != "delta"})
    gains = [None, None] if schedule.gains is None else np.split(schedule.gains, [len(setting.start)], axis=2)
    return sm.Plan(
        controls=schedule.controls,
        states=certificate.states,
        certificate=certificate,
        failure=certificate.failure,
        method="table",
        target=certificate.states[-1],
        schema=model.schema,
        control_limits=setting.control_limits,
        state_limits=setting.state_limits,
        context=setting.context,
        gains=gains[0],
        control_variances=None,
        curve=None,
        indicators={},
        converged=True,
        obstacles=setting.obstacles,
        memory_gains=gains[1] if gains[1] is not None and gains[1].size else None,
    )
