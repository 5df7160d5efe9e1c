"""The two direct planners, which optimise the controls themselves: "inference" (4.3) and "energy" (4.2.3)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import logit

from staymode.data import Floats
from staymode.planning.metric import checked_weight
from staymode.planning.problem import Problem
from staymode.planning.solver import Solution, open_loop_curvature
from staymode.planning.tracking import improve, with_feedback
from staymode.planning.waypoints import through_waypoints
from staymode.problem import InMode, Objective, UncertainPath, impose, tracking_objective
from staymode.rollout import Policy, moments

# Costs are in units of delta: a path whose risk is delta pays 1 for it. Its squared length weighs this much.
_LENGTH_WEIGHT = 0.04
# The cost of missing the target by its tolerance. It outweighs a risk of delta.
_FIRMNESS = 10.0
# Over the whole path: weights on the controls, on their changes, and on the dynamics' epistemic variance.
_EFFORT, _STEADINESS, _EPISTEMIC = 0.1, 3.0, 0.3
# The path's uncertainty is propagated afresh this many times, with at most so many of the solver's iterations between.
_ROUNDS, _ITERATIONS = 3, 25
# A plan that doesn't follow a route uses this share of the controls' range, and leaves the rest to its feedback.
_THROTTLE = 0.9
# Past this the metric's risk term swamps its others, and a geodesic can't be solved for.
_MOST_RISK_AVERSION = 10.0
# The log odds that a plan keeps above `step_risk`, since a penalty is always passed a little.
_SPARE_ODDS = 0.15


@dataclass(frozen=True)
class Draft:
    """What a planner hands back, before it is certified. `curve` is a continuous-time path, if it made one."""

    solution: Solution
    objective: Objective
    control_variances: Floats | None = None
    curve: Floats | None = None
    converged: bool = True


class Method(ABC):
    """A planner: what it is about a path, beyond the quadratic cost, that keeps it in the desired mode."""

    name: ClassVar[str]

    @abstractmethod
    def draft(self, problem: Problem, first: Floats) -> Draft:
        """From the scaled controls `first`, under the problem's multipliers."""


@dataclass(frozen=True)
class Inference(Method):
    """Mode remaining control as inference (MRCaI): maximise the bound 4.63 on being optimal and in the mode.

    With `gaussian`, the controls are Gaussian and earn their entropy, which buys wider clearance.

    It minimises the quadratic cost − λ Σ log Pr(desired mode).

    >>> sm.plan(model, room.start, room.target, method=sm.Inference(gaussian=True)).control_variances.shape
    (20, 2)
    """

    gaussian: bool = False
    name = "inference"

    def draft(self, problem: Problem, first: Floats) -> Draft:
        return _optimise(problem, quadratic_objective(problem), first, self.gaussian)


@dataclass(frozen=True)
class Energy(Method):
    """Direct optimal control via Riemannian energy (DRE). `metric_weight` is λ in 4.20.

    It minimises the quadratic cost plus the path's energy Σ Δxᵀ G(x) Δx, where G is the gate's metric.

    >>> sm.plan(model, room.start, room.target, method=sm.Energy(metric_weight=2.0)).certified
    True
    """

    metric_weight: float = 1.0
    name = "energy"

    def draft(self, problem: Problem, first: Floats) -> Draft:
        objective = replace(
            quadratic_objective(problem),
            energy=mode_weight(problem) * _LENGTH_WEIGHT * problem.horizon / 2,
            risk_aversion=risk_aversion(problem),
            metric_weight=checked_weight(self.metric_weight),
        )
        # The energy takes the place of the cost on the mode's risk.
        return _optimise(replace(problem, multipliers={**problem.multipliers, InMode.__name__: 0.0}), objective, first)


def mode_weight(problem: Problem) -> float:
    """What a risk of delta of leaving the mode costs."""
    return problem.multipliers[InMode.__name__] * problem.delta


def risk_aversion(problem: Problem) -> float:
    return min(mode_weight(problem), _MOST_RISK_AVERSION)


def _firmness(problem: Problem) -> float:
    """The cost of missing the target or a waypoint by its tolerance."""
    return _FIRMNESS * problem.haste**0.5


def quadratic_objective(problem: Problem) -> Objective:
    """The quadratic cost (4.65), with the user's weights where given."""
    setting, steps, size = problem.setting, problem.horizon, len(problem.target)
    goal = np.where(np.isnan(problem.target), setting.origin, problem.target)
    objective = tracking_objective(setting, np.tile(goal, (steps, 1)), np.zeros(size))
    tracking = np.zeros((steps, size, size)) + (0 if problem.state_weights is None else problem.state_weights)
    tracking[-1] = (
        np.diag(_firmness(problem) / problem.tolerance**2) if problem.end_weights is None else problem.end_weights
    )
    stillness = _LENGTH_WEIGHT * steps + problem.stillness
    effort = _EFFORT / steps * objective.effort
    if problem.feedback and not problem.on_route:
        # A swing would use all of a control's range, and leave its feedback none.
        middle = objective.control_limits.mean(axis=0)
        objective = replace(objective, control_limits=middle + _THROTTLE * (objective.control_limits - middle))
    return replace(
        objective,
        stages=replace(
            objective.stages, tracking=tracking * np.outer(problem.aimed, problem.aimed), stillness=stillness
        ),
        effort=effort if problem.control_weights is None else problem.control_weights + 1e-3 * effort,
        steadiness=_STEADINESS / steps,
        epistemic=_EPISTEMIC / steps,
        user_cost=problem.cost,
    )


def policy_for(problem: Problem, solution: Solution) -> Policy:
    if problem.feedback:
        return with_feedback(problem.setting, solution.states, solution.controls)
    return Policy.open_loop(problem.setting, solution.controls)


def _optimise(problem: Problem, objective: Objective, first: Floats, gaussian: bool = False) -> Draft:
    """Alternate between propagating the uncertainty along the path and improving the path under it."""
    setting, ends = problem.setting, np.vstack([problem.setting.origin, problem.target, problem.via])
    solution, variances = improve(setting, objective, first, 0), None
    objective = through_waypoints(problem, objective, solution.states, _firmness(problem))
    for round_ in range(_ROUNDS + 2 * (problem.step_risk is not None)):
        policy = policy_for(problem, solution)
        if gaussian and round_:
            # The entropy's pull on a variance balances the cost's at the inverse of the cost's curvature.
            curvature = open_loop_curvature(setting.dynamics, objective, solution)
            variances = np.minimum(1 / curvature, np.diff(objective.control_limits, axis=0) ** 2 / 12)
            policy = replace(policy, variances=variances)
        means, covariances = moments(setting, policy, problem.propagation, problem.seed)
        path = UncertainPath(means, covariances, policy, ends)
        objective = impose(problem.constraints, objective, path, problem.multipliers)
        if problem.propagation != "linearised":
            full = setting.with_memory(means, solution.controls)
            expected = setting.host.step(full[:-1], solution.controls)
            objective = objective.staged(offsets=means[1:] - expected)
        if problem.step_risk is not None:
            # A growing penalty, sized by the other costs so that none of them can buy a violation.
            unit = 1 + abs(improve(setting, replace(objective, chance=0.0), solution.controls, 0).cost)
            least_odds = _SPARE_ODDS - float(logit(problem.step_risk))
            objective = replace(objective, chance=unit * 10.0 ** (round_ - 2), least_odds=least_odds)
        solution = improve(setting, objective, solution.controls, _ITERATIONS)
        if round_ and solution.iterations <= 1 and problem.step_risk is None:
            break
    return Draft(solution, objective, variances, converged=solution.iterations < _ITERATIONS)
