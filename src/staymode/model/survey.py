"""Which ground has been seen. No GP's extrapolation can stand in for having been there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.gp.points import cells, scatter
from staymode.gp.runtime import Array, namespace
from staymode.model.gate_fit import GateRows

UNSEEN = -1
# The standard deviation, in resolutions, of how far beside its path a flight must find the ground seen too.
FLANK = 0.15
ANCHORS = 24
_PROBES = 4096
_RINGED = 1.2
_APART = 0.2


@dataclass(frozen=True)
class Survey:
    """The gate's rows, the mode found at each, and the places of rows that no mode explains.

    `resolution` is the width, in each of the gate's features, of the smallest patch that must not be missed.
    `territorial` is false for a regression, whose modes needn't keep to places of their own.
    """

    rows: GateRows
    modes: Array
    unexplained: Floats
    resolution: Floats
    territorial: bool

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.vstack([self.rows.points, clustered(self.unexplained, self.resolution)]) / self.resolution)

    def gaps(self, points: Floats) -> Floats:
        """The distance to the nearest row, as a share of the distance that a row vouches for."""
        return self._tree.query(points / self.resolution)[0] / reach(self.resolution)

    @cached_property
    def _sparse_tree(self) -> KDTree:
        """One row for each cell a quarter of a resolution wide, so that a few of them span the ground around a point."""
        scaled = self.rows.points / self.resolution
        return KDTree(scaled[np.unique(cells(scaled, 0.25), return_index=True)[1]])

    def anchors(self, points: Floats) -> Floats:
        """`ANCHORS` rows around each point, in resolutions: (N, ANCHORS, features)."""
        tree = self._sparse_tree
        return tree.data[tree.query(points / self.resolution, ANCHORS)[1].clip(0, tree.n - 1)]

    def mode_seen(self, points: Floats) -> Array:
        """The mode of the nearest row, or `UNSEEN` if a patch could hide between here and every row."""
        nearest = self._tree.query(points / self.resolution, distance_upper_bound=reach(self.resolution))[1]
        return np.append(self.modes, UNSEEN)[np.minimum(nearest, len(self.modes))]


def unseen_odds(points: Array, anchors: Array) -> Array:
    """A smooth guess at the log odds that a flight through each point meets unseen ground. Both are in resolutions.

    It is unseen if it lies beyond the reach of every anchor. Neighbouring anchors fail together, so each counts half.
    """
    xp = namespace(points, anchors)
    distances = xp.sqrt(((points[..., None, :] - anchors) ** 2).sum(axis=-1) + 1e-4)
    # The logistic function of 1.7 z is close to the normal distribution function of z.
    within = 1.7 * (reach(np.ones(points.shape[-1])) - distances) / FLANK
    log_unseen = -0.5 * xp.logaddexp(0, within).sum(axis=-1) - 1e-100
    return log_unseen - xp.log(-xp.expm1(log_unseen))


def margins(points: Floats, modes: Array, resolution: Floats, classes: int) -> Floats:
    """How firmly the gate must favour each row's mode, in prior deviations: (N, gating functions).

    A label says only that a gating function is positive, so a Gaussian posterior leaves some doubt even
    among hundreds of agreeing rows, and more there than next to a boundary. But a row that is ringed by its
    own mode is known to lie deep inside it. The margin grows with that depth, up to one resolution.
    """
    scaled, limit = points / resolution, reach(resolution)
    probes = scaled.min(axis=0) - 1 + (np.ptp(scaled, axis=0) + 2) * scatter(_PROBES, len(resolution))
    unseen = probes[np.isinf(KDTree(scaled).query(probes, distance_upper_bound=limit)[0])]
    ringed = np.clip(KDTree(unseen).query(scaled)[0] - limit, 0, 1)
    apart = np.ones(len(points))
    for mode in np.unique(modes):
        apart[modes == mode] = KDTree(scaled[modes != mode]).query(scaled[modes == mode])[0].clip(0, 1)
    depth = _RINGED * np.minimum(ringed, apart**2) + _APART * apart**2
    return depth[:, None] * (np.sqrt(2) * np.eye(classes) if classes > 2 else np.array([[1.0], [-1.0]]))[modes]


def reach(resolution: Floats) -> float:
    """How far a row vouches for the ground around it, in resolutions: half a patch, more in many dimensions."""
    return 0.5 * np.sqrt(max(len(resolution), 2) / 2)


def clustered(unexplained: Floats, resolution: Floats) -> Floats:
    """Those places with another close by. A tracker jumps anywhere, but a patch strikes twice in one spot."""
    if len(unexplained) < 2:
        return unexplained[:0]
    scaled = unexplained / resolution
    return unexplained[KDTree(scaled).query(scaled, [2])[0][:, 0] < reach(resolution)]
