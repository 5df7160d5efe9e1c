"""Check that a plan, or controls from anywhere, stay in the desired mode.

Gains in the plan are applied. A saved plan (.npz) supplies its own delta, modes and limits.
The exit status is 3 if the controls aren't certified.

examples:
  staymode certify model.npz plan.csv
  staymode certify model.npz controls.csv --start -2,1 --delta 0.01
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from staymode.cli import options
from staymode.cli.output import NOT_CERTIFIED, Result, progress


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a saved model")
    parser.add_argument("plan", type=Path, metavar="PLAN", help="a saved plan, or a table with the controls")
    options.add_start(parser)
    options.add_delta(parser)
    options.add_past(parser)
    options.add_setting(parser)
    options.add_seed(parser)


def run(args: Namespace) -> Result:
    from staymode.cli.inputs import Inputs, certified, load_model

    model = load_model(args.model)
    schedule, setting = Inputs.of([args.plan], model).flight(args, model.schema)
    with progress(1) as stage:
        stage("certifying")
        certificate = certified(model, schedule, setting, args.seed)
    return Result(certificate.to_dict(), str(certificate), 0 if certificate.certified else NOT_CERTIFIED)
