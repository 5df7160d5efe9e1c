"""The first steps, when nothing is known: small pushes that cancel out, and grow only while little happens."""

import numpy as np

from staymode.data import Floats, Transitions
from staymode.exploration.belief import Belief
from staymode.exploration.task import Task
from staymode.model.runs import depths

# The first push as a share of half the controls' range, and how it changes from one push to the next.
_FIRST_PUSH, _GROWTH = 0.15, 2.0
# As shares of the states' ranges: the swing that pushes aim for, and the drift at which the opening must end.
_SWING, _DRIFT = 0.035, 0.2
# With no limits to judge a swing by, pushes stop growing here.
_BLIND_PUSH = 0.3
# Rows for each state and control. A forecast with memory has many more terms to choose among, and needs twice as many.
_FEWEST_ROWS, _ROWS_A_COLUMN, _USUAL_ROWS = 12, 8, 40
MOST_ROWS = 2 * _USUAL_ROWS


def first_belief(task: Task, data: Transitions) -> Belief | None:
    """None while the rows are too few, unless the system has drifted too far to go on without steering."""
    wanted = min(_ROWS_A_COLUMN * (len(task.start) + len(task.rest)), _USUAL_ROWS)
    if len(data) >= 2 * wanted or (len(data) >= _FEWEST_ROWS and _drifts(task, data)[-1] > _DRIFT):
        return Belief.of(task, data)
    if len(data) == wanted or (len(data) > wanted and not data.continues[-1]):
        belief = Belief.of(task, data)
        return None if belief.forecast.remembers else belief
    return None


def opening_control(task: Task, data: Transitions, seed: int) -> Floats:
    """The control that follows `data`. Each one goes out, back, back and out, which leaves a mass where it began."""
    drifts, most = _drifts(task, data), 1.0 if np.isfinite(task.state_limits).any() else _BLIND_PUSH
    pushes = np.empty(len(task.rest))
    for index in range(len(pushes)):
        rng, size, begun = np.random.default_rng([seed, 0, index]), _FIRST_PUSH, 0
        while True:
            push, hold = size * rng.choice([-1, 1]) * rng.uniform(0.7, 1), int(rng.integers(1, 4 if begun else 2))
            if len(data) < begun + 4 * hold:
                break
            swing = np.ptp(drifts[begun : begun + 4 * hold])
            size, begun = min(size * np.clip(_SWING / (swing + 1e-12), 1 / _GROWTH, _GROWTH), most), begun + 4 * hold
        pushes[index] = push * (1, -1, -1, 1)[(len(data) - begun) // hold]
    return np.clip(task.rest + pushes * np.ptp(task.control_limits, axis=0) / 2, *task.control_limits)


def _drifts(task: Task, data: Transitions) -> Floats:
    """For each row, how far it ends from where its run began: the root mean square share of the states' ranges."""
    moved = task.schema.difference(data.next_states, data.states[np.arange(len(data)) - depths(data)])
    shares = moved / (np.ptp(task.state_limits, axis=0) + 1e-300) * ~np.array(task.schema.is_angle)
    return np.sqrt((shares**2).mean(axis=1))
