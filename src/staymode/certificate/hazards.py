"""What went wrong, and when, in each of a batch of simulated flights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from staymode.certificate.flags import flagged_steps
from staymode.data import Floats
from staymode.model.reach import FLANK, reach
from staymode.model.survey import UNSEEN
from staymode.numerics.points import cells, scatter
from staymode.numerics.runtime import Array
from staymode.rollout.sampling import Flown, Worlds
from staymode.rollout.setting import Setting

# How far past the data's range a state may go, as a share of that range, before it counts as unseen.
_OVERHANG = 0.05
# Resolutions. A flight looks beside its path afresh each time it has gone this far, however many steps that takes.
_LOOKS_EVERY = 0.4


CAUSES = ("unseen", "hull", "boundary", "state_limits", "control_limits", "rate_limits", "obstacle", "unsafe")
_MOST_CHECKS = 64
_PROBES = 6
# The share of flights, at either extreme, whose increment in a step may be a jolt.
_JOLTED = 0.05


class Hazards(NamedTuple):
    causes: Array  # (causes, T + 1, S): whether each of `CAUSES` spoils each step of each flight
    bad_state: Array  # (T + 1, S): at the state itself, leaving aside the line to the next
    sides: Array  # how many steps pass each side of the log's hull


def find_hazards(
    setting: Setting, flown: Flown, worlds: Worlds, rng: np.random.Generator, control_bounds: Floats | None = None
) -> Hazards:
    """A flight fails where the drawn gate says so, where the log doesn't vouch for it, or where a row objects."""
    dynamics, survey, model = setting.host, setting.survey, setting.model
    states = np.nan_to_num(flown.states, nan=1e6).clip(-1e6, 1e6)
    moves = np.diff(states, axis=0, append=states[-1:])

    # The survey is coarser than the gate, so half as many points serve.
    counts = (flown.checks + 1) // 2
    step, firsts, on_the_way = _along(counts, states, moves)
    points = dynamics.gate_points(on_the_way, flown.controls[step])
    seen = survey.mode_seen(points)
    objects = (seen != UNSEEN) & ~np.isin(seen, setting.desired)
    seen[
        survey.mode_seen(points + survey.resolution * _aside(points[firsts] / survey.resolution, rng)[step]) == UNSEEN
    ] = UNSEEN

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
    if doubted.any():
        points = dynamics.gate_points(where[doubted], flown.controls[doubted])
        near_others = KDTree(others).query(points / survey.resolution)[0] < 1
        bordering[doubted] = near_others
        doubted[doubted] = near_others | _room_for_a_patch(setting, points)
    beyond |= _in_a_gap(setting, states, moves, flown.controls, rng)
    unseen = np.logical_or.reduceat(seen == UNSEEN, firsts) | beyond
    boundary = (bordering | np.logical_or.reduceat(objects, firsts)) & ~unseen
    bad_state = ~flown.drew_desired | (seen[firsts] == UNSEEN) | objects[firsts] | beyond
    low, high = (-np.inf, np.inf) if control_bounds is None else control_bounds
    overdriven = ((flown.controls < low) | (flown.controls > high)).any(axis=2)
    strange, sides = _outside_the_hull(setting, states, flown.controls)
    causes = [unseen | (doubted & ~bordering), strange & ~unseen & ~overdriven, boundary, broken, overdriven]
    causes += [_too_sudden(setting, flown.controls), _collisions(setting, states, moves)]
    safety = model.safety
    causes.append(flagged_steps(safety, worlds.safety, states, moves, rng) if safety else np.zeros_like(broken))
    return Hazards(np.array(causes), bad_state, sides)


def _too_sudden(setting: Setting, controls: Floats) -> Array:
    if setting.rates is None:
        return np.zeros(controls.shape[:2], bool)
    before = np.broadcast_to(setting.control_before, controls[:1].shape)
    return (np.abs(np.diff(controls, axis=0, prepend=before)) > setting.rates + 1e-9).any(axis=2)


