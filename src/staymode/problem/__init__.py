"""What a flight must keep to and what it costs, as the roadmap, the solver, the certificate and MPC all read it."""

from staymode.problem.constraints import Multipliers, constraints_of, impose
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.constraints.clearance import Clearance, UsersConstraint
from staymode.problem.constraints.coverage import OnLoggedGround, WithinHull
from staymode.problem.constraints.limits import StateLimits
from staymode.problem.constraints.modes import InMode, gate_spreads, in_another_mode, log_odds
from staymode.problem.flights import Flights
from staymode.problem.objective import Objective, Stages, UserCost, tracking_objective
from staymode.problem.reasons import Reason
from staymode.problem.space import route_axes, state_box

__all__ = [
    "ChanceConstraint",
    "Clearance",
    "Flights",
    "InMode",
    "Multipliers",
    "Objective",
    "OnLoggedGround",
    "Reason",
    "Stages",
    "StateLimits",
    "UncertainPath",
    "UserCost",
    "UsersConstraint",
    "WithinHull",
    "constraints_of",
    "gate_spreads",
    "impose",
    "in_another_mode",
    "log_odds",
    "route_axes",
    "state_box",
    "tracking_objective",
]
