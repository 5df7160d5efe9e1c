"""Where a flight starts and what it must keep to, checked and translated into the model's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from staymode import limits
from staymode.data import Floats, Transitions, as_count, as_rows, as_vector
from staymode.errors import InputError
from staymode.mixture import Coverage, Noise, Patches, Reach, StateMap, Units, circle_pairs, moves, positive
from staymode.model import Model
from staymode.obstacles import Avoid, Constraint, Constraints, Obstacles, as_constraints
from staymode.rollout.dynamics import Dynamics

Desired = int | Sequence[int] | None
Limits = tuple[ArrayLike, ArrayLike] | Floats | None
# The lead in probability that another mode needs over the quietest, to be the start's.
_QUIETEST_FIRST = 0.1


@dataclass(frozen=True)
class Setting:
    """All in the user's units. Limits are (2, ·) arrays; a state's is infinite unless the user set it.

    `past` is what a model with memory remembers at the start, as `Model.memory_after` gives it. None is from rest.
    Each flight adds to the start one of the `start_offsets`, and normal noise of `start_deviation`.
    `rate_limits` are the most that each control may change in a step.
    """

    model: Model
    start: Floats
    desired: tuple[int, ...]
    control_limits: Floats
    state_limits: Floats
    context: Floats
    past: Floats | None = None
    start_offsets: Floats | None = None
    start_deviation: Floats | None = None
    obstacles: Obstacles | None = None
    rate_limits: Floats | None = None
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        start: ArrayLike,
        *,
        desired: Desired = None,
        control_limits: Limits = None,
        state_limits: Limits = None,
        context: ArrayLike | None = None,
        past: Transitions | Floats | None = None,
        avoid: Avoid = None,
        vehicle_radius: float = 0.0,
        rate_limits: ArrayLike | None = None,
        constraints: Constraints = None,
    ) -> "Setting":
        """By default the desired mode is the start's, and controls keep to their range in the data."""
        if not isinstance(model, Model):
            raise InputError(f"model must be a staymode.Model, but it is a {type(model).__name__}.")
        schema = model.schema
        start = as_vector("start", start, len(schema.state))
        if schema.context and context is None:
            raise InputError(f"This model needs the context that will hold in flight: {', '.join(schema.context)}.")
        held = np.zeros(0) if context is None else as_vector("context", context, len(schema.context))
        controls = checked_limits("control_limits", control_limits, model.control_limits)
        states = checked_limits("state_limits", state_limits, np.outer([-np.inf, np.inf], np.ones(len(start))))
        if desired is None:
            at_start = model.mode_probabilities(start[None], np.clip(0, *controls)[None], held[None])[0]
            # Where the gate has no opinion, the quietest mode is the one meant.
            desired = int((at_start + _QUIETEST_FIRST * (np.arange(model.modes) == 0)).argmax())
        named = [desired] if np.ndim(desired) == 0 else list(desired)  # type: ignore[arg-type]
        modes = tuple(sorted({as_count("desired mode", mode, model.modes - 1, least=0) for mode in named}))
        if not modes:
            raise InputError("desired must name at least one mode.")
        rates = None if rate_limits is None else _checked_rates(rate_limits, controls)
        memory = _checked_past(model, start, past, max(model.history, rates is not None))
        obstacles = Obstacles.of(avoid, vehicle_radius, schema)
        known = obstacles, rates, as_constraints(constraints)
        return cls(model, start, modes, controls, states, held, memory, None, None, *known)

    @property
    def history(self) -> int:
        """The past steps in a full state: the model's, or else the one that rate limits look back to."""
        return max(self.model.history, int(self.rate_limits is not None))

    @property
    def rates(self) -> Floats | None:
        """The scaled rate limits."""
        return None if self.rate_limits is None else self.rate_limits / self.controls.scale

    @property
    def control_before(self) -> Floats:
        """The scaled control of the step before the start."""
        return self.host.last_control(self.initial, len(self.at_rest)) if self.history else self.at_rest

    def obstructed(self, starts: Floats, ends: Floats) -> NDArray[np.bool_]:
        """Whether each straight line between scaled states touches an obstacle."""
        if self.obstacles is None:
            return np.zeros(len(starts), bool)
        return self.obstacles.touched(self.states.user(starts), self.states.user(ends))

    @property
    def hazard_axes(self) -> list[int]:
        """The states in which obstacles or unsafe ground lie."""
        return sorted({axis for known in (self.obstacles, self.model.safety) if known for axis in known.axes})

    @cached_property
    def host(self) -> Dynamics:
        """The dynamics with NumPy arrays, for use outside compiled code."""
        mixture = self.model.mixture
        assert mixture.gate is not None
        context = mixture.state_map.inputs(np.concatenate([self.start, self.control_limits[0], self.context]))
        experts = tuple(mixture.experts[mode] for mode in self.desired)
        held = context[len(context) - len(self.context) :]
        return Dynamics(
            mixture.state_map,
            experts,
            mixture.gate,
            mixture.gate.compact,
            np.array(self.desired),
            held,
            self.model.nominal,
            self.history * (len(self.start) + self.control_limits.shape[1]),
            circle_pairs(self.model.sample.next_states),
        )

    @cached_property
    def dynamics(self) -> Dynamics:
        return jax.device_put(self.host)

    @property
    def state_map(self) -> StateMap:
        return self.model.mixture.state_map

    @property
    def coverage(self) -> Coverage:
        assert self.model.mixture.coverage is not None
        return self.model.mixture.coverage

    @cached_property
    def patches(self) -> Patches:
        return Patches(self.coverage, self.desired)

    @property
    def reach(self) -> Reach:
        return self.model.mixture.reach

    @property
    def noise(self) -> Noise:
        return Noise.of(self.model.mixture, self.desired, self.model.persistence)

    @cached_property
    def states(self) -> Units:
        return self.state_map.units(slice(len(self.start)))

    @cached_property
    def controls(self) -> Units:
        return self.state_map.units(slice(len(self.start), len(self.start) + self.control_limits.shape[1]))

    @cached_property
    def memory(self) -> Units:
        if self.history > self.model.history:
            states, controls = self.states, self.controls
            return Units(np.append(0 * states.centre, controls.centre), np.append(states.scale, controls.scale))
        return self.state_map.units(slice(self.model.mixture.state_map.present, None))

    @property
    def gain_units(self) -> Floats:
        """A feedback gain on the full state in the user's units, for each scaled gain of 1."""
        return self.controls.scale[:, None] / np.append(self.states.scale, self.memory.scale)

    @property
    def origin(self) -> Floats:
        """The scaled start."""
        return self.states.scaled(self.start)

    @cached_property
    def initial(self) -> Floats:
        """The scaled start, followed by the memory."""
        if not self.history:
            return self.origin
        if self.past is None:
            return self.standing(self.origin, self.trim(self.origin) if self.model.history else self.at_rest)
        return np.append(self.origin, self.memory.scaled(self.past.ravel()))

    def draw_initial(self, count: int, rng: np.random.Generator) -> Floats:
        """The full states at which so many flights begin."""
        offsets = np.zeros((count, len(self.start)))
        if self.start_offsets is not None:
            offsets += rng.choice(self.start_offsets, count)
        if self.start_deviation is not None:
            offsets += self.start_deviation * rng.standard_normal(offsets.shape)
        return self.initial + np.pad(offsets / self.states.scale, [(0, 0), (0, len(self.initial) - len(self.start))])

    def trim(self, state: Floats) -> Floats:
        """The scaled control under which a system with memory stays at rest, such as the thrust that hovers."""
        dynamics, control, expert = self.host, self.at_rest, self.host.experts[0]
        noise, offsets = (
            dynamics.state_map.increment_scale * np.sqrt(dynamics.experts[0].noise),
            1e-3 * np.eye(len(control) + 1, len(control), -1),
        )
        for _ in range(3):
            controls = control + offsets
            full = self.standing(np.tile(state, (len(controls), 1)), controls)
            after = dynamics.baseline(full, controls) + dynamics.state_map.increment_scale * expert.mean(
                dynamics.features(full, controls)
            )
            moves = (np.array(after) - state) / noise
            slopes = (moves[1:] - moves[0]) / 1e-3
            # A control that does little against the noise stays near zero.
            pull = slopes @ moves[0] + control - self.at_rest
            control = control - np.linalg.solve(slopes @ slopes.T + np.eye(len(control)), pull)
            control = np.clip(control, *self.controls.scaled(self.control_limits))
        return control

    def standing(self, states: Floats, controls: Floats) -> Floats:
        """The full states of a system that has stood still under these controls."""
        return np.hstack([states, *[0 * states, controls] * self.history])

    def with_memory(self, states: Floats, controls: Floats) -> Floats:
        """The full states along a scaled path from the start."""
        full = [np.append(states[0], self.initial[len(self.start) :])]
        for control, after in zip(controls, states[1:]):
            full.append(self.host.moved(full[-1], control, after))
        return np.array(full)

    @property
    def at_rest(self) -> Floats:
        """The scaled control nearest to zero."""
        return self.controls.scaled(np.clip(0, *self.control_limits))

    def gate_points(self, states: Floats, controls: Floats | None = None) -> Floats:
        """What the gate sees of scaled states, under one control, one each, or none."""
        held = self.at_rest if controls is None else controls
        return self.host.gate_points(states, np.broadcast_to(held, (len(states), held.shape[-1])))

    def located(self, states: Floats, controls: Floats | None = None) -> Floats:
        """The same, as the rows that cover the ground see them."""
        held = self.at_rest if controls is None else controls
        return self.reach.located(
            self.host.present(states, np.broadcast_to(held, (*states.shape[:-1], held.shape[-1])))
        )

    def user_states(self, scaled: Floats) -> Floats:
        return self.states.user(self.state_map.difference(scaled, np.zeros(1)))

    def checked_controls(self, controls: ArrayLike) -> Floats:
        """(steps, control_dim) controls from the user. With no controls, pass `np.empty((steps, 0))`."""
        rows = as_rows("controls", controls, self.control_limits.shape[1])
        as_count("The number of steps", len(rows), limits.HORIZON)
        return rows


