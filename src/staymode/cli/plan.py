"""Plan a path to a target that stays in the desired mode, and certify it.

A plan that isn't certified is written all the same, with the reason and exit status 3.

examples:
  staymode plan model.npz --start 0.5,-2 --target 1.7,2.8 -o plan.csv
  staymode plan model.npz --start 0.5,-2 --target y=2.8 --feedback --control-limits -3:3 -o plan.npz
  staymode plan model.npz --start 0.5,-2 --target 1.7,2.8 --feedback --mission mission.toml -o plan.npz
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import staymode as sm
from staymode.cli import options, values
from staymode.cli.output import NOT_CERTIFIED, Result, notice, progress

if TYPE_CHECKING:
    from staymode.planning import Plan


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    options.add_start(parser, required=True)
    add("--target", required=True, metavar="STATE", help="1.7,2.8; or _,2.8 or y=2.8 to leave x free")
    options.add_output(parser, "a timed table (.csv, .tsv, .parquet), or the whole plan (.npz)")
    add("--horizon", type=int, metavar="STEPS", help="the number of steps (default: 20, or as many as it takes)")
    add("--method", default="inference", help="inference (the default), energy or geodesic")
    options.add_delta(parser)
    add("--step-risk", type=float, metavar="P", help="also keep the risk at every point under this")
    add("--tolerance", metavar="WIDTHS", help="how near the end must be (default: 1.25%% of each range)")
    add("--feedback", action="store_true", help="plan and certify for flight under feedback gains")
    add("--stop", action=BooleanOptionalAction, help="end at rest (default: if the model has memory)")
    add("--guess", type=Path, metavar="TABLE", help="a table of controls to start from, which sets the horizon")
    options.add_past(parser)
    options.add_setting(parser)
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.cli.inputs import load_model, read_past
    from staymode.storage import read_plan_table

    model = load_model(args.model)
    states = model.schema.state
    with progress(1) as stage:
        stage("planning")
        plan = sm.plan(
            model,
            target=values.place("--target", args.target, model.schema, free=True) or [],
            past=args.past and read_past(args.past, model),
            guess=args.guess and read_plan_table(args.guess, model.schema).controls,
            tolerance=values.vector("--tolerance", args.tolerance, states, shared=True),
            **{name: getattr(args, name) for name in ("horizon", "method", "step_risk", "feedback", "stop", "seed")},
            **options.setting(args, model.schema),
        )
    if args.output:
        write_plan(args.output, plan)
    return Result(plan.to_dict(), str(plan), 0 if plan.certified else NOT_CERTIFIED)


def write_plan(path: Path, plan: "Plan") -> None:
    from staymode.storage import write_plan_table

    if path.suffix.lower() == ".npz":
        sm.save(plan, path)
    else:
        write_plan_table(path, plan)
    notice(f"Wrote {path}." if plan.certified else f"Wrote {path}, but it isn't certified: {plan.failure}")
