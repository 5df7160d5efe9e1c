"""Choosing a longer step for a log that was written far faster than its system moves.

At 100 Hz a drone moves less in a row than its tracker jitters, its lag spans dozens of rows, and a plan needs hundreds.
"""

import numpy as np

from staymode import limits
from staymode.data import Floats, Transitions
from staymode.mixture import brisk_increments, depths, lengthened

# Seconds. Feedback that acts less often than the first of these is too slow for a vehicle.
_STEPS = (0.25, 0.2, 0.1, 0.05, 0.02, 0.01)
_LEAST_STRIDE = 3
# The most of its range that a place, and that any state, may cross in one step.
_PLACE_MOVE, _ANY_MOVE = 1 / 20, 1 / 4
# The share of the controls' variance that taking their mean over a step may lose.
_LOST_CONTROL = 0.2


def longer_stride(data: Transitions) -> int:
    """How many rows could make one step with nothing lost, or 1 if the user chose the step or it is long enough."""
    dt = data.schema.dt
    if dt is None or data.schema.fixed_dt:
        return 1
    for stride in (round(step / dt) for step in _STEPS):
        if stride < _LEAST_STRIDE or (depths(data) >= 4 * stride).mean() < 0.5:
            continue
        longer = lengthened(data, stride)[0]
        moves = _moves(longer)
        steady = data.controls is None or longer.controls is None or _keeps(longer.controls, data.controls)
        # The slowest state may be a battery's charge, so the next one speaks for the places.
        if len(longer) >= 200 and steady and moves[:2].max() <= _PLACE_MOVE and moves.max() <= _ANY_MOVE:
            return stride
    return 1


def too_fine_to_plan(data: Transitions) -> bool:
    """Whether a detour across the logged ground could need more steps than a plan may have."""
    return bool(data.schema.control) and bool(_moves(data)[:2].max() * limits.HORIZON < 3)


def _moves(data: Transitions) -> Floats:
    """The share of its range that each state crosses in a brisk step, least first."""
    return np.sort(brisk_increments(data) / (np.ptp(data.states, axis=0) + 1e-300))


def _keeps(means: Floats, controls: Floats) -> bool:
    return bool((means.var(axis=0) >= (1 - _LOST_CONTROL) * controls.var(axis=0) - 1e-12).all())
