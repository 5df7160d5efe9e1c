"""Learn a feedback policy that reaches a target from anywhere it can.

The exit status is 3 if no start is certified, or if the one given isn't.

examples:
  staymode policy model.npz --target 1.7,2.8 --mission walls.toml -o policy.npz --map starts.png
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import staymode as sm
from staymode.cli import options, values
from staymode.cli.output import NOT_CERTIFIED, Result, notice, progress
from staymode.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    add("--target", required=True, metavar="STATE", help="1.7,2.8 or x=1.7,y=2.8")
    add("--start", metavar="STATE", help="a start to certify")
    options.add_output(parser, "the saved policy (default %(default)s)", "policy.npz")
    add("--map", metavar="FILE", help="a picture (.png, .pdf or .svg) of the starts that are certified")
    options.add_delta(parser)
    options.add_setting(parser)
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.cli.inputs import load_model
    from staymode.data import atomic_path

    if args.map and Path(args.map).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--map must end in .png, .pdf or .svg, but it is {args.map}.")
    model = load_model(args.model)
    given = options.setting(args, model.schema)
    start, target = given.pop("start", None), values.place("--target", args.target, model.schema, free=True)
    assert target is not None
    if "via" in given:
        raise InputError(f"A policy heads straight for its target, so take via out of {args.mission}.")
    with progress(2) as stage:
        stage("learning")
        policy = sm.learn_policy(model, target, seed=args.seed, **given)
        sm.save(policy, args.output)
        stage("certifying")
        certificate = None if start is None else policy.certificate(start)
        if args.map:
            with atomic_path(args.map) as scratch:
                sm.plot_policy(policy).savefig(scratch)
    notice(f"Wrote {args.output}.")
    data = {"horizon": policy.horizon, "certificate": None if certificate is None else certificate.to_dict()}
    failed = policy.failure or (certificate is not None and certificate.failure)
    return Result(data, f"{policy}" + f"\n{certificate}" * (start is not None), NOT_CERTIFIED if failed else 0)
