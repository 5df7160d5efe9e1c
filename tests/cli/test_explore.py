import json
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache
from numpy.testing import assert_array_equal

import staymode as sm
from staymode.cli import main
from staymode.envs import room1
from staymode.logs import write_table

COLUMNS = "--state east,north --control a,b"


class Outside(gym.Env):
    """Room 1 behind nothing but Gymnasium's protocol. Ctrl-C arrives with step `interrupted_at`."""

    interrupted_at = None

    def __init__(self):
        self.room, self.steps = room1(exploring=True), 0
        self.observation_space, self.action_space = self.room.observation_space, self.room.action_space

    def reset(self, *, seed=None, options=None):
        return self.room.reset(seed=seed)

    def step(self, action):
        self.steps += 1
        if self.steps == self.interrupted_at:
            raise KeyboardInterrupt
        return *self.room.step(action)[:4], {}


gym.register("Outside-v0", Outside)


@pytest.fixture
def explore(tmp_path, monkeypatch, capsys):
    """Run `staymode explore` in a new folder that holds a log from near Room 1's start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    names = ["east", "north", "a", "b", "east_next", "north_next"]
    write_table("log.csv", dict(zip(names, np.hstack(room1(exploring=True).sample_near_start()).T)))
    return lambda line: (main(["explore", *line.split()]), *capsys.readouterr())


@pytest.fixture
def shared_cache(explore, tmp_path, monkeypatch):
    """So that a subprocess and this one don't both compile the explorer."""
    monkeypatch.setenv("STAYMODE_CACHE", str(tmp_path / "cache"))
    before = jax.config.jax_compilation_cache_dir
    yield
    jax.config.update("jax_compilation_cache_dir", before)
    compilation_cache.reset_cache()


def journalled(folder):
    path = Path(folder, "journal.jsonl")
    entries = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [entry["inputs"] + entry["next"] for entry in entries if "inputs" in entry]


def test_a_killed_run_resumes_with_every_transition(explore, shared_cache):
    line = "--env room1 -o run --episodes 2 --steps 3 --json"
    command = [sys.executable, "-m", "staymode", "explore", *line.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while len(journalled("run")) < 2 and process.poll() is None:
                time.sleep(0.01)
        finally:
            process.kill()
    before = journalled("run")
    assert len(before) >= 2 and not Path("run/exploration.npz").exists()

    status, out, err = explore(line)
    result, said = sm.load("run/exploration.npz"), json.loads(out)
    gathered = np.hstack([result.data.inputs, result.data.next_states])[120:]
    assert_array_equal(gathered[: len(before)], before)
    assert_array_equal(gathered, journalled("run"))
    assert (status, len(said["episodes"])) == (0 if said["certified"] else 3, 2)
    assert "Finished an episode" in err
    assert_array_equal([result.plan.states[0], result.plan.target], [[2, -2.5], [1.2, 2.8]])

    table = np.genfromtxt("run/transitions.csv", delimiter=",", names=True)
    assert_array_equal(np.bincount(table["episode"].astype(int)), [120, *(len(e.data) for e in result.episodes)])
    assert_array_equal(table["true_mode"], room1().mode(result.data.states))
    read = sm.read_logs("run/transitions.csv", state="x,y", control="vx,vy")
    assert_array_equal(read.next_states, result.data.next_states)
    assert len(Path("run/episodes.csv").read_text().splitlines()) == 3
    assert sm.load("run/model.npz").modes == result.model.modes
    assert Path("run/exploration.gif").read_bytes().startswith(b"GIF")

    status, _, err = explore(f"{line} --target 0,0")
    assert status == 2 and "another target" in err
    assert_array_equal(gathered, journalled("run"))


def test_an_outside_environment_is_interrupted_resumed_and_left_uncertified(explore, monkeypatch):
    line = f"--env gymnasium:Outside-v0 --logs log.csv {COLUMNS} --target north=2.8,east=1.2 --episodes 1"
    line += " --steps 6"
    monkeypatch.setattr(Outside, "interrupted_at", 3)
    status, out, err = explore(line)
    assert (status, out, err.count("\n")) == (130, "", 1) and "again to resume" in err
    monkeypatch.setattr(Outside, "interrupted_at", None)
    status, out, _ = explore(line)
    assert status == 3 and "Episode 1: 6 steps" in out and "Not certified" in out
    assert "east,north,a,b" in Path("exploration/plan.csv").read_text()
    assert "true_mode" not in Path("exploration/transitions.csv").read_text()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--env room9", "room1, room2"),
        ("--env Outside-v0 --target 1,1 --rows 50", "Give --logs"),
        (f"--env Outside-v0 --logs log.csv {COLUMNS}", "Give a target"),
        (f"--env Pendulum-v1 --logs log.csv {COLUMNS} --target 1,1", "has 3 states"),
        ("--env room1 --logs log.csv", "needs --state and --control"),
        (f"--env room1 --logs . {COLUMNS} -o .", "one of the inputs"),
        ("--env room1 -o log.csv", "can't be used as a folder"),
        ("--env room1 --target 9,9", "outside the state limits"),
        ("--env room1 --strategy bold", "'modeopt'"),
        ("--env room1 --step-risk 2", "step_risk"),
        ("--env room1 --max-noise -1", "max_noise"),
        ("--env room1 --horizon 0", "horizon"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(explore, line, expected):
    status, out, err = explore(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and expected in err
    assert list(Path().iterdir()) == [Path("log.csv")]
