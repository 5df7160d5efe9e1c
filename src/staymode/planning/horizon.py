"""How many steps a plan needs, when the user names none."""

import numpy as np

from staymode import limits
from staymode.data import Floats
from staymode.mixture import brisk_increments
from staymode.planning.roadmap import straightened
from staymode.problem import route_axes
from staymode.rollout import Setting

# The thesis's horizon.
USUAL = 20
# The steps at the end of a plan in which the system already stands still.
RESTING = 3
# A plan flies at this share of the log's brisk pace, which leaves its feedback some control to spare.
PACE = 0.55
# A system with no momentum can go this many times faster than briskly, and so keep the usual horizon.
_HURRY = 1.5


def brisk_step(setting: Setting) -> Floats:
    """The log's `brisk_increments`, scaled."""
    return brisk_increments(setting.model.sample) / setting.states.scale


def brisk_steps(setting: Setting, route: Floats) -> float:
    """The steps that a route takes at that pace."""
    axes = route_axes(setting)
    brisk = brisk_step(setting)
    return float(np.linalg.norm(np.diff(straightened(route), axis=0)[:, axes] / (brisk[axes] + 1e-9), axis=1).sum())


def first_horizon(setting: Setting, route: Floats) -> int:
    """The usual one, unless the route is clearly too long for it or the system needs time to start and stop."""
    steps, history = brisk_steps(setting, route), setting.model.history
    if setting.rates is not None:
        # Time to reach a brisk control and to come back from it.
        steps += min(1 / setting.rates.min(), limits.HORIZON)
    if not history and steps < _HURRY * USUAL:
        return USUAL
    return int(np.clip(steps / PACE + (history + RESTING if history else 0), USUAL, limits.HORIZON))
