"""An even grid over the places, on which an explorer keeps its maps and finds its routes."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from staymode.data import Floats, Indices
from staymode.exploration.coordinates import Coordinates

# Nodes to a resolution along each axis, unless that makes more than can be searched in a few milliseconds.
_FINEST, _MOST_NODES = 5, 5000
# In resolutions. Nothing that is farther away than this has any bearing on a place.
FAR = 12.0


class Grid:
    """`nodes` are (G, places) points in resolutions, as `Coordinates.located` gives them."""

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, size, wraps = coordinates, coordinates.size, coordinates.wraps
        density = min(_FINEST, (_MOST_NODES / np.prod(size)) ** (1 / len(size)))
        cells = np.maximum(np.round(size * density), 2).astype(int)
        self.shape, self.spacing = tuple(cells + ~wraps), size / cells
        self.nodes = np.indices(self.shape).reshape(len(size), -1).T * self.spacing

    def distances(self, points: Floats) -> Floats:
        """From each node to the nearest of (N, places) points."""
        if len(points) <= 4:
            squares = (self.coordinates.offsets(self.nodes, points[:, None]) ** 2).sum(axis=2)
            return np.sqrt(squares.min(axis=0, initial=FAR**2))
        # Other axes are given a period too long to matter.
        period = np.where(self.coordinates.wraps, self.coordinates.size, 1e6)
        return KDTree(points % period % period, boxsize=period).query(self.nodes)[0].clip(0, FAR)

    def read(self, values: Floats, points: Floats) -> Floats:
        """The nodes' `values`, interpolated linearly at (..., places) points. Past the grid, those at its edge."""
        cells = np.moveaxis(points / self.spacing, -1, 0)
        cells = np.array([own if wraps else own.clip(0, side - 1) for own, wraps, side in self._axes(cells)])
        return map_coordinates(values.reshape(self.shape), cells, order=1, mode="grid-wrap", prefilter=False)

    def _axes(self, cells: Floats) -> zip:
        return zip(cells, self.coordinates.wraps, self.shape)

    @cached_property
    def edges(self) -> tuple[Indices, Floats]:
        """Each node's (G, E) neighbours one way, and the (E, places) moves to them. Off the grid it is its own."""
        size = len(self.shape)
        # In a plane, knight's moves let a route run nearly straight in any direction.
        reach = range(-2, 3) if size == 2 else range(-1, 2)
        moves = np.array(
            [move for move in product(reach, repeat=size) if move > (0,) * size and np.gcd.reduce(move) == 1]
        )
        own = np.indices(self.shape).reshape(size, -1).T[:, None]
        ends = own + moves
        inside = (self.coordinates.wraps | ((ends >= 0) & (ends < self.shape))).all(axis=2, keepdims=True)
        ends = np.moveaxis(np.where(inside, ends, own), -1, 0)
        return np.ravel_multi_index(tuple(ends), self.shape, mode="wrap"), moves * self.spacing

    def search(self, costs: Floats, extra: Floats, goals: Indices) -> tuple[Floats, Indices]:
        """Each node's least cost to a goal and its next node, at `costs` a unit length and `extra` an edge."""
        ends, moves = self.edges
        weights = np.linalg.norm(moves, axis=1) * (costs[:, None] + costs[ends]) / 2 + extra
        count, width = ends.shape
        graph = csr_array((weights.ravel(), ends.ravel(), width * np.arange(count + 1)), (count, count))
        return dijkstra(graph, directed=False, indices=goals, return_predecessors=True, min_only=True)[:2]
