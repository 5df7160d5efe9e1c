"""Many problems in each of many systems, sparse logs and narrow gaps among them: is each plan's promise kept?"""

from dataclasses import dataclass

import numpy as np
from calibration import ROWS, gap_room
from scipy import ndimage
from scipy.spatial import KDTree
from worlds import transitions

import staymode as sm
from ground.trial import breaks_promise
from ground.vehicles import CALM, random_vehicle
from staymode import envs

DELTAS = (0.01, 0.05, 0.2)
PROBLEMS, FLIGHTS = 10, 1000


@dataclass(frozen=True)
class Result:
    """A problem is `roomy` if a path over logged calm ground keeps one resolution clear of all other ground."""

    family: str
    delta: float
    roomy: bool
    certified: bool
    broken: bool
    tolerances: float


def try_problems(seed):
    """Three systems in five are rooms, flown open loop and with feedback in turn. The rest are vehicles."""
    rng = np.random.default_rng([seed, 3])
    if seed % 5 < 3:
        room = gap_room(seed) if seed % 2 else envs.random_room(seed)
        family, data, size = "Rooms", transitions(room, ROWS[seed // 5 % len(ROWS)], seed), 2
        is_calm, fly = (lambda places: room.mode(places) == 0), (lambda plan: _in_room(room, plan))
    else:
        vehicle = random_vehicle(seed)
        family, data, size = "Vehicles", vehicle.log(seed), vehicle.dimensions
        is_calm, fly = (lambda places: vehicle.strength(places) < CALM), (lambda plan: _in_vehicle(vehicle, plan))
    model = sm.fit(data)
    calm = data.states[is_calm(data.states)]
    desired = np.bincount(model.mode_probabilities(calm, data.controls[:1]).argmax(axis=1)).argmax()
    pieces = _roomy_pieces(data.states[:, :size], is_calm)
    for number in range(PROBLEMS):
        # Half of the problems begin and end on roomy ground, and half anywhere that is calm.
        choices = calm[pieces(calm[:, :size]) > 0] if number % 2 else calm
        pairs = rng.choice(choices if len(choices) else calm, (8, 2))[..., :size]
        start, target = max(pairs, key=lambda pair: np.linalg.norm(pair[0] - pair[1]))
        others = [np.arctan2(*(target - start)[1::-1]) if wraps else 0 for wraps in model.schema.is_angle[size:]]
        delta, feedback = DELTAS[(seed + number) % 3], family == "Vehicles" or number % 4 > 1
        plan = sm.plan(
            model,
            [*start, *others],
            dict(zip(model.schema.state, target)),
            delta=delta,
            feedback=feedback,
            desired=desired,
        )
        stayed, end = fly(plan) if plan else (0.0, target)
        tolerances = np.linalg.norm((end - target) / (0.0125 * np.ptp(model.state_limits, axis=0)[:size]))
        roomy = pieces(start[None])[0] == pieces(target[None])[0] > 0
        yield Result(family, delta, roomy, plan.certified, breaks_promise(stayed, FLIGHTS, delta), tolerances)


def _in_room(room, plan):
    flights = room.fly(plan.states[0], plan.control, steps=len(plan.controls), flights=FLIGHTS)
    return flights.stay_rate, flights.mean_end


def _in_vehicle(vehicle, plan):
    fleet = vehicle.fly(plan, FLIGHTS)
    return fleet.stay_rate, fleet.position.mean(axis=0)


def _roomy_pieces(logged, is_calm):
    """A function from places to the number of their piece of roomy ground, or 0."""
    size, low, width = logged.shape[1], logged.min(axis=0), np.ptp(logged, axis=0)
    resolution = width / (10 if size == 2 else 6)
    cells = np.moveaxis(np.indices([round(width[0] / resolution[0]) * 6 + 1] * size), 0, -1)
    places = low + cells * resolution / 6
    seen = KDTree(logged / resolution).query(places / resolution)[0] < 0.5 * np.sqrt(size / 2)
    clear = ndimage.distance_transform_edt(np.pad(seen & is_calm(places), 1))[(slice(1, -1),) * size] >= 6
    numbers = ndimage.label(clear)[0]
    return lambda points: numbers[tuple(np.rint((points - low) / resolution * 6).astype(int).T)]
