"""A feedback policy that reaches a target from anywhere it can, and the starts for which it is certified."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from staymode import limits
from staymode.certificate import Certificate, Failure
from staymode.certificate.laws import AnyLaw
from staymode.certificate.whole_path import assess
from staymode.control.guidance import GuidanceLaw, row_strides
from staymode.data import Floats, Schema, as_count, as_rows
from staymode.data.printing import Printable, numbers
from staymode.errors import InputError
from staymode.model import Model
from staymode.numerics.runtime import numerical
from staymode.obstacles import Obstacles
from staymode.obstacles.constraint import Constraint, names_of, require_restored
from staymode.planning.horizon import USUAL, brisk_step
from staymode.planning.problem import Problem, Target, target_vector
from staymode.planning.roadmap import Roadmap, along, travelled
from staymode.planning.tracking import with_feedback
from staymode.problem import Reason, route_axes, state_box
from staymode.rollout.controller import Controller
from staymode.rollout.field import grid_points
from staymode.rollout.setting import Setting

# The cells along each axis of the table, for one, two or three places.
_SIDES = (256, 96, 32)
# The edge cost of a unit length of safe ground. It is low, so that routes give hazards room.
_SAFE = 0.003
# The policy cruises at this share of a brisk logged step.
_PACE = 0.55
_TRIAL_STARTS = 256


@dataclass(frozen=True, repr=False)
class FeedbackPolicy(Printable):
    """A law, with all that is needed to certify it from any start. Flights begin at rest.

    failure: None if it is certified from the target itself; else why not.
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
        found = assess(setting, AnyLaw(setting, self.controller(), self.horizon), self.delta, self.seed)
        problem = Problem.of(replace(setting, obstacles=None), self.target, tolerance=self.tolerance)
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
    seed: int = 0,
    **where: Any,
) -> FeedbackPolicy:
    """Shortest safe routes to `target` from everywhere, and the LQR feedback that follows them.

    It suits a system that can set off in any direction from rest, such as a drone.

    horizon: by default, as many steps as the slowest of the logged starts needs.
    where: `desired` (by default the target's mode), `control_limits`, `state_limits`, `context`, `avoid`,
        `vehicle_radius` and `rate_limits`, as for `plan`.
    """
    if not isinstance(model, Model):
        raise InputError(f"model must be a staymode.Model, but it is a {type(model).__name__}.")
    goal = target_vector(target, model.schema)
    # A state that is left free, such as a speed, is held as near zero as the log went.
    setting = Setting.of(model, np.where(np.isnan(goal), np.clip(0, *model.state_limits), goal), **where)
    problem = Problem.of(setting, goal, delta=delta, tolerance=tolerance, seed=seed)
    law = _guidance(setting)
    steps = _steps_needed(problem, law) if horizon is None else as_count("horizon", horizon, limits.HORIZON)
    conditions = problem.delta, setting.desired, setting.state_limits, setting.context, setting.obstacles, problem.seed
    policy = FeedbackPolicy(
        model,
        replace(law, steps=steps),
        goal,
        problem.tolerance * setting.states.scale,
        *conditions,
        None,
        setting.constraints,
        names_of(setting.constraints),
    )
    return replace(policy, failure=policy.certificate(setting.start).failure)


def _guidance(setting: Setting) -> GuidanceLaw:
    """The law for a `setting` that starts at the target."""
    axes, size, units = route_axes(setting), len(setting.start), setting.states
    if not 1 <= len(axes) <= len(_SIDES) or np.array(setting.model.schema.is_angle)[axes].any():
        names = ", ".join(setting.model.schema.state[axis] for axis in axes)
        raise InputError(f"A policy finds its way in 1 to 3 states that aren't angles, but this model's are ({names}).")
    trim = setting.trim(setting.origin)
    gain = with_feedback(setting, np.tile(setting.origin, (2 * USUAL + 1, 1)), np.tile(trim, (2 * USUAL, 1))).gains[0]
    side, box = _SIDES[len(axes) - 1], state_box(setting)[:, axes]
    leads, homing = _leads(setting, side, box, _lead_length(setting, gain, trim))
    cells_in = np.eye(size)[:, axes] * (side - 1) / (np.ptp(box, axis=0) * units.scale[axes] + 1e-300)
    low = np.zeros(size)
    low[axes] = (box[0] - setting.origin[axes]) * units.scale[axes]
    schema = setting.model.schema
    return GuidanceLaw(
        target=setting.start,
        trim=setting.controls.user(trim),
        gain=gain * setting.gain_units,
        low=low,
        cells_in=cells_in,
        strides=row_strides(side, len(axes)),
        side=side,
        leads=leads * units.scale,
        homing=homing,
        limits=setting.control_limits,
        rates=setting.rate_limits,
        is_angle=1.0 * np.array(schema.is_angle) if schema.angles else None,
        steps=limits.HORIZON,
    )


