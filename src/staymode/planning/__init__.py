"""Planning a way to a target that stays in the desired modes."""

from staymode.planning.direct import Energy, Inference
from staymode.planning.geodesic import Geodesic
from staymode.planning.geometry import Geometry, geometry
from staymode.planning.planner import METHODS, plan
from staymode.planning.result import Plan

__all__ = ["METHODS", "Energy", "Geodesic", "Geometry", "Inference", "Plan", "geometry", "plan"]
