"""Which steps were not in the desired mode, judged from their errors alone.

A gust shows in one step. A steady push on a vehicle with a noisy tracker shows only over several, and is found by
cumulative sums of log likelihood ratios (Page, 1954), run both ways so as to mark where it began and ended.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtri

from staymode.data import Floats, Mask

# The chance that a calm step is taken for a surprise, by each test, while its errors are normal.
_FALSE_ALARMS = 1e-4
# What the sums look for, in deviations of the noise: a push of this size, or noise so many times as great.
_PUSH, _ROUGHNESS = 2.0, 2.5
# A row belongs to a stretch only if the rows on both sides, itself among them, hold this share of the evidence needed.
_EDGE = 0.2
# Errors are summed over so many steps to see how they add up, beside as many sums of independent ones as the second.
_SUMMED, _PRIOR_SUMS = 4, 30
# The rows that a mode needs before its noise is known well enough to allow it.
_ENOUGH_TO_JUDGE = 4
# The most of the proof that one step can give.
_ONE_STEP = 0.4


def evidence(errors: Floats, follows_on: Mask, calm: Mask) -> Floats:
    """For each row, the evidence of another mode, as a multiple of what makes it a surprise.

    errors: (N, D), in their own deviations. follows_on: the rows that begin where the last one ended.
    calm: the rows that are thought calm so far, which show how errors add up.
    """
    squares, size = (errors**2).sum(axis=1), errors.shape[1]
    pushes = errors / _lasting_deviation(errors, follows_on & calm) @ _directions(size).T
    ratios = np.column_stack(
        [_PUSH * pushes - _PUSH**2 / 2, squares * (1 - _ROUGHNESS**-2) / 2 - size * np.log(_ROUGHNESS)]
    )
    # One wild step proves nothing about its neighbours, so it takes three steps to make a surprise.
    ratios = np.minimum(ratios / -np.log(_FALSE_ALARMS), _ONE_STEP)
    forward = _cumulative(ratios, follows_on)
    backward = _cumulative(ratios[::-1], np.roll(follows_on, -1)[::-1])[::-1]
    lasting = np.where((ratios > 0) & (np.minimum(forward, backward) > _EDGE), forward + backward - ratios, 0).max(
        axis=1
    )
    # Errors have heavier tails than normal ones, so a single step must be far rarer than the rate allowed.
    return np.maximum(lasting, squares / chdtri(size, _FALSE_ALARMS**1.5))


def _lasting_deviation(errors: Floats, usable: Mask) -> Floats:
    """A sum of successive errors' deviation, over that of independent ones. A tracker's cancel; a draught's add."""
    sums, counts = np.cumsum(errors, axis=0), np.cumsum(usable)
    whole: Mask = counts[_SUMMED:] - counts[:-_SUMMED] == _SUMMED
    squares = (sums[_SUMMED:] - sums[:-_SUMMED])[whole] ** 2 / _SUMMED
    return np.sqrt((squares.sum(axis=0) + _PRIOR_SUMS) / (len(squares) + _PRIOR_SUMS))


def _cumulative(ratios: Floats, follows_on: Mask) -> Floats:
    """For each row, the largest sum over a stretch of its run that ends with it."""
    sums = np.cumsum(ratios, axis=0)
    # Each run lies lower than all before it, so that no stretch reaches back into another.
    sums -= (np.cumsum(~follows_on) * (np.ptp(sums) + np.abs(ratios).max()) * 2)[:, None]
    return sums - np.minimum.accumulate(sums - ratios, axis=0)


@cache
def _directions(size: int) -> Floats:
    """Unit vectors both ways along each axis, and along the diagonals of each pair of axes."""
    axes = np.eye(size)
    diagonals = [(a + sign * b) / np.sqrt(2) for a, b in combinations(axes, 2) for sign in (1, -1)]
    return np.vstack([axes, *diagonals, -axes, *(-each for each in diagonals)])


def quiet(misses: Floats, max_noise: Floats) -> Mask:
    """Which of some surprises' (N, D) misses agree with several others as closely as noise of `max_noise` allows."""
    if len(misses) < _ENOUGH_TO_JUDGE:
        return np.zeros(len(misses), bool)
    scaled = misses / max_noise
    fellows = scaled[KDTree(scaled).query(scaled, _ENOUGH_TO_JUDGE)[1]]
    return fellows.std(axis=1, ddof=1).max(axis=1) <= 1
