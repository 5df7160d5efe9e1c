"""Where patches of other modes may lie, by one geometric rule.

The smallest patch that matters is a ball as wide as the resolution. It can lie wherever it would cover no row of
another kind. A patch whose far side no row has seen may run on through such ground, right up to the calm rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.model.reach import reach
from staymode.model.student import Mask
from staymode.model.survey import Survey
from staymode.numerics.points import cells, directions

# In resolutions, how far a patch may run on past its last row. Farther off it is no likelier than an unknown patch.
_RUNS_ON = 3.0
# That ground is found on a grid of this spacing in resolutions, or of so many nodes, in up to three dimensions.
_SPACING, _MOST_NODES, _MOST_DIMENSIONS = 0.08, 60_000, 3
# A row with this many others within its reach lies on well-logged ground.
_MANY_NEIGHBOURS = 32


@dataclass(frozen=True)
class Patches:
    """Those of the modes that aren't `desired`. Points are the gate's features, in resolutions."""

    survey: Survey
    desired: Sequence[int]

    @cached_property
    def _rows(self) -> KDTree:
        """A patch would hold some of a row's neighbours too. Where many lie that near and none does, it is a jolt."""
        rows, is_other = self.survey.rows.points / self.survey.resolution, ~np.isin(self.survey.modes, self.desired)
        distances, nearest = KDTree(rows).query(rows[is_other], _MANY_NEIGHBOURS + 1)
        crowded = distances[:, -1] < reach(self.survey.resolution)
        return KDTree(rows[is_other][~crowded | (np.append(is_other, False)[nearest].sum(axis=1) > 1)])

    def distances(self, points: Floats) -> Floats:
        """To the nearest row of a patch."""
        return self._rows.query(points)[0]

    @cached_property
    def _unseen_centres(self) -> KDTree:
        """The centres of the smallest patches that hold no row at all, and that join up with a known patch."""
        survey, known, radius = self.survey, self._rows.data, reach(self.survey.resolution)
        if not len(known) or known.shape[1] > _MOST_DIMENSIONS:
            return KDTree(known[:0])
        rows = survey.rows.points / survey.resolution
        low = np.maximum(known.min(axis=0) - _RUNS_ON, rows.min(axis=0) - radius)
        size = np.minimum(known.max(axis=0) + _RUNS_ON, rows.max(axis=0) + radius) - low
        spacing = max(_SPACING, (size.prod() / _MOST_NODES) ** (1 / len(size)))
        nodes = low + spacing * np.moveaxis(np.indices(tuple((size / spacing).astype(int) + 1)), 0, -1)
        empty = np.isinf(KDTree(rows).query(nodes, distance_upper_bound=radius)[0])
        gaps = np.full(empty.shape, np.inf)
        gaps[empty] = self._rows.query(nodes[empty], distance_upper_bound=_RUNS_ON)[0]
        pieces = ndimage.label(gaps < _RUNS_ON)[0]
        return KDTree(nodes[np.isin(pieces, pieces[gaps < radius + spacing])])

    def unseen_depth(self, points: Floats) -> Floats:
        """Positive on unseen ground into which a known patch may run. It is −1 at the least."""
        radius = reach(self.survey.resolution)
        return np.maximum(radius - self._unseen_centres.query(points, distance_upper_bound=radius + 1)[0], -1)


def room_for_a_patch(rows: KDTree, points: Floats, possible: Callable[[Floats], Floats] = np.asarray) -> Mask:
    """Whether the smallest patch could cover each point and none of the `rows`. Where none could, none does.

    All are in resolutions. `possible` moves a patch's centre to the nearest place where a state can be.
    """
    # Doubts come by the thousand at a few spots, so each spot is probed once.
    _, firsts, spots = np.unique(cells(points, 0.05), return_index=True, return_inverse=True)
    radius = reach(np.ones(rows.m))
    centres = possible(points[firsts, None] + radius * directions(points.shape[1]))
    return np.isinf(rows.query(centres, distance_upper_bound=radius)[0]).any(axis=1)[spots]
