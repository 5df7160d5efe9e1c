"""The evidence of places that a certificate needs: a corridor of calm rows, too wide for any patch to reach its middle.

One line of rows leaves room for a patch right beside it. So once the way is known, it is flown again to one side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from staymode.data import Floats
from staymode.exploration.route import BARRED, Routes, ground_costs
from staymode.exploration.safe_set import SafeSet
from staymode.exploration.terrain import Terrain
from staymode.mixture import reach

# All in multiples of a row's reach. Ground this deep within the covered ground has no room for a patch, though flights
# scatter. Where a certificate has asked for more, it must be as deep as the second.
DEEP, DEEPER = 1.4, 1.9
# How far from a row the way may pass and still be known. The grid's own coarseness needs the extra.
_KNOWN = 1.2
# A second pass keeps this far from the middle, and from the rows that there are.
_ASIDE = 0.9
# In multiples of the cost of a unit length of good ground, that of ground which is too shallow or teaches nothing.
_WASTED = 8.0


@dataclass(frozen=True)
class Corridor:
    """The covered ground between the place `origin` and the target.

    depths: each node's distance to the nearest one that no calm row covers, in a row's reaches.
    """

    terrain: Terrain
    routes: Routes
    origin: Floats
    depths: Floats

    @classmethod
    def of(cls, terrain: Terrain, routes: Routes, safe_set: SafeSet) -> "Corridor":
        """From the start. It may not be `known`."""
        grid, radius = safe_set.grid, reach(terrain.home)
        bare = (safe_set.calm > radius) | (safe_set.hazard < safe_set.calm)
        depths = grid.distances(grid.nodes[bare]) / radius
        unknown = (safe_set.calm > _KNOWN * radius) | (safe_set.hazard < safe_set.calm)
        costs = ground_costs(safe_set, terrain.clearance) + _WASTED * (DEEPER - depths).clip(0) ** 2 + BARRED * unknown
        return cls(terrain, Routes.at(safe_set, costs, routes.goals, terrain.blocked), terrain.home, depths)

    @property
    def known(self) -> bool:
        """Whether calm rows lie all along it."""
        return self.routes.is_open(self.origin)

    @cached_property
    def middle(self) -> Floats:
        """The (N, places) way to the target that lies deepest in the covered ground."""
        return self.routes.way(self.origin)

    @property
    def length(self) -> float:
        """In resolutions."""
        return float(np.linalg.norm(np.diff(self.middle, axis=0), axis=1).sum())

    @cached_property
    def _middle_depths(self) -> Floats:
        return self.terrain.grid.read(self.depths, self.middle)

    @property
    def shortfall(self) -> float:
        """The length of the middle that isn't `DEEP`, in resolutions."""
        lengths = np.linalg.norm(np.diff(self.middle, axis=0), axis=1)
        return float(lengths @ (self._middle_depths[1:] < DEEP))

    def needs(self, depth: float) -> Floats:
        """For each node, 1 if the stretch of the middle that is beside it is less deep than that."""
        grid, shallow = self.terrain.grid, self.middle[self._middle_depths < depth]
        return 1.0 * (grid.distances(shallow) < grid.distances(self.middle) + grid.spacing.max())

    def second_pass(self, depth: float) -> Routes:
        """Ways that run beside the middle where it is less deep than that, and along it elsewhere."""
        safe_set, grid = self.routes.safe_set, self.terrain.grid
        aside = _ASIDE * reach(self.terrain.home)
        known, astray = (1 - safe_set.calm / aside).clip(0), (grid.distances(self.middle) / aside - 1).clip(0)
        costs = ground_costs(safe_set, self.terrain.clearance) + _WASTED * (self.needs(depth) * known + 2 * astray)
        return Routes.at(safe_set, costs, self.routes.goals, self.terrain.blocked)
