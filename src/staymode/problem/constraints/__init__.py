"""The list of all that flights in a setting must keep to."""

from collections.abc import Mapping, Sequence

from staymode.data import Floats
from staymode.problem.constraints.base import ChanceConstraint, UncertainPath
from staymode.problem.constraints.clearance import ClearOfObstacles, Unflagged, UsersConstraint
from staymode.problem.constraints.coverage import OnLoggedGround, WithinHull
from staymode.problem.constraints.limits import ControlLimits, RateLimits, StateLimits
from staymode.problem.constraints.modes import InMode
from staymode.problem.objective import Objective
from staymode.rollout import Setting

# The cost of a unit of risk, for each constraint by name. One that isn't named isn't imposed.
Multipliers = Mapping[str, float]


def constraints_of(setting: Setting, control_bounds: Floats | None = None) -> tuple[ChanceConstraint, ...]:
    """In order of blame: a step that breaks several is put down to the first.

    `control_bounds` are scaled limits for a controller that doesn't keep to any by itself.
    """
    listed = (
        setting.obstacles and ClearOfObstacles(setting),
        setting.model.safety and Unflagged(setting),
        *(UsersConstraint(setting, number) for number in range(len(setting.constraints))),
        OnLoggedGround(setting),
        InMode(setting),
        None if control_bounds is None else ControlLimits(setting, control_bounds),
        setting.coverage.hull and WithinHull(setting),
        StateLimits(setting),
        None if setting.rates is None else RateLimits(setting),
    )
    return tuple(constraint for constraint in listed if isinstance(constraint, ChanceConstraint))


def impose(
    constraints: Sequence[ChanceConstraint], objective: Objective, path: UncertainPath, multipliers: Multipliers
) -> Objective:
    """`objective` with the costs, near `path`, of those `constraints` that have `multipliers`."""
    for constraint in constraints:
        if constraint.name in multipliers:
            objective = constraint.imposed(objective, path, multipliers[constraint.name])
    return objective
