"""Which ground has been seen. No GP's extrapolation can stand in for having been there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.gp.runtime import Array
from staymode.model.gate_fit import GateRows

UNSEEN = -1


@dataclass(frozen=True)
class Survey:
    """The gate's rows, the mode found at each, and the places of rows that no mode explains.

    `resolution` is the width, in each of the gate's features, of the smallest patch that must not be missed.
    """

    rows: GateRows
    modes: Array
    unexplained: Floats
    resolution: Floats

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(
            np.vstack([self.rows.points, clustered(self.unexplained, self.resolution)]) / self.resolution
        )

    def mode_seen(self, points: Floats) -> Array:
        """The mode of the nearest row, or `UNSEEN` if a patch could hide between here and every row."""
        nearest = self._tree.query(points / self.resolution, distance_upper_bound=reach(self.resolution))[1]
        return np.append(self.modes, UNSEEN)[np.minimum(nearest, len(self.modes))]


def reach(resolution: Floats) -> float:
    """How far a row vouches for the ground around it, in resolutions: half a patch, more in many dimensions."""
    return 0.5 * np.sqrt(max(len(resolution), 2) / 2)


def clustered(unexplained: Floats, resolution: Floats) -> Floats:
    """Those places with another close by. A tracker jumps anywhere, but a patch strikes twice in one spot."""
    if len(unexplained) < 2:
        return unexplained[:0]
    scaled = unexplained / resolution
    return unexplained[KDTree(scaled).query(scaled, [2])[0][:, 0] < reach(resolution)]
