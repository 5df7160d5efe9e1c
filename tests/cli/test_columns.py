"""The `fit` command that `columns` suggests."""

import shlex

import numpy as np
import pandas as pd
import pytest
from logs.recorders import RAMP, write_ulog

from staymode.cli import main, options
from staymode.cli.dispatch import build_parser

WAVE = np.sin(RAMP)


def suggested(path, capsys):
    """What the last line that `columns` prints would read, once a shell has split it."""
    assert main(["columns", str(path)]) == 0
    *_, verdict, command = capsys.readouterr().out.splitlines()
    program, *words = shlex.split(command)
    data = options.read(build_parser().parse_args(words))
    assert (program, words[0]) == ("staymode", "fit") and f"gives {len(data)} transitions" in verdict
    return data


@pytest.mark.parametrize(
    ("columns", "state", "control", "dt", "rows"),
    [
        ({"t": RAMP, "x": RAMP, "y": WAVE, "ux": WAVE, "uy": RAMP, "volts": RAMP}, "x,y", "ux,uy", 0.1, 99),
        ({"a": RAMP, "push": WAVE, "a_next": WAVE}, "a", "push", None, 100),
        ({"time": np.arange(100) % 50 * 20, "pos_x": RAMP, "run": RAMP // 5}, "pos_x", "", 0.02, 98),
        ({"t": RAMP, "lat": 47 + RAMP / 1e5, "lon": 8 + WAVE / 1e5, "armed": RAMP >= 1}, "east,north", "", 0.1, 89),
        ({"-$(rm x); it's": RAMP, "cmd (m, s)": WAVE}, "-$(rm x); it's", "cmd (m, s)", None, 99),
    ],
)
def test_the_suggestion_reads_the_log(tmp_path, capsys, columns, state, control, dt, rows):
    pd.DataFrame(columns).to_csv(tmp_path / "my log.csv", index=False)
    data = suggested(tmp_path / "my log.csv", capsys)
    schema = data.schema
    assert (",".join(schema.state), ",".join(schema.control), schema.dt, len(data)) == (state, control, dt, rows)


def test_the_suggestion_for_a_px4_log(tmp_path, capsys):
    stamps = {"timestamp": 10**6 + np.arange(100) * 10**5}
    topics = {
        "trajectory_setpoint": stamps | {"position": np.c_[RAMP, RAMP], "velocity": np.c_[WAVE, RAMP, RAMP]},
        "vehicle_local_position": stamps | {"x": RAMP, "y": WAVE, "vx": WAVE},
        "vehicle_land_detected": stamps | {"landed": RAMP < 1},
    }
    data = suggested(write_ulog(tmp_path / "f.ulg", topics), capsys)
    np.testing.assert_array_equal(data.inputs, np.c_[RAMP, WAVE, WAVE, RAMP][10:-1])
