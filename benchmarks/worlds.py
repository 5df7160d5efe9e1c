"""Seeded systems with a known number of modes, for benchmarks and tests."""

import numpy as np

import staymode as sm
from staymode import envs

DIFFERENCES = ("noise", "drift", "response", "all")


def room_with_modes(modes, seed, differ):
    """A room whose modes differ only in "noise", "drift" or "response", or in "all" three."""
    rng = np.random.default_rng(seed)
    drift, noise = rng.uniform(-0.3, 0.3, 2), rng.uniform(0.008, 0.02, 2)
    turn = rng.uniform(0, 2 * np.pi)
    airs = [envs.Air(drift, noise**2)]
    for k in range(1, modes):
        heading = np.array([np.cos(turn + 2.1 * k), np.sin(turn + 2.1 * k)])
        region = envs.ellipse(1.8 * heading, rng.uniform(0.8, 1.3, 2), rng.uniform(0, np.pi))
        airs.append(
            envs.Air(
                drift + rng.uniform(0.15, 0.6) * heading * (differ in ("drift", "all")),
                (noise * 3**k if differ in ("noise", "all") else noise) ** 2,
                [region],
                response=[1, 0.6, 1.4, 0.25][k] if differ in ("response", "all") else 1,
            )
        )
    swirl = rng.uniform(0, 0.04) * (differ == "all"), rng.normal(0, 0.7, (2, 2)), rng.uniform(0, 6, 2)
    return envs.Room(airs, (0, 0), (0, 0), swirl=swirl)


def five_mode_room():
    """Calm air, and a patch in each corner with a drift and noise of its own."""
    corners = enumerate(1.7 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]), 1)
    airs = [envs.Air(0.2 * k * c, np.full(2, 1e-4 * 4**k), [envs.ellipse(c, (0.9, 0.9))]) for k, c in corners]
    return envs.Room([envs.Air((0, 0), (1e-4, 1e-4)), *airs], (0.3, -2.6), (-2.6, 0.3))


def transitions(env, rows, seed=0, where=None):
    return sm.Transitions(*env.sample(rows, seed, where=where), angles=env.angles)


def thesis_room(folder, number, *, box_removed=True):
    """Room 1 or 2, and the thesis's own transitions in it."""
    env = (envs.room1, envs.room2)[number - 1]()
    data = sm.read_logs(folder / f"room{number}.csv", state="x,y", control="vx,vy")
    return env, data[~envs.inside(env.unobserved, data.states)] if box_removed else data


def generator_nlpp(room, data):
    """The true generator's NLPP on the thesis's rows, each under the mode that made it.

    The rooms' polygons differ from the thesis's masks on a few rows, so the mode is told by the outcome.
    """
    rows = data.states, data.controls, data.next_states
    densities = np.array([envs.Room([air], (0, 0), (0, 0)).log_density(*rows) for air in room.airs])
    return -densities.max(axis=0).mean(), densities.argmax(axis=0)


def hidden_patch(seed, *, rows=3000):
    """A room whose patch hides in a 2 m hole in the data, and those data. Odd seeds have a visible patch too."""
    rng = np.random.default_rng(seed)
    centre, heading = rng.uniform(-0.4, 0.4, 2), rng.uniform(0, 2 * np.pi)
    way = np.array([np.cos(heading), np.sin(heading)])
    regions = [envs.ellipse(centre, (0.7, 0.7)), envs.box(2, 4, -4, -2.2)][: 1 + seed % 2]
    airs = [envs.Air(rng.uniform(-0.3, 0.3, 2), (1e-4, 2e-4)), envs.Air((-1.5, 0.5), (0.1, 0.1), regions)]
    room = envs.Room(airs, centre - 1.9 * way, centre + 1.9 * way)
    return room, transitions(room, rows, seed, where=lambda x: np.linalg.norm(x - centre, axis=1) > 1)


def straight_controls(room, start, target, steps=20):
    """The controls that fly a straight line in the room's calm air."""
    return np.tile(((np.asarray(target) - start) / steps - room.airs[0].drift) / room.dt, (steps, 1))
