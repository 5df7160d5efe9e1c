"""From a planner's draft to a `Plan`: its certificate, whether it arrives, and how it ranks beside others."""

import numpy as np
from scipy.special import expit

from staymode.certificate import Certificate, Failure, assess, failure
from staymode.data import Floats
from staymode.mixture import log_probabilities
from staymode.obstacles import names_of
from staymode.planning.direct import Draft, policy_for
from staymode.planning.problem import Problem
from staymode.planning.result import Plan
from staymode.planning.tracking import improve, within_rates
from staymode.planning.waypoints import passing
from staymode.problem import Reason, gate_spreads, in_another_mode, log_odds, route_axes
from staymode.rollout import Policy, Setting, moments

# In tolerances. A mean end this far off comes of flights that ran away, and aiming off would only follow them.
_ASTRAY = 20.0


def merit(plan: Plan) -> tuple[bool, bool, float]:
    """Keeping out of other modes comes first, then arriving, then the odds of staying."""
    # The certificate gives every path over unseen ground nothing, so the gate's own opinion breaks the tie.
    odds = plan.certificate.probability + plan.indicators["mode_probability"] / len(plan.states)
    return plan.certificate.reason != Reason.OTHER_MODE, plan.reason != Reason.OUT_OF_REACH, odds


def judged(problem: Problem, method: str, draft: Draft, attempt: int) -> Plan:
    """Each `attempt` at a problem has draws of its own."""
    setting, solution, objective = problem.setting, draft.solution, draft.objective
    for last in (False, False, True):
        solution = within_rates(setting, objective, solution)
        policy = policy_for(problem, solution)
        certificate = assess(
            setting, policy, problem.delta, problem.seed, attempt=2 * attempt, tolerance=problem.arrival
        )
        end = setting.states.scaled(certificate.states[-1])
        if (
            last
            or not 0.5 <= problem.tolerances_away(end) < _ASTRAY
            or problem.tolerances_away(solution.states[-1]) > 0.5
        ):
            break
        # Noise through curved dynamics, or across modes, moves the mean end. Aim off by as much.
        reference = objective.stages.reference.copy()
        reference[-1] -= problem.miss(end)
        objective = objective.staged(reference=reference)
        solution = improve(setting, objective, solution.controls, 15)
    if attempt and certificate.certified:
        # Of several tries, one may pass by the luck of its draws. So a retry must pass again, on fresh ones.
        certificate = assess(
            setting, policy, problem.delta, problem.seed, attempt=2 * attempt + 1, tolerance=problem.arrival
        )
    states, controls, axes = setting.states, setting.controls, route_axes(setting)
    on_route = np.isin(np.arange(len(end)), axes)
    gains, memory_gains = np.split(policy.gains * setting.gain_units, [len(end)], axis=2)
    return Plan(
        controls=np.clip(controls.user(solution.controls), *setting.control_limits),
        states=np.vstack([setting.start, setting.user_states(solution.states[1:])]),
        certificate=certificate,
        failure=_failure(problem, policy, certificate, solution.states),
        method=method,
        target=states.user(problem.target),
        schema=setting.model.schema,
        control_limits=setting.control_limits,
        state_limits=setting.state_limits,
        context=setting.context,
        gains=gains if problem.feedback else None,
        control_variances=None if draft.control_variances is None else draft.control_variances * controls.scale**2,
        curve=None if draft.curve is None else np.where(on_route, setting.user_states(draft.curve), np.nan),
        indicators=_indicators(setting, solution.states, solution.controls, certificate),
        converged=draft.converged,
        memory_gains=memory_gains if problem.feedback and setting.history else None,
        past=setting.past,
        stops=problem.stops,
        cost=problem.cost,
        obstacles=setting.obstacles,
        via=states.user(problem.via) if len(problem.via) else None,
        via_steps=tuple(passing(problem, states.scaled(certificate.states))[0]),
        rate_limits=setting.rate_limits,
        control_before=None if setting.rates is None else controls.user(setting.control_before),
        constraints=setting.constraints,
        constraint_names=names_of(setting.constraints),
    )


def _failure(problem: Problem, policy: Policy, certificate: Certificate, path: Floats) -> Failure | None:
    setting, states = problem.setting, certificate.states
    end = setting.states.scaled(states[-1])
    arrives = problem.tolerances_away(end) <= 1 and not problem.still_moves(path)
    if certificate.reason not in (Reason.START_MODE, Reason.UNRELIABLE) and not (arrives and certificate.certified):
        goal = end - problem.miss(end)
        if in_another_mode(setting, goal):
            return Failure(Reason.TARGET_MODE, problem.horizon, setting.user_states(goal))
        aimed_well = problem.tolerances_away(path[-1]) <= 1 and not problem.still_moves(path)
        scattered = (certificate.deviations[-1] > setting.states.scale / 2).any()
        if (scattered or (aimed_well and not arrives)) and certificate.reason != Reason.OTHER_MODE:
            return failure(Reason.IMPRECISE, problem.horizon, states[-1], problem.feedback)
        if not arrives and certificate.reason != Reason.OTHER_MODE:
            return Failure(Reason.OUT_OF_REACH, problem.horizon, states[-1])
    for step, miss in zip(*passing(problem, setting.states.scaled(states))):
        if certificate.certified and miss > 1:
            return Failure(Reason.WAYPOINT, step, states[step])
    if certificate.certified and problem.worst_miss(end, certificate.end_error) > 2:
        return failure(Reason.IMPRECISE, problem.horizon, states[-1], problem.feedback)
    if certificate.certified and problem.step_risk is not None:
        means, covariances = moments(setting, policy, problem.propagation, problem.seed)
        spreads = gate_spreads(setting, means[1:], covariances[1:], blur=0)
        risks = expit(-log_odds(setting, means[1:], policy.controls, spreads))
        if risks.max() > problem.step_risk:
            return Failure(Reason.STEP_RISK, int(risks.argmax()) + 1, states[risks.argmax() + 1])
    return certificate.failure


def _indicators(setting: Setting, states: Floats, controls: Floats, certificate: Certificate) -> dict[str, float]:
    """Equations 5.3 to 5.6: sums over the path's states."""
    held = np.vstack([controls, controls[-1:]])
    inputs = setting.model.inputs(setting.states.user(states), setting.controls.user(held), setting.context[None])
    mean, variance, _ = setting.model.mixture.gating(inputs)
    desired = list(setting.desired)
    return {
        "mode_probability": float(np.exp(log_probabilities(mean))[:, desired].sum()),
        "mode_probability_with_uncertainty": float(certificate.step_probabilities.sum()),
        "state_variance": float((certificate.deviations**2).sum()),
        "gating_variance": float(variance[:, desired if variance.shape[1] > 1 else [0]].mean(axis=1).sum()),
    }
