"""What the log covers, and the hazards that it met. No GP's extrapolation can stand in for having been there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from staymode.data import Floats, Indices, Mask
from staymode.mixture.gate_rows import GateRows
from staymode.mixture.hull import Hull
from staymode.mixture.nearby import Reach, reach
from staymode.numerics import by_chunks

UNSEEN = -1


@dataclass(frozen=True)
class Coverage:
    """The gate's rows, the mode found at each, and the places of rows that no mode explains.

    `resolution` is the width, in each of the gate's features, of the smallest patch that must not be missed.
    `spatial` is false for a regression, whose modes needn't keep to places of their own.

    What must be covered is a separate question from what predicts the mode. `places` are the states that say where
    the system is, and `ground` covers those more finely if the gate's own rows don't. `hull` covers the rest.
    """

    rows: GateRows
    modes: Int[np.ndarray, " N"]
    unexplained: Float[np.ndarray, "_ G"]
    resolution: Float[np.ndarray, " G"]
    spatial: bool
    places: tuple[int, ...] = ()
    ground: Reach | None = None
    hull: Hull | None = None

    def extended(self, steps: Floats) -> "Coverage":
        """With these (N, inputs + states) steps in its `ground` and its `hull`."""
        return replace(
            self, ground=self.ground and self.ground.extended(steps), hull=self.hull and self.hull.extended(steps)
        )

    def covers(self, features: Floats, gate_columns: Indices) -> Mask:
        """Whether rows lie so close to each of these places that no patch could hide there."""
        seen = self.mode_seen(features[:, gate_columns]) != UNSEEN
        return seen & self.ground.covers(self.ground.located(features)) if self.ground else seen

    @cached_property
    def tree(self) -> KDTree:
        """Of the rows and then the hazards, in resolutions."""
        return KDTree(np.vstack([self.rows.points, clustered(self.unexplained, self.resolution)]) / self.resolution)

    def gaps(self, points: Floats) -> Floats:
        """The distance to the nearest row, as a share of the distance that a row covers."""
        return self.tree.query(points / self.resolution)[0] / reach(self.resolution)

    def mode_seen(self, points: Float[np.ndarray, "*N G"]) -> Int[np.ndarray, "*N"]:
        """The mode of the nearest row, or `UNSEEN` if a patch could hide between here and every row."""
        nearest = self.tree.query(points / self.resolution, distance_upper_bound=reach(self.resolution))[1]
        return np.append(self.modes, UNSEEN)[np.minimum(nearest, len(self.modes))]


def near(
    points: Float[np.ndarray, "N G"], places: Float[np.ndarray, "_ G"], resolution: Float[np.ndarray, " G"]
) -> Bool[np.ndarray, " N"]:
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
