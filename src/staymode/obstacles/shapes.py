"""Balls, boxes and polygons, in the user's units.

A shape lies in the first states, or in those that `over` names, and stretches for ever along all the others. Its
`distance` to (N, size) points is negative inside it, and its `bounds` are the (2, size) corners of a box around it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, as_rows, as_vector
from staymode.errors import InputError

Place = ArrayLike | Mapping[str, float]


class Ball:
    """All within `radius` of `centre`, which is an array or {name: value}. In two states of three it is a pillar.

    >>> sm.Ball([0, 0], 1).distance(np.array([[3.0, 4.0]])).tolist()
    [4.0]
    """

    def __init__(self, centre: Place, radius: float, over: Sequence[str] = ()) -> None:
        if isinstance(centre, Mapping):
            over, centre = tuple(centre), list(centre.values())
        self.centre = as_vector("A ball's centre", centre, _length(centre))
        self.radius = as_length("A ball's radius", radius)
        self.over = checked_names(over, len(self.centre))
        self.bounds = self.centre + np.array([[-self.radius], [self.radius]])

    def distance(self, points: Floats) -> Floats:
        return np.linalg.norm(points - self.centre, axis=1) - self.radius

    def __repr__(self) -> str:
        return f"Ball({self.centre.tolist()}, {self.radius:g})"


class Box:
    """All between the corners `low` and `high`, which are arrays or {name: value}. A side may lie at infinity.

    >>> print(sm.certify(model, room.start, plan.controls, avoid=sm.Box([-3, 0], [3, 0.1])).reason)
    obstacle
    """

    def __init__(self, low: Place, high: Place, over: Sequence[str] = ()) -> None:
        if isinstance(low, Mapping) and isinstance(high, Mapping):
            over = tuple({**low, **high})
            low, high = [low.get(name, -np.inf) for name in over], [high.get(name, np.inf) for name in over]
        self.bounds = _interval("A box's corners", low, high)
        self.low, self.high = self.bounds
        self.over = checked_names(over, len(self.low))

    def distance(self, points: Floats) -> Floats:
        return _to_intersection(np.maximum(self.low - points, points - self.high))

    def __repr__(self) -> str:
        return f"Box({self.low.tolist()}, {self.high.tolist()})"


class Polygon:
    """The inside of (N, 2) `points`, convex or not. With `heights`, (low, high), only that range of a third state.

    >>> sm.Polygon([[0, 0], [1, 0], [0, 1]]).distance(np.array([[-2.0, 0.5]])).tolist()
    [2.0]
    """

    def __init__(self, points: ArrayLike, heights: ArrayLike | None = None, over: Sequence[str] = ()) -> None:
        self.points, self.heights = as_rows("A polygon's points", points, 2), None
        limits.require_within("points in a polygon", len(self.points), limits.POLYGON_POINTS)
        if len(self.points) < 3:
            raise InputError(f"A polygon needs at least 3 points, but it has {len(self.points)}.")
        self.bounds = np.array([self.points.min(axis=0), self.points.max(axis=0)])
        if heights is not None:
            if _length(heights) != 2:
                raise InputError(f"A polygon's heights must be (low, high), but they are {heights!r}.")
            self.heights = _interval("A polygon's heights", *np.ravel(heights))[:, 0]
            self.bounds = np.column_stack([self.bounds, self.heights])
        self.over = checked_names(over, self.bounds.shape[1])

    def distance(self, points: Floats) -> Floats:
        squared, inside = np.full(len(points), np.inf), np.zeros(len(points), bool)
        for corner, following in zip(self.points, np.roll(self.points, -1, axis=0)):
            (dx, dy), x, y = following - corner, points[:, 0] - corner[0], points[:, 1] - corner[1]
            along = ((x * dx + y * dy) / (dx**2 + dy**2 or 1)).clip(0, 1)
            squared = np.minimum(squared, (x - along * dx) ** 2 + (y - along * dy) ** 2)
            # A ray from a point inside crosses the outline an odd number of times.
            level = (corner[1] > points[:, 1]) != (following[1] > points[:, 1])
            inside ^= level & (x < y * dx / (dy or 1))
        flat = np.where(inside, -1, 1) * np.sqrt(squared)
        if self.heights is None:
            return flat
        low, high = self.heights
        return _to_intersection(np.column_stack([flat, np.maximum(low - points[:, 2], points[:, 2] - high)]))

    def __repr__(self) -> str:
        return f"Polygon({len(self.points)} points from {self.points[0].tolist()})"


def as_length(name: str, value: float) -> float:
    length = float(as_vector(name, value, 1)[0])
    if length < 0:
        raise InputError(f"{name} can't be negative, but it is {length:g}.")
    return length


def checked_names(over: Sequence[str], size: int) -> tuple[str, ...]:
    names = tuple(over) if isinstance(over, list | tuple) else (over,)
    if names and (not all(isinstance(name, str) for name in names) or not len(names) == len(set(names)) == size):
        raise InputError(f"over must name {size} different states, but it is {over!r}.")
    return tuple(map(str, names))


def _length(values: object) -> int:
    return max(np.asarray(values, dtype=object).size, 1)


def _interval(name: str, low: Place, high: Place) -> Floats:
    try:
        bounds = np.array([np.atleast_1d(low), np.atleast_1d(high)], dtype=float)  # type: ignore[arg-type, type-var]
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, as many low as high, but they are {low!r} and {high!r}.") from None
    if bounds.ndim != 2 or not bounds.size or not (bounds[0] <= bounds[1]).all():
        raise InputError(f"{name} must be low and then high, but they are {bounds.tolist()}.")
    return bounds.clip(-1e100, 1e100)


def _to_intersection(distances: Floats) -> Floats:
    """The signed distance to where regions in separate axes meet, from (N, regions) distances to each."""
    return np.linalg.norm(distances.clip(0), axis=1) + distances.max(axis=1).clip(max=0)
