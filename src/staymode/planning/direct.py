"""The two direct planners, which optimise the controls themselves: "inference" (4.3) and "energy" (4.2.3)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from staymode.data import Floats
from staymode.numerics.blocking import map_rows
from staymode.numerics.compiling import compiled
from staymode.planning.clearance import keeping_clear
from staymode.planning.costs import Covered, Objective
from staymode.planning.metric import checked_weight, embedding
from staymode.planning.problem import Problem
from staymode.planning.solver import Solution, open_loop_curvature
from staymode.planning.tracking import follow, improve, limits_around, tracking_objective, with_feedback
from staymode.planning.waypoints import through_waypoints
from staymode.rollout.dynamics import Dynamics
from staymode.rollout.policy import Policy
from staymode.rollout.propagation import moments
from staymode.rollout.sampling import BLUR
from staymode.rollout.setting import Setting

# Costs are in units of delta: a path whose risk is delta pays 1 for it. Its squared length weighs this much.
LENGTH_WEIGHT = 0.04
_EFFORT = 0.1
_STEADINESS = 3.0
_DOUBT = 0.3
_ROUNDS = 3
# In resolutions, farther than any two logged places lie apart.
_FAR = 100.0
_THROTTLE = 0.9


@dataclass(frozen=True)
class Draft:
    """What a planner hands back, before it is certified. `curve` is a continuous-time path, if it made one."""

    solution: Solution
    objective: Objective
    control_variances: Floats | None = None
    curve: Floats | None = None
    converged: bool = True


@dataclass(frozen=True)
class Inference:
    """Mode remaining control as inference (MRCaI): maximise the bound 4.63 on being optimal and in the mode.

    With `gaussian`, the controls are Gaussian and earn their entropy, which buys wider clearance.
    """

    gaussian: bool = False
    name = "inference"

    def draft(self, problem: Problem, route: Floats, caution: float) -> Draft:
        objective = replace(quadratic_objective(problem), risk=caution / problem.delta)
        return _optimise(problem, objective, route, caution, self.gaussian)


@dataclass(frozen=True)
class Energy:
    """Direct optimal control via Riemannian energy (DRE). `metric_weight` is λ in 4.20."""

    metric_weight: float = 1.0
    name = "energy"

    def draft(self, problem: Problem, route: Floats, caution: float) -> Draft:
        energy = caution * LENGTH_WEIGHT * problem.horizon / 2
        objective = replace(
            quadratic_objective(problem),
            energy=energy,
            caution=min(caution, 10.0),
            metric_weight=checked_weight(self.metric_weight),
        )
        return _optimise(problem, objective, route, caution, gaussian=False)


def quadratic_objective(problem: Problem) -> Objective:
    """The quadratic cost (4.65), with the user's weights where given."""
    setting, steps, size = problem.setting, problem.horizon, len(problem.target)
    goal = np.where(np.isnan(problem.target), setting.origin, problem.target)
    objective = tracking_objective(setting, np.tile(goal, (steps, 1)), np.zeros(size))
    tracking = np.zeros((steps, size, size)) + (0 if problem.state_weights is None else problem.state_weights)
    tracking[-1] = np.diag(10 / problem.tolerance**2) if problem.end_weights is None else problem.end_weights
    stillness = LENGTH_WEIGHT * steps + problem.stillness
    effort = _EFFORT / steps * objective.effort
    if problem.guess is not None and problem.feedback:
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
        doubt=_DOUBT / steps,
        user_cost=problem.cost,
    )


def policy_for(problem: Problem, solution: Solution) -> Policy:
    if problem.feedback:
        return with_feedback(problem.setting, solution.states, solution.controls)
    return Policy.open_loop(problem.setting, solution.controls)


def gate_spreads(
    setting: Setting, states: Floats, controls: Floats, covariances: Floats, blur: float = 4 * BLUR
) -> Floats:
    """The covariance of the gate's features, for states with these covariances.

    Plans are made for four times the `BLUR` that they are certified under, which buys clearance where it is cheap.
    """
    lift = map_rows(_embedding, setting.dynamics, states, controls)
    return lift @ covariances @ np.swapaxes(lift, 1, 2) + np.diag((blur * setting.survey.resolution) ** 2)


_embedding, _step = compiled(embedding), compiled(Dynamics.step)


