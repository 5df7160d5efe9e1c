"""Rows that would mislead a fit: far-flung ones, heaps from hovering, and steps cut short by a wall."""

import numpy as np
from numpy.typing import NDArray

from staymode.data import Floats, Mask, Transitions
from staymode.mixture.runs import depths
from staymode.numerics import cells

# A tracker that loses its marker has it back within this many steps.
_GLITCH_STEPS = 3
# The gaps for `far_flung`. States fill their range, a regression's inputs may have long tails, and outputs have gusts.
STATE_GAP, INPUT_GAP, OUTPUT_GAP = 0.5, 2.0, 3.0
# In scaled units, the spot on which rows heap up.
_SPOT = 0.02
# A wall lies within this share of the states' range of them.
_BESIDE = 0.1
# A column with under the first share of distinct values is a switch. A value that the second share end on is a rest.
_DISTINCT, _MOST_STOPPED = 0.4, 0.3


def far_flung(values: Floats, gap: float) -> Mask:
    """The few rows that, in some column, lie past an empty stretch of `gap` times the others' range."""
    tail = min(max(3, len(values) // 50), (len(values) - 1) // 4)
    flung = np.zeros(len(values), dtype=bool)
    for column in values.T:
        ordered = np.sort(column)
        bulk = ordered[-1 - tail] - ordered[tail]
        for sign, outwards in ((1, ordered[-1 - tail :]), (-1, -ordered[tail::-1])):
            breaks = np.diff(outwards) > gap * (bulk + outwards[:-1] - outwards[0])
            if bulk > 0 and breaks.any():
                flung |= sign * column > outwards[breaks.argmax()]
    return flung


def heaped(scaled: Floats, rng: np.random.Generator) -> Mask:
    """Surplus rows where the inputs pile up. They are picked blind to the outputs, so nothing is biased."""
    cell = cells(scaled, _SPOT)
    counts = np.bincount(cell)
    allowance = 5 * np.median(counts)
    crowded = (counts > 4 * allowance)[cell]
    return crowded & (rng.random(len(cell)) > allowance / counts[cell])


def lingering(places: Floats, stretches: NDArray[np.intp], uniforms: Floats) -> Mask:
    """Surplus rows where one stretch stayed on one spot. A wait tells of its place once, however long it is.

    `places` are in resolutions, and `uniforms` holds a uniform number for each row.
    """
    visit = cells(np.column_stack([places, stretches]), 0.5)
    counts = np.bincount(visit)
    return uniforms * counts[visit] >= 2 * np.median(counts)


def glitched(data: Transitions, history: int) -> Mask:
    """The rows spoiled by a jump that the next few steps undo, as when a tracker loses its marker. Nothing moved."""
    spoiled, depth = np.zeros(len(data), bool), depths(data)
    increments = data.increments / (data.increments.std(axis=0) + 1e-300)
    path = np.vstack([0 * increments[:1], increments.cumsum(axis=0)])
    for back in range(1, _GLITCH_STEPS + 1):
        # Rows that have a step before them, and one after the step that would bring them back.
        rows = np.flatnonzero(depth >= back + 2) - back - 1
        if len(rows):
            usual = (increments[rows - 1] + increments[rows + back + 1]) / 2 * (history > 0)
            jolts = np.linalg.norm(increments[rows] - usual, axis=1)
            left = np.linalg.norm(path[rows + back + 1] - path[rows] - (back + 1) * usual, axis=1)
            undone = rows[(jolts > 4 * np.median(jolts)) & (left < jolts / 2)]
            spoiled[np.minimum(undone[:, None] + np.arange(history + back + 1), len(data) - 1)] = True
    return spoiled


def rounding_variance(column: Floats) -> float:
    """What rounding adds to a column that was recorded in coarse steps, or 0.

    No expert may claim less noise, or one would collapse onto a value that happens to repeat.
    """
    values, counts = np.unique(column, return_counts=True)
    tied = (counts[1:] > 1) | (counts[:-1] > 1)
    if len(values) < 10 or (counts > 1).sum() < 3:
        return 0.0
    return float(np.median(np.diff(values)[tied]) ** 2 / 12)


def lag_correlation(errors: Floats, earlier: NDArray[np.intp]) -> Floats:
    """Each column's correlation between the standardised errors of the rows `earlier` and the next rows'."""
    first, second = errors[earlier].clip(-3, 3), errors[earlier + 1].clip(-3, 3)
    return 2 * (first * second).sum(axis=0) / np.maximum((first**2 + second**2).sum(axis=0), 0.02 * len(first) + 1)


def stopped_by_wall(inputs: Floats, next_states: Floats) -> Mask:
    """Steps that end exactly on a limit that many others end on, and so don't show the dynamics."""
    stopped = np.zeros(len(inputs), dtype=bool)
    for before, after in zip(inputs.T, next_states.T):
        for wall in (after.min(), after.max()) if len(after) else ():
            hits = after == wall
            reached = before.min() - _BESIDE * np.ptp(before) <= wall <= before.max() + _BESIDE * np.ptp(before)
            continuous = len(np.unique(after[:2000])) > _DISTINCT * len(after[:2000])
            if (
                reached
                and continuous
                and 3 <= hits.sum() < _MOST_STOPPED * len(after)
                and not _linear(inputs[:2000], after[:2000])
            ):
                stopped |= hits
    return stopped


def _linear(inputs: Floats, values: Floats) -> bool:
    """Whether the values follow exactly from the inputs, as a copy of a saturated command does. No wall did that."""
    centred = values - values.mean()
    design = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-300)
    return bool(np.abs(centred - design @ np.linalg.lstsq(design, centred)[0]).max() < 1e-5 * centred.std())
