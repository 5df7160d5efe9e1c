"""The labelled places that a gate is fitted to, and that a model keeps as its record of the ground."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from staymode.data import Floats, Indices
from staymode.numerics import cells, chunks

# Each sweep of the gate's fit visits them all, so further rows are pooled.
MOST_ROWS = 4096
# A row counts for any mode in which it has this share.
_A_SHARE = 0.02


@dataclass(frozen=True)
class GateRows:
    """What the gate is fitted to: places, the log likelihood of each class there, weights, and sites."""

    points: Float[np.ndarray, "N G"]
    evidence: Float[np.ndarray, "N K"]
    weights: Float[np.ndarray, " N"]
    precision: Float[np.ndarray, "N H"]
    shift: Float[np.ndarray, "N H"]

    @classmethod
    def fresh(cls, points: Floats, evidence: Floats, weights: Floats | None = None) -> "GateRows":
        sites = np.zeros((len(points), evidence.shape[1] if evidence.shape[1] > 2 else 1))
        evidence = np.maximum(evidence - evidence.max(axis=1, keepdims=True), -30)
        return cls(points, evidence, np.ones(len(points)) if weights is None else weights, sites, sites)

    @classmethod
    def merged(cls, points: Floats, counts: Floats, lengthscales: Floats) -> "GateRows":
        """At most `MOST_ROWS` rows for any number: in each grid cell, each class's centroid and count.

        However few a class's rows are, they keep a row of their own wherever they are the majority.
        """
        width, parts = 1 / 8, []
        for chunk in chunks(len(points)):
            own = counts[chunk]
            rows, classes = np.nonzero((own > _A_SHARE) | (np.arange(own.shape[1]) == own.argmax(axis=1)[:, None]))
            parts.append(_pooled(points[chunk][rows], classes, own[rows, classes], width * lengthscales))
        points, classes, weights = map(np.concatenate, zip(*parts))
        while True:
            points, classes, weights = _pooled(points, classes, weights, width * lengthscales)
            if len(weights) <= MOST_ROWS:
                return cls.fresh(points, np.where(np.eye(counts.shape[1])[classes], 0, -np.inf), weights)
            width *= 1.3

    def __add__(self, other: "GateRows") -> "GateRows":
        return GateRows(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values())))


def _pooled(points: Floats, classes: Indices, weights: Floats, widths: Floats) -> tuple[Floats, Indices, Floats]:
    """One row for each class in each grid cell."""
    group = cells(np.column_stack([points / widths, 10 * classes]), 1)
    total = np.bincount(group, weights).astype(float)
    centroids = np.column_stack([np.bincount(group, weights * column) for column in points.T]) / total[:, None]
    return centroids, classes[np.unique(group, return_index=True)[1]], total
