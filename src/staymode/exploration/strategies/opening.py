"""The first steps, when nothing is known: small pushes that cancel out, and grow only while little happens."""

import numpy as np

from staymode.data import Floats, Mask, Transitions
from staymode.errors import InputError
from staymode.exploration.belief import Belief
from staymode.exploration.task import Task
from staymode.mixture import depths

# The first push as a share of half the controls' range, and how it changes from one push to the next.
_FIRST_PUSH, _GROWTH = 0.15, 2.0
# As shares of the states' ranges: the swing that pushes aim for, and the drift at which the opening must end.
_SWING, _DRIFT = 0.035, 0.2
# With no limits to judge a swing by, pushes stop growing here.
_BLIND_PUSH = 0.3
# Rows for each state and control. A forecast with memory has many more terms to choose among, and needs twice as many.
_FEWEST_ROWS, _ROWS_A_COLUMN, _USUAL_ROWS = 12, 8, 40
# Pushes vary down to this share of their size, so that a regression can tell a control from a constant.
_WEAKEST = 0.7


def first_belief(task: Task, data: Transitions) -> Belief | None:
    """None while the rows are too few, unless the system has drifted too far to go on without steering."""
    wanted, usable = min(_ROWS_A_COLUMN * (len(task.start) + len(task.rest)), _USUAL_ROWS), ~_stopped(task, data)
    if usable.sum() >= 2 * wanted or (usable.sum() >= _FEWEST_ROWS and _drifts(task, data)[-1] > _DRIFT):
        return Belief.of(task, data)
    if usable.sum() == wanted or (usable.sum() > wanted and not data.continues[-1]):
        belief = Belief.of(task, data)
        return None if belief.forecast.remembers else belief
    return None


def last_belief(task: Task, data: Transitions) -> Belief:
    """From rows that `first_belief` found too few, when there will be no more."""
    if (~_stopped(task, data)).sum() < _FEWEST_ROWS:
        raise InputError(
            f"A model needs at least {_FEWEST_ROWS} transitions that no limit cut short; explore for longer."
        )
    return Belief.of(task, data)


def _stopped(task: Task, data: Transitions) -> Mask:
    """The steps that ended on a limit, which show nothing of the dynamics."""
    return np.count_nonzero(np.isclose(data.next_states[:, None], task.state_limits, rtol=1e-6), axis=(1, 2)) > 0


def opening_control(task: Task, data: Transitions, seed: int) -> Floats:
    """The control that follows `data`. Each one goes out, back, back and out, which leaves a mass where it began."""
    drifts, most = _drifts(task, data), 1.0 if np.isfinite(task.state_limits).any() else _BLIND_PUSH
    pushes, stopped = np.empty(len(task.rest)), _stopped(task, data)
    for index in range(len(pushes)):
        rng, size, begun = np.random.default_rng([seed, 0, index]), _FIRST_PUSH, 0
        while True:
            push, hold = size * rng.choice([-1, 1]) * rng.uniform(_WEAKEST, 1), int(rng.integers(1, 4 if begun else 2))
            if len(data) < begun + 4 * hold:
                break
            # A system that drifts against a limit needs stronger pushes to leave it.
            swing = np.ptp(drifts[begun : begun + 4 * hold]) * (not stopped[begun : begun + 4 * hold].any())
            size, begun = min(size * np.clip(_SWING / (swing + 1e-12), 1 / _GROWTH, _GROWTH), most), begun + 4 * hold
        pushes[index] = push * (1, -1, -1, 1)[(len(data) - begun) // hold]
    return np.clip(task.rest + pushes * np.ptp(task.control_limits, axis=0) / 2, *task.control_limits)


def _drifts(task: Task, data: Transitions) -> Floats:
    """For each row, how far it ends from where its run began: the root mean square share of the states' ranges."""
    moved = task.schema.difference(data.next_states, data.states[np.arange(len(data)) - depths(data)])
    shares = moved / (np.ptp(task.state_limits, axis=0) + 1e-300) * ~np.array(task.schema.is_angle)
    return np.sqrt((shares**2).mean(axis=1))
