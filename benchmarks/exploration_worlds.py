"""Seeded worlds to explore. Each is a Gymnasium environment that can also say which of its steps were off the mode."""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
from ground.vehicles import HEIGHT, IN_JET, Fleet, random_vehicle
from scipy.special import expit

import staymode as sm
from staymode import envs
from staymode.data import wrap_angle


@dataclass
class Case:
    """`env` reports `info["mode"]`, which the explorer never reads."""

    env: gym.Env
    target: object
    initial_data: object = None

    def stay_rate(self, plan, seed, flights=3):
        """The share of true flights that meet no other mode, and their mean end. Calm stock flights are all alike."""
        stayed, ends = [], []
        for flight in range(flights):
            state, controller, left = self.env.reset(seed=seed * flights + flight)[0], plan.controller(), False
            for _ in plan.controls:
                state, _, terminated, _, info = self.env.step(controller.act(state).control)
                left |= bool(info["mode"])
                if terminated:
                    break
            stayed.append(not left)
            ends.append(state)
        return float(np.mean(stayed)), np.mean(ends, axis=0)


class Counted(gym.Wrapper):
    """Counts the steps, and those off the mode."""

    steps = off_mode = 0

    def step(self, action):
        outcome = self.env.step(action)
        self.steps, self.off_mode = self.steps + 1, self.off_mode + bool(outcome[4]["mode"])
        return outcome


class Simulated(Case):
    """One of our own simulators, which flies many times at once and checks between the steps too."""

    @classmethod
    def of(cls, env, seed, rows=120):
        return cls(env, env.target, sm.Transitions(*env.sample_near_start(rows, seed), angles=env.angles))

    def stay_rate(self, plan, seed, flights=1000):
        controller = plan.controller()
        flown = self.env.fly(
            self.env.start, lambda _, x: controller.act(x).control, steps=len(plan.controls), flights=flights, seed=seed
        )
        return flown.stay_rate, flown.mean_end