def _lead_length(setting: Setting, gain: Floats, trim: Floats) -> float:
    """How far ahead, in scaled units, to aim so as to cruise at `_PACE`: found by chasing an aim in the model."""
    axes, size, trial = route_axes(setting), len(setting.start), 0.02
    rest = np.tile(setting.standing(setting.origin, trim), (len(axes), 1))
    full, chased = rest, np.eye(rest.shape[1])[axes] * trial
    for _ in range(USUAL):
        controls = trim + (full - rest - chased) @ gain.T
        after = np.array(setting.host.step(full, controls))
        moves, full = after - full[:, :size], setting.host.moved(full, controls, after)
        full[:, axes] = rest[:, axes]
    lengths = _PACE * brisk_step(setting)[axes] * trial / (np.abs(np.diag(moves[:, axes])) + 1e-12)
    return float(lengths.min().clip(0.02, 0.5))


def _leads(setting: Setting, side: int, box: Floats, length: float) -> tuple[Floats, Floats]:
    """For each cell, the scaled way to its aim, and which states are instead drawn straight to the target."""
    roadmap, size = Roadmap(setting, setting.origin), len(setting.start)
    axes, costs = roadmap.axes, _SAFE + roadmap.risk
    # Flights stray, so the edge of the logged ground is kept at a distance too.
    inset = np.abs(roadmap.nodes[:, None, axes] - box).min(axis=(1, 2))
    costs = costs + 30 * _SAFE * np.exp(-inset / (0.25 * setting.survey.resolution.mean())) + roadmap.unseen
    onward, route_to = roadmap.search(costs)
    # The way is judged a little way ahead, where the roadmap's zigzag has evened out and no corner is cut.
    sight = 0.5 * setting.survey.resolution.mean()
    routes = (route_to(node)[::-1, axes] for node in range(len(onward)))
    ways = np.array(
        [along(route, np.array([sight / (travelled(route)[-1] + 1e-12)]))[0] - route[0] for route in routes]
    )
    places = grid_points(box, side)
    nearest = KDTree(roadmap.nodes[:, axes]).query(places, 3)[1]
    best = nearest[np.arange(len(places)), onward[nearest].argmin(axis=1)]
    aims = (roadmap.nodes[best][:, axes] + ways[best] - places).reshape(*[side] * len(axes), -1)
    aims = gaussian_filter(aims, 0.7, axes=range(len(axes))).reshape(places.shape)
    aims /= np.linalg.norm(aims, axis=1, keepdims=True) + 1e-12
    left = np.linalg.norm(places - setting.origin[axes], axis=1, keepdims=True)
    near = left < min(length, 2 * sight)
    leads, homing = np.zeros((len(places), size)), np.ones((len(places), size))
    leads[:, axes], homing[:, axes] = ~near * aims * np.minimum(length, left), near
    return leads, homing


def _steps_needed(problem: Problem, law: GuidanceLaw) -> int:
    """A fifth more than the slowest expected flight that arrives takes, from places all over the log."""
    setting, sample = problem.setting, problem.setting.model.sample
    starts, axes = np.tile(setting.origin, (_TRIAL_STARTS, 1)), route_axes(setting)
    starts[:, axes] = setting.states.scaled(sample.states[np.linspace(0, len(sample) - 1, len(starts)).astype(int)])[
        :, axes
    ]
    full = setting.standing(starts, np.tile(setting.controls.scaled(law.trim), (len(starts), 1)))
    controller, arrived, slowest = Controller(setting.model.schema, law), np.zeros(len(starts), bool), 0
    for step in range(limits.HORIZON):
        controls = setting.controls.scaled(controller.act(setting.user_states(full[:, : len(setting.start)])).control)
        after = np.array(setting.host.step(full, controls)).clip(-2, 2)
        there = np.linalg.norm(problem.miss(after) / problem.tolerance, axis=1) < 1
        slowest = step if (there & ~arrived).any() else slowest
        full, arrived = setting.host.moved(full, controls, after), arrived | there
        if arrived.all() or step > 2 * slowest + 2 * USUAL:
            break
    return min(int(1.2 * slowest) + setting.history + 4, limits.HORIZON)
