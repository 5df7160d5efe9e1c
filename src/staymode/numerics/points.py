"""Spreading points through a space, and sorting them into a grid."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from staymode.data import Floats
from staymode.numerics.blocking import by_chunks


def scatter(count: int, dimensions: int) -> Floats:
    """Evenly spread points in the unit cube, in any dimension: Roberts's additive sequence."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    return (0.5 + np.arange(1, count + 1)[:, None] / ratio ** np.arange(1, dimensions + 1)) % 1


def directions(dimensions: int) -> Floats:
    """Evenly spread unit vectors, six for each dimension, and their opposites."""
    normals = ndtri(scatter(6 * dimensions, dimensions))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return np.vstack([normals, -normals])


def cells(points: Floats, width: float) -> NDArray[np.intp]:
    """A number from 0 for each row's grid cell. The grid is offset so that no round number is on an edge."""
    mixers = np.random.default_rng(0).integers(1, 2**62, points.shape[1])
    hashes = by_chunks(lambda rows: np.floor(rows / width + 0.382).astype(np.int64) @ mixers, points)
    return np.unique(hashes, return_inverse=True)[1]


def extent(points: Floats, among: NDArray[np.bool_]) -> Floats:
    """(low, high) of each column over the marked rows, without a copy of them."""
    marked = among[:, None]
    return np.array([points.min(0, where=marked, initial=np.inf), points.max(0, where=marked, initial=-np.inf)])
