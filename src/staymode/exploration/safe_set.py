"""The pessimistic safe set: where the desired mode is likely enough to hold, given the steps so far."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from staymode.data import Floats
from staymode.exploration.criteria import Gating
from staymode.exploration.grid import Grid
from staymode.numerics import cells

# In resolutions. With a step risk of 0.2, a calm row then opens the ground within 0.7 of a resolution, so the rows
# along a new trail leave no gap in which the smallest patch could hide.
_LENGTHSCALE = 0.75
# In resolutions. A patch that holds one place is likely to hold others as far off as this.
_PATCH_SIZE = 1.8
# The share of the prior variance that a row leaves at its own place, since it only tells the function's sign.
_NUGGET = 0.01


@dataclass(frozen=True)
class SafeSet:
    """Each node's distance, in resolutions, to the nearest `calm` row and to the nearest `hazard`.

    suspicion: for each node, the sum over known spots of hazard of the chance that their patch reaches it.

    The gating function is a Gaussian process that is conditioned, at each place, on those two rows alone. That takes
    no fitting, and no number of calm rows makes it surer of the ground beyond them.
    """

    grid: Grid
    calm: Floats
    hazard: Floats
    suspicion: Floats

    @classmethod
    def of(cls, grid: Grid, calm: Floats, hazards: Floats) -> "SafeSet":
        """From the (N, places) points of each kind."""
        spots = hazards[np.unique(cells(hazards, 1.0), return_index=True)[1]] if len(hazards) else hazards
        gaps = np.array([grid.distances(spot[None]) for spot in spots]).reshape(-1, len(grid.nodes))
        reaches = np.exp(-((gaps / _PATCH_SIZE) ** 2))
        return cls(grid, grid.distances(calm), grid.distances(hazards), reaches.sum(axis=0))

    def with_calm(self, point: Floats) -> "SafeSet":
        """With one more calm row."""
        return replace(self, calm=np.minimum(self.calm, self.grid.distances(point[None])))

    def distances(self, points: Floats) -> tuple[Floats, Floats]:
        return self.grid.read(self.calm, points), self.grid.read(self.hazard, points)

    @staticmethod
    def nearness(calm: Floats, hazard: Floats) -> Floats:
        """From 0 to 2: how likely the nearest known patch is to reach places at these distances, roughly."""
        return np.exp(-hazard / _PATCH_SIZE) * uncleared(calm, hazard)

    def gating(self, points: Floats) -> Gating:
        """At (..., T, places) points."""
        mean, variance = _moments(*self.distances(points))
        squares = (self.grid.coordinates.offsets(points[..., None, :], points[..., None, :, :]) ** 2).sum(axis=-1)
        deviations = np.sqrt(variance)
        return Gating(mean, deviations[..., None] * _correlation(squares) * deviations[..., None, :])


def risk(calm: Floats, hazard: Floats) -> Floats:
    """The probability of another mode, at these distances from a calm row and from a hazard."""
    mean, variance = _moments(calm, hazard)
    return ndtr(-mean / np.sqrt(variance))


def uncleared(calm: Floats, hazard: Floats) -> Floats:
    """How much suspicion calm rows leave on a place: none on a row, all of it halfway to a hazard, and more beyond."""
    return 2 * calm / (calm + hazard + 1e-9)


def novelty(calm: Floats) -> Floats:
    """The share of the prior variance that is left at this distance from a calm row."""
    return 1 - _correlation(calm**2) ** 2


def _correlation(squared_distances: Floats) -> Floats:
    return np.exp(squared_distances * (-0.5 / _LENGTHSCALE**2))


def _moments(calm: Floats, hazard: Floats) -> tuple[Floats, Floats]:
    """Each row is an independent observation, of +1 or −1, through its correlation with the place."""
    a, b = _correlation(calm**2), _correlation(hazard**2)
    for_calm, for_hazard = a / (1 + _NUGGET - a * a), b / (1 + _NUGGET - b * b)
    variance = 1 / (1 + a * for_calm + b * for_hazard)
    return (for_calm - for_hazard) * variance, variance
