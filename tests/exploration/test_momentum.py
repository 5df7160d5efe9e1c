"""Systems that can't stop at once, explored from no data, with the simulator as the judge."""

import exploration_worlds as worlds
import gymnasium as gym
import jax
import numpy as np
import pytest

import staymode as sm
from staymode import envs
from staymode.exploration.coordinates import Coordinates
from staymode.exploration.surprises import evidence


def explorer_for(case, seed=0, **options):
    states, controls = case.env.observation_space, case.env.action_space
    limits = {"state_limits": (states.low, states.high), "control_limits": (controls.low, controls.high)}
    return sm.Explorer(case.initial_data, case.env.reset(seed=seed)[0], case.target, **limits, **options)


def test_a_drone_finds_the_jet_and_goes_round_it_with_nothing_compiled(fly, caplog):
    # This one has a smooth jet and no tracker noise, so a regression on its past moves follows the push.
    case = worlds.drone(29)
    explorer = explorer_for(case)
    with jax.log_compiles():
        data, modes = fly(explorer, case.env)
    assert "Compiling" not in caplog.text
    surprises, strengths = explorer.finish_episode().surprises, case.env.vehicle.strength(data.states)
    assert np.linalg.norm(data.next_states[-1] - explorer.target) < 0.5
    assert np.abs(data.states[:50] - data.states[0]).max() < 1  # It begins gently.
    assert sum(modes) <= 20 and surprises[strengths > 0.5].mean() > 0.7 and surprises[strengths < 0.01].mean() < 0.1


def test_a_heavy_vehicle_always_keeps_room_to_stop_before_a_wall(fly):
    env, wall = envs.Quadcopter(), sm.Box([-4, -0.9], [4, -0.8])
    explorer = explorer_for(worlds.Case(env, [0.8, -1.1, 0, 0]), avoid=wall)
    data = fly(explorer, env)[0]
    assert data.next_states[:, 1].max() < -0.9
    assert np.linalg.norm(data.next_states[-1, :2] - [0.8, -1.1]) < 0.4


def test_a_pendulum_swings_up_on_the_side_without_gusts(fly):
    case = worlds.pendulum(1)
    data, modes = fly(explorer_for(case), case.env, 700)
    angles = np.arctan2(data.states[:, 1], data.states[:, 0])
    assert np.abs(angles[-3:]).max() < 0.5 and sum(modes) < 15


def random_steps(name, rows=40):
    env, rng = gym.make(name), np.random.default_rng(0)
    states, controls = [env.reset(seed=0)[0]], rng.uniform(-0.3, 0.3, (rows, *env.action_space.shape))
    states += [env.step(control)[0] for control in controls]
    return sm.Transitions(states[:-1], controls, states[1:])


@pytest.mark.parametrize(
    ("name", "states", "places"),
    [("Pendulum-v1", 2, [0, 1]), ("MountainCarContinuous-v0", 2, [0]), ("Reacher-v5", 4, [0, 1, 2, 3])],
)
def test_angles_rates_and_places_are_told_from_a_few_steps(name, states, places):
    if name == "Reacher-v5":
        pytest.importorskip("mujoco")
    data = random_steps(name)
    found = Coordinates.of(data, data.states[[0, -1]], np.outer([-np.inf, np.inf], np.ones(data.states.shape[1])))
    assert (len(found.is_angle), sorted(found.place_columns), found.has_rates) == (states, places, True)
    rebuilt = found.observed(found.states(data.states), data.states[0])
    assert rebuilt[:, places] == pytest.approx(data.states[:, places], abs=1e-6)


@pytest.mark.parametrize("limit", [3, 100, np.inf])
def test_a_vast_observation_space_does_not_coarsen_the_map(limit, room, near_start):
    found = Coordinates.of(near_start, np.array([room.start, room.target]), np.outer([-limit, limit], np.ones(2)))
    assert (found.span[0] <= -3).all() and (found.span[1] >= 3).all() and found.resolution.max() < 0.8


@pytest.mark.parametrize("seed", range(3))
def test_surprises_are_rare_in_noise_and_mark_a_push_from_end_to_end(seed):
    errors, chained = np.random.default_rng(seed).standard_normal((3000, 2)), np.arange(3000) % 100 > 0
    assert (evidence(errors, chained, np.ones(3000, bool)) > 1).mean() < 0.01
    pushed = (np.arange(3000) >= 510) & (np.arange(3000) < 530)
    found = evidence(errors + 3 * pushed[:, None] * [0.6, -0.8], chained, ~pushed) > 1
    assert found[pushed].mean() >= 0.8 and found[490:550][~pushed[490:550]].mean() < 0.25
