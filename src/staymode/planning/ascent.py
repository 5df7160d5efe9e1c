"""Dual ascent: solve, certify, raise the multiplier of each constraint that spoils too many flights, and repeat.

The solver minimises cost + Σ λ·risk, with a multiplier λ for each constraint. At its optimum a constraint's risk is
about inversely proportional to its λ, so λ is multiplied by the ratio of the certificate's risk to the one wanted.
"""

from dataclasses import replace

import numpy as np

from staymode.data import Floats
from staymode.errors import InputError
from staymode.planning.direct import Method
from staymode.planning.guesses import FirstGuess, FollowRoute
from staymode.planning.judging import judged
from staymode.planning.problem import Problem
from staymode.planning.result import Plan
from staymode.planning.roadmap import along
from staymode.problem import Multipliers, Reason

# By then a multiplier can have grown ten million times.
_MOST_TRIES = 6
# The risk that is wanted of each constraint, since they share delta.
_SHARE_OF_DELTA = 0.2
# The most that a multiplier grows in one try. The rule for its step holds only nearby.
_MOST_GROWTH = 30.0
# The search has stalled if two raises leave this share of the risk.
_LEFT = 0.8
# No multiplier mends these.
_FINAL = (Reason.START_MODE, Reason.TARGET_MODE, Reason.UNRELIABLE)
# The solver has stopped short of a place or cut across, so arriving needs a larger multiplier too.
_MISSED = (Reason.OUT_OF_REACH, Reason.WAYPOINT)
_HURRIED = (*_MISSED, Reason.OTHER_MODE)
# If a place is still missed at this haste, it can't be had together with the constraints.
_MOST_HASTE = 100.0
# In tolerances.
_NEAR_MISS = 3.0


def ascend(problem: Problem, method: Method, guess: FirstGuess) -> list[Plan]:
    """The plans that were tried, in order. If any is certified, it is the last."""
    plans: list[Plan] = []
    problem, start = replace(problem, on_route=isinstance(guess, FollowRoute)), None
    while True:
        draft = method.draft(problem, _first_controls(problem, guess) if start is None else start)
        plans.append(plan := judged(problem, method.name, draft, len(plans)))
        stalled = _stalled(plans) and not problem.has_own_costs  # Those may outweigh a multiplier for long.
        if plan.certified or plan.reason in _FINAL or len(plans) == _MOST_TRIES or stalled:
            return plans
        haste = problem.haste * (10 if plan.reason in _HURRIED else 1)
        raised = replace(problem, multipliers=_raised(problem, plan), haste=haste)
        rerouted = problem.on_route and _differ(problem, raised.route, problem.route)
        # A near miss may be the price of another cost. Only another route can mend a wide one.
        first_miss = problem.tolerances_away(problem.setting.states.scaled(plans[0].certificate.states[-1]))
        missed_widely = plans[0].reason == Reason.OUT_OF_REACH and first_miss > _NEAR_MISS
        hopeless = missed_widely or (plan.reason in _MISSED and problem.haste >= _MOST_HASTE)
        if not rerouted and (hopeless or (raised.multipliers, haste) == (problem.multipliers, problem.haste)):
            return plans
        afresh = rerouted or (problem.on_route and plan.reason == Reason.OTHER_MODE)
        problem, start = raised, None if afresh else draft.solution.controls


def _first_controls(problem: Problem, guess: FirstGuess) -> Floats:
    setting = problem.setting
    controls = setting.checked_controls(guess.controls(problem))
    if len(controls) != problem.horizon:
        raise InputError(f"horizon is {problem.horizon}, but guess has controls for {len(controls)} steps.")
    return setting.controls.scaled(controls)


def _raised(problem: Problem, plan: Plan) -> Multipliers:
    """The risk in the worst worlds is what the promise is about, so each constraint answers for its share of that."""
    multipliers, certificate = dict(problem.multipliers), plan.certificate
    worst = 0.0 if certificate.certified else 1 - certificate.lower_bound
    for name, risk in certificate.risks.items():
        excess = worst * risk / (max(certificate.risks.values()) + 1e-12) / (_SHARE_OF_DELTA * problem.delta)
        if excess > 1:
            raised = multipliers.get(name, 0) * min(excess, _MOST_GROWTH)
            multipliers[name] = max(raised, problem.first_multiplier)
    return multipliers


def _stalled(plans: list[Plan]) -> bool:
    """Whether two raises in a row have left most of the risk, as when the start itself is at fault."""
    risks = [1 - plan.certificate.lower_bound for plan in plans[-3:]]
    return len(plans) > 2 and plans[-1].reason not in _HURRIED and min(risks[1:]) > _LEFT * risks[0] > 0


def _differ(problem: Problem, route: Floats, other: Floats) -> bool:
    """Whether two routes lie so far apart that the solver wouldn't get from one to the other."""
    shares = np.linspace(0, 1, 30)
    return bool(np.abs(along(route, shares) - along(other, shares)).max() > problem.setting.coverage.resolution.mean())
