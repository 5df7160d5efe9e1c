"""The one problem type that every planner solves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import jax
import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.certificate import EXCEPTIONS, checked_delta
from staymode.data import Floats, Schema, as_count, as_probability, as_vector, logged_terms, numbers
from staymode.errors import InputError, require_choice
from staymode.mixture import positive
from staymode.model import Model
from staymode.planning.horizon import RESTING, USUAL, brisk_step
from staymode.planning.roadmap import Roadmap
from staymode.problem import (
    ChanceConstraint,
    Multipliers,
    OnLoggedGround,
    UserCost,
    constraints_of,
    in_another_mode,
    route_axes,
)
from staymode.rollout import PROPAGATIONS, Setting

Target = ArrayLike | Mapping[str, float]

# By default the expected end must be within 1.25% of each state's range of the target.
_TOLERANCE = 0.025
# The cost of creeping in a step at the end. Much more, and a plan swerves to cancel the model's last small error.
_STILLNESS = 1.0
# The share of delta that a route may take on to be one unit shorter.
_RISK_PER_LENGTH = 0.2
# A route weighs a constraint at most so many times as much as at first. Past that it would chase the gate's ripples.
_MOST_DETOUR = 20.0
# Routes are never bolder than at this delta, since a bold one leaves the solver no room.
_BOLDEST = 0.05
# All but 1% of normal values lie under this many deviations.
_ALL_BUT_ONE_PERCENT = 2.33


@dataclass(frozen=True)
class Problem:
    """A checked planning problem. A `FirstGuess` may read `model`, `start`, `goal`, `control_limits` and `horizon`.

    Those are in your own units. The fields are for the planners, and are scaled, with NaN for a state that is free.
    If it `stops`, the system must stand still at the end. The solver pays for the risk of breaking each of the
    `constraints` at its own of the `multipliers`, and `haste` raises the cost of a long route or a miss.
    It is `on_route` if the solver starts by following that route.

    >>> class Straight(sm.FirstGuess):
    ...     def controls(self, problem):
    ...         return np.tile((problem.goal - problem.start) / problem.horizon / room.dt, (problem.horizon, 1))
    >>> sm.plan(model, [-2, -2], [-2, 0], guess=Straight()).certified
    True
    """

    setting: Setting
    target: Floats
    tolerance: Floats
    horizon: int
    delta: float
    step_risk: float | None
    feedback: bool
    propagation: str
    state_weights: Floats | None
    control_weights: Floats | None
    end_weights: Floats | None
    cost: UserCost | None
    seed: int
    stops: bool
    via: Floats
    constraints: tuple[ChanceConstraint, ...]
    roadmap: Roadmap
    multipliers: Multipliers = field(default_factory=dict)
    haste: float = 1.0
    on_route: bool = True

    @classmethod
    def of(
        cls,
        setting: Setting,
        target: Target,
        *,
        horizon: int = USUAL,
        delta: float = 0.05,
        tolerance: ArrayLike | None = None,
        step_risk: float | None = None,
        feedback: bool = False,
        propagation: str = "linearised",
        Q: ArrayLike | None = None,
        R: ArrayLike | None = None,
        H: ArrayLike | None = None,
        cost: UserCost | None = None,
        stop: bool | None = None,
        via: Sequence[Target] | None = None,
        seed: int = 0,
    ) -> "Problem":
        if not setting.model.schema.control:
            raise InputError("This model has no controls to plan with; fit it to a log that has some.")
        require_choice("propagation", propagation, PROPAGATIONS)
        scale = setting.states.scale
        if cost is not None:
            _check_cost(cost, setting)
        goal = target_vector(target, setting.model.schema)
        waypoints = _waypoints(setting, via)
        _require_clear(setting, {"The target": goal, "The start": setting.start})
        if stop is None:
            rates = np.setdiff1d(np.flatnonzero(~np.array(setting.model.schema.is_angle)), route_axes(setting))
            stop = setting.model.history > 0 and not np.nan_to_num(goal[rates]).any()
        scaled_goal, scaled_via = setting.states.scaled(goal), setting.states.scaled(waypoints)
        problem = cls(
            setting,
            scaled_goal,
            np.full(len(scale), _TOLERANCE)
            if tolerance is None
            else positive("tolerance", tolerance, len(scale)) / scale,
            as_count("horizon", horizon, limits.HORIZON, least=1 + len(waypoints)),
            checked_delta(delta),
            None if step_risk is None else as_probability("step_risk", step_risk),
            bool(feedback),
            propagation,
            _weights("Q", Q, scale),
            _weights("R", R, setting.controls.scale),
            _weights("H", H, scale),
            cost,
            as_count("seed", seed, 2**63, least=0),
            bool(stop),
            scaled_via,
            constraints_of(setting),
            Roadmap(setting, scaled_goal, scaled_via),
        )
        imposed = (own.name for own in problem.constraints if own.imposed_at_first)
        return replace(problem, multipliers=dict.fromkeys(imposed, problem.first_multiplier))

    @property
    def model(self) -> Model:
        return self.setting.model

    @property
    def start(self) -> Floats:
        return self.setting.start

    @property
    def goal(self) -> Floats:
        """The target, with NaN for a state that is free."""
        return self.setting.states.user(self.target)

    @property
    def control_limits(self) -> Floats:
        """(2, U): the least and the greatest."""
        return self.setting.control_limits

    @property
    def first_multiplier(self) -> float:
        """A risk of delta costs 1, which is what the user's own costs are weighed against.

        Without those, risk is never cheaper than the share of worlds that may put another mode on the path.
        """
        return 1 / (self.delta if self.has_own_costs else min(self.delta, EXCEPTIONS))

    @cached_property
    def route(self) -> Floats:
        """The scaled polyline through the waypoints that best trades its length against each constraint's risk."""
        weights = {name: min(own / self.first_multiplier, _MOST_DETOUR) for name, own in self.multipliers.items()}
        roadmap = self.roadmap.refined if OnLoggedGround.__name__ in weights else self.roadmap
        return roadmap.route(self.haste * _RISK_PER_LENGTH * min(self.delta, _BOLDEST) + roadmap.risks(weights))

    @property
    def resting_steps(self) -> int:
        return min(RESTING, self.horizon // 4 + 1, self.horizon - 1) if self.stops else 0

    @property
    def stillness(self) -> Floats:
        """(T, D) weights on each step's increment, which bring the places and angles to rest at the end."""
        resting = np.arange(self.horizon) >= self.horizon - self.resting_steps
        return np.where(
            resting[:, None], _STILLNESS * self.haste * self._comes_to_rest / self._creep**2, np.zeros(len(self.target))
        )

    @property
    def _creep(self) -> Floats:
        """An increment that is small against both the tolerance and the system's usual pace."""
        return np.minimum(self.tolerance, brisk_step(self.setting) / 4 + self.tolerance / 100)

    @property
    def _comes_to_rest(self) -> Floats:
        setting = self.setting
        places = np.isin(np.arange(len(self.target)), route_axes(setting)) | setting.model.schema.is_angle
        return places.astype(np.float64)

    def still_moves(self, states: Floats) -> bool:
        """Whether scaled states that should have stopped go on at more than a creep."""
        move = self.setting.state_map.difference(states[-1], states[-2]) * self._comes_to_rest * self.aimed
        return self.stops and bool(RESTING * np.linalg.norm(move / self._creep) > 2)

    @property
    def aimed(self) -> Floats:
        """1 for each state that has a target, else 0."""
        return 1.0 - np.isnan(self.target)

    @property
    def arrival(self) -> Floats:
        """The tolerance, with infinity for the states that are free."""
        return np.where(self.aimed, self.tolerance, np.inf)

    @property
    def has_own_costs(self) -> bool:
        return any(own is not None for own in (self.state_weights, self.control_weights, self.end_weights, self.cost))

    def miss(self, state: Floats) -> Floats:
        """From the target to a scaled state, with 0 for the free states."""
        return np.nan_to_num(self.setting.state_map.difference(state, self.target))

    def tolerances_away(self, state: Floats) -> float:
        return float(np.linalg.norm(self.miss(state) / self.tolerance))

    def worst_miss(self, end: Floats, error: Floats | None) -> float:
        """In tolerances, how far from the target the true mean end lies in all but 1% of worlds.

        `end` is the scaled mean over the worlds, and `error` their standard deviation in the user's units.
        """
        spread = (
            0.0 if error is None else np.linalg.norm(self.aimed * error / self.setting.states.scale / self.tolerance)
        )
        return self.tolerances_away(end) + _ALL_BUT_ONE_PERCENT * float(spread)


def target_vector(target: Target, schema: Schema, what: str = "target") -> Floats:
    """A target as one value a state, with NaN for those left free."""
    if isinstance(target, Mapping):
        target = logged_terms.localised(target, schema)
        for name in target:
            require_choice(f"A name in {what}", name, schema.state)
        target = [target.get(name, np.nan) for name in schema.state]
    return as_vector(what, target, len(schema.state), free=True)


def _waypoints(setting: Setting, via: Sequence[Target] | None) -> Floats:
    """(K, D), with NaN for the states that a waypoint leaves free."""
    schema, rows = setting.model.schema, []
    if via is not None and not isinstance(via, list | tuple | np.ndarray):
        raise InputError(f"via must be a list of places, but it is a {type(via).__name__}.")
    limits.require_within("waypoints", 0 if via is None else len(via), limits.WAYPOINTS)
    for number, place in enumerate(() if via is None else via, 1):
        if not isinstance(place, Mapping):
            if not isinstance(place, list | tuple | np.ndarray) and len(schema.state) > 1:
                raise InputError(f"via must be a list of places such as [[0, 1]], but it holds {place!r}.")
            values = np.atleast_1d(np.asarray(place, dtype=object)).tolist()
            place = values + [np.nan] * (len(schema.state) - len(values))
        rows.append(row := target_vector(place, schema, f"waypoint {number}"))
        _require_clear(setting, {f"Waypoint {number}": row})
        placed = not np.isnan(row[[axis for axis in setting.model.mixture.gate_inputs if axis < len(row)]]).any()
        if placed and in_another_mode(setting, setting.states.scaled(np.where(np.isnan(row), setting.start, row))):
            raise InputError(f"Waypoint {number} at {_named(row)} is in another mode; move it, or allow that mode too.")
    return np.reshape(rows, (len(rows), len(schema.state)))


def _require_clear(setting: Setting, places: dict[str, Floats]) -> None:
    for what, place in places.items():
        if setting.obstacles and (shape := setting.obstacles.holding(place)):
            radius = setting.obstacles.vehicle_radius
            near = f", or within the vehicle's radius of {radius:g} of it" * (radius > 0)
            raise InputError(f"{what} at {_named(place)} is inside the obstacle {shape}{near}.")


def _named(place: Floats) -> str:
    return numbers(place[~np.isnan(place)])


def _check_cost(cost: UserCost, setting: Setting) -> None:
    try:
        shape = jax.eval_shape(cost, setting.start, setting.at_rest).shape
    except jax.errors.JAXTypeError:
        raise InputError("cost must be written with jax.numpy, so that it can be differentiated.") from None
    if shape != ():
        raise InputError(f"cost must return one number, but it returns an array of shape {shape}.")


def _weights(name: str, given: ArrayLike | None, scale: Floats) -> Floats | None:
    """A number, a diagonal or a matrix in the user's units, as a matrix in ours."""
    if given is None:
        return None
    array, size = np.asarray(given, dtype=float), len(scale)
    if array.shape not in [(), (size,), (size, size)] or not np.isfinite(array).all():
        raise InputError(f"{name} must be a finite number, {size} of them, or a {size} by {size} matrix.")
    matrix = ((array + array.T) / 2 if array.ndim == 2 else array * np.eye(size)) * np.outer(scale, scale)
    if np.linalg.eigvalsh(matrix)[0] < -1e-9 * np.abs(matrix).max():
        raise InputError(f"{name} must be positive semi-definite.")
    return matrix
