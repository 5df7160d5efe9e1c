"""A fitted model's errors on rows held out from it, and what they say of how far to trust it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Mask
from staymode.mixture.runs import aftermath

# The steps over which errors are summed, up to the length of a usual plan.
HORIZONS = (4, 16, 64)
# Deviations. A normal error passes this about once in 16,000 times.
_TAIL = 4.0
# The jolts that a model keeps to draw from.
MOST_TAILS = 512
# Fewer sums don't measure a variance.
_FEWEST_BLOCKS = 12
_NEIGHBOUR_ROWS = 2048


@dataclass(frozen=True)
class Residuals:
    """One mode's held-out errors, in deviations of its noise.

    tails, tail_rate: the errors that are too large to be normal, and the share of steps that have one.
    accumulation: for each of `HORIZONS`, the variance of that many errors' sum, over what independent ones would have.
    bias: the variance of the part of an error that rows with like inputs share, and so the expert has missed.
    inside: the share of errors within their 90% intervals.
    """

    tails: Floats
    tail_rate: float
    accumulation: Floats
    bias: Floats
    inside: float

    @classmethod
    def of(cls, errors: Floats, inputs: Floats, repeats: Mask, glitches: Mask, history: int) -> "Residuals":
        """From standardised `errors`. `repeats` follow on from the last row, and `glitches` never moved the system."""
        wild = np.abs(errors).max(axis=1) > _TAIL
        jolts = errors[wild & ~aftermath(wild, repeats, history) & ~glitches]
        ordinary = np.where(wild[:, None], 0, errors)
        return cls(
            jolts[:: 1 + len(jolts) // MOST_TAILS],
            len(jolts) / max(len(errors), 1),
            _accumulation(ordinary, repeats),
            _shared_variance(ordinary, inputs, repeats),
            float((np.abs(errors) < 1.645).mean()) if len(errors) else 0.9,
        )

    def joined(self, later: "Residuals", share: float) -> "Residuals":
        """With the tails of `later` rows, which are this share of all the rows."""
        tails = np.vstack([self.tails, later.tails])
        rate = (1 - share) * self.tail_rate + share * later.tail_rate
        return replace(self, tails=tails[:: 1 + len(tails) // MOST_TAILS], tail_rate=float(rate))

    def lasting_variance(self, steps: int, persistence: Floats) -> Floats:
        """The variance of an error that lasts a whole flight, such that flights this long stray as far as the log did.

        Noise of this `persistence` already explains some of that.
        """
        index = min(int(np.searchsorted(HORIZONS, steps)), len(HORIZONS) - 1)
        excess = self.accumulation[index] - (1 + persistence) / (1 - persistence)
        return np.maximum(self.bias, excess / (HORIZONS[index] - 1))


def _accumulation(errors: Floats, repeats: Mask) -> Floats:
    rows, sums = np.arange(len(errors)), np.vstack([np.zeros(errors.shape[1]), errors.cumsum(axis=0)])
    depth, ratios = rows - np.maximum.accumulate(rows * ~repeats), [np.ones(errors.shape[1])]
    for shorter, horizon in zip((2, *HORIZONS), HORIZONS):
        ends = np.flatnonzero(depth % horizon == horizon - 1) + 1
        if len(ends) < _FEWEST_BLOCKS:
            # With no runs this long, errors are taken to go on adding up as they did over the shorter ones.
            ratios.append(1 + (ratios[-1] - 1) * (horizon - 1) / (shorter - 1))
            continue
        ratio = ((sums[ends] - sums[ends - horizon]) ** 2).mean(axis=0) / horizon
        ratios.append(np.maximum(ratio * (1 - np.sqrt(2 / len(ends))), 1))
    return np.array(ratios[1:])


def _shared_variance(errors: Floats, inputs: Floats, repeats: Mask) -> Floats:
    """The covariance between the errors of rows with the nearest inputs, less two of its standard errors."""
    # Rows that follow one another are alike in their inputs, but what they share is counted as accumulation.
    step = max(1 + len(errors) // _NEIGHBOUR_ROWS, 4 if repeats.any() else 1)
    errors, inputs = errors[::step], inputs[::step]
    if len(errors) < 50:
        return np.zeros(errors.shape[1])
    products = errors * errors[KDTree(inputs).query(inputs, range(2, 6), eps=1)[1]].mean(axis=1)
    return np.maximum(products.mean(axis=0) - 2 * products.std(axis=0) * np.sqrt(2 / len(errors)), 0)
