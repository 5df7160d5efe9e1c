"""Write a saved plan's or policy's controller as an ONNX file, which runs without Python.

examples:
  staymode export plan.npz -o controller.onnx
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import staymode as sm
from staymode.cli import options
from staymode.cli.output import Result


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("saved", type=Path, metavar="FILE", help="a saved plan or policy")
    options.add_output(parser, "the ONNX file (default %(default)s)", "controller.onnx")
    parser.add_argument("--allow-uncertified", action="store_true", help="export it even if it isn't certified")


def run(args: Namespace) -> Result:
    sm.export(sm.load(args.saved), args.output, allow_uncertified=args.allow_uncertified)
    return Result({"controller": str(args.output)}, f"Wrote {args.output}.")
