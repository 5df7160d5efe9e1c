"""Planning a way to a target that stays in the desired modes."""

from staymode.planning.cross_entropy import CrossEntropy
from staymode.planning.direct import Energy, Inference
from staymode.planning.geodesic import Geodesic
from staymode.planning.geometry import Geometry, geometry
from staymode.planning.guesses import FirstGuess, FollowRoute
from staymode.planning.planner import METHODS, plan
from staymode.planning.problem import Problem
from staymode.planning.result import Plan

__all__ = [
    "METHODS",
    "CrossEntropy",
    "Energy",
    "FirstGuess",
    "FollowRoute",
    "Geodesic",
    "Geometry",
    "Inference",
    "Plan",
    "Problem",
    "geometry",
    "plan",
]
