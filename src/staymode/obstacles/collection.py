"""Several obstacles and a vehicle's radius, as a test of states and of the straight lines between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from staymode import limits
from staymode.data import Floats, Schema
from staymode.errors import InputError, require_choice
from staymode.obstacles.occupancy import OccupancyMap
from staymode.obstacles.shapes import Ball, Box, Polygon, as_length

Obstacle = Ball | Box | Polygon | OccupancyMap
Avoid = Obstacle | Iterable[Obstacle] | None

# A line that is still in doubt after being halved this often, to a thousandth of its length, counts as touching.
_HALVINGS = 10


@dataclass(frozen=True)
class Obstacles:
    """`shapes` among the states called `names`. Methods take (N, D) states in the user's units."""

    shapes: tuple[Obstacle, ...]
    vehicle_radius: float
    names: tuple[str, ...]

    @classmethod
    def of(cls, avoid: Avoid, vehicle_radius: float, schema: Schema) -> "Obstacles | None":
        """Checked against the model's states. None if there is nothing to avoid."""
        radius = as_length("vehicle_radius", vehicle_radius)
        shapes = () if avoid is None else tuple(avoid) if isinstance(avoid, Iterable) else (avoid,)
        limits.require_within("obstacles", len(shapes), limits.OBSTACLES)
        for shape in shapes:
            if not isinstance(shape, Obstacle):
                raise InputError(f"avoid must list a Ball, Box, Polygon or OccupancyMap, not a {type(shape).__name__}.")
            for name in shape.over:
                require_choice(f"A state of {shape}", name, schema.state)
            if (size := shape.bounds.shape[1]) > len(schema.state):
                raise InputError(f"{shape} lies in {size} states, but the model has {len(schema.state)}.")
            for name in set(shape.over or schema.state[:size]) & set(schema.angles):
                raise InputError(f"{shape} lies partly in {name}, which is an angle; name its states with over.")
        if not shapes:
            return None
        obstacles = cls(shapes, radius, schema.state)
        limits.require_within("states in which obstacles lie", len(obstacles.axes), limits.OBSTACLE_STATES)
        return obstacles

    @cached_property
    def axes(self) -> list[int]:
        """The states in which any of them lies."""
        return sorted({axis for shape in self.shapes for axis in self.axes_of(shape)})

    def axes_of(self, shape: Obstacle) -> list[int]:
        return [self.names.index(name) for name in shape.over] or list(range(shape.bounds.shape[1]))

    def clearance(self, states: Floats) -> Floats:
        """The gap between the vehicle and the nearest obstacle, which is negative where they overlap."""
        gaps = np.full(len(states), np.inf)
        for shape in self.shapes:
            gaps = np.minimum(gaps, self._gaps(shape, states[:, self.axes_of(shape)]))
        return gaps

    def holding(self, state: Floats) -> Obstacle | None:
        """An obstacle that the vehicle touches at `state`, whatever the values that are NaN."""
        for shape in self.shapes:
            point = state[None, self.axes_of(shape)]
            if np.isfinite(point).all() and self._gaps(shape, point)[0] <= 0:
                return shape
        return None

    def touched(self, starts: Floats, ends: Floats) -> NDArray[np.bool_]:
        """Whether the vehicle touches any of them on each straight line. No wall is too thin to be found."""
        touched = np.zeros(len(starts), bool)
        for shape in self.shapes:
            a, b = starts[:, self.axes_of(shape)], ends[:, self.axes_of(shape)]
            low, high = shape.bounds + np.array([[-1], [1]]) * self.vehicle_radius
            lines = np.flatnonzero(((np.maximum(a, b) >= low) & (np.minimum(a, b) <= high)).all(axis=1))
            a, b = a[lines], b[lines]
            for _ in range(_HALVINGS):
                middle = (a + b) / 2
                gaps = self._gaps(shape, middle)
                touched[lines[gaps <= 0]] = True
                # A piece is clear if the gap at its middle reaches to both of its ends.
                unsure = (gaps <= np.linalg.norm(b - a, axis=1) / 2) & ~touched[lines]
                a, b = np.vstack([a[unsure], middle[unsure]]), np.vstack([middle[unsure], b[unsure]])
                lines = np.tile(lines[unsure], 2)
            touched[lines] = True
        return touched

    def _gaps(self, shape: Obstacle, points: Floats) -> Floats:
        return shape.distance(points) - self.vehicle_radius
