"""Paths chosen to pass just where the map is least sure. Each kind yields a model, its world, a start and controls."""

import numpy as np

import staymode as sm
from ground.points import NOISE, World, disc, straight
from ground.trial import breaks_promise

DELTA, FLIGHTS = 0.2, 500


def _quiet_step(states, controls, rng):
    return rng.normal(states + 0.2 * controls, NOISE / 5)


def cut_corners(seed):
    """Straight across each corner of a square patch, from 2 to 14 cm deep."""
    world = World(lambda states, controls=None: np.abs(states).max(axis=-1) < 1, calm=_quiet_step)
    model = sm.fit(world.log(seed, 4000))
    for corner in np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]):
        for depth in (0.02, 0.05, 0.08, 0.11, 0.14):
            middle, along = corner * (1 - depth / np.sqrt(2)), corner * [0.6, -0.6]
            yield model, world, middle - along, straight(middle - along, middle + along, 6)


def graze_between_rows(seed):
    """Along a line of rows through unlogged ground. A patch beside the line reaches in between two of them."""
    for gap in (0.5, 0.54, 0.58):
        line = np.column_stack([gap * np.repeat(np.arange(-3, 3) + 0.5, 20), np.zeros(120)])
        world, rng = World(disc(0.31, (0, 0.25)), calm=_quiet_step), np.random.default_rng(seed)
        data = world.log(seed, without=disc(1.3)) + world.rows(line, rng.uniform(-3, 3, line.shape), seed + 1)
        yield sm.fit(data), world, [-2, 0], straight()


def pass_the_logged_speed(seed):
    """Up to a speed along one axis that is past all those logged, and is buffeted."""

    def point_mass(states, controls, rng):
        speeds = states[:, 2:] + 0.2 * controls
        return rng.normal(np.hstack([states[:, :2] + 0.1 * (states[:, 2:] + speeds), speeds]), NOISE / 5)

    world = World(lambda states, controls=None: np.abs(states[..., 2]) > 1.2, calm=point_mass)
    model = sm.fit(world.log(seed, states=(3, 3, 1, 1), controls=(0.5, 0.5)))
    for steps in (8, 12):
        yield model, world, [-2, 0, 0.7, 0], np.tile([0.4, 0], (steps, 1))


EDGES = cut_corners, graze_between_rows, pass_the_logged_speed


def false_certificates(edge, seed):
    """For each of these paths, whether it is certified and flies worse than promised."""
    for model, world, start, controls in edge(seed):
        given = iter(controls)
        flights = world.flights(lambda _, given=given: next(given)[None], start, len(controls), FLIGHTS, seed)
        yield breaks_promise(flights[2].mean(), FLIGHTS, DELTA) and sm.certify(model, start, controls, DELTA).certified
