"""The speeds, controls and context that a log holds, as they were combined: a convex hull for each pair of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from staymode.data import Floats
from staymode.numerics import chunks

# The hull of a pair of inputs is a polygon with this many sides, which is within 0.5% of a circle.
_SIDES = 32
# Each side lies past the farthest row by this share of the rows' width, and by the gap to the sixth farthest.
_SLACK, _EXTREMES = 0.01, 6
# The rows that the pairs' hulls are drawn from. Leaving others out only makes a hull smaller.
_HULL_ROWS = 20_000


@dataclass(frozen=True)
class Hull:
    """A step lies within it if `normals` · (scaled inputs, scaled increment) ≤ `bounds`."""

    normals: Floats
    bounds: Floats

    def extended(self, steps: Floats) -> "Hull":
        """With these steps within it too."""
        farthest = [(steps[rows] @ self.normals.T).max(axis=0, initial=-np.inf) for rows in chunks(len(steps))]
        return replace(self, bounds=np.max([self.bounds, *farthest], axis=0))


def hull_sides(steps: Floats, alone: Sequence[int], pairs: Sequence[tuple[int, int]]) -> tuple[Floats, Floats]:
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
        out, rank = directions @ steps[:, pair].T, -min(_EXTREMES, len(steps))
        farthest, near_it = out.max(axis=1), np.partition(out, rank, axis=1)[:, rank]
        bounds = 2 * farthest - near_it + _SLACK * (farthest - out.min(axis=1)) + 1e-6
        sides.append((directions @ np.eye(width)[pair], bounds))
    normals, bounds = map(np.concatenate, zip(*sides))
    cuts = np.maximum(normals * low, normals * high).sum(axis=1) - bounds
    cuts[: len(ranges)] = np.inf
    kept = np.argsort(-cuts, kind="stable")[: (cuts > 0).sum()]
    return normals[kept], bounds[kept]
