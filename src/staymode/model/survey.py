"""Which ground has been seen. No GP's extrapolation can stand in for having been there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.model.gate_fit import GateRows
from staymode.model.reach import reach
from staymode.numerics.blocking import by_chunks
from staymode.numerics.points import scatter
from staymode.numerics.runtime import Array

UNSEEN = -1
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
    def tree(self) -> KDTree:
        """Of the rows and then the hazards, in resolutions."""
        return KDTree(np.vstack([self.rows.points, clustered(self.unexplained, self.resolution)]) / self.resolution)

    def gaps(self, points: Floats) -> Floats:
        """The distance to the nearest row, as a share of the distance that a row vouches for."""
        return self.tree.query(points / self.resolution)[0] / reach(self.resolution)

    def mode_seen(self, points: Floats) -> Array:
        """The mode of the nearest row, or `UNSEEN` if a patch could hide between here and every row."""
        nearest = self.tree.query(points / self.resolution, distance_upper_bound=reach(self.resolution))[1]
        return np.append(self.modes, UNSEEN)[np.minimum(nearest, len(self.modes))]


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


def near(points: Floats, places: Floats, resolution: Floats) -> Array:
    """Which `points` lie within a row's reach of any of the `places`."""
    if not len(places):
        return np.zeros(len(points), dtype=bool)
    tree, limit = KDTree(places / resolution), reach(resolution)
    return by_chunks(lambda rows: tree.query(rows / resolution, distance_upper_bound=limit)[0] < np.inf, points)


def clustered(unexplained: Floats, resolution: Floats) -> Floats:
    """Those places with another close by. A tracker jumps anywhere, but a patch strikes twice in one spot."""
    if len(unexplained) < 2:
        return unexplained[:0]
    scaled = unexplained / resolution
    return unexplained[KDTree(scaled).query(scaled, [2])[0][:, 0] < reach(resolution)]
