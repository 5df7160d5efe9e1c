"""From a problem to a certified plan: find a route, let a method refine it, certify, and try again if need be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from staymode import limits
from staymode.certificate.diagnosis import failure
from staymode.certificate.result import Certificate, Failure
from staymode.certificate.whole_path import assess
from staymode.certificate.worlds import EXCEPTIONS
from staymode.data import Floats, Transitions
from staymode.errors import InputError, require_choice
from staymode.model import Model
from staymode.model.gate import log_probabilities
from staymode.numerics.blocking import map_rows
from staymode.numerics.compiling import compiled
from staymode.numerics.runtime import Array, numerical
from staymode.obstacles.collection import Avoid
from staymode.planning.direct import LENGTH_WEIGHT, Draft, Energy, Inference, gate_spreads, policy_for
from staymode.planning.geodesic import Geodesic
from staymode.planning.horizon import brisk_steps, first_horizon
from staymode.planning.problem import Problem, Target
from staymode.planning.result import Plan
from staymode.planning.roadmap import Roadmap, along, in_another_mode, log_odds, obstructed, route_axes
from staymode.planning.shooting import shoot
from staymode.planning.tracking import improve, within_rates
from staymode.planning.waypoints import passing
from staymode.rollout.policy import Policy
from staymode.rollout.propagation import moments
from staymode.rollout.setting import Desired, Limits, Setting


class Method(Protocol):
    """A planner. `caution` multiplies the weight that it puts on staying in the mode."""

    @property
    def name(self) -> str: ...

    def draft(self, problem: Problem, route: Floats, caution: float) -> Draft: ...


# However large delta is, only 1% of worlds may put another mode on the path, so risk is never cheaper than that.
_LEAST_RISK_WEIGHT = 1 / EXCEPTIONS
_SHOOTING_HORIZONS = (40, 80, 120)

METHODS: dict[str, Method] = {method.name: method for method in (Inference(), Energy(), Geodesic())}


@numerical
def plan(
    model: Model,
    start: ArrayLike,
    target: Target,
    horizon: int | None = None,
    delta: float = 0.05,
    method: str | Method = "inference",
    *,
    desired: Desired = None,
    control_limits: Limits = None,
    state_limits: Limits = None,
    context: ArrayLike | None = None,
    past: Transitions | None = None,
    avoid: Avoid = None,
    vehicle_radius: float = 0.0,
    via: Sequence[Target] | None = None,
    rate_limits: ArrayLike | None = None,
    guess: ArrayLike | None = None,
    **options: Any,
) -> Plan:
    """Controls that reach `target` in `horizon` steps and stay in the desired mode, with their certificate.

    target: a value for each state, with NaN or None where any will do; or {name: value}.
    horizon: by default 20, or as many more as the way needs.
    delta: the most risk allowed of leaving the mode anywhere on the path.
    method: "inference", "energy" or "geodesic"; or `Inference(...)`, `Energy(...)`, `Geodesic(...)`.
    desired: a mode or several. By default, the start's.
    control_limits, state_limits: (low, high). By default, the range in the data.
    context: the value that the model's context columns will hold.
    past: for a model with memory, the transitions that led to `start`. By default the system starts from rest.
    avoid: `Ball`s, `Box`es, `Polygon`s and `OccupancyMap`s. The risk of touching one counts toward `delta`.
    vehicle_radius: how far the vehicle reaches from its state.
    via: places to pass in order, each within the tolerance: arrays over the first states, or {name: value}.
    rate_limits: the most that a control may change in a step, feedback included. One number, or one a control.
    guess: (T, U) controls for the solver to start from. They set the horizon.

    Further options:
    tolerance: how near the expected end must be. By default, 1.25% of each state's range.
    feedback: plan and certify for flight under LQR feedback, which `Plan.controller` applies.
    stop: whether to end at rest. By default a model with memory does, unless `target` asks for a speed.
    step_risk: also keep the risk at every point under this, as a constraint while solving (4.41).
        The geodesic planner only checks it afterwards.
    Q, R, H: weights on the distance from the target on the way, on controls, and on the final distance.
    cost: `cost(state, control)`, written with `jax.numpy`, added for each control and the state it leads to.
    propagation: "linearised", "moment" or "sampled", for the state's uncertainty while solving.
    seed: for the certificate's draws.
    """
    where: dict[str, Any] = dict(desired=desired, control_limits=control_limits, state_limits=state_limits)
    where |= dict(avoid=avoid, vehicle_radius=vehicle_radius, rate_limits=rate_limits)
    setting = Setting.of(model, start, context=context, past=past, **where)
    if isinstance(method, str) or not hasattr(method, "draft"):
        require_choice("method", method, METHODS)
        method = METHODS[str(method)]
    first = None if guess is None else setting.controls.scaled(setting.checked_controls(guess))
    if first is not None and horizon not in (None, len(first)):
        raise InputError(f"horizon is {horizon!r}, but guess has controls for {len(first)} steps.")
    horizon = horizon if first is None else len(first)
    steps = limits.HORIZON if horizon is None else horizon
    problem = Problem.of(setting, target, horizon=steps, delta=delta, via=via, **options)
    plans = (
        _in_enough_steps(problem, method) if horizon is None else [solve_problem(replace(problem, guess=first), method)]
    )
    best = plans[-1] if plans[-1].certified else max(plans, key=_merit)
    if best.certified or plans[0].reason != "out_of_reach" or first is not None:
        return best
    miss = float(np.linalg.norm(problem.miss(setting.states.scaled(plans[0].certificate.states[-1]))))
    return _by_shooting(problem, method, best, miss, _SHOOTING_HORIZONS if horizon is None else (problem.horizon,))


def _by_shooting(problem: Problem, method: Method, failed: Plan, miss: float, horizons: Sequence[int]) -> Plan:
    """A route knows nothing of the dynamics, so where following one left a `miss`, search among the controls."""
    for steps in (steps for steps in horizons if steps > len(problem.via)):
        guess, left = shoot(replace(problem, horizon=steps), miss)
        if left < miss / 2:
            posed = replace(problem, horizon=steps, guess=guess)
            for caution in _least_caution(posed) * np.array([1.0, 10.0, 100.0]):
                found = _certified(posed, method, method.draft(posed, problem.target[None], float(caution)), 1)
                if found.certified:
                    return found
                failed = max(failed, found, key=_merit)
                if found.reason == "unseen" and not posed.keeps_to_rows:
                    posed = replace(posed, keeps_to_rows=True)
                elif found.reason == "out_of_reach" or found.certificate.probability < 0.5:
                    break
    return failed


def _in_enough_steps(problem: Problem, method: Method) -> list[Plan]:
    """Lengthen the horizon for as long as haste is what spoils the plan, and more steps help."""
    setting, roadmap = problem.setting, Roadmap(problem.setting, problem.target, problem.via)
    route = roadmap.route(_price(problem) + roadmap.risk)
    steps, plans = max(first_horizon(setting, route), 4 * len(problem.via)), []
    while True:
        plans.append(last := _solved(replace(problem, horizon=steps), method, roadmap))
        misses = [problem.tolerances_away(setting.states.scaled(plan.certificate.states[-1])) for plan in plans]
        if last.reason == "out_of_reach":
            hurried = len(plans) == 1 or misses[-1] < 0.9 * misses[-2]
        elif last.reason in ("waypoint", "obstacle"):
            hurried = len(plans) == 1
        else:
            hurried = last.reason in ("other_mode", "boundary", "unseen") and steps < 1.2 * brisk_steps(setting, route)
        if not hurried or steps == limits.HORIZON:
            return plans
        steps = min(2 * steps, limits.HORIZON)


def _least_caution(problem: Problem) -> float:
    # The user's own costs are weighed against a risk of delta as 1, so beside them the weight is left alone.
    return 1.0 if problem.has_own_costs else max(1.0, _LEAST_RISK_WEIGHT * problem.delta)


def _price(problem: Problem) -> float:
    """The risk that a route may take on to be one unit shorter."""
    return 5 * LENGTH_WEIGHT * min(problem.delta, 0.05)


def solve_problem(problem: Problem, method: Method) -> Plan:
    """The first certified plan, or else the best of those tried."""
    return _solved(problem, method, Roadmap(problem.setting, problem.target, problem.via))


def _solved(problem: Problem, method: Method, roadmap: Roadmap) -> Plan:
    plans: list[Plan] = []
    risk, least = roadmap.risk, _least_caution(problem)
    for posed, route, caution in _attempts(problem, roadmap, plans):
        plans.append(
            _certified(
                posed,
                method,
                method.draft(posed, route, caution * least),
                len(plans),
            )
        )
        if plans[-1].certified:
            return plans[-1]
    best = max(plans, key=_merit)
    route = roadmap.route(1e-3 + risk)
    if (walls := obstructed(problem.setting, route[:-1], route[1:])).any():
        return _stopped(problem.setting, best, "walled_in", route[walls.argmax()])
    safest = along(route, np.linspace(0, 1, 128))
    odds = log_odds(problem.setting, safest)
    if best.reason in ("out_of_reach", "other_mode", "state_limits") and odds.min() < -2:
        return _stopped(problem.setting, best, "blocked", safest[(odds < -2).argmax()])
    return best


def _stopped(setting: Setting, plan: Plan, reason: str, state: Floats) -> Plan:
    place = setting.user_states(state)
    step = int(np.linalg.norm((plan.states - place) / setting.states.scale, axis=1).argmin())
    return replace(plan, failure=Failure(reason, step, place))


def _merit(plan: Plan) -> tuple[bool, bool, float]:
    """Keeping out of other modes comes first, then arriving, then the odds of staying."""
    # The certificate gives every path over unseen ground nothing, so the gate's own opinion breaks the tie.
    odds = plan.certificate.probability + plan.indicators["mode_probability"] / len(plan.states)
    return plan.certificate.reason != "other_mode", plan.reason != "out_of_reach", odds


def _attempts(problem: Problem, roadmap: Roadmap, so_far: list[Plan]) -> Iterator[tuple[Problem, Floats, float]]:
    """Problems, routes and cautions: the balanced one, then what the failures `so_far` call for."""
    setting, price, risk = problem.setting, _price(problem), roadmap.risk
    route = roadmap.route(price + risk)
    yield problem, route, 1.0
    first = so_far[0]
    if first.reason in ("start_mode", "target_mode", "unreliable"):
        return
    if first.reason in ("unseen", "disturbed"):
        # The gate is sure of gaps between rows that the certificate won't cross. The cost of those holds a path
        # near where it began, so it is added only when it is needed.
        careful, fine = (
            replace(problem, keeps_to_rows=True),
            Roadmap(setting, problem.target, problem.via, on_rows=True),
        )
        yield careful, fine.route(price + fine.risk + fine.unseen), 1.0
        if so_far[-1].certificate.probability > 0.5:
            yield careful, fine.route(0.1 * price + fine.risk + fine.unseen), 10.0
    own_costs = problem.has_own_costs
    if first.reason != "out_of_reach" and (own_costs or first.certificate.probability > 0.5):
        yield problem, route, 10.0
    if own_costs and first.reason != "out_of_reach":
        yield problem, route, 300.0
    shares = np.linspace(0, 1, 30)
    short = first.reason in ("out_of_reach", "other_mode")
    for other in (roadmap.route(factor * price + risk) for factor in ((10, 100) if short else (0.05, 10))):
        if np.abs(along(other, shares) - along(route, shares)).max() > setting.survey.resolution.mean():
            route = other
            yield problem, route, 3.0
    if first.reason == "unseen" and (len(problem.via) or setting.rates is not None):
        # Held at once to the whole hull, a vehicle that must turn at waypoints, or slowly, may have no way left.
        for posed in (problem, careful):
            yield replace(posed, keeps_to_hull=True), fine.route(price + fine.risk + fine.unseen), 1.0
    if all(plan.certificate.reason == "other_mode" for plan in so_far):
        # The target can't be had without leaving the mode, so get as near as staying allows.
        yield problem, route, 3e3


def _certified(problem: Problem, method: Method, draft: Draft, attempt: int) -> Plan:
    setting, solution, objective = problem.setting, draft.solution, draft.objective
    for last in (False, False, True):
        solution = within_rates(setting, objective, solution)
        policy = policy_for(problem, solution)
        certificate = assess(setting, policy, problem.delta, problem.seed, attempt=2 * attempt)
        end = setting.states.scaled(certificate.states[-1])
        if last or problem.tolerances_away(end) < 0.5 or problem.tolerances_away(solution.states[-1]) > 0.5:
            break
        # Noise through curved dynamics, or across modes, moves the mean end. Aim off by as much.
        reference = objective.stages.reference.copy()
        reference[-1] -= problem.miss(end)
        objective = replace(objective, stages=replace(objective.stages, reference=reference))
        solution = improve(setting, objective, solution.controls, 15)
    if attempt and certificate.certified:
        # Of several tries, one may pass by the luck of its draws. So a retry must pass again, on fresh ones.
        certificate = assess(setting, policy, problem.delta, problem.seed, attempt=2 * attempt + 1)
    states, controls, axes = setting.states, setting.controls, route_axes(setting)
    on_route = np.isin(np.arange(len(end)), axes)
    gains, memory_gains = np.split(policy.gains * setting.gain_units, [len(end)], axis=2)
    return Plan(
        controls=np.clip(controls.user(solution.controls), *setting.control_limits),
        states=np.vstack([setting.start, setting.user_states(solution.states[1:])]),
        certificate=certificate,
        failure=_failure(problem, policy, certificate, solution.states),
        method=method.name,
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
    )


def _failure(problem: Problem, policy: Policy, certificate: Certificate, path: Floats) -> Failure | None:
    setting, states = problem.setting, certificate.states
    end = setting.states.scaled(states[-1])
    arrives = problem.tolerances_away(end) <= 1 and not problem.still_moves(path)
    if certificate.reason not in ("start_mode", "unreliable") and not (arrives and certificate.certified):
        goal = end - problem.miss(end)
        if in_another_mode(setting, goal):
            return Failure("target_mode", problem.horizon, setting.user_states(goal))
        aimed_well = problem.tolerances_away(path[-1]) <= 1 and not problem.still_moves(path)
        scattered = (certificate.deviations[-1] > setting.states.scale / 2).any()
        if (scattered or (aimed_well and not arrives)) and certificate.reason != "other_mode":
            return failure("imprecise", problem.horizon, states[-1], problem.feedback)
        if not arrives and certificate.reason != "other_mode":
            return Failure("out_of_reach", problem.horizon, states[-1])
    for step, miss in zip(*passing(problem, setting.states.scaled(states))):
        if certificate.certified and miss > 1:
            return Failure("waypoint", step, states[step])
    if certificate.certified and problem.worst_miss(end, certificate.end_error) > 2:
        return failure("imprecise", problem.horizon, states[-1], problem.feedback)
    if certificate.certified and problem.step_risk is not None:
        means, covariances = moments(setting, policy, problem.propagation, problem.seed)
        spreads = gate_spreads(setting, means[1:], policy.controls, covariances[1:], blur=0)
        risks = expit(-log_odds(setting, means[1:], policy.controls, spreads))
        if risks.max() > problem.step_risk:
            return Failure("step_risk", int(risks.argmax()) + 1, states[risks.argmax() + 1])
    return certificate.failure


def _indicators(setting: Setting, states: Floats, controls: Floats, certificate: Certificate) -> dict[str, float]:
    """Equations 5.3 to 5.6: sums over the path's states."""
    held = np.vstack([controls, controls[-1:]])
    inputs = setting.model.inputs(setting.states.user(states), setting.controls.user(held), setting.context[None])
    mean, variance, _ = setting.model.mixture.gating(inputs)
    desired = list(setting.desired)
    return {
        "mode_probability": float(np.exp(map_rows(_log_probabilities, (), mean))[:, desired].sum()),
        "mode_probability_with_uncertainty": float(certificate.step_probabilities.sum()),
        "state_variance": float((certificate.deviations**2).sum()),
        "gating_variance": float(variance[:, desired if variance.shape[1] > 1 else [0]].mean(axis=1).sum()),
    }


@compiled
def _log_probabilities(_: tuple[()], values: Array) -> Array:
    return log_probabilities(values)
