import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from staymode import envs


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", envs.ENTRY_POINTS)
def test_environments_pass_gymnasiums_checker(name):
    env = gym.make(f"staymode/{name}-v0").unwrapped
    check_env(env)
    assert env.mode(env.start) in env.allowed


@pytest.mark.parametrize(("number", "make"), [(1, envs.room1), (2, envs.room2)])
def test_rooms_generate_the_thesis_rows(outside_data, number, make):
    states, controls, after = np.hsplit(np.loadtxt(outside_data / f"room{number}.csv", delimiter=",", skiprows=1), 3)
    room = make()
    ours = room.log_density(states, controls, room.transition(states, controls, np.random.default_rng(0)))
    assert np.median(room.log_density(states, controls, after)) == pytest.approx(np.median(ours), abs=0.1)


def test_a_flight_that_hops_over_a_patch_has_left():
    still = envs.Air((0, 0), (1e-12, 1e-12))
    room = envs.Room([still, envs.Air((0, 0), (1, 1), [envs.box(-0.2, 0.2, -1, 1)])], (0, 0), (0, 0))
    assert room.fly((-0.5, 0), np.array([[4.0, 0]])).stay_rate == 0
    assert room.fly((-0.5, 2), np.array([[4.0, 0]])).stay_rate == 1


@given(st.integers(0, 10**6))
def test_random_rooms_repeat_and_their_straight_line_crosses_a_patch(seed):
    room, again = envs.random_room(seed), envs.random_room(seed)
    assert np.array_equal(room.sample(5)[2], again.sample(5)[2])
    line = room.mode(np.linspace(room.start, room.target, 100))
    assert line[0] == line[-1] == 0
    assert line.any()
