"""Where patches of other modes may lie, by one geometric rule.

The smallest patch that matters is a ball as wide as the resolution. It can lie wherever it would cover no row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats, Mask
from staymode.mixture.coverage import Coverage
from staymode.mixture.nearby import reach
from staymode.numerics import cells, directions

# A row with this many others within its reach lies on well-logged ground.
_MANY_NEIGHBOURS = 32
# In resolutions.
_SAME_SPOT = 0.05


@dataclass(frozen=True)
class Patches:
    """Those of the modes that aren't `desired`. Points are the gate's features, in resolutions."""

    coverage: Coverage
    desired: Sequence[int]

    @cached_property
    def _rows(self) -> KDTree:
        """A patch would hold some of a row's neighbours too. Where many lie that near and none does, it is a jolt."""
        rows, is_other = (
            self.coverage.rows.points / self.coverage.resolution,
            ~np.isin(self.coverage.modes, self.desired),
        )
        distances, nearest = KDTree(rows).query(rows[is_other], _MANY_NEIGHBOURS + 1)
        crowded = distances[:, -1] < reach(self.coverage.resolution)
        return KDTree(rows[is_other][~crowded | (np.append(is_other, False)[nearest].sum(axis=1) > 1)])

    def distances(self, points: Floats) -> Floats:
        """To the nearest row of a patch."""
        return self._rows.query(points)[0]


def room_for_a_patch(rows: KDTree, points: Floats, possible: Callable[[Floats], Floats] = np.asarray) -> Mask:
    """Whether the smallest patch could cover each point and none of the `rows`. Where none could, none does.

    All are in resolutions. `possible` moves a patch's centre to the nearest place where a state can be.
    """
    # Doubts come by the thousand at a few spots, so each spot is probed once.
    _, firsts, spots = np.unique(cells(points, _SAME_SPOT), return_index=True, return_inverse=True)
    radius = reach(np.ones(rows.m))
    centres = possible(points[firsts, None] + radius * directions(points.shape[1]))
    return np.isinf(rows.query(centres, distance_upper_bound=radius)[0]).any(axis=1)[spots]
