"""One decision of model predictive control within the safe set, and what it may aim at."""

from collections.abc import Callable

import numpy as np

from staymode.data import Floats
from staymode.exploration.strategies.lookahead import Lookahead
from staymode.exploration.strategies.shooting import improved

# The horizon in the system's time scales, less two steps: enough to speed up, and then to stop or to swing back.
_HORIZON = 5
# The steps of all of one decision's rounds together, and the most rounds. It is what fits in ten milliseconds.
_STEPS_A_DECISION, _MOST_ROUNDS = 48, 3
# Costs are in resolutions along the route: of a nat, of a place that a known patch is sure to reach, and of trespass.
_NAT, _SUSPECT, _TRESPASS = 0.25, 1.5, 500.0
# The share of the cost that falls on where a path is, and not on the farthest that it has been.
_STAYING = 0.2
# The times at which a path's progress is measured, at most.
_MEASURED = 40
# In resolutions, where rows are needed: the longest step that leaves no gap, and how far it may land from the route.
_STRIDE, _WANDER = 0.6, 0.1
# Where forces act, a survey keeps to this stride all the way. Rows near a plan's own speeds are what its model needs.
_STEADY_STRIDE = 0.3
# The cost of each resolution past those. It outweighs the progress that a longer or straighter step makes.
_TOO_LONG, _TOO_WIDE = 5.0, 2.5

Aim = Callable[[Floats], Floats]


def resting(ahead: Lookahead, time_scale: int) -> Floats:
    """The (T, U) controls from which an episode's first search begins."""
    return np.tile(ahead.task.rest, (_HORIZON * time_scale - 2, 1))


def decide(ahead: Lookahead, aim: Aim, last: Floats, rng: np.random.Generator, *guesses: Floats) -> Floats:
    """The best controls from here. The rest of the `last` ones are among those tried, so a safe way is never lost."""

    def cost(controls: Floats) -> Floats:
        paths = ahead.fly(controls)
        total = aim(paths) - _NAT * ahead.information(paths) + _TRESPASS * ahead.outside(paths, controls)
        if ahead.task.step_risk == 1:
            return total
        trespass, suspicion = ahead.dangers(paths)
        return total + _TRESPASS * trespass + _SUSPECT * suspicion

    rest = np.broadcast_to(ahead.task.rest, last.shape)
    tried = np.stack([np.vstack([last[1:], last[-1:]]), np.vstack([last[1:], rest[:1]]), rest, *guesses], axis=1)
    rounds = int(np.clip(_STEPS_A_DECISION // len(last), 1, _MOST_ROUNDS))
    return improved(cost, tried, ahead.allowed, np.ptp(ahead.control_limits, axis=0) / 2, rounds, rng)


def progress(ahead: Lookahead, near_enough: float, paths: Floats) -> Floats:
    """The way that is left, above all soon. A path keeps the credit for its farthest point, so it may swing back."""
    left = np.maximum(ahead.remaining(paths[1 :: 1 + len(paths) // _MEASURED]), near_enough)
    weights = (1 + _HORIZON * np.linspace(0, 1, len(left))) ** -2.0
    return weights @ ((1 - _STAYING) * np.minimum.accumulate(left) + _STAYING * left) / weights.sum()


def surveying(ahead: Lookahead, needs: Floats, paths: Floats) -> Floats:
    """Progress, in short steps right on the route wherever the grid's nodes have `needs`."""
    points = ahead.coordinates.located(paths[:3])
    steady = ahead.coordinates.has_rates and len(ahead.point) > 1
    too_long = (np.linalg.norm(np.diff(points, axis=0), axis=2) - (_STEADY_STRIDE if steady else _STRIDE)).clip(0)
    too_wide = (ahead.from_route(points[1:]).min(axis=-1) - _WANDER).clip(0)
    needed = 1 if steady else ahead.belief.terrain.grid.read(needs, (points[1:] + points[:-1]) / 2)
    return progress(ahead, 0.0, paths) + (needed * (_TOO_LONG * too_long + _TOO_WIDE * too_wide)).sum(axis=0)


def tracking(ahead: Lookahead, reference: Floats, paths: Floats) -> Floats:
    """The squared distance from (T, D) states, above all soon. Small misses cost little, so information can win."""
    misses = ahead.coordinates.difference(paths[1:], reference[:, None]) / ahead.coordinates.resolution
    weights = np.linspace(1, 0, len(reference) + 1)[:-1] ** 2
    return weights @ (misses**2).sum(axis=2) / weights.sum()