def _checked_rates(given: ArrayLike, control_limits: Floats) -> Floats:
    """One number or one a control. Infinity is no limit."""
    free = 2 * np.ptp(control_limits, axis=0) + 1
    try:
        rates = np.minimum(np.asarray(given, dtype=float), free)
    except (TypeError, ValueError):
        raise InputError(f"rate_limits must be one number or {len(free)} of them, but it is {given!r}.") from None
    if not (rates > 0).all():
        raise InputError(f"rate_limits must be above zero, but it is {given!r}.")
    return positive("rate_limits", rates, len(free))


def _checked_past(model: Model, start: Floats, past: Transitions | Floats | None, history: int) -> Floats | None:
    """A plan keeps its past as an array, which is taken as it is."""
    if past is None or not history:
        return None
    if not isinstance(past, Transitions):
        if np.shape(past) != (history, len(start) + len(model.schema.control)):
            raise InputError(
                f"past must be the staymode.Transitions that led to the start, not a {type(past).__name__}."
            )
        return as_rows("past", past)
    if not model.history:
        return moves(model.steps(past))[-1:] if len(past) else None
    memory, state_map = model.memory_after(past), model.mixture.state_map
    end = model.steps(past[-model.mixture.record.stride :]).next_states[-1]
    if (
        np.abs(model.schema.difference(start, end)) > state_map.input_scale[state_map.present :][: len(start)] / 2
    ).any():
        raise InputError(f"past must lead to the start {start.tolist()}, but it ends at {end.tolist()}.")
    return memory


def checked_limits(name: str, given: Limits, default: Floats) -> Floats:
    """(low, high), each one number or one a column. None, NaN or infinity keeps the default."""
    if given is None:
        return default
    try:
        low, high = (np.broadcast_to(np.asarray(side, dtype=float), default.shape[1:]) for side in given)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be (low, high), each one number or {default.shape[1]} of them.") from None
    bounds = np.where(np.isfinite([low, high]), [low, high], default)
    if (bounds[0] > bounds[1]).any():
        raise InputError(f"{name} must be (low, high), but {bounds[0].tolist()} is above {bounds[1].tolist()}.")
    return bounds
