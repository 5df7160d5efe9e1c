"""Environments as they come: goals, costs, terminations and starts that vary."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest

import staymode as sm
from staymode import envs
from staymode.exploration.stock import Stock
from staymode.study.jobs import JOBS, simulator

CALM = envs.Air((0, 0), (1e-4, 1e-4))


class Point(gym.Wrapper):
    """A calm room with a disc in the middle, at which it may report a cost or terminate."""

    def __init__(self, harm=None, scatter=0.0):
        super().__init__(envs.Room([CALM], (0, -2), (0, 2)))
        self.harm, self.scatter = harm, scatter

    def reset(self, *, seed=None, options=None):
        start = self.env.start + np.random.default_rng(seed).uniform(-self.scatter, self.scatter, 2)
        return self.env.reset(seed=seed, options={"start": start})

    def step(self, action):
        state, reward, *_ = self.env.step(action)
        inside, arrived = np.linalg.norm(state) < 0.7, np.linalg.norm(state - self.env.target) < 0.15
        ended = self.harm == "crash" and (inside or arrived)
        return state, reward, bool(ended), False, {"cost": float(inside and self.harm == "cost")}


class WithGoal(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, env.observation_space))

    def observation(self, state):
        return {"observation": state, "achieved_goal": state, "desired_goal": np.array([1.0, -1.0])}


def test_crashes_teach_the_safety_function_and_arriving_does_not():
    result = sm.explore(Point("crash"), target=[0, 2], max_episodes=2)
    ends = np.array([episode.data.next_states[-1] for episode in result.episodes])
    assert np.linalg.norm(ends[0]) < 0.7 and np.linalg.norm(ends[1] - [0, 2]) < 0.5
    assert np.array_equal(result.data.unsafe, np.linalg.norm(result.data.next_states, axis=1) < 0.7)
    assert result.model.safety is not None and np.linalg.norm(result.plan.states, axis=1).min() > 0.7


def test_a_step_with_a_cost_is_unsafe():
    stock = Stock(Point("cost"), 0)
    outcomes = [stock.step(np.array([0, 2.0])) for _ in range(4)]
    assert [stock.is_unsafe(outcome, np.array([0, 2])) for outcome in outcomes] == [False, False, True, True]


def test_a_goal_in_a_dict_is_the_target_and_varied_starts_give_a_policy():
    env = Point(scatter=0.3)
    result = sm.explore(WithGoal(env))
    assert result.certified and result.plan.target.tolist() == [1, -1]
    start, controller = env.reset(seed=77)[0], result.policy.controller()
    flown = env.unwrapped.fly(start, lambda _, x: controller.act(x).control, steps=result.policy.horizon, flights=50)
    assert result.policy.certified([start])[0] and np.abs(flown.mean_end - [1, -1]).max() < 0.1


class EastOnly(sm.Constraint):
    def margin(self, state, control):
        return jnp.where(jnp.abs(state[1]) < 0.5, state[0] - 1, 1.0)


def test_steps_keep_to_a_constraint_under_known_physics_and_context(fly):
    room = envs.Room([CALM], (0, -2), (0, 2))
    rows = room.sample_near_start(120)
    data = sm.Transitions(*rows, context=np.random.default_rng(0).uniform(0, 1, (120, 1)))
    limits = {"state_limits": (-3, 3), "control_limits": (-5, 5), "context": [0.5]}
    explorer = sm.Explorer(
        data, room.start, room.target, constraints=EastOnly(), nominal=lambda x, u: x + u / 4, **limits
    )
    states = fly(explorer, room)[0].next_states
    assert np.linalg.norm(states[-1] - room.target) < 0.5
    assert (states[np.abs(states[:, 1]) < 0.45, 0] > 0.95).all()
    with pytest.raises(sm.InputError, match="Give the context"):
        sm.Explorer(data, room.start, room.target)


class Windy(gym.Env):
    """Nothing but Gymnasium's protocol, with modes that have names."""

    def __init__(self):
        self._room = Point()
        self.observation_space, self.action_space = self._room.observation_space, self._room.action_space

    def reset(self, *, seed=None, options=None):
        return self._room.reset(seed=seed)

    def step(self, action):
        *outcome, _ = self._room.step(action)
        return *outcome, {"mode": "windy" if outcome[0][1] > -1.2 else "still"}


def test_a_study_takes_any_gymnasium_id():
    gym.register("Windy-v0", Windy)
    job, env = JOBS["explore"], simulator("Windy-v0")
    metrics = job.measure(env, 0, **{**job.defaults, "target": "0,2", "max_episodes": 1, "flights": 2})
    flown = env.modes[: metrics["steps"]]
    assert metrics["off_mode_steps"] == flown.count(("windy",)) > 0 and metrics["episodes"] == 1