def _drawn_in(setting: Setting, covered: Covered, policy: Policy, covariances: Floats) -> Covered:
    """The log's hull, less room for the flights' states, controls and increments to scatter about the plan's."""
    size, noise = len(setting.start), setting.host.gain**2 * setting.host.experts[-1].noise
    states = np.median(np.einsum("tii->ti", covariances), axis=0)
    controls = np.median(policy.gains[:, :, :size] ** 2, axis=0) @ states
    variances = np.concatenate([states, controls, 0 * setting.context, 2 * noise])
    return replace(covered, bounds=covered.bounds - 3 * np.sqrt(covered.normals**2 @ variances))


def _with_room_to_rest(problem: Problem, whole: Covered, drawn_in: Covered) -> Covered:
    """The sides `drawn_in`, but never past standing still at the start, since a plan has to begin and end so."""
    setting = problem.setting
    still = whole.normals @ setting.host.hull_points(setting.origin, setting.control_before, setting.origin)
    return replace(whole, bounds=np.maximum(drawn_in.bounds, np.minimum(still, whole.bounds)))


def _optimise(problem: Problem, objective: Objective, route: Floats, caution: float, gaussian: bool) -> Draft:
    """Alternate between propagating the uncertainty along the path and improving the path under it."""
    setting = problem.setting
    first = follow(problem, route)[0] if problem.guess is None else improve(setting, objective, problem.guess, 0)
    solution, variances = first, None
    ends, covered = np.vstack([setting.origin, problem.target, problem.via]), objective.covered
    objective = through_waypoints(problem, objective, solution.states, 10.0)
    for round_ in range(_ROUNDS + 2 * (problem.step_risk is not None)):
        policy = policy_for(problem, solution)
        if gaussian and round_:
            # The entropy's pull on a variance balances the cost's at the inverse of the cost's curvature.
            curvature = open_loop_curvature(setting.dynamics, objective, solution)
            variances = np.minimum(1 / curvature, np.diff(objective.control_limits, axis=0) ** 2 / 12)
            policy = replace(policy, variances=variances)
        means, covariances = moments(setting, policy, problem.propagation, problem.seed)
        deviations = np.sqrt(np.einsum("tii->ti", covariances[1:]).clip(0))
        objective = keeping_clear(setting, objective, means[1:], deviations, ends, caution)
        stages = replace(
            objective.stages,
            spreads=gate_spreads(setting, means[1:], solution.controls, covariances[1:]),
            state_limits=limits_around(setting, ends, 3 * deviations),
        )
        if problem.propagation != "linearised":
            full = setting.with_memory(means, solution.controls)
            expected = map_rows(_step, setting.dynamics, full[:-1], solution.controls)
            stages = replace(stages, offsets=means[1:] - expected)
        if problem.keeps_to_rows:
            halfway = setting.located((solution.states[1:] + solution.states[:-1]) / 2, solution.controls)
            stages = replace(stages, anchors=setting.reach.anchors(halfway))
        elif problem.keeps_to_hull:
            # Anchors that reach everywhere leave only the hull's cost.
            stages = replace(stages, anchors=stages.anchors + _FAR * np.eye(len(covered.columns) + 1)[-1])
        drawn, coverage = covered, 0.0
        if problem.keeps_to_rows or problem.keeps_to_hull:
            drawn, coverage = _drawn_in(setting, covered, policy, covariances), caution / problem.delta
        if problem.keeps_to_hull:
            drawn, coverage = _with_room_to_rest(problem, covered, drawn), 10.0 ** (round_ - 3)
        objective = replace(objective, stages=stages, covered=drawn, coverage=coverage)
        if problem.step_risk is not None:
            # A growing penalty, sized by the other costs so that none of them can buy a violation.
            unit = 1 + abs(improve(setting, replace(objective, chance=0.0), solution.controls, 0).cost)
            least_odds = 0.15 - float(logit(problem.step_risk))
            objective = replace(objective, chance=unit * 10.0 ** (round_ - 2), least_odds=least_odds)
        solution = improve(setting, objective, solution.controls, 25)
        if round_ and solution.iterations <= 1 and problem.step_risk is None and not problem.keeps_to_hull:
            break
    return Draft(solution, objective, variances, converged=solution.iterations < 25)
