"""A feedback policy that reaches a target from anywhere it can, and the starts for which it is certified."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from staymode import limits
from staymode.certificate import AnyLaw, Certificate, Failure, assess
from staymode.control.guidance import GuidanceLaw
from staymode.control.routes import Routes
from staymode.control.training import trained
from staymode.data import Floats, Printable, Schema, as_count, as_rows, numbers
from staymode.errors import InputError
from staymode.model import Model
from staymode.numerics import numerical
from staymode.obstacles import Avoid, Constraint, Constraints, Obstacles, names_of, require_restored
from staymode.planning import USUAL, Problem, Target, target_vector
from staymode.problem import ChanceConstraint, Clearance, InMode, Reason, StateLimits, route_axes
from staymode.rollout import Controller, Desired, Limits, Setting

# The logged states from which a policy is tried, which is enough to find its slowest start.
_TRIAL_STARTS = 256
# A network is trained if linear feedback brings under this share of the trial flights to the target.
_ENOUGH = 0.8
# The horizon is this many times the steps in which this share of the flights arrive, since true ones may be slower.
_SPARE_TIME, _ARRIVING = 1.2, 0.99


@dataclass(frozen=True, repr=False)
class FeedbackPolicy(Printable):
    """A law, with all that is needed to certify it from any start. Flights begin at rest.

    failure: None if it is certified from the target itself; else why not.

    >>> policy = sm.learn_policy(model, [-1.5, 2])
    >>> print(policy.controller().act([-1, -1]).status)
    ok
    >>> sm.plot_policy(policy, side=4).savefig("policy.png")
    """

    model: Model
    law: GuidanceLaw
    target: Floats
    tolerance: Floats
    delta: float
    desired: tuple[int, ...]
    state_limits: Floats
    context: Floats
    obstacles: Obstacles | None
    seed: int
    failure: Failure | None = None
    constraints: tuple[Constraint, ...] = ()
    constraint_names: tuple[str, ...] = ()

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def horizon(self) -> int:
        """The steps within which flights from a certified start arrive."""
        return self.law.steps

    def controller(self) -> Controller:
        """The very law that is certified. Give its `act` the measured state once a step."""
        return Controller(self.schema, self.law)

    @numerical
    def certificate(self, start: ArrayLike) -> Certificate:
        """Whether flights from `start` stay for `horizon` steps, and their expected end is at the target."""
        where: dict[str, Any] = dict(desired=self.desired, context=self.context, state_limits=self.state_limits)
        setting = Setting.of(self.model, start, control_limits=self.law.limits, rate_limits=self.law.rates, **where)
        setting = replace(
            setting, obstacles=self.obstacles, constraints=require_restored(self.constraints, self.constraint_names)
        )
        if setting.history:
            # The law takes the control before the start to have been its own trim.
            rest = np.append(0 * setting.start, self.law.trim)
            setting = replace(setting, past=np.tile(rest, (setting.history, 1)))
        problem = Problem.of(replace(setting, obstacles=None), self.target, tolerance=self.tolerance)
        law = AnyLaw(setting, self.controller(), self.horizon)
        found = assess(setting, law, self.delta, self.seed, tolerance=problem.arrival)
        end = setting.states.scaled(found.states[-1])
        if found.certified and (problem.tolerances_away(end) > 1 or problem.worst_miss(end, found.end_error) > 2):
            advice = "Give a longer horizon or a wider tolerance, or plan from this start"
            return replace(found, failure=Failure(Reason.OUT_OF_REACH, self.horizon, found.states[-1], advice))
        return found

    def certified(self, starts: ArrayLike) -> NDArray[np.bool_]:
        """(N,) booleans for (N, D) starts. Each gets a `certificate` of its own, so none rests on its neighbours'."""
        rows = as_rows("starts", starts, len(self.target))
        return np.array([self.certificate(start).certified for start in rows], dtype=bool)

    def __str__(self) -> str:
        what = f"A policy that heads for {numbers(self.law.target)}, with a horizon of {self.horizon} steps."
        return what if self.failure is None else f"{what}\nNot certified even from there: {self.failure}"


