"""`simulate` and `explore` with environments that keep to Gymnasium's API in different ways, or don't."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import staymode as sm
from staymode.cli import main


class Line(gym.Env):
    """x′ = x + u. The mode changes at x = `edge`, and the episode ends at x = `end`."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (1,), float), gym.spaces.Box(0, 1, (1,), float)
    dt = 0.1

    def __init__(self, edge=99, end=99, modes=(0, 1), tells_at_reset=True, resets_itself=False, old_api=False):
        self.edge, self.end, self.modes = edge, end, modes
        self.tells_at_reset, self.resets_itself, self.old_api = tells_at_reset, resets_itself, old_api

    def info(self):
        return {"mode": self.modes[int(self.x[0] >= self.edge)]}

    def reset(self, *, seed=None, options=None):
        self.x = np.zeros(1)
        return self.x, self.info() if self.tells_at_reset else {}

    def step(self, action):
        self.x = self.x + action
        state, over, info = self.x, self.x[0] >= self.end, self.info()
        if over and self.resets_itself:
            start, fresh = self.reset()
            state, info = start, fresh | {"final_obs": state, "final_info": info}
        return (state, 0.0, over, info) if self.old_api else (state, 0.0, over, False, info)


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STAYMODE_CACHE", "off")
    Path("plan.csv").write_text("u0\n1\n1\n1\n1\n")

    def run(words="plan.csv --start 0 --flights 3", limit=None, **settings):
        spec = gym.envs.registration.EnvSpec("Line-v0", Line, max_episode_steps=limit, kwargs=settings)
        monkeypatch.setitem(gym.registry, "Line-v0", spec)
        status, (out, err) = main(["simulate", "--env", "Line-v0", "--json", *words.split()]), capsys.readouterr()
        return json.loads(out) if status == 0 else status, err

    return run


@pytest.mark.parametrize(
    ("settings", "stay_rate", "cut_short", "end"),
    [
        ({}, 1, 0, 4),
        ({"tells_at_reset": False}, 1, 0, 4),
        ({"edge": 1}, 0, 0, 4),
        ({"edge": 1, "tells_at_reset": False}, 0, 0, 4),
        ({"modes": ("calm", "gusty")}, 1, 0, 4),
        ({"modes": ("calm", "gusty"), "edge": 4}, 0, 0, 4),
        ({"limit": 2}, 0, 3, 2),
        ({"limit": 4}, 1, 0, 4),
        ({"end": 3}, 0, 3, 3),
        ({"end": 4, "edge": 4, "resets_itself": True}, 0, 0, 4),
        ({"modes": (None, None), "limit": 2}, None, 3, 2),
    ],
)
def test_only_a_whole_flight_in_the_starts_mode_has_stayed(simulate, settings, stay_rate, cut_short, end):
    result, notices = simulate(**settings)
    assert (result["stay_rate"], result["cut_short"], result["mean_end"]) == (stay_rate, cut_short, [end])
    assert ("before the plan's last step" in notices) == bool(cut_short)


def test_a_reset_within_a_step_is_no_transition(simulate):
    log = simulate("--rows 40", end=2, resets_itself=True)[0]["columns"]
    assert max(log["x0_next"]) > 2
    np.testing.assert_allclose(log["x0_next"], np.add(log["x0"], log["u0"]))


@pytest.mark.parametrize("limit", [None, 9])
def test_the_old_gym_api_is_named(simulate, limit):
    status, message = simulate(old_api=True, limit=limit)
    assert status == 2 and "old Gym API" in message


def test_exploring_at_another_step_than_the_logs_is_refused():
    rows = np.arange(30.0)[:, None]
    with pytest.raises(sm.InputError, match=r"0\.2 s, but the environment's is 0\.1 s"):
        sm.explore(Line(), sm.Transitions(rows, rows, rows, dt=0.2), [1])
