"""The cache between processes: it must save the tracing, and never change a result."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import staymode as sm

MODEL = Path(__file__).parent / "storage" / "version1" / "model.npz"
PROGRAM = """
import dataclasses
import staymode as sm
from staymode.rollout.dynamics import Dynamics

sm.enable_cache()
model = sm.load({model!r})
{change}
print(sm.roll_out(model, [0.5, -2], [[1.0, 1.0]] * 25, desired=0).states[-1].tolist())
"""


@pytest.fixture
def end(tmp_path):
    """Where a roll-out ends in a new process, after a `change` to the program."""

    def run(change="", **environment):
        code = PROGRAM.format(model=str(MODEL), change=change)
        env = os.environ | {"STAYMODE_CACHE": str(tmp_path / "cache"), **environment}
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return run


def test_a_second_process_traces_nothing_and_damage_is_harmless(end, tmp_path):
    plain = end(STAYMODE_CACHE="off")
    assert end() == plain
    assert end("del Dynamics.baseline") == plain
    entries = sorted((tmp_path / "cache").iterdir())
    assert {entry.name[-5:] for entry in entries} == {"cache", "trace"}
    for entry in entries:
        whole = entry.read_bytes()
        entry.write_bytes(whole[:100] + bytes(50) + whole[150:])
    assert end() == plain


def test_a_users_function_that_changed_under_the_same_name_is_traced_again(end):
    change = "def nominal(x, u): return x + {}\nmodel = dataclasses.replace(model, nominal=nominal)"
    assert end(change.format(0.01))[0] - end(change.format(0))[0] == pytest.approx(0.25, abs=0.02)


def test_another_release_is_traced_again(end, tmp_path):
    package = shutil.copytree(Path(sm.__file__).parent, tmp_path / "release" / "staymode")
    before, source = end(PYTHONPATH=str(package.parent)), package / "rollout" / "dynamics.py"
    source.write_text(source.read_text().replace("output_centre / scale", "output_centre / scale + 0.01 / scale"))
    assert end(PYTHONPATH=str(package.parent))[0] - before[0] == pytest.approx(0.25, abs=0.02)


def test_the_entries_used_longest_ago_go_once_the_cache_is_full(end, tmp_path):
    (folder := tmp_path / "cache").mkdir()
    names = ["my-cache", *(f"jit_f-{str(age) * 64}-cache" for age in range(3)), f"{'a' * 64}-trace"]
    for age, name in zip([9, 1, 2, 3, 4], names):
        with (folder / name).open("wb") as file:
            file.truncate(100 * 2**20)
        os.utime(folder / name, (1e9 - age, 1e9 - age))
    end()
    assert [(folder / name).exists() for name in names] == [True, True, True, False, False]
