"""Find where logs stop looking like the desired mode.

examples:
  staymode alarm model.npz today/*.csv
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import staymode as sm
from staymode.cli import values
from staymode.cli.output import Result


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a saved model")
    add("logs", nargs="+", type=Path, metavar="LOG", help="logs, read as in the model's fit")
    add("--desired", default="0", metavar="MODES", help="the modes that are no surprise (default 0)")
    add("--false-alarms", type=float, default=1e-4, metavar="RATE", help="the most for each step (default 0.0001)")


def run(args: Namespace) -> Result:
    import numpy as np

    from staymode.cli.inputs import load_model
    from staymode.data import numbers
    from staymode.logs import read_like

    model = load_model(args.model)
    data = model.steps(read_like(args.logs, model.schema))
    sounding = sm.Alarm(model, values.modes("--desired", args.desired) or 0, args.false_alarms).scan(data)
    onsets = np.flatnonzero(sounding & ~np.append(False, sounding[:-1] & data.continues))
    lines = [f"The alarm sounds at {sounding.sum():,} of {len(data):,} steps."]
    lines += [f"It begins at step {step} near {numbers(data.states[step])}." for step in onsets]
    return Result({"steps": len(data), "onsets": onsets, "states": data.states[onsets]}, "\n".join(lines))
