"""Smooth systems sampled all over their state space, and logs of MuJoCo's walkers."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import numpy as np

import staymode as sm


@dataclass(frozen=True)
class System:
    """`step(states, controls)` gives the observed states before and after, and which steps met a stop or a clip.

    States are drawn within ±`reach` of `centre`, and controls within ±`push`. A patch is a disc in the states `ground`.
    """

    step: Callable
    reach: tuple
    push: tuple
    ground: tuple
    centre: tuple | float = 0.0
    angles: tuple = ()

    def log(self, seed, rows=3000, *, noise=0.0, patch=False):
        """Transitions, which rows lie in the patch, and which met a stop. Noise is a share of each step's spread."""
        rng = np.random.default_rng(seed)
        unit = rng.uniform(-1, 1, (rows, len(self.reach)))
        controls = rng.uniform(-1, 1, (rows, len(self.push))) * self.push
        before, after, stopped = self.step(self.centre + unit * self.reach, controls)
        radius = 0.15 if len(self.ground) == 1 else 0.45
        inside = patch & (
            np.linalg.norm(unit[:, self.ground] - rng.uniform(-0.5, 0.5, len(self.ground)), axis=1) < radius
        )
        spread = (after - before).std(axis=0)
        after = after + spread * np.where(inside, 0.3, noise)[:, None] * rng.standard_normal(after.shape)
        return sm.Transitions(before, controls, after, angles=self.angles), inside, stopped


def _stepped(name, place, observe):
    """A Gymnasium system stepped once from each state, which `place` sets."""

    def step(states, controls):
        env = gymnasium.make(name).unwrapped
        env.reset(seed=0)
        before, after = [], []
        for state, control in zip(states, controls):
            place(env, state)
            before.append(observe(env))
            env.step(control)
            after.append(observe(env))
        return np.array(before, float), np.array(after, float)

    return step


def _set_state(env, state):
    env.state = state.copy()


def _pendulum(states, controls):
    before, after = _stepped("Pendulum-v1", _set_state, lambda env: env._get_obs())(states, controls)
    return before, after, np.abs(after[:, 2]) >= 8


def _mountain_car(states, controls):
    before, after = _stepped("MountainCarContinuous-v0", _set_state, lambda env: env.state)(states, controls)
    return before, after, (np.abs(after[:, 1]) > 0.0699) | (after[:, 0] < -1.1999) | (after[:, 0] > 0.5999)


def _inverted_pendulum(states, controls):
    def place(env, state):
        env.set_state(state[:2], state[2:])

    before, after = _stepped("InvertedPendulum-v5", place, lambda env: env._get_obs())(states, controls)
    return before, after, (np.abs(after[:, 0]) > 1) | (np.abs(after[:, 1]) > np.pi / 2)


def _reacher(states, controls):
    def place(env, state):
        env.set_state(np.append(state[:2], [0.1, 0.1]), np.append(state[2:], [0, 0]))

    def observe(env):
        return np.append(env.data.qpos[:2], env.data.qvel[:2])

    before, after = _stepped("Reacher-v5", place, observe)(states, controls)
    return before, after, np.abs(after[:, 1]) > 3


def _bicycle(states, controls):
    heading, speed = states[:, 2], states[:, 3]
    rates = speed * np.cos(heading), speed * np.sin(heading), speed * np.tan(controls[:, 1]), controls[:, 0]
    return states, states + 0.1 * np.column_stack(rates), np.zeros(len(states), bool)


SYSTEMS = {
    "Pendulum": System(_pendulum, (np.pi, 8), (2,), (0,)),
    "MountainCar": System(_mountain_car, (0.9, 0.07), (1,), (0,), (-0.3, 0)),
    "InvertedPendulum": System(_inverted_pendulum, (0.9, 1.3, 2, 4), (3,), (0, 1)),
    "Reacher": System(_reacher, (np.pi, 2.8, 8, 8), (1, 1), (0, 1)),
    "Bicycle": System(_bicycle, (4, 4, np.pi, 1.5), (1, 0.6), (0, 1), (0, 0, 0, 1.5), ("x2",)),
}


def walker_log(name, rows, seed):
    """Episodes of at most 200 steps under uniformly random actions."""
    env, rng, steps = gymnasium.make(f"{name}-v5", max_episode_steps=200), np.random.default_rng(seed), []
    state = env.reset(seed=seed)[0]
    while len(steps) < rows:
        action = rng.uniform(env.action_space.low, env.action_space.high)
        after, _, fell, ended, _ = env.step(action)
        steps.append((state, action, after))
        state = env.reset()[0] if fell or ended else after
    return sm.Transitions(*map(np.array, zip(*steps)))


def drag_room(seed, rows, noise=0.015):
    """Transitions under cubic drag and a breeze, and the true generator's mean log density on them."""
    rng = np.random.default_rng(seed)
    states, controls = rng.uniform(-3, 3, (rows, 2)), rng.uniform(-4, 4, (rows, 2))
    errors = rng.standard_normal(states.shape)
    after = states + 0.2 * controls * (1 - 0.006 * controls**2) + 0.03 * np.sin(0.7 * states[:, ::-1]) + noise * errors
    best = (-0.5 * errors**2 - np.log(np.sqrt(2 * np.pi) * noise)).sum(axis=1).mean()
    return sm.Transitions(states, controls, after), best


def wide_mode(seed, rows, shape="plane", inputs=20, deciding=8):
    """A system with so many states, whose mode is set by some of them: transitions, and which rows are in the mode.

    The mode holds beyond a "plane", or inside a "ball". It adds a push and noise.
    """
    world, rng = np.random.default_rng(seed), np.random.default_rng([seed, rows])
    chosen, direction = (
        world.permutation(inputs)[:deciding],
        world.choice([-1, 1], deciding) * world.uniform(0.7, 1.3, deciding),
    )
    states, controls = rng.uniform(-1, 1, (rows, inputs)), rng.uniform(-1, 1, (rows, 2))
    if shape == "plane":
        inside = states[:, chosen] @ direction > 0.8
    else:
        inside = (states[:, chosen] ** 2).sum(axis=1) < 0.28 * deciding
    moves = (
        -0.05 * states + controls @ world.normal(0, 0.1, (2, inputs)) + inside[:, None] * world.normal(0, 0.05, inputs)
    )
    after = states + moves + np.where(inside, 0.05, 0.01)[:, None] * rng.standard_normal(states.shape)
    return sm.Transitions(states, controls, after), inside
