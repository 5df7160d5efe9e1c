"""Systems that must swing or reverse. Each case takes a seed, and says whether it is certified and flies."""

import gymnasium as gym
import numpy as np

import staymode as sm
from ground.points import World

PENDULUM = gym.make("Pendulum-v1").unwrapped


def swing(states, controls, rng):
    after = []
    for state, control in zip(states, controls):
        PENDULUM.state = state
        PENDULUM.step(control)
        after.append(PENDULUM.state)
    after = rng.normal(after, [0.001, 0.01])
    return np.column_stack([sm.data.wrap_angle(after[:, 0]), after[:, 1]])


def _observed(states):
    return np.column_stack([np.cos(states[:, 0]), np.sin(states[:, 0]), states[:, 1]])


def _swings_up(seed, observe, angles):
    """Gusts strike high on one side, so the last swing must come up the other."""
    side = (-1) ** seed
    world = World(
        lambda x, u: np.abs(x[..., 0] - side * 1.1) < 0.4,
        lambda rng, shape: rng.normal(0, [0, 0.5], shape),
        calm=swing,
    )
    log = world.log(seed, 3000, states=(np.pi, 7.3), controls=(2,))
    model = sm.fit(sm.Transitions(observe(log.states), log.controls, observe(log.next_states), angles=angles))
    start, top = np.array([[np.pi - 1e-9, 0.0]]), np.zeros((1, 2))
    plan = sm.plan(model, observe(start)[0], observe(top)[0], feedback=True)
    controller = plan.controller()
    path = world.flights(lambda x: controller.act(observe(x)).control, start[0], len(plan.controls), 40, seed)[0]
    flies = world.patch(path, None).any(axis=0).mean() <= 0.05 and np.abs(path[-1].mean(axis=0)).max() < 0.2
    return plan, plan.certified and flies


def pendulum_by_angle(seed):
    return _swings_up(seed, lambda states: states, [0])


def pendulum_by_observation(seed):
    return _swings_up(seed, _observed, [])


def _drive(states, controls, rng):
    speed, heading = 0.2 * controls[:, 0], states[:, 2]
    after = rng.normal(
        states + speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading), controls[:, 1]]), 0.002
    )
    return np.column_stack([after[:, :2], sm.data.wrap_angle(after[:, 2])])


def parking(seed):
    """A car with a turning radius of 1 m must end up 0.8 m to its side."""
    world, target = World(calm=_drive), np.array([0, 0.8, 0])
    log = world.log(seed, 3000, states=(3, 3, np.pi), controls=(1, 1))
    plan = sm.plan(
        sm.fit(sm.Transitions(log.states, log.controls, log.next_states, angles=[2])), [0, 0, 0], target, feedback=True
    )
    return plan, plan.certified and np.abs(world.fly(plan, 200)[1] - target).max() < 0.08


CASES = pendulum_by_angle, pendulum_by_observation, parking
