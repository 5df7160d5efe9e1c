"""Known hazards that a vehicle must keep out of: shapes, occupancy maps, and how far a path stays from them."""

from staymode.obstacles.collection import Obstacle, Obstacles
from staymode.obstacles.constraint import Constraint
from staymode.obstacles.occupancy import OccupancyMap
from staymode.obstacles.shapes import Ball, Box, Polygon

__all__ = ["Ball", "Box", "Constraint", "Obstacle", "Obstacles", "OccupancyMap", "Polygon"]
