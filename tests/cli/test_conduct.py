"""What every command shares: parsing, refusals, and behaviour as a process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import staymode as sm
from staymode.cli import values
from staymode.cli.dispatch import COMMANDS, build_parser
from staymode.cli.output import Result, show

PLAN = "plan model.npz --start 0.5,-2 --target 1.7,2.8"
FIT = "fit log.csv --state x,y"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2,1", [-2, 1]),
        ("-.5,1", [-0.5, 1]),
        ("-1e3,2", [-1000, 2]),
        ("(−1, 2)", [-1, 2]),
        ("Y=1, x=-2", [-2, 1]),
        ("y=1", [np.nan, 1]),
        ("_,1", [np.nan, 1]),
        ("-1,", [-1, np.nan]),
    ],
)
def test_values_as_they_are_typed(text, expected):
    args = build_parser().parse_args(["plan", "model.npz", "--target", text, "--start", "0,0"])
    assert_array_equal(values.vector("--target", args.target, ["x", "y"], free=True), expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fly", "invalid choice"),
        ("fit log.csv", "--state"),
        (f"{FIT} --modes two", "whole number or auto"),
        (f"{FIT} -o old.csv", "at least 10 rows"),
        (f"{FIT},z -o old.csv", "no column 'z'"),
        (f"{FIT} --gate-inputs q", "names 'q'"),
        (f"{FIT} -o ./log.csv", "one of the inputs"),
        ("fit l*.csv --state x,y -o log.csv", "one of the inputs"),
        ("fit . --state x,y -o log.csv", "one of the inputs"),
        ("fit absent.csv --state x,y -o nowhere/model.npz", "can't be written"),
        (f"{FIT} -o .", "must be a file"),
        (f"{PLAN} -o model.npz", "one of the inputs"),
        (f"{PLAN} --delta 2 -o old.csv", "between 0 and 1"),
        (f"{PLAN} --method magic", "'geodesic'"),
        (f"{PLAN} --horizon 0", "horizon"),
        (f"{PLAN} --step-risk nan", "step_risk"),
        (f"{PLAN} --desired calm", "mode numbers"),
        (f"{PLAN} --control-limits 5", "such as -5:5"),
        (f"{PLAN} --context 1", "doesn't apply"),
        ("plan model.npz --start 1 --target 1,2", "needs 2 values (x, y)"),
        ("plan model.npz --start x=1 --target 1,2", "a value for y"),
        ("plan model.npz --start x=1,X=2 --target 1,2", "twice"),
        ("plan model.npz --start 1,a --target 1,2", "holds 'a'"),
        ("plan log.csv --start 1,1 --target 1,2", "not a staymode file"),
        ("fit ~nobody.csv --state x", "No file matches"),
        ("fit log.csv+old.csv --state x,y -o old.csv", "one of the inputs"),
        (f"{FIT} --origin 47", "needs 2 values"),
        ("plan ~nobody.npz --start 1,1 --target 1,2", "~nobody.npz"),
        ("certify model.npz model.npz", "Only one model"),
        ("certify model.npz absent.csv", "doesn't exist"),
        ("simulate", "Give a plan"),
        ("simulate model.npz", "table of controls is needed"),
        ("simulate log.csv", "Give --env or a model"),
        ("simulate --env room9", "room1, room2"),
        ("simulate --env CartPole-v1", "Discrete"),
        ("simulate --env room1 --rows 0 -o old.csv", "--rows"),
        ("simulate --env room1 --state a", "distinct names"),
        ("report log.csv", "needs a saved model"),
        ("report model.npz --delta 0.1", "only to a plan table"),
        ("demo -o old.csv", "suffix"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, line, expected):
    Path("log.csv").write_text("x,y\n0,0\n1,1\n")
    Path("old.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert expected in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_json_is_strict_and_text_is_inert(capsys):
    result = Result({"a": np.array([1, np.nan]), "b": (np.float64("inf"), np.True_)}, "x\x1b[2J\ny")
    show(result, as_json=True)
    show(result, as_json=False)
    assert capsys.readouterr().out == '{"a": [1.0, null], "b": [null, true]}\nx\\x1b[2J\ny\n'


def test_an_interrupt_is_quiet_and_leaves_the_old_file(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("staymode.logs.writing._write_text", interrupted)
    Path("log.csv").write_text("old")
    assert run("simulate --env room1 -o log.csv") == (130, "", "")
    assert Path("log.csv").read_text() == "old" and len(list(Path().iterdir())) == 2


def test_a_closed_pipe_is_quiet(run):
    command = [sys.executable, "-m", "staymode", "simulate", "--env", "room1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("x,y,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_help_has_examples_and_imports_nothing_heavy():
    code = (
        "import sys; from staymode.cli import main\n"
        f"assert [main([name, '--help']) for name in {COMMANDS}] + [main([])] == [0] * {len(COMMANDS) + 1}\n"
        "assert not {'numpy', 'jax', 'duckdb'} & set(sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f"\n  staymode {name} " in out for name in COMMANDS)


def test_commands_fill_the_cache_by_default(run, tmp_path):
    Path("still.csv").write_text("vx,vy\n0,0\n")
    command = [sys.executable, "-m", "staymode", "certify", "model.npz", "still.csv", "--start=-1,-1"]
    done = subprocess.run(command, env=os.environ | {"STAYMODE_CACHE": str(tmp_path / "cache")})
    assert done.returncode in (0, 3)
    assert {entry.name[-5:] for entry in (tmp_path / "cache").iterdir()} == {"cache", "trace"}


def test_the_cache_can_be_off_or_unwritable(run):
    assert sm.enable_cache() is None
    assert sm.enable_cache("model.npz/cache") is None
    assert [path.name for path in Path().iterdir()] == ["model.npz"]
