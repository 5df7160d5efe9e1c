"""Missions for the proving ground's vehicles: obstacles, waypoints and a rate limit, judged on true flights."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

import staymode as sm
from ground.trial import breaks_promise
from ground.vehicles import IN_JET, TICK, Fleet, random_vehicle

RADIUS = 0.1


@dataclass(frozen=True)
class Mission:
    """`avoid` is what the planner is told. `solids` are the same as (outline, low, high), for Shapely to judge."""

    start: np.ndarray
    target: dict
    avoid: list
    solids: list
    via: list
    rate_limits: float | None

    def plan(self, model, **options):
        given = dict(avoid=self.avoid, via=self.via, rate_limits=self.rate_limits, vehicle_radius=RADIUS)
        return sm.plan(model, self.start, self.target, **{"feedback": True, **given, **options})


def gaps(solids, positions):
    """From (N, 2 or 3) positions to the nearest solid."""
    nearest = np.full(len(positions), np.inf)
    points, height = shapely.points(positions[:, :2]), positions[:, 2] if positions.shape[1] > 2 else 0.0
    for outline, low, high in solids:
        above = np.maximum(np.maximum(low - height, height - high), 0)
        nearest = np.minimum(nearest, np.hypot(shapely.distance(outline, points), above))
    return nearest


def lagging_vehicle(seed):
    """One of the proving ground's, with lag and delay if it had none."""
    vehicle = random_vehicle(seed)
    return replace(vehicle, lag=vehicle.lag or 0.3, delay=vehicle.delay or 0.2)


def random_mission(vehicle, seed):
    """Two waypoints in calm air, and 3 to 8 obstacles that leave room around the ends and each other."""
    rng, (start, target), size = np.random.default_rng([seed, 3]), vehicle.task(), vehicle.dimensions
    sides = np.array([[rng.uniform(-2, -0.8), side * rng.uniform(0.6, 1.5)] for side in (-1, 1)]) @ vehicle.jet.axes
    via = np.column_stack([sides, rng.uniform(0.9, 1.8, 2)])[:, :size]
    ends = np.array([start[:size], *via, list(target.values())])
    avoid, solids, count = [], [], rng.integers(3, 9)
    for _ in range(2000):
        # Most stand on the straight way, so that they matter.
        leg = rng.integers(3)
        centre = (ends[leg] + rng.random() * (ends[leg + 1] - ends[leg]))[:2] + rng.normal(0, 0.2 + 0.2 * len(avoid), 2)
        shape, solid = _random_obstacle(rng, centre, size)
        apart = all(solid[0].distance(other[0]) > 0.7 for other in solids)
        if len(avoid) < count and apart and gaps([(solid[0], -9, 9)], ends).min() > 0.45 and np.abs(centre).max() < 2.7:
            avoid, solids = [*avoid, shape], [*solids, solid]
    return Mission(start, target, avoid, solids, list(via), rng.uniform(0.8, 2.0) * max(vehicle.dt, 0.2))


def _random_obstacle(rng, centre, dimensions):
    kind, sizes = rng.integers(3), rng.uniform(0.12, 0.4, 5)
    if kind == 0:
        return sm.Ball(centre, sizes[0]), (shapely.Point(centre).buffer(sizes[0], 64), -9, 9)
    if kind == 1:
        return sm.Box(centre - sizes[:2], centre + sizes[:2]), (
            shapely.box(*centre - sizes[:2], *centre + sizes[:2]),
            -9,
            9,
        )
    turns = rng.uniform(0, 7) + 2 * np.pi * np.arange(5) / 5
    points = centre + sizes[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    heights = (0.0, rng.uniform(1.0, 2.4)) if dimensions == 3 else None
    return sm.Polygon(points, heights), (shapely.Polygon(points), *(heights or (-9, 9)))


def maze(folder):
    """A ROS map whose three walls make a slalom in the half of the room that has no jet."""
    walls = [(-3.0, -1.6, -1.3, -1.5), (-2.0, -0.1, 0.0, 0.0), (-3.0, 1.4, -1.3, 1.5), (-0.4, -2.0, -0.3, 2.0)]
    x, y = np.meshgrid(*[np.arange(-2.975, 3, 0.05)] * 2)
    blocked = np.any([(x > a) & (y > b) & (x < c) & (y < d) for a, b, c, d in walls], axis=0)
    (folder / "maze.pgm").write_bytes(b"P5\n120 120\n255\n" + np.where(blocked[::-1], 0, 254).astype("u1").tobytes())
    fields = (
        "image: maze.pgm\nresolution: 0.05\norigin: [-3, -3, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196"
    )
    (folder / "maze.yaml").write_text(fields)
    solids = [(shapely.box(*wall), -9, 9) for wall in walls]
    via = [[-2.4, -0.7], [-0.85, 1.4]]
    return Mission(
        np.array([-2.3, -2.3]), {"x": -2.3, "y": 2.3}, [sm.OccupancyMap(folder / "maze.yaml")], solids, via, 0.3
    )


def fly(vehicle, controller, starts, steps, dt, solids=(), seed=0):
    """True positions (steps + 1, N, ·), controls, and which flights met neither the jet nor an obstacle."""
    fleet = Fleet(vehicle, starts, np.random.default_rng([seed, 2]))
    measured, path, controls, clear = fleet.measure(), [fleet.position], [], np.ones(len(starts), bool)
    for _ in range(steps):
        controls.append(controller.act(measured).control)
        for ticks in np.array_split(np.arange(round(dt / TICK)), 3):
            measured = fleet.advance(controls[-1], len(ticks) * TICK)
            clear &= gaps(solids, fleet.position) > RADIUS
        path.append(fleet.position)
    return np.array(path), np.array(controls), clear & (fleet.strongest < IN_JET)


def try_mission(vehicle, mission, model, seed, flights=200):
    """The plan, the share of true flights that are safe, the mean's worst miss in m, and whether the promise held."""
    plan = mission.plan(model)
    starts = np.tile(mission.start, (flights, 1))
    path, controls, safe = fly(
        vehicle, plan.controller(), starts, len(plan.controls), plan.schema.dt, mission.solids, seed
    )
    places = np.array([*mission.via, list(mission.target.values())])
    misses = path.mean(axis=1)[[*plan.via_steps, -1]] - places
    tolerances = np.linalg.norm(misses / (0.0125 * np.ptp(model.state_limits, axis=0)[: places.shape[1]]), axis=1)
    gentle = np.abs(np.diff(controls, axis=0)).max() <= mission.rate_limits + 1e-9
    kept = gentle and tolerances.max() <= 2 and not breaks_promise(safe.mean(), flights, plan.certificate.delta)
    return plan, safe.mean(), np.linalg.norm(misses, axis=1).max(), kept
