"""What the gate and the logged rows say of each step of simulated flights: another mode, or unseen ground."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from staymode.data import Floats, Indices, Mask
from staymode.mixture import UNSEEN, reach, room_for_a_patch
from staymode.rollout import FAR_OUT, Flown, Setting, checks_along

# How far past the data's range a state may go, as a share of that range, before it counts as unseen.
_OVERHANG = 0.05


class Sightings(NamedTuple):
    """Each is (T + 1, S). The first two are about a step's whole line, and the last about its first state alone."""

    unseen: Bool[np.ndarray, "T S"]
    other_mode: Bool[np.ndarray, "T S"]
    bad_state: Bool[np.ndarray, "T S"]


def sightings(setting: Setting, flown: Flown, states: Floats, moves: Floats, shift: Floats) -> Sightings:
    """A flight fails where the drawn gate says so, where the log doesn't cover it, or where a row objects.

    Each flight meets the rows under its own world's `shift`.
    """
    dynamics, coverage, model = setting.host, setting.coverage, setting.model

    # The rows are coarser than the gate, so half as many points serve.
    counts = (flown.checks + 1) // 2
    step, firsts, on_the_way = _along(counts, states, moves)
    points = dynamics.gate_points(on_the_way, flown.controls[step])
    points += coverage.resolution * shift[:, dynamics.gate.columns]
    seen = coverage.mode_seen(points)
    objects = (seen != UNSEEN) & ~np.isin(seen, setting.desired)

    low, high = setting.states.scaled(model.state_limits)
    wrapped = dynamics.state_map.difference(states, np.zeros(1))
    margin = _OVERHANG * np.maximum(high - low, 2) + 4 * dynamics.state_map.increment_scale * np.sqrt(
        dynamics.experts[-1].noise
    ) * (high == low)
    beyond = ((wrapped < low - margin) | (wrapped > high + margin)).any(axis=2)
    beyond |= (np.abs(dynamics.context) > 1 + 2 * _OVERHANG).any()

    # The gate's doubts are about a boundary if rows of another mode are near, and else about thin data.
    doubted = ~flown.drew_desired | np.isfinite(flown.gate_leaves)
    where = states + np.where(np.isfinite(flown.gate_leaves), flown.gate_leaves, 0)[:, :, None] * moves
    bordering = np.zeros_like(doubted)
    if doubted.any() or objects.any():
        objects[objects] = setting.patches.distances(points[objects] / coverage.resolution) < reach(coverage.resolution)
        points = dynamics.gate_points(where[doubted], flown.controls[doubted])
        bordering[doubted] = setting.patches.distances(points / coverage.resolution) < 1
        doubted[doubted] = bordering[doubted] | _room_for_a_patch(setting, points)
    beyond |= _in_a_gap(setting, states, moves, flown.controls, shift)
    unseen = np.logical_or.reduceat(seen == UNSEEN, firsts) | beyond
    bad_state = ~flown.drew_desired | (seen[firsts] == UNSEEN) | objects[firsts] | beyond
    return Sightings(unseen | (doubted & ~bordering), bordering | np.logical_or.reduceat(objects, firsts), bad_state)


def _along(counts: Indices, states: Floats, moves: Floats) -> tuple[Indices, Indices, Floats]:
    """So many points along each step: the step that each belongs to, each step's first, and the states there."""
    step, firsts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    shares = (np.arange(len(step)) - firsts[step]) / counts[step]
    return step, firsts, states[step] + shares[:, None, None] * moves[step]


def _room_for_a_patch(setting: Setting, points: Floats) -> Mask:
    coverage, columns = setting.coverage, setting.host.gate.columns
    circles = tuple(pair for pair in setting.host.circles if set(pair) <= set(columns.tolist()))
    states = coverage.resolution[:, None] * np.eye(len(setting.state_map.owners))[columns, : len(setting.start)]

    def on_circles(centres: Floats) -> Floats:
        """No state lies off a cosine and sine's circle, so no patch can hide there."""
        moved = replace(setting.host, circles=circles).on_circles(centres @ states) - centres @ states
        return centres + moved @ states.T / coverage.resolution**2

    return room_for_a_patch(coverage.tree, points / coverage.resolution, on_circles)


def _in_a_gap(setting: Setting, states: Floats, moves: Floats, controls: Floats, shift: Floats) -> Mask:
    """The steps that cross a gap too small for the gate's rows to show."""
    if not (ground := setting.coverage.ground):
        return np.zeros(states.shape[:2], bool)
    located = setting.located(states, controls)
    within = (np.abs(located * ground.resolution) < FAR_OUT).all(axis=2)
    counts = [checks_along(located[t : t + 2], within[t] & within[t + 1], 3) for t in range(len(states) - 1)]
    step, firsts, on_the_way = _along(np.array([*counts, 1]), states, moves)
    covered = ground.covers(setting.located(on_the_way, controls[step]) + shift[:, ground.columns])
    return np.logical_or.reduceat(~covered, firsts)