@numerical
def learn_policy(
    model: Model,
    target: Target,
    delta: float = 0.05,
    *,
    horizon: int | None = None,
    tolerance: ArrayLike | None = None,
    desired: Desired = None,
    control_limits: Limits = None,
    state_limits: Limits = None,
    context: ArrayLike | None = None,
    avoid: Avoid = None,
    vehicle_radius: float = 0.0,
    rate_limits: ArrayLike | None = None,
    constraints: Constraints = None,
    seed: int = 0,
) -> FeedbackPolicy:
    """A feedback law u = π(x, memory) that reaches `target` from anywhere it can, and stays in the desired mode.

    It follows the shortest safe routes with LQR feedback. Where that can't steer the system, as with a car or a
    pendulum, a small network is trained in the model instead, which takes several times as long.

    horizon: the steps within which to arrive. By default, as many as the slowest of the logged starts needs.
    desired: a mode or several. By default, the target's.

    The other arguments are as for `plan`.

    >>> policy = sm.learn_policy(model, [-1.5, 2])
    >>> policy.certified([[-1, -1], [1.5, 0.5]]).tolist()
    [True, False]
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a staymode.Model, but it is a {type(model).__name__}.")
    goal = target_vector(target, model.schema)
    setting = Setting.of(
        model,
        # A state that is left free, such as a speed, is held as near zero as the log went.
        np.where(np.isnan(goal), np.clip(0, *model.state_limits), goal),
        desired=desired,
        control_limits=control_limits,
        state_limits=state_limits,
        context=context,
        avoid=avoid,
        vehicle_radius=vehicle_radius,
        rate_limits=rate_limits,
        constraints=constraints,
    )
    problem = Problem.of(setting, goal, delta=delta, tolerance=tolerance, seed=seed)
    horizon = None if horizon is None else as_count("horizon", horizon, limits.HORIZON)
    law = _best_law(problem)
    policy = FeedbackPolicy(
        model,
        replace(law, steps=horizon or law.steps),
        goal,
        problem.tolerance * setting.states.scale,
        problem.delta,
        setting.desired,
        setting.state_limits,
        setting.context,
        setting.obstacles,
        problem.seed,
        constraints=setting.constraints,
        constraint_names=names_of(setting.constraints),
    )
    return replace(policy, failure=policy.certificate(setting.start).failure)


def _best_law(problem: Problem) -> GuidanceLaw:
    """With as many `steps` as it needs."""
    routes = Routes.to_start(problem.setting)
    linear = routes.law()
    starts = _safe_starts(problem, linear)
    tried = [_trial(problem, linear, starts)]
    if tried[0][0] < _ENOUGH:
        tried.append(_trial(problem, trained(problem, routes, starts), starts))
    return max(tried, key=lambda pair: pair[0])[1]


def _safe_starts(problem: Problem, law: GuidanceLaw) -> Floats:
    """The full states of a system at the target, and at each logged state that breaks no constraint."""
    setting, schema = problem.setting, problem.model.schema
    states = setting.states.scaled(problem.model.sample.states)
    if problem.model.history:
        # Its memory says that it is at rest, and so must any speeds that it logs.
        placed = np.isin(np.arange(states.shape[1]), route_axes(setting)) | schema.is_angle
        states = np.where(placed, states, setting.origin)
    trim = np.tile(setting.controls.scaled(law.trim), (1, len(states), 1))
    holds = [own.margins(states[None], trim, states[None])[0] > 0 for own in _about_places(problem)]
    states = np.vstack([setting.origin, states[np.all(holds, axis=0)]])
    return setting.standing(states, trim[0, :1].repeat(len(states), axis=0))


def _about_places(problem: Problem) -> list[ChanceConstraint]:
    return [own for own in problem.constraints if isinstance(own, InMode | Clearance | StateLimits)]


def _trial(problem: Problem, law: GuidanceLaw, starts: Floats) -> tuple[float, GuidanceLaw]:
    """The share of expected flights that settle at the target and break nothing, and the law with steps for them."""
    setting, size = problem.setting, len(problem.start)
    full = starts[np.linspace(0, len(starts) - 1, _TRIAL_STARTS).astype(int)]
    controller, path, applied = Controller(problem.model.schema, law), [full[:, :size]], []
    # How many steps each flight took to come within the tolerance for good, and the latest first arrival.
    needed, arrived, latest = np.zeros(len(full), int), np.zeros(len(full), bool), 0
    for step in range(1, limits.HORIZON + 1):
        applied.append(setting.controls.scaled(controller.act(setting.user_states(path[-1])).control))
        after = np.nan_to_num(setting.host.step(full, applied[-1])).clip(-99, 99)
        there = np.linalg.norm(problem.miss(after) / problem.tolerance, axis=1) < 1
        latest, arrived = step if (there & ~arrived).any() else latest, arrived | there
        needed[~there], full = step + 1, setting.host.moved(full, applied[-1], after)
        path.append(after)
        if step > needed.max() + USUAL / 2 or step > 2 * latest + 3 * USUAL:
            break
    states, controls = np.array(path), np.array(applied)
    kept = [own.margins(states[:-1], controls, states[1:]).min(axis=0) >= 0 for own in _about_places(problem)]
    good = np.all(kept, axis=0) & (needed < step - USUAL / 4)
    slowest = np.quantile(needed[good], _ARRIVING) if good.any() else USUAL
    return float(good.mean()), replace(law, steps=min(int(_SPARE_TIME * slowest) + setting.history + 4, limits.HORIZON))
