"""Each reader, on the same flight at two lengths. The tests' recorders write the robots' formats."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import in_new_process, table, timed

from timings.grid import _command

sys.path.append(str(Path(__file__).parents[2] / "tests"))
SIZES = 5000, 50_000
TABLE = {"state": "x,y", "control": "ux,uy", "time": "t"}
FORMATS = {
    "log.csv": TABLE,
    "log.parquet": TABLE,
    "log.npz": TABLE,
    "log.mat": TABLE,
    "log.ulg": {"state": "place.x,place.y", "control": "place.ux,place.uy"},
    "log.bin": {"state": "POS.X,POS.Y", "control": "POS.UX,POS.UY"},
    "bag": {"state": "/place.x,/place.y", "control": "/cmd_vel.linear.x,/cmd_vel.linear.y"},
}


def write(folder, rows, seed):
    from logs import recorders
    from scipy.io import savemat

    from staymode.logs import write_table

    commands = np.random.default_rng(seed).normal(size=(2, rows))
    values, micros = [*commands.cumsum(axis=1) / 50, *commands], 10**6 + 20_000 * np.arange(rows)
    columns = dict(zip(("x", "y", "ux", "uy"), values))
    for name in ("log.csv", "log.parquet"):
        write_table(folder / name, {"t": micros / 1e6, **columns})
    np.savez(folder / "log.npz", t=micros / 1e6, **columns)
    savemat(folder / "log.mat", {"t": micros / 1e6, **columns})
    recorders.write_ulog(folder / "log.ulg", {"place": {"timestamp": micros, **columns}})
    layouts, steps = {"POS": ("Qffff", "TimeUS,X,Y,UX,UY", "")}, list(zip(micros.tolist(), *values))
    recorders.write_dataflash(folder / "log.bin", layouts, [("POS", *step) for step in steps])
    entries = [("/place", "geometry_msgs/Point", 1000 * t, {"x": x, "y": y}) for t, x, y, *_ in steps]
    entries += [("/cmd_vel", "geometry_msgs/Twist", 1000 * t, {"linear": {"x": x, "y": y}}) for t, *_, x, y in steps]
    recorders.write_bag(folder / "bag", entries, mcap=True)


def measure(paths, options):
    import staymode as sm

    return [timed(sm.read_logs, path, **options)[1] for path in (paths[0], *paths)]


def formats(seed):
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, rows in zip((small, large), SIZES):
            in_new_process("timings.formats:write", Path(folder), rows, seed)

        def row(name, options):
            paths = [Path(folder, name) for folder in (small, large)]
            first, warm, longer = in_new_process("timings.formats:measure", paths, options)
            return name, first, warm, longer, longer / warm, _command(f"columns {paths[1]}", "off")[0]

        header = "File", "5,000 rows, first call, s", "Warm, s", "50,000 rows, s", "Ratio", "`columns` command, s"
        table("Reading", header, (row(*each) for each in FORMATS.items()))