def _collisions(setting: Setting, states: Floats, moves: Floats) -> Array:
    if setting.obstacles is None:
        return np.zeros(states.shape[:2], bool)
    ends = (setting.states.user(np.concatenate(own)) for own in (states, states + moves))
    return setting.obstacles.touched(*ends).reshape(states.shape[:2])


def _along(counts: Array, states: Floats, moves: Floats) -> tuple[Array, Array, Floats]:
    """So many points along each step: the step that each belongs to, each step's first, and the states there."""
    step, firsts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    shares = (np.arange(len(step)) - firsts[step]) / counts[step]
    return step, firsts, states[step] + shares[:, None, None] * moves[step]


def _aside(points: Floats, rng: np.random.Generator) -> Floats:
    """Where each of (T + 1, S) points, in resolutions, looks beside the path.

    A patch that lies beside a line of rows can reach in between them, so the ground nearby must be seen too.
    """
    gone = np.append(0, np.linalg.norm(np.diff(np.median(points, axis=1), axis=0), axis=1).cumsum())
    return FLANK * rng.standard_normal(points.shape)[np.unique(gone // _LOOKS_EVERY, return_inverse=True)[1]]


def _room_for_a_patch(setting: Setting, points: Floats) -> Array:
    """Whether a patch as wide as the resolution could cover each point and no row. Where none could, none does."""
    survey, size, columns = setting.survey, points.shape[1], setting.host.gate.columns
    directions = ndtri(scatter(_PROBES * size, size))
    directions = (
        np.vstack([directions, -directions]) / np.linalg.norm(np.vstack([directions, directions]), axis=1)[:, None]
    )
    # Doubts come by the thousand at a few spots, so each spot is probed once.
    _, firsts, spots = np.unique(cells(points / survey.resolution, 0.05), return_index=True, return_inverse=True)
    centres = points[firsts, None] + directions * reach(survey.resolution) * survey.resolution
    if circles := tuple(pair for pair in setting.host.circles if set(pair) <= set(columns.tolist())):
        # No state lies off a cosine and sine's circle, so no patch can hide there.
        states = np.eye(len(setting.host.scaling.owners))[columns, : len(setting.start)]
        centres += (replace(setting.host, circles=circles).on_circles(centres @ states) - centres @ states) @ states.T
    return (survey.mode_seen(centres) == UNSEEN).any(axis=1)[spots]


def _in_a_gap(setting: Setting, states: Floats, moves: Floats, controls: Floats, rng: np.random.Generator) -> Array:
    """The steps that cross a gap too small for the gate's rows to show."""
    coverage = setting.model.mixture.coverage
    if not (coverage and coverage.ground):
        return np.zeros(states.shape[:2], bool)
    located = setting.located(states, controls)
    lengths = np.linalg.norm(np.diff(located, axis=0, append=located[-1:]), axis=2).max(axis=1)
    step, firsts, on_the_way = _along(np.ceil(3 * lengths).clip(1, _MOST_CHECKS).astype(int), states, moves)
    points = setting.located(on_the_way, controls[step])
    covered = coverage.ground.covers(points) & coverage.ground.covers(points + _aside(located, rng)[step])
    return np.logical_or.reduceat(~covered, firsts)


def _outside_the_hull(setting: Setting, states: Floats, controls: Floats) -> tuple[Array, Array]:
    """The steps whose speeds, controls and context were never logged together, and the count past each side."""
    coverage, outside = setting.model.mixture.coverage, np.zeros(states.shape[:2], bool)
    if coverage is None:
        return outside, np.zeros(0, int)
    sides = np.zeros(len(coverage.bounds), int)
    for step in range(len(states) - 1):
        # A rare jolt is no speed that a flight relies on, and the log's own were left out of its hull.
        moves = states[step + 1] - states[step]
        after = states[step] + np.clip(moves, *np.quantile(moves, [_JOLTED, 1 - _JOLTED], axis=0))
        passed = coverage.passes(setting.host.hull_points(states[step], controls[step], after))
        outside[step], sides = passed.any(axis=1), sides + passed.sum(axis=0)
    return outside, sides
