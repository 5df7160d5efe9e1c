"""Learn the modes, their dynamics and their places from logs.

examples:
  staymode fit log.csv --state x,y --control vx,vy -o model.npz
  staymode fit flights/*.csv --state x,y,yaw --angles yaw --time t --dt 0.1 -o model.npz
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

import staymode as sm
from staymode.cli import options, values
from staymode.cli.output import Result, notice, progress

STAGES = 4


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="files, patterns or folders")
    options.add_output(parser, "where to save the model")
    options.add_reading(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--modes", type=_count_or_auto, default="auto", metavar="K", help="how many modes, or auto (the default)")
    add("--history", type=_count_or_auto, default="auto", metavar="STEPS", help="past steps to remember, or auto")
    add("--resolution", metavar="WIDTHS", help="the narrowest patch that matters, in the states' units")
    add("--gate-inputs", metavar="NAMES", help="the columns that decide the mode (default: found from data)")
    add("--experts", default="auto", metavar="FAMILY", help="auto (the default), gp or neural")
    add("--kernel", default="se", help="of experts and gate: se (the default), matern32 or matern52")
    add("--objective", default="fast", help="fast (the default), or a bound: tight, further, further2")
    options.add_seed(parser)


def _count_or_auto(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number or auto, but it is {text!r}")
    return text if text == "auto" else int(text)


def run(args: Namespace) -> Result:
    from staymode.logs import as_names

    with progress(1 + STAGES) as stage:
        stage("reading the logs")
        data = options.read(args)
        inputs = data.schema.inputs
        gated = [inputs[i] for i in values.positions("--gate-inputs", as_names(args.gate_inputs), inputs)]
        model = sm.fit(
            data,
            args.modes,
            history=args.history,
            seed=args.seed,
            resolution=values.vector("--resolution", args.resolution, gated or data.schema.state, shared=True),
            experts=sm.ExpertPrior(family=args.experts, kernel=args.kernel),
            gate=sm.GatePrior(kernel=args.kernel, inputs=gated or None),
            objective=args.objective,
            progress=stage,
        )
    summary, schema = model.summary(), model.schema
    if args.output:
        sm.save(model, args.output)
    notice(f"Saved the model as {args.output}." if args.output else "The model wasn't saved; -o FILE saves it.")
    text = f"{summary}\nStep: {schema.dt:g} s" if schema.dt else str(summary)
    return Result({**summary.to_dict(), "control": schema.control, "dt": schema.dt, "history": model.history}, text)
