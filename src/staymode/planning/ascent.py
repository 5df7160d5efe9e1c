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
from staymode.planning.judging import judged, merit
from staymode.planning.problem import Problem
from staymode.planning.result import Plan
from staymode.planning.roadmap import along
from staymode.problem import Multipliers, Reason

_MOST_TRIES = 6
# The promise is about nearly every world, so each constraint's mean risk must be a small share of delta.
_SHARE_OF_DELTA = 0.1
# The most that a multiplier grows in one try. The rule for its step holds only nearby.
_MOST_GROWTH = 30.0
# No multiplier mends these.
_FINAL = (Reason.START_MODE, Reason.TARGET_MODE, Reason.UNRELIABLE)
# The route may be too long to fly in time, and the solver has stopped short or cut across.
_HURRIED = (Reason.OUT_OF_REACH, Reason.OTHER_MODE)


def ascend(problem: Problem, method: Method, guess: FirstGuess) -> list[Plan]:
    """The plans that were tried, in order. If any is certified, it is the last."""
    plans: list[Plan] = []
    problem, start = replace(problem, on_route=isinstance(guess, FollowRoute)), None
    while True:
        draft = method.draft(problem, _first_controls(problem, guess) if start is None else start)
        plans.append(plan := judged(problem, method.name, draft, len(plans)))
        if plan.certified or plan.reason in _FINAL or len(plans) == _MOST_TRIES or _stalled(plans):
            return plans
        haste = problem.haste * (10 if plan.reason in _HURRIED else 1)
        raised = replace(problem, multipliers=_raised(problem, plan), haste=haste)
        rerouted = problem.on_route and _differ(problem, raised.route, problem.route)
        if raised.multipliers == problem.multipliers and not rerouted:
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
    multipliers, wanted = dict(problem.multipliers), _SHARE_OF_DELTA * problem.delta
    for name, risk in plan.certificate.risks.items():
        if risk > wanted and not plan.certificate.certified:
            growth = min(1 + risk / wanted, _MOST_GROWTH)
            multipliers[name] = multipliers[name] * growth if name in multipliers else problem.first_multiplier
    return multipliers


def _stalled(plans: list[Plan]) -> bool:
    """Whether three tries in a row have done no better than the one before them."""
    return len(plans) > 3 and max(map(merit, plans[-3:])) <= merit(plans[-4])


def _differ(problem: Problem, route: Floats, other: Floats) -> bool:
    """Whether two routes lie so far apart that the solver wouldn't get from one to the other."""
    shares = np.linspace(0, 1, 30)
    return bool(np.abs(along(route, shares) - along(other, shares)).max() > problem.setting.survey.resolution.mean())
