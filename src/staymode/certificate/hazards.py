"""What went wrong, and when, in each of a batch of simulated flights."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from staymode.gp.runtime import Array
from staymode.model.survey import FLANK, UNSEEN
from staymode.rollout.sampling import Flown
from staymode.rollout.setting import Setting

# How far past the data's range a state may go, as a share of that range, before it counts as unseen.
_OVERHANG = 0.05
# Resolutions. A flight looks beside its path afresh each time it has gone this far, however many steps that takes.
_LOOKS_EVERY = 0.4


class Hazards(NamedTuple):
    """(T + 1, S) booleans for each step of each flight. The first three name reasons for failing."""

    unseen: Array
    boundary: Array
    state_limits: Array
    bad_state: Array  # at the state itself, leaving aside the line to the next


def find_hazards(setting: Setting, flown: Flown, rng: np.random.Generator) -> Hazards:
    """A flight fails where the drawn gate says so, where no row vouches for it, or where the nearest row objects."""
    dynamics, survey, model = setting.host, setting.survey, setting.model
    states = np.nan_to_num(flown.states, nan=1e6).clip(-1e6, 1e6)
    moves = np.diff(states, axis=0, append=states[-1:])

    # The survey is coarser than the gate, so half as many points serve.
    counts = (flown.checks + 1) // 2
    step, firsts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    along = ((np.arange(len(step)) - firsts[step]) / counts[step])[:, None, None]
    points = dynamics.gate_points(states[step] + along * moves[step], flown.controls[step])
    seen = survey.mode_seen(points)
    objects = (seen != UNSEEN) & ~np.isin(seen, setting.desired)
    # A patch that lies beside a line of rows can reach in between them, so the ground nearby must be seen too.
    middle = np.median(points[firsts], axis=1) / survey.resolution
    gone = np.append(0, np.linalg.norm(np.diff(middle, axis=0), axis=1).cumsum())
    look = np.unique(gone // _LOOKS_EVERY, return_inverse=True)[1]
    aside = FLANK * survey.resolution * rng.standard_normal((*states.shape[:2], points.shape[2]))[look[step]]
    seen[survey.mode_seen(points + aside) == UNSEEN] = UNSEEN

    low, high = setting.states.scaled(model.state_limits)
    wrapped = dynamics.difference(states, np.zeros(1))
    margin = _OVERHANG * np.maximum(high - low, 2) + 4 * dynamics.gain * np.sqrt(dynamics.experts[-1].noise) * (
        high == low
    )
    beyond = ((wrapped < low - margin) | (wrapped > high + margin)).any(axis=2)
    beyond |= (np.abs(dynamics.context) > 1 + 2 * _OVERHANG).any()
    low, high = setting.states.scaled(setting.state_limits)
    broken = ((wrapped < low - 1e-9) | (wrapped > high + 1e-9)).any(axis=2)

    # The gate's doubts are about a boundary if rows of another mode are near, and else about thin data.
    doubted = ~flown.drew_desired | np.isfinite(flown.gate_leaves)
    where = states + np.where(np.isfinite(flown.gate_leaves), flown.gate_leaves, 0)[:, :, None] * moves
    others = survey.rows.points[~np.isin(survey.modes, setting.desired)] / survey.resolution
    bordering = np.zeros_like(doubted)
    if len(others) and doubted.any():
        points = dynamics.gate_points(where[doubted], flown.controls[doubted]) / survey.resolution
        bordering[doubted] = KDTree(others).query(points)[0] < 1
    unseen = np.logical_or.reduceat(seen == UNSEEN, firsts) | beyond
    boundary = (bordering | np.logical_or.reduceat(objects, firsts)) & ~unseen
    bad_state = ~flown.drew_desired | (seen[firsts] == UNSEEN) | objects[firsts] | beyond
    return Hazards(unseen | (doubted & ~bordering), boundary, broken, bad_state)
