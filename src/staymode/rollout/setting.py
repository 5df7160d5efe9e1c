"""Where a flight starts and what it must keep to, checked and translated into the model's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from numpy.typing import ArrayLike

from staymode import limits
from staymode.data import Floats, Transitions, as_count, as_rows, as_vector
from staymode.errors import InputError
from staymode.model import Model
from staymode.model.survey import Survey
from staymode.rollout.dynamics import Dynamics

Desired = int | Sequence[int] | None
Limits = tuple[ArrayLike, ArrayLike] | Floats | None


@dataclass(frozen=True)
class Setting:
    """All in the user's units. Limits are (2, ·) arrays; a state's is infinite unless the user set it.

    `past` is what a model with memory remembers at the start, as `Model.memory_after` gives it. None is from rest.
    """

    model: Model
    start: Floats
    desired: tuple[int, ...]
    control_limits: Floats
    state_limits: Floats
    context: Floats
    past: Floats | None = None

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
            desired = int((at_start + 0.1 * (np.arange(model.modes) == 0)).argmax())
        named = [desired] if np.ndim(desired) == 0 else list(desired)  # type: ignore[arg-type]
        modes = tuple(sorted({as_count("desired mode", mode, model.modes - 1, least=0) for mode in named}))
        if not modes:
            raise InputError("desired must name at least one mode.")
        return cls(model, start, modes, controls, states, held, _checked_past(model, start, past))

    @cached_property
    def host(self) -> Dynamics:
        """The dynamics with NumPy arrays, for use outside compiled code."""
        mixture = self.model.mixture
        assert mixture.gate is not None
        context = mixture.scaling.inputs(np.concatenate([self.start, self.control_limits[0], self.context]))
        experts = tuple(mixture.experts[mode] for mode in self.desired)
        held = context[len(context) - len(self.context) :]
        return Dynamics(
            mixture.scaling,
            experts,
            mixture.gate,
            mixture.gate.compact,
            np.array(self.desired),
            held,
            self.model.nominal,
        )

    @cached_property
    def dynamics(self) -> Dynamics:
        return jax.device_put(self.host)

    @property
    def survey(self) -> Survey:
        assert self.model.mixture.survey is not None
        return self.model.mixture.survey

    @cached_property
    def states(self) -> "Units":
        return self._units(slice(len(self.start)))

    @cached_property
    def controls(self) -> "Units":
        return self._units(slice(len(self.start), len(self.start) + self.control_limits.shape[1]))

    @cached_property
    def memory(self) -> "Units":
        return self._units(slice(self.model.mixture.scaling.present, None))

    @property
    def gain_units(self) -> Floats:
        """A feedback gain on the full state in the user's units, for each scaled gain of 1."""
        return self.controls.scale[:, None] / np.append(self.states.scale, self.memory.scale)

    def _units(self, columns: slice) -> "Units":
        scaling = self.model.mixture.scaling
        return Units(scaling.input_centre[columns], scaling.input_scale[columns])

    @property
    def origin(self) -> Floats:
        """The scaled start."""
        return self.states.scaled(self.start)

    @cached_property
    def initial(self) -> Floats:
        """The scaled start, followed by the memory."""
        if not self.model.history:
            return self.origin
        if self.past is None:
            return self._standing(self.origin, self.trim(self.origin))
        return np.append(self.origin, self.memory.scaled(self.past.ravel()))

    def trim(self, state: Floats) -> Floats:
        """The scaled control under which a system with memory stays at rest, such as the thrust that hovers."""
        dynamics, control, gp = self.host, self.at_rest, self.host.experts[0].gp
        noise, nudges = (
            dynamics.gain * np.sqrt(dynamics.experts[0].noise),
            1e-3 * np.eye(len(control) + 1, len(control), -1),
        )
        for _ in range(3):
            controls = control + nudges
            full = self._standing(np.tile(state, (len(controls), 1)), controls)
            after = dynamics.baseline(full, controls) + dynamics.gain * gp.basis.evaluate(
                gp.mean, dynamics.features(full, controls)
            )
            moves = (np.array(after) - state) / noise
            slopes = (moves[1:] - moves[0]) / 1e-3
            # A control that does little against the noise stays near zero.
            pull = slopes @ moves[0] + control - self.at_rest
            control = control - np.linalg.solve(slopes @ slopes.T + np.eye(len(control)), pull)
            control = np.clip(control, *self.controls.scaled(self.control_limits))
        return control

    def _standing(self, states: Floats, controls: Floats) -> Floats:
        return np.hstack([states, *[0 * states, controls] * self.model.history])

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

    def user_states(self, scaled: Floats) -> Floats:
        return self.states.user(self.host.difference(scaled, np.zeros(1)))

    def checked_controls(self, controls: ArrayLike) -> Floats:
        """(steps, control_dim) controls from the user. With no controls, pass `np.empty((steps, 0))`."""
        rows = as_rows("controls", controls, self.control_limits.shape[1])
        as_count("The number of steps", len(rows), limits.HORIZON)
        return rows


@dataclass(frozen=True)
class Units:
    centre: Floats
    scale: Floats

    def scaled(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def user(self, values: Floats) -> Floats:
        return values * self.scale + self.centre


def _checked_past(model: Model, start: Floats, past: Transitions | Floats | None) -> Floats | None:
    """A plan keeps its past as an array, which is taken as it is."""
    if past is None or not model.history:
        return None
    if isinstance(past, np.ndarray) and past.shape == (model.history, len(start) + len(model.schema.control)):
        return past
    memory = model.memory_after(past)  # type: ignore[arg-type]
    end = model.steps(past[-model.mixture.record.stride :]).next_states[-1]  # type: ignore[index]
    longest = model.mixture.scaling.input_scale[model.mixture.scaling.present :][: len(start)]
    if (np.abs(model.schema.difference(start, end)) > longest / 2).any():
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
