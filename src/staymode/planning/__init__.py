"""Planning a way to a target that stays in the desired modes."""

from staymode.planning.cross_entropy import CrossEntropy
from staymode.planning.direct import Energy, Inference
from staymode.planning.geodesic import Geodesic
from staymode.planning.guesses import FirstGuess, FollowRoute
from staymode.planning.horizon import PACE, RESTING, USUAL, brisk_step
from staymode.planning.planner import METHODS, plan
from staymode.planning.problem import Problem, Target, target_vector
from staymode.planning.result import Plan
from staymode.planning.riemannian import geometry
from staymode.planning.roadmap import Roadmap, Tree, along, straightened, travelled
from staymode.planning.solver import real_time_iteration
from staymode.planning.tracking import STIFFNESS, follow, with_feedback

__all__ = [
    "METHODS",
    "PACE",
    "RESTING",
    "STIFFNESS",
    "USUAL",
    "CrossEntropy",
    "Energy",
    "FirstGuess",
    "FollowRoute",
    "Geodesic",
    "Inference",
    "Plan",
    "Problem",
    "Roadmap",
    "Target",
    "Tree",
    "along",
    "brisk_step",
    "follow",
    "geometry",
    "plan",
    "real_time_iteration",
    "straightened",
    "target_vector",
    "travelled",
    "with_feedback",
]
