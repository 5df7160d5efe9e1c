"""Multi-step predictions that carry the state's uncertainty."""

from staymode.rollout.controller import (
    Action,
    Controller,
    Status,
    TrackingLaw,
    array_library,
    feedback,
    remember,
    usable,
    within_reach,
    wrapped,
)
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.field import Field, grid_points
from staymode.rollout.policy import WINDOW, Policy
from staymode.rollout.propagation import PROPAGATIONS, Rollout, moments, roll_out
from staymode.rollout.sampling import BATCH, FAR_OUT, Flown, Worlds, checks_along, draw_worlds, fly
from staymode.rollout.setting import Desired, Limits, Setting, checked_limits

__all__ = [
    "BATCH",
    "FAR_OUT",
    "PROPAGATIONS",
    "WINDOW",
    "Action",
    "Controller",
    "Desired",
    "Dynamics",
    "Field",
    "Flown",
    "Limits",
    "Policy",
    "Rollout",
    "Setting",
    "Status",
    "TrackingLaw",
    "Worlds",
    "array_library",
    "checked_limits",
    "checks_along",
    "draw_worlds",
    "feedback",
    "fly",
    "grid_points",
    "moments",
    "remember",
    "roll_out",
    "usable",
    "within_reach",
    "wrapped",
]
