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


def transitions(env, rows, seed=0, where=None):
    return sm.Transitions(*env.sample(rows, seed, where=where), angles=env.angles)


def thesis_room(folder, number, *, box_removed=True):
    """Room 1 or 2, and the thesis's own transitions in it."""
    env = (envs.room1, envs.room2)[number - 1]()
    data = sm.read_logs(folder / f"room{number}.csv", state="x,y", control="vx,vy")
    return env, data[~envs.inside(env.unobserved, data.states)] if box_removed else data