class DroneEnv(gym.Env):
    """One of the proving ground's vehicles. A step is off the mode if it meets half the jet's strength at any tick."""

    def __init__(self, vehicle):
        self.vehicle, self.dt, size = vehicle, vehicle.dt, vehicle.dimensions
        low, high = [-3, -3, 0][:size], [3, 3, HEIGHT][:size]
        if vehicle.wheeled:
            low, high = [*low, -np.pi], [*high, np.pi]
        self.observation_space = gym.spaces.Box(np.array(low), np.array(high), dtype=np.float64)
        self.action_space = gym.spaces.Box(*vehicle.control_limits, dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._fleet = Fleet(self.vehicle, self.vehicle.task()[0][None], self.np_random)
        return self._fleet.measure()[0], {}

    def step(self, action):
        self._fleet.strongest = np.zeros(1)
        state = self._fleet.advance(action, self.dt)[0]
        return state, 0.0, False, False, {"mode": int(self._fleet.strongest[0] >= IN_JET)}


class Flown(Case):
    def stay_rate(self, plan, seed, flights=400):
        fleet = self.env.vehicle.fly(plan, flights, seed)
        return fleet.stay_rate, fleet.position.mean(axis=0)


def _vehicle_case(seed, wanted):
    """The first of the proving ground's vehicles that is `wanted`, commanded at 4 or 5 Hz as `fit` would step it."""
    vehicle = next(filter(wanted, (random_vehicle([seed, attempt]) for attempt in range(100))))
    vehicle = replace(vehicle, dt=vehicle.dt if vehicle.dt >= 0.2 else 0.25)
    return Flown(DroneEnv(vehicle), vehicle.task()[1], vehicle.schema)


def drone(seed):
    """Positions only, in two or three dimensions, with lag, delay, tracker noise and a jet. No initial data."""
    return _vehicle_case(seed, lambda vehicle: not (vehicle.wheeled or vehicle.logs_velocity))


def wheeled(seed):
    return _vehicle_case(seed, lambda vehicle: vehicle.wheeled)


class Unicycle(envs.ModalEnv):
    """It drives only forwards, at up to 1 m/s. A gusty ellipse lies across the straight way."""

    state_names, control_names, angles = ("x", "y", "heading"), ("speed", "turn"), (2,)

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        bearing = rng.uniform(-np.pi, np.pi)
        way = 2.2 * np.array([np.cos(bearing), np.sin(bearing)])
        start = [*-way, wrap_angle(bearing + rng.uniform(-1, 1))]
        super().__init__([(-3, -3, -np.pi), (3, 3, np.pi)], [(0, -1.5), (1, 1.5)], start, [*way, np.nan])
        self._patch = envs.ellipse(rng.uniform(-0.3, 0.3, 2), rng.uniform(0.6, 1.1, 2), rng.uniform(0, np.pi))

    def mode(self, states):
        return envs.inside(self._patch, states).astype(np.int64)

    def transition(self, states, controls, rng):
        speed, heading = controls[:, 0], states[:, 2]
        change = self.dt * np.column_stack([speed * np.cos(heading), speed * np.sin(heading), controls[:, 1]])
        after = rng.normal(states + change, np.where(self.mode(states)[:, None], 0.1, 0.005))
        after[:, 2] = wrap_angle(after[:, 2])
        return after


def unicycle(seed):
    env = Unicycle(seed)
    return Simulated(env, env.target, sm.Schema(env.state_names, env.control_names, angles=("heading",)))


class Patched(gym.Wrapper):
    """A stock environment in which a step from within the patch kicks the speeds. Elsewhere it is untouched.

    Every reset is that of one seed, so that there is a start to plan from.
    """

    def __init__(self, name, seed, in_patch, kick):
        super().__init__(gym.make(name))
        self._seed, self._in_patch, self._kick = seed, in_patch, kick

    def reset(self, *, seed=None, options=None):
        self._rng = np.random.default_rng(seed)
        self._state = self.env.reset(seed=self._seed)[0]
        return self._state, {}

    def step(self, action):
        if gusty := bool(self._in_patch(self._state)):
            self._kick(self.unwrapped, self._rng)
        self._state, *outcome, info = self.env.step(np.asarray(action, np.float32))
        return self._state, *outcome, {**info, "mode": int(gusty)}


def _seed_where(name, seed, wanted):
    """The first seed from 1000 × `seed` whose reset is `wanted`."""
    env = gym.make(name)
    return next(own for own in range(1000 * seed, 1000 * (seed + 1)) if wanted(env.reset(seed=own)[0]))


def pendulum(seed):
    """Pendulum-v1 from near the bottom. Gusts strike high on one side, so the last swing must come up the other."""

    def kick(env, rng):
        env.state[1] += rng.normal(0, 0.5)

    def in_patch(state):
        return abs(np.arctan2(state[1], state[0]) - (-1) ** seed * 1.1) < 0.4

    first = _seed_where("Pendulum-v1", seed, lambda state: state[0] < -0.95)
    return Case(Patched("Pendulum-v1", first, in_patch, kick), [1, 0, 0])


def mountain_car(seed):
    """MountainCarContinuous-v0, with loose ground high on the left hill, where a full backswing would go."""

    def kick(env, rng):
        env.state[1] += rng.normal(0, 0.004)

    edge = np.random.default_rng(seed).uniform(-1.05, -0.95)
    return Case(Patched("MountainCarContinuous-v0", seed, lambda state: state[0] < edge, kick), [0.45, np.nan])


def reacher(seed):
    """Reacher-v5 with its own target and its limit of 50 steps. The patch lies in the joints, on the straight way."""

    def joints(state):
        """The nearer of the two poses that put the fingertip on the target."""
        elbow = np.arccos(np.clip((state[4:6] @ state[4:6] - 0.1**2 - 0.11**2) / (2 * 0.1 * 0.11), -1, 1))
        poses = [
            wrap_angle(np.array([np.arctan2(*state[5:3:-1]) - np.arctan2(0.11 * np.sin(q), 0.1 + 0.11 * np.cos(q)), q]))
            for q in (elbow, -elbow)
        ]
        return min(poses, key=np.linalg.norm)

    def kick(env, rng):
        env.set_state(env.data.qpos, env.data.qvel + np.append(rng.normal(0, 1.0, 2), [0, 0]))

    def fair(state):
        """The patch must fit between start and target, and the elbow keep off its stop."""
        return np.linalg.norm(joints(state)) > 2 and abs(joints(state)[1]) < 2.6

    first = _seed_where("Reacher-v5", seed, fair)
    centre = joints(gym.make("Reacher-v5").reset(seed=first)[0]) / 2

    def in_patch(state):
        return np.linalg.norm(wrap_angle(np.arctan2(state[2:4], state[:2]) - centre)) < 0.45

    return Case(Patched("Reacher-v5", first, in_patch, kick), [*[np.nan] * 8, 0, 0])


class DragRoom(envs.ModalEnv):
    """A point under drag and a breeze. An elliptical gust fades in over about 0.4 m, and counts from half strength."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        bearing, tilt, blows = rng.uniform(0, 2 * np.pi, 3)
        way = rng.uniform(2.1, 2.5) * np.array([np.cos(bearing), np.sin(bearing)])
        super().__init__([(-3, -3), (3, 3)], [(-4, -4), (4, 4)], -way, way)
        self._centre, self._radii = rng.uniform(-0.3, 0.3, 2), rng.uniform([0.8, 0.5], [1.2, 0.9])
        self._axes = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
        self._push, self._gusts = (
            rng.uniform(0.2, 0.5) * np.array([np.cos(blows), np.sin(blows)]),
            rng.uniform(0.1, 0.25),
        )

    def _strength(self, states):
        radius = np.linalg.norm((states - self._centre) @ self._axes.T / self._radii, axis=-1)
        return expit((1 - radius) * self._radii.mean() / 0.1)

    def mode(self, states):
        return (self._strength(states) > 0.5).astype(np.int64)

    def transition(self, states, controls, rng):
        strength = self._strength(states)[:, None]
        drag = 1 - 0.006 * (controls**2).sum(axis=1, keepdims=True)
        calm = states + 0.2 * controls * drag + 0.03 * np.sin(0.7 * states[:, ::-1])
        return rng.normal(calm + strength * self._push, 0.01 + strength * self._gusts)


def drag_room(seed):
    return Simulated.of(DragRoom(seed), seed)


def room1(seed):
    return Simulated.of(envs.room1(exploring=True), seed)


def room2(seed):
    return Simulated.of(envs.room2(), seed)


def random_room(seed):
    return Simulated.of(envs.random_room(seed), seed)


def marsh(seed):
    """The straight way is costly: it crosses 2.6 m of ground on which the controls act at a fifth of their strength."""
    rng = np.random.default_rng(seed)
    bearing = rng.uniform(0, 2 * np.pi)
    way = 2.4 * np.array([np.cos(bearing), np.sin(bearing)])
    patch = envs.ellipse(rng.uniform(-0.2, 0.2, 2), (1.3, 0.9), bearing)
    airs = [envs.Air((0, 0), (1e-4, 1e-4)), envs.Air((0, 0), (0.01, 0.01), [patch], response=0.2)]
    return Simulated.of(envs.Room(airs, -way, way), seed)
