"""`plan`: pose the problem, choose a horizon and a first guess, and say what stops a plan that fails."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.certificate import Failure
from staymode.data import Floats, Transitions
from staymode.errors import require_choice
from staymode.model import Model
from staymode.numerics import numerical
from staymode.obstacles import Avoid, Constraints
from staymode.planning.ascent import ascend
from staymode.planning.cross_entropy import search
from staymode.planning.direct import Energy, Inference, Method
from staymode.planning.geodesic import Geodesic
from staymode.planning.guesses import FirstGuess, FollowRoute, Given
from staymode.planning.horizon import brisk_steps, first_horizon
from staymode.planning.judging import merit
from staymode.planning.problem import Problem, Target
from staymode.planning.result import Plan
from staymode.planning.roadmap import along
from staymode.problem import Reason, UserCost, log_odds
from staymode.rollout import Desired, Limits, Setting

# The horizons over which controls are searched, when following a route has left the target out of reach.
_SEARCHED_HORIZONS = (40, 80, 120)
# A route is blocked where the log odds of a desired mode fall below this.
_BLOCKING_ODDS = -2.0

METHODS: dict[str, Method] = {method.name: method for method in (Inference(), Energy(), Geodesic())}

# A longer horizon has helped if it leaves this share of the miss.
_NEARER = 0.9
# A plan is hurried if it has under this many times the steps that a brisk pace needs.
_UNHURRIED = 1.2
# At this haste a route takes nearly any detour for safety.
_PATIENT = 0.1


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
    constraints: Constraints = None,
    guess: ArrayLike | FirstGuess | None = None,
    tolerance: ArrayLike | None = None,
    feedback: bool = False,
    stop: bool | None = None,
    step_risk: float | None = None,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    H: ArrayLike | None = None,
    cost: UserCost | None = None,
    propagation: str = "linearised",
    seed: int = 0,
) -> Plan:
    """Controls that reach `target` in `horizon` steps and stay in the desired mode, with their certificate.

        minimise  Σ (x − target)ᵀ Q (x − target) + uᵀ R u + cost(x, u),  and the final miss under H,
        such that  Pr(the whole path keeps to the mode and to every constraint) ≥ 1 − delta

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
    constraints: `Constraint`s of your own. The risk of breaking one counts toward `delta`.
    guess: (T, U) controls for the solver to start from, which set the horizon; or a `FirstGuess` that finds some.
    tolerance: how near the expected end must be. By default, 1.25% of each state's range.
    feedback: plan and certify for flight under LQR feedback, which `Plan.controller` applies.
    stop: whether to end at rest. By default a model with memory does, unless `target` asks for a speed.
    step_risk: also keep the risk at every point under this, as a constraint while solving (4.41).
        The geodesic planner only checks it afterwards.
    Q, R, H: weights on the distance from the target on the way, on controls, and on the final distance.
    cost: `cost(state, control)`, written with `jax.numpy`, added for each control and the state it leads to.
    propagation: "linearised", "moment" or "sampled", for the state's uncertainty while solving.
    seed: for the certificate's draws.

    >>> plan = sm.plan(model, [0.5, -2], [1.7, 2.8], delta=0.05, feedback=True)
    >>> plan.certified, plan.controls.shape
    (True, (20, 2))
    >>> print(sm.plan(model, [0.5, -2], [1.5, 0.5]).reason)
    target_mode
    """
    setting = Setting.of(
        model,
        start,
        desired=desired,
        control_limits=control_limits,
        state_limits=state_limits,
        context=context,
        past=past,
        avoid=avoid,
        vehicle_radius=vehicle_radius,
        rate_limits=rate_limits,
        constraints=constraints,
    )
    if not isinstance(method, Method):
        require_choice("method", method, METHODS)
        method = METHODS[method]
    if guess is not None and not isinstance(guess, FirstGuess):
        rows = setting.checked_controls(guess)
        guess, horizon = Given(rows), len(rows) if horizon is None else horizon
    problem = Problem.of(
        setting,
        target,
        horizon=limits.HORIZON if horizon is None else horizon,
        delta=delta,
        via=via,
        tolerance=tolerance,
        feedback=feedback,
        stop=stop,
        step_risk=step_risk,
        Q=Q,
        R=R,
        H=H,
        cost=cost,
        propagation=propagation,
        seed=seed,
    )
    first = guess or FollowRoute()
    plans = _in_enough_steps(problem, method, first) if horizon is None else [solve_problem(problem, method, first)]
    if guess is None and not plans[-1].certified and plans[0].reason == Reason.OUT_OF_REACH:
        plans += _by_searching(problem, method, plans[0], _SEARCHED_HORIZONS if horizon is None else (problem.horizon,))
    return _best(plans)


def _best(plans: list[Plan]) -> Plan:
    return plans[-1] if plans[-1].certified else max(plans, key=merit)


def _by_searching(problem: Problem, method: Method, short: Plan, horizons: Sequence[int]) -> list[Plan]:
    """A route knows nothing of the dynamics, so where following one fell `short`, search among the controls."""
    setting, plans = problem.setting, []
    miss = float(np.linalg.norm(problem.miss(setting.states.scaled(short.certificate.states[-1]))))
    for steps in (steps for steps in horizons if steps > len(problem.via)):
        posed = replace(problem, horizon=steps)
        controls, left = search(posed, miss)
        if left < miss / 2:
            plans += ascend(posed, method, Given(setting.controls.user(controls)))
            if plans[-1].certified:
                break
    return plans


def _in_enough_steps(problem: Problem, method: Method, guess: FirstGuess) -> list[Plan]:
    """Lengthen the horizon for as long as haste is what spoils the plan, and more steps help."""
    setting, route = problem.setting, problem.route
    steps, plans = max(first_horizon(setting, route), 4 * len(problem.via)), []
    while True:
        plans.append(last := solve_problem(replace(problem, horizon=steps), method, guess))
        misses = [problem.tolerances_away(setting.states.scaled(plan.certificate.states[-1])) for plan in plans]
        if last.reason == Reason.OUT_OF_REACH:
            hurried = len(plans) == 1 or misses[-1] < _NEARER * misses[-2]
        elif last.reason in (Reason.WAYPOINT, Reason.OBSTACLE):
            hurried = len(plans) == 1
        else:
            hurried = last.reason in (
                Reason.OTHER_MODE,
                Reason.BOUNDARY,
                Reason.UNSEEN,
            ) and steps < _UNHURRIED * brisk_steps(setting, route)
        if not hurried or steps == limits.HORIZON:
            return plans
        steps = min(2 * steps, limits.HORIZON)


def solve_problem(problem: Problem, method: Method, guess: FirstGuess | None = None) -> Plan:
    """The first certified plan, or else the best of those tried, with what stops every route if anything does."""
    setting, best = problem.setting, _best(ascend(problem, method, guess or FollowRoute()))
    if best.certified:
        return best
    route = replace(problem, haste=_PATIENT).route
    if (walls := setting.obstructed(route[:-1], route[1:])).any():
        return _stopped(setting, best, Reason.WALLED_IN, route[walls.argmax()])
    safest = along(route, np.linspace(0, 1, 128))
    blocked = log_odds(setting, safest) < _BLOCKING_ODDS
    if best.reason in (Reason.OUT_OF_REACH, Reason.OTHER_MODE, Reason.STATE_LIMITS) and blocked.any():
        return _stopped(setting, best, Reason.BLOCKED, safest[blocked.argmax()])
    return best


def _stopped(setting: Setting, plan: Plan, reason: Reason, state: Floats) -> Plan:
    place = setting.user_states(state)
    step = int(np.linalg.norm((plan.states - place) / setting.states.scale, axis=1).argmin())
    return replace(plan, failure=Failure(reason, step, place))
