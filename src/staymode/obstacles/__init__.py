"""Known hazards that a vehicle must keep out of: shapes, occupancy maps, and how far a path stays from them."""

from staymode.obstacles.collection import Avoid, Obstacle, Obstacles
from staymode.obstacles.constraint import (
    Constraint,
    Constraints,
    TracedMargin,
    as_constraints,
    names_of,
    require_restored,
)
from staymode.obstacles.occupancy import OccupancyMap
from staymode.obstacles.shapes import Ball, Box, Polygon

__all__ = [
    "Avoid",
    "Ball",
    "Box",
    "Constraint",
    "Constraints",
    "Obstacle",
    "Obstacles",
    "OccupancyMap",
    "Polygon",
    "TracedMargin",
    "as_constraints",
    "names_of",
    "require_restored",
]
