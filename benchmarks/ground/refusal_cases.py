"""Logs that tempt a wrong refusal or wrong advice. Each case takes a seed, and says whether the result is right."""

import gymnasium as gym
import numpy as np

import staymode as sm
from ground.certificate_cases import drag_and_breeze, slipping
from ground.points import NOISE, START, TARGET, World, disc


def one_arc_flown_often(seed):
    world, rng = World(disc(1.5)), np.random.default_rng(seed)
    turn = np.linspace(np.pi, 0, 21)
    arc = 2 * np.column_stack([np.cos(turn), np.sin(turn)])
    ahead = iter(arc[1:])
    data = world.logged_flights(lambda x: rng.normal((next(ahead) - x) / 0.2, 0.15), START, 20, 20, seed)
    return world.goes_round(sm.fit(data), feedback=True)


def update_finds_a_new_fan(seed):
    world = World(disc())
    return world.goes_round(sm.fit(World().log(seed)).update(world.log(seed + 1, 1000)))


def update_follows_a_moved_fan(seed):
    """It has moved onto the path, and the news covers neither where it was nor a second fan."""
    old, far = disc(0.7, (0, 2.2)), disc(0.6, (2, -2.2))
    world = World(lambda x, u: disc()(x) | far(x))
    model = sm.fit(World(lambda x, u: old(x) | far(x)).log(seed))
    model = model.update(world.log(seed + 1, 1500, without=lambda x, u: x[:, 1] < -1.3))
    modes = model.mode_probabilities([[0, 0], [0, 2.2], [2, -2.2]]).argmax(axis=1)
    return (modes > 0).tolist() == [True, False, True] and world.goes_round(model)


def slip_that_the_trip_avoids(seed):
    world = slipping(2.5)
    return world.goes_round(sm.fit(world.log(seed)), [-2.3, 0], [2.3, 0])


def noise_free_calm_ground(seed):
    world = World(disc(), calm=lambda x, u, rng: drag_and_breeze(x, u, 0))
    data = world.log(seed, controls=(4, 4))
    return (sm.fit(data, modes=2).responsibilities(data).argmax(axis=1) == world.patch(data.states)).mean() > 0.98


def _gymnasium_rows(name, seed, low, high, place):
    """2,000 steps from states drawn all over (low, high), which keep clear of the system's stops and clips."""
    env, rng = gym.make(name).unwrapped, np.random.default_rng(seed)
    env.reset(seed=seed)
    states = rng.uniform(low, high, (2000, len(low)))
    controls = rng.uniform(env.action_space.low, env.action_space.high, (2000, *env.action_space.shape))
    return states, controls, np.array([place(env, state, control) for state, control in zip(states, controls)])


def _classic(env, state, control):
    env.state = state
    env.step(control)
    return np.array(env.state, float)


def _mujoco(env, state, control):
    joints = len(state) // 2
    env.set_state(np.append(state[:joints], env.data.qpos[joints:]), np.append(state[joints:], env.data.qvel[joints:]))
    env.step(control)
    return np.append(env.data.qpos[:joints], env.data.qvel[:joints])


def _one_mode(name, low, high, place, seed, angles=()):
    return sm.fit(sm.Transitions(*_gymnasium_rows(name, seed, low, high, place), angles=angles)).modes == 1


def pendulum(seed):
    return _one_mode("Pendulum-v1", [-np.pi, -6.9], [np.pi, 6.9], _classic, seed, [0])


def mountain_car(seed):
    return _one_mode("MountainCarContinuous-v0", [-1.1, -0.065], [0.5, 0.065], _classic, seed)


def inverted_pendulum(seed):
    return _one_mode("InvertedPendulum-v5", [-0.8, -1.2, -2, -3], [0.8, 1.2, 2, 3], _mujoco, seed)


def reacher(seed):
    return _one_mode("Reacher-v5", [-np.pi, -2.7, -8, -8], [np.pi, 2.7, 8, 8], _mujoco, seed, [0])


def unstable_system_needs_feedback(seed):
    model = sm.fit(World(calm=lambda x, u, rng: rng.normal(1.4 * x + 0.4 * u, NOISE)).log(seed))
    advice = str(sm.plan(model, [-1, 0], [1, 0]).failure)
    return "feedback" in advice and "horizon" not in advice and sm.plan(model, [-1, 0], [1, 0], feedback=True).certified


def no_advice_to_use_feedback_twice(seed):
    plan = sm.plan(sm.fit(World(disc()).log(seed)), START, [0, 1], feedback=True, tolerance=0.01)
    return not plan.certified and "with feedback" not in str(plan.failure)


def start_in_the_gusty_mode(seed):
    plan = sm.plan(sm.fit(World(disc(2.5)).log(seed)), [0, 0], [0.3, 0], horizon=3, feedback=True, delta=0.2)
    return "noisier" in str(plan)


def mpc_is_surprised(seed):
    model, rng = sm.fit(World().log(seed)), np.random.default_rng(seed)
    mpc, state, statuses = sm.MPC(model, sm.plan(model, START, TARGET)), START, []
    for _ in range(12):
        action = mpc.act(state)
        statuses.append(action.status)
        state = World(disc()).step(state[None], action.control[None], rng)[0]
    mpc.reset()
    return statuses[:5] == ["ok"] * 5 and "surprised" in statuses and mpc.act([1e300, 0]).status != "ok"


CASES = (
    one_arc_flown_often,
    update_finds_a_new_fan,
    update_follows_a_moved_fan,
    slip_that_the_trip_avoids,
    noise_free_calm_ground,
    pendulum,
    mountain_car,
    inverted_pendulum,
    reacher,
    unstable_system_needs_feedback,
    no_advice_to_use_feedback_twice,
    start_in_the_gusty_mode,
    mpc_is_surprised,
)
