"""Machines with many places, and a steady push over a disc in two of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import staymode as sm

DT = 0.05


@dataclass(frozen=True)
class Machine:
    """Its states are its places and then their speeds. `accelerations(places, speeds, controls)` is its law.

    Places are drawn within ±`reach`, speeds within ±`speed` and controls within ±1. The push is felt in the places
    `ground`, and is as large as a usual acceleration of theirs.
    """

    accelerations: Callable
    reach: tuple
    speed: float
    controls: int
    ground: tuple

    def log(self, seed, rows=4000, *, push=1.0, smooth=False, flights=False):
        """Transitions, and the share of the push that each row felt. `flights` makes rows follow on, 40 at a time."""
        rng, reach = np.random.default_rng(seed), np.array(self.reach)
        steps, size, centre = 40 if flights else 1, len(reach), rng.uniform(-0.4, 0.4, 2)
        places, speeds = (rng.uniform(-1, 1, (rows // steps, size)) * each for each in (reach, self.speed))
        controls = rng.uniform(-1, 1, (steps, len(places), self.controls))
        usual = self.accelerations(places, speeds, controls[0]).std(axis=0)
        path, felt = [np.hstack([places, speeds])], []
        for control in controls:
            away = np.linalg.norm((places / reach)[:, self.ground] - centre, axis=1) / 0.45
            felt.append(0.5 ** (away**4) if smooth else 1.0 * (away < 1))
            pushes = push * np.outer(felt[-1], np.isin(range(size), self.ground))
            noise = 0.02 * rng.standard_normal(places.shape)
            speeds = speeds + DT * (self.accelerations(places, speeds, control) + usual * (pushes + noise))
            places = places + DT * speeds + 1e-4 * rng.standard_normal(places.shape)
            path.append(np.hstack([places, speeds]))
        before, after = np.array(path[:-1]), np.array(path[1:])
        logged = (np.concatenate(each.swapaxes(0, 1)) for each in (before, controls, after))
        return sm.Transitions(*logged), (push != 0) * np.transpose(felt).ravel()


def _arm(angles, speeds, torques):
    """A chain of unit rods that hangs under gravity, with a unit mass at each end. Angles are the joints'."""
    count = angles.shape[1]
    joints = np.tril(np.ones((count, count)))
    rods, turning = angles @ joints.T, speeds @ joints.T
    beyond, between = count - np.maximum(*np.indices((count, count))), rods[:, :, None] - rods[:, None]
    forces = -(beyond * np.sin(between) * turning[:, None] ** 2).sum(axis=2) - np.diag(beyond) * np.sin(rods)
    inertia = joints.T @ (beyond * np.cos(between)) @ joints + 2 * np.eye(count)
    return np.linalg.solve(inertia, (forces @ joints + 6 * torques - 2 * speeds)[..., None])[..., 0]


def _drone(places, speeds, controls):
    """Position and yaw, under thrust, tilt and yaw commands in the body's frame, with quadratic drag."""
    yaw, thrust, tilts = places[:, 3], 9.8 * (1 + 0.3 * controls[:, 2]), 0.4 * controls[:, :2]
    ahead, aside = thrust * np.sin(tilts.T)
    moved = [ahead * np.cos(yaw) - aside * np.sin(yaw), ahead * np.sin(yaw) + aside * np.cos(yaw)]
    moved += [thrust * np.cos(tilts).prod(axis=1) - 9.3, 4 * controls[:, 3]]
    return np.column_stack(moved) - 0.5 * speeds * np.linalg.norm(speeds[:, :3], axis=1, keepdims=True)


def _arm_on_wheels(places, speeds, controls):
    """Three joints come first, and then the base's position. The base feels the arm swing."""
    arm = _arm(places[:, :3], speeds[:, :3], controls[:, :3])
    swing = np.column_stack([np.cos(places[:, 0]), np.sin(places[:, 0])]) * arm[:, :1]
    return np.hstack([arm, 3 * controls[:, 3:] - speeds[:, 3:] - 0.5 * swing])


def _pendulums(angles, speeds, torques):
    """Joined by springs. Gravity is most of their law, and goes through a whole turn."""
    return -10 * np.sin(angles + 1) + np.sin(np.roll(angles, 1, axis=1) - angles) + 2 * torques - 0.5 * speeds


MACHINES = {
    "Four pendulums": Machine(_pendulums, (np.pi,) * 4, 3.0, 4, (0, 2)),
    "A drone that yaws": Machine(_drone, (3, 3, 1, 3), 1.5, 4, (0, 1)),
    "An arm of four joints": Machine(_arm, (1.5,) * 4, 1.5, 4, (1, 3)),
    "An arm of six joints": Machine(_arm, (1.0,) * 6, 1.0, 6, (0, 4)),
    "An arm on wheels": Machine(_arm_on_wheels, (2, 2, 2, 3, 3), 1.5, 5, (3, 4)),
}


def lagging_log(seed, places=6, *, push=0.5, gusts=0.0):
    """Positions alone, of a machine whose speeds follow their commands late, and the share of the push that each felt.

    The push lies in the last two places. There are 40 flights of 100 steps from waypoint to waypoint.
    """
    rng, dt = np.random.default_rng(seed), 0.25
    centre, (position, aims) = rng.uniform(-1, 1, 2), rng.uniform(-3, 3, (2, 40, places))
    speeds, path, controls, felt = 0 * position, [position], [], []
    for _ in range(100):
        aims = np.where(np.abs(aims - position) < 0.3, rng.uniform(-3, 3, aims.shape), aims)
        controls.append((aims - position + rng.normal(0, 0.4, aims.shape)).clip(-1, 1))
        felt.append((push > 0) * (np.linalg.norm(position[:, -2:] - centre, axis=1) < 1.2))
        wind = np.outer(felt[-1], np.arange(places) == places - 1) * rng.normal(push, gusts, aims.shape)
        speeds = speeds + 0.5 * (controls[-1] + wind - speeds) + rng.normal(0, 0.01, aims.shape)
        path.append(position := position + dt * speeds)
    logged = (np.concatenate(np.swapaxes(each, 0, 1)) for each in (path[:-1], controls, path[1:]))
    return sm.Transitions(*logged, dt=dt), 1.0 * np.transpose(felt).ravel()
