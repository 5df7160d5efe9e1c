"""How far logged rows cover the ground around them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from staymode.data import Floats, Indices
from staymode.numerics import Array, cells, namespace

# No map is exact: a smooth gate rounds off a patch's corners, and a patch can reach in between rows. So each of a
# certificate's worlds displaces the whole map at random, with this standard deviation in resolutions.
BLUR = 0.04
# Plans and routes allow for more than they are certified under, which buys clearance where it is cheap.
PLANNED_BLUR = 0.15
# The rows around each step that the solver is told of, enough to surround it.
ANCHORS = 24
# Rows closer than this many resolutions say the same about where the log has been.
_SAME_SPOT = 0.25
# A gap is real, and no accident of sampling, if at the density around it this many rows would have fallen in it.
_ROWS_IN_A_GAP = 32


def reach(resolution: Floats) -> float:
    """How far a row covers the ground around it, in resolutions: half a patch, more in many dimensions."""
    return 0.5 * np.sqrt(max(len(resolution), 2) / 2)


def one_a_spot(points: Floats) -> Indices:
    """Indices of one of the `points`, which are in resolutions, for each spot that holds any."""
    return np.unique(cells(points, _SAME_SPOT), return_index=True)[1]


@dataclass(frozen=True)
class Reach:
    """Rows in the features `columns`, divided by the `resolution`. Each reaches as far as its own of the `radii`."""

    columns: Int[np.ndarray, " G"]
    resolution: Float[np.ndarray, " G"]
    points: Float[np.ndarray, "N G"]
    radii: Float[np.ndarray, " N"]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def located(self, features: Floats) -> Floats:
        return features[..., self.columns] / self.resolution

    def covers(self, points: Float[np.ndarray, "*N G"]) -> Bool[np.ndarray, "*N"]:
        """Whether the nearest row covers each of the `located` points."""
        distances, nearest = self._tree.query(points)
        return distances < self.radii[nearest]

    def anchors(self, points: Floats) -> Floats:
        """The `ANCHORS` rows around each of the `located` points, each followed by its radius."""
        nearest = self._tree.query(points, ANCHORS)[1].clip(0, len(self.points) - 1)
        return np.column_stack([self.points, self.radii])[nearest]

    def extended(self, features: Floats) -> "Reach":
        """With these rows too, each at the usual radius."""
        points = np.vstack([self.points, self.located(features)])
        radii = np.append(self.radii, np.full(len(features), reach(self.resolution)))
        kept = one_a_spot(points)
        return replace(self, points=points[kept], radii=radii[kept])


def unseen_odds(points: Float[Array, "*#N G"], anchors: Float[Array, "*#N _ G+1"]) -> Float[Array, "*#N"]:
    """A smooth guess at the log odds that a flight through each of the `located` points meets unseen ground.

    It is unseen if it lies beyond the reach of every anchor. Neighbouring anchors fail together, so each counts half.
    """
    xp = namespace(points, anchors)
    distances = xp.sqrt(((points[..., None, :] - anchors[..., :-1]) ** 2).sum(axis=-1) + 1e-4)
    # The logistic function of 1.7 z is close to the normal distribution function of z.
    within = 1.7 * (anchors[..., -1] - distances) / PLANNED_BLUR
    log_unseen = -0.5 * xp.logaddexp(0, xp.maximum(within, -200)).sum(axis=-1)
    return log_unseen - xp.log(-xp.expm1(log_unseen))


def local_reach(columns: Indices, points: Floats, strides: Floats, coarsest: Floats) -> Reach:
    """Rows that reach as far as their neighbours lie, but for no more than patches of the `coarsest` resolution.

    `strides` are the lengths of a brisk step along each axis, by which distances along different axes are compared.
    """
    strides = np.maximum(strides, 1e-3 * coarsest)
    points = points[np.unique(cells(points / strides, 0.25), return_index=True)[1]]
    spacing = KDTree(points / strides).query(points / strides, [min(_ROWS_IN_A_GAP, len(points))])[0]
    own = np.minimum(np.maximum(spacing, 0.5) * strides / reach(coarsest), coarsest)
    resolution = np.median(own, axis=0)
    kept = one_a_spot(points / resolution)
    return Reach(columns, resolution, points[kept] / resolution, reach(coarsest) * (own[kept] / resolution).min(axis=1))
