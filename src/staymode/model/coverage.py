"""Where the log vouches for the model: in its places, and in its speeds, controls and context as they were combined.

What must be covered is a separate question from what predicts the mode, which is the gate's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from staymode.data import Floats
from staymode.model.reach import Reach, one_a_spot, reach
from staymode.numerics.blocking import chunks
from staymode.numerics.points import cells
from staymode.numerics.runtime import Array

# A gap is real, and no accident of sampling, if at the density around it this many rows would have fallen in it.
_ROWS_IN_A_GAP = 32
# The hull of a pair of inputs is a polygon with this many sides, which is within 0.5% of a circle.
_SIDES = 32
# Each side lies past the farthest row by this share of the rows' width, and by the gap to the sixth farthest.
_SLACK, _EXTREMES = 0.01, 6
_HULL_ROWS = 20_000


@dataclass(frozen=True)
class Coverage:
    """`places` are the states that say where the system is. `ground` is None if the gate's own rows vouch as finely.

    A step lies within the log's hull if `normals` · (scaled inputs, scaled increment) ≤ `bounds`.
    """

    places: tuple[int, ...]
    ground: Reach | None
    normals: Floats
    bounds: Floats

    def passes(self, steps: Floats) -> Array:
        """Whether each of (N, inputs + states) steps lies past each side of the hull."""
        return steps @ self.normals.T > self.bounds

    def extended(self, steps: Floats) -> "Coverage":
        """With these steps covered too."""
        farthest = [(steps[rows] @ self.normals.T).max(axis=0, initial=-np.inf) for rows in chunks(len(steps))]
        return replace(
            self, ground=self.ground and self.ground.extended(steps), bounds=np.max([self.bounds, *farthest], axis=0)
        )


def local_reach(columns: Array, points: Floats, strides: Floats, coarsest: Floats) -> Reach:
    """Rows that vouch as far as their neighbours lie, but for no more than patches of the `coarsest` resolution.

    `strides` are the lengths of a brisk step along each axis, by which distances along different axes are compared.
    """
    strides = np.maximum(strides, 1e-3 * coarsest)
    points = points[np.unique(cells(points / strides, 0.25), return_index=True)[1]]
    spacing = KDTree(points / strides).query(points / strides, [min(_ROWS_IN_A_GAP, len(points))])[0]
    own = np.minimum(np.maximum(spacing, 0.5) * strides / reach(coarsest), coarsest)
    resolution = np.median(own, axis=0)
    kept = one_a_spot(points / resolution)
    return Reach(columns, resolution, points[kept] / resolution, reach(coarsest) * (own[kept] / resolution).min(axis=1))


def hull(steps: Floats, alone: Sequence[int], pairs: Sequence[tuple[int, int]]) -> tuple[Floats, Floats]:
    """The range of the columns `alone`, and those sides of each pair's convex hull that cut a corner off its box.

    The sides come deepest cut first.
    """
    low, high, width = steps.min(axis=0), steps.max(axis=0), steps.shape[1]
    steps = steps[:: 1 + len(steps) // _HULL_ROWS]
    turn = 2 * np.pi * np.arange(_SIDES) / _SIDES
    ranges = np.vstack([np.eye(width)[list(alone)], -np.eye(width)[list(alone)]])
    sides = [
        (ranges, np.maximum(ranges * low, ranges * high).sum(axis=1) + _SLACK * np.abs(ranges) @ (high - low) + 1e-9)
    ]
    for pair in (list(pair) for pair in pairs if (high > low)[list(pair)].all()):
        # Directions are spread evenly after whitening, so that a thin ridge gets a thin hull.
        values, axes = np.linalg.eigh(np.cov(steps[:, pair].T))
        directions = np.column_stack([np.cos(turn), np.sin(turn)]) / np.sqrt(values.clip(1e-12)) @ axes.T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        ordered = np.sort(directions @ steps[:, pair].T, axis=1)
        farthest, near_it = ordered[:, -1], ordered[:, -min(_EXTREMES, len(steps))]
        bounds = 2 * farthest - near_it + _SLACK * (farthest - ordered[:, 0]) + 1e-6
        sides.append((directions @ np.eye(width)[pair], bounds))
    normals, bounds = map(np.concatenate, zip(*sides))
    cuts = np.maximum(normals * low, normals * high).sum(axis=1) - bounds
    cuts[: len(ranges)] = np.inf
    kept = np.argsort(-cuts, kind="stable")[: (cuts > 0).sum()]
    return normals[kept], bounds[kept]
